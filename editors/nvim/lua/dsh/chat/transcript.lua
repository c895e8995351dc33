--- The chat buffer: keeps its lines and folds equal to the conversation, a frame at a time.
local conversation = require('dsh.conversation')
local events = require('dsh.events')
local markdown = require('dsh.chat.markdown')
local render = require('dsh.chat.render')
local session = require('dsh.session')
local status = require('dsh.status')

local api = vim.api
local M = {}

local FRAME_MS = 30

---@type integer?
M.buf = nil

--- The head, the nodes and the foot, as they stand in the buffer.
---@type dsh.Entry[]
local shown = {}

---@type dsh.Entry, dsh.Entry
local head, foot

--- The entry that holds a row, and the row's number within its block.
---@param row integer From 0.
---@return dsh.Entry, integer
function M.at(row)
  local low, high = 1, #shown
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if shown[middle].row <= row then
      low = middle
    else
      high = middle - 1
    end
  end
  return shown[low], row - shown[low].row + 1
end

--- Folds are manual, because Neovim does not update computed ones while the user is in insert mode.
---@param win integer
---@param entry dsh.Entry
---@param open? boolean
local function make_fold(win, entry, open)
  local first, last = entry.row + entry.block.fold, entry.row + #entry.block.lines
  api.nvim_win_call(win, function()
    vim.cmd(('%d,%dfold'):format(first, last) .. (open and ('|%dfoldopen'):format(first) or ''))
  end)
end

--- Replaces rows, and keeps new ones out of the folds next to them. `nvim_buf_set_lines` would add
--- them to the fold below; appending a single line in insert mode, to the fold above.
---@param buf integer
---@param first integer
---@param last integer
---@param lines string[]
local function set_rows(buf, first, last, lines)
  if first == last and #lines > 0 then
    vim.fn.appendbufline(buf, first, { '', '' } --[[@as any]])
    last = first + 2
  end
  api.nvim_buf_set_lines(buf, first, last, true, lines)
end

