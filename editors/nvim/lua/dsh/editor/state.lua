--- Tells the server of the active file, the selection and the unsaved buffers.
local connection = require('dsh.connection')
local text = require('dsh.editor.text')
local ui = require('dsh.ui')

local api = vim.api
local M = {}

---@type dsh.EditorState?
local sent

--- The buffers that had unsaved changes when last seen.
---@type table<integer, true>
local unsaved = {}

--- The last window that showed a file, which stays the active one while the user is in the chat.
---@type integer?
local active_window

---@param win integer
---@param buf integer
---@return dsh.Range
local function selection(win, buf)
  local row, byte = unpack(api.nvim_win_get_cursor(win))
  local mode = win == api.nvim_get_current_win() and vim.fn.mode() or 'n'
  if not mode:find('^[vV\22]') then
    local cursor = text.position(buf, row - 1, byte)
    return { start = cursor, ['end'] = cursor }
  end
  local from, to = vim.fn.getpos('v'), vim.fn.getpos('.')
  if from[2] > to[2] or (from[2] == to[2] and from[3] > to[3]) then
    from, to = to, from
  end
  if mode ~= 'v' then
    return text.line_range(from[2], to[2])
  end
  local line = text.line(buf, to[2] - 1)
  local after = to[3] <= #line and to[3] + vim.str_utf_end(line, to[3]) or #line
  return { start = text.position(buf, from[2] - 1, from[3] - 1), ['end'] = text.position(buf, to[2] - 1, after) }
end

---@param documents table<integer, dsh.Document>
---@return dsh.ActiveEditor?
local function active(documents)
  if documents[api.nvim_get_current_buf()] then
    active_window = api.nvim_get_current_win()
  elseif not (active_window and api.nvim_win_is_valid(active_window)) then
    active_window = ui.code_window()
  end
  local document = active_window and documents[api.nvim_win_get_buf(active_window)]
  if active_window and document then
    return { uri = document.uri, selection = selection(active_window, document.buf) }
  end
end

--- Sends the state, if it changed.
---@param documents table<integer, dsh.Document>
---@param touched table<integer, true> The buffers that may have changed since the last call.
function M.send(documents, touched)
  local suspects, dirty = vim.tbl_extend('keep', { [api.nvim_get_current_buf()] = true }, touched, unsaved), {}
  for buf in vim.spairs(suspects) do
    unsaved[buf] = documents[buf] and vim.bo[buf].modified or nil
    dirty[#dirty + 1] = unsaved[buf] and documents[buf].uri
  end
  local state = { active = active(documents), dirty = dirty }
  if not vim.deep_equal(state, sent) then
    sent = state
    connection.notify('dsh/editor/state', state)
  end
end

function M.forget()
  sent = nil
end

return M
