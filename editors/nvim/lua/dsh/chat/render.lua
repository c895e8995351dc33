--- One renderer for each node kind. Any other kind is shown by its Markdown text.
local Block = require('dsh.chat.block')
local attachments = require('dsh.attachments')
local login = require('dsh.login')
local ui = require('dsh.ui')

local M = {}

--- How much of a running tool's output, or of reasoning in progress, shows.
local LIVE_ROWS = 4
--- Diffs and failures up to this long are not folded.
local OPEN_ROWS = 16
local INDENT = '  '

--- The chat's width. A diff that would wrap is hard to read, so it starts folded.
M.width = 80

local tool_marks = {
  pending = { '… ', 'DshMuted' },
  running = { '● ', 'DshRunning' },
  done = { '✓ ', 'DshSuccess' },
  failed = { '✗ ', 'DshError' },
}
local outcomes = {
  ['allowed-once'] = { '✓ Allowed: ', 'DshSuccess' },
  ['allowed-always'] = { '✓ Always allowed: ', 'DshSuccess' },
  rejected = { '✗ Denied: ', 'DshError' },
  cancelled = { '✗ Cancelled: ', 'DshMuted' },
  unavailable = { '✗ Unanswered: ', 'DshMuted' },
}
local levels = { info = 'DshMuted', warning = 'DshWarning', error = 'DshError' }
local diff_groups = { ['+'] = 'DshAddedSign', ['-'] = 'DshRemovedSign' }

