--- The client's copy of the server's list of pending hunks.
local connection = require('dsh.connection')
local documents = require('dsh.editor.documents')
local events = require('dsh.events')
local session = require('dsh.session')

local M = {}

--- Hunks move with every keystroke. A fetch is followed by a rest of a few times its length, so
--- that typing keeps the upper hand.
local MIN_REST_MS, MAX_REST_MS, REST_FACTOR = 50, 1000, 3

--- By path.
---@type table<string, dsh.ReviewFile>
local files = {}

--- URIs whose hunks must be fetched again.
---@type table<string, true>
local outdated = {}

local fetching, rested_at = false, 0

---@return dsh.ReviewFile[]
function M.sorted()
  local sorted = {}
  for _, file in vim.spairs(files) do
    table.insert(sorted, file)
  end
  return sorted
end

---@return integer
function M.hunk_count()
  local count = 0
  for _, file in pairs(files) do
    count = count + #file.hunks
  end
  return count
end

---@param document? dsh.Document
---@return dsh.ReviewFile?
function M.of(document)
  return document and (files[document.name] or files[document.real_path])
end

---@param listed dsh.ReviewFile[]
---@param uris? string[] The files that were asked for. Default: all.
function M.accept(listed, uris)
  files = uris and files or {}
  for _, uri in ipairs(uris or {}) do
    files[vim.uri_to_fname(uri)] = nil
  end
  for _, file in ipairs(listed) do
    files[vim.uri_to_fname(file.uri)] = #file.hunks > 0 and file or nil
  end
  events.emit('hunks')
  events.emit('state')
  events.publish('DshHunks', { hunks = M.hunk_count() })
end

---@param uris? string[]
---@param done fun()
local function fetch(uris, done)
  local current = session.current
  if not current then
    return done()
  end
  documents.flush()
  connection.request('dsh/review/list', { sessionId = current.id, uris = uris }, function(list)
    done()
    -- A profile without review refuses, and then there is nothing to show.
    if session.current == current then
      M.accept(list and list.files or {}, uris)
    end
  end)
end

--- Fetches the hunks of these files again, soon.
---@param uris string[]
function M.refresh(uris)
  for _, uri in ipairs(uris) do
    outdated[uri] = true
  end
  if fetching or not next(outdated) then
    return
  end
  fetching = true
  vim.defer_fn(function()
    local wanted, started = vim.tbl_keys(outdated), vim.uv.now()
    outdated = {}
    fetch(
      wanted,
      vim.schedule_wrap(function()
        vim.uv.update_time()
        fetching, rested_at = false, vim.uv.now() + math.min((vim.uv.now() - started) * REST_FACTOR, MAX_REST_MS)
        M.refresh({})
      end)
    )
  end, math.max(rested_at - vim.uv.now(), MIN_REST_MS))
end

---@param changed dsh.ReviewChanged
connection.notifications['dsh/review/changed'] = session.if_current(function(changed)
  M.refresh(changed.uris)
end)

events.on('session', function()
  fetch(nil, function() end)
end)

return M
