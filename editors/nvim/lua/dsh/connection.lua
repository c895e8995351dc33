--- The server process and its JSON-RPC channel.
---
--- This uses `vim.lsp.rpc` without a `vim.lsp.Client`, so the user's `LspAttach` hooks, client
--- lists and restart commands never meet it.
local config = require('dsh.config')
local events = require('dsh.events')

local M = {}

M.PROTOCOL_VERSION = 1

---@alias dsh.Reply fun(result: any, failure: dsh.Failure?)

--- Handlers of the server's requests, by method. Each runs in a coroutine and returns its result.
---@type table<string, fun(params: any): any>
M.requests = {}

--- Handlers of the server's notifications, by method.
---@type table<string, fun(params: any)>
M.notifications = {}

---@class dsh.Server
---@field rpc vim.lsp.rpc.PublicClient
---@field ready boolean
---@field stopping? boolean
---@field refusal? string Why the handshake failed.
---@field waiting fun(failure: dsh.Failure?)[] Called when the handshake ends.
---@field unanswered table<dsh.Reply, true>

---@type dsh.Server?
local server

---@type dsh.Failure
local DISCONNECTED = { code = 'DISCONNECTED', message = 'The server has stopped.' }

---@return boolean
function M.is_ready()
  return server ~= nil and server.ready
end

---@param method string
---@param params? table
function M.notify(method, params)
  if server and server.ready then
    server.rpc.notify(method, params)
  end
end

---@param target dsh.Server
---@param method string
---@param params? table
---@param reply dsh.Reply
local function send(target, method, params, reply)
  -- A closure of its own, since one `reply` may await several requests.
  local function settle(result, failure)
    reply(result, failure)
  end
  target.unanswered[settle] = true
  target.rpc.request(method, params, function(err, result)
    if target.unanswered[settle] then
      target.unanswered[settle] = nil
      local data = err and type(err.data) == 'table' and err.data or {}
      settle(result, err and { code = data.code or 'ERROR', message = err.message })
    end
  end)
end

---@param method string
---@param params? table
---@param reply dsh.Reply Called exactly once, also when the server dies.
function M.request(method, params, reply)
  if server and server.ready then
    send(server, method, params, reply)
  else
    reply(nil, DISCONNECTED)
  end
end

---@param target dsh.Server
---@param message? string Why the server cannot be used.
local function end_handshake(target, message)
  for _, callback in ipairs(target.waiting) do
    callback(message and { code = 'NO_SERVER', message = message } or nil)
  end
  target.waiting = {}
end

--- `vim.lsp.rpc` keeps stderr to its log, so a second run, without input, fetches the complaint.
---@param command string[]
---@param cwd string
---@param done fun(complaint: string)
local function ask_why(command, cwd, done)
  local options = { cwd = cwd, env = config.options.env, text = true, timeout = 5000 }
  local started = pcall(
    vim.system,
    command,
    options,
    vim.schedule_wrap(function(result)
      done(vim.trim(result.stderr or ''):sub(-2000))
    end)
  )
  if not started then
    done('')
  end
end

---@param target dsh.Server
---@param command string[]
---@param cwd string
---@param how string
local function on_exit(target, command, cwd, how)
  server = nil
  if not target.ready then
    if target.refusal then
      return end_handshake(target, target.refusal)
    end
    return ask_why(command, cwd, function(complaint)
      end_handshake(target, ('The server did not start (%s). Run `:checkhealth dsh`.\n%s'):format(how, complaint))
    end)
  end
  local unanswered = target.unanswered
  target.unanswered = {}
  for settle in pairs(unanswered) do
    settle(nil, DISCONNECTED)
  end
  events.emit('disconnected', not target.stopping and ('The server stopped (%s).'):format(how) or nil)
end

---@param target dsh.Server
---@param roots string[]
local function shake_hands(target, roots)
  local params = {
    processId = vim.uv.os_getpid(),
    clientInfo = { name = 'Neovim', version = tostring(vim.version()) },
    rootUri = vim.uri_from_fname(roots[1]),
    workspaceFolders = vim.tbl_map(function(root)
      return { uri = vim.uri_from_fname(root), name = vim.fs.basename(root) }
    end, roots),
    capabilities = {
      experimental = { dsh = { version = M.PROTOCOL_VERSION, approvals = true, buffers = true, languages = true } },
    },
  }
  send(target, 'initialize', params, function(result, failure)
    local version = not failure and vim.tbl_get(result, 'capabilities', 'experimental', 'dsh', 'version')
    if version ~= M.PROTOCOL_VERSION then
      target.refusal = failure and failure.message
        or ('The server speaks protocol %s, and this plugin %d. Update both.'):format(version, M.PROTOCOL_VERSION)
      return target.rpc.terminate()
    end
    target.ready = true
    M.notify('initialized', vim.empty_dict())
    events.emit('connected')
    end_handshake(target)
  end)
end

--- Starts the server, unless it runs.
---@param callback fun(failure: dsh.Failure?)
function M.start(callback)
  if server and server.ready then
    return callback()
  elseif server then
    return table.insert(server.waiting, callback)
  end
  local command, roots = config.command(), config.roots()
  if vim.fn.executable(command[1]) == 0 then
    local message = 'Cannot find the program `%s`. Install it, or set `cmd`: see `:help dsh-install`.'
    return callback({ code = 'NO_SERVER', message = message:format(command[1]) })
  end
  local target ---@type dsh.Server
  local started, rpc = pcall(vim.lsp.rpc.start, command, {
    notification = function(method, params)
      local handler = M.notifications[method]
      if handler then
        handler(params)
      end
    end,
    server_request = function(method, params)
      local handler = M.requests[method]
      if not handler then
        return nil, vim.lsp.rpc.rpc_response_error(vim.lsp.protocol.ErrorCodes.MethodNotFound)
      end
      return handler(params)
    end,
    on_exit = vim.schedule_wrap(function(code, signal)
      on_exit(target, command, roots[1], signal ~= 0 and 'signal ' .. signal or 'exit code ' .. code)
    end),
    on_error = function(code, problem)
      vim.lsp.log.error('dsh', vim.lsp.rpc.client_errors[code], problem)
    end,
  }, { cwd = roots[1], env = config.options.env })
  if not started then
    return callback({ code = 'NO_SERVER', message = tostring(rpc) })
  end
  target = { rpc = rpc, ready = false, waiting = { callback }, unanswered = {} }
  server = target
  shake_hands(target, roots)
end

--- Asks the server to exit, and terminates it if it does not. Then `disconnected` follows.
function M.stop()
  local target = server
  if not target then
    return
  end
  target.stopping = true
  send(target, 'shutdown', nil, function()
    target.rpc.notify('exit')
  end)
  vim.defer_fn(function()
    if server == target then
      target.rpc.terminate()
    end
  end, 3000)
end

return M
