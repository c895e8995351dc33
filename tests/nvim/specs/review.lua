local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

local HUNKS = "require('dsh').status().hunks"

--- An editor on `a.txt`, which has a changed, a removed and an added line; `b.txt` has a changed one.
---@param init? string
---@return test.Editor
local function reviewing(init)
  local files = { ['a.txt'] = 'cat\n2\n3\n4\ngone\n6\n7\n8\n', ['b.txt'] = 'red\n' }
  local editor = Editor.start({ files = files, open = 'a.txt', init = init })
  editor:turn({
    Model.reads('a.txt'),
    Model.reads('b.txt'),
    Model.edits('a.txt', 'cat', 'dog'),
    Model.edits('a.txt', 'gone\n', ''),
    Model.edits('a.txt', '8\n', '8\nfresh\n'),
    Model.edits('b.txt', 'red', 'blue'),
    'Done.',
  })
  editor:sees('4 hunks to review')
  editor:keys(':Dsh<CR>')
  editor:becomes("vim.fn.winnr('$')", 1)
  return editor
end

return function(test)
  test('hunks show in the buffer, follow typing, and are kept and rejected by key', function()
    local editor = reviewing()
    editor:sees('  cat\n~ dog', '\\k keep', '  gone\n‾ 6', '+ fresh')
    editor:keys('jomine<Esc>]h')
    editor:becomes('vim.api.nvim_get_current_line()', '6')
    editor:keys('\\r')
    editor:holds('a.txt', { 'dog', '2', 'mine', '3', '4', 'gone', '6', '7', '8', 'fresh' })
    editor:becomes(HUNKS, 3)
    editor:keys('[h\\k')
    editor:stops_seeing('cat')
    editor:keys(']h]h')
    editor:sees('  red\n~ blue')
    editor:keys('\\R')
    editor:holds('b.txt', { 'red' })
    editor:becomes("vim.fn.maparg(']h', 'n')", '')
    editor:keys(':DshReview! keep<CR>')
    editor:becomes(HUNKS, 0)
    editor:turn({ 'I see.' })
    check.contains(editor.model:saw('user'), 'b.txt')
  end)

  test('/review fills the quickfix list, which empties with the hunks', function()
    local editor = reviewing()
    editor:keys(':Dsh /review<CR>')
    editor:sees('a.txt|1| +1 -1  dog', 'a.txt|5| +0 -1  gone', 'a.txt|8| +1 -0  fresh', 'b.txt|1| +1 -1  blue')
    editor:keys(':%DshReview reject Too hasty<CR>')
    editor:stops_seeing('a.txt|')
    check.equal(editor:disk('a.txt'), 'cat\n2\n3\n4\ngone\n6\n7\n8\n')
    editor:keys(':cfirst<CR>')
    editor:sees('  red\n~ blue')
    editor:keys('\\k')
    editor:becomes("vim.fn.winnr('$')", 1)
    editor:turn({ 'Sorry.' })
    check.contains(editor.model:saw('user'), 'Too hasty')
  end)

  test("a command's changes are reviewed too: a mode, a new file and a deleted one", function()
    local editor = Editor.start({ files = { ['run.sh'] = 'true\n', ['old.txt'] = 'old\n' }, open = 'run.sh' })
    editor:turn({ Model.runs('chmod +x run.sh; rm old.txt; echo new > new.txt'), 'Done.' })
    editor:sees('3 hunks to review', '755')
    editor:keys(':DshReview<CR>')
    editor:sees('new.txt|1| created +1 -0  new', 'old.txt|1| deleted +0 -1  old', 'run.sh|1|')
    editor:keys(']h')
    editor:becomes("vim.fn.expand('%:t') .. vim.fn.maparg(']h')", 'old.txt<Plug>(dsh-next-hunk)')
    editor:keys('\\r')
    editor:holds('old.txt', { 'old' })
    editor:keys(':DshReview! reject<CR>')
    editor:becomes(HUNKS, 0)
    check.equal(editor:lua("{ vim.fn.filereadable('new.txt'), vim.fn.executable('./run.sh') }"), { 0, 0 })
    check.equal(editor:disk('old.txt'), 'old\n')
  end)

  test('two workspace roots are both reviewed and rewound, and a hidden buffer shows its hunks later', function()
    local editor = Editor.start({
      files = { ['api/x.txt'] = 'api old\n', ['web/x.txt'] = 'web old\n' },
      init = "require('dsh').setup({ roots = function() return { 'api', 'web' } end })",
    })
    editor:keys(':edit api/x.txt<CR>:edit web/x.txt<CR>')
    editor:turn({ Model.runs('sed -i s/old/new/ x.txt ../web/x.txt'), 'Done.' })
    editor:sees('2 hunks to review', '  web old', '~ web new')
    editor:keys(':buffer api/x.txt<CR>')
    editor:sees('  api old', '~ api new')
    editor:keys(':edit<CR>:Dsh /rewind<CR>')
    editor:holds('api/x.txt', { 'api old' })
    editor:holds('web/x.txt', { 'web old' })
    editor:stops_seeing('~ api')
  end)

  test("a comment reaches the agent with its hunk, and the user's own keys stay", function()
    local editor = reviewing([[vim.keymap.set('n', ']h', '<Cmd>let g:mine = 1<CR>')]])
    editor.model:script({ 'Because.' })
    editor:keys(']h')
    editor:becomes('vim.g.mine', 1)
    editor:keys('G\\c')
    editor:sees('Comment:')
    editor:keys('Why this?<CR>')
    editor:sees('❯ Why this?', '+ a.txt:8', 'Because.')
    check.equal(editor:lua(HUNKS), 4)
  end)
end
