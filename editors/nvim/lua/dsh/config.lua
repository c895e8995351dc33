local M = {}

--- One key, several keys, or false for none.
---@alias dsh.Keys string|string[]|false

---@class dsh.Config
---@field cmd? string[] The server's command line.
---@field env table<string, string> Added to the server's environment.
---@field roots? fun(): string[] The workspace folders; sessions work in the first.
---@field position 'right'|'left'|'bottom'
---@field size number Columns or lines; below 1, a share of the screen.
---@field completion 'auto'|'popup'|'lsp'|'manual'
---@field keys table<string, dsh.Keys>

---@class (partial) dsh.Options: dsh.Config

---@type dsh.Config
local defaults = {
  env = {},
  position = 'right',
  size = 0.4,
  completion = 'auto',
  keys = {
    send = { '<CR>', '<C-s>' },
    send_insert = '<C-s>',
    steer = 'gs',
    steer_insert = '<C-g><C-s>',
    older_prompt = '<C-p>',
    newer_prompt = '<C-n>',
    open = '<CR>',
    open_file = 'gf',
    write = { 'i', 'a' },
    next_turn = ']]',
    previous_turn = '[[',
    allow = 'ga',
    allow_always = 'gA',
    deny = 'gn',
    cancel = '<C-c>',
    settings = 'go',
    close = 'q',
    help = 'g?',
    next_hunk = ']h',
    previous_hunk = '[h',
    keep = '<LocalLeader>k',
    keep_file = '<LocalLeader>K',
    reject = '<LocalLeader>r',
    reject_file = '<LocalLeader>R',
    comment = '<LocalLeader>c',
  },
}

M.options = defaults

---@param ... string
---@return (fun(value: any): boolean) accepts, string expected
local function one_of(...)
  local allowed = { ... }
  return function(value)
    return vim.list_contains(allowed, value)
  end, table.concat(allowed, ' or ')
end

---@param ... string
---@return (fun(value: any): boolean) accepts, string expected
local function typed(...)
  local accepts, expected = one_of(...)
  return function(value)
    return accepts(type(value))
  end, 'a ' .. expected
end

local rules = {
  cmd = {
    function(value)
      return vim.islist(value) and type(value[1]) == 'string'
    end,
    "a list such as { 'dsh' }",
  },
  env = { typed('table') },
  roots = { typed('function') },
  position = { one_of('right', 'left', 'bottom') },
  size = {
    function(value)
      return type(value) == 'number' and value > 0
    end,
    'a positive number',
  },
  completion = { one_of('auto', 'popup', 'lsp', 'manual') },
  keys = { typed('table') },
}

---@param options dsh.Options
function M.set(options)
  for name, value in pairs(options) do
    local rule = rules[name] or error(('dsh: there is no option `%s`. See :help dsh-options'):format(name), 0)
    if not rule[1](value) then
      error(('dsh: `%s` must be %s. See :help dsh-options'):format(name, rule[2]), 0)
    end
  end
  for action in pairs(options.keys or {}) do
    if not defaults.keys[action] then
      error(('dsh: there is no action `%s` to give a key. See :help dsh-keys'):format(action), 0)
    end
  end
  M.options = vim.tbl_deep_extend('force', defaults, options)
end

--- The configured command, else `dsh` on PATH, else a release build in the plugin's own checkout.
---@return string[]
function M.command()
  if M.options.cmd then
    return M.options.cmd
  end
  local here = vim.fs.dirname(debug.getinfo(1, 'S').source:sub(2))
  local built = vim.fs.normalize(here .. '/../../../../target/release/dsh')
  return { vim.fn.executable('dsh') == 0 and vim.fn.executable(built) == 1 and built or 'dsh' }
end

---@return string[]
function M.roots()
  return vim.tbl_map(function(root)
    return vim.fs.normalize(vim.fs.abspath(root))
  end, M.options.roots and M.options.roots() or { vim.fn.getcwd() })
end

return M
