--- The nodes of the open session, as the server folded them.
local events = require('dsh.events')

local M = {}

--- A node, and what the transcript notes about it.
---@class dsh.Entry
---@field node dsh.Node
---@field appended? string[] Streamed text that `node.text` lacks so far.
---@field stale? boolean Changed since it was drawn.
---@field removed? boolean
---@field block? dsh.ChatBlock As it stands in the buffer.
---@field row? integer Its first row there, from 0.

---@type dsh.Entry[]
M.entries = {}

--- Whether the server has older nodes.
M.has_more = false

---@type table<string, dsh.Entry>
local by_id = {}

--- Approvals and questions that wait for the user, oldest first.
---@type dsh.Entry[]
local pending = {}

local notes = 0

---@param node dsh.Node
---@return boolean
function M.is_pending(node)
  return (node.kind == 'approval' and not node.data.outcome) or (node.kind == 'question' and not node.data.answers)
end

---@return dsh.Node?
function M.newest_pending()
  return pending[1] and pending[#pending].node
end

---@param entry dsh.Entry
local function track_pending(entry)
  local was, is = vim.list_contains(pending, entry), not entry.removed and M.is_pending(entry.node)
  if is and not was then
    table.insert(pending, entry)
    local data = entry.node.data
    events.emit('attention', ':DshAnswer · ' .. (data.title or data.questions[1].question))
    events.publish('DshAsk', { node = entry.node })
  elseif was and not is then
    pending = vim.tbl_filter(function(other)
      return other ~= entry
    end, pending)
  end
  if was ~= is then
    events.emit('state')
  end
end

---@param node dsh.Node
---@param position? integer Where a new node goes. Default: the end.
local function upsert(node, position)
  local entry = by_id[node.id]
  if not entry then
    entry = { node = node }
    by_id[node.id] = entry
    table.insert(M.entries, position or #M.entries + 1, entry)
  end
  entry.node, entry.appended, entry.stale = node, nil, true
  track_pending(entry)
end

---@param ops dsh.ViewOp[]
function M.apply(ops)
  local any_removed = false
  for _, op in ipairs(ops) do
    local entry = by_id[op.id]
    if op.op == 'upsert' then
      upsert(op.node)
    elseif entry and op.op == 'append' then
      entry.appended, entry.stale = entry.appended or {}, true
      table.insert(entry.appended, op.text)
    elseif entry and op.op == 'remove' then
      by_id[op.id], entry.removed, any_removed = nil, true, true
      track_pending(entry)
    end
  end
  if any_removed then
    M.entries = vim.tbl_filter(function(entry)
      return not entry.removed
    end, M.entries)
  end
  events.emit('nodes')
end

--- The entry's node with all its streamed text. Joining once per frame keeps a delta's cost constant.
---@param entry dsh.Entry
---@return dsh.Node
function M.settled(entry)
  if entry.appended then
    entry.node.text, entry.appended = entry.node.text .. table.concat(entry.appended), nil
  end
  return entry.node
end

--- Adds a page before the oldest node.
---@param page dsh.NodePage|dsh.OpenedSession
function M.prepend(page)
  local position = 1
  for _, node in ipairs(page.nodes) do
    if not by_id[node.id] then
      upsert(node, position)
      position = position + 1
    end
  end
  M.has_more = page.hasMore
  events.emit('nodes')
end

---@param page dsh.NodePage|dsh.OpenedSession
function M.reset(page)
  for _, entry in ipairs(M.entries) do
    entry.removed = true
  end
  M.entries, by_id, pending = {}, {}, {}
  M.prepend(page)
end

--- Adds a notice of the client's own, which no log holds.
---@param level dsh.Level
---@param text string Markdown.
function M.note(level, text)
  local last = M.entries[#M.entries]
  if not (last and last.node.text == text) then
    notes = notes + 1
    upsert({ id = 'nvim:' .. notes, kind = 'notice', text = text, data = { level = level } })
    events.emit('nodes')
  end
  events.emit('attention', text)
end

--- The texts of the user's prompts, oldest first.
---@return string[]
function M.prompts()
  return vim
    .iter(M.entries)
    :map(function(entry)
      return entry.node.kind == 'user' and entry.node.text or nil
    end)
    :totable()
end

return M
