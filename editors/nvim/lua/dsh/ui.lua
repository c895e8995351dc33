--- Small helpers for messages, windows and keys.
local config = require('dsh.config')

local api = vim.api
local M = {}

--- The first line of `text`, cut to `width` cells.
---@param text string
---@param width integer
---@return string
function M.shorten(text, width)
  local line = text:match('^[^\n]*')
  local short = vim.fn.strcharpart(line:gsub('%z', ' '), 0, width)
  if #short == #text and vim.fn.strdisplaywidth(short) <= width then
    return short
  end
  while short ~= '' and vim.fn.strdisplaywidth(short) >= width do
    short = vim.fn.strcharpart(short, 0, vim.fn.strchars(short) - 1)
  end
  return short .. '…'
end

---@param count integer
---@param noun string
---@return string
function M.count(count, noun)
  return ('%d %s%s'):format(count, noun, count == 1 and '' or 's')
end

--- Shows one line. A longer message would raise a hit-enter prompt, which swallows a keystroke.
---@param message string
---@param level? integer
function M.notify(message, level)
  vim.cmd.redraw()
  vim.notify(M.shorten('dsh: ' .. message, vim.v.echospace), level or vim.log.levels.INFO)
end

---@class dsh.MenuItem
---@field label string
---@field run fun()

---@param prompt string
---@param items dsh.MenuItem[]
function M.menu(prompt, items)
  local options = {
    prompt = prompt,
    kind = 'dsh',
    format_item = function(item)
      return item.label
    end,
  }
  vim.ui.select(items, options, function(item)
    if item then
      item.run()
    end
  end)
end

--- Keeps text literal in a statusline or winbar.
---@param text string
---@return string
function M.escape_bar(text)
  return (text:gsub('%%', '%%%%'))
end

---@param path string
---@return string
function M.display_path(path)
  return vim.fn.fnamemodify(path, ':~:.')
end

--- The window for files: this one, the previous one, or any that shows a file.
---@return integer?
function M.code_window()
  local windows = { api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr('#')) }
  return vim.iter(vim.list_extend(windows, api.nvim_tabpage_list_wins(0))):find(function(win)
    return win ~= 0 and vim.bo[api.nvim_win_get_buf(win)].buftype == '' and api.nvim_win_get_config(win).relative == ''
  end)
end

--- Moves to the window for files, and makes one if there is none.
function M.enter_code_window()
  local win = M.code_window()
    or api.nvim_open_win(api.nvim_create_buf(true, false), false, { split = 'left', win = -1 })
  api.nvim_set_current_win(win)
end

---@param path string
---@param line? integer From 1.
---@param column? integer From 1.
function M.open_file(path, line, column)
  M.enter_code_window()
  vim.cmd("normal! m'")
  local buf = vim.fn.bufadd(path)
  vim.bo[buf].buflisted = true
  vim.cmd.buffer({ buf, mods = { hide = true } })
  if line then
    vim.fn.cursor(line, column or 1)
    vim.cmd('normal! zvzz')
  end
end

--- Runs `work` with other option values, and puts the old ones back even if it fails.
---@param scope table `vim.o` or `vim.bo[buf]`.
---@param values table<string, any>
---@param work fun()
---@return boolean ok, string? problem
function M.with_options(scope, values, work)
  local before = {}
  for name, value in pairs(values) do
    before[name], scope[name] = scope[name], value
  end
  local ok, problem = pcall(work)
  for name, value in pairs(before) do
    scope[name] = value
  end
  return ok, problem
end

---@param action string A name in the `keys` option.
---@return string[]
function M.keys(action)
  local keys = config.options.keys[action] or {}
  return type(keys) == 'table' and keys or { keys }
end

--- An action's first key, as the user would type it.
---@param action string
---@return string?
function M.key_label(action)
  local key = M.keys(action)[1]
  return key and (vim.fn.keytrans(vim.keycode(key)):gsub('<Bslash>', '\\'))
end

--- Such as `ga allow  gn deny`. Actions without a key are left out.
---@param ... [string, string] An action and its label.
---@return string
function M.key_hints(...)
  return vim
    .iter({ ... })
    :map(function(hint)
      local key = M.key_label(hint[1])
      return key and key .. ' ' .. hint[2]
    end)
    :join('  ')
end

return M
