--- Completion for blink.cmp, nvim-cmp and the like: a language server inside Neovim, attached to the
--- prompt alone, which their LSP sources pick up without configuration.
local source = require('dsh.complete.source')
local text = require('dsh.editor.text')

local M = {}

local Kind = vim.lsp.protocol.CompletionItemKind
local kinds = { command = Kind.Function, argument = Kind.Value, file = Kind.File, folder = Kind.Folder }

---@param buf integer
---@param position lsp.Position
---@param done fun(list: lsp.CompletionList)
local function complete(buf, position, done)
  local line = text.line(buf, position.line)
  local before, line_offset = source.text_before(buf, position.line, text.to_bytes(line, position.character))
  source.fetch(before, function(candidates)
    local items = {}
    for index, candidate in ipairs(candidates) do
      local start =
        { line = position.line, character = text.to_units(line, math.max(candidate.offset - line_offset, 0)) }
      items[index] = {
        label = candidate.label,
        kind = kinds[candidate.kind] or Kind.Reference,
        detail = candidate.detail,
        -- The server has filtered and sorted already.
        filterText = before:sub(candidate.offset + 1) .. candidate.insertText,
        sortText = ('%05d'):format(index),
        textEdit = { range = { start = start, ['end'] = position }, newText = candidate.insertText },
      }
    end
    done({ isIncomplete = true, items = items })
  end)
end

---@param buf integer
---@param dispatchers vim.lsp.rpc.Dispatchers
---@return vim.lsp.rpc.PublicClient
local function serve(buf, dispatchers)
  local last_id, closing = 0, false
  local function terminate()
    closing = true
    dispatchers.on_exit(0, 0)
  end
  return {
    request = function(method, params, callback, on_reply)
      last_id = last_id + 1
      local id = last_id
      local reply = vim.schedule_wrap(function(result)
        if on_reply then
          on_reply(id)
        end
        callback(nil, result, id)
      end)
      if method == 'initialize' then
        reply({ capabilities = { completionProvider = { triggerCharacters = { '/', '@', ' ' } } } })
      elseif method == 'textDocument/completion' then
        complete(buf, assert(params).position, reply)
      else
        reply(nil)
      end
      return true, id
    end,
    notify = function(method)
      if method == 'exit' then
        terminate()
      end
      return true
    end,
    is_closing = function()
      return closing
    end,
    terminate = terminate,
  }
end

---@param buf integer
function M.attach(buf)
  vim.lsp.start({
    name = 'dsh',
    cmd = function(dispatchers)
      return serve(buf, dispatchers)
    end,
  }, {
    bufnr = buf,
    reuse_client = function(client)
      return client.name == 'dsh' and client.attached_buffers[buf] ~= nil
    end,
  })
end

return M
