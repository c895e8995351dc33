//! From a mode and a grant to a confinement.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::files::shown_path;
use dsh_core::process::{Confinement, Machine, SandboxReport, SecretFile, Subprocess};
use dsh_core::safety::{CommandRequest, Grant, Mode, Safety};
use dsh_core::text::markdown_text;
use dsh_core::tools::Call;
use dsh_core::{fail, failure_of};
use dsh_protocol::interaction::ApprovalRequest;

use super::config::PACKAGE_CACHES;
use super::policy::Policy;
use super::rules::Rule;

const MAX_FILES_NAMED: usize = 3;
const EXPOSED: &str = "This machine's sandbox hides secret files in the workspace from ordinary \
    programs, but not from one written to get at them. With the package `bubblewrap` working, \
    nothing needs approval for this; see `dsh doctor`.";

/// Set once the session's sandboxes are due to end with it.
#[derive(Default)]
struct Released(OnceLock<()>);

/// A root with the home folder in it has start-up files and programs all through it.
pub(super) fn holds_home(root: &Path, machine: &Machine) -> bool {
    root.parent().is_none() || machine.home.as_ref().is_some_and(|home| home.starts_with(root))
}

impl Policy {
    async fn confine(&self, agent: &Agent, grant: Option<Grant>) -> Result<Option<Confinement>> {
        let mode = self.mode(agent);
        if mode == Mode::DangerFullAccess || grant == Some(Grant::DangerFullAccess) {
            return Ok(None);
        }
        let subprocess = agent.ctx.require::<dyn Subprocess>()?;
        let (machine, roots) = (subprocess.machine().await?, agent.roots());
        if agent.session.local::<Released>().0.set(()).is_ok() {
            let scope = agent.id().to_owned();
            agent.ctx.defer(async move { subprocess.release(&scope).await })?;
        }
        let mut writable = Vec::new();
        if mode == Mode::WorkspaceWrite || grant.is_some() {
            let is_open = |root: &&PathBuf| grant.is_some() || !holds_home(root, &machine);
            writable.extend(roots.iter().filter(is_open).chain(&self.config.writable).cloned());
        }
        let is_granted_network = grant == Some(Grant::Network);
        let network = is_granted_network || self.config.network;
        if network && !writable.is_empty() {
            writable.extend(PACKAGE_CACHES.split_whitespace().map(PathBuf::from));
        }
        let own = self.own_files(agent);
        Ok(Some(Confinement {
            scope: agent.id().to_owned(),
            roots,
            writable,
            protected: self.config.protected_paths(),
            open_hooks: self.config.opens_hooks(),
            secrets: self.config.secret_patterns(),
            hidden: own.hidden.clone(),
            readable: own.readable.clone(),
            sockets: self.config.sockets.clone(),
            network,
        }))
    }

    pub(super) async fn admit_command(
        &self,
        call: &Call,
        mut request: CommandRequest,
    ) -> Result<Option<Confinement>> {
        let agent = &call.agent;
        let Some(unasked) = self.confine(agent, None).await? else { return Ok(None) };
        let sandbox = agent.ctx.require::<dyn Subprocess>()?.sandbox().await?;
        if sandbox.backend.is_none() {
            let why = format!("No sandbox works on this machine. {}", sandbox.gaps.join(" "));
            request.grant = Some(Grant::DangerFullAccess);
            request.justification = Some(why.trim_end().to_owned());
        } else if !sandbox.gaps.is_empty() {
            agent.warn_once(&describe(&sandbox));
        }
        let command = request.command.clone();
        let confinement = self.admit_grant(call, request, unasked).await?;
        if let Some(confinement) = confinement.as_ref().filter(|_| sandbox.exposes_secrets) {
            self.admit_beside_secrets(call, command, confinement).await?;
        }
        Ok(confinement)
    }

    async fn admit_grant(
        &self,
        call: &Call,
        request: CommandRequest,
        unasked: Confinement,
    ) -> Result<Option<Confinement>> {
        let (agent, CommandRequest { command, cwd, grant, justification: reason }) =
            (&call.agent, request);
        let Some(grant) = grant else { return Ok(Some(unasked)) };
        let granted = self.confine(agent, Some(grant)).await?;
        if granted.as_ref() == Some(&unasked) {
            return Ok(granted);
        }
        let opens_workspace = unasked.roots.iter().any(|root| !unasked.writable.contains(root));
        let (needed, access) = match grant {
            Grant::WorkspaceWrite => (Mode::WorkspaceWrite, "with write access to the workspace"),
            Grant::Network if opens_workspace => {
                (Mode::DangerFullAccess, "with the network and write access to the workspace")
            }
            Grant::Network => (Mode::DangerFullAccess, "with the network"),
            Grant::DangerFullAccess => (Mode::DangerFullAccess, "outside the sandbox"),
        };
        if let Some(refusal) = self.refusal(agent, needed) {
            return Err(fail!("DENIED", "no command can run {access}. {refusal}"));
        }
        // A rule is for this workspace: `make` elsewhere is another program.
        let is_inside = |cwd: &PathBuf| unasked.roots.iter().any(|root| cwd.starts_with(root));
        let rules = match cwd.as_ref().is_none_or(is_inside) {
            true => Rule::for_command(&command, grant),
            false => Vec::new(),
        };
        let place = cwd.map(|cwd| format!(" in {}", cwd.display())).unwrap_or_default();
        let title = format!("Run a command{place} {access}");
        let request =
            ApprovalRequest { title, reason, command: Some(command), ..Default::default() };
        self.get_leave(call, request, rules).await?;
        Ok(granted)
    }

    /// Asks if the sandbox cannot keep its promise to hide the secret files.
    async fn admit_beside_secrets(
        &self,
        call: &Call,
        command: String,
        confinement: &Confinement,
    ) -> Result<()> {
        let subprocess = call.agent.ctx.require::<dyn Subprocess>()?;
        let mut exposed = subprocess.secret_files(confinement.clone()).await?;
        exposed.retain(|file| file.is_exposed);
        let shown = |file: &SecretFile| shown_path(&call.agent, Path::new(&file.path));
        let names: Vec<_> = exposed.iter().take(MAX_FILES_NAMED).map(shown).collect();
        let names = match exposed.len() - names.len() {
            _ if names.is_empty() => return Ok(()),
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        };
        let request = ApprovalRequest {
            title: format!("Run a command that might read {names}"),
            reason: Some(EXPOSED.to_owned()),
            command: Some(command),
            ..ApprovalRequest::default()
        };
        let leave = self.get_leave(call, request, vec![Rule::BesideSecrets]).await;
        leave.map_err(|error| {
            let failure = failure_of(&error);
            fail!(&failure.code, "{} {EXPOSED}", failure.message)
        })
    }
}

/// In Markdown.
pub(super) fn describe(sandbox: &SandboxReport) -> String {
    let first = match &sandbox.backend {
        Some(backend) => format!("Commands are confined by {backend}."),
        None => "No sandbox works here, so each command needs approval.".to_owned(),
    };
    sandbox.gaps.iter().fold(first, |text, gap| format!("{text}\n- {}", markdown_text(gap)))
}
