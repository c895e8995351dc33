--- Finds the file that a piece of chat text names.
local M = {}

---@param word string Such as `src/a.rs:3:7`, `@src/a.rs` or `a.rs#L3`.
---@param root string
---@return { path: string, line: integer?, column: integer? }?
local function resolve(word, root)
  local name = word:gsub('^@', ''):gsub('^file://', ''):gsub('[.:!?]+$', '')
  local before, line, column = name:match('^(.-)[:#]L?(%d+):?(%d*)')
  name = before or name
  local path = vim.fs.normalize(name:find('^[/~]') and name or vim.fs.joinpath(root, name), { expand_env = false })
  local stat = vim.uv.fs_stat(path)
  if (stat and stat.type == 'file') or vim.fn.bufloaded(path) == 1 then
    return { path = path, line = tonumber(line), column = tonumber(column) }
  end
end

--- The file under the cursor, else the next one on the line, else the nearest before it.
---@param text string
---@param cursor integer A byte offset.
---@param root string
---@return { path: string, line: integer?, column: integer? }?
function M.find(text, cursor, root)
  local found
  -- A name in backticks or quotes may hold spaces.
  for _, pattern in ipairs({ '[`"]([^`"]+)[`"]()', '([^%s`"\'()<>%[%],;*]+)()' }) do
    for word, after in text:gmatch(pattern) do
      local place = resolve(word, root)
      local covers = after - #word - 2 <= cursor and cursor < after
      if place and covers then
        return place
      elseif place and not (found and found.after > cursor) then
        found = { place = place, after = after }
      end
    end
  end
  return found and found.place
end

return M
