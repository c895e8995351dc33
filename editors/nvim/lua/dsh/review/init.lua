--- Shows, visits and resolves the agent's pending hunks.
local conversation = require('dsh.conversation')
local documents = require('dsh.editor.documents')
local draw = require('dsh.review.draw')
local events = require('dsh.events')
local files = require('dsh.review.files')
local keys = require('dsh.review.keys')
local quickfix = require('dsh.review.quickfix')
local session = require('dsh.session')
local ui = require('dsh.ui')

local api = vim.api
local M = {}

--- What each buffer shows. A hidden one is drawn when it enters a window.
---@type table<integer, dsh.ReviewFile>
local drawn = {}

local function update_hint()
  local buf, line = api.nvim_get_current_buf(), vim.fn.line('.')
  if drawn[buf] then
    local on_hunk = vim.fn.mode() == 'n' and draw.placed(buf, line, line)[1]
    local window = vim.fn.getwininfo(api.nvim_get_current_win())[1]
    local width = math.max(window.width - window.textoff, 1)
    draw.hint(buf, on_hunk and line or nil, keys.hints(buf, width - vim.fn.virtcol('$') % width - 1))
  end
end

---@param buf integer
local function clear(buf)
  if drawn[buf] and api.nvim_buf_is_valid(buf) then
    draw.clear(buf)
    keys.unbind(buf)
  end
  drawn[buf] = nil
end

---@param buf integer
local function redraw(buf)
  local document = documents.of(buf)
  local file = files.of(document)
  if file == drawn[buf] then
    return
  elseif not (document and file) or #vim.fn.win_findbuf(buf) == 0 then
    clear(buf)
  elseif file.version and file.version ~= document.version then
    -- The ranges describe older text. The marks in the buffer have moved along meanwhile.
    files.refresh({ file.uri })
  else
    drawn[buf] = file
    draw.hunks(buf, file.hunks)
    keys.bind(buf)
  end
end

local function redraw_all()
  documents.flush()
  local visible = vim.tbl_map(api.nvim_win_get_buf, api.nvim_list_wins())
  vim.iter(vim.list_extend(visible, vim.tbl_keys(drawn))):each(redraw)
  update_hint()
end

---@param file dsh.ReviewFile
---@param step integer 1 for its first hunk, -1 for its last.
local function enter_file(file, step)
  ui.open_file(vim.uri_to_fname(file.uri), file.hunks[step > 0 and 1 or #file.hunks].range.start.line + 1)
  redraw_all()
end

--- Goes to the next or previous hunk, on through the files and around.
---@param step 1|-1
function M.jump(step)
  local buf, line, all = api.nvim_get_current_buf(), vim.fn.line('.'), files.sorted()
  local placed = vim.iter(draw.placed(buf, 1, vim.fn.line('$')))
  local hunk = (step > 0 and placed or placed:rev()):find(function(other)
    return step > 0 and other.first > line or step < 0 and other.last < line
  end)
  if hunk then
    vim.cmd(('normal! %dGzv'):format(hunk.first))
    return draw.reveal_top(buf)
  elseif #all == 0 then
    return ui.notify('There is nothing to review.')
  end
  local index = step > 0 and 0 or 1
  for position, file in ipairs(all) do
    index = file == files.of(documents.of(buf)) and position or index
  end
  enter_file(all[(index + step - 1) % #all + 1], step)
end

--- Lists every hunk in the quickfix window, and goes to the first.
function M.show()
  documents.flush()
  session.request('dsh/review/list', {}, function(list)
    files.accept(list.files)
    local all = files.sorted()
    if #all == 0 then
      return ui.notify('There is nothing to review.')
    end
    vim.cmd.stopinsert()
    quickfix.open()
    enter_file(all[1], 1)
  end)
end

---@param action dsh.ReviewAction
---@param hunks? dsh.PlacedHunk[] Default: all, in every file.
---@param comment? string For the model.
function M.resolve(action, hunks, comment)
  local ids = hunks and vim.tbl_map(function(hunk)
    return hunk.id
  end, hunks)
  documents.flush()
  ---@param result dsh.Resolved
  session.request('dsh/review/resolve', { action = action, hunkIds = ids, comment = comment }, function(result)
    if #result.problems > 0 then
      conversation.note('warning', table.concat(result.problems, '\n'))
    end
  end)
end

events.on('hunks', function()
  redraw_all()
  quickfix.update()
end)

local group = api.nvim_create_augroup('dsh.review', {})
api.nvim_create_autocmd({ 'CursorMoved', 'ModeChanged' }, { group = group, callback = update_hint })
api.nvim_create_autocmd({ 'BufWinEnter', 'BufReadPost' }, { group = group, callback = events.batched(0, redraw_all) })
api.nvim_create_autocmd('BufLeave', {
  group = group,
  callback = function(event)
    draw.hint(event.buf)
  end,
})
api.nvim_create_autocmd({ 'BufUnload', 'BufReadPost' }, {
  group = group,
  callback = function(event)
    clear(event.buf)
  end,
})

return M
