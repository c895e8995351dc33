--- The agent's pending hunks: the server lists them, and this shows and resolves them.
local connection = require('dsh.connection')
local conversation = require('dsh.conversation')
local documents = require('dsh.editor.documents')
local draw = require('dsh.review.draw')
local events = require('dsh.events')
local keys = require('dsh.review.keys')
local quickfix = require('dsh.review.quickfix')
local session = require('dsh.session')
local ui = require('dsh.ui')

local api = vim.api
local M = {}

local REFRESH_MS = 50

--- By URI.
---@type table<string, dsh.ReviewFile>
local files = {}

--- The buffer in which each file's hunks are drawn.
---@type table<string, integer>
local drawn = {}

--- URIs whose hunks must be fetched again.
---@type table<string, true>
local outdated = {}

---@return dsh.ReviewFile[]
local function sorted_files()
  local sorted = {}
  for _, file in vim.spairs(files) do
    table.insert(sorted, file)
  end
  return sorted
end

---@return integer
function M.count()
  local count = 0
  for _, file in pairs(files) do
    count = count + #file.hunks
  end
  return count
end

--- The hunks that touch these lines, counted from 1.
---@param buf integer
---@param first integer
---@param last integer
---@return dsh.PlacedHunk[]
function M.in_lines(buf, first, last)
  return vim.tbl_filter(function(hunk)
    return hunk.first <= last and hunk.last >= first
  end, draw.placed(buf))
end

local function update_hint()
  local buf, line = api.nvim_get_current_buf(), vim.fn.line('.')
  if vim.list_contains(vim.tbl_values(drawn), buf) then
    local on_hunk = vim.fn.mode() == 'n' and M.in_lines(buf, line, line)[1]
    local window = vim.fn.getwininfo(api.nvim_get_current_win())[1]
    local width = math.max(window.width - window.textoff, 1)
    draw.hint(buf, on_hunk and line or nil, keys.hints(buf, width - vim.fn.virtcol('$') % width - 1))
  end
end

local refresh_soon ---@type fun()

---@param uri string
local function redraw(uri)
  local file, document = files[uri], documents.find(uri)
  if file and document and file.version and file.version ~= document.version then
    -- The ranges describe older text. The marks in the buffer have moved along meanwhile.
    outdated[uri] = true
    return refresh_soon()
  end
  local old = drawn[uri]
  drawn[uri] = file and document and document.buf
  if old and old ~= drawn[uri] and api.nvim_buf_is_valid(old) then
    draw.hunks(old, {})
    draw.hint(old)
    keys.unbind(old)
  end
  if drawn[uri] then
    draw.hunks(drawn[uri], file.hunks)
    keys.bind(drawn[uri])
  end
end

---@param listed dsh.ReviewFile[]
---@param uris? string[] The files that were asked for. Default: all.
local function accept(listed, uris)
  local changed = {}
  for _, uri in ipairs(uris or vim.tbl_keys(files)) do
    files[uri], changed[uri] = nil, true
  end
  for _, file in ipairs(listed) do
    files[file.uri], changed[file.uri] = #file.hunks > 0 and file or nil, true
  end
  vim.iter(pairs(changed)):each(redraw)
  update_hint()
  quickfix.update(sorted_files())
  events.emit('state')
  events.publish('DshHunks', { hunks = M.count() })
end

---@param uris? string[]
local function fetch(uris)
  local current = session.current
  if not current then
    return
  end
  connection.request('dsh/review/list', { sessionId = current.id, uris = uris }, function(list)
    -- A profile without review refuses, and then there is nothing to show.
    if session.current == current then
      accept(list and list.files or {}, uris)
    end
  end)
end

refresh_soon = events.batched(REFRESH_MS, function()
  local uris = vim.tbl_keys(outdated)
  outdated = {}
  documents.flush()
  fetch(uris)
end)

---@param file dsh.ReviewFile
---@param step integer 1 for its first hunk, -1 for its last.
local function enter_file(file, step)
  ui.open_file(vim.uri_to_fname(file.uri), file.hunks[step > 0 and 1 or #file.hunks].range.start.line + 1)
  redraw(file.uri)
end

--- Goes to the next or previous hunk, on through the files and around.
---@param step 1|-1
function M.jump(step)
  local buf, line, all = api.nvim_get_current_buf(), vim.fn.line('.'), sorted_files()
  local placed = vim.iter(draw.placed(buf))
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
    index = drawn[file.uri] == buf and position or index
  end
  enter_file(all[(index + step - 1) % #all + 1], step)
end

--- Lists every hunk in the quickfix window, and goes to the first.
function M.show()
  documents.flush()
  session.request('dsh/review/list', {}, function(list)
    accept(list.files)
    local all = sorted_files()
    if #all == 0 then
      return ui.notify('There is nothing to review.')
    end
    vim.cmd.stopinsert()
    quickfix.open(all)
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
    fetch()
  end)
end

---@param changed dsh.ReviewChanged
connection.notifications['dsh/review/changed'] = session.if_current(function(changed)
  for _, uri in ipairs(changed.uris) do
    outdated[uri] = true
  end
  refresh_soon()
end)

events.on('session', fetch)

local group = api.nvim_create_augroup('dsh.review', {})
api.nvim_create_autocmd({ 'CursorMoved', 'ModeChanged' }, { group = group, callback = update_hint })
api.nvim_create_autocmd('BufLeave', {
  group = group,
  callback = function(event)
    draw.hint(event.buf)
  end,
})
api.nvim_create_autocmd('BufUnload', {
  group = group,
  callback = function(event)
    keys.unbind(event.buf)
  end,
})
api.nvim_create_autocmd({ 'BufReadPost', 'BufNewFile' }, {
  group = group,
  callback = function()
    for uri in pairs(files) do
      outdated[uri] = true
      refresh_soon()
    end
  end,
})

return M
