local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

local INIT = [[require('dsh').register({
  tools = {
    {
      name = 'option',
      description = 'Reads an option',
      parameters = { type = 'object', properties = { name = { type = 'string' } }, required = { 'name' } },
      readOnly = true,
      run = function(arguments) return 'value ' .. vim.o[arguments.name] end,
    },
    { name = 'broken', description = 'Fails', parameters = { type = 'object', properties = {} },
      run = function() error('It went wrong', 0) end },
  },
  commands = { { name = 'shout', description = 'Shouts', run = function(input) return input:upper() end } },
})]]

return function(test)
  test('tools and commands in Lua run, fail as results, are replaced, and survive a crash', function()
    local editor = Editor.start({ init = INIT })
    check.equal(editor:lua('vim.api.nvim_get_proc_children(vim.fn.getpid())'), {})
    editor:turn({ Model.calls('option', { name = 'tabstop' }), Model.calls('broken', vim.empty_dict()), 'Done.' })
    check.contains(editor.model:saw('tool'), 'value 8')
    editor:sees('✗ broken', 'It went wrong')
    editor:keys(':Dsh /sho<Tab> hello<CR>')
    editor:sees('HELLO')
    editor:lua([[for _, run in ipairs({ string.lower, string.reverse }) do
      require('dsh').register({ commands = { { name = 'shout', description = 'Again', run = run } } })
    end]])
    editor:turn({ 'Meanwhile.' })
    editor:keys(':Dsh /shout stressed<CR>')
    editor:sees('desserts')
    vim.uv.kill(editor:server_pid(), 'sigkill')
    editor:sees('restarted')
    editor:turn({ Model.calls('option', { name = 'fileformat' }), 'Done.' })
    check.contains(editor.model:saw('tool'), 'value unix')
  end)

  test('a registration that the server refuses is named in the chat', function()
    local editor = Editor.start({
      init = "require('dsh').register({ tools = { { name = 'no spaces', description = 'Bad', run = print } } })",
    })
    editor:keys(':Dsh<CR>')
    editor:sees('no spaces could not be registered')
  end)
end
