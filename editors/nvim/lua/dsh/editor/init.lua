--- Everything that the server may ask of the editor.
local buffers = require('dsh.editor.buffers')
local connection = require('dsh.connection')
local diagnostics = require('dsh.editor.diagnostics')
local languages = require('dsh.editor.languages')

connection.requests['dsh/buffer/edit'] = buffers.edit
connection.requests['dsh/buffer/save'] = buffers.save
connection.requests['dsh/buffer/reload'] = buffers.reload
connection.requests['dsh/editor/diagnostics'] = diagnostics.serve
connection.requests['dsh/editor/lsp'] = languages.serve

vim.iter(vim.lsp.get_clients()):each(diagnostics.watch)
vim.api.nvim_create_autocmd('LspAttach', {
  group = vim.api.nvim_create_augroup('dsh.diagnostics', {}),
  callback = function(event)
    diagnostics.watch(assert(vim.lsp.get_client_by_id(event.data.client_id)))
  end,
})
