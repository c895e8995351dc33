//! `ctx.credentials`: keys by name. Configuration holds only the names.

use std::path::PathBuf;

use anyhow::Result;
use dsh_kernel::Service;

pub trait Credentials: Send + Sync + 'static {
    /// The trimmed key, from the environment or else the credentials file. Look it up per request.
    fn get(&self, name: &str) -> Result<Option<String>>;

    fn set(&self, name: &str, value: &str) -> Result<()>;

    /// Deletes a stored key, and says whether there was one.
    fn remove(&self, name: &str) -> Result<bool>;

    /// The variables that hold keys, which no child process may inherit: those asked for so far,
    /// those in the file, and those that end in `_API_KEY`.
    fn names(&self) -> Vec<String>;

    /// `text` with every known key replaced by a marker.
    fn redact(&self, text: &str) -> String;

    /// The file that [`Self::set`] writes.
    fn path(&self) -> PathBuf;
}

impl Service for dyn Credentials {
    const KEY: &'static str = "credentials";
}
