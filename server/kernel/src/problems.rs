//! Explains why rows did not start.

use std::sync::Arc;

use crate::{Catalog, Fiber, FiberState};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RowError {
    /// The first row to blame.
    pub id: String,
    pub message: String,
}

/// Root causes only: a row that merely waits for a broken one is not listed.
pub(crate) fn problems(
    fibers: &[Arc<Fiber>],
    states: Vec<FiberState>,
    catalog: &Catalog,
) -> Option<RowError> {
    let stuck: Vec<_> =
        fibers.iter().zip(states).filter(|(_, state)| *state != FiberState::Active).collect();
    let (mut causes, mut waits) = (Vec::new(), Vec::new());
    for (fiber, state) in &stuck {
        let id = fiber.id();
        if let FiberState::Failed(error) = state {
            causes.push((id, format!("row `{id}` failed: {error}")));
        }
        let FiberState::Pending(missing) = state else { continue };
        for key in missing.iter().map(String::as_str) {
            if let Some((other, _)) =
                stuck.iter().find(|(other, _)| other.plugin.provides.contains(&key))
            {
                waits.push((id, format!("`{id}` waits for `{key}` from `{}`", other.id())));
                continue;
            }
            let remedy = match catalog.entries().find(|entry| entry.provides.contains(&key)) {
                Some(provider) => format!("enable or add a row for `{}`", provider.name),
                None => "add a row that provides it".to_owned(),
            };
            causes.push((id, format!("row `{id}` needs the service `{key}`, which no row provides; {remedy}, or disable `{id}`")));
        }
    }
    let (found, opening, separator) = match causes.is_empty() {
        false => (causes, "", "\n"),
        true => (waits, "rows depend on one another in a cycle: ", "; "),
    };
    let id = found.first()?.0.to_owned();
    let sentences: Vec<_> = found.into_iter().map(|(_, sentence)| sentence).collect();
    Some(RowError { id, message: format!("{opening}{}", sentences.join(separator)) })
}
