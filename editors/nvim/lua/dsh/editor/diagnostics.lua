--- Serves `dsh/editor/diagnostics` from `vim.diagnostic`, and knows which text they describe.
local documents = require('dsh.editor.documents')
local text = require('dsh.editor.text')

local M = {}

local PUBLISH, PULL = 'textDocument/publishDiagnostics', 'textDocument/diagnostic'

--- For each language server, the version of each buffer in its last report; false if it named none.
---@type table<vim.lsp.Client, table<integer, integer|false>>
local reported = setmetatable({}, { __mode = 'k' })

--- Requests that wait for a report.
---@type table<function, true>
local waiting = {}

local function wake()
  for check in pairs(waiting) do
    check()
  end
end

--- `vim.diagnostic` drops a report's version, so note it on the way to the usual handler.
---@param client vim.lsp.Client
function M.watch(client)
  if reported[client] then
    return
  end
  local versions, own = {}, client.handlers[PUBLISH]
  reported[client] = versions
  -- A copy, since the table may belong to a configuration that other clients share.
  client.handlers = vim.tbl_extend('force', client.handlers, {
    [PUBLISH] = function(err, params, ...)
      (own or vim.lsp.handlers[PUBLISH])(err, params, ...)
      for buf in pairs(client.attached_buffers) do
        if vim.api.nvim_buf_get_name(buf) == vim.uri_to_fname(params.uri) then
          versions[buf] = type(params.version) == 'number' and params.version
        end
      end
      wake()
    end,
  })
end

---@param diagnostic vim.Diagnostic
---@return dsh.Diagnostic
local function from_editor(diagnostic)
  local buf = assert(diagnostic.bufnr)
  local function position(row, byte)
    return vim.api.nvim_buf_is_loaded(buf) and text.position(buf, row, byte) or { line = row, character = byte }
  end
  return {
    uri = vim.uri_from_bufnr(buf),
    range = {
      start = position(diagnostic.lnum, diagnostic.col),
      ['end'] = position(diagnostic.end_lnum, diagnostic.end_col),
    },
    severity = diagnostic.severity,
    message = diagnostic.message,
    source = type(diagnostic.source) == 'string' and diagnostic.source or nil,
  }
end

--- What `vim.diagnostic` shows, less what is known to describe other text, plus what was just pulled.
---@param buf integer
---@param pulled table<vim.lsp.Client, lsp.Diagnostic[]>
---@return dsh.Diagnostic[]
local function collect(buf, pulled)
  local found, namespaces, shown = {}, vim.diagnostic.get_namespaces(), vim.diagnostic.get(buf)
  for _, client in ipairs(vim.lsp.get_clients({ bufnr = buf })) do
    local pushed = vim.lsp.diagnostic.get_namespace(client.id)
    local version = reported[client][buf]
    local outdated = version and version ~= vim.lsp.util.buf_versions[buf]
    shown = vim.tbl_filter(function(diagnostic)
      if diagnostic.namespace == pushed then
        return not outdated
      end
      local name, own =
        vim.tbl_get(namespaces, diagnostic.namespace, 'name') or '', ('.%s.%d.'):format(client.name, client.id)
      return not (client:supports_method(PULL, buf) and name:find(own, 1, true))
    end, shown)
    for _, item in ipairs(pulled[client] or {}) do
      table.insert(found, {
        uri = vim.uri_from_bufnr(buf),
        range = item.range,
        severity = type(item.severity) == 'number' and item.severity or 1,
        message = item.message,
        source = type(item.source) == 'string' and item.source or nil,
      })
    end
  end
  return vim.list_extend(found, vim.tbl_map(from_editor, shown))
end

--- `fresh` once every server that reports on the buffer has seen its text; `unknown` if waiting cannot help.
---@param buf integer
---@param pulled table<vim.lsp.Client, lsp.Diagnostic[]>
---@return 'fresh'|'unknown'|'behind'
local function freshness(buf, pulled)
  local clients, any_current, any_behind = vim.lsp.get_clients({ bufnr = buf }), false, false
  for _, client in ipairs(clients) do
    local version = reported[client][buf]
    if client:supports_method(PULL, buf) then
      any_current, any_behind = any_current or pulled[client] ~= nil, any_behind or not pulled[client]
    elseif version == false then
      return 'unknown'
    elseif version then
      local current = version == vim.lsp.util.buf_versions[buf]
      any_current, any_behind = any_current or current, any_behind or not current
    end
  end
  return #clients == 0 and 'unknown' or (any_current and not any_behind) and 'fresh' or 'behind'
end

--- Suspends the request until `ready` holds, or the time is up.
---@param milliseconds integer
---@param ready fun(): boolean
local function wait_until(milliseconds, ready)
  if ready() then
    return
  end
  local request = coroutine.running()
  local function check(time_is_up)
    if waiting[check] and (time_is_up or ready()) then
      waiting[check] = nil
      coroutine.resume(request)
    end
  end
  waiting[check] = true
  vim.defer_fn(function()
    check(true)
  end, milliseconds)
  coroutine.yield()
end

---@param params dsh.DiagnosticsParams
---@return dsh.DiagnosticsResult
function M.serve(params)
  if type(params.uri) ~= 'string' then
    return { fresh = false, diagnostics = vim.tbl_map(from_editor, vim.diagnostic.get()) }
  end
  local document = documents.find(params.uri)
  if not document then
    local name = vim.uri_to_fname(params.uri)
    local of_file = vim.tbl_filter(function(diagnostic)
      return vim.api.nvim_buf_get_name(diagnostic.bufnr) == name
    end, vim.diagnostic.get())
    return { fresh = false, diagnostics = vim.tbl_map(from_editor, of_file) }
  end
  local buf, version = document.buf, params.version or document.version
  local pulled = {} ---@type table<vim.lsp.Client, lsp.Diagnostic[]>
  for _, client in ipairs(vim.lsp.get_clients({ bufnr = buf, method = PULL })) do
    client:request(PULL, { textDocument = { uri = document.uri } }, function(_, report)
      pulled[client] = report and report.items
      wake()
    end, buf)
  end
  wait_until(params.waitMs, function()
    return document.version ~= version or freshness(buf, pulled) ~= 'behind'
  end)
  if documents.find(params.uri) ~= document or document.version ~= version then
    return { fresh = false, diagnostics = {} }
  end
  return { fresh = freshness(buf, pulled) == 'fresh', diagnostics = collect(buf, pulled) }
end

return M
