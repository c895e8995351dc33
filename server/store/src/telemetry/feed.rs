//! Turns the events that sessions log from now on into records.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::agent::events::{AgentCreated, PreStep, TurnEnded};
use dsh_core::agent::{Agent, Agents};
use dsh_core::compaction::CompactionPrune;
use dsh_core::conversation::is_streaming;
use dsh_core::launch::Stopping;
use dsh_core::session::Session;
use dsh_core::telemetry::{Record, Telemetry};
use dsh_kernel::{Context, Next};
use dsh_protocol::events::{SessionEvent, SessionTitle};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// How long a receiver may hold up the exit.
const LAST_FLUSH: Duration = Duration::from_secs(3);

/// The seq of the first event that is not yet recorded.
#[derive(Default)]
struct Cursor(Mutex<u64>);

pub(super) fn follow_sessions(ctx: &Context, telemetry: Arc<dyn Telemetry>) -> Result<()> {
    live_agents(ctx).iter().try_for_each(|agent| follow(agent))?;
    ctx.on_parallel(|created: Arc<AgentCreated>| async move { follow(&created.agent) })?;
    ctx.wrap(|event: PreStep, next: Next<PreStep>| {
        catch_up(&event.step.agent.ctx, &event.step.agent.session);
        next.run(event)
    })?;
    ctx.on(|ended: &TurnEnded| catch_up(&ended.agent.ctx, &ended.agent.session))?;
    let owner = ctx.clone();
    // Later than this, the rows that redact would be gone.
    Ok(ctx.on_parallel(move |_: Arc<Stopping>| {
        let (agents, telemetry) = (live_agents(&owner), telemetry.clone());
        async move {
            join_all(agents.iter().map(|agent| agent.dispose())).await;
            tokio::time::timeout(LAST_FLUSH, telemetry.flush()).await.ok();
            Ok(())
        }
    })?)
}

fn live_agents(ctx: &Context) -> Vec<Arc<Agent>> {
    ctx.lookup::<Agents>().map(|agents| agents.all()).unwrap_or_default()
}

fn follow(agent: &Agent) -> Result<()> {
    let (ctx, session) = (agent.ctx.clone(), agent.session.clone());
    *session.local::<Cursor>().0.lock() = session.next_seq();
    Ok(agent.ctx.defer(async move { catch_up(&ctx, &session) })?)
}

fn catch_up(ctx: &Context, session: &Session) {
    let Some(telemetry) = ctx.lookup::<dyn Telemetry>() else { return };
    let cursor = session.local::<Cursor>();
    let mut next = cursor.0.lock();
    for event in session.events(*next, usize::MAX) {
        *next = event.seq + 1;
        if !is_streaming(&event) {
            telemetry.record(Record {
                name: event.kind.to_string(),
                time: event.time,
                session_id: session.id().to_owned(),
                seq: Some(event.seq),
                body: body(&event),
            });
        }
    }
}

fn body(event: &SessionEvent) -> Value {
    // These repeat earlier text cut short, and no rule can recognize half a secret.
    if event.is::<SessionTitle>() || event.is::<CompactionPrune>() {
        return json!({});
    }
    event.data.parse().unwrap_or_default()
}
