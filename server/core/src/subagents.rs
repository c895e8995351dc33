//! `ctx.subagents`.
