--- The Ex commands, which `plugin/dsh.lua` declares.
local answers = require('dsh.answers')
local app = require('dsh.app')
local attachments = require('dsh.attachments')
local complete = require('dsh.complete')
local conversation = require('dsh.conversation')
local review = require('dsh.review')
local review_marks = require('dsh.review.draw')
local session = require('dsh.session')
local turn = require('dsh.turn')
local ui = require('dsh.ui')
local window = require('dsh.chat.window')

local api = vim.api

---@alias dsh.Arguments vim.api.keyset.create_user_command.command_args

---@type table<string, fun(arguments: dsh.Arguments)>
local run = { DshCancel = turn.cancel, DshLogin = turn.login, DshRestart = session.restart }

function run.Dsh(arguments)
  if arguments.range > 0 then
    attachments.add(attachments.of_buffer(api.nvim_get_current_buf(), arguments.line1, arguments.line2))
  end
  if arguments.args ~= '' then
    app.submit(arguments.args, arguments.bang and 'steer' or 'followup')
  elseif arguments.range > 0 or arguments.bang then
    app.open()
  else
    app.toggle()
  end
end

function run.DshAttach(arguments)
  if arguments.bang then
    attachments.take()
    return
  end
  local attached, problem
  if arguments.fargs[1] then
    attached, problem = attachments.of_path(arguments.fargs[1])
  else
    local in_chat = api.nvim_buf_get_name(0):find('^dsh://')
    attached = attachments.of_buffer(api.nvim_win_get_buf(in_chat and ui.code_window() or 0))
  end
  if not attached then
    return ui.notify(assert(problem), vim.log.levels.ERROR)
  end
  attachments.add(attached)
  app.open()
end

function run.DshAnswer()
  local node = conversation.newest_pending()
  if node then
    window.show()
    window.follow()
    vim.cmd.redraw()
  end
  answers.answer(node)
end

--- The hunks in the range of a command, or under the cursor.
---@param arguments dsh.Arguments
---@return dsh.PlacedHunk[]
local function chosen_hunks(arguments)
  local hunks = review_marks.placed(api.nvim_get_current_buf(), arguments.line1, arguments.line2)
  if #hunks == 0 then
    ui.notify('There is no hunk here.')
  end
  return hunks
end

---@param action dsh.ReviewAction
---@return fun(arguments: dsh.Arguments, comment: string?)
local function resolver(action)
  return function(arguments, comment)
    if arguments.bang then
      return review.resolve(action, nil, comment)
    end
    local hunks = chosen_hunks(arguments)
    if #hunks > 0 then
      review.resolve(action, hunks, comment)
    end
  end
end

---@type table<string, fun(arguments: dsh.Arguments, comment: string?)>
local review_actions = {
  keep = resolver('keep'),
  reject = resolver('reject'),
  next = function()
    review.jump(1)
  end,
  previous = function()
    review.jump(-1)
  end,
  comment = function(arguments, comment)
    local hunks = chosen_hunks(arguments)
    if #hunks == 0 then
      return
    end
    local attached = attachments.of_buffer(api.nvim_get_current_buf(), hunks[1].first, hunks[#hunks].last)
    local function send(text)
      return text and text ~= '' and turn.send(text, 'steer', { attached })
    end
    if comment then
      send(comment)
    else
      vim.ui.input({ prompt = 'Comment: ' }, send)
    end
  end,
}

function run.DshReview(arguments)
  local name, comment = arguments.args:match('^(%S*)%s*(.*)')
  if name == '' then
    review.show()
  elseif review_actions[name] then
    review_actions[name](arguments, comment ~= '' and comment or nil)
  else
    ui.notify(':DshReview takes keep, reject, comment, next or previous.', vim.log.levels.ERROR)
  end
end

---@param lead string
---@param line string
---@return string[]
local function complete_review(lead, line)
  local names = line:find('DshR%a*!?%s+%S*$') and vim.tbl_keys(review_actions) or {}
  table.sort(names)
  return vim.tbl_filter(function(name)
    return vim.startswith(name, lead)
  end, names)
end

return { run = run, complete = { Dsh = complete.command_line, DshReview = complete_review } }
