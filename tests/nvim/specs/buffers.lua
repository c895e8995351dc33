local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

local reads, edits, runs = Model.reads, Model.edits, Model.runs

---@param content string
---@param init? string
---@return test.Editor
local function editing(content, init)
  return Editor.start({ files = { ['a.txt'] = content }, open = 'a.txt', init = init })
end

return function(test)
  test('the agent reads, edits and runs beside unsaved typing, and one undo removes only its change', function()
    local editor = editing('n=1\n')
    editor:keys('Omine<Esc>')
    editor:turn({
      reads('a.txt'),
      Model.calls('grep', { pattern = 'mine' }),
      edits('a.txt', 'n=1', 'n=2'),
      runs('tr a-z A-Z < a.txt'),
      'All done.',
    })
    local results = vim.tbl_filter(function(message)
      return message.role == 'tool'
    end, editor.model:requests()[5].messages)
    check.contains(results[1].content, 'mine')
    check.contains(results[2].content, 'mine')
    check.contains(results[4].content, 'MINE\nN=2')
    editor:sees('✓ edit a.txt +1 -1', 'All done.')
    editor:holds('a.txt', { 'mine', 'n=2' })
    editor:keys('u')
    editor:holds('a.txt', { 'mine', 'n=1' })
  end)

  test('an edit in insert mode keeps the mode, cursor, marks and folds, and is an undo step of its own', function()
    local editor = editing('one\ntwo\nthree\nfour\nfive\n')
    editor.model:script({ reads('a.txt'), edits('a.txt', 'one\n', 'zero\nONE\n', { hold = 'edit' }), 'Done.' })
    editor:keys('majzfjjmb:Dsh Go<CR>GA before')
    editor:sees('five before')
    editor:model_was_asked(2)
    editor.model:release('edit')
    editor:sees('Done.')
    editor:keys(' after')
    editor:holds('a.txt', { 'zero', 'ONE', 'two', 'three', 'four', 'five before after' })
    check.equal(editor:lua([[{ vim.fn.line("'a") > 0, vim.fn.line("'b"), vim.fn.foldclosed(4) }]]), { true, 5, 3 })
    check.equal(editor:disk('a.txt'), 'one\ntwo\nthree\nfour\nfive\n')
    editor:keys('<Esc>u')
    editor:holds('a.txt', { 'zero', 'ONE', 'two', 'three', 'four', 'five before' })
    editor:keys('u')
    editor:holds('a.txt', { 'one', 'two', 'three', 'four', 'five before' })
  end)

  test('an edit changes no byte outside it', function()
    local cases = {
      { 'p\nq', 'p', 'P', 'P\nq' },
      { 'p\nq', 'q', 'q\nr\n', 'p\nq\nr\n' },
      { 'p\nq\n\n', 'p', 'P', 'P\nq\n\n' },
      { 'p\nq\n', 'q\n', 'r', 'p\nr' },
      { 'p\nq\n', 'q\n', 'q\nr\n', 'p\nq\nr\n' },
      { 'p\nq\n', 'p\nq\n', '', '' },
      { 'p\r\nq\r\n', 'p\nq', 'p\nx\nq', 'p\r\nx\r\nq\r\n' },
      { 'p\r\nq\nr\rs\r\nt\n', 's', 'S', 'p\r\nq\nr\rS\r\nt\n' },
      { '\239\187\191k=1\n', 'k=1', 'k=2', '\239\187\191k=2\n' },
      { 'caf\233=1\n', '=1', '=2', 'caf\233=2\n' },
      { '🙂猫=1\n', '1', '2', '🙂猫=2\n' },
    }
    local files, replies = {}, {}
    for index, case in ipairs(cases) do
      local name = index .. '.txt'
      files[name] = case[1]
      vim.list_extend(replies, { reads(name), edits(name, case[2], case[3]) })
    end
    local editor = Editor.start({ files = files })
    vim.fn.setfperm(editor.workspace .. '/1.txt', 'rwxr-xr-x')
    editor:lua("vim.cmd('silent args *.txt | silent argdo edit')")
    editor:turn(vim.list_extend(replies, { 'Done.' }))
    for index, case in ipairs(cases) do
      check.equal({ index, editor:disk(index .. '.txt') }, { index, case[4] })
      check.equal(
        { index, editor:lua(('vim.fn.getbufvar(vim.fn.bufadd("%d.txt"), "&modified")'):format(index)) },
        { index, 0 }
      )
    end
    check.equal(vim.fn.getfperm(editor.workspace .. '/1.txt'), 'rwxr-xr-x')
    editor:holds('11.txt', { '🙂猫=2' })
    editor:holds('10.txt', { 'café=2' })
  end)

  test('an insertion finds its place in an unsaved buffer whose lines hold carriage returns', function()
    local editor = editing('p\r\nq\nr\rs\r\nt\n')
    editor:keys('Omine<Esc>')
    editor:turn({ reads('a.txt'), edits('a.txt', 's', 's1'), edits('a.txt', 't', '2t'), 'Done.' })
    editor:holds('a.txt', { 'mine', 'p\r', 'q', 'r\rs1\r', '2t' })
  end)

  test("text that the file's encoding cannot hold is refused", function()
    local editor = editing('caf\233=1\n')
    editor:keys('Ax<Esc>')
    editor:turn({ reads('a.txt'), edits('a.txt', '=1', '=🙂'), 'Done.' })
    editor:sees('✗ edit')
    editor:holds('a.txt', { 'café=1x' })
  end)

  test('a read-only buffer is left alone', function()
    local editor = editing('n=1\n')
    editor:keys(':set nomodifiable<CR>')
    editor:turn({ reads('a.txt'), edits('a.txt', '1', '2'), 'Done.' })
    check.contains(editor.model:saw('tool'), 'read-only')
    check.equal(editor:disk('a.txt'), 'n=1\n')
  end)

  test("a command's change reloads a clean buffer, and survives the user's next save", function()
    local editor = editing('a\n')
    editor:turn({ runs('echo z >> a.txt'), 'Done.' })
    editor:holds('a.txt', { 'a', 'z' })
    editor:keys('ggOmine<Esc>:w<CR>')
    check.eventually(function()
      check.equal(editor:disk('a.txt'), 'mine\na\nz\n')
    end)
  end)

  test('a file that a command creates under an empty buffer loads without a prompt', function()
    local editor = Editor.start({ open = 'new.txt' })
    editor:turn({ runs('echo made > new.txt'), 'Done.' })
    editor:holds('new.txt', { 'made' })
  end)

  test('a disk change under unsaved text is not overwritten, even one from before the server started', function()
    local editor = editing('n=1\n')
    editor:keys('Omine<Esc>')
    editor:write('a.txt', 'n=1\ntheirs\n')
    editor:turn({ reads('a.txt'), edits('a.txt', 'n=1', 'n=2'), runs('true'), 'Done.' })
    check.equal(editor:disk('a.txt'), 'n=1\ntheirs\n')
  end)

  test('a slow format-on-save hook never runs, for a miss or for two edits back to back', function()
    local editor = editing('a=1\nb=1\n', [[vim.cmd('autocmd BufWritePre * sleep 300m | %s/=/ = /')]])
    editor:turn({ reads('a.txt'), edits('a.txt', 'c=1', 'c=2'), 'Missed.' })
    check.equal(editor:disk('a.txt'), 'a=1\nb=1\n')
    editor:turn({ edits('a.txt', 'a=1', 'a=2'), edits('a.txt', 'b=1', 'b=2'), 'Done.' })
    check.equal(editor:disk('a.txt'), 'a=2\nb=2\n')
    editor:holds('a.txt', { 'a=2', 'b=2' })
  end)

  test('a buffer is followed through :edit!, :saveas and :bdelete', function()
    local editor = editing('saved\n')
    editor:turn({ 'Hello.' })
    editor:keys('Odropped<Esc>:edit!<CR>:saveas b.txt<CR>Ounsaved<Esc>')
    editor:turn({ reads('a.txt'), 'Read.' })
    check.lacks(editor.model:saw('tool'), 'dropped')
    check.lacks(editor.model:saw('tool'), 'unsaved')
    editor:turn({ reads('b.txt'), 'Read.' })
    check.contains(editor.model:saw('tool'), 'unsaved')
    editor:keys(':bnext<CR>:bdelete! b.txt<CR>')
    editor:turn({ edits('b.txt', 'saved', 'closed'), 'Done.' })
    check.equal(editor:disk('b.txt'), 'closed\n')
  end)

  test('1,000 edits land while the user types in the same buffer', function()
    local total, per_reply = 1000, 50
    local before, after, replies = {}, {}, { reads('a.txt') }
    for index = 1, total do
      before[index] = ('slot %d 🙂 old;'):format(index)
      -- Every tenth edit adds a line, which moves the line that is being typed in.
      after[index] = ('slot %d 🙂 new;'):format(index) .. (index % 10 == 0 and '\nadded' or '')
    end
    for index = 1, total do
      if index % per_reply == 1 then
        table.insert(replies, { calls = {} })
      end
      local slot = index * 387 % total + 1
      table.insert(replies[#replies].calls, edits('a.txt', before[slot], after[slot]).calls[1])
    end
    local function with_typing(lines, typed)
      return table.concat(lines, '\n', 1, 500) .. '\n' .. typed .. '\n' .. table.concat(lines, '\n', 501) .. '\n'
    end
    local editor = editing(with_typing(before, '>'))
    editor.model:script(vim.list_extend(replies, { 'Done.' }))
    editor:keys('501GA.<Esc>:Dsh Go<CR>A')
    local typed, words = '>.', 0
    while editor:lua('vim.g.turns') == 0 do
      words = words + 1
      assert(words < 10000, 'the turn never ended')
      local word = ('w%dé%s'):format(words, words % 8 == 0 and '\n' or ' ')
      editor:keys((word:gsub('\n', '<CR>')))
      typed = typed .. word
      vim.wait(20)
    end
    assert(words > 10, 'the typing did not overlap the edits')
    editor:holds('a.txt', vim.split(with_typing(after, typed):sub(1, -2), '\n'))
    check.equal(editor:lua('vim.fn.mode()'), 'i')
  end)
end
