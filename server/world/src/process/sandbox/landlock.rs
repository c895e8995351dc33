//! Landlock with seccomp: a backend of its own, and under bubblewrap a second lock on sockets.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Backend;
use super::layout::{Layout, Rule};

const NEWEST: ABI = ABI::V9;
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/shm", "/dev/pts/ptmx"];

fn supports(access: impl Into<BitFlags<AccessFs>>) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(access).is_ok()
}

pub(super) fn knows_socket_paths() -> bool {
    supports(AccessFs::ResolveUnix)
}

/// Shuts off the sockets that Landlock cannot tell apart. Returns what is not enforced.
pub(super) fn enter(layout: &Layout) -> Result<Vec<String>> {
    supports(AccessFs::from_all(ABI::V3)).then_some(()).context("it needs Linux 6.2 or later")?;
    let families = [
        (libc::AF_UNIX, knows_socket_paths()),
        (libc::AF_INET, layout.network),
        (libc::AF_INET6, layout.network),
        (libc::AF_NETLINK, true),
    ];
    let none_of_these = families.iter().filter(|(_, allowed)| *allowed).map(|(family, _)| {
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, *family as u64)
    });
    let other_family = SeccompRule::new(none_of_these.collect::<Result<_, _>>()?)?;
    let denied = [(libc::SYS_socket, vec![other_family]), (libc::SYS_io_uring_setup, Vec::new())];
    // The x32 interface of x86-64 has each call again under a second number.
    let twins = denied.clone().map(|(call, rules)| (call | 0x4000_0000, rules));
    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    seccompiler::apply_filter(&compile(denied.into_iter().chain(twins).collect(), refuse)?)?;
    Ok(vec![
        "Landlock has no private network, so confined commands cannot use loopback.".to_owned(),
        "Inside the workspace, a check of each path guards secret files and files that run code; a program written to evade it can.".to_owned(),
        "Commands can see other processes, and change the times and attributes of files outside the workspace.".to_owned(),
    ])
}

/// A filter that takes `action` on the listed calls, and allows all others.
pub(super) fn compile(
    calls: BTreeMap<i64, Vec<SeccompRule>>,
    action: SeccompAction,
) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(calls, SeccompAction::Allow, action, architecture)?.try_into()?)
}

/// Rules go with files, not names, so they are made afresh for each command.
pub(super) fn bind(backend: Backend, layout: &Layout, command: &mut Command) -> Result<()> {
    let mut ruleset = match backend {
        Backend::Landlock => Some(for_everything(layout)?),
        _ => for_sockets(layout)?,
    };
    let restrict = move || match ruleset.take().map(RulesetCreated::restrict_self) {
        Some(Err(_)) => Err(std::io::Error::last_os_error()),
        _ => Ok(()),
    };
    // SAFETY: `restrict_self` makes two system calls, and takes no lock.
    unsafe { command.pre_exec(restrict) };
    Ok(())
}

/// Covers the sockets that bubblewrap cannot hide: abstract ones, and those opened later.
fn for_sockets(layout: &Layout) -> Result<Option<RulesetCreated>> {
    let mut ruleset = Ruleset::default();
    if layout.network {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
    }
    if !knows_socket_paths() {
        return Ok(layout.network.then(|| ruleset.create()).transpose()?);
    }
    let open = writable(layout).chain(&layout.sockets).map(PathBuf::as_path);
    let open = open.chain([Path::new("/tmp")].into_iter().filter(|_| layout.temp.is_some()));
    let ruleset = ruleset.handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?.create()?;
    let ruleset = ruleset.add_rules(path_beneath_rules(["/"], AccessFs::Refer))?;
    Ok(Some(ruleset.add_rules(path_beneath_rules(open, AccessFs::ResolveUnix))?))
}

fn for_everything(layout: &Layout) -> Result<RulesetCreated> {
    let (all, read) = (AccessFs::from_all(NEWEST), AccessFs::from_read(NEWEST));
    let files = all & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut readable = Vec::new();
    add_readable(layout, Path::new("/"), &mut readable);
    let sockets = layout.temp.iter().chain(&layout.sockets);
    let ruleset =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(NEWEST))?.create()?;
    Ok(ruleset
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, read))?
        .add_rules(path_beneath_rules(DEVICES, files))?
        .add_rules(path_beneath_rules(writable(layout), files))?
        .add_rules(path_beneath_rules(sockets, AccessFs::ResolveUnix))?)
}

fn writable(layout: &Layout) -> impl Iterator<Item = &PathBuf> {
    layout.rules.iter().filter(|(_, rule)| **rule == Rule::Write).map(|(path, _)| path)
}

/// Landlock only grants, so a path is hidden by granting all that lies beside the way to it.
fn add_readable(layout: &Layout, path: &Path, readable: &mut Vec<PathBuf>) {
    let mut inside = layout.inside(path);
    match layout.rule(path) {
        Rule::Write => {}
        Rule::Hide => inside
            .filter(|(_, rule)| **rule == Rule::Read)
            .for_each(|(path, _)| add_readable(layout, path, readable)),
        _ if inside.any(|(_, rule)| *rule == Rule::Hide) => {
            let entries = path.read_dir().into_iter().flatten().flatten();
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
                .for_each(|entry| add_readable(layout, &entry.path(), readable));
        }
        _ => readable.push(path.to_owned()),
    }
}
