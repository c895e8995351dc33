local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

local PRICED_ROUTE = [[
- id: deepseek
  config:
    baseUrl: { $env: DEEPSEEK_BASE_URL }
    credential: DEEPSEEK_API_KEY
    model: deepseek-priced
    defaults: { contextWindow: 100000, price: { input: 1, output: 2, cacheRead: 1 } }
]]

---@param count integer
---@param format string
---@return string[]
local function numbered(count, format)
  return vim.tbl_map(function(number)
    return format:format(number)
  end, vim.fn.range(1, count))
end

--- Runs in the editor: changes nodes at random, and compares the chat's lines and folds with its blocks.
local function churn(seed)
  local conversation, transcript = require('dsh.conversation'), require('dsh.chat.transcript')
  local function random_op()
    local id, text = 'n' .. math.random(8), ('line\n'):rep(math.random(0, 5))
    local data = { name = 'bash', title = id .. math.random(2), status = math.random(3) == 1 and 'running' or 'done' }
    local node = { id = id, kind = math.random(4) == 1 and 'assistant' or 'tool', text = text, data = data }
    local choice = math.random(6)
    return { op = choice == 1 and 'remove' or choice == 2 and 'append' or 'upsert', id = id, text = text, node = node }
  end
  math.randomseed(seed)
  for step = 1, 1000 do
    conversation.apply(vim.tbl_map(random_op, vim.fn.range(math.random(3))))
    transcript.draw()
    local wrong = vim.api.nvim_win_call(vim.fn.bufwinid(transcript.buf), function()
      return vim.iter(vim.fn.range(1, vim.fn.line('$'))):find(function(line)
        local entry, row = transcript.at(line - 1)
        local folded = entry.block.fold and row >= entry.block.fold
        return vim.fn.getline(line) ~= entry.block.lines[row]
          or vim.fn.foldlevel(line) ~= (folded and 1 or 0)
          or vim.fn.foldclosed(line) ~= (folded and entry.row + entry.block.fold or -1)
      end)
    end)
    if wrong then
      return { step = step, line = wrong }
    end
  end
  return 'equal'
end

