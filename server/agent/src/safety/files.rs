//! The policy for file tools: the same bounds that the sandbox sets for commands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::fail;
use dsh_core::files::{Actor, Disk, FsAccess, shown_path};
use dsh_core::process::{Machine, Subprocess};
use dsh_core::safety::{Mode, Safety, git_setting};
use dsh_kernel::{Context, Next};
use dsh_protocol::interaction::ApprovalRequest;
use futures_util::future::join_all;

use super::confine::holds_home;
use super::policy::Policy;
use super::rules::Rule;

const SECRET: &str = "It may hold secrets, which the model's provider would see.";
const RUNS_CODE: &str = "Git, an editor or an agent runs what it says, outside the sandbox.";
const MAX_GIT_CONFIG_BYTES: u64 = 1 << 20;

/// Why an access needs approval, and the narrowest mode in which it would not.
type Objection = (&'static str, Mode);

pub(super) fn register(ctx: &Context, policy: &Arc<Policy>) -> Result<()> {
    let policy = policy.clone();
    Ok(ctx.wrap(move |access: FsAccess, next: Next<FsAccess>| {
        let policy = policy.clone();
        async move {
            policy.check(&access).await?;
            next.run(access).await
        }
    })?)
}

impl Policy {
    async fn check(&self, FsAccess { actor, path, diff }: &FsAccess) -> Result<()> {
        let agent = actor.agent();
        let objection = match actor {
            Actor::User(_) => None,
            Actor::Tool(_) if self.mode(agent) == Mode::DangerFullAccess => None,
            _ if self.is_secret(actor, path) => Some((SECRET, Mode::DangerFullAccess)),
            _ if diff.is_some() => self.object_to_write(agent, path).await?,
            _ => None,
        };
        let Some((reason, needed)) = objection else { return Ok(()) };
        let (verb, rule) = match diff {
            Some(_) => ("Change", Rule::Write { path: path.clone() }),
            None => ("Read", Rule::Read { path: path.clone() }),
        };
        let shown = shown_path(agent, path);
        let denied = |why: &str| fail!("FS_SANDBOX_DENIED", "{shown} is off limits. {why}");
        let Actor::Tool(call) = actor else { return Err(denied(reason)) };
        if let Some(refusal) = self.refusal(agent, needed) {
            return Err(denied(&refusal));
        }
        let request = ApprovalRequest {
            title: format!("{verb} {shown}"),
            reason: Some(reason.to_owned()),
            path: Some(path.display().to_string()),
            diff: diff.clone(),
            ..ApprovalRequest::default()
        };
        self.get_leave(call, request, vec![rule]).await
    }

    /// By the name that the model used too: `.env` may be a link to a file with a plain name.
    fn is_secret(&self, actor: &Actor, path: &Path) -> bool {
        let is_secret = self.secrets(actor.agent());
        let named = match actor {
            Actor::Tool(call) => {
                ["file_path", "path"].iter().find_map(|key| call.arguments[*key].as_str())
            }
            _ => None,
        };
        let named = named.map(|name| actor.agent().session.cwd().join(name));
        let is_link =
            |named: &PathBuf| named.is_symlink() && named.canonicalize().is_ok_and(|to| to == path);
        is_secret(path) || named.filter(|named| is_secret(named)).as_ref().is_some_and(is_link)
    }

    async fn object_to_write(&self, agent: &Agent, path: &Path) -> Result<Option<Objection>> {
        let disk = agent.ctx.require::<dyn Disk>()?;
        let machine = match agent.ctx.lookup::<dyn Subprocess>() {
            Some(subprocess) => subprocess.machine().await?,
            None => Machine { home: std::env::home_dir(), temp: std::env::temp_dir() },
        };
        if path.starts_with(machine.temp.join(agent.id())) {
            return Ok(None);
        }
        let roots = canonical(&*disk, agent.roots()).await;
        let holding = || roots.iter().filter(|root| path.starts_with(root));
        let listed = canonical(&*disk, self.config.writable.clone()).await;
        let is_listed = listed.iter().any(|folder| path.starts_with(folder));
        let is_own = self.own_files(agent).readable.iter().any(|folder| path.starts_with(folder));
        let objection = if is_own || (holding().next().is_none() && !is_listed) {
            ("It lies outside the workspace.", Mode::DangerFullAccess)
        } else if self.runs_code(&*disk, &roots, path).await {
            (RUNS_CODE, Mode::DangerFullAccess)
        } else if self.mode(agent) == Mode::ReadOnly {
            ("The session is read-only.", Mode::WorkspaceWrite)
        } else if !is_listed && holding().all(|root| holds_home(root, &machine)) {
            ("The workspace is your whole home folder.", Mode::DangerFullAccess)
        } else {
            return Ok(None);
        };
        Ok(Some(objection))
    }

    async fn runs_code(&self, disk: &dyn Disk, roots: &[PathBuf], path: &Path) -> bool {
        if self.config.opens_hooks() && path.parent().is_some_and(|up| up.ends_with(".git/hooks")) {
            return false;
        }
        let mut names = self.config.protected_paths();
        names.extend([".git", ".git/hooks"].map(PathBuf::from));
        let mut elsewhere = Vec::new();
        for root in roots {
            // At any depth, as an inner folder can be opened by itself.
            let inside = path.strip_prefix(root).unwrap_or(Path::new(""));
            let inside = PathBuf::from(inside.as_os_str().to_ascii_lowercase());
            if inside.ancestors().any(|part| names.iter().any(|name| part.ends_with(name))) {
                return true;
            }
            let config = disk.read(&root.join(".git/config"), 0, MAX_GIT_CONFIG_BYTES).await;
            let config = String::from_utf8_lossy(&config.unwrap_or_default()).into_owned();
            let hooks = git_setting(&config, "hooksPath").map(Path::new);
            let all = names.iter().map(PathBuf::as_path).chain(hooks);
            elsewhere.extend(all.map(|name| root.join(name)));
        }
        canonical(disk, elsewhere).await.iter().any(|target| path.starts_with(target))
    }
}

async fn canonical(disk: &dyn Disk, paths: Vec<PathBuf>) -> Vec<PathBuf> {
    join_all(paths.iter().map(|path| disk.canonicalize(path))).await.into_iter().flatten().collect()
}
