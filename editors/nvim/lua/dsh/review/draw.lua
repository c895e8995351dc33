--- Shows hunks in a buffer. Its marks follow the user's typing until the server's next list.
local ui = require('dsh.ui')

local api = vim.api
local M = {}

--- A hunk with the lines, from 1, on which it now shows.
---@class dsh.PlacedHunk
---@field id string
---@field first integer
---@field last integer

local MAX_REMOVED_ROWS = 300

local namespace = api.nvim_create_namespace('dsh.review')
local hint_namespace = api.nvim_create_namespace('dsh.review.hint')

--- Hunk ids, by buffer and mark.
---@type table<integer, table<integer, string>>
local ids = {}

---@param buf integer
---@param old_text string
---@return [string, string][][]
local function removed_lines(buf, old_text)
  local lines = vim.split(old_text:gsub('\r?\n$', ''), '\r?\n')
  if #lines > MAX_REMOVED_ROWS then
    local more = ('… and %s'):format(ui.count(#lines - MAX_REMOVED_ROWS, 'removed line'))
    lines = vim.list_extend(vim.list_slice(lines, 1, MAX_REMOVED_ROWS), { more })
  end
  local tab, padding = (' '):rep(vim.bo[buf].tabstop), (' '):rep(vim.o.columns)
  return vim.tbl_map(function(line)
    return { { line:gsub('\t', tab) .. padding, 'DshRemoved' } }
  end, lines)
end

---@param buf integer
---@param hunk dsh.Hunk
---@return integer mark
local function draw_hunk(buf, hunk)
  local rows, range = api.nvim_buf_line_count(buf), hunk.range
  local first = math.min(range.start.line, rows - 1)
  local last = math.min(range['end'].line - (range['end'].character == 0 and 1 or 0), rows - 1)
  local adds = hunk.newText ~= ''
  local above = range.start.line < rows
  if hunk.note then
    api.nvim_buf_set_extmark(
      buf,
      namespace,
      first,
      0,
      { virt_lines = { { { hunk.note, 'DshWarning' } } }, virt_lines_above = true }
    )
  elseif hunk.oldText ~= '' then
    api.nvim_buf_set_extmark(
      buf,
      namespace,
      first,
      0,
      { virt_lines = removed_lines(buf, hunk.oldText), virt_lines_above = above }
    )
  end
  return api.nvim_buf_set_extmark(buf, namespace, first, 0, {
    end_row = math.max(first, last),
    line_hl_group = adds and 'DshAdded' or nil,
    sign_text = adds and (hunk.oldText == '' and '+' or '~') or above and '‾' or '_',
    sign_hl_group = adds and 'DshAddedSign' or 'DshRemovedSign',
    priority = 20,
  })
end

--- Neovim hides virtual lines above the first line until the window is scrolled to them.
---@param buf integer
function M.reveal_top(buf)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    api.nvim_win_call(win, function()
      local fill = api.nvim_win_text_height(win, { start_row = 0, end_row = 0 }).fill
      if vim.fn.line('w0') == 1 and fill > 0 then
        vim.fn.winrestview({ topfill = math.min(fill, math.max(vim.fn.winheight(0) - vim.fn.winline(), 0)) })
      end
    end)
  end
end

---@param buf integer
---@param hunks dsh.Hunk[]
function M.hunks(buf, hunks)
  api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  ids[buf] = {}
  for _, hunk in ipairs(hunks) do
    ids[buf][draw_hunk(buf, hunk)] = hunk.id
  end
  M.reveal_top(buf)
end

--- The hunks of a buffer, from the top.
---@param buf integer
---@return dsh.PlacedHunk[]
function M.placed(buf)
  local placed = {}
  for _, mark in ipairs(ids[buf] and api.nvim_buf_get_extmarks(buf, namespace, 0, -1, { details = true }) or {}) do
    if ids[buf][mark[1]] then
      table.insert(
        placed,
        { id = ids[buf][mark[1]], first = mark[2] + 1, last = math.max(mark[4].end_row or 0, mark[2]) + 1 }
      )
    end
  end
  return placed
end

--- Shows `text` at the end of one line, and nowhere else.
---@param buf integer
---@param line? integer
---@param text? string
function M.hint(buf, line, text)
  api.nvim_buf_clear_namespace(buf, hint_namespace, 0, -1)
  if line then
    api.nvim_buf_set_extmark(buf, hint_namespace, line - 1, 0, {
      virt_text = { { text, 'DshMuted' } },
      virt_text_pos = 'eol_right_align',
      hl_mode = 'combine',
      strict = false,
    })
  end
end

return M
