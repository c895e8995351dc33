-- Start-up pays for this file alone: every module loads on first use.
if vim.g.loaded_dsh then
  return
end
vim.g.loaded_dsh = true

for name, options in pairs({
  Dsh = { nargs = '*', range = true, bang = true, desc = 'Toggle the chat, or send a prompt or a /command' },
  DshAttach = { nargs = '?', bang = true, complete = 'file', desc = 'Attach a file or image to the next prompt' },
  DshAnswer = { desc = 'Answer the pending approval or question' },
  DshCancel = { desc = 'Stop the agent' },
  DshReview = { nargs = '*', range = true, bang = true, desc = 'List, keep or reject the pending hunks' },
  DshLogin = { desc = 'Store an API key' },
  DshRestart = { desc = 'Restart the server' },
}) do
  if options.nargs == '*' then
    options.complete = function(...)
      return require('dsh.commands').complete[name](...)
    end
  end
  vim.api.nvim_create_user_command(name, function(arguments)
    if vim.fn.has('nvim-0.11') == 0 then
      return vim.notify('dsh needs Neovim 0.11 or later.', vim.log.levels.ERROR)
    end
    require('dsh.commands').run[name](arguments)
  end, options)
end

for _, map in ipairs({
  { 'n', 'toggle', '<Cmd>Dsh<CR>' },
  { 'x', 'attach', ':Dsh<CR>' },
  { 'n', 'attach', '<Cmd>DshAttach<CR>' },
  { 'n', 'answer', '<Cmd>DshAnswer<CR>' },
  { 'n', 'cancel', '<Cmd>DshCancel<CR>' },
  { 'n', 'review', '<Cmd>DshReview<CR>' },
  { 'n', 'next-hunk', '<Cmd>DshReview next<CR>' },
  { 'n', 'previous-hunk', '<Cmd>DshReview previous<CR>' },
  { 'n', 'keep', '<Cmd>DshReview keep<CR>' },
  { 'x', 'keep', ':DshReview keep<CR>' },
  { 'n', 'keep-file', '<Cmd>%DshReview keep<CR>' },
  { 'n', 'keep-all', '<Cmd>DshReview! keep<CR>' },
  { 'n', 'reject', '<Cmd>DshReview reject<CR>' },
  { 'x', 'reject', ':DshReview reject<CR>' },
  { 'n', 'reject-file', '<Cmd>%DshReview reject<CR>' },
  { 'n', 'reject-all', '<Cmd>DshReview! reject<CR>' },
  { 'n', 'comment', '<Cmd>DshReview comment<CR>' },
}) do
  vim.api.nvim_set_keymap(map[1], '<Plug>(dsh-' .. map[2] .. ')', map[3], { noremap = true, silent = true })
end
