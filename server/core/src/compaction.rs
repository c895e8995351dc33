//! Compaction, token estimates and titles.
