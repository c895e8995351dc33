--- Asks for an API key, and hands it to the server.
local connection = require('dsh.connection')
local conversation = require('dsh.conversation')
local session = require('dsh.session')
local ui = require('dsh.ui')

local M = {}

---@param notice dsh.NoticeNode
---@return boolean
function M.would_help(notice)
  return vim.list_contains({ 'MISSING_CREDENTIAL', 'INVALID_CREDENTIAL', 'AUTH' }, notice.code)
end

---@param route dsh.Route
---@param on_saved fun()
local function ask_key(route, on_saved)
  vim.cmd.redraw()
  local typed, key = pcall(vim.fn.inputsecret, ('API key for %s: '):format(route.label))
  vim.cmd.redraw()
  if not typed or vim.trim(key) == '' then
    return
  end
  connection.request('dsh/credentials/set', { name = route.credential, value = vim.trim(key) }, function(_, failure)
    if failure then
      return session.report(failure)
    end
    conversation.note('info', ('The key for %s is saved.'):format(route.label))
    on_saved()
  end)
end

---@param on_saved fun()
function M.start(on_saved)
  ---@param list dsh.RouteList
  session.request('dsh/model/routes', {}, function(list)
    local items = {}
    for _, route in ipairs(list.routes) do
      if route.credential then
        table.insert(items, {
          label = route.label .. (route.ready and ' (has a key)' or ''),
          run = function()
            ask_key(route, on_saved)
          end,
        })
      end
    end
    if #items == 0 then
      ui.notify('No model route needs a key.')
    elseif #items == 1 then
      items[1].run()
    else
      ui.menu('Provider', items)
    end
  end)
end

return M
