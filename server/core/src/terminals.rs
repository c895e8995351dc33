//! `ctx.terminals`.
