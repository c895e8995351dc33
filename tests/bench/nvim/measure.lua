--- Run by `run`, in the Neovim that is measured.
package.path = 'tests/nvim/?.lua;' .. package.path
local Editor = require('support.editor')
local check = require('support.check')

local STARTS, STREAMS, DELTAS, CHAT_LINES = 41, 3, 20000, 5000

---@param values number[]
---@return number
local function median(values)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

--- What `--startuptime` charges to the plugin's one start-up file.
---@return number milliseconds
local function start_up()
  local times = {}
  for start = 1, STARTS do
    local log = vim.fn.tempname()
    local plugin = ('lua vim.opt.runtimepath:prepend(%q)'):format(Editor.repository .. '/editors/nvim')
    check.run({ vim.v.progpath, '--clean', '--headless', '--startuptime', log, '--cmd', plugin, '+quit' })
    times[start] = tonumber(table.concat(vim.fn.readfile(log), '\n'):match('([%d.]+) +[%d.]+: sourcing %S+dsh%.lua'))
  end
  return median(times)
end

--- Runs in the editor: the longest time between two turns of the main loop, by the clock and by CPU.
local WATCH = [[
  local function now()
    local usage = vim.uv.getrusage()
    return vim.uv.hrtime() / 1e6, (usage.utime.sec + usage.stime.sec) * 1e3 + (usage.utime.usec + usage.stime.usec) / 1e3
  end
  local wall, cpu = now()
  local stall = { wall = 0, cpu = 0 }
  local function tick()
    local next_wall, next_cpu = now()
    stall.wall, stall.cpu = math.max(stall.wall, next_wall - wall), math.max(stall.cpu, next_cpu - cpu)
    wall, cpu = next_wall, next_cpu
    vim.defer_fn(tick, 1)
  end
  vim.g.stall = function() return stall end
  tick()
]]

---@param length integer
---@return string
local function markdown(length)
  local paragraph =
    'Call `parse()` in **src/lib.rs** first.\n\n- one\n- two\n\n```lua\nlocal x = f(1)\nreturn x\n```\n\n'
  return paragraph:rep(math.ceil(length / #paragraph)):sub(1, length)
end

---@param text string Streamed a character at a time.
---@return { wall: number, cpu: number }
local function stream(text)
  local editor = Editor.start({ open = 'a.txt', columns = 200, rows = 50 })
  editor:turn({ markdown(CHAT_LINES * 10) })
  editor:becomes(("vim.api.nvim_buf_line_count(vim.fn.bufnr('dsh://chat')) >= %d"):format(CHAT_LINES), true)
  editor.model:script({ { text = vim.split(text, '') } })
  editor:lua(WATCH)
  editor:keys(':Dsh More<CR>i')
  repeat
    editor:keys('typing ')
    vim.wait(50)
  until editor:lua('vim.g.turns') == 2
  vim.wait(200) -- The last frame belongs to the measurement.
  local stall = editor:lua('vim.g.stall()')
  editor:stop()
  return stall
end

io.write(('Neovim %s\n  start-up: %.2f ms (median of %d)\n'):format(vim.version(), start_up(), STARTS))
for name, text in vim.spairs({ Markdown = markdown(DELTAS), ['one line'] = ('word '):rep(DELTAS / 5) }) do
  local wall, cpu = 0, 0
  for _ = 1, STREAMS do
    local stall = stream(text)
    wall, cpu = math.max(wall, stall.wall), math.max(cpu, stall.cpu)
  end
  local report = '  %d deltas of %s: longest stall %.0f ms, %.0f ms of CPU (worst of %d runs)\n'
  io.write(report:format(DELTAS, name, wall, cpu, STREAMS))
end
