--- Measures what some work costs a running editor.
local M = {}

--- Runs in the editor: notes the longest time between two turns of the main loop, by the clock and by CPU.
local function watch()
  local function now()
    local usage = vim.uv.getrusage()
    local cpu = (usage.utime.sec + usage.stime.sec) * 1e3 + (usage.utime.usec + usage.stime.usec) / 1e3
    return vim.uv.hrtime() / 1e6, cpu
  end
  local began, cpu_before = now()
  local wall, cpu, cost, done = began, cpu_before, { stall = 0, stall_cpu = 0 }, false
  local function tick()
    local next_wall, next_cpu = now()
    cost.stall, cost.stall_cpu = math.max(cost.stall, next_wall - wall), math.max(cost.stall_cpu, next_cpu - cpu)
    wall, cpu = next_wall, next_cpu
    cost.time, cost.cpu = wall - began, cpu - cpu_before
    return not done and vim.defer_fn(tick, 4)
  end
  vim.g.cost = function()
    done = true
    return cost
  end
  tick()
end

--- The last frame, and the refresh of the hunks, belong to the measurement.
local SETTLE_MS = 300

---@param editor test.Editor
---@param name string
---@param work fun()
function M.report(editor, name, work)
  editor:lua('loadstring(...)()', string.dump(watch))
  work()
  vim.wait(SETTLE_MS)
  local cost = editor:lua('vim.g.cost()')
  local line = "  %-44s %6.0f ms, %5.0f ms of Neovim's CPU; longest stall %4.0f ms, %4.0f ms of CPU\n"
  io.write(line:format(name, cost.time - SETTLE_MS, cost.cpu, cost.stall, cost.stall_cpu))
  io.flush()
end

return M
