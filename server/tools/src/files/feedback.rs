//! Tells the model which errors an edit introduced, as the editor's language servers see it.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use dsh_core::files::{Documents, Fs, documents_of};
use dsh_core::text::shorten;
use dsh_core::tools::{Access, Call, Execute, Output};
use dsh_kernel::{Context, Next, Plugin};
use dsh_protocol::editor::{Diagnostic, DiagnosticsResult};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

const ERROR: u8 = 1;
const SHOWN_ERRORS: usize = 10;
/// How much longer than it was asked to wait the editor may take to answer.
const SLACK: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// How long to wait for a language server after an edit.
    wait_ms: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { wait_ms: 1000 }
    }
}

/// Adds the errors that an edit introduced to its result.
pub(super) struct EditFeedback;

impl Plugin for EditFeedback {
    const NAME: &'static str = "edit-feedback";
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let wait = Duration::from_millis(config.wait_ms);
        Ok(ctx.wrap(move |event, next| around_edit(event, next, wait))?)
    }
}

/// Each file's errors when they were last known, for edits made faster than a server answers.
type LastKnown = Mutex<HashMap<PathBuf, Vec<Diagnostic>>>;

async fn around_edit(event: Execute, next: Next<Execute>, wait: Duration) -> Result<Output> {
    let call = event.call.clone();
    let documents = (call.access == Access::Write).then(|| documents_of(&call.agent)).flatten();
    let Some(documents) = documents else { return next.run(event).await };
    let Some(path) = target(&call).await else { return next.run(event).await };
    // No language server sees a file that is not open.
    let before = match documents.buffer(&path) {
        Some(_) => errors(&*documents, &call, &path, Duration::ZERO).await,
        None => None,
    };
    let mut output = next.run(event).await?;
    let Some(before) = before.filter(|_| output.meta.diff.is_some()) else { return Ok(output) };

    let after = errors(&*documents, &call, &path, wait).await.filter(|after| after.fresh);
    let known = call.agent.session.local::<LastKnown>();
    let mut known = known.lock();
    if before.fresh || !known.contains_key(&path) {
        known.insert(path.clone(), before.diagnostics);
    }
    output.note(match after {
        Some(after) => {
            let note = describe(&known[&path], &after.diagnostics);
            known.insert(path, after.diagnostics);
            note
        }
        None => "Diagnostics: unknown; no language server has reported on this text.".to_owned(),
    });
    Ok(output)
}

async fn target(call: &Call) -> Option<PathBuf> {
    let path = call.arguments["file_path"].as_str()?;
    call.agent.ctx.lookup::<dyn Fs>()?.resolve(&call.agent, path).await.ok()
}

async fn errors(
    documents: &dyn Documents,
    call: &Call,
    path: &Path,
    wait: Duration,
) -> Option<DiagnosticsResult> {
    let asked = tokio::time::timeout(wait + SLACK, documents.diagnostics(Some(path), wait));
    let mut result = call.cancel.run_until_cancelled(asked).await?.ok()?.ok()??;
    result.diagnostics.retain(|diagnostic| diagnostic.severity == ERROR);
    Some(result)
}

/// An edit moves the errors below it, so they are told apart by what they say, not by where.
fn describe(before: &[Diagnostic], after: &[Diagnostic]) -> String {
    let mut old: HashMap<&str, usize> = HashMap::new();
    before.iter().for_each(|error| *old.entry(&error.message).or_default() += 1);
    let is_new = |error: &&Diagnostic| {
        old.get_mut(&*error.message).filter(|left| **left > 0).map(|left| *left -= 1).is_none()
    };
    let new: Vec<_> = after.iter().filter(is_new).collect();
    let mut text = match (new.len(), after.len()) {
        (0, 0) => "Diagnostics: no errors in this file.".to_owned(),
        (0, earlier) => format!("Diagnostics: no new errors; {earlier} from before."),
        (count, _) => format!("Diagnostics: {count} new in this file:"),
    };
    for error in new.iter().take(SHOWN_ERRORS) {
        write!(text, "\nline {}: {}", error.range.start.line + 1, shorten(&error.message, 500))
            .ok();
    }
    text
}
