--- Files, ranges and images that go with the next prompt.
local events = require('dsh.events')
local text = require('dsh.editor.text')
local ui = require('dsh.ui')

local api = vim.api
local M = {}

---@class dsh.Attached
---@field label string
---@field block dsh.ContentBlock

--- The server's limit, checked here so that a huge file is never read.
local MAX_IMAGE_MIB = 3.75
local image_types =
  { png = 'image/png', jpg = 'image/jpeg', jpeg = 'image/jpeg', gif = 'image/gif', webp = 'image/webp' }

---@type dsh.Attached[]
M.list = {}

---@param attached dsh.Attached
function M.add(attached)
  local known = vim.iter(M.list):any(function(other)
    return vim.deep_equal(other, attached)
  end)
  if not known then
    table.insert(M.list, attached)
    events.emit('attachments')
  end
end

--- Empties the list, and returns what it held.
---@return dsh.Attached[]
function M.take()
  local taken = M.list
  M.list = {}
  events.emit('attachments')
  return taken
end

--- Such as `src/a.rs:3-5`.
---@param attachment dsh.Attachment
---@return string
function M.label(attachment)
  local path, range = ui.display_path(vim.uri_to_fname(attachment.uri)), attachment.range
  if not range then
    return path
  end
  local first, last = range.start.line + 1, range['end'].line + (range['end'].character > 0 and 1 or 0)
  return last > first and ('%s:%d-%d'):format(path, first, last) or ('%s:%d'):format(path, first)
end

---@param block dsh.ContentBlock A file or an image.
---@return dsh.Attached
function M.of_block(block)
  return { label = block.mimeType or M.label({ uri = assert(block.uri), range = block.range }), block = block }
end

---@param path string
---@param range? dsh.Range
---@return dsh.Attached
local function file(path, range)
  return M.of_block({ type = 'file', uri = vim.uri_from_fname(path), range = range })
end

--- Lines of a buffer. One that is no file, such as a terminal, is quoted instead.
---@param buf integer
---@param first? integer From 1. Default: the whole buffer.
---@param last? integer
---@return dsh.Attached
function M.of_buffer(buf, first, last)
  local name = api.nvim_buf_get_name(buf)
  if vim.bo[buf].buftype == '' and name ~= '' and not name:find('://', 1, true) then
    return file(name, first and text.line_range(first, last or first))
  end
  local lines = api.nvim_buf_get_lines(buf, (first or 1) - 1, last or -1, false)
  local quoted, fence = table.concat(lines, '\n'), '```'
  while quoted:find(fence, 1, true) do
    fence = fence .. '`'
  end
  return {
    label = ui.count(#lines, 'line'),
    block = { type = 'text', text = ('%s%s\n%s\n%s'):format(fence, vim.bo[buf].filetype, quoted, fence) },
  }
end

---@param name string
---@return dsh.Attached?, string? problem
function M.of_path(name)
  local path = vim.fs.normalize(vim.fs.abspath(name), { expand_env = false })
  local stat, mime_type = vim.uv.fs_stat(path), image_types[vim.fn.fnamemodify(path, ':e'):lower()]
  if not stat then
    return nil, ('There is no file %s.'):format(name)
  elseif not mime_type or stat.type ~= 'file' then
    return file(path)
  elseif stat.size > MAX_IMAGE_MIB * 2 ^ 20 then
    return nil, ('The limit for an image is %s MiB. Scale it down.'):format(MAX_IMAGE_MIB)
  end
  local handle, problem = io.open(path, 'rb')
  if not handle then
    return nil, problem
  end
  local data = vim.base64.encode(handle:read('*a'))
  handle:close()
  return { label = ui.display_path(path), block = { type = 'image', mimeType = mime_type, data = data } }
end

return M
