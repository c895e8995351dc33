--- `:checkhealth dsh`
local config = require('dsh.config')

local health = vim.health
local M = {}

local TIMEOUT_MS = 10000

--- Waits for a function that takes a callback.
---@param start fun(done: fun(...))
---@return any ...
local function await(start)
  local results = nil ---@type any[]?
  start(function(...)
    results = { ... }
  end)
  vim.wait(TIMEOUT_MS, function()
    return results ~= nil
  end)
  assert(results, 'The server did not answer within ten seconds.')
  return unpack(results, 1, 2)
end

---@param connection table
local function check_routes(connection)
  local list, failure = await(function(done)
    connection.request('dsh/model/routes', vim.empty_dict(), done)
  end)
  if failure then
    return health.warn(failure.message)
  end
  local ready = vim
    .iter(list.routes)
    :map(function(route)
      return route.ready and route.label or nil
    end)
    :join(', ')
  if ready == '' then
    health.warn('No model provider has a key.', 'Run :DshLogin.')
  else
    health.ok('Model providers ready: ' .. ready)
  end
end

function M.check()
  health.start('dsh')
  if vim.fn.has('nvim-0.11') == 0 then
    return health.error('dsh needs Neovim 0.11 or later.')
  end
  health.ok('Neovim ' .. tostring(vim.version()))
  if vim.treesitter.language.add('markdown') then
    health.ok('The Markdown parser is installed.')
  else
    health.warn('Without the Tree-sitter parser for Markdown, replies show as plain text.')
  end

  require('dsh.app')
  local connection = require('dsh.connection')
  local failure = await(connection.start)
  if failure then
    return health.error(failure.message)
  end
  health.ok(('%s speaks protocol %d.'):format(vim.fn.exepath(config.command()[1]), connection.PROTOCOL_VERSION))
  check_routes(connection)
  health.info(
    '`dsh doctor` checks the sandbox and the configuration. The server logs to ' .. vim.lsp.log.get_filename()
  )
end

return M
