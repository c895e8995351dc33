//! Landlock with seccomp: a backend of its own, and under bubblewrap what mounts cannot do.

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

/// Before this, any rule for files forbids moving one to another folder.
pub(super) fn knows_moves() -> bool {
    supports(AccessFs::Refer)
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
        "It cannot be sure to hide secret files in a writable workspace, so commands beside them need approval.".to_owned(),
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

/// Rules go with files, not names, so they are made afresh for each command. Changes in the
/// `guarded` folders are left to the guard.
pub(super) fn bind(
    backend: Backend,
    layout: &Layout,
    guarded: &[PathBuf],
    command: &mut Command,
) -> Result<()> {
    let mut ruleset = match backend {
        Backend::Landlock => Some(for_everything(layout, guarded)?),
        _ => beside_mounts(layout, guarded)?,
    };
    let restrict = move || match ruleset.take().map(RulesetCreated::restrict_self) {
        Some(Err(_)) => Err(std::io::Error::last_os_error()),
        _ => Ok(()),
    };
    // SAFETY: `restrict_self` makes two system calls, and takes no lock.
    unsafe { command.pre_exec(restrict) };
    Ok(())
}

/// Covers what bubblewrap cannot: abstract sockets, and sockets and names that do not exist yet.
fn beside_mounts(layout: &Layout, guarded: &[PathBuf]) -> Result<Option<RulesetCreated>> {
    let mut ruleset = Ruleset::default();
    if layout.network {
        ruleset = ruleset.scope(Scope::AbstractUnixSocket)?;
    }
    let writable = || {
        let private = layout.temp.as_ref().map(|_| Path::new("/tmp"));
        layout.writable().map(PathBuf::as_path).chain(private)
    };
    let mut grants: Vec<(BitFlags<AccessFs>, Vec<&Path>)> = Vec::new();
    if knows_socket_paths() {
        let listed = layout.sockets.iter().map(PathBuf::as_path);
        grants.push((AccessFs::ResolveUnix.into(), writable().chain(listed).collect()));
    }
    if !guarded.is_empty() {
        let open = writable().filter(|folder| guarded.iter().all(|each| each != folder));
        let making = AccessFs::MakeReg | AccessFs::MakeDir | AccessFs::MakeSym;
        grants.push((making, open.chain([Path::new("/dev")]).collect()));
    }
    if grants.is_empty() {
        return Ok(layout.network.then(|| ruleset.create()).transpose()?);
    }
    grants.push((AccessFs::Refer.into(), vec![Path::new("/")]));
    let handled = grants.iter().fold(BitFlags::empty(), |all, (rights, _)| all | *rights);
    let mut ruleset = ruleset.handle_access(handled)?.create()?;
    for (rights, mut paths) in grants {
        // A writable path may be a single file, in which nothing can be made.
        paths.retain(|path| rights.contains(AccessFs::ResolveUnix) || path.is_dir());
        ruleset = ruleset.add_rules(path_beneath_rules(paths, rights))?;
    }
    Ok(Some(ruleset))
}

fn for_everything(layout: &Layout, guarded: &[PathBuf]) -> Result<RulesetCreated> {
    let (all, read) = (AccessFs::from_all(NEWEST), AccessFs::from_read(NEWEST));
    let files = all & !(AccessFs::ResolveUnix | AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut readable = Vec::new();
    add_readable(layout, Path::new("/"), &mut readable);
    let open = layout.writable().filter(|folder| !guarded.contains(folder));
    let sockets = layout.temp.iter().chain(&layout.sockets);
    let ruleset =
        Ruleset::default().handle_access(all)?.scope(Scope::from_all(NEWEST))?.create()?;
    Ok(ruleset
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, read))?
        .add_rules(path_beneath_rules(DEVICES, files))?
        .add_rules(path_beneath_rules(open, files))?
        .add_rules(path_beneath_rules(guarded, read | AccessFs::MakeSock | AccessFs::MakeFifo))?
        .add_rules(path_beneath_rules(sockets, AccessFs::ResolveUnix))?)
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
