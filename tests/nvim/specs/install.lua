local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

--- A git repository that holds the checkout as it is now, committed or not.
---@return string url
local function publish()
  local origin = vim.fn.tempname() .. '/dsh'
  local function git(...)
    local identity = { '-c', 'user.name=test', '-c', 'user.email=test@localhost' }
    local command = vim.list_extend({ 'git', '--git-dir', origin, '--work-tree', Editor.repository }, identity)
    check.run(vim.list_extend(command, { ... }), { cwd = Editor.repository, env = { GIT_CONFIG_GLOBAL = '/dev/null' } })
  end
  check.run({ 'git', 'init', '--bare', origin })
  git('add', '--all')
  git('commit', '--message', 'Everything')
  return 'file://' .. origin
end

--- The manual's code block that holds `marker`, with this URL for the repository.
---@param marker string
---@param url string
---@return string
local function snippet(marker, url)
  local manual = table.concat(vim.fn.readfile(Editor.repository .. '/docs/neovim.md'), '\n')
  for block in manual:gmatch('```%a+\n(.-)```') do
    if block:find(marker, 1, true) then
      return (block:gsub('file:///path/to/dsh', function()
        return url
      end))
    end
  end
  error('the manual has no snippet with ' .. marker)
end

---@param options test.Options
local function edits_an_unsaved_buffer(options)
  local workspace = { installed = false, files = { ['a.txt'] = 'n=1\n' }, open = 'a.txt' }
  local editor = Editor.start(vim.tbl_extend('error', workspace, options))
  editor:keys('Omine<Esc>')
  editor:turn({ Model.reads('a.txt'), Model.edits('a.txt', 'n=1', 'n=2'), 'Raised it.' })
  editor:sees('Raised it.')
  editor:holds('a.txt', { 'mine', 'n=2' })
  check.equal(editor:disk('a.txt'), 'n=1\n')
  check.contains(editor:lua("vim.api.nvim_get_runtime_file('lua/dsh/init.lua', false)[1]"), editor.folder .. '/home/')
  editor:keys(':help dsh-install<CR>')
  editor:sees('dsh.txt')
end

return function(test)
  test("as one of Neovim's own packages", function()
    local url = publish()
    edits_an_unsaved_buffer({ shell = snippet('git clone', url), init = snippet('-- init.lua', url) })
  end)

  if vim.pack then
    test('with vim.pack', function()
      edits_an_unsaved_buffer({
        init = snippet('vim.pack.add', publish()),
        on_start = function(editor)
          editor:sees('Proceed?')
          editor:keys('y')
        end,
      })
    end)
  end
end
