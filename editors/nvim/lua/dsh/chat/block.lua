--- The lines that one node takes in the chat, and how they look and behave.

---@alias dsh.Piece [string, string?] Text and its highlight group.
---@alias dsh.Span [integer, integer, string] Start byte, end byte and highlight group.

--- What a row leads to.
---@class dsh.Target
---@field path? string
---@field line? integer
---@field action? 'older'|'login'|'review'|'unqueue'
---@field queued? dsh.Queued

--- Rows count from 1 within the block.
---@class dsh.ChatBlock
---@field lines string[]
---@field spans table<integer, dsh.Span[]>
---@field targets table<integer, dsh.Target>
---@field fold? integer The row from which the rest is folded.
---@field markdown? integer The row from which the rest is Markdown.
---@field chunks? dsh.MarkdownChunk[]
---@field gap? boolean Starts with a blank line.
local Block = {}
Block.__index = Block

---@param gap? boolean
---@return dsh.ChatBlock
function Block.new(gap)
  return setmetatable({ lines = gap and { '' } or {}, spans = {}, targets = {}, gap = gap }, Block)
end

--- The lines of `text`, without blank ones at the end.
---@param text string
---@return string[]
function Block.split(text)
  local lines = {}
  for line in (text .. '\n'):gmatch('([^\n]*)\n') do
    lines[#lines + 1] = line:byte(-1) == 13 and line:sub(1, -2) or line
  end
  while lines[#lines] == '' do
    lines[#lines] = nil
  end
  return lines
end

--- Adds one row, and returns its number.
---@param pieces dsh.Piece[]
---@param target? dsh.Target
---@return integer
function Block:row(pieces, target)
  local line, spans = '', {}
  for _, piece in ipairs(pieces) do
    local start = #line
    line = line .. piece[1]:gsub('\n', ' ')
    spans[#spans + 1] = piece[2] and { start, #line, piece[2] }
  end
  local row = #self.lines + 1
  self.lines[row], self.spans[row], self.targets[row] = line, spans, target
  return row
end

--- Adds a row for each line.
---@param lines string[]
---@param prefix string
---@param group? string
function Block:rows(lines, prefix, group)
  for _, line in ipairs(lines) do
    self:row({ { prefix .. line, group } })
  end
end

--- Ends the block with Markdown.
---@param text string
function Block:add_markdown(text)
  self.markdown = #self.lines + 1
  vim.list_extend(self.lines, Block.split(text))
end

return Block
