--- The one session that this editor shows: opening it, following it, and getting it back.
local config = require('dsh.config')
local connection = require('dsh.connection')
local conversation = require('dsh.conversation')
local events = require('dsh.events')

local M = {}

---@class dsh.Session
---@field id string
---@field cwd string
---@field status dsh.AgentStatus
---@field state dsh.SessionState
---@field live boolean False once the subscription has ended.

---@type dsh.Session?
M.current = nil

--- A server that dies again this soon after a restart is left alone until the user needs it.
local RESTART_PAUSE_MS = 10000
local restarted_at = -math.huge

--- Callers that wait for the session to open.
---@type fun(failure: dsh.Failure?)[]?
local waiting

local function ignore() end

--- Shows a failure in the chat. A lost connection has a message of its own.
---@param failure dsh.Failure
function M.report(failure)
  if failure.code ~= 'DISCONNECTED' then
    conversation.note('error', failure.message)
  end
end

---@param opened dsh.OpenedSession
local function adopt(opened)
  local previous = M.current
  if previous and previous.live and previous.id ~= opened.sessionId then
    connection.request('dsh/session/close', { sessionId = previous.id }, ignore)
  end
  M.current =
    { id = opened.sessionId, cwd = opened.header.cwd, status = opened.status, state = opened.state, live = true }
  conversation.reset(opened)
  events.emit('session')
  events.emit('state')
  events.publish('DshSession', { sessionId = opened.sessionId })
end

---@param id? string The session to resume. Default: a new one.
---@param done fun(failure: dsh.Failure?)
local function subscribe(id, done)
  local method = id and 'dsh/session/open' or 'dsh/session/new'
  connection.request(method, id and { sessionId = id } or { cwd = config.roots()[1] }, function(opened, failure)
    if not failure then
      adopt(opened)
    end
    done(failure)
  end)
end

--- Holds back `ensure` callers until the returned function is called.
---@return fun(failure: dsh.Failure?)
local function hold()
  local held = waiting or {}
  waiting = held
  return function(failure)
    waiting = nil
    if failure then
      M.report(failure)
    end
    while held[1] do
      table.remove(held, 1)(failure)
    end
  end
end

--- Starts the server and a session, or reopens the last one, as far as needed. Reports any failure.
---@param callback? fun(failure: dsh.Failure?)
function M.ensure(callback)
  callback = callback or ignore
  if waiting then
    return table.insert(waiting, callback)
  elseif M.current and M.current.live then
    return callback()
  end
  waiting = { callback }
  local release = hold()
  connection.start(function(start_failure)
    if start_failure then
      return release(start_failure)
    end
    local last = M.current and M.current.id
    subscribe(last, function(failure)
      if not (last and failure) or failure.code == 'DISCONNECTED' then
        return release(failure)
      end
      -- A session without events was never stored, so nothing is lost with it.
      subscribe(nil, function(new_failure)
        if failure.code ~= 'SESSION_NOT_FOUND' then
          conversation.note('warning', failure.message .. '\nThis is a new session.')
        end
        release(new_failure)
      end)
    end)
  end)
end

--- Switches to a stored session. What is sent meanwhile goes to that one.
---@param id string
function M.open(id)
  local release = hold()
  subscribe(id, release)
end

--- Sends a request about the session, opening one if need be, and reports any failure.
---@param method string
---@param params table Without `sessionId`.
---@param on_result? fun(result: any)
---@param on_failure? fun()
function M.request(method, params, on_result, on_failure)
  on_result, on_failure = on_result or ignore, on_failure or ignore
  M.ensure(function(open_failure)
    if open_failure then
      return on_failure()
    end
    params.sessionId = assert(M.current).id
    connection.request(method, params, function(result, failure)
      if failure then
        M.report(failure)
        return on_failure()
      end
      on_result(result)
    end)
  end)
end

--- Stops the server and starts it again. The session stays, unless the workspace has moved.
function M.restart()
  if M.current and vim.uv.fs_realpath(M.current.cwd) ~= vim.uv.fs_realpath(config.roots()[1]) then
    M.current = nil
  end
  if connection.is_ready() then
    connection.stop()
  else
    M.ensure()
  end
end

--- Wraps a notification handler so that it hears of the current session only.
---@param handler fun(params: any, session: dsh.Session)
---@return fun(params: dsh.SessionRef)
function M.if_current(handler)
  return function(params)
    if M.current and M.current.id == params.sessionId then
      handler(params, M.current)
    end
  end
end

local published = { ['turn/start'] = 'DshTurnStart', ['turn/end'] = 'DshTurnEnd' }

---@param batch dsh.EventBatch
connection.notifications['dsh/session/event'] = M.if_current(function(batch)
  conversation.apply(batch.view)
  for _, event in ipairs(batch.events) do
    if published[event.type] then
      events.emit('turn')
      events.publish(published[event.type], vim.tbl_extend('force', event.data, { sessionId = batch.sessionId }))
    end
    if event.type == 'turn/end' and event.data.reason.kind == 'error' then
      events.emit('attention', event.data.reason.error.message)
    end
  end
end)

---@param changed dsh.StateChanged
connection.notifications['dsh/session/state'] = M.if_current(function(changed, session)
  session.state = changed.state
  events.emit('state')
end)

---@param changed dsh.StatusChanged
connection.notifications['dsh/agent/status'] = M.if_current(function(changed, session)
  session.status = changed.status
  events.emit('state')
end)

local function end_subscription()
  if M.current then
    M.current.live, M.current.status = false, 'idle'
  end
  events.emit('state')
end

connection.notifications['dsh/session/closed'] = M.if_current(end_subscription)

---@param crash? string
events.on('disconnected', function(crash)
  end_subscription()
  if vim.v.exiting ~= vim.NIL then
    return
  elseif not crash then
    return M.ensure()
  end
  local log = (' Its log is `%s`.'):format(vim.lsp.log.get_filename())
  if vim.uv.now() - restarted_at < RESTART_PAUSE_MS then
    return conversation.note('error', crash .. ' The next prompt starts it again.' .. log)
  end
  restarted_at = vim.uv.now()
  M.ensure(function(failure)
    if not failure then
      conversation.note('warning', crash .. ' It has been restarted.' .. log)
    end
  end)
end)

return M
