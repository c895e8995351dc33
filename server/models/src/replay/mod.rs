//! `llm-replay`: a provider whose models are stored sessions. It says again what the model said
//! then; the tools really run.

mod recording;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::agent::events::AgentRequest;
use dsh_core::commands::{Command, Commands};
use dsh_core::llm::{ChunkStream, Llm, ModelAdapter, ModelInfo};
use dsh_core::session::{Purpose, Request, timeline};
use dsh_core::subagents::SubagentStarted;
use dsh_core::text::code_span;
use dsh_core::{fail, failure_of, new_id};
use dsh_kernel::{Context, Next, Plugin, Service};
use dsh_protocol::message::{Block, Message, Source, ToolCall};
use dsh_protocol::model::{Chunk, Finish, ModelConfig, Route};
use dsh_protocol::session::CommandResult;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use self::recording::{EMBEDDED, Recording};

const PROVIDER: &str = "replay";

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Config {
    /// Makes this recording the default model: a stored session's id, the path of a `.jsonl`
    /// file, or `embedded:` and the path of a built-in one.
    session: Option<String>,
    /// The wait after each word.
    pace_ms: u64,
}

#[derive(Clone)]
pub(crate) struct Replay {
    ctx: Context,
    config: Config,
    /// The recording that was played last, with its name.
    loaded: Arc<Mutex<Option<Named>>>,
}

type Named = (String, Arc<Recording>);

impl Plugin for Replay {
    const NAME: &'static str = "llm-replay";
    const NEEDS: &'static [&'static str] = &[Llm::KEY, Commands::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let replay = Self { ctx: ctx.clone(), config, loaded: Arc::default() };
        ctx.get::<Llm>()?.register(ctx, Arc::new(replay.clone()))?;
        let director = replay.clone();
        ctx.wrap(move |event, next| director.clone().cast_subagent(event, next))?;
        let description = "Run a stored session again, with its replies in place of a model";
        let command =
            Command::new("replay", description, move |agent, name| replay.clone().run(agent, name));
        ctx.get::<Commands>()?.register(ctx, command.usage("<session id or .jsonl file>"))
    }
}

impl ModelAdapter for Replay {
    fn provider(&self) -> &str {
        PROVIDER
    }

    fn route(&self) -> Route {
        let (provider, label) = (PROVIDER.to_owned(), "Recorded replies".to_owned());
        Route { provider, label, credential: None, ready: self.config.session.is_some() }
    }

    fn models(&self) -> Vec<ModelInfo> {
        self.config.session.iter().map(|name| self.info(name)).collect()
    }

    fn info(&self, model: &str) -> ModelInfo {
        ModelInfo { id: model.to_owned(), images: true, ..ModelInfo::default() }
    }

    fn priority(&self) -> i32 {
        if self.config.session.is_some() { i32::MIN } else { i32::MAX }
    }

    fn stream(&self, request: Request) -> ChunkStream {
        let (replay, pace) = (self.clone(), Duration::from_millis(self.config.pace_ms));
        let chunks = async move {
            let chunks = replay.next_reply(&request).await;
            stream::iter(chunks.unwrap_or_else(|error| vec![failure_of(&error).into()]))
        };
        let paced = chunks.flatten_stream().then(move |chunk| async move {
            if !pace.is_zero() {
                tokio::time::sleep(pace).await;
            }
            chunk
        });
        paced.boxed()
    }
}

