--- What the user tells the agent: prompts, slash commands and a stop.
local attachments = require('dsh.attachments')
local conversation = require('dsh.conversation')
local documents = require('dsh.editor.documents')
local login = require('dsh.login')
local prompt = require('dsh.chat.prompt')
local review = require('dsh.review')
local session = require('dsh.session')
local ui = require('dsh.ui')
local window = require('dsh.chat.window')

local M = {}

---@type table<string, fun(action: dsh.ClientAction)>
local client_actions = {
  ['open-session'] = function(action)
    session.open(assert(action.sessionId))
  end,
  ['set-prompt'] = function(action)
    prompt.suggest(assert(action.text))
  end,
  ['show-review'] = function()
    review.show()
  end,
  ['open-file'] = function(action)
    vim.cmd.stopinsert()
    ui.open_file(vim.uri_to_fname(assert(action.uri)))
  end,
  ['open-url'] = function(action)
    local _, problem = vim.ui.open(assert(action.url))
    if problem then
      conversation.note('warning', 'No browser could be opened. Visit ' .. action.url)
    end
  end,
}

---@param result dsh.CommandResult
local function offer_choices(result)
  local items = vim.tbl_map(function(choice)
    local label = (choice.current and '● ' or '  ')
      .. choice.label
      .. (choice.description and ' · ' .. choice.description or '')
    return {
      label = ui.shorten(label, vim.o.columns - 8),
      run = function()
        M.command(choice.line)
      end,
    }
  end, result.choices)
  ui.menu(result.text ~= '' and result.text:match('[^\n]*') or 'Choose', items)
end

---@param line string
---@param on_failure? fun()
function M.command(line, on_failure)
  window.ensure_buffers()
  documents.flush()
  ---@param result dsh.CommandResult
  session.request('dsh/command/run', { line = line }, function(result)
    if result.choices then
      return offer_choices(result)
    end
    local actions = result.actions or {}
    if not (actions[1] and actions[1].type == 'show-review') then
      window.show()
      window.follow()
    end
    for _, action in ipairs(actions) do
      if client_actions[action.type] then
        client_actions[action.type](action)
      end
    end
  end, on_failure)
end

--- Returns what was not sent, or has left the queue, to the prompt buffer.
---@param unsent dsh.Discarded
local function give_back(unsent)
  local texts = {}
  for _, block in ipairs(unsent.content) do
    if block.type == 'text' then
      table.insert(texts, block.text)
    else
      attachments.add(attachments.of_block(block))
    end
  end
  if texts[1] then
    prompt.give_back(table.concat(texts, '\n'))
  end
end

--- Sends a prompt with these attachments. If that fails, all of it returns to the prompt buffer.
---@param text string
---@param mode dsh.SendMode
---@param attached dsh.Attached[]
function M.send(text, mode, attached)
  local content = text ~= '' and { { type = 'text', text = text } } or {}
  for _, item in ipairs(attached) do
    table.insert(content, item.block)
  end
  window.show()
  window.follow()
  documents.flush()
  session.request('dsh/agent/send', { content = content, mode = mode }, nil, function()
    give_back({ content = content })
  end)
end

--- Runs `text` if it is a slash command, and sends it otherwise. `/usr/bin is full` is a prompt.
---@param text string
---@param mode dsh.SendMode
function M.submit(text, mode)
  local trimmed = vim.trim(text)
  if (trimmed .. ' '):find('^/[%w_:.-]+%s') then
    M.command(trimmed, function()
      window.show()
      prompt.give_back(trimmed)
    end)
  elseif trimmed ~= '' or #attachments.list > 0 then
    M.send(trimmed ~= '' and text or '', mode, attachments.take())
  end
end

--- Stops the turn. The server drops the queue, so its prompts return to the prompt buffer.
function M.cancel()
  if session.current and session.current.live then
    session.request('dsh/agent/cancel', {}, give_back)
  end
end

--- Takes a prompt out of the queue, and back into the prompt buffer.
---@param queued dsh.Queued
function M.unqueue(queued)
  session.request('dsh/agent/discard', { messageId = queued.messageId }, function(discarded)
    give_back(discarded)
    window.focus()
  end)
end

function M.choose_setting()
  local items = vim.tbl_map(function(control)
    return {
      label = control.label .. ': ' .. control.value,
      run = function()
        M.command(control.line)
      end,
    }
  end, session.current and session.current.state.controls or {})
  ui.menu('Setting', items)
end

--- Asks for a key, then offers again the prompt that failed for lack of it.
function M.login()
  window.ensure_buffers()
  local refused = vim.iter(conversation.entries):rfind(function(entry)
    return entry.node.kind == 'assistant' or (entry.node.kind == 'notice' and login.would_help(entry.node.data))
  end)
  login.start(function()
    if refused and refused.node.kind == 'notice' then
      prompt.suggest(vim.iter(conversation.prompts()):last() or '')
    end
  end)
end

return M
