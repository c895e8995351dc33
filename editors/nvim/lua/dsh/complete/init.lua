--- Completes commands, their arguments and mentions, in the prompt and on the command line.
local config = require('dsh.config')
local source = require('dsh.complete.source')

local api = vim.api
local M = {}

--- The server may have to start first. CTRL-C ends the wait.
local COMMAND_LINE_WAIT_MS = 20000

---@return string, integer
local function text_before_cursor()
  return source.text_before(0, vim.fn.line('.') - 1, vim.fn.col('.') - 1)
end

--- The text that the menu was last asked for.
---@type string?
local asked

--- Opens Neovim's own menu when the answer arrives, unless the user has moved on.
local function show_menu()
  local buf, before, line_offset = api.nvim_get_current_buf(), text_before_cursor()
  asked = before
  source.fetch(before, function(candidates)
    if api.nvim_get_current_buf() ~= buf or vim.fn.mode() ~= 'i' or text_before_cursor() ~= before then
      return
    end
    local start = candidates[1] and math.max(candidates[1].offset, line_offset) or #before
    local items = vim.tbl_map(function(candidate)
      local word = before:sub(start + 1, candidate.offset) .. candidate.insertText
      return { word = word, abbr = candidate.label, menu = candidate.detail, equal = 1 }
    end, candidates)
    if #items > 0 or vim.fn.pumvisible() == 1 then
      vim.fn.complete(start - line_offset + 1, items)
    end
  end)
end

--- The prompt's 'omnifunc'. Waiting here would hold the text lock against the agent's edits.
---@return integer
function M.omnifunc()
  vim.schedule(show_menu)
  return -3
end

local function show_menu_if_wanted()
  local before = text_before_cursor()
  local choosing = vim.fn.complete_info({ 'selected' }).selected ~= -1 and vim.fn.pumvisible() == 1
  if before ~= asked and not choosing and (before:find('^/[^\n]*$') or (' ' .. before):find('%s@%S*$')) then
    show_menu()
  else
    asked = before
  end
end

--- Decided late, because completion plugins often load on the first `InsertEnter`.
---@return string
local function style()
  local chosen = config.options.completion
  if chosen ~= 'auto' then
    return chosen
  end
  return (package.loaded['blink.cmp'] or package.loaded.cmp) and 'lsp' or 'popup'
end

---@param buf integer The prompt.
function M.attach(buf)
  vim.bo[buf].omnifunc = "v:lua.require'dsh.complete'.omnifunc"
  vim.bo[buf].completeopt = 'menuone,noselect'
  api.nvim_create_autocmd('InsertEnter', {
    buffer = buf,
    callback = vim.schedule_wrap(function()
      if style() == 'lsp' then
        require('dsh.complete.lsp').attach(buf)
      end
    end),
  })
  api.nvim_create_autocmd({ 'TextChangedI', 'TextChangedP' }, {
    buffer = buf,
    callback = function()
      if style() == 'popup' then
        show_menu_if_wanted()
      end
    end,
  })
  for key, in_menu in pairs(style() ~= 'lsp' and { ['<Tab>'] = '<C-n>', ['<S-Tab>'] = '<C-p>' } or {}) do
    vim.keymap.set('i', key, function()
      return vim.fn.pumvisible() == 1 and in_menu or key
    end, { buffer = buf, expr = true, desc = 'Move in the completion menu' })
  end
end

--- Completes `:Dsh`. Neovim replaces only `lead`, the last word.
---@param lead string
---@param line string
---@param cursor integer
---@return string[]
function M.command_line(lead, line, cursor)
  local typed = line:sub(1, cursor):match('Ds%a*!?%s+(.*)') or ''
  local before = typed == '' and '/' or typed
  local found ---@type dsh.Candidate[]?
  source.fetch(before, function(candidates)
    found = candidates
  end)
  vim.wait(COMMAND_LINE_WAIT_MS, function()
    return found ~= nil
  end, 1)
  local kept, words = typed:sub(1, #typed - #lead), {}
  for _, candidate in ipairs(found or {}) do
    local completed = before:sub(1, candidate.offset) .. candidate.insertText
    if vim.startswith(completed, kept) then
      table.insert(words, vim.trim(completed:sub(#kept + 1)))
    end
  end
  return words
end

return M
