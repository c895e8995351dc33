//! Learns a model's window from the requests that it refuses.

use std::collections::HashMap;

use dsh_core::Failure;
use dsh_core::llm::stated_window;
use dsh_core::session::{ContextSize, Session};
use dsh_protocol::events::ModelSelected;
use dsh_protocol::model::ModelConfig;
use parking_lot::Mutex;

pub(super) const OVERFLOW: &str = "CONTEXT_WINDOW_EXCEEDED";

const MIN_WINDOW: u64 = 512;

/// By provider and model: a window, and the seq from which it was known.
#[derive(Default)]
struct Learned(Mutex<HashMap<(String, String), (u64, u64)>>);

fn key(config: &ModelConfig) -> (String, String) {
    (config.provider.clone(), config.model.clone())
}

/// The size that this model's window is known not to exceed. To choose a model again forgets it,
/// as its server may have been restarted with another; to choose an effort does not.
pub(super) fn learned_window(session: &Session, config: &ModelConfig) -> Option<u64> {
    let (window, since) = *session.local::<Learned>().0.lock().get(&key(config))?;
    let choices = session.events_of::<ModelSelected>(since);
    let mut choices = choices.iter().filter_map(|event| event.parse());
    choices.all(|ModelSelected(choice)| choice.reasoning_effort.is_some()).then_some(window)
}

/// Remembers a refusal, and returns a window to compact for that the retry is likely to fit.
pub(super) fn learn(session: &Session, config: &ModelConfig, failure: &Failure) -> u64 {
    let ContextSize { tokens: refused, reported: accepted, .. } = session.context_size();
    let (stated, ceiling) = (stated_window(failure), refused * 9 / 10);
    session
        .local::<Learned>()
        .0
        .lock()
        .insert(key(config), (stated.unwrap_or(ceiling).max(MIN_WINDOW), session.next_seq()));
    let guess = accepted.unwrap_or(0).max(refused / 2);
    stated.unwrap_or(guess).min(ceiling).max(MIN_WINDOW)
}
