--- Writes the protocol's types as Lua annotations: nvim -l generate_types.lua SCHEMA OUTPUT
local schema = vim.json.decode(table.concat(vim.fn.readfile(arg[1]), '\n'))
local primitives = { string = 'string', integer = 'integer', number = 'number', boolean = 'boolean', object = 'table' }

---@param reference string
---@return string
local function name_of(reference)
  return reference:match('[^/]+$')
end

---@param node any A JSON Schema.
---@return string
local function type_of(node)
  if type(node) ~= 'table' then
    return 'any'
  elseif node['$ref'] then
    return 'dsh.' .. name_of(node['$ref'])
  elseif node.const then
    return ("'%s'"):format(node.const)
  elseif node.items then
    return ('(%s)[]'):format(type_of(node.items))
  end
  local options = {}
  for _, value in ipairs(node.enum or {}) do
    table.insert(options, type_of({ const = value }))
  end
  for _, option in ipairs(node.oneOf or node.anyOf or {}) do
    table.insert(options, option.type ~= 'null' and type_of(option) or nil)
  end
  for _, name in ipairs(#options == 0 and vim.iter({ node.type }):flatten():totable() or {}) do
    table.insert(options, primitives[name])
  end
  return #options > 0 and table.concat(options, '|') or 'any'
end

--- A tagged union becomes one class, whose fields are optional unless every variant has them.
---@param variants table[]
---@return string[]
local function fields_of(variants)
  local types, required = {}, {}
  for _, variant in ipairs(variants) do
    for _, part in ipairs({ variant, variant['$ref'] and schema['$defs'][name_of(variant['$ref'])] }) do
      for name, property in pairs(part.properties or {}) do
        types[name] = vim.tbl_extend('force', types[name] or {}, { [type_of(property)] = true })
        required[name] = (required[name] or 0) + (vim.list_contains(part.required or {}, name) and 1 or 0)
      end
    end
  end
  local fields = {}
  for name, options in vim.spairs(types) do
    local optional = required[name] < #variants and '?' or ''
    table.insert(fields, ('---@field %s%s %s'):format(name, optional, table.concat(vim.tbl_keys(options), '|')))
  end
  return fields
end

local lines = { '---@meta', '-- Generated from protocol/schema.json by tests/suites/nvim.' }
for name, definition in vim.spairs(schema['$defs']) do
  local variants = definition.oneOf or { definition }
  table.insert(lines, '')
  if variants[1].properties then
    table.insert(lines, '---@class dsh.' .. name)
    vim.list_extend(lines, fields_of(variants))
  else
    table.insert(lines, ('---@alias dsh.%s %s'):format(name, type_of(definition)))
  end
end
vim.fn.mkdir(vim.fs.dirname(arg[2]), 'p')
vim.fn.writefile(lines, arg[2])
