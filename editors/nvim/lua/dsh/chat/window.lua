--- The chat's two buffers, and their windows in the current tab page.
local attachments = require('dsh.attachments')
local config = require('dsh.config')
local events = require('dsh.events')
local prompt = require('dsh.chat.prompt')
local transcript = require('dsh.chat.transcript')
local ui = require('dsh.ui')

local api = vim.api
local M = {}

local MIN_COLUMNS, MIN_PROMPT_ROWS, MAX_PROMPT_ROWS = 40, 3, 12

local shared_options = {
  breakindent = true,
  colorcolumn = '',
  cursorline = false,
  diff = false,
  foldcolumn = '0',
  foldmethod = 'manual',
  linebreak = true,
  list = false,
  number = false,
  relativenumber = false,
  scrollbind = false,
  scrolloff = 0,
  signcolumn = 'no',
  spell = false,
  statuscolumn = '',
  winfixbuf = true,
  winfixheight = true,
  winfixwidth = true,
  wrap = true,
}
local chat_options = {
  breakindentopt = 'list:-1',
  concealcursor = 'nc',
  conceallevel = 2,
  fillchars = 'fold: ,eob: ',
  foldenable = true,
  foldlevel = 0,
  foldminlines = 1,
  foldtext = '',
  smoothscroll = true,
  statusline = " %{v:lua.require'dsh.status'.title()}%<",
  winbar = "%{%v:lua.require'dsh.status'.winbar()%}",
  winhighlight = 'Folded:NONE',
}
local prompt_options = { fillchars = 'eob: ', statusline = ' Prompt' }

--- Called with each new chat or prompt buffer, before its filetype is set.
---@type table<'chat'|'prompt', fun(buf: integer)>
M.on_create = {}

local group = api.nvim_create_augroup('dsh.window', {})

---@param buf? integer
---@return integer?
local function window_of(buf)
  local win = buf and vim.fn.bufwinid(buf) or -1
  return win ~= -1 and win or nil
end

---@return integer?
function M.chat()
  return window_of(transcript.buf)
end

--- Fits the prompt's window to its text and its attachments.
local function fit_prompt()
  for _, win in ipairs(prompt.buf and vim.fn.win_findbuf(prompt.buf) or {}) do
    local labels = vim.tbl_map(function(attached)
      return ' + ' .. ui.escape_bar(attached.label)
    end, attachments.list)
    vim.wo[win][0].winbar = #labels > 0 and '%#DshMuted#' .. table.concat(labels) or ''
    local rows = math.min(api.nvim_win_text_height(win, {}).all, MAX_PROMPT_ROWS, math.floor(vim.o.lines / 3))
    local height = math.max(rows + (vim.wo[win].winbar ~= '' and 1 or 0), MIN_PROMPT_ROWS)
    if height ~= api.nvim_win_get_height(win) then
      api.nvim_win_set_height(win, height)
    end
  end
end

local refresh_prompt = events.batched(0, function()
  prompt.update_placeholder()
  fit_prompt()
end)

---@param kind 'chat'|'prompt'
---@param old? integer
---@return integer
local function create_buffer(kind, old)
  if old and api.nvim_buf_is_valid(old) then
    api.nvim_buf_delete(old, { force = true })
  end
  local buf = api.nvim_create_buf(false, true)
  api.nvim_buf_set_name(buf, 'dsh://' .. kind)
  M.on_create[kind](buf)
  return buf
end

--- Creates the buffers, or creates them again after `:bdelete`.
function M.ensure_buffers()
  if not (transcript.buf and api.nvim_buf_is_loaded(transcript.buf)) then
    local buf = create_buffer('chat', transcript.buf)
    vim.bo[buf].undolevels = -1
    vim.bo[buf].formatlistpat = [[^\s*\(\d\+[.)]\|[-*❯?✓✗●]\) ]]
    transcript.adopt(buf)
    vim.bo[buf].filetype = 'dsh'
    api.nvim_create_autocmd('BufReadCmd', {
      group = group,
      buffer = buf,
      callback = function()
        transcript.adopt(buf)
      end,
    })
  end
  if not (prompt.buf and api.nvim_buf_is_loaded(prompt.buf)) then
    prompt.buf = create_buffer('prompt', prompt.buf)
    vim.bo[prompt.buf].filetype = 'dshprompt'
    prompt.update_placeholder()
    api.nvim_buf_attach(prompt.buf, false, { on_lines = refresh_prompt })
    api.nvim_create_autocmd('ModeChanged', { group = group, buffer = prompt.buf, callback = refresh_prompt })
  end
end

---@param buf integer
---@param placement vim.api.keyset.win_config
---@param options table<string, any>
---@return integer
local function open_window(buf, placement, options)
  local win = api.nvim_open_win(buf, false, placement)
  for name, value in pairs(vim.tbl_extend('force', shared_options, options)) do
    vim.wo[win][0][name] = value
  end
  return win
end

---@return vim.api.keyset.win_config
local function placement()
  local position, size = config.options.position, config.options.size
  if position == 'bottom' then
    return { win = -1, split = 'below', height = math.floor(size < 1 and size * vim.o.lines or size) }
  end
  local share = math.max(size * vim.o.columns, math.min(MIN_COLUMNS, vim.o.columns / 2))
  return { win = -1, split = position, width = math.floor(size < 1 and share or size) }
end

--- Closes the chat in the current tab page. The session goes on.
function M.close()
  local windows = vim.tbl_values({ chat = M.chat(), prompt = window_of(prompt.buf) })
  if vim.list_contains(windows, api.nvim_get_current_win()) then
    vim.cmd.stopinsert()
    ui.enter_code_window()
  end
  for _, win in ipairs(windows) do
    api.nvim_win_close(win, true)
  end
end

--- Shows the chat without moving the cursor there.
function M.show()
  M.ensure_buffers()
  local chat = M.chat()
  if not chat then
    chat = open_window(assert(transcript.buf), placement(), chat_options)
    transcript.show_in(chat)
  end
  if not window_of(prompt.buf) then
    local below =
      open_window(assert(prompt.buf), { win = chat, split = 'below', height = MIN_PROMPT_ROWS }, prompt_options)
    -- Resizing the prompt must come out of the chat.
    vim.wo[chat][0].winfixheight = config.options.position == 'bottom'
    fit_prompt()
    api.nvim_create_autocmd('WinClosed', {
      group = group,
      pattern = { tostring(chat), tostring(below) },
      once = true,
      callback = vim.schedule_wrap(function()
        -- After `:only`, the one that is left is what the user wants to see.
        if ui.code_window() and (M.chat() == chat or window_of(prompt.buf) == below) then
          M.close()
        end
      end),
    })
  end
end

--- Shows the chat, and puts the cursor in the prompt, in insert mode.
function M.focus()
  M.show()
  api.nvim_set_current_win(assert(window_of(prompt.buf)))
  vim.cmd.startinsert({ bang = true })
end

--- Scrolls to the newest text, and follows it from there.
function M.follow()
  local chat = M.chat()
  if chat then
    transcript.follow(chat)
  end
end

events.on('attachments', fit_prompt)

return M
