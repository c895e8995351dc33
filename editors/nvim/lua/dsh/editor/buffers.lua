--- Serves `dsh/buffer/*`: edits, saves and reloads that never prompt and never move the user.
local documents = require('dsh.editor.documents')
local text = require('dsh.editor.text')
local ui = require('dsh.ui')

local api = vim.api
local M = {}

---@class dsh.Splice
---@field row integer
---@field column integer
---@field end_row integer
---@field end_column integer
---@field lines string[]

--- Places an edit in the buffer; nil if other text stands there.
---@param document dsh.Document
---@param edit dsh.BufferEdit
---@return dsh.Splice?
local function place(document, edit)
  local buf, rows = document.buf, api.nvim_buf_line_count(document.buf)
  local row, column = text.locate(buf, edit.range.start, document.lone_returns)
  local end_row, end_column = text.locate(buf, edit.range['end'], document.lone_returns)
  if row > end_row or end_row > (text.ends_in_newline(buf) and rows or rows - 1) then
    return nil
  end
  local old = (row < end_row and text.rows(buf, row, end_row) or '') .. text.line(buf, end_row):sub(1, end_column)
  if old:sub(column + 1) ~= edit.oldText then
    return nil
  end
  local separator = text.newline(buf) == '\r\n' and '\r?\n' or text.newline(buf)
  return {
    row = row,
    column = column,
    end_row = end_row,
    end_column = end_column,
    lines = vim.split(edit.newText, separator),
  }
end

