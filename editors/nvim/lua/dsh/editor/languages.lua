--- Serves `dsh/editor/lsp` from the language servers attached to a buffer.
local documents = require('dsh.editor.documents')
local text = require('dsh.editor.text')

local M = {}

local TIMEOUT_MS = 15000

--- Suspends the request until the client answers, or the time is up.
---@param client vim.lsp.Client
---@param buf integer
---@param params dsh.EditorLspParams
---@return boolean answered, any result
local function ask(client, buf, params)
  local line = text.line(buf, params.position.line)
  local character = vim.str_utfindex(line, client.offset_encoding, text.to_bytes(line, params.position.character))
  local request, open = coroutine.running(), true
  local finish = vim.schedule_wrap(function(...)
    if open then
      open = false
      coroutine.resume(request, ...)
    end
  end)
  client:request(params.method, {
    textDocument = { uri = vim.uri_from_bufnr(buf) },
    position = { line = params.position.line, character = character },
    context = params.method == 'textDocument/references' and { includeDeclaration = true } or nil,
  }, function(err, result)
    finish(not err, result)
  end, buf)
  vim.defer_fn(function()
    finish(false)
  end, TIMEOUT_MS)
  return coroutine.yield()
end

--- The first answer that is not empty wins.
---@param params dsh.EditorLspParams
---@return dsh.EditorLspResult
function M.serve(params)
  local document, handled = documents.find(params.uri), false
  if document then
    for _, client in ipairs(vim.lsp.get_clients({ bufnr = document.buf, method = params.method })) do
      local answered, result = ask(client, document.buf, params)
      if answered and type(result) == 'table' and next(result) then
        return { handled = true, result = result }
      end
      handled = handled or answered
    end
  end
  return { handled = handled, result = vim.NIL }
end

return M
