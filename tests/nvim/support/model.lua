--- The scripted model: the only part of a test that is not real.
local check = require('support.check')

---@class test.Model
---@field url string
---@field process vim.SystemObj
local Model = {}
Model.__index = Model

---@param program string
---@return test.Model
function Model.start(program)
  local output = ''
  local process = vim.system({ program }, {
    stdin = true,
    stdout = function(_, chunk)
      output = output .. (chunk or '')
    end,
  })
  check.eventually(function()
    check.contains(output, '\n')
  end)
  return setmetatable({ url = output:match('[^\n]+'), process = process }, Model)
end

---@param path string
---@param body? string
---@return string
function Model:call(path, body)
  local post = body and { '--header', 'content-type: application/json', '--data-binary', '@-' } or {}
  return check.run(vim.list_extend({ 'curl', '-sSf', '--noproxy', '*', self.url .. path }, post), { stdin = body })
end

--- Appends replies. A string is a plain answer.
---@param replies (string|table)[]
function Model:script(replies)
  local scripted = vim.tbl_map(function(reply)
    return type(reply) == 'string' and { text = { reply } } or reply
  end, replies)
  self:call('/script', vim.json.encode(scripted))
end

---@param name string
function Model:release(name)
  self:call('/release/' .. name, '{}')
end

--- The agent's requests so far, without those for titles.
---@return table[]
function Model:requests()
  return vim.tbl_filter(function(request)
    return request.tools ~= nil
  end, vim.json.decode(self:call('/requests')))
end

--- The text of the newest request's messages.
---@param role? string Only messages with this role.
---@return string
function Model:saw(role)
  local texts = {}
  for _, message in ipairs(assert(vim.iter(self:requests()):last(), 'no request yet').messages) do
    if message.role == (role or message.role) then
      table.insert(texts, type(message.content) == 'string' and message.content or vim.inspect(message.content))
    end
  end
  return table.concat(texts, '\n')
end

function Model:stop()
  self.process:write(nil)
  self.process:wait(5000)
end

--- A reply that calls one tool.
---@param name string
---@param arguments table
---@param more? table Further fields of the reply, such as `hold`.
---@return table
function Model.calls(name, arguments, more)
  return vim.tbl_extend('force', { calls = { { name = name, arguments = arguments } } }, more or {})
end

---@param path string
---@return table
function Model.reads(path)
  return Model.calls('read', { file_path = path })
end

---@param path string
---@param old string
---@param new string
---@param more? table
---@return table
function Model.edits(path, old, new, more)
  return Model.calls('edit', { file_path = path, old_string = old, new_string = new }, more)
end

---@param command string
---@return table
function Model.runs(command)
  return Model.calls('bash', { command = command })
end

return Model
