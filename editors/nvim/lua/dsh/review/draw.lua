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
local old_text_namespace = api.nvim_create_namespace('dsh.review.old')
local hint_namespace = api.nvim_create_namespace('dsh.review.hint')

--- The hunks that each buffer shows, by the id of their mark in either namespace.
---@type table<integer, table<integer, dsh.Hunk>>
local shown = {}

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
  local above = hunk.note ~= nil or range.start.line < rows
  local mark = api.nvim_buf_set_extmark(buf, namespace, first, 0, {
    end_row = math.max(first, last),
    line_hl_group = adds and 'DshAdded' or nil,
    sign_text = adds and (hunk.oldText == '' and '+' or '~') or above and '‾' or '_',
    sign_hl_group = adds and 'DshAddedSign' or 'DshRemovedSign',
    priority = 20,
  })
  if hunk.note or hunk.oldText ~= '' then
    api.nvim_buf_set_extmark(buf, old_text_namespace, first, 0, {
      id = mark,
      virt_lines = hunk.note and { { { hunk.note, 'DshWarning' } } } or removed_lines(buf, hunk.oldText),
      virt_lines_above = above,
    })
  end
  return mark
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

--- Draws only what differs from the marks that are there, as this runs at every keystroke.
---@param buf integer
---@param hunks dsh.Hunk[]
function M.hunks(buf, hunks)
  local missing, before, after = {}, shown[buf] or {}, {}
  for _, hunk in ipairs(hunks) do
    missing[hunk.id] = hunk
  end
  for _, found in ipairs(api.nvim_buf_get_extmarks(buf, namespace, 0, -1, {})) do
    local mark, row = found[1], found[2]
    local old = before[mark]
    local new = old and missing[old.id]
    if
      new
      and new.range.start.line == row
      and (new.oldText == old.oldText and new.newText == old.newText and new.note == old.note)
    then
      after[mark], missing[new.id] = new, nil
    else
      api.nvim_buf_del_extmark(buf, namespace, mark)
      api.nvim_buf_del_extmark(buf, old_text_namespace, mark)
    end
  end
  for _, hunk in ipairs(hunks) do
    if missing[hunk.id] then
      after[draw_hunk(buf, hunk)] = hunk
    end
  end
  shown[buf] = after
  M.reveal_top(buf)
end

---@param buf integer
function M.clear(buf)
  for _, each in ipairs({ namespace, old_text_namespace, hint_namespace }) do
    api.nvim_buf_clear_namespace(buf, each, 0, -1)
  end
  shown[buf] = nil
end

--- The hunks that touch these lines, counted from 1, from the top.
---@param buf integer
---@param first integer
---@param last integer
---@return dsh.PlacedHunk[]
function M.placed(buf, first, last)
  -- A mark that ends at the start of a row does not count as overlapping it.
  local from, to, placed = { math.max(first - 2, 0), 0 }, { last - 1, -1 }, {}
  for _, mark in ipairs(api.nvim_buf_get_extmarks(buf, namespace, from, to, { details = true, overlap = true })) do
    local hunk = { id = shown[buf][mark[1]].id, first = mark[2] + 1, last = math.max(mark[4].end_row, mark[2]) + 1 }
    placed[#placed + 1] = hunk.last >= first and hunk or nil
  end
  table.sort(placed, function(upper, lower)
    return upper.first < lower.first
  end)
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
