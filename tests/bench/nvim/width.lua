--- Many buffers, hunks, bytes and steps, each at two sizes. Run by `run`, in the Neovim that is measured.
package.path = 'tests/nvim/?.lua;tests/bench/nvim/?.lua;' .. package.path
local Editor = require('support.editor')
local Model = require('support.model')
local report = require('watch').report

local KEYS = 40

--- Lines of which every fifth holds `old`.
---@param count integer
---@return string
local function slots(count)
  return table.concat(vim.tbl_map(function(slot)
    return ('slot %d old\na %d\nb %d\nc %d\nd %d\n'):format(slot, slot, slot, slot, slot)
  end, vim.fn.range(count)))
end

---@param editor test.Editor
local function type_lines(editor)
  report(editor, ('  then %d keys'):format(KEYS), function()
    editor:keys('ggjo')
    for key = 1, KEYS do
      editor:keys(key % 8 == 0 and '<CR>' or 'x')
      vim.wait(30)
    end
    editor:keys('<Esc>')
  end)
end

---@param editor test.Editor
---@param name string
---@param count integer
local function review(editor, name, count)
  report(editor, name, function()
    editor:turn({ Model.runs('sed -i s/old/new/ *.txt'), 'Done.' })
    editor:becomes("require('dsh').status().hunks", count)
  end)
  type_lines(editor)
  report(editor, '  then the list, and one hunk rejected', function()
    editor:keys(':DshReview<CR>')
    editor:sees('dsh review')
    editor:keys('\\r')
    editor:becomes("require('dsh').status().hunks", count - 1)
  end)
  report(editor, '  then all kept', function()
    editor:keys(':DshReview! keep<CR>')
    editor:becomes("require('dsh').status().hunks", 0)
  end)
end

--- Each takes 1 or 10, and returns its editor.
---@type table<string, fun(scale: integer): test.Editor>
local workloads = {}

function workloads.buffers(scale)
  local count, files = 50 * scale, {}
  for index = 1, count do
    files[index .. '.txt'] = slots(10)
  end
  local editor = Editor.start({ files = files })
  editor:lua("vim.cmd('silent args *.txt | silent argdo edit')")
  report(editor, ('%d open buffers, first prompt'):format(count), function()
    editor:turn({ 'Hello.' })
  end)
  type_lines(editor)
  editor:keys(':silent write<CR>')
  review(editor, ('a command makes %d hunks in them'):format(count * 10), count * 10)
  return editor
end

function workloads.hunks(scale)
  local count = 500 * scale
  local editor = Editor.start({ files = { ['a.txt'] = slots(count) }, open = 'a.txt' })
  review(editor, ('a command makes %d hunks in one buffer'):format(count), count)
  return editor
end

function workloads.write(scale)
  local editor = Editor.start({ files = { ['a.txt'] = '' }, open = 'a.txt' })
  local content = ('x'):rep(49):gsub('$', '\n'):rep(10000 * scale)
  editor:turn({ Model.reads('a.txt'), 'Read.' })
  local call = { name = 'write', arguments = { file_path = 'a.txt', content = content }, fragment = 64 }
  editor.model:script({ { calls = { call } } })
  report(editor, ('a streamed write of %.1f MB to a buffer'):format(#content / 1e6), function()
    editor:turn({ 'Done.' })
    editor:becomes("{ vim.fn.line('$'), require('dsh').status().hunks }", { 10000 * scale, 1 })
  end)
  type_lines(editor)
  return editor
end

function workloads.steps(scale)
  local count = 20 * scale
  local editor = Editor.start({ files = { ['a.txt'] = slots(count) }, open = 'a.txt' })
  editor:turn({ Model.reads('a.txt'), 'Read.' })
  editor.model:script(vim.tbl_map(function(slot)
    local old, new = ('slot %d old'):format(slot), ('slot %d new'):format(slot)
    return Model.edits('a.txt', old, new, { text = { 'Now **slot** ' .. slot } })
  end, vim.fn.range(count)))
  report(editor, ('%d steps, each with an edit'):format(count), function()
    editor:turn({ 'Done.' })
    editor:becomes("require('dsh').status().hunks", count)
  end)
  return editor
end

io.write(('Neovim %s\n'):format(vim.version()))
local ok, problem = pcall(function()
  for name, workload in vim.spairs(workloads) do
    for _, scale in ipairs((arg[1] or name) == name and { 1, 10 } or {}) do
      workload(scale):stop()
      table.remove(Editor.running)
    end
  end
end)
vim.iter(Editor.running):each(Editor.stop)
assert(ok, problem)
