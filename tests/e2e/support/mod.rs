//! What scenarios are made of: `use crate::support::*`.

mod client;
mod editor;
mod in_process;
mod scene;
mod tool_calls;

pub use anyhow::{Context as _, Result};
pub use client::{Client, eventually};
pub use dsh_test_model::{
    Fault, ModelRequest, Reply, ScriptedModel, calls, refuses, says, streams,
};
pub use editor::{Kind, TestEditor};
pub use scene::{Outcome, Scene};
pub use serde_json::{Value, json};
pub use tool_calls::{bash, edit, glob, grep, read, write};

/// Like `assert!(text.contains(part))`, but shows the text.
#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "expected {part:?} in:\n{}", text.as_ref());
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(!text.as_ref().contains(part), "did not expect {part:?} in:\n{}", text.as_ref());
}

/// Installs a program through `tests/provide`, and returns its folder.
pub async fn provide(arguments: &[&str]) -> Result<std::path::PathBuf> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/provide");
    let output = tokio::process::Command::new(script).args(arguments).output().await?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}
