--- Assertions, and waiting without sleeping for a result.
local M = {}

local DEADLINE_MS = tonumber(vim.env.DSH_TEST_DEADLINE_MS) or 120000

---@param actual any
---@param expected any
function M.equal(actual, expected)
  if not vim.deep_equal(actual, expected) then
    error(('expected %s\nbut got  %s'):format(vim.inspect(expected), vim.inspect(actual)), 2)
  end
end

---@param text string
---@param part string
function M.contains(text, part)
  if not text:find(part, 1, true) then
    error(('expected %q in:\n%s'):format(part, text), 2)
  end
end

---@param text string
---@param part string
function M.lacks(text, part)
  if text:find(part, 1, true) then
    error(('did not expect %q in:\n%s'):format(part, text), 2)
  end
end

--- Runs `assertion` until it passes.
---@param assertion fun()
function M.eventually(assertion)
  local deadline = vim.uv.hrtime() + DEADLINE_MS * 1e6
  while true do
    local ok, problem = pcall(assertion)
    if ok then
      return
    elseif vim.uv.hrtime() > deadline then
      error(problem, 0)
    end
    vim.wait(25)
  end
end

--- Runs a program, and returns its output.
---@param command string[]
---@param options? vim.SystemOpts
---@return string
function M.run(command, options)
  local result = vim.system(command, options):wait()
  assert(result.code == 0, ('%s failed: %s'):format(table.concat(command, ' '), result.stderr))
  return result.stdout
end

return M