return function(test)
  test('lines and folds stay right as nodes come, change and go, in insert and normal mode', function()
    local editor = Editor.start()
    editor:keys(':Dsh<CR>')
    editor:sees('○ idle')
    check.equal(editor:lua('loadstring(...)(1)', string.dump(churn)), 'equal')
    editor:keys('<Esc>')
    check.equal(editor:lua('loadstring(...)(2)', string.dump(churn)), 'equal')
  end)

  test('a prompt of two lines streams Markdown, with the status in the winbar', function()
    local editor = Editor.start({
      files = { ['priced.yml'] = PRICED_ROUTE },
      init = "require('dsh').setup({ cmd = { 'dsh', '--patch', 'priced.yml' } })",
    })
    editor.model:script({ { text = { 'It is **bo', 'ld** and `code`.\n\n- [x] first\n- [ ] second' }, hold = 'end' } })
    editor:keys(':Dsh<CR>')
    editor:sees('○ idle', 'deepseek', '/help lists the commands')
    editor:keys('One<CR>100%<C-s>')
    editor:sees('❯ One', '  100%', 'It is bold and code.', '✓ first', '○ second', '● working')
    check.contains(editor.model:saw('user'), 'One\n100%')
    check.equal(editor:lua("require('dsh').statusline()"), 'dsh ● working')
    editor.model:release('end')
    editor:sees('○ idle', '% $0.')
    check.equal(editor:lua("vim.fn.getbufvar('dsh://chat', '&filetype')"), 'dsh')
    editor:keys('<Esc><C-p>')
    editor:holds('dsh://prompt', { 'One', '100%' })
    editor:keys(':Dsh<CR>')
    editor:becomes("vim.fn.winnr('$')", 1)
    editor:keys(':Dsh<CR>')
    editor:sees('It is bold and code.')
  end)

  test('reasoning and tool output are folded, also while the user is in insert mode', function()
    local editor = Editor.start()
    editor.model:script({
      Model.calls('bash', { command = 'seq 101 103' }, { reasoning = { 'Let me ', 'count.' }, hold = 'thought' }),
      'Counted.',
    })
    editor:keys(':Dsh<CR>Count<C-s>')
    editor:sees('Let me count.')
    editor.model:release('thought')
    editor:sees('▸ Thought', '✓ bash seq 101 103 · 3 lines', 'Counted.')
    check.lacks(editor:screen(), 'Let me count.')
    check.lacks(editor:screen(), '102')
    editor:keys('<Esc>:Dsh<CR>:Dsh<CR><Esc>')
    check.lacks(editor:screen(), '102')
    editor:go_to_chat('bash seq')
    editor:keys('<CR>')
    editor:sees('102')
  end)

  test('the view follows the stream only while the cursor is at the end', function()
    local editor = Editor.start()
    editor:turn({ { text = numbered(100, 'first %d\n') } })
    editor:sees('first 100')
    editor:go_to_chat('first 10\\>')
    editor.model:script({ { text = numbered(100, 'second %d\n'), hold = 'end' }, 'third' })
    editor:lua("require('dsh').send('More')")
    editor:sees('second 100')
    editor:keys('gg')
    editor:sees('❯ Go on')
    editor:lua("require('dsh.session').request('dsh/agent/send', { content = 'Last' })")
    editor.model:release('end')
    editor:becomes("vim.fn.search('^third', 'nw') > 0", true)
    check.equal(editor:lua("{ vim.fn.line('.'), vim.fn.line('w0') }"), { 1, 1 })
    editor:keys('G')
    editor:sees('third')
  end)

  test('a path in a reply or a tool call opens beside the chat', function()
    local editor = Editor.start({ files = { ['src/a b%.txt'] = 'one\ntwo\n', ['c.txt'] = '1\n2\n3\n' } })
    editor:turn({ Model.reads('c.txt'), 'See `src/a b%.txt:2`.\nOr (c.txt:3).' })
    for _, case in ipairs({ { 'See', '<CR>', 'src/a b%.txt', 2 }, { 'Or (', 'gf', 'c.txt', 3 } }) do
      editor:go_to_chat(case[1])
      editor:keys(case[2])
      editor:becomes("{ vim.fn.expand('%:.'), vim.fn.line('.') }", { case[3], case[4] })
    end
    editor:keys(':enew<CR>')
    editor:becomes('vim.fn.bufname()', '')
    editor:go_to_chat('read c.txt')
    editor:keys('gf')
    editor:becomes("{ vim.fn.expand('%:.'), vim.fn.winnr('$') }", { 'c.txt', 3 })
  end)

  test('a selection, a buffer that is no file and an image go with the prompt', function()
    local png = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=='
    local files = { ['a.txt'] = 'alpha\nbeta\ngamma\ndelta\n', ['dot.png'] = vim.base64.decode(png) }
    local editor = Editor.start({ files = files, open = 'a.txt' })
    editor:keys('jVj')
    editor.model:script({ 'Explained.', 'Seen.' })
    editor:keys(':Dsh Explain<CR>')
    editor:sees('+ a.txt:2-3', 'Explained.')
    check.contains(editor.model:saw('user'), 'gamma')
    check.lacks(editor.model:saw('user'), 'delta')
    editor:keys(':enew<CR>iscratch text<Esc>V:Dsh<CR><Esc>:DshAttach dot.png<CR>')
    editor:sees('+ 1 line + dot.png')
    editor:keys('Look<C-s>')
    editor:sees('+ image/png', 'Seen.')
    check.contains(editor.model:saw('user'), 'scratch text')
    editor:keys('<Esc>:DshAttach none.png<CR>')
    editor:sees('There is no file none.png')
  end)

  test('prompts queue, steer and come back when the turn is stopped', function()
    local editor = Editor.start({ files = { ['a.txt'] = 'a\n' } })
    editor.model:script({
      Model.calls('bash', { command = 'true' }, { hold = 'first' }),
      { text = { 'Slow' }, hold = 'never' },
    })
    editor:keys(':Dsh<CR>Start<C-s>')
    editor:model_was_asked(1)
    editor:keys('<Esc>:DshAttach a.txt<CR>Later<C-s>Mistake<C-s>Turn left<C-g><C-s>')
    editor:sees('queued: Later', 'queued: Mistake', 'steering: Turn left')
    editor.model:release('first')
    editor:sees('Slow')
    check.contains(editor.model:saw('user'), 'Turn left')
    check.lacks(editor.model:saw('user'), 'Later')
    editor:keys('<Esc>')
    editor:go_to_chat('queued: Mistake')
    editor:keys('<CR>')
    editor:holds('dsh://prompt', { 'Mistake' })
    editor:stops_seeing('queued: Mistake')
    editor:keys('<Esc>')
    -- From a terminal, CTRL-C skips its mapping if Neovim is busy at that instant.
    editor:lua("vim.api.nvim_feedkeys(vim.keycode('<C-c>'), 'mt', false)")
    editor:sees('○ idle')
    editor:holds('dsh://prompt', { 'Later', 'Mistake' })
    editor:sees('+ a.txt')
    editor:model_was_asked(2)
  end)

  test('a reply that ends inside a tool call leaves the chat, and the call never runs', function()
    local editor = Editor.start()
    local half = Model.calls('write', { file_path = 'a.txt', content = 'x' }, { text = { 'Half said' }, fault = 'cut' })
    editor:turn({ half, 'Whole.' })
    editor:sees('Retry 1 of', 'Whole.')
    check.lacks(editor:screen(), 'Half said')
    check.lacks(editor:screen(), ' write')
    check.equal(editor:lua("vim.fn.filereadable('a.txt')"), 0)
  end)

  test('an error shows with the chat closed', function()
    local editor = Editor.start()
    editor.model:script({
      Model.calls('bash', { command = 'true' }, { hold = 'first' }),
      { status = 400, message = 'No such thing' },
    })
    editor:keys(':Dsh Go<CR>:Dsh<CR>')
    editor:model_was_asked(1)
    editor:becomes("vim.fn.winnr('$')", 1)
    editor.model:release('first')
    editor:sees('dsh: ', 'No such thing')
  end)

  test('a node of an unknown kind shows by its Markdown, and a fence left open ends with its node', function()
    local editor = Editor.start()
    editor:turn({ '```lua\nlocal open = "**kept**"' })
    editor:lua([[require('dsh.conversation').apply({
      { op = 'upsert', node = { id = 'x', kind = 'weather', text = '**Plan**\n- [ ] look', data = vim.NIL } },
    })]])
    editor:sees('"**kept**"', '│Plan', '○ look')
  end)

  test('the chat comes back after its buffers are deleted', function()
    local editor = Editor.start()
    editor:turn({ 'Still here.' })
    editor:keys(':bwipeout dsh://chat<CR>')
    editor:becomes("vim.fn.winnr('$')", 1)
    editor:keys(':bwipeout dsh://prompt<CR>:Dsh<CR>')
    editor:sees('Still here.')
    editor:keys('<Esc><C-w>k:edit<CR>')
    editor:turn({ 'Again.' })
    editor:sees('Still here.', 'Again.')
  end)

  test('the agent works on while the user is in the command-line window or a selection', function()
    local editor = Editor.start({ files = { ['a.txt'] = 'n=1\nm=1\n' }, open = 'a.txt' })
    for index, case in ipairs({ { 'q:', 'n', ':quit<CR>' }, { 'Vj', 'V', '<Esc>' } }) do
      local change = Model.edits('a.txt', 'n=' .. index, 'n=' .. index + 1)
      editor.model:script({
        Model.calls('read', { file_path = 'a.txt' }, { hold = 'read' .. index }),
        change,
        'Done ' .. index,
      })
      editor:keys(':Dsh Go<CR>' .. case[1])
      editor:model_was_asked(3 * index - 2)
      editor:becomes("vim.fn.getcmdwintype() ~= '' or vim.fn.mode() == 'V'", true)
      editor.model:release('read' .. index)
      editor:sees('Done ' .. index)
      check.equal(editor:lua('vim.fn.mode()'), case[2])
      check.equal(editor:disk('a.txt'), ('n=%d\nm=1\n'):format(index + 1))
      editor:keys(case[3])
    end
  end)

  test('20,000 deltas reach a 5,000-line chat whole, while the user types elsewhere', function()
    local editor = Editor.start({ open = 'a.txt' })
    editor:turn({ table.concat(numbered(5000, 'line %d'), '\n') })
    local text = table.concat(numbered(2000, '%09d\n'))
    editor.model:script({ { text = vim.split(text, ''), hold = 'end' } })
    editor:keys(':Dsh More<CR>ityped meanwhile')
    editor:sees('typed meanwhile', '000002000')
    editor.model:release('end')
    editor:becomes('vim.g.turns', 2)
    check.contains(editor:lua("table.concat(vim.fn.getbufline('dsh://chat', 5000, '$'), '\\n')"), text)
  end)
end
