//! `ctx.goals`.
