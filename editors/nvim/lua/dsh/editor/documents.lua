--- Keeps the server's copy of every file buffer equal to the buffer.
local connection = require('dsh.connection')
local events = require('dsh.events')
local state = require('dsh.editor.state')
local text = require('dsh.editor.text')

local api = vim.api
local M = {}

--- Leaves room for JSON escapes under the protocol's frame limit of 64 MiB.
local MAX_BYTES = 48 * 1024 * 1024

---@class dsh.Document
---@field buf integer
---@field name string
---@field uri string
---@field version integer
---@field attached? boolean
---@field lone_returns? boolean See `text.has_lone_return`.
---@field real_path? string Nil if the file did not exist when it was last read or written.
---@field conflict? boolean The file changed under unsaved text before the server could notice.
---@field sent? { rows: integer, newline: string, ending: dsh.Position } The shape of the server's copy.
---@field change? { head: integer, tail: integer, rows: integer } Rows untouched at either end, and rows in all.

---@type table<integer, dsh.Document>
local documents = {}

--- Buffers that may differ from the server's copy.
---@type table<integer, true>
local touched = {}

--- Shared by all documents, so that a version never comes back after reopening.
local last_version = 0

---@param buf integer
---@return boolean
local function is_file(buf)
  if not api.nvim_buf_is_loaded(buf) or vim.bo[buf].buftype ~= '' or vim.bo[buf].binary then
    return false
  end
  local name = api.nvim_buf_get_name(buf)
  return name ~= '' and not name:find('^%a[%w+.-]+://') and vim.fn.isdirectory(name) == 0
end

---@param document dsh.Document
local function mark_sent(document)
  local buf, rows = document.buf, api.nvim_buf_line_count(document.buf)
  local ending = text.ends_in_newline(buf) and { line = rows, character = 0 } or text.position(buf, rows - 1, math.huge)
  last_version = last_version + 1
  document.version, document.change = last_version, nil
  document.sent = { rows = rows, newline = text.newline(buf), ending = ending }
end

---@param document dsh.Document
---@return string
local function whole_text(document)
  local whole = text.rows(document.buf, 0, api.nvim_buf_line_count(document.buf))
  document.lone_returns = text.has_lone_return(document.buf, whole)
  return whole
end

--- What turns the server's copy into the buffer, or nil if they are equal.
---@param document dsh.Document
---@return lsp.TextDocumentContentChangeEvent?
local function content_change(document)
  local buf, sent, change = document.buf, document.sent, document.change
  local rows = api.nvim_buf_line_count(buf)
  if not sent or sent.newline ~= text.newline(buf) or text.ends_in_newline(buf) ~= (sent.ending.line == sent.rows) then
    return { text = whole_text(document) }
  elseif not change then
    return nil
  elseif document.lone_returns or change.rows ~= rows then
    return { text = whole_text(document) }
  end
  local head, tail = change.head, math.max(change.tail, 0)
  local unterminated = tail == 0 and sent.ending.line < sent.rows
  if unterminated then
    -- Adding or removing last lines also changes the line end before them.
    head = math.min(head, rows - 1, sent.rows - 1)
  end
  local range = text.line_range(head + 1, sent.rows - tail)
  range['end'] = unterminated and sent.ending or range['end']
  local changed = text.rows(buf, head, rows - tail)
  return text.has_lone_return(buf, changed) and { text = whole_text(document) } or { range = range, text = changed }
end

local flush_soon = events.batched(0, function()
  M.flush()
end)

---@param buf integer
local function touch(buf)
  touched[buf] = true
  flush_soon()
end

---@param document dsh.Document
local function attach(document)
  document.attached = api.nvim_buf_attach(document.buf, false, {
    on_lines = function(_, buf, _, first, old_last, new_last)
      if documents[buf] ~= document then
        return true
      end
      if document.sent then
        local change = document.change or { head = first, tail = math.huge, rows = document.sent.rows }
        change.head, change.tail = math.min(change.head, first), math.min(change.tail, change.rows - old_last)
        change.rows = change.rows + new_last - old_last
        document.change = change
      end
      touch(buf)
    end,
    on_reload = function(_, buf)
      document.sent = nil
      touch(buf)
    end,
    on_detach = function(_, buf)
      document.sent, document.attached = nil, false
      touch(buf)
    end,
  })
end

--- Asks Neovim whether the file changed since it was read, without its dialog. `:write` still warns.
---@param buf integer A modified buffer; any other would be reloaded.
---@return boolean
local function changed_on_disk(buf)
  local changed = false
  local listener = api.nvim_create_autocmd('FileChangedShell', {
    buffer = buf,
    callback = function()
      changed, vim.v.fcs_choice = vim.v.fcs_reason == 'conflict', ''
    end,
  })
  vim.cmd.checktime({ buf, mods = { emsg_silent = true } })
  api.nvim_del_autocmd(listener)
  return changed
