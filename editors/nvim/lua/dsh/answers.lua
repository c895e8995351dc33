--- Answers to approvals and questions. A picker opens only when the user asks for one.
local session = require('dsh.session')
local ui = require('dsh.ui')

local M = {}

---@param approval dsh.ApprovalNode
---@param outcome dsh.ApprovalOutcome
---@param comment? string
local function decide(approval, outcome, comment)
  session.request('dsh/approval/answer', { approvalId = approval.approvalId, outcome = outcome, comment = comment })
end

---@param approval dsh.ApprovalNode
local function choose_outcome(approval)
  local items = {}
  local function offer(label, outcome)
    table.insert(items, {
      label = label,
      run = function()
        decide(approval, outcome)
      end,
    })
  end
  offer('Allow once', 'allowed-once')
  if approval.rule then
    offer('Always allow ' .. approval.rule, 'allowed-always')
  end
  offer('Deny', 'rejected')
  table.insert(items, {
    label = 'Deny, and say why…',
    run = function()
      vim.ui.input({ prompt = 'Why: ' }, function(comment)
        return comment and decide(approval, 'rejected', comment)
      end)
    end,
  })
  ui.menu(approval.title:gsub('%c', ' '), items)
end

---@param question dsh.Question
---@param selected string[] The labels ticked so far.
---@param done fun(answer: dsh.Answer)
local function ask(question, selected, done)
  local function type_answer()
    vim.ui.input({ prompt = question.question .. ' ' }, function(custom)
      return custom and custom ~= '' and done({ id = question.id, selected = selected, custom = custom })
    end)
  end
  if #(question.options or {}) == 0 then
    return type_answer()
  end
  local items = {}
  for _, option in ipairs(question.options) do
    local ticked = vim.list_contains(selected, option.label)
    local box = question.multiSelect and (ticked and '[x] ' or '[ ] ') or ''
    table.insert(items, {
      label = box .. option.label .. (option.description and ' · ' .. option.description or ''),
      run = function()
        local now = vim.tbl_filter(function(label)
          return label ~= option.label
        end, selected)
        vim.list_extend(now, ticked and {} or { option.label })
        if question.multiSelect then
          return ask(question, now, done)
        end
        done({ id = question.id, selected = now })
      end,
    })
  end
  table.insert(items, { label = 'Type an answer…', run = type_answer })
  if question.multiSelect then
    table.insert(items, {
      label = 'Done',
      run = function()
        done({ id = question.id, selected = selected })
      end,
    })
  end
  vim.cmd.redraw()
  ui.menu(question.question, items)
end

---@param asked dsh.QuestionNode
---@param answers dsh.Answer[]
local function ask_remaining(asked, answers)
  local question = asked.questions[#answers + 1]
  if not question then
    return session.request('dsh/question/answer', { questionId = asked.questionId, answers = answers })
  end
  ask(question, {}, function(answer)
    table.insert(answers, answer)
    ask_remaining(asked, answers)
  end)
end

--- Answers a pending node.
---@param node? dsh.Node
---@param outcome? dsh.ApprovalOutcome Default: ask. `rejected` dismisses a question.
function M.answer(node, outcome)
  if not node then
    ui.notify('Nothing waits for an answer.')
  elseif node.kind == 'question' and outcome == 'rejected' then
    session.request('dsh/question/answer', { questionId = node.data.questionId, answers = {} })
  elseif node.kind == 'question' then
    ask_remaining(node.data, {})
  elseif not outcome or (outcome == 'allowed-always' and not node.data.rule) then
    choose_outcome(node.data)
  else
    decide(node.data, outcome)
  end
end

return M
