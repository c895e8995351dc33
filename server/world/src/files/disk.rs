//! This machine's disk.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use atomic_write_file::AtomicWriteFile;
use dsh_core::fail;
use dsh_core::files::{
    Disk, FileKind, FolderEntry, GlobQuery, Globbed, GrepQuery, Grepped, Stat, WriteOptions,
};
use dsh_kernel::{Context, NoConfig, Plugin};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::search;

const MAX_SYMLINKS: usize = 40;

/// Reads, writes and searches the files of the machine that dsh runs on.
pub(super) struct LocalDisk;

impl Plugin for LocalDisk {
    const NAME: &'static str = "disk";
    const PROVIDES: &'static [&'static str] = &["disk"];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide::<dyn Disk>(Arc::new(Self))?)
    }
}

#[async_trait]
impl Disk for LocalDisk {
    fn is_local(&self) -> bool {
        true
    }

    async fn canonicalize(&self, path: &Path) -> Result<PathBuf> {
        blocking("resolve", path, |path| Ok(canonicalize(path)?)).await
    }

    async fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        blocking("look at", path, |path| Ok(stat(path)?)).await
    }

    async fn read(&self, path: &Path, offset: u64, limit: u64) -> Result<Vec<u8>> {
        blocking("read", path, move |path| read(path, offset, limit)).await
    }

    async fn write(&self, path: &Path, bytes: Vec<u8>, options: WriteOptions) -> Result<bool> {
        blocking("write", path, move |path| write(path, &bytes, &options)).await
    }

    async fn remove(&self, path: &Path) -> Result<()> {
        blocking("remove", path, |path| {
            ensure_still_canonical(path)?;
            Ok(unless_absent(fs::remove_file(path)).map(drop)?)
        })
        .await
    }

    async fn list(&self, path: &Path) -> Result<Vec<FolderEntry>> {
        blocking("list", path, list).await
    }

    async fn glob(&self, query: GlobQuery) -> Result<Globbed> {
        until_dropped(move |stop| search::glob(&query, stop)).await
    }

    async fn grep(&self, query: GrepQuery) -> Result<Grepped> {
        until_dropped(move |stop| search::grep(&query, stop)).await
    }
}

async fn blocking<T: Send + 'static>(
    verb: &str,
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T> + Send + 'static,
) -> Result<T> {
    let owned = path.to_owned();
    let result = spawn_blocking(move || work(&owned)).await?;
    result.with_context(|| format!("cannot {verb} {}", path.display()))
}

async fn until_dropped<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T> + Send + 'static,
) -> Result<T> {
    let stop = CancellationToken::new();
    let _stop_on_drop = stop.clone().drop_guard();
    spawn_blocking(move || work(&stop)).await?
}

pub(super) fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => follow(&home.join(rest), &mut 0),
        _ => follow(path, &mut 0),
    }
}

/// Follows a dangling symlink too, since a write goes where it points.
fn follow(path: &Path, symlinks: &mut usize) -> io::Result<PathBuf> {
    if let Some(real) = unless_absent(fs::canonicalize(path))? {
        return Ok(without_verbatim_prefix(real));
    }
    let mut real = follow(path.parent().ok_or(ErrorKind::NotFound)?, symlinks)?;
    match path.components().next_back() {
        Some(Component::Normal(name)) => match fs::read_link(real.join(name)) {
            Ok(_) if *symlinks == MAX_SYMLINKS => return Err(io::Error::other("symlinks loop")),
            Ok(target) => {
                *symlinks += 1;
                return follow(&real.join(target), symlinks);
            }
            Err(_) => real.push(name),
        },
        Some(Component::ParentDir) => _ = real.pop(),
        _ => {}
    }
    Ok(real)
}

/// Windows gives `\\?\C:\w` where editors and people say `C:\w`.
fn without_verbatim_prefix(path: PathBuf) -> PathBuf {
    let plain = path.to_str().and_then(|path| path.strip_prefix(r"\\?\"));
    plain.filter(|plain| plain.get(1..2) == Some(":")).map(PathBuf::from).unwrap_or(path)
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

pub(super) fn stat(path: &Path) -> io::Result<Option<Stat>> {
    Ok(unless_absent(fs::metadata(path))?.map(|metadata| {
        let mut stamp = DefaultHasher::new();
        metadata.modified().ok().hash(&mut stamp);
        #[cfg(unix)]
        let mode = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()).hash(&mut stamp);
            metadata.mode() & 0o7777
        };
        #[cfg(not(unix))]
        let mode = if metadata.permissions().readonly() { 0o444 } else { 0o644 };
        Stat { kind: kind_of(&metadata), size: metadata.len(), mode, stamp: stamp.finish() }
    }))
}

fn kind_of(metadata: &Metadata) -> FileKind {
    match (metadata.is_file(), metadata.is_dir()) {
        (true, _) => FileKind::File,
        (_, true) => FileKind::Folder,
        _ => FileKind::Other,
    }
}

pub(super) fn read(path: &Path, offset: u64, limit: u64) -> Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not a regular file");
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::with_capacity(metadata.len().saturating_sub(offset).min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn write(path: &Path, bytes: &[u8], options: &WriteOptions) -> Result<bool> {
    // Renaming over a file would ignore its protection.
    if options.mode.is_none() && options.expected.is_some_and(|stat| stat.mode & 0o222 == 0) {
        return Err(fail!("FS_READ_ONLY", "it is marked read-only; ask the user about that"));
    }
    ensure_still_canonical(path)?;
    fs::create_dir_all(path.parent().context("it is a folder")?)?;
    let mut file = AtomicWriteFile::open(path)?;
    #[cfg(unix)]
    if let Some(mode) = options.mode {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(mode))?;
    }
    file.write_all(bytes)?;
    // The slow part comes before the check, so that the rename follows the check at once.
    file.sync_all()?;
    let unchanged = stat(path)? == options.expected;
    if unchanged {
        file.commit()?;
    }
    Ok(unchanged)
}

/// Policy judged the path earlier; a symlink put in since then must not redirect the change.
fn ensure_still_canonical(path: &Path) -> Result<()> {
    let real = canonicalize(path)?;
    ensure!(real == path, "it now leads to {}", real.display());
    Ok(())
}

fn list(path: &Path) -> Result<Vec<FolderEntry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let kind = fs::metadata(entry.path()).map_or(FileKind::Other, |found| kind_of(&found));
        entries.push(FolderEntry { name: entry.file_name().to_string_lossy().into_owned(), kind });
    }
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(entries)
}