impl Replay {
    /// `/replay`: sends the recorded prompts, one turn each.
    async fn run(self, agent: Arc<Agent>, name: String) -> Result<CommandResult> {
        ensure!(!name.is_empty(), "name a stored session's id or a `.jsonl` file; see /resume");
        ensure!(
            agent.session.history().is_empty(),
            "a replay needs a new session; start one first"
        );
        let name = match name.ends_with(".jsonl") && !name.starts_with(EMBEDDED) {
            true => agent.session.cwd().join(name).display().to_string(),
            false => name,
        };
        let recording = self.recording(&name, true).await?;
        ensure!(!recording.prompts.is_empty(), "{} holds no answered prompt", code_span(&name));
        agent.ctx.require::<Llm>()?.select(&agent, &format!("{PROVIDER}/{name}"))?;
        for prompt in &recording.prompts {
            agent.followup(Message { id: new_id(), ..prompt.clone() });
        }
        Ok(CommandResult::done(format!("Replaying {}. Its tools really run.", code_span(&name))))
    }

    /// A subagent inherits its parent's recording, but must play that of its own original: the one
    /// that had the same description, as many starts in.
    async fn cast_subagent(
        self,
        mut event: AgentRequest,
        next: Next<AgentRequest>,
    ) -> Result<ModelConfig> {
        let (agent, llm) = (&event.step.agent, self.ctx.get::<Llm>()?);
        if let Some(parent) = agent.parent().filter(|_| event.config.provider == PROVIDER)
            && agent.session.request_header(|_| ()).is_none()
        {
            let started = timeline(&parent.session.all_events());
            let started: Vec<SubagentStarted> =
                started.iter().filter_map(|it| it.parse()).collect();
            let own =
                started.iter().position(|it| it.id == agent.id()).context("it never began")?;
            let is_alike = |other: &&SubagentStarted| other.description == started[own].description;
            let recording = self.recording(&event.config.model, false).await?;
            let earlier = started[..own].iter().filter(is_alike).count();
            let original = recording.subagents.iter().filter(is_alike).nth(earlier);
            let original = original.context("the recording has no such subagent")?;
            event.config = llm.select(agent, &format!("{PROVIDER}/{}", original.id))?;
        }
        next.run(event).await
    }

    async fn recording(&self, name: &str, afresh: bool) -> Result<Arc<Recording>> {
        let loaded = self.loaded.lock().clone().filter(|(loaded, _)| loaded == name && !afresh);
        if let Some((_, recording)) = loaded {
            return Ok(recording);
        }
        let recording = Arc::new(Recording::load(&self.ctx, name).await?);
        *self.loaded.lock() = Some((name.to_owned(), recording.clone()));
        Ok(recording)
    }

    /// The place in the recording follows from the request, so resuming and rewinding keep it.
    async fn next_reply(&self, request: &Request) -> Result<Vec<Chunk>> {
        ensure!(request.purpose() == Purpose::Turn, "a recording has no reply to a side request");
        let name = &request.header().config.model;
        let is_replayed = |source: &&Source| matches!(source, Source::Model { provider, model, .. } if provider == PROVIDER && model == name);
        let played =
            request.messages().iter().map(|message| &message.source).filter(is_replayed).count();
        let recording = self.recording(name, played == 0).await?;
        let reply = recording.replies.get(played).ok_or_else(|| {
            fail!("REPLAY_ENDED", "the recording has no reply left; choose a model with `/model`")
        })?;
        let chunks = reply.iter().enumerate().flat_map(|(index, block)| deltas(index, block));
        Ok(chunks.chain([Chunk::Finish { reason: Finish::Stop }]).collect())
    }
}

fn deltas(index: usize, block: &Block) -> Vec<Chunk> {
    let words =
        |text: &str| text.split_inclusive(' ').map(str::to_owned).collect::<Vec<_>>().into_iter();
    match block {
        Block::Text { text } => words(text).map(|text| Chunk::TextDelta { index, text }).collect(),
        Block::Reasoning { text } => {
            words(text).map(|text| Chunk::ReasoningDelta { index, text }).collect()
        }
        Block::ToolCall(call) => {
            let ToolCall { id, name, arguments } = call.clone();
            vec![Chunk::ToolCallDelta { index, id: Some(id), name: Some(name), arguments }]
        }
        Block::Image(_) | Block::ToolResult { .. } => Vec::new(),
    }
}
