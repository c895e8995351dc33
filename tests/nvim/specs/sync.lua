local Editor = require('support.editor')
local check = require('support.check')

--- Runs in the editor: rebuilds the document from the notifications, as LSP defines them.
local function compare_with_mirror(seed)
  local connection = require('dsh.connection')
  local notify, mirror = connection.notify, nil
  local function offset(position)
    local start = 0
    for _ = 1, position.line do
      local found = assert(mirror:find('[\r\n]', start + 1), 'the line does not exist')
      start = mirror:sub(found, found + 1) == '\r\n' and found + 1 or found
    end
    return start + vim.str_byteindex(mirror:sub(start + 1):match('^[^\r\n]*'), 'utf-16', position.character)
  end
  connection.notify = function(method, params)
    if method == 'textDocument/didOpen' then
      mirror = params.textDocument.text
    end
    for _, change in ipairs(params.contentChanges or {}) do
      local range = change.range
      mirror = range and mirror:sub(1, offset(range.start)) .. change.text .. mirror:sub(offset(range['end']) + 1)
        or change.text
    end
    notify(method, params)
  end
  vim.cmd('edit a.txt | setlocal nofixeol | set report=1000')
  local normal = {
    'dd',
    'ggdG',
    'Gdd',
    'Go',
    'ggO🙂',
    'oé',
    'A猫',
    'J',
    'x',
    'yyp',
    'yjGp',
    'u',
    '\18',
    'j',
    'k',
    'a\r',
    'dj',
    'A\22\r',
  }
  local commands = { 'move 0', '%s/é/\\r/', 'sort', 'setlocal eol!', 'setlocal ff=dos', 'setlocal ff=unix', 'edit!' }
  math.randomseed(seed)
  for step = 1, 1500 do
    for _ = 1, math.random(3) do
      local command = math.random(8) == 1 and commands[math.random(#commands)]
        or 'normal! ' .. normal[math.random(#normal)]
      vim.cmd('silent! ' .. command)
      vim.cmd('let &g:undolevels = &g:undolevels')
    end
    require('dsh.editor.documents').flush(vim.api.nvim_get_current_buf())
    vim.cmd('silent noautocmd keepalt write! written')
    local file = assert(io.open('written', 'rb'))
    local written = file:read('*a')
    file:close()
    if written ~= mirror then
      return { step = step, written = written, mirror = mirror }
    end
  end
  return 'equal'
end

return function(test)
  test('after random editing, the changes sent add up to what Neovim would write', function()
    local editor = Editor.start({ files = { ['a.txt'] = 'one\ntwo 🙂\nthree\nfour\n' } })
    editor:turn({ 'Hello.' })
    check.equal(editor:lua('loadstring(...)(1)', string.dump(compare_with_mirror)), 'equal')
  end)
end
