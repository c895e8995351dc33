use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Context, Service, event};
use dsh_protocol::session::Capabilities;
use serde_json::Value;

/// The connection whose buffers are laid over the disk.
#[async_trait]
pub trait Editor: Send + Sync + 'static {
    fn capabilities(&self) -> &Capabilities;

    async fn request(&self, method: &str, params: Value) -> Result<Value>;
}

pub trait Documents: Send + Sync + 'static {
    /// Makes `editor` the owner of buffers for as long as `ctx` lives. There is one at a time.
    fn attach(&self, ctx: &Context, editor: Arc<dyn Editor>) -> Result<()>;
}

impl Service for dyn Documents {
    const KEY: &'static str = "documents";
}

/// The text of an open buffer changed, or it was opened or closed. Sent at every keystroke.
pub struct DocumentChanged {
    pub path: PathBuf,
}
event!(DocumentChanged, "documents/changed", Emit);