---@param lines string[]
---@return string[]
local function live_tail(lines)
  return vim.list_slice(lines, math.max(#lines - LIVE_ROWS + 1, 1))
end

--- Adds the changed lines, with one line of context around them.
---@param block dsh.ChatBlock
---@param diff string[]
---@param path? string
local function add_diff(block, diff, path)
  local function is_change(index)
    return (diff[index] or ''):find('^[+-]') ~= nil
  end
  local line, last_shown = 1, nil
  for index, text in ipairs(diff) do
    local start = text:match('^@@ %S+ %+(%d+)')
    line = tonumber(start) or line
    if not start and (is_change(index - 1) or is_change(index) or is_change(index + 1)) then
      if last_shown and last_shown < index - 1 then
        block:row({ { INDENT .. '⋮', 'DshMuted' } })
      end
      block:row(
        { { INDENT .. text, diff_groups[text:sub(1, 1)] or 'DshMuted' } },
        path and { path = path, line = line }
      )
      last_shown = index
    end
    line = line + (text:find('^[+ ]') and 1 or 0)
  end
end

--- A heading with muted text folded under it.
---@param block dsh.ChatBlock
---@param heading string
---@param lines string[]
local function add_folded(block, heading, lines)
  block.fold = block:row({ { ('▸ %s · %s'):format(heading, ui.count(#lines, 'line')), 'DshMuted' } })
  block:rows(lines, INDENT, 'DshMuted')
end

---@param data dsh.ToolNode
---@param output string[]
---@param diff string[]
---@return dsh.Piece[]
local function tool_summary(data, output, diff)
  if #diff > 0 then
    local counts = { ['+'] = 0, ['-'] = 0 }
    for _, line in ipairs(diff) do
      counts[line:sub(1, 1)] = (counts[line:sub(1, 1)] or 0) + 1
    end
    return { { ' +' .. counts['+'], 'DshAddedSign' }, { ' -' .. counts['-'], 'DshRemovedSign' } }
  elseif (data.exitCode or 0) ~= 0 then
    return { { ' · exit ' .. data.exitCode, 'DshError' } }
  end
  return data.status == 'done' and #output > 0 and { { ' · ' .. ui.count(#output, 'line'), 'DshMuted' } } or {}
end

---@type table<string, fun(block: dsh.ChatBlock, text: string, data: any)>
local renderers = {}

---@param data dsh.UserNode
function renderers.user(block, text, data)
  for index, line in ipairs(Block.split(text)) do
    block:row({ { index == 1 and '❯ ' or INDENT, 'DshKey' }, { line, 'DshUser' } })
  end
  for _, attachment in ipairs(data.attachments) do
    local target =
      { path = vim.uri_to_fname(attachment.uri), line = attachment.range and attachment.range.start.line + 1 }
    block:row({ { INDENT .. '+ ' .. attachments.label(attachment), 'DshMuted' } }, target)
  end
  for _, image in ipairs(data.images) do
    block:row({ { INDENT .. '+ ' .. image.mimeType, 'DshMuted' } })
  end
end

---@param data dsh.ReasoningNode
function renderers.reasoning(block, text, data)
  if not data.streaming then
    return add_folded(block, 'Thought', Block.split(text))
  end
  block:row({ { '● Thinking', 'DshMuted' } })
  block:rows(live_tail(Block.split(text:sub(-2000))), INDENT, 'DshMuted')
end

---@param data dsh.ContextNode
function renderers.context(block, text, data)
  add_folded(block, 'Context: ' .. data.plugin, Block.split(text))
end

---@param data dsh.ToolNode
function renderers.tool(block, text, data)
  local title, output, diff = Block.split(data.title), Block.split(text), Block.split(data.diff or '')
  local heading =
    { tool_marks[data.status], { data.name, 'DshTool' }, { ' ' .. (title[1] or '') .. (title[2] and ' …' or '') } }
  vim.list_extend(heading, tool_summary(data, output, diff))
  local row = block:row(heading, data.path and { path = data.path, line = data.line })
  if data.status == 'pending' or data.status == 'running' then
    return block:rows(live_tail(output), INDENT, 'DshMuted')
  end
  block:rows(vim.list_slice(title, 2), INDENT)
  add_diff(block, diff, data.path)
  local failed = data.status == 'failed' or (data.exitCode or 0) ~= 0
  -- Beside a diff, the output only tells the model that the edit was made.
  block:rows((failed or #diff == 0) and output or {}, INDENT, 'DshMuted')
  local fits = vim.iter(block.lines):skip(row):all(function(line)
    return #line <= M.width
  end)
  local open = (failed or (#diff > 0 and fits)) and #block.lines - row <= OPEN_ROWS
  block.fold = not open and row or nil
end

---@param data dsh.ApprovalNode
function renderers.approval(block, _, data)
  local row = block:row({
    outcomes[data.outcome] or { '? ', 'DshWarning' },
    { data.title, not data.outcome and 'DshWarning' or nil },
  })
  block.fold = data.outcome and row
  block:rows(Block.split(data.reason or ''), INDENT, 'DshMuted')
  for index, line in ipairs(Block.split(data.command or '')) do
    block:row({ { INDENT .. (index == 1 and '$ ' or INDENT), 'DshMuted' }, { line } })
  end
  if data.path then
    block:row({ { INDENT .. ui.display_path(data.path) } }, { path = data.path })
  end
  add_diff(block, Block.split(data.diff or ''), data.path)
  block:rows(Block.split(data.comment or ''), INDENT .. '❯ ', 'DshUser')
  if not data.outcome then
    block:row({
      { INDENT .. ui.key_hints({ 'allow', 'allow' }, { 'deny', 'deny' }), 'DshKey' },
      { '  or :DshAnswer', 'DshMuted' },
    })
    if data.rule then
      block:row({ { INDENT .. ui.key_hints({ 'allow_always', 'always allow ' }), 'DshKey' }, { data.rule } })
    end
  end
end

---@param data dsh.QuestionNode
function renderers.question(block, _, data)
  for index, question in ipairs(data.questions) do
    block:row({ { '? ' .. question.question, not data.answers and 'DshWarning' or nil } })
    local answer = data.answers and data.answers[index]
    if answer then
      local parts = vim.list_extend(vim.list_slice(answer.selected or {}), { answer.custom })
      block:row({ { INDENT .. '❯ ' .. table.concat(parts, ', '), 'DshUser' } })
    elseif data.answers then
      block:row({ { INDENT .. 'Dismissed', 'DshMuted' } })
    end
    for _, option in ipairs(not data.answers and question.options or {}) do
      block:row({
        { INDENT .. '○ ' .. option.label },
        { option.description and ' · ' .. option.description or '', 'DshMuted' },
      })
    end
  end
  if not data.answers then
    block:row({
      { INDENT .. ui.key_hints({ 'allow', 'answer' }, { 'deny', 'dismiss' }), 'DshKey' },
      { '  or :DshAnswer', 'DshMuted' },
    })
  end
end

---@param data dsh.NoticeNode
function renderers.notice(block, text, data)
  block:rows(Block.split(text), '', levels[data.level])
  block.markdown = block.gap and 2 or 1
  if login.would_help(data) then
    block:row({ { ':DshLogin asks for the key and stores it.', 'DshKey' } }, { action = 'login' })
  end
end

---@param data dsh.CommandNode
function renderers.command(block, text, data)
  block:row({
    { '❯ ', 'DshKey' },
    { data.line, data.ok == false and 'DshError' or 'DshUser' },
    { data.ok == nil and ' …' or '', 'DshMuted' },
  })
  block:add_markdown(text)
end

---@param node dsh.Node
---@return boolean
function M.is_compact(node)
  return node.kind == 'tool'
    or node.kind == 'reasoning'
    or node.kind == 'context'
    or (node.kind == 'approval' and node.data.outcome ~= nil)
end

---@param node dsh.Node
---@param gap boolean Whether a blank line comes first.
---@return dsh.ChatBlock
function M.node(node, gap)
  local block = Block.new(gap)
  if renderers[node.kind] then
    renderers[node.kind](block, node.text, node.data)
  else
    block:add_markdown(node.text)
  end
  if gap and #block.lines == 1 then
    block.lines = {}
  end
  block.fold = block.fold ~= #block.lines and block.fold or nil
  return block
end

--- What stands above the oldest node.
---@param has_more boolean
---@return dsh.ChatBlock
function M.head(has_more)
  local block = Block.new()
  if has_more then
    block:row({ { '↑ Older messages', 'DshMuted' } }, { action = 'older' })
  end
  return block
end

--- What stands below the newest node. It always has a row, on which the cursor follows the stream.
---@param status? dsh.Status
---@param queue dsh.Queued[]
---@param is_empty boolean
---@return dsh.ChatBlock
function M.foot(status, queue, is_empty)
  local block = Block.new(#queue > 0)
  for _, queued in ipairs(queue) do
    local label = queued.mode == 'steer' and '↳ steering: ' or '↳ queued: '
    block:row({ { label .. ui.shorten(queued.text, 200), 'DshMuted' } }, { action = 'unqueue', queued = queued })
  end
  if is_empty then
    block:rows(
      { '/help lists the commands.', '@ mentions a file.', ui.key_hints({ 'help', 'lists the keys.' }) },
      '',
      'DshMuted'
    )
  end
  if status and status.status == 'idle' and status.hunks > 0 then
    block:row({})
    block:row(
      { { ui.count(status.hunks, 'hunk') .. ' to review: ', 'DshMuted' }, { '/review', 'DshKey' } },
      { action = 'review' }
    )
  else
    block:row({})
  end
  return block
end

return M
