--- The text of the prompt buffer.
local conversation = require('dsh.conversation')
local events = require('dsh.events')
local ui = require('dsh.ui')

local api = vim.api
local M = {}

---@type integer?
M.buf = nil

local namespace = api.nvim_create_namespace('dsh.prompt')

--- How many prompts back the user has gone, and what they had typed before.
local recalled, draft = 0, ''

---@return string
function M.text()
  return M.buf and table.concat(api.nvim_buf_get_lines(M.buf, 0, -1, true), '\n') or ''
end

---@return string
local function hints()
  local inserting = api.nvim_get_current_buf() == M.buf and vim.fn.mode() == 'i'
  if conversation.newest_pending() then
    return (inserting and '<Esc>, then ' or '') .. ui.key_hints({ 'allow', 'yes' }, { 'deny', 'no' })
  elseif inserting then
    return ui.key_hints({ 'send_insert', 'send' }, { 'steer_insert', 'steer' })
  end
  return ui.key_hints({ 'send', 'send' }, { 'cancel', 'stop' }, { 'help', 'keys' })
end

--- Shows the keys while the prompt is empty.
function M.update_placeholder()
  local buf = M.buf
  if not (buf and api.nvim_buf_is_loaded(buf)) then
    return
  end
  api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  if M.text() == '' then
    api.nvim_buf_set_extmark(buf, namespace, 0, 0, { virt_text = { { hints(), 'DshMuted' } }, virt_text_pos = 'eol' })
  end
end

---@param text string
local function set(text)
  local buf, lines = assert(M.buf), vim.split(text, '\n')
  api.nvim_buf_set_lines(buf, 0, -1, true, lines)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    api.nvim_win_set_cursor(win, { #lines, #lines[#lines] })
  end
end

--- Empties the prompt, and returns what it held.
---@return string
function M.take()
  local text = M.text()
  recalled = 0
  set('')
  return text
end

--- Puts text before whatever the user has typed since.
---@param text string
function M.give_back(text)
  set(M.text() == '' and text or text .. '\n' .. M.text())
end

--- Fills the prompt, unless the user has typed there.
---@param text string
function M.suggest(text)
  if vim.trim(M.text()) == '' then
    set(text)
  end
end

---@param step integer 1 for an older prompt, -1 for a newer one.
function M.recall(step)
  local prompts = conversation.prompts()
  draft = recalled == 0 and M.text() or draft
  recalled = math.max(0, math.min(recalled + step, #prompts))
  set(prompts[#prompts + 1 - recalled] or draft)
end

events.on('state', M.update_placeholder)

return M
