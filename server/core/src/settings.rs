//! `ctx.settings`.
