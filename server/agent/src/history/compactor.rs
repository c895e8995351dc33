//! Shrinks a history to its budget: prune if that is enough, else summarize the oldest messages.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::compaction::{CompactionEnd, CompactionStart};
use dsh_core::fail;
use dsh_core::prompt::SystemPrompt;
use dsh_core::session::{LoggedMessage, timeline_backwards};
use dsh_protocol::events::{SurfaceOp, UserMessage};
use dsh_protocol::message::{Role, Source};
use dsh_protocol::model::ModelConfig;
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::prune::Pruning;
use super::summary::Summarizer;

pub(super) struct Compactor<'a> {
    pub(super) agent: &'a Agent,
    pub(super) config: &'a ModelConfig,
    pub(super) budget: Budget,
    pub(super) cancel: &'a CancellationToken,
}

impl Compactor<'_> {
    /// Makes room for the request of a running turn. What the model has yet to answer stays.
    pub(super) async fn make_room(&self) -> Result<()> {
        let (session, budget) = (&self.agent.session, self.budget);
        let history = session.history();
        let (old, recent) = history.split_at(kept_from(&history, budget.kept));
        // Each rewrite costs the provider's cache, so it must buy many steps.
        let goal = budget.room * 2 / 3;
        let pruning = Pruning::of_results(old, budget.old_result());
        if tokens(&history) - pruning.saved <= goal {
            return pruning.apply(session);
        }
        let summarized = match tokens(old) - pruning.saved > budget.summary() {
            true => self.summarize(old, recent, None).await,
            false => Ok(()),
        };
        if self.cancel.is_cancelled() {
            return summarized;
        }
        let boundary = session.history().len() - recent.len();
        Pruning::of_results(&session.history()[..boundary], budget.old_result()).apply(session)?;
        self.restate_facts()?;
        let history = session.history();
        if tokens(&history) > budget.room {
            let (old, recent) = history.split_at(boundary);
            let room = budget.room.saturating_sub(tokens(old)).max(budget.room / 2);
            Pruning::to_fit(recent, room * 4 / 5).apply(session)?;
        }
        summarized
    }

    /// Replaces `old`, which `recent` follows. `focus` is present when the user asked for this.
    pub(super) async fn summarize(
        &self,
        old: &[Arc<LoggedMessage>],
        recent: &[Arc<LoggedMessage>],
        focus: Option<&str>,
    ) -> Result<()> {
        let Self { agent, config, budget, cancel } = *self;
        let (Some(first), Some(last)) = (old.first(), old.last()) else { return Ok(()) };
        let tokens_before = agent.session.context_size().tokens;
        agent.session.append(&CompactionStart { manual: focus.is_some() });
        let keeps_prompt = focus.is_some() || recent.iter().any(|each| each.source == Source::User);
        let prompt = if keeps_prompt { None } else { self.newest_prompt() };
        let summarizer =
            Summarizer { agent, config, budget, focus: focus.unwrap_or_default(), prompt };
        let replace = async {
            // A summary that cannot be saved is not worth paying for.
            agent.session.flush()?;
            let summary = cancel.run_until_cancelled(summarizer.summarize(old)).await;
            let summary = summary.ok_or_else(|| fail!("ABORTED", "it was stopped"))??;
            let op = SurfaceOp::Replace { start: first.seq(), end: last.seq() };
            agent.session.append_to_history(&summary, op).map(drop)
        };
        let replaced = replace.await;
        agent.session.append(&CompactionEnd {
            tokens_before,
            tokens_after: agent.session.context_size().tokens,
            error: replaced.as_ref().err().map(|error| format!("{error:#}")),
        });
        replaced
    }

    fn newest_prompt(&self) -> Option<String> {
        let events = self.agent.session.all_events();
        let mut messages = timeline_backwards(&events).filter_map(|event| event.parse());
        messages.find_map(|UserMessage(message)| {
            (message.source == Source::User).then(|| message.text())
        })
    }

    /// The step's input is in already, and the request must not go out without the standing facts.
    fn restate_facts(&self) -> Result<()> {
        let session = &self.agent.session;
        for fact in self.agent.ctx.require::<SystemPrompt>()?.changed_facts(self.agent) {
            session.append_to_history(&UserMessage(fact), SurfaceOp::Append)?;
        }
        Ok(())
    }
}

pub(super) fn tokens(messages: &[Arc<LoggedMessage>]) -> u64 {
    messages.iter().map(|message| message.tokens()).sum()
}

/// Where the messages begin that are kept word for word: as many of the newest as fit in `kept`,
/// at least those that await an answer, and never a result without its call.
fn kept_from(history: &[Arc<LoggedMessage>], kept: u64) -> usize {
    let is_result = |index: usize| {
        history.get(index).is_some_and(|message| matches!(message.source, Source::Tool { .. }))
    };
    let reply = history.iter().rposition(|message| message.role == Role::Assistant);
    let unanswered = reply.map_or(0, |reply| if is_result(reply + 1) { reply } else { reply + 1 });
    // Prompts whose turns failed pile up with no reply between them; only the newest is awaited.
    let prompt = history.iter().rposition(|message| message.source == Source::User);
    let mut start = unanswered.max(prompt.unwrap_or(0));
    let mut filled = tokens(&history[start..]);
    for index in (0..start).rev() {
        filled += history[index].tokens();
        if filled > kept {
            break;
        }
        if !is_result(index) {
            start = index;
        }
    }
    start
}
