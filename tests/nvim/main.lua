--- Runs the tests in `specs`, with the Neovim that runs this: nvim --clean -l main.lua [NAME...]
local here = vim.fs.dirname(vim.fs.abspath(arg[0]))
package.path = here .. '/?.lua;' .. package.path
local Editor = require('support.editor')

local function say(text)
  io.write(text, '\n')
  io.flush()
end

---@param name string
---@return boolean
local function is_wanted(name)
  return #arg == 0 or vim.iter(ipairs(arg)):any(function(_, part)
    return name:find(part, 1, true) ~= nil
  end)
end

local passed, failed = 0, 0

---@param name string
---@param body fun()
local function run(name, body)
  local started = vim.uv.hrtime()
  local ok, problem = xpcall(function()
    body()
    vim.iter(Editor.running):each(Editor.check_quiet)
  end, debug.traceback)
  say(('%s %s (%.1f s)'):format(ok and 'ok  ' or 'FAIL', name, (vim.uv.hrtime() - started) / 1e9))
  if ok then
    passed = passed + 1
  else
    failed = failed + 1
    say(problem)
  end
  while Editor.running[1] do
    local editor = table.remove(Editor.running)
    if not ok then
      say((select(2, pcall(editor.screen, editor)):gsub(' +│?\n', '\n'):gsub('\n~\n[~\n]*', '\n')))
    end
    editor:stop()
  end
end

for _, path in ipairs(vim.fn.glob(here .. '/specs/*.lua', true, true)) do
  dofile(path)(function(name, body)
    local full_name = vim.fn.fnamemodify(path, ':t:r') .. ': ' .. name
    if is_wanted(full_name) then
      run(full_name, body)
    end
  end)
end

say(('Neovim %s: %d passed, %d failed'):format(vim.version(), passed, failed))
os.exit(failed == 0 and passed > 0 and 0 or 1)
