//! Stored sessions, compaction and telemetry.