end

---@param buf integer
local function open(buf)
  if api.nvim_buf_get_offset(buf, api.nvim_buf_line_count(buf)) > MAX_BYTES then
    return
  end
  local name = api.nvim_buf_get_name(buf)
  ---@type dsh.Document
  local document = { buf = buf, name = name, uri = vim.uri_from_fname(name), version = 0 }
  document.real_path = vim.uv.fs_realpath(name)
  document.conflict = document.real_path and vim.bo[buf].modified and changed_on_disk(buf)
  documents[buf] = document
  attach(document)
  mark_sent(document)
  connection.notify('textDocument/didOpen', {
    textDocument = {
      uri = document.uri,
      languageId = vim.bo[buf].filetype,
      version = document.version,
      text = whole_text(document),
    },
  })
end

---@param buf integer
local function synchronize(buf)
  local document, wanted = documents[buf], is_file(buf)
  if document and not (wanted and document.name == api.nvim_buf_get_name(buf)) then
    connection.notify('textDocument/didClose', { textDocument = { uri = document.uri } })
    documents[buf] = nil
  end
  if not documents[buf] then
    return wanted and open(buf)
  end
  if not document.attached then
    attach(document)
  end
  local change = content_change(document)
  if change then
    mark_sent(document)
    connection.notify('textDocument/didChange', {
      textDocument = { uri = document.uri, version = document.version },
      contentChanges = { change },
    })
  end
end

--- Sends what the server does not yet know of the buffers and the cursor.
---@param buf? integer A buffer to look at even if no event named it.
function M.flush(buf)
  local buffers = touched
  touched = {}
  if not connection.is_ready() then
    return
  end
  if buf then
    buffers[buf] = true
  end
  for changed in pairs(buffers) do
    synchronize(changed)
  end
  state.send(documents, buffers)
end

--- A buffer's document, as of the last flush.
---@param buf integer
---@return dsh.Document?
function M.of(buf)
  return documents[buf]
end

--- The open document with this URI, brought up to date.
---@param uri string
---@return dsh.Document?
function M.find(uri)
  M.flush()
  local name = vim.uri_to_fname(uri)
  local real, found = vim.uv.fs_realpath(name), nil ---@type string?, dsh.Document?
  for _, document in pairs(documents) do
    if document.name == name or (not found and real and document.real_path == real) then
      found = document
    end
  end
  if found then
    M.flush(found.buf)
    return documents[found.buf] == found and found or nil
  end
end

--- Sends the whole text, when the server's copy has proved wrong.
---@param document dsh.Document
function M.resend(document)
  document.sent = nil
  M.flush(document.buf)
end

--- Tells the server that the buffer was just written.
---@param buf integer
function M.saved(buf)
  M.flush(buf)
  local document = documents[buf]
  if document then
    document.real_path, document.conflict = vim.uv.fs_realpath(document.name), false
    connection.notify('textDocument/didSave', { textDocument = { uri = document.uri } })
  end
end

local group = api.nvim_create_augroup('dsh.documents', {})

events.on('connected', function()
  local function on(event, pattern, callback)
    api.nvim_create_autocmd(event, { group = group, pattern = pattern, callback = callback })
  end
  on({ 'BufReadPost', 'BufNewFile', 'BufFilePost' }, '*', function(event)
    local document = documents[event.buf]
    if document and event.event == 'BufReadPost' then
      document.real_path, document.conflict = vim.uv.fs_realpath(document.name), false
    end
    touch(event.buf)
  end)
  on('OptionSet', { 'fileformat', 'endofline', 'buftype', 'binary', 'modified' }, function()
    touch(api.nvim_get_current_buf())
  end)
  on({ 'BufEnter', 'BufModifiedSet', 'CursorMoved', 'ModeChanged' }, '*', flush_soon)
  on('BufWritePost', '*', function(event)
    local options = vim.bo[event.buf]
    if is_file(event.buf) and not options.modified then
      -- 'fixeol' has put a line end on disk that 'eol' does not show.
      options.eol = options.eol or options.fixeol
      M.saved(event.buf)
    end
  end)
  for _, buf in ipairs(api.nvim_list_bufs()) do
    touched[buf] = true
  end
  M.flush()
end)

events.on('disconnected', function()
  api.nvim_clear_autocmds({ group = group })
  documents = {}
  state.forget()
end)

return M
