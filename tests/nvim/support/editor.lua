--- A real Neovim in tmux. Tests press keys and read the screen; RPC is for set-up and exact checks.
local Model = require('support.model')
local check = require('support.check')

local repository = vim.fs.normalize(vim.fs.abspath(debug.getinfo(1, 'S').source:sub(2)) .. '/../../../..')
local built = vim.fs.joinpath(vim.env.CARGO_TARGET_DIR or repository .. '/target', 'debug')

---@class test.Options
---@field files? table<string, string> The workspace.
---@field open? string A file to start with.
---@field init? string Lua for `init.lua`.
---@field env? table<string, string|false>
---@field columns? integer
---@field rows? integer
---@field installed? boolean False leaves it to `init` to put the plugin on the runtime path.
---@field shell? string Runs before Neovim, in its environment.
---@field on_start? fun(editor: test.Editor) Answers what Neovim asks while it starts.

---@class test.Editor
---@field folder string Holds everything of this test.
---@field workspace string
---@field model test.Model
---@field options test.Options
---@field channel integer
---@field escapes integer How often Escape was pressed.
local Editor = { repository = repository, server = vim.env.DSH_TEST_SERVER or built .. '/dsh' }
Editor.__index = Editor

--- The editors that have not been stopped.
---@type test.Editor[]
Editor.running = {}

local tmux_keys = { CR = 'Enter', Esc = 'Escape', Tab = 'Tab', BS = 'BSpace' }

---@param path string
---@param content string
local function write(path, content)
  vim.fn.mkdir(vim.fs.dirname(path), 'p')
  local file = assert(io.open(path, 'wb'))
  file:write(content)
  file:close()
end

---@param options? test.Options
---@return test.Editor
function Editor.start(options)
  local folder = assert(vim.uv.fs_mkdtemp(vim.uv.os_tmpdir() .. '/dsh-nvim-XXXXXX'))
  local self = setmetatable({ folder = folder, workspace = folder .. '/work', options = options or {} }, Editor)
  table.insert(Editor.running, self)
  vim.fn.mkdir(self.workspace)
  vim.fn.mkdir(folder .. '/bin')
  assert(vim.uv.fs_symlink(Editor.server, folder .. '/bin/dsh'))
  for name, content in pairs(self.options.files or {}) do
    self:write(name, content)
  end
  self.model = Model.start(vim.env.DSH_TEST_MODEL or built .. '/scripted-model')
  self:launch()
  return self
end

---@param ... string
---@return string
function Editor:tmux(...)
  return check.run({ 'tmux', '-u', '-f', '/dev/null', '-S', self.folder .. '/tmux', ... })
end

function Editor:launch()
  local options, folder = self.options, self.folder
  self.escapes = 0
  local plugin = ('vim.opt.runtimepath:prepend(%q)'):format(repository .. '/editors/nvim')
  write(
    folder .. '/home/.config/nvim/init.lua',
    table.concat({
      options.installed == false and '' or plugin,
      "vim.o.swapfile, vim.o.shada, vim.g.turns = false, '', 0",
      "vim.cmd('autocmd User DshTurnEnd let g:turns += 1')",
      'vim.g.escapes = 0',
      "vim.on_key(function(_, typed) vim.g.escapes = vim.g.escapes + (typed == '\\27' and 1 or 0) end)",
      options.init or '',
    }, '\n')
  )
  local command = { 'env', '-i' }
  for name, value in
    pairs(vim.tbl_extend('force', {
      HOME = folder .. '/home',
      PATH = folder .. '/bin:' .. vim.env.PATH,
      TERM = 'tmux-256color',
      LANG = 'C.UTF-8',
      DSH_HOME = folder .. '/dsh',
      DSH_TRACE = vim.env.DSH_TRACE,
      DEEPSEEK_BASE_URL = self.model.url,
      DEEPSEEK_API_KEY = 'scripted',
    }, options.env or {}))
  do
    table.insert(command, value and name .. '=' .. value or nil)
  end
  if options.shell then
    check.run(vim.list_extend(vim.list_slice(command), { 'sh', '-ec', options.shell }), { cwd = self.workspace })
  end
  local socket = ('%s/nvim-%d'):format(folder, vim.uv.hrtime())
  vim.list_extend(command, { vim.v.progpath, '--listen', socket, options.open })
  local columns, rows = tostring(options.columns or 140), tostring(options.rows or 40)
  self:tmux('start-server', ';', 'set', '-s', 'escape-time', '0', ';', 'set', '-s', 'exit-empty', 'off')
  self:tmux('new-session', '-d', '-x', columns, '-y', rows, '-c', self.workspace, unpack(command))
  if options.on_start then
    options.on_start(self)
  end
  check.eventually(function()
    self.channel = vim.fn.sockconnect('pipe', socket, { rpc = true })
  end)
  self:becomes('vim.v.vim_did_enter', 1)
end

