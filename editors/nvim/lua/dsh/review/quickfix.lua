--- All pending hunks as one quickfix list, which stays current.
local M = {}

---@type integer?
local list_id

---@param hunk dsh.Hunk
---@param status dsh.FileStatus
---@return string
local function describe(hunk, status)
  if hunk.note then
    return hunk.note
  end
  local function count(text)
    return select(2, text:gsub('[^\n]$', '\n'):gsub('\n', ''))
  end
  local first = hunk.newText:match('%S[^\r\n]*') or hunk.oldText:match('%S[^\r\n]*') or ''
  local kind = status ~= 'modified' and status .. ' ' or ''
  return ('%s+%d -%d  %s'):format(
    kind,
    count(hunk.newText),
    count(hunk.oldText),
    vim.fn.strcharpart(first:gsub('%z', ' '), 0, 200)
  )
end

---@return boolean
local function exists()
  return list_id ~= nil and vim.fn.getqflist({ id = list_id }).id ~= 0
end

--- Refills the list, if there is one. Its window closes when nothing is left.
---@param files dsh.ReviewFile[]
function M.update(files)
  if not exists() then
    return
  end
  local items = {}
  for _, file in ipairs(files) do
    for _, hunk in ipairs(file.hunks) do
      table.insert(
        items,
        { filename = vim.uri_to_fname(file.uri), lnum = hunk.range.start.line + 1, text = describe(hunk, file.status) }
      )
    end
  end
  local index = vim.fn.getqflist({ id = list_id, idx = 0 }).idx
  vim.fn.setqflist({}, 'r', { id = list_id, items = items, idx = math.max(math.min(index, #items), 1) })
  if #items == 0 and vim.fn.getqflist({ id = 0 }).id == list_id and vim.fn.getcmdwintype() == '' then
    vim.cmd.cclose()
  end
end

--- Opens the list, and leaves the cursor where it is.
---@param files dsh.ReviewFile[]
function M.open(files)
  if not exists() or vim.fn.getqflist({ id = 0 }).id ~= list_id then
    vim.fn.setqflist({}, ' ', { title = 'dsh review' })
    list_id = vim.fn.getqflist({ id = 0 }).id
  end
  M.update(files)
  local win, rows = vim.api.nvim_get_current_win(), vim.fn.getqflist({ size = 0 }).size
  vim.cmd(('botright copen %d'):format(math.min(rows, math.floor(vim.o.lines / 5))))
  vim.api.nvim_set_current_win(win)
end

return M