--- Puts a block in the place of the entry's old one, and writes only the lines that differ.
---@param buf integer
---@param entry dsh.Entry
---@param block? dsh.ChatBlock Default: nothing.
---@param windows integer[]
local function replace(buf, entry, block, windows)
  local old = entry.block
  local before, after = old and old.lines or {}, block and block.lines or {}
  local same = 0
  while same < #before and before[same + 1] == after[same + 1] do
    same = same + 1
  end
  if same == #before and same == #after and (old and old.fold) == (block and block.fold) then
    entry.block, entry.stale = block, false
    return
  end
  local last, was_open = entry.row + #before, {}
  if old and old.fold then
    for _, win in ipairs(windows) do
      was_open[win] = api.nvim_win_call(win, function()
        return vim.fn.foldclosed(entry.row + old.fold) == -1
      end)
    end
    -- A fold goes away when its lines are deleted, but not when they are replaced.
    same, last = math.min(same, old.fold - 1), entry.row + old.fold - 1
    api.nvim_buf_set_lines(buf, last, entry.row + #before, true, {})
  end
  set_rows(buf, entry.row + same, last, vim.list_slice(after, same + 1))
  entry.block, entry.stale = block, false
  for _, win in ipairs(block and block.fold and windows or {}) do
    make_fold(win, entry, was_open[win])
  end
end

---@param buf integer
---@param windows integer[]
local function write_changes(buf, windows)
  local row, previous = 0, nil ---@type integer, dsh.Entry?
  local function place(entry, block)
    entry.row = row
    if block then
      replace(buf, entry, block, windows)
    end
    row = row + #entry.block.lines
  end
  local next_old = 2
  local function drop_removed()
    while shown[next_old].removed do
      shown[next_old].row = row
      replace(buf, shown[next_old], nil, windows)
      next_old = next_old + 1
    end
  end

  place(head, render.head(conversation.has_more))
  for _, entry in ipairs(conversation.entries) do
    drop_removed()
    next_old = next_old + (shown[next_old] == entry and 1 or 0)
    local gap = row > 0 and not (previous and render.is_compact(previous.node) and render.is_compact(entry.node))
    local outdated = entry.stale or not entry.block or entry.block.gap ~= gap
    place(entry, outdated and render.node(conversation.settled(entry), gap))
    previous = #entry.block.lines > 0 and entry or previous
  end
  drop_removed()
  local queue = session.current and session.current.state.queue or {}
  place(foot, render.foot(status.get(), queue, #conversation.entries == 0))
  shown = vim.list_extend(vim.list_extend({ head }, conversation.entries), { foot })
end

--- Moves the cursor to the end, where it follows the stream.
---@param win integer
function M.follow(win)
  api.nvim_win_call(win, function()
    vim.fn.cursor(vim.fn.line('$'), 1)
    -- Lines that folded away would otherwise leave the window half empty.
    local spare = vim.fn.winheight(0) - vim.fn.winline()
    if spare > 0 and vim.fn.line('w0') > 1 then
      vim.fn.winrestview({ topline = 1, skipcol = 0 })
      vim.fn.winline()
    end
  end)
end

--- Draws what changed, now.
function M.draw()
  local buf = M.buf
  if not (buf and api.nvim_buf_is_loaded(buf)) then
    return
  end
  local windows = vim.fn.win_findbuf(buf)
  local following = vim.tbl_filter(function(win)
    return api.nvim_win_get_cursor(win)[1] == api.nvim_buf_line_count(buf)
  end, windows)
  render.width = windows[1] and api.nvim_win_get_width(windows[1]) or render.width
  vim.bo[buf].modifiable = true
  write_changes(buf, windows)
  vim.bo[buf].modifiable = false
  for _, win in ipairs(following) do
    M.follow(win)
  end
end

--- Gives a window that has just begun to show the chat its folds.
---@param win integer
function M.show_in(win)
  api.nvim_win_call(win, function()
    vim.cmd('normal! zE')
  end)
  for _, entry in ipairs(shown) do
    if entry.block.fold then
      make_fold(win, entry)
    end
  end
  M.follow(win)
end

--- Starts the transcript afresh in an empty buffer.
---@param buf integer
function M.adopt(buf)
  M.buf = buf
  local blank = { id = '', kind = '', text = '', data = {} }
  head, foot =
    { node = blank, row = 0, block = render.head(false) },
    { node = blank, row = 0, block = render.foot(nil, {}, false) }
  shown = { head, foot }
  for _, entry in ipairs(conversation.entries) do
    entry.block = nil
  end
  M.draw()
end

local loading = false

--- Fetches the page before the oldest node, and leaves the cursor on what was the top.
function M.load_older()
  local oldest = conversation.entries[1]
  if loading or not (conversation.has_more and oldest) then
    return
  end
  loading = true
  session.request('dsh/session/nodes', { before = oldest.node.id }, function(page)
    loading = false
    if oldest.removed then
      return
    end
    local at_top = vim.tbl_filter(function(win)
      return api.nvim_win_get_cursor(win)[1] == 1
    end, vim.fn.win_findbuf(assert(M.buf)))
    conversation.prepend(page)
    M.draw()
    for _, win in ipairs(at_top) do
      api.nvim_win_set_cursor(win, { oldest.row + 1, 0 })
    end
  end, function()
    loading = false
  end)
end

local namespace = api.nvim_create_namespace('dsh.chat')

api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buf)
    return buf == M.buf
  end,
  on_line = function(_, _, buf, row)
    local entry, index = M.at(row)
    local block = assert(entry.block)
    local width = #(block.lines[index] or '')
    local function mark(from, to, group, conceal)
      api.nvim_buf_set_extmark(buf, namespace, row, math.min(from, width), {
        end_col = math.min(to or width, width),
        hl_group = group,
        conceal = conceal,
        priority = 100,
        ephemeral = true,
        strict = false,
      })
    end
    for _, span in ipairs(block.spans[index] or {}) do
      mark(unpack(span))
    end
    for _, found in ipairs(markdown.marks(block, index)) do
      mark(found.from, found.to, found.group, found.conceal)
    end
  end,
})

local draw_soon = events.batched(FRAME_MS, M.draw)
events.on('nodes', draw_soon)
events.on('state', draw_soon)
events.on('turn', M.draw)
events.on('session', function()
  M.draw()
  vim.iter(M.buf and vim.fn.win_findbuf(M.buf) or {}):each(M.follow)
end)

return M
