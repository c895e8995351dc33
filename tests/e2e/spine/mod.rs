//! Composition, the wire, the loop and the front doors.

mod commands;
mod composition;
mod extension_points;
mod one_shot;
mod reference;
mod subscriptions;
mod tool_calls;
mod turns;
mod wire;
