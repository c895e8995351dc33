//! `ctx.safety`: the mode of each session, and what follows from it.

use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::agent::events::AgentCreated;
use dsh_core::commands::Commands;
use dsh_core::conversation::Conversation;
use dsh_core::credentials::Credentials;
use dsh_core::fail;
use dsh_core::interaction::require_approval;
use dsh_core::launch::{Home, Launch};
use dsh_core::process::Confinement;
use dsh_core::prompt::SystemPrompt;
use dsh_core::safety::{CommandRequest, Limit, Limiter, Mode, Safety, SecretPaths, SecretTest};
use dsh_core::session::{Persistence, SessionForked};
use dsh_core::tools::{Access, Call};
use dsh_kernel::{Context, Plugin, Registry, Service};
use dsh_protocol::interaction::{ApprovalOutcome, ApprovalRequest};
use parking_lot::Mutex;

use super::choices::Choices;
use super::config::Config;
use super::links::SecretLinks;
use super::rules::Rule;
use super::workspaces::Workspaces;

pub(super) struct Policy {
    pub(super) config: Config,
    pub(super) workspaces: Workspaces,
    home: Arc<Home>,
    limiters: Registry<Limiter>,
    secret_paths: OnceLock<Arc<SecretPaths>>,
}

/// The parts of dsh's own folders that an agent is kept from, and those that it may read.
#[derive(Default)]
pub(super) struct OwnFiles {
    pub(super) hidden: Vec<PathBuf>,
    pub(super) readable: Vec<PathBuf>,
}

/// What the user allowed each call of the current step, so that none asks the same thing twice.
#[derive(Default)]
struct Allowed {
    step: (u32, u32),
    subjects: Vec<(String, String)>,
}

impl Plugin for Policy {
    const NAME: &'static str = "safety";
    const NEEDS: &'static [&'static str] =
        &[Home::KEY, Commands::KEY, Conversation::KEY, SystemPrompt::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Safety>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, mut config: Config) -> Result<()> {
        config.check()?;
        let flag = ctx.lookup::<Launch>().and_then(|it| it.flags.permission.clone());
        if let Some(name) = &flag {
            config.mode = parse_mode(name).context("--permission")?;
        }
        let home = ctx.get::<Home>()?;
        let workspaces = Workspaces::new(home.data.join("workspaces"));
        let (limiters, secret_paths) = Default::default();
        let policy = Arc::new(Self { config, workspaces, home, limiters, secret_paths });
        if flag.is_some() {
            let policy = policy.clone();
            ctx.on_parallel(move |created: Arc<AgentCreated>| {
                let (agent, mode) = (&created.agent, policy.config.mode);
                let differs = agent.parent().is_none() && policy.chosen(agent) != mode;
                ready(if differs { policy.choices().record(&agent.session, mode) } else { Ok(()) })
            })?;
        }
        let heir = policy.clone();
        ctx.on_parallel(move |forked: Arc<SessionForked>| ready(heir.choices().inherit(&forked)))?;
        ctx.provide::<dyn Safety>(policy.clone())?;
        super::files::register(ctx, &policy)?;
        super::commands::register(ctx, &policy)?;
        ctx.get::<SystemPrompt>()?.fact(ctx, "permissions", move |agent| Some(policy.fact(agent)))
    }
}

pub(super) fn parse_mode(name: &str) -> Result<Mode> {
    Mode::ALL.into_iter().find(|mode| mode.name() == name).ok_or_else(|| {
        let names = Mode::ALL.map(Mode::name).join(", ");
        fail!("UNKNOWN_PRESET", "that is not a permission preset; choose one of {names}")
    })
}

#[async_trait]
impl Safety for Policy {
    fn mode(&self, agent: &Agent) -> Mode {
        self.limits(agent).map(|limit| limit.mode).fold(self.chosen(agent), Mode::min)
    }

    fn narrow(&self, ctx: &Context, name: &str, limiter: Limiter) -> Result<()> {
        // With a name alone, an inner scope could shadow an outer limit and so lift it.
        Ok(self.limiters.insert(ctx, format!("{name} in {:?}", ctx.scope()), limiter)?)
    }

    async fn admit(&self, call: &Call, request: CommandRequest) -> Result<Option<Confinement>> {
        self.admit_command(call, request).await
    }

    async fn admit_outside(&self, call: &Call) -> Result<()> {
        if call.access == Access::Read || self.mode(&call.agent) > Mode::ReadOnly {
            return Ok(());
        }
        if let Some(refusal) = self.refusal(&call.agent, Mode::WorkspaceWrite) {
            return Err(fail!("DENIED", "`{}` may change things. {refusal}", call.name));
        }
        let request = ApprovalRequest {
            title: format!("Call {}", call.name),
            reason: Some("The session is read-only, and no sandbox confines this tool.".to_owned()),
            command: Some(format!("{:#}", call.arguments)),
            ..ApprovalRequest::default()
        };
        self.get_leave(call, request, Vec::new()).await
    }

    fn secrets(&self, agent: &Agent) -> SecretTest {
        let compile = || {
            let paths = SecretPaths::new(&self.config.secret_patterns(), user_home().as_deref());
            Arc::new(paths.expect("the patterns were checked at the start"))
        };
        let paths = self.secret_paths.get_or_init(compile).clone();
        let (own, roots) = (self.own_files(agent), agent.roots());
        let linked = agent.session.local::<Mutex<SecretLinks>>().lock().targets(&paths, &roots);
        Arc::new(move |path| {
            if linked.iter().any(|target| target == path) {
                return true;
            }
            let holds_it = |folder: &&PathBuf| path.starts_with(folder);
            match own.hidden.iter().rfind(holds_it) {
                Some(_) if own.readable.iter().any(|folder| holds_it(&folder)) => false,
                Some(hidden) => {
                    let is_deeper = |root: &PathBuf| root != hidden && root.starts_with(hidden);
                    !roots.iter().filter(holds_it).any(is_deeper) || paths.matches(path, &roots)
                }
                None => paths.matches(path, &roots),
            }
        })
    }

