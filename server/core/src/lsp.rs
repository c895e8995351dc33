//! `ctx.lsp`.
