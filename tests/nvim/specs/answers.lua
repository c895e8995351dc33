local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

--- Writing this file needs approval, because Neovim would run it.
local GUARDED = '.nvim.lua'

---@param content string
---@return table
local function writes(content)
  return Model.calls('write', { file_path = GUARDED, content = content })
end

return function(test)
  test('an approval takes no keystroke, and the edit lands where its line has gone', function()
    local editor = Editor.start({ files = { [GUARDED] = ('m=0\n'):rep(8) .. 'n=1\n' }, open = GUARDED })
    editor.model:script({ Model.reads(GUARDED), Model.edits(GUARDED, 'n=1', 'n=2'), 'Done.' })
    editor:keys(':Dsh Go<CR>')
    editor:sees('? needs you', 'ga allow', '+n=2')
    editor:keys('ggOy<CR>ga gn 1')
    editor:sees('ga gn 1')
    check.equal(editor:lua("require('dsh').status().status"), 'waiting')
    editor:lua("require('dsh.answers').answer(require('dsh.conversation').newest_pending(), 'allowed-once')")
    editor:sees('Done.')
    editor:keys(' more')
    editor:becomes('{ vim.fn.getline(2), vim.fn.getline(11), vim.fn.mode() }', { 'ga gn 1 more', 'n=2', 'i' })
  end)

  test('keys in the chat allow and deny, and :DshAnswer gives a reason with the chat closed', function()
    local editor = Editor.start()
    editor.model:script({ writes('first'), writes('second'), writes('third'), 'Done.' })
    editor:keys(':Dsh<CR>Go<C-s><Esc>')
    editor:sees('+first', 'ga allow')
    editor:keys('ga')
    editor:sees('+second', 'ga allow')
    editor:keys('gnq')
    editor:becomes(
      "{ vim.fn.winnr('$'), require('dsh.conversation').newest_pending().data.diff:match('third') }",
      { 1, 'third' }
    )
    editor:keys(':DshAnswer<CR>')
    editor:sees('Deny, and say why')
    editor:keys(editor:screen():match('(%d): Deny, and say why') .. '<CR>')
    editor:sees('Why:')
    editor:keys('Not today<CR>')
    editor:sees('✓ Allowed', '✗ Denied', 'Done.')
    check.equal(editor:disk(GUARDED), 'first')
    check.contains(editor.model:saw(), 'Not today')
  end)

  test('with the chat closed, an approval is announced in one line', function()
    local editor = Editor.start({ columns = 40 })
    editor.model:script({ vim.tbl_extend('force', writes('first'), { hold = 'call' }) })
    editor:keys(':Dsh Go<CR>:Dsh<CR>')
    editor:model_was_asked(1)
    editor:becomes("vim.fn.winnr('$')", 1)
    editor.model:release('call')
    editor:sees('dsh: :DshAnswer')
    editor:keys('iall mine')
    editor:becomes('vim.api.nvim_get_current_line()', 'all mine')
  end)

  test('questions take a choice, several choices and typed text', function()
    local editor = Editor.start()
    local options = { { label = 'Red' }, { label = 'Green' }, { label = 'Blue' } }
    local questions = {
      { id = 'one', question = 'Which colour?', options = options },
      { id = 'many', question = 'Which others?', options = options, multi_select = true },
      { id = 'free', question = 'Which name?' },
    }
    editor.model:script({ Model.calls('ask_user_question', { questions = questions }), 'Noted.' })
    editor:keys(':Dsh<CR>Go<C-s><Esc>')
    editor:sees('? Which colour?', '○ Green', 'ga answer')
    for _, step in ipairs({
      { 'ga', '2: Green' },
      { '2<CR>', '1: [ ] Red' },
      { '1<CR>', '1: [x] Red' },
      { '3<CR>', '3: [x] Blue' },
      { '5<CR>', '\nWhich name?' },
    }) do
      editor:keys(step[1])
      editor:sees(step[2])
    end
    editor:keys('Ada<CR>')
    editor:sees('❯ Green', '❯ Red, Blue', '❯ Ada', 'Noted.')
    check.contains(editor.model:saw('tool'), 'Ada')
  end)

  test('a long session reopens mid-turn with paged history, one pending approval, and a stop that works', function()
    local editor = Editor.start({ files = { ['a.txt'] = 'a\n' } })
    local replies = { 'The very first answer.', Model.runs('yes | head -c 10000000') }
    for batch = 1, 20 do
      local calls = {}
      for index = 1, 100 do
        calls[index] = { name = 'glob', arguments = { pattern = ('none-%d-%d'):format(batch, index) } }
      end
      table.insert(replies, { calls = calls })
    end
    editor:turn(vim.list_extend(replies, { writes('first') }))
    editor:keys(':Dsh Work<CR>')
    editor:sees('ga allow')
    editor:lua("require('dsh.session').open(require('dsh').status().sessionId)")
    editor:becomes("vim.fn.getbufline('dsh://chat', 1)", { '↑ Older messages' })
    editor:sees('ga allow')
    check.equal(editor:lua([[#vim.fn.matchbufline('dsh://chat', 'ga allow', 1, '$')]]), 1)
    editor:keys(':DshCancel<CR>')
    editor:sees('○ idle')
    editor:stops_seeing('ga allow')
    editor:go_to_chat('glob')
    check.eventually(function()
      editor:keys('gg')
      check.contains(editor:screen(), 'The very first answer.')
    end)
    check.equal(editor:lua([[#vim.fn.matchbufline('dsh://chat', ' glob ', 1, '$')]]), 2000)
  end)
end
