--- The keys of the chat and prompt buffers.
local answers = require('dsh.answers')
local conversation = require('dsh.conversation')
local paths = require('dsh.chat.paths')
local prompt = require('dsh.chat.prompt')
local review = require('dsh.review')
local session = require('dsh.session')
local transcript = require('dsh.chat.transcript')
local turn = require('dsh.turn')
local ui = require('dsh.ui')
local window = require('dsh.chat.window')

local api = vim.api
local M = {}

--- The pending node under the cursor, else the newest.
---@return dsh.Node?
local function pending_node()
  local node = api.nvim_get_current_buf() == transcript.buf and transcript.at(vim.fn.line('.') - 1).node
  return node and conversation.is_pending(node) and node or conversation.newest_pending()
end

---@return dsh.Target
local function target_here()
  local entry, row = transcript.at(vim.fn.line('.') - 1)
  return entry.block.targets[row] or {}
end

---@return boolean found
local function open_file()
  local target = target_here()
  local root = session.current and session.current.cwd or vim.fn.getcwd()
  local place = target.path and { path = target.path, line = target.line }
    or paths.find(api.nvim_get_current_line(), vim.fn.col('.') - 1, root)
  if place then
    ui.open_file(place.path, place.line, place.column)
  end
  return place ~= nil
end

---@type table<string, fun(target: dsh.Target)>
local row_actions = {
  older = transcript.load_older,
  login = turn.login,
  review = review.show,
  unqueue = function(target)
    turn.unqueue(assert(target.queued))
  end,
}

--- Does what the row under the cursor is for.
local function open()
  local entry, row = transcript.at(vim.fn.line('.') - 1)
  local target = target_here()
  if target.action then
    row_actions[target.action](target)
  elseif conversation.is_pending(entry.node) then
    answers.answer(entry.node)
  elseif (row == entry.block.fold or not open_file()) and vim.fn.foldlevel('.') > 0 then
    vim.cmd('normal! za')
  end
end

---@param flags string For `search()`.
---@return fun()
local function jump_to_prompt(flags)
  return function()
    for _ = 1, vim.v.count1 do
      vim.fn.search('^❯ ', flags)
    end
  end
end

---@param action function
---@param argument any
---@return fun()
local function with(action, argument)
  return function()
    action(argument)
  end
end

---@param outcome dsh.ApprovalOutcome
local function answer(outcome)
  answers.answer(pending_node(), outcome)
end

---@param mode dsh.SendMode
local function send(mode)
  if vim.fn.pumvisible() == 1 then
    -- Text cannot be replaced under the completion menu.
    vim.fn.complete(vim.fn.col('.'), {})
  end
  turn.submit(prompt.take(), mode)
end

local function open_file_or_say()
  if not open_file() then
    ui.notify('There is no file on this line.')
  end
end

---@alias dsh.Binding { [1]: string, [2]: fun(), [3]: string, mode?: string, only?: 'chat'|'prompt' }

---@type dsh.Binding[]
local bindings

local function help()
  local lines, width = {}, 0
  for _, binding in ipairs(bindings) do
    local key = ui.key_label(binding[1])
    if key then
      local where = binding.mode == 'i' and ' (insert)' or binding.only and (' (%s)'):format(binding.only) or ''
      table.insert(lines, (' %-11s %s%s '):format(key, binding[3], where))
      width = math.max(width, #lines[#lines])
    end
  end
  local _, win = vim.lsp.util.open_floating_preview(lines, '', { border = 'rounded', title = ' dsh ', wrap = false })
  api.nvim_win_set_config(win, {
    relative = 'editor',
    anchor = 'NE',
    row = 0,
    col = vim.o.columns,
    width = width,
    height = math.min(#lines, vim.o.lines - 4),
  })
end

bindings = {
  { 'send', with(send, 'followup'), 'Send, or queue', only = 'prompt' },
  { 'send_insert', with(send, 'followup'), 'Send, or queue', only = 'prompt', mode = 'i' },
  { 'steer', with(send, 'steer'), 'Steer the running turn', only = 'prompt' },
  { 'steer_insert', with(send, 'steer'), 'Steer the running turn', only = 'prompt', mode = 'i' },
  { 'older_prompt', with(prompt.recall, 1), 'Recall an older prompt', only = 'prompt' },
  { 'newer_prompt', with(prompt.recall, -1), 'Recall a newer prompt', only = 'prompt' },
  { 'open', open, 'Open the fold, file or request', only = 'chat' },
  { 'open_file', open_file_or_say, 'Open the file', only = 'chat' },
  { 'write', window.focus, 'Write a prompt', only = 'chat' },
  { 'next_turn', jump_to_prompt('sW'), 'Next prompt', only = 'chat' },
  { 'previous_turn', jump_to_prompt('sWb'), 'Previous prompt', only = 'chat' },
  { 'allow', with(answer, 'allowed-once'), 'Allow, or answer' },
  { 'allow_always', with(answer, 'allowed-always'), 'Always allow' },
  { 'deny', with(answer, 'rejected'), 'Deny, or dismiss' },
  { 'cancel', turn.cancel, 'Stop the agent' },
  { 'settings', turn.choose_setting, 'Change the model or another setting' },
  { 'close', window.close, 'Close the chat' },
  { 'help', help, 'List the keys' },
}

---@param buf integer
---@param kind 'chat'|'prompt'
function M.bind(buf, kind)
  for _, binding in ipairs(bindings) do
    for _, key in ipairs((binding.only or kind) == kind and ui.keys(binding[1]) or {}) do
      vim.keymap.set(binding.mode or 'n', key, binding[2], { buffer = buf, nowait = true, desc = binding[3] })
    end
  end
end

return M
