//! The file tools over a disk of the test's own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::bail;
use async_trait::async_trait;
use dsh_core::files::{
    Disk, FileKind, FolderEntry, GlobQuery, Globbed, GrepQuery, Grepped, Stat, WriteOptions,
};
use dsh_core::session::message;
use dsh_kernel::{Context, NoConfig, Plugin, plugins};
use dsh_protocol::message::{Block, Source};
use parking_lot::Mutex;

use super::*;

/// Holds one file, `note.txt`, in every folder.
struct MemoryDisk(Mutex<Vec<u8>>);

impl Plugin for MemoryDisk {
    const NAME: &'static str = "memory-disk";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide::<dyn Disk>(Arc::new(Self(Mutex::new(b"in memory\n".into()))))?)
    }
}

#[async_trait]
impl Disk for MemoryDisk {
    fn is_local(&self) -> bool {
        false
    }

    async fn canonicalize(&self, path: &Path) -> Result<PathBuf> {
        Ok(path.to_owned())
    }

    async fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        let kind = if path.ends_with("note.txt") { FileKind::File } else { FileKind::Folder };
        Ok(Some(Stat { kind, size: self.0.lock().len() as u64, mode: 0o644, stamp: 0 }))
    }

    async fn read(&self, _: &Path, offset: u64, limit: u64) -> Result<Vec<u8>> {
        Ok(self.0.lock().iter().skip(offset as usize).take(limit as usize).copied().collect())
    }

    async fn write(&self, _: &Path, bytes: Vec<u8>, _: WriteOptions) -> Result<bool> {
        *self.0.lock() = bytes;
        Ok(true)
    }

    async fn remove(&self, _: &Path) -> Result<()> {
        bail!("the note stays")
    }

    async fn list(&self, _: &Path) -> Result<Vec<FolderEntry>> {
        Ok(Vec::new())
    }

    async fn glob(&self, _: GlobQuery) -> Result<Globbed> {
        Ok(Globbed::default())
    }

    async fn grep(&self, _: GrepQuery) -> Result<Grepped> {
        Ok(Grepped::default())
    }
}

#[tokio::test]
async fn a_patch_alone_replaces_the_filesystem_provider() -> Result<()> {
    let script =
        [read("note.txt"), edit("note.txt", "in", "still in"), read("note.txt"), says("Done.")];
    let scene = Scene::new(script).await?.file("note.txt", "on disk\n");
    let (app, agent) = scene.boot("- {id: disk, name: memory-disk}", plugins![MemoryDisk]).await?;

    agent.followup(message(Source::User, vec![Block::text("Go on")])).outcome().await;

    assert_eq!(scene.model.last_request().last_tool_result(), "1\tstill in memory");
    assert_eq!(scene.disk("note.txt")?, "on disk\n");
    app.stop().await;
    Ok(())
}
