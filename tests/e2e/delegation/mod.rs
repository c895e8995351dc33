//! Presets and subagents.
