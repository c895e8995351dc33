//! `ctx.telemetry`.
