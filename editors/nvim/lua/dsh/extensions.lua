--- Tools and slash commands that the user defines in Lua.
local connection = require('dsh.connection')
local events = require('dsh.events')

local M = {}

---@class dsh.LuaTool
---@field name string
---@field description string
---@field parameters? table A JSON Schema of type `object`. Default: no arguments.
---@field readOnly? boolean
---@field timeoutMs? integer
---@field run fun(arguments: table): any

---@class dsh.LuaCommand
---@field name string Without the slash.
---@field description string
---@field usage? string
---@field run fun(input: string): any

---@class dsh.Extensions
---@field tools? dsh.LuaTool[]
---@field commands? dsh.LuaCommand[]

--- Each is registered alone, so that one mistake does not take the others with it.
---@class dsh.Extension
---@field kind 'tools'|'commands'
---@field definition dsh.LuaTool|dsh.LuaCommand
---@field id? string The server's name for the registration.
---@field busy? boolean

---@type table<string, table<string, dsh.Extension>>
local defined = { tools = {}, commands = {} }

--- In Lua, `properties = {}` is an empty list too, and would be sent as one.
---@param schema table
---@return table
local function as_json(schema)
  local copy = {}
  for key, value in pairs(schema) do
    local is_table = type(value) == 'table'
    copy[key] = is_table and (key == 'properties' and not next(value) and vim.empty_dict() or as_json(value)) or value
  end
  return setmetatable(copy, getmetatable(schema))
end

--- Tells the server of the extension's newest definition.
---@param extension dsh.Extension
local function announce(extension)
  if extension.busy or not connection.is_ready() then
    return
  end
  if extension.id then
    extension.busy = true
    return connection.request('dsh/plugin/unregister', { registrationId = extension.id }, function()
      extension.busy, extension.id = false, nil
      announce(extension)
    end)
  end
  local definition = extension.definition
  local wire = as_json(definition)
  wire.run = nil
  if extension.kind == 'tools' then
    wire.parameters = wire.parameters or { type = 'object', properties = vim.empty_dict() }
  end
  extension.busy = true
  connection.request('dsh/plugin/register', { [extension.kind] = { wire } }, function(registration, failure)
    extension.busy, extension.id = false, registration and registration.registrationId
    if extension.definition ~= definition then
      announce(extension)
    elseif failure and failure.code ~= 'DISCONNECTED' then
      -- Opening a session empties the chat, so the notice waits for that.
      require('dsh.session').ensure(function()
        local message = ('`%s` could not be registered: %s'):format(definition.name, failure.message)
        require('dsh.conversation').note('error', message)
      end)
    end
  end)
end

---@param extensions dsh.Extensions
function M.register(extensions)
  for kind, definitions in pairs(extensions) do
    if not (defined[kind] and vim.islist(definitions)) then
      error('dsh: register takes the lists `tools` and `commands`. See :help dsh.register()', 0)
    end
    for _, definition in ipairs(definitions) do
      vim.validate('name', definition.name, 'string')
      vim.validate('description', definition.description, 'string')
      vim.validate('run', definition.run, 'callable')
      local extension = defined[kind][definition.name] or { kind = kind }
      extension.definition, defined[kind][definition.name] = definition, extension
      announce(extension)
    end
  end
end

---@param kind 'tools'|'commands'
---@param name string
---@param argument any
---@return boolean ok, string text
local function call(kind, name, argument)
  return pcall(function()
    local result = defined[kind][name].definition.run(argument)
    return type(result) == 'table' and vim.json.encode(result) or result == nil and '' or tostring(result)
  end)
end

---@param params dsh.PluginToolParams
---@return dsh.PluginToolResult
connection.requests['dsh/plugin/tool'] = function(params)
  local ok, text = call('tools', params.name, params.arguments)
  return { content = tostring(text), isError = not ok }
end

---@param params dsh.PluginCommandParams
---@return dsh.CommandResult
connection.requests['dsh/plugin/command'] = function(params)
  local ok, text = call('commands', params.name, params.input)
  return { ok = ok, text = tostring(text) }
end

events.on('connected', function()
  for _, extensions in pairs(defined) do
    for _, extension in pairs(extensions) do
      extension.id = nil
      announce(extension)
    end
  end
end)

return M
