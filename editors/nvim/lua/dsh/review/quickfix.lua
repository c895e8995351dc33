--- All pending hunks as one quickfix list, which stays current.
local files = require('dsh.review.files')

local M = {}

local TEXT_CHARS = 200

---@type integer?
local list_id

--- The list as one text, to tell cheaply that it has not changed.
---@type string?
local listed

---@param text string
---@return integer
local function count_lines(text)
  local count, position = 0, 0
  while position < #text do
    count, position = count + 1, text:find('\n', position + 1, true) or #text
  end
  return count
end

---@param hunk dsh.Hunk
---@param status dsh.FileStatus
---@return string
local function describe(hunk, status)
  if hunk.note then
    return hunk.note
  end
  local first = (hunk.newText:match('%S[^\r\n]*') or hunk.oldText:match('%S[^\r\n]*') or ''):gsub('%z', ' ')
  local kind = status ~= 'modified' and status .. ' ' or ''
  return ('%s+%d -%d  %s'):format(
    kind,
    count_lines(hunk.newText),
    count_lines(hunk.oldText),
    #first > TEXT_CHARS and vim.fn.strcharpart(first, 0, TEXT_CHARS) or first
  )
end

---@return boolean
local function exists()
  return list_id ~= nil and vim.fn.getqflist({ id = list_id }).id ~= 0
end

--- Refills the list, if there is one. Its window closes when nothing is left.
function M.update()
  if not exists() then
    return
  end
  local items, parts = {}, {}
  for _, file in ipairs(files.sorted()) do
    local filename = vim.uri_to_fname(file.uri)
    for _, hunk in ipairs(file.hunks) do
      local item = { filename = filename, lnum = hunk.range.start.line + 1, text = describe(hunk, file.status) }
      items[#items + 1], parts[#parts + 1] = item, filename .. item.lnum .. item.text
    end
  end
  local before = listed
  listed = table.concat(parts, '\n')
  if listed == before then
    return
  end
  local index = vim.fn.getqflist({ id = list_id, idx = 0 }).idx
  vim.fn.setqflist({}, 'r', { id = list_id, items = items, idx = math.max(math.min(index, #items), 1) })
  if #items == 0 and vim.fn.getqflist({ id = 0 }).id == list_id and vim.fn.getcmdwintype() == '' then
    vim.cmd.cclose()
  end
end

--- Opens the list, and leaves the cursor where it is.
function M.open()
  if not exists() or vim.fn.getqflist({ id = 0 }).id ~= list_id then
    vim.fn.setqflist({}, ' ', { title = 'dsh review' })
    list_id, listed = vim.fn.getqflist({ id = 0 }).id, nil
  end
  M.update()
  local win, rows = vim.api.nvim_get_current_win(), vim.fn.getqflist({ size = 0 }).size
  vim.cmd(('botright copen %d'):format(math.min(rows, math.floor(vim.o.lines / 5))))
  vim.api.nvim_set_current_win(win)
end

return M