--- Quits Neovim, waits for its server to go, and starts Neovim again.
function Editor:relaunch()
  local server = self:server_pid()
  self:keys('<Esc>:qall!<CR>')
  check.eventually(function()
    local stat = io.open(('/proc/%d/stat'):format(server))
    local state = stat and stat:read('*a'):match('%) (%a)') or 'Z'
    check.equal(stat and stat:close() and state or state, 'Z')
    check.equal(self:tmux('list-sessions'), '')
  end)
  self:launch()
end

--- Presses keys, written as in a mapping: `ihello<Esc>`.
---@param keys string
function Editor:keys(keys)
  local function press(name)
    self:tmux('send-keys', tmux_keys[name] or name)
    if name == 'Esc' then
      -- A key that follows before Neovim has read this one would count as Alt plus that key.
      self.escapes = self.escapes + 1
      self:becomes('{ vim.g.escapes, vim.fn.mode(true) }', { self.escapes, 'n' })
    end
  end
  while keys ~= '' do
    local before, name, after = keys:match('^(.-)<(%u[%w-]+)>(.*)')
    if before ~= '' then
      self:tmux('send-keys', '-l', '--', ((before or keys):gsub(';$', '\\;')))
    end
    if name then
      press(name)
    end
    keys = after or ''
  end
end

--- Evaluates a Lua expression, or statements, in the editor.
---@param code string
---@param ... any
---@return any
function Editor:lua(code, ...)
  check.eventually(function()
    assert(not vim.rpcrequest(self.channel, 'nvim_get_mode').blocking, 'Neovim waits for a key')
  end)
  local result =
    vim.rpcrequest(self.channel, 'nvim_exec_lua', loadstring('return ' .. code) and 'return ' .. code or code, { ... })
  if result ~= vim.NIL then
    return result
  end
end

--- Waits until a Lua expression has this value.
---@param code string
---@param expected any
function Editor:becomes(code, expected)
  check.eventually(function()
    check.equal(self:lua(code), expected)
  end)
end

---@return string
function Editor:screen()
  return self:tmux('capture-pane', '-p')
end

--- Waits until the screen shows all of these at once.
---@param ... string
function Editor:sees(...)
  local parts = { ... }
  check.eventually(function()
    local screen = self:screen()
    for _, part in ipairs(parts) do
      assert(screen:find(part, 1, true), ('the screen never showed %q'):format(part))
    end
  end)
end

---@param part string
function Editor:stops_seeing(part)
  check.eventually(function()
    assert(not self:screen():find(part, 1, true), ('the screen still shows %q'):format(part))
  end)
end

--- Waits until a buffer holds these lines.
---@param name string
---@param lines string[]
function Editor:holds(name, lines)
  self:becomes(('vim.fn.getbufline(vim.fn.bufadd(%q), 1, "$")'):format(name), lines)
end

--- Scripts the replies, sends a prompt with `:Dsh`, and waits for the end of its turn.
---@param replies (string|table)[]
---@param prompt? string
function Editor:turn(replies, prompt)
  local turns = self:lua('vim.g.turns')
  self.model:script(replies)
  self:keys((':Dsh %s<CR>'):format(prompt or 'Go on'))
  self:becomes('vim.g.turns', turns + 1)
end

--- Chooses the entry of `vim.ui.select` that holds `text`.
---@param text string
function Editor:pick(text)
  self:sees('Type number', text)
  self:keys(assert(self:screen():match('\n(%d+): [^\n]*' .. vim.pesc(text))) .. '<CR>')
end

--- Waits until the model has been asked this many times.
---@param count integer
function Editor:model_was_asked(count)
  check.eventually(function()
    check.equal(#self.model:requests(), count)
  end)
end

--- Puts the cursor in the chat, on the first line that holds `text`.
---@param text string
function Editor:go_to_chat(text)
  self:becomes(
    ([[vim.fn.win_gotoid(vim.fn.bufwinid('dsh://chat')) == 1 and vim.fn.search(%q, 'cw') > 0]]):format('\\V' .. text),
    true
  )
end

---@param name string
---@param content string
function Editor:write(name, content)
  write(self.workspace .. '/' .. name, content)
end

---@param name string
---@return string
function Editor:disk(name)
  local file = assert(io.open(self.workspace .. '/' .. name, 'rb'))
  local content = file:read('*a')
  file:close()
  return content
end

---@return integer
function Editor:server_pid()
  return assert(self:lua([[vim.iter(vim.api.nvim_get_proc_children(vim.fn.getpid())):find(function(pid)
    return vim.api.nvim_get_proc(pid).name == 'dsh'
  end)]]))
end

--- What every test promises: no Lua error, and no prompt that waits for a key.
function Editor:check_quiet()
  local messages = self:lua("vim.fn.execute('messages')")
  check.lacks(messages, 'traceback')
  assert(not messages:find('E%d+:'), messages)
  check.lacks(self:screen(), 'Press ENTER')
end

function Editor:stop()
  pcall(self.tmux, self, 'kill-server')
  pcall(vim.fn.chanclose, self.channel)
  if self.model then
    self.model:stop()
  end
  vim.fn.delete(self.folder, 'rf')
end

return Editor
