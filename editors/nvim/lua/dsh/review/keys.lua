--- Review keys. A buffer has them only while it has hunks, and never in place of the user's own.
local ui = require('dsh.ui')

local M = {}

local modes = {
  next_hunk = { 'n' },
  previous_hunk = { 'n' },
  keep = { 'n', 'x' },
  reject = { 'n', 'x' },
  keep_file = { 'n' },
  reject_file = { 'n' },
  comment = { 'n' },
}

---@type table<integer, { action: string, mode: string, key: string }[]>
local bound = {}

---@param buf integer
function M.bind(buf)
  if bound[buf] then
    return
  end
  bound[buf] = {}
  vim.api.nvim_buf_call(buf, function()
    for action, action_modes in pairs(modes) do
      local plug = ('<Plug>(dsh-%s)'):format((action:gsub('_', '-')))
      for _, key in ipairs(ui.keys(action)) do
        for _, mode in ipairs(action_modes) do
          if vim.fn.maparg(key, mode) == '' then
            vim.keymap.set(mode, key, plug, { buffer = buf, desc = 'dsh: ' .. action:gsub('_', ' ') })
            table.insert(bound[buf], { action = action, mode = mode, key = key })
          end
        end
      end
    end
  end)
end

---@param buf integer
function M.unbind(buf)
  for _, map in ipairs(bound[buf] or {}) do
    -- `:bdelete` has removed them already.
    pcall(vim.keymap.del, map.mode, map.key, { buffer = buf })
  end
  bound[buf] = nil
end

--- Names the keys that the buffer really has, as far as they fit.
---@param buf integer
---@param width integer
---@return string
function M.hints(buf, width)
  local hints = vim.tbl_filter(function(hint)
    return vim.iter(bound[buf] or {}):any(function(map)
      return map.action == hint[1] and map.mode == 'n'
    end)
  end, { { 'keep', 'keep' }, { 'reject', 'reject' }, { 'comment', 'comment' }, { 'next_hunk', 'next' } })
  while hints[1] and vim.fn.strdisplaywidth(ui.key_hints(unpack(hints))) > width do
    table.remove(hints)
  end
  return ui.key_hints(unpack(hints))
end

return M
