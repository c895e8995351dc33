//! Titles a session from its first prompt at once, and lets a provider do better later.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{Entry, PreStep, TurnEnded};
use dsh_core::commands::{Command, Commands};
use dsh_core::llm::Llm;
use dsh_core::session::{
    MAX_TITLE_BYTES, Purpose, Request, SessionTitles, TitleProvider, plugin_message,
};
use dsh_core::text::{code_span, one_line, shorten};
use dsh_kernel::{Context, Next, NoConfig, Plugin, Service};
use dsh_protocol::events::{SessionTitle, TurnEndReason};
use dsh_protocol::message::Source;
use dsh_protocol::model::{ModelConfig, RequestHeader};
use dsh_protocol::session::CommandResult;
use parking_lot::Mutex;

const FALLBACK_BYTES: usize = 60;
const MAX_PROMPT_BYTES: usize = 4096;
const MAX_REPLY_TOKENS: u64 = 64;
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Titles;

/// The first prompt, until the provider has had its try.
#[derive(Default)]
struct Untitled(Mutex<Option<String>>);

impl Plugin for Titles {
    const NAME: &'static str = "session-title";
    const NEEDS: &'static [&'static str] = &[Commands::KEY];
    const PROVIDES: &'static [&'static str] = &[SessionTitles::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let (titles, owner) = (Arc::new(SessionTitles::default()), ctx.clone());
        ctx.provide(titles.clone())?;
        ctx.wrap(set_fallback)?;
        // After the turn, so that a server with a single slot never keeps the user waiting.
        ctx.on(move |ended: &TurnEnded| {
            if ended.outcome.result.reason == TurnEndReason::Completed
                && let Some(prompt) = ended.agent.session.local::<Untitled>().0.lock().take()
                && let Some(provider) = titles.provider(&ended.agent.ctx)
            {
                owner.spawn(improve(ended.agent.clone(), provider, prompt)).ok();
            }
        })?;
        let rename = Command::new("rename", "Give this session a title", rename);
        ctx.get::<Commands>()?.register(ctx, rename.usage("<title>"))
    }
}

async fn set_fallback(event: PreStep, next: Next<PreStep>) -> Result<Entry> {
    let session = event.step.agent.session.clone();
    let entry = next.run(event).await?;
    if session.newest_event::<SessionTitle>().is_none()
        && let Entry::Enter(messages) = &entry
        && let Some(prompt) = messages.iter().find(|message| message.source == Source::User)
    {
        let prompt = shorten(prompt.text().trim_start(), MAX_PROMPT_BYTES).into_owned();
        let title = one_line(&prompt, FALLBACK_BYTES);
        if !title.is_empty() {
            session.append(&SessionTitle { title, pinned: false });
            *session.local::<Untitled>().0.lock() = Some(prompt);
        }
    }
    Ok(entry)
}

async fn improve(
    agent: Arc<Agent>,
    provider: Arc<dyn TitleProvider>,
    prompt: String,
) -> Result<()> {
    let is_pinned = || agent.session.newest::<SessionTitle>().is_some_and(|title| title.pinned);
    if is_pinned() {
        return Ok(());
    }
    let suggested = tokio::select! {
        biased;
        () = agent.ctx.disposing() => return Ok(()),
        () = tokio::time::sleep(PATIENCE) => return Ok(()),
        suggested = provider.suggest(&agent, &prompt) => suggested,
    };
    match suggested.map(|title| one_line(&title, MAX_TITLE_BYTES)) {
        Ok(title) if title.is_empty() || is_pinned() => {}
        Ok(title) => _ = agent.session.append(&SessionTitle { title, pinned: false }),
        Err(error) => tracing::debug!("session {} keeps its first title: {error:#}", agent.id()),
    }
    Ok(())
}

async fn rename(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let title = one_line(&input, MAX_TITLE_BYTES);
    ensure!(!title.is_empty(), "Give the new title: `/rename <title>`.");
    let done = format!("Renamed to {}.", code_span(&title));
    agent.session.append(&SessionTitle { title, pinned: true });
    agent.session.flush()?;
    Ok(CommandResult::done(done))
}

/// Asks the session's own model.
pub(super) struct ModelTitles;

impl Plugin for ModelTitles {
    const NAME: &'static str = "session-title-model";
    const NEEDS: &'static [&'static str] = &[SessionTitles::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.get::<SessionTitles>()?.register(ctx, Arc::new(Self))
    }
}

#[async_trait]
impl TitleProvider for ModelTitles {
    async fn suggest(&self, agent: &Agent, prompt: &str) -> Result<String> {
        let llm = agent.ctx.require::<Llm>()?;
        let ModelConfig { provider, model, .. } = llm.config_for(agent)?;
        let config = ModelConfig {
            provider,
            model,
            max_tokens: Some(MAX_REPLY_TOKENS),
            ..Default::default()
        };
        let instruction = format!(
            "<request>\n{prompt}\n</request>\n\nWrite a title for the request above, for a list of coding sessions: at most six words, in the request's language. Do not carry it out. Reply with the title alone."
        );
        let header = RequestHeader { config, ..Default::default() };
        let request =
            Request::side(Purpose::Title, header, &[], plugin_message(Titles::NAME, instruction))?;
        let reply = llm.complete(agent, request).await?;
        ensure!(!reply.truncated, "the model wrote more than a title");
        let text = reply.message.text();
        let line = text.trim().lines().next().context("the model wrote no title")?;
        Ok(line.trim_matches(['"', '*', '#', ' ']).trim_end_matches('.').to_owned())
    }
}
