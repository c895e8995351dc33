local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

local files = { ['src/parser.rs'] = 'fn parse() {}\n', ['README.md'] = 'Hello\n' }
local FIRST_OFFER = "vim.fn.pumvisible() == 1 and vim.trim(vim.fn.complete_info({ 'items' }).items[1].word)"

return function(test)
  test('commands, their arguments and mentions complete in the prompt', function()
    local editor = Editor.start({ files = files })
    editor:keys(':Dsh<CR>/re')
    editor:sees('/rename', '/resume')
    editor:keys('na')
    editor:becomes(FIRST_OFFER, '/rename')
    editor:stops_seeing('/resume')
    editor:keys('<Tab>')
    editor:becomes('vim.trim(vim.api.nvim_get_current_line())', '/rename')
    editor:keys('<C-u>/permission read')
    editor:sees('read-only')
    editor:keys('<C-u>First<CR>🙂 @prs')
    editor:becomes(FIRST_OFFER, '@src/parser.rs')
    editor.model:script({ 'Read it.' })
    editor:keys('<Tab><C-s>')
    editor:sees('🙂 @src/parser.rs', 'Read it.')
    check.contains(editor.model:saw('user'), 'fn parse')
    editor:holds('dsh://prompt', { '' })
  end)

  test('they complete on the command line', function()
    local editor = Editor.start({ files = files })
    editor:keys(':Dsh /perm<Tab>')
    editor:sees(':Dsh /permission')
    editor:keys(' read<Tab>')
    editor:sees(':Dsh /permission read-only')
    editor:keys('<C-u>Dsh é @prs<Tab>')
    editor:sees(':Dsh é @src/parser.rs')
    editor:keys('<Esc>')
  end)

  test('a completion plugin gets them as from a language server, in the prompt alone', function()
    local editor = Editor.start({
      files = files,
      open = 'README.md',
      init = [[require('dsh').setup({ completion = 'lsp' })
        vim.api.nvim_create_autocmd('LspAttach', { callback = function(event)
          vim.lsp.completion.enable(true, event.data.client_id, event.buf)
        end })]],
    })
    editor:keys(':Dsh<CR>🙂 @prs')
    editor:becomes('#vim.lsp.get_clients({ bufnr = 0 })', 1)
    editor:lua('vim.lsp.completion.get()')
    editor:sees('parser.rs')
    editor:keys('<C-n><C-y>')
    editor:becomes('vim.trim(vim.api.nvim_get_current_line())', '🙂 @src/parser.rs')
    check.equal(editor:lua("#vim.lsp.get_clients({ bufnr = vim.fn.bufnr('README.md') })"), 0)
  end)

  test('/help answers, a choice goes through a picker, and a path is no command', function()
    local editor = Editor.start({ columns = 200, rows = 60 })
    editor:keys(':Dsh /help<CR>')
    editor:sees(
      '/new',
      '/resume',
      '/fork',
      '/rename',
      '/model',
      '/permission',
      '/rewind',
      '/redo',
      '/review',
      '/export'
    )
    editor:keys(':Dsh /permission<CR>')
    editor:pick('read-only')
    editor:becomes("require('dsh').status().controls.permission", 'read-only')
    editor:keys(':Dsh /nonsense<CR>')
    editor:sees('/nonsense')
    editor:turn({ 'So it is.' }, '/usr/bin is full')
  end)

  test('a session is renamed, resumed in a new Neovim, and forked', function()
    local editor = Editor.start()
    editor:turn({ 'First answer.' }, 'First question')
    editor:turn({ 'Second answer.' }, 'Second question')
    editor:keys(':Dsh /rename 50% {done}<CR>')
    editor:becomes("require('dsh').status().title", '50% {done}')
    editor:keys(':Dsh /new<CR>')
    editor:stops_seeing('First answer.')
    editor:relaunch()
    editor:keys(':Dsh /resume<CR>')
    editor:pick('50% {done}')
    editor:sees('First answer.', 'Second answer.')
    editor:keys(':Dsh /fork 2<CR>')
    editor:stops_seeing('Second answer.')
    editor:turn({ 'Other answer.' }, 'Other question')
    check.contains(editor.model:saw(), 'First answer.')
    check.lacks(editor.model:saw(), 'Second answer.')
  end)

  test('a session that another Neovim has open is refused, and goes on there', function()
    local first = Editor.start()
    first:turn({ 'Mine.' })
    local second = Editor.start({ columns = 200, env = { DSH_HOME = first.folder .. '/dsh' } })
    second:keys((':Dsh /resume %s<CR>'):format(first:lua("require('dsh').status().sessionId")))
    second:sees('is open in another')
    second:turn({ 'A session of its own.' })
    first:turn({ 'Still mine.' })
  end)

  test('/rewind undoes a turn in the buffer and the chat, and /redo brings it back', function()
    local editor = Editor.start({ files = { ['a.txt'] = 'n=1\n' }, open = 'a.txt' })
    editor:turn({ Model.reads('a.txt'), Model.edits('a.txt', '1', '2'), 'Changed it.' }, 'Raise n')
    editor:keys('Omine<Esc>:Dsh /rewind<CR>')
    editor:holds('a.txt', { 'mine', 'n=1' })
    editor:stops_seeing('Changed it.')
    editor:holds('dsh://prompt', { 'Raise n' })
    editor:keys(':Dsh /redo<CR>')
    editor:holds('a.txt', { 'mine', 'n=2' })
    editor:sees('Changed it.')
  end)

  test('/export writes the session', function()
    local editor = Editor.start()
    editor:turn({ 'Worth keeping.' })
    editor:keys(':Dsh /export<CR>')
    editor:becomes("vim.bo.buftype == '' and vim.fn.search('Worth keeping', 'nw') > 0", true)
  end)
end
