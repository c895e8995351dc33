local Editor = require('support.editor')
local Model = require('support.model')
local check = require('support.check')

--- A language server inside the editor, which calls the word BROKEN an error, `...` milliseconds late.
local SLOW_SERVER = [[
  local delay, pulls = ...
  local function check()
    local range = { start = { line = 0, character = 0 }, ['end'] = { line = 0, character = 1 } }
    return vim.fn.getbufline('a.txt', 1)[1]:find('BROKEN') and { { range = range, severity = 1, message = 'It broke' } } or {}
  end
  vim.lsp.start({ name = 'slow', flags = { debounce_text_changes = 0 }, cmd = function(dispatchers)
    return {
      request = function(method, _, reply)
        local capabilities = { textDocumentSync = 1, diagnosticProvider = pulls and {} or nil }
        local result = method == 'initialize' and { capabilities = capabilities } or { kind = 'full', items = check() }
        vim.schedule(function() reply(nil, result) end)
        return true, 1
      end,
      notify = function(method, params)
        if not pulls and (method == 'textDocument/didOpen' or method == 'textDocument/didChange') then
          local report = { uri = params.textDocument.uri, version = params.textDocument.version, diagnostics = check() }
          vim.defer_fn(function()
            vim.g.reports = (vim.g.reports or 0) + 1
            dispatchers.notification('textDocument/publishDiagnostics', report)
          end, delay)
        end
        return true
      end,
      is_closing = function() return false end,
      terminate = function() end,
    }
  end })
]]

---@param editor test.Editor
---@return string
local function last_tool_result(editor)
  return vim.iter(vim.iter(editor.model:requests()):last().messages):rfind(function(message)
    return message.role == 'tool'
  end).content
end

return function(test)
  for _, pulls in ipairs({ false, true }) do
    test(
      ('an edit reports the error that it brought, from a server that %s'):format(pulls and 'is asked' or 'publishes'),
      function()
        local editor = Editor.start({ files = { ['a.txt'] = 'fine\n' }, open = 'a.txt' })
        editor:turn({ Model.reads('a.txt'), 'Read.' })
        editor:lua(SLOW_SERVER, 0, pulls)
        editor:becomes(pulls and '#vim.lsp.get_clients()' or 'vim.g.reports', 1)
        editor:turn({ Model.edits('a.txt', 'fine', 'BROKEN'), 'Done.' })
        check.contains(last_tool_result(editor), 'It broke')
      end
    )
  end

  test("with diagnostics 800 ms late, the edit that fixes a file never gets the earlier edit's error", function()
    local editor = Editor.start({ files = { ['a.txt'] = 'fine\n' }, open = 'a.txt' })
    editor:lua(SLOW_SERVER, 800, false)
    editor:turn({
      Model.reads('a.txt'),
      Model.edits('a.txt', 'fine', 'BROKEN'),
      Model.edits('a.txt', 'BROKEN', 'fixed'),
      'Done.',
    })
    editor:holds('a.txt', { 'fixed' })
    check.lacks(last_tool_result(editor), 'It broke')
  end)

  test("the lsp tool asks the user's language server, whose set-up never meets dsh", function()
    local editor = Editor.start({
      files = { ['a.lua'] = 'local function greet() end\n\ngreet()\n' },
      open = 'a.lua',
      init = [[vim.g.attached = 0
        vim.cmd('autocmd LspAttach * let g:attached += 1')
        local home = vim.env.HOME
        vim.lsp.config('lua', { filetypes = { 'lua' }, cmd = { 'lua-language-server', '--logpath', home, '--metapath', home } })
        vim.lsp.enable('lua')]],
    })
    editor:becomes(
      [[vim.g.attached == 1 and #(vim.lsp.buf_request_sync(0, 'textDocument/definition', {
      textDocument = { uri = vim.uri_from_bufnr(0) }, position = { line = 2, character = 1 },
    })[1].result)]],
      1
    )
    editor:turn({
      Model.calls('lsp', { operation = 'goToDefinition', file_path = 'a.lua', line = 3, character = 2 }),
      'Found.',
    })
    check.contains(last_tool_result(editor), 'a.lua:1')
    check.equal(editor:lua('{ vim.g.attached, #vim.lsp.get_clients() }'), { 1, 1 })
  end)
end
