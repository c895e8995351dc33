//! Bubblewrap: a read-only view of the machine, with its own processes, network and `/tmp`.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::existing;
use super::layout::{Layout, Rule};

const ISOLATION: &str = "--unshare-all --new-session --as-pid-1 --cap-drop ALL \
    --ro-bind / / --dev /dev --proc /proc --tmpfs /run";

/// Replaced by private folders, since the machine's sockets gather there.
const PRIVATE: [&str; 2] = ["/tmp", "/run"];

/// Where programs are looked for. `PATH` may name a folder that commands can write to.
pub(super) const SYSTEM_PATH: &str =
    "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin:/home/linuxbrew/.linuxbrew/bin";

pub(super) fn wrapper(layout: &Layout) -> Result<Vec<OsString>> {
    let program = which::which_in("bwrap", Some(SYSTEM_PATH), "/").ok();
    let mut argv = vec![program.context("install the package `bubblewrap`")?.into_os_string()];
    let mut push = |flags: &str, paths: &[&Path]| {
        argv.extend(flags.split_whitespace().map(OsString::from));
        argv.extend(paths.iter().map(OsString::from));
    };
    push(ISOLATION, &[]);
    if layout.network {
        push("--share-net", &[]);
    }
    if let Some(temp) = &layout.temp {
        push("--bind", &[temp, Path::new("/tmp")]);
    }
    for path in needed_from_private(layout) {
        push("--ro-bind-try", &[&path, &path]);
    }
    let mut covers = vec![Path::new("/run")];
    // A folder sorts before what it holds, so deeper rules are mounted over shallower ones.
    for (path, rule) in &layout.rules {
        let Some(file) = path.symlink_metadata().ok().filter(|file| !file.is_symlink()) else {
            continue;
        };
        match rule {
            Rule::Write => push("--bind", &[path, path]),
            Rule::Read => push("--ro-bind", &[path, path]),
            Rule::StandIn(stand_in) => push("--ro-bind", &[stand_in, path]),
            // Devices do not open on such a mount.
            Rule::Hide if !file.is_dir() => push("--ro-bind", &[Path::new("/dev/null"), path]),
            Rule::Hide => {
                let has_opening = layout.inside(path).next().is_some()
                    || layout.sockets.iter().any(|socket| socket.starts_with(path));
                push(
                    if has_opening { "--perms 0111 --tmpfs" } else { "--perms 0 --tmpfs" },
                    &[path],
                );
                covers.push(path);
            }
        }
    }
    layout.sockets.iter().for_each(|socket| push("--ro-bind", &[socket, socket]));
    covers.into_iter().for_each(|cover| push("--remount-ro", &[cover]));
    push("--", &[]);
    Ok(argv)
}

/// The entries of the private folders that commands need to see: those that hold the workspace,
/// the home folder, programs, or the resolver's settings.
fn needed_from_private(layout: &Layout) -> BTreeSet<PathBuf> {
    let open = layout.rules.iter().filter(|(path, rule)| {
        **rule != Rule::Hide && !path.starts_with(crate::process::temp_base())
    });
    let programs = std::env::var_os("PATH").unwrap_or_default();
    let paths = open.map(|(path, _)| path.clone()).chain(std::env::split_paths(&programs));
    let resolver = existing(Path::new("/etc/resolv.conf")).filter(|path| path.starts_with("/run"));
    let entry = |path: PathBuf| {
        let private = PRIVATE.iter().find(|folder| path.starts_with(folder))?;
        // Each user's sockets are in `/run/user`, and some version managers' programs too.
        let depth = if path.starts_with("/run/user") { 3 } else { 1 };
        let inside = path.strip_prefix(private).ok()?.components().take(depth);
        Some(Path::new(private).join(inside.collect::<PathBuf>())).filter(|entry| entry != *private)
    };
    paths.chain(std::env::home_dir()).filter_map(entry).chain(resolver).collect()
}

/// The Unix sockets of the machine that the sandbox would show. A read-only mount does not stop a
/// connection, so each must be hidden, unless Landlock keeps it out of reach.
pub(super) fn exposed_sockets(layout: &Layout) -> Vec<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let paths = table.split(|byte| *byte == b'\n').filter_map(|line| {
        let path = &line[memchr::memmem::find(line, b" /")? + 1..];
        Some(Path::new(OsStr::from_bytes(path)))
    });
    let paths: BTreeSet<_> = paths.collect();
    let needed = if paths.is_empty() { BTreeSet::new() } else { needed_from_private(layout) };
    #[cfg(target_os = "linux")]
    let is_locked = super::landlock::knows_socket_paths();
    #[cfg(not(target_os = "linux"))]
    let is_locked = false;
    let is_shown = |path: &Path| {
        if is_locked {
            return layout.rule(path) == &Rule::Write;
        }
        !PRIVATE.iter().chain(&["/dev"]).any(|folder| path.starts_with(folder))
            || path.ancestors().any(|each| needed.contains(each))
            || layout.deepest(path).is_some()
    };
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_socket());
    let canonical = paths.into_iter().filter(|path| is_shown(path)).filter_map(existing);
    canonical
        .filter(|path| is_shown(path) && !layout.sockets.contains(path))
        .filter(is_socket)
        .collect()
}