    fn spill_folder(&self, agent: &Agent) -> Option<PathBuf> {
        let folder = agent.ctx.lookup::<dyn Persistence>()?.folder(agent.id()).ok()?.join("spill");
        std::fs::create_dir_all(&folder).ok()?;
        folder.canonicalize().ok()
    }

    fn is_trusted(&self, folder: &Path) -> bool {
        self.workspaces.load(folder).is_ok_and(|workspace| workspace.trusted)
    }
}

fn user_home() -> Option<PathBuf> {
    std::env::home_dir().map(canonical)
}

fn canonical(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

impl Policy {
    pub(super) fn chosen(&self, agent: &Agent) -> Mode {
        self.choices().of(&agent.root().session)
    }

    pub(super) fn choices(&self) -> Choices<'_> {
        Choices { home: &self.home, configured: self.config.mode }
    }

    /// A subagent is held to those of its ancestors too.
    fn limits(&self, agent: &Agent) -> impl Iterator<Item = Limit> {
        agent.lineage().flat_map(|agent| {
            self.limiters.values(&agent.ctx).into_iter().filter_map(|limiter| limiter(agent))
        })
    }

    /// Why the agent may not even ask for what takes `needed`.
    pub(super) fn refusal(&self, agent: &Agent, needed: Mode) -> Option<String> {
        self.limits(agent).filter(|limit| limit.mode < needed).find_map(|limit| limit.refusal)
    }

    pub(super) fn own_files(&self, agent: &Agent) -> Arc<OwnFiles> {
        // A session with no events is stored nowhere, and must not get a folder.
        let is_stored = agent.session.next_seq() > 0;
        let find = || {
            let (config, data) = (canonical(self.home.config.clone()), self.home.data.clone());
            let keys = agent.ctx.lookup::<dyn Credentials>().map(|keys| keys.path());
            let for_the_model = [config.join("skills"), config.join("AGENTS.md")];
            let spill = is_stored.then(|| self.spill_folder(agent)).flatten();
            let readable = for_the_model.into_iter().chain(spill).collect();
            let hidden = [config, data].into_iter().chain(keys).map(canonical).collect();
            Arc::new(OwnFiles { hidden, readable })
        };
        match is_stored {
            true => agent.session.local::<OnceLock<Arc<OwnFiles>>>().get_or_init(find).clone(),
            false => find(),
        }
    }

    /// Returns if the user allows `request`: now, earlier in this call, or by a rule for each of
    /// `rules`. With no `rules`, the answer cannot be remembered.
    pub(super) async fn get_leave(
        &self,
        call: &Call,
        mut request: ApprovalRequest,
        mut rules: Vec<Rule>,
    ) -> Result<()> {
        let (agent, step) = (&call.agent, (call.turn, call.step));
        let subject = format!("{} {:?} {:?}", request.title, request.command, request.path);
        let (allowed, subject) =
            (agent.session.local::<Mutex<Allowed>>(), (call.id.clone(), subject));
        if Some(allowed.lock()).is_some_and(|it| it.step == step && it.subjects.contains(&subject))
        {
            return Ok(());
        }
        // Whoever chooses `read-only` means it, whatever they once allowed.
        rules.retain(|rule| self.mode(agent) > Mode::ReadOnly || matches!(rule, Rule::Read { .. }));
        if !rules.is_empty() {
            let kept = self.workspaces.load(agent.session.cwd())?.rules;
            rules.retain(|needed| !kept.iter().any(|rule| rule.covers(needed)));
            if rules.is_empty() {
                return Ok(());
            }
            rules = Rule::generalize(rules);
            request.rule = Some(rules.iter().map(Rule::to_string).collect::<Vec<_>>().join("; "));
        }
        let outcome = require_approval(call, request).await?;
        if outcome == ApprovalOutcome::AllowedAlways && !rules.is_empty() {
            self.workspaces
                .change(agent.session.cwd(), |workspace| workspace.rules.extend(rules))?;
        }
        let mut allowed = allowed.lock();
        if allowed.step != step {
            *allowed = Allowed { step, subjects: Vec::new() };
        }
        allowed.subjects.push(subject);
        Ok(())
    }

    fn fact(&self, agent: &Agent) -> String {
        let mode = self.mode(agent);
        let writes = match mode {
            Mode::ReadOnly => "only in $TMPDIR",
            Mode::WorkspaceWrite => {
                "only in the workspace (not git's hooks and config, nor editor settings) and $TMPDIR"
            }
            Mode::DangerFullAccess => {
                return "Permissions: danger-full-access. Nothing is confined and nobody is asked, so take care.".to_owned();
            }
        };
        let network = if self.config.network { "" } else { " have no network," };
        let more = self.refusal(agent, Mode::DangerFullAccess);
        let more = more.as_deref().unwrap_or("The user can approve more.");
        format!(
            "Permissions: {}. Commands write {writes}, do not share the machine's /tmp,{network} and cannot read secret files. {more}",
            mode.name()
        )
    }
}
