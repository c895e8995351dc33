//! Permission presets, secret paths and workspace trust.
