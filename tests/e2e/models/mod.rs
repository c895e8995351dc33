//! Model adapters and their streams.
