//! Processes: `ctx.subprocess` starts them in an execution world, confined by `ctx.sandbox`.