---@param buf integer
---@param splice dsh.Splice
local function apply(buf, splice)
  local row, column, end_row, end_column = splice.row, splice.column, splice.end_row, splice.end_column
  local lines, last = splice.lines, api.nvim_buf_line_count(buf) - 1
  local last_width = #text.line(buf, last)
  local reaches_end = end_row > last or (end_row == last and end_column == last_width and not text.ends_in_newline(buf))
  local ends_line = lines[#lines] == '' and (#lines > 1 or column == 0)
  if reaches_end then
    -- The final line end is an option, not text.
    vim.bo[buf].eol = ends_line
  end
  if ends_line and column == 0 and (end_column == 0 or reaches_end) then
    -- Whole lines, so that marks and folds below them move along.
    api.nvim_buf_set_lines(buf, row, reaches_end and -1 or end_row, true, vim.list_slice(lines, 1, #lines - 1))
  elseif row > last then
    api.nvim_buf_set_lines(buf, row, row, true, lines)
  elseif reaches_end then
    api.nvim_buf_set_text(buf, row, column, last, last_width, vim.list_slice(lines, 1, #lines - (ends_line and 1 or 0)))
  else
    api.nvim_buf_set_text(buf, row, column, end_row, end_column, lines)
  end
end

--- Closes the current undo step, in insert mode too.
---@param buf integer
local function break_undo(buf)
  api.nvim_buf_call(buf, function()
    vim.cmd('noautocmd let &g:undolevels = &g:undolevels')
  end)
end

---@param buf integer
---@param splices dsh.Splice[] In document order.
local function apply_as_one_step(buf, splices)
  local marks = vim.fn.getmarklist(buf)
  break_undo(buf)
  for index = #splices, 1, -1 do
    apply(buf, splices[index])
  end
  break_undo(buf)
  -- Neovim drops the marks of replaced lines.
  for _, mark in ipairs(marks) do
    local name = mark.mark:match("^'(%l)$")
    if name and api.nvim_buf_get_mark(buf, name)[1] == 0 then
      api.nvim_buf_set_mark(buf, name, math.min(mark.pos[2], api.nvim_buf_line_count(buf)), mark.pos[3] - 1, {})
    end
  end
end

--- Why this text cannot go into the buffer, if it cannot.
---@param buf integer
---@param edits dsh.BufferEdit[]
---@return string?
local function edit_obstacle(buf, edits)
  if vim.bo[buf].readonly or not vim.bo[buf].modifiable then
    return 'The buffer is read-only in the editor.'
  end
  local encoding = vim.bo[buf].fileencoding
  if encoding == '' or encoding:find('^u[tc]') then
    return nil
  end
  for _, edit in ipairs(edits) do
    if vim.iconv(vim.iconv(edit.newText, 'utf-8', encoding) or '', encoding, 'utf-8') ~= edit.newText then
      return ("The file's encoding, %s, cannot hold the new text."):format(encoding)
    end
  end
end

---@param document dsh.Document
---@return string? problem
local function write(document)
  local buf = document.buf
  if document.conflict then
    return 'The file changed on disk under unsaved text. The user must save or reload it.'
  elseif vim.bo[buf].readonly or (vim.uv.fs_stat(document.name) and not vim.uv.fs_access(document.name, 'W')) then
    return 'The file is read-only.'
  end
  local ok, problem = ui.with_options(vim.bo[buf], { fixeol = false }, function()
    -- The server has compared the disk's content. Without `!`, a newer time alone would prompt.
    api.nvim_buf_call(buf, function()
      vim.cmd('silent noautocmd lockmarks write! ++p')
    end)
  end)
  if not ok then
    return problem
  end
  documents.saved(buf)
end

--- Reads the file again. `:checktime` keeps folds and language servers, but skips a file whose
--- time it has already seen, and prompts for one that is new.
---@param document dsh.Document
---@return string? problem
local function reload(document)
  local buf = document.buf
  if vim.bo[buf].modified then
    return 'The buffer has unsaved changes.'
  elseif not vim.uv.fs_stat(document.name) then
    return 'The file no longer exists.'
  end
  local tick = api.nvim_buf_get_changedtick(buf)
  local _, problem = ui.with_options(vim.go, { autoread = true, shortmess = vim.go.shortmess .. 'A' }, function()
    if document.real_path and vim.bo[buf].autoread ~= false then
      vim.cmd.checktime({ buf, mods = { silent = true } })
    end
    if api.nvim_buf_get_changedtick(buf) == tick then
      api.nvim_buf_call(buf, function()
        local view = vim.fn.winsaveview()
        vim.cmd('silent keepalt keepjumps edit')
        vim.fn.winrestview(view)
      end)
    end
  end)
  documents.flush(buf)
  return problem
end

--- Runs `work` on the document, if it is still at the version that the server saw.
---@param params dsh.BufferRef|dsh.BufferEditParams
---@param work fun(document: dsh.Document): string?
---@return dsh.BufferResult
local function at_version(params, work)
  local document = documents.find(params.uri)
  if not document or document.version ~= params.version then
    return { ok = false, version = document and document.version or params.version, reason = 'stale' }
  end
  local problem = work(document)
  return { ok = not problem, version = document.version, reason = problem }
end

---@param params dsh.BufferEditParams
---@return dsh.BufferEditResult
function M.edit(params)
  local saved = false
  local result = at_version(params, function(document)
    local buf, splices = document.buf, {}
    local obstacle = edit_obstacle(buf, params.edits)
    if obstacle then
      return obstacle
    end
    for index, edit in ipairs(params.edits) do
      splices[index] = place(document, edit)
      if not splices[index] then
        documents.resend(document)
        return 'stale'
      end
    end
    local was_clean = not vim.bo[buf].modified
    apply_as_one_step(buf, splices)
    documents.flush(buf)
    saved = params.save == 'ifClean' and was_clean and not write(document)
  end)
  return { applied = result.ok, version = result.version, saved = saved, reason = result.reason }
end

---@param params dsh.BufferRef
---@return dsh.BufferResult
function M.save(params)
  return at_version(params, function(document)
    return vim.bo[document.buf].modified and write(document) or nil
  end)
end

--- Requests that wait for their turn.
---@type thread[]
local line = {}

--- Suspends the request, and lets one go on in each round of the main loop. A command can change
--- hundreds of open files, and keys must get through between their reloads.
local function wait_in_line()
  local function admit()
    vim.defer_fn(function()
      local request = table.remove(line, 1)
      if line[1] then
        admit()
      end
      assert(coroutine.resume(request))
    end, 0)
  end
  table.insert(line, (coroutine.running()))
  if #line == 1 then
    admit()
  end
  coroutine.yield()
end

---@param params dsh.BufferRef
---@return dsh.BufferResult
function M.reload(params)
  wait_in_line()
  return at_version(params, reload)
end

return M
