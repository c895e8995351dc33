//! `ctx.credentials`: keys by name. Configuration holds only the names.

use anyhow::Result;
use dsh_kernel::Service;

pub trait Credentials: Send + Sync + 'static {
    /// The trimmed key, from the environment or else the credentials file. Look it up per request.
    fn get(&self, name: &str) -> Result<Option<String>>;

    fn set(&self, name: &str, value: &str) -> Result<()>;

    /// `text` with every known key replaced by a marker.
    fn redact(&self, text: &str) -> String;
}

impl Service for dyn Credentials {
    const KEY: &'static str = "credentials";
}
