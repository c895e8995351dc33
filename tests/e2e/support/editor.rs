//! An editor with buffers.

pub struct TestEditor;
