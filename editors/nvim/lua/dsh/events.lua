--- How the plugin's modules hear of one another, and how the user's configuration hears of them.
local M = {}

---@alias dsh.Event
---| 'connected' The handshake is done.
---| 'disconnected' The server has gone; with a sentence if it crashed.
---| 'session' Another session, or the same one afresh, is open.
---| 'state' Something that the status shows changed.
---| 'nodes' The conversation changed.
---| 'hunks' The list of pending hunks changed.
---| 'turn' A turn began or ended, and the user's hooks are about to run.
---| 'attention' A sentence that the user should see even with the chat closed.
---| 'attachments' The next prompt's attachments changed.

---@type table<dsh.Event, function[]>
local listeners = vim.defaulttable(function()
  return {}
end)

---@param event dsh.Event
---@param listener function
function M.on(event, listener)
  table.insert(listeners[event], listener)
end

---@param event dsh.Event
---@param ... any
function M.emit(event, ...)
  for _, listener in ipairs(listeners[event]) do
    listener(...)
  end
end

--- Fires a `User` autocommand.
---@param pattern string
---@param data? table
function M.publish(pattern, data)
  vim.api.nvim_exec_autocmds('User', { pattern = pattern, data = data, modeline = false })
end

--- Returns a function that runs `work` once, `delay` milliseconds after the first of many calls.
---@param delay integer
---@param work fun()
---@return fun()
function M.batched(delay, work)
  local due = false
  local function run()
    due = false
    work()
  end
  return function()
    if not due then
      due = true
      vim.defer_fn(run, delay)
    end
  end
end

return M
