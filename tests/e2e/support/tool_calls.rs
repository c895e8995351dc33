//! Replies in which the model calls an everyday tool.

use super::{Reply, calls, json};

pub fn read(path: &str) -> Reply {
    calls("read", json!({"file_path": path}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Reply {
    calls("edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

pub fn write(path: &str, content: &str) -> Reply {
    calls("write", json!({"file_path": path, "content": content}))
}

pub fn grep(pattern: &str) -> Reply {
    calls("grep", json!({"pattern": pattern}))
}

pub fn glob(pattern: &str) -> Reply {
    calls("glob", json!({"pattern": pattern}))
}

pub fn bash(command: &str) -> Reply {
    calls("bash", json!({"command": command}))
}
