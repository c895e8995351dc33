local M = {}

local links = {
  DshUser = 'Title',
  DshMuted = 'Comment',
  DshTool = 'Function',
  DshSuccess = 'DiagnosticOk',
  DshRunning = 'DiagnosticInfo',
  DshWarning = 'DiagnosticWarn',
  DshError = 'DiagnosticError',
  DshKey = 'Special',
  DshAdded = 'DiffAdd',
  DshRemoved = 'DiffDelete',
  DshAddedSign = 'Added',
  DshRemovedSign = 'Removed',
}

function M.define()
  for group, link in pairs(links) do
    vim.api.nvim_set_hl(0, group, { link = link, default = true })
  end
end

return M
