--- The public Lua interface. Requiring it loads nothing else.
local M = {}

--- Optional. Call it before the server starts, or follow it with `:DshRestart`.
---@param options? dsh.Options
function M.setup(options)
  require('dsh.config').set(options or {})
end

--- Opens the chat with the cursor in the prompt, or closes it.
function M.toggle()
  require('dsh.app').toggle()
end

--- Sends a prompt, or runs a slash command.
---@param text string
---@param options? { steer?: boolean } `steer` joins the running turn instead of waiting for its end.
function M.send(text, options)
  require('dsh.app').submit(text, options and options.steer and 'steer' or 'followup')
end

--- Stops the running turn and drops the queued prompts.
function M.cancel()
  require('dsh.app').cancel()
end

--- Adds tools for the agent, and slash commands. A name that is registered again is replaced.
---@param extensions dsh.Extensions
function M.register(extensions)
  require('dsh.extensions').register(extensions)
end

--- The current session in figures, or nil when there is none.
---@return dsh.Status?
function M.status()
  local status = package.loaded['dsh.status']
  return status and status.get()
end

--- Plain text for a statusline; empty until a session is open.
---@return string
function M.statusline()
  local status = package.loaded['dsh.status']
  return status and status.line() or ''
end

return M
