--- Start-up time, and stalls under a fast stream. Run by `run`, in the Neovim that is measured.
package.path = 'tests/nvim/?.lua;tests/bench/nvim/?.lua;' .. package.path
local Editor = require('support.editor')
local check = require('support.check')
local report = require('watch').report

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

---@param length integer
---@return string
local function markdown(length)
  local paragraph =
    'Call `parse()` in **src/lib.rs** first.\n\n- one\n- two\n\n```lua\nlocal x = f(1)\nreturn x\n```\n\n'
  return paragraph:rep(math.ceil(length / #paragraph)):sub(1, length)
end

---@param name string
---@param text string Streamed a character at a time.
local function stream(name, text)
  local editor = Editor.start({ open = 'a.txt', columns = 200, rows = 50 })
  editor:turn({ markdown(CHAT_LINES * 10) })
  editor:becomes(("vim.api.nvim_buf_line_count(vim.fn.bufnr('dsh://chat')) >= %d"):format(CHAT_LINES), true)
  editor.model:script({ { text = vim.split(text, '') } })
  report(editor, ('%d deltas of %s'):format(DELTAS, name), function()
    editor:keys(':Dsh More<CR>i')
    repeat
      editor:keys('typing ')
      vim.wait(50)
    until editor:lua('vim.g.turns') == 2
  end)
  editor:stop()
end

io.write(('Neovim %s\n  start-up: %.2f ms (median of %d)\n'):format(vim.version(), start_up(), STARTS))
for name, text in vim.spairs({ Markdown = markdown(DELTAS), ['one line'] = ('word '):rep(DELTAS / 5) }) do
  for _ = 1, STREAMS do
    stream(name, text)
  end
end
