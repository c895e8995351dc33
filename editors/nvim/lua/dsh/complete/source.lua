--- Asks the server what completes a text.
local connection = require('dsh.connection')
local session = require('dsh.session')
local text = require('dsh.editor.text')

local M = {}

--- A completion whose start is a byte offset.
---@class dsh.Candidate: dsh.Completion
---@field offset integer

---@param before string The text up to the cursor.
---@param done fun(candidates: dsh.Candidate[])
function M.fetch(before, done)
  session.ensure(function(failure)
    if failure then
      return done({})
    end
    local params = { sessionId = session.current.id, text = before, cursor = text.to_units(before) }
    connection.request('dsh/complete', params, function(result)
      local items = result and result.items or {}
      for _, item in ipairs(items) do
        item.offset = text.to_bytes(before, item.start)
      end
      done(items)
    end)
  end)
end

--- A buffer's text up to a position, and the offset in it at which that position's line starts.
---@param buf integer
---@param row integer
---@param byte integer
---@return string, integer
function M.text_before(buf, row, byte)
  local before = table.concat(vim.api.nvim_buf_get_text(buf, 0, 0, row, byte, {}), '\n')
  return before, #before - byte
end

return M
