//! Commands, the sandbox and approvals.
