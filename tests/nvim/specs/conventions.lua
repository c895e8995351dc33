local Editor = require('support.editor')
local check = require('support.check')

return function(test)
  test('start-up loads no module and takes no global key', function()
    local editor = Editor.start()
    check.equal(
      editor:lua([[vim.tbl_filter(function(name) return name:find('^dsh') end, vim.tbl_keys(package.loaded))]]),
      {}
    )
    check.equal(editor:lua("require('dsh').statusline()"), '')
    local KEYS = [[vim.iter(vim.fn.maplist()):filter(function(map)
      return map.buffer == 0 and not map.lhs:find('^<Plug>') and ((map.rhs or '') .. ' ' .. (map.desc or '')):lower():find('dsh')
    end):map(function(map) return map.lhs end):totable()]]
    editor:lua("vim.keymap.set('n', 'Q', '<Plug>(dsh-toggle)')")
    editor:keys('Q')
    editor:sees('○ idle')
    check.equal(editor:lua(KEYS), { 'Q' })
    editor:keys('<Esc>g?')
    editor:sees('Steer the running turn')
  end)

  test('User events tell of the session, the status and the turn', function()
    local editor = Editor.start({
      init = [[_G.heard = {}
        vim.api.nvim_create_autocmd('User', { pattern = 'Dsh*', callback = function(event) heard[event.match] = event.data end })]],
    })
    editor:turn({ 'Hello.' })
    editor:becomes('heard.DshStatus.status', 'idle')
    check.equal(editor:lua('{ heard.DshTurnStart.turn, heard.DshTurnEnd.reason.kind }'), { 1, 'completed' })
    check.equal(editor:lua('heard.DshSession.sessionId'), editor:lua('heard.DshTurnEnd.sessionId'))
  end)

  test('a wrong option is named', function()
    local editor = Editor.start()
    for options, complaint in pairs({
      ["{ cmd = 'dsh' }"] = '`cmd` must be a list',
      ["{ position = 'top' }"] = 'right or left or bottom',
      ['{ widht = 3 }'] = 'no option `widht`',
      ["{ keys = { sned = 'x' } }"] = 'no action `sned`',
    }) do
      check.contains(editor:lua(("select(2, pcall(require('dsh').setup, %s))"):format(options)), complaint)
    end
  end)

  test(':checkhealth and :help work, and the help names every command, map and key', function()
    local editor = Editor.start()
    editor:keys(':checkhealth dsh<CR>')
    editor:sees('speaks protocol 1', 'Model providers ready')
    editor:keys(':help dsh-keys<CR>')
    editor:sees('dsh.txt')
    local doc = Editor.repository .. '/editors/nvim/doc/'
    local help = table.concat(vim.fn.readfile(doc .. 'dsh.txt'), '\n')
    for _, name in
      ipairs(editor:lua([[local names = vim.tbl_keys(require('dsh.config').options.keys)
        vim.list_extend(names, vim.fn.getcompletion('Dsh', 'command'))
        vim.list_extend(names, vim.fn.getcompletion('Dsh', 'highlight'))
        return vim.list_extend(names, vim.fn.getcompletion('nmap <Plug>(dsh-', 'cmdline'))]]))
    do
      check.contains(help, name)
    end
    editor:write('doc/dsh.txt', help)
    vim.cmd.helptags(editor.workspace .. '/doc')
    check.equal(vim.fn.readfile(doc .. 'tags'), vim.fn.readfile(editor.workspace .. '/doc/tags'))
  end)
end
