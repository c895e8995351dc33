//! Review and rewind.
