--- A buffer as the protocol sees it: one string, with positions in UTF-16 units.
local api = vim.api
local M = {}

local newlines = { unix = '\n', dos = '\r\n', mac = '\r' }

---@param buf integer
---@param row integer From 0.
---@return string
function M.line(buf, row)
  return api.nvim_buf_get_lines(buf, row, row + 1, false)[1] or ''
end

---@param buf integer
---@return string
function M.newline(buf)
  return newlines[vim.bo[buf].fileformat]
end

--- Whether the text ends in a line break. An empty buffer has 'eol' set, yet writes no byte.
---@param buf integer
---@return boolean
function M.ends_in_newline(buf)
  if api.nvim_buf_line_count(buf) == 1 and M.line(buf, 0) == '' then
    return vim.bo[buf].eol and api.nvim_buf_call(buf, vim.fn.wordcount).bytes > 0
  end
  return vim.bo[buf].eol
end

--- The text of the rows from `first` up to `last`, with their line ends.
---@param buf integer
---@param first integer
---@param last integer
---@return string
function M.rows(buf, first, last)
  local lines = api.nvim_buf_get_lines(buf, first, last, true)
  if last < api.nvim_buf_line_count(buf) or M.ends_in_newline(buf) then
    table.insert(lines, '')
  end
  return table.concat(lines, M.newline(buf))
end

--- Whether `text` holds a carriage return that ends a line for the protocol, but not for Neovim.
---@param buf integer
---@param text string
---@return boolean
function M.has_lone_return(buf, text)
  return M.newline(buf) ~= '\r' and text:find('\r', 1, true) ~= nil and (text .. ' '):find('\r[^\n]') ~= nil
end

---@param line string
---@param byte? integer Default: the end of the line.
---@return integer
function M.to_units(line, byte)
  return vim.str_utfindex(line, 'utf-16', byte, false)
end

---@param line string
---@param units integer
---@return integer
function M.to_bytes(line, units)
  return vim.str_byteindex(line, 'utf-16', units, false)
end

---@param buf integer
---@param row integer
---@param byte integer
---@return dsh.Position
function M.position(buf, row, byte)
  return { line = row, character = M.to_units(M.line(buf, row), byte) }
end

--- Whole lines, counted from 1.
---@param first integer
---@param last integer
---@return dsh.Range
function M.line_range(first, last)
  return { start = { line = first - 1, character = 0 }, ['end'] = { line = last, character = 0 } }
end

--- The row and byte column of a position. The row after the last stands for the end of the text.
---@param buf integer
---@param position dsh.Position
---@param lone_returns boolean Whether the protocol counts more lines than the buffer has.
---@return integer row, integer column
function M.locate(buf, position, lone_returns)
  if not lone_returns then
    return position.line, M.to_bytes(M.line(buf, position.line), position.character)
  end
  local lines, left = api.nvim_buf_get_lines(buf, 0, -1, true), position.line
  for row, line in ipairs(lines) do
    local text, start = M.rows(buf, row - 1, row), 0 ---@type string, integer?
    while start do
      if left == 0 then
        return row - 1, start + M.to_bytes(line:sub(start + 1), position.character)
      end
      left = left - 1
      start = text:find('\r', start + 1, true)
      start = start and text:sub(start + 1, start + 1) ~= '\n' and start or nil
    end
  end
  return #lines, 0
end

return M
