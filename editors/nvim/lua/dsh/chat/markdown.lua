--- Highlights Markdown with Tree-sitter, a few paragraphs at a time.
---
--- Parsing the whole chat would cost more with every line, and an open fence in one message would
--- spill into the next. A chunk is parsed only when it is on screen, and again only if it changed.
local M = {}

local MAX_ROWS = 60
--- A longer chunk shows plain, since parsing it would be felt.
local MAX_BYTES = 10000

---@class dsh.MarkdownChunk
---@field first integer
---@field last integer
---@field fence? string The line that opened the code block in which this chunk starts.
---@field marks? table<integer, dsh.MarkdownMark[]> By row of the parsed text, from 0.

---@alias dsh.MarkdownMark { from: integer, to: integer?, group: string, conceal: string? }

local task_marks = { ['markup.list.checked'] = '✓', ['markup.list.unchecked'] = '○' }

--- Parsed chunks by their text, so that a redrawn block finds them again.
---@type table<string, table<integer, dsh.MarkdownMark[]>>
local parsed = setmetatable({}, { __mode = 'v' })

---@param lines string[]
---@param first integer
---@return dsh.MarkdownChunk[]
local function split(lines, first)
  local chunk = { first = first, last = first }
  local chunks, fence, closer = { chunk }, nil, ''
  for row = first, #lines do
    local line = lines[row]
    if row - chunk.first >= MAX_ROWS or (not fence and row > first and lines[row - 1] == '' and line:find('^%S')) then
      chunk = { first = row, last = row, fence = fence }
      table.insert(chunks, chunk)
    end
    chunk.last = row
    local marker = line:match('^%s*(```+)[^`]*$') or line:match('^%s*(~~~+)')
    if marker and not fence then
      fence, closer = vim.trim(line), marker
    elseif marker and vim.startswith(marker, closer) and vim.trim(line) == marker then
      fence = nil
    end
  end
  return chunks
end

---@param source string
---@return table<integer, dsh.MarkdownMark[]>
local function parse(source)
  local marks = {}
  local parser = vim.treesitter.get_string_parser(source, 'markdown')
  parser:parse(true)
  parser:for_each_tree(function(tree, language_tree)
    local language = language_tree:lang()
    local query = vim.treesitter.query.get(language, 'highlights')
    if not query then
      return
    end
    for id, node, metadata in query:iter_captures(tree:root(), source) do
      local name = query.captures[id]
      local first, from, last, to = node:range()
      -- Fences stay visible, since nothing else marks a code block; so does code in any language.
      local hides = language == 'markdown_inline' and (metadata.conceal or vim.tbl_get(metadata, id, 'conceal'))
      -- A task's mark stands in for its bullet too.
      from = task_marks[name] and math.max(from - 2, 0) or from
      if not name:find('^_') and not name:find('spell$') then
        for row = first, to == 0 and last - 1 or last do
          marks[row] = marks[row] or {}
          table.insert(marks[row], {
            from = row == first and from or 0,
            to = row == last and to or nil,
            group = ('@%s.%s'):format(name, language),
            conceal = task_marks[name] or hides or nil,
          })
        end
      end
    end
  end)
  return marks
end

--- The marks of one row of a block.
---@param block dsh.ChatBlock
---@param row integer
---@return dsh.MarkdownMark[]
function M.marks(block, row)
  if not block.markdown or row < block.markdown then
    return {}
  end
  block.chunks = block.chunks or split(block.lines, block.markdown)
  local index = #block.chunks
  while block.chunks[index].first > row do
    index = index - 1
  end
  local chunk = block.chunks[index]
  if not chunk.marks then
    local source = (chunk.fence and chunk.fence .. '\n' or '')
      .. table.concat(block.lines, '\n', chunk.first, chunk.last)
      .. '\n'
    -- Without the Markdown parser, or with a broken query, the text shows plain.
    local ok, marks = pcall(function()
      return parsed[source] or #source <= MAX_BYTES and parse(source)
    end)
    chunk.marks = ok and marks or {}
    parsed[source] = chunk.marks
  end
  return chunk.marks[row - chunk.first + (chunk.fence and 1 or 0)] or {}
end

return M
