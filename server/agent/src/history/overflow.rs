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

#[derive(Default)]
struct Learned(Mutex<HashMap<Key, u64>>);

/// A provider, a model, and the seq of the user's newest choice. To choose a model again forgets
/// its window, as its server may have been restarted with another.
type Key = (String, String, Option<u64>);

fn key(session: &Session, config: &ModelConfig) -> Key {
    let choice = session.newest_event::<ModelSelected>().map(|event| event.seq);
    (config.provider.clone(), config.model.clone(), choice)
}

/// The size that this model's window is known not to exceed.
pub(super) fn learned_window(session: &Session, config: &ModelConfig) -> Option<u64> {
    session.local::<Learned>().0.lock().get(&key(session, config)).copied()
}

/// Remembers a refusal, and returns a window to compact for that the retry is likely to fit.
pub(super) fn learn(session: &Session, config: &ModelConfig, failure: &Failure) -> u64 {
    let ContextSize { tokens: refused, reported: accepted, .. } = session.context_size();
    let (stated, ceiling) = (stated_window(failure), refused * 9 / 10);
    session
        .local::<Learned>()
        .0
        .lock()
        .insert(key(session, config), stated.unwrap_or(ceiling).max(MIN_WINDOW));
    let guess = accepted.unwrap_or(0).max(refused / 2);
    stated.unwrap_or(guess).min(ceiling).max(MIN_WINDOW)
}
