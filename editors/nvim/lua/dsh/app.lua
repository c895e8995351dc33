--- Loads the plugin's parts and joins them. Required on first use.
local complete = require('dsh.complete')
local events = require('dsh.events')
local highlights = require('dsh.highlights')
local keys = require('dsh.chat.keys')
local session = require('dsh.session')
local transcript = require('dsh.chat.transcript')
local turn = require('dsh.turn')
local ui = require('dsh.ui')
local window = require('dsh.chat.window')

require('dsh.editor')

local M = { submit = turn.submit, cancel = turn.cancel }

highlights.define()

function window.on_create.chat(buf)
  keys.bind(buf, 'chat')
  vim.api.nvim_create_autocmd('CursorMoved', {
    buffer = buf,
    callback = function()
      if vim.fn.line('.') == 1 then
        transcript.load_older()
      end
    end,
  })
end

function window.on_create.prompt(buf)
  keys.bind(buf, 'prompt')
  complete.attach(buf)
end

events.on('attention', function(message)
  local chat = window.chat()
  if not chat or vim.fn.line('w$', chat) < vim.fn.line('$', chat) then
    ui.notify(message, vim.log.levels.WARN)
  end
end)

function M.open()
  window.focus()
  session.ensure()
end

function M.toggle()
  if window.chat() then
    window.close()
  else
    M.open()
  end
end

return M
