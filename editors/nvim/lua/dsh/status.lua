--- The session in figures, for the winbar and for statuslines.
local conversation = require('dsh.conversation')
local events = require('dsh.events')
local review_files = require('dsh.review.files')
local session = require('dsh.session')
local ui = require('dsh.ui')

local M = {}

---@class dsh.Status
---@field sessionId string
---@field status 'idle'|'running'|'waiting'|'stopped' `waiting` is for the user's answer.
---@field title? string
---@field controls table<string, string> Such as `model` and `permission`.
---@field meter? dsh.Meter
---@field queued integer
---@field hunks integer

local looks = {
  idle = { '○ idle', 'DshMuted' },
  running = { '● working', 'DshRunning' },
  waiting = { '? needs you', 'DshWarning' },
  stopped = { '✗ stopped', 'DshError' },
}

---@return dsh.Status?
function M.get()
  local current = session.current
  if not current then
    return nil
  end
  local controls = {}
  for _, control in ipairs(current.state.controls) do
    controls[control.id] = control.value
  end
  return {
    sessionId = current.id,
    status = not current.live and 'stopped' or conversation.newest_pending() and 'waiting' or current.status,
    title = current.state.title,
    controls = controls,
    meter = current.state.meter,
    queued = #current.state.queue,
    hunks = review_files.hunk_count(),
  }
end

---@return string
function M.line()
  local status = M.get()
  if not status then
    return ''
  end
  return 'dsh ' .. looks[status.status][1] .. (status.hunks > 0 and ' · ' .. ui.count(status.hunks, 'hunk') or '')
end

---@param meter? dsh.Meter
---@return string
local function usage(meter)
  if not meter or meter.contextTokens == 0 then
    return ''
  end
  local context = meter.contextWindow and ('%d%%'):format(math.ceil(100 * meter.contextTokens / meter.contextWindow))
    or ('%.1fk'):format(meter.contextTokens / 1000)
  return context .. (meter.costUsd and (meter.costUsd < 0.1 and ' $%.3f' or ' $%.2f'):format(meter.costUsd) or '')
end

--- The chat's winbar. In a narrow window the later controls give way.
---@return string
function M.winbar()
  local status = M.get()
  if not status then
    return ' dsh'
  end
  local label, group = unpack(looks[status.status])
  local right = usage(status.meter)
  local room = vim.api.nvim_win_get_width(0) - vim.fn.strdisplaywidth(label .. right) - 5
  local middle = (status.controls.model or ''):match('[^/]*$')
  for _, control in ipairs(session.current.state.controls) do
    local longer = control.id == 'model' and middle or middle .. ' · ' .. control.value
    if vim.fn.strdisplaywidth(longer) > room then
      break
    end
    middle = longer
  end
  middle = ui.shorten(middle, math.max(room, 1))
  return (' %%#%s#%s%%*  %s%%=%s '):format(group, label, ui.escape_bar(middle), ui.escape_bar(right))
end

--- The chat's statusline.
---@return string
function M.title()
  return session.current and session.current.state.title or 'New session'
end

events.on(
  'state',
  events.batched(0, function()
    vim.cmd.redrawstatus({ bang = true })
    events.publish('DshStatus', M.get())
  end)
)

return M
