//! Masks keys in tool results and gathered context before the model or the log gets them.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::events::{Entry, PreStep};
use dsh_core::credentials::Credentials;
use dsh_core::session::Session;
use dsh_core::tools::{Access, Guard, Output, PostExecute};
use dsh_kernel::{Context, Next};
use dsh_protocol::message::{Block, Message, Source};

/// Outside every other listener, so that it also covers what they add.
const OUTERMOST: i32 = -1000;

pub(super) fn marker(name: &str) -> String {
    format!("[redacted {name}]")
}

pub(super) fn install(ctx: &Context, credentials: Arc<dyn Credentials>) -> Result<()> {
    let keys = credentials.clone();
    ctx.with_priority(OUTERMOST).wrap(move |mut event: PostExecute, next: Next<PostExecute>| {
        let keys = keys.clone();
        async move {
            // Before as well as after: an inner listener may cut a key in two, or spill to a file.
            redact_output(&*keys, &mut event.output);
            let mut output = next.run(event).await.unwrap_or_else(Output::from);
            redact_output(&*keys, &mut output);
            Ok(output)
        }
    })?;
    let keys = credentials.clone();
    ctx.with_priority(OUTERMOST).wrap(move |event: PreStep, next: Next<PreStep>| {
        let (keys, session) = (keys.clone(), event.step.agent.session.clone());
        async move {
            let mut entry = next.run(event).await?;
            if let Entry::Enter(messages) = &mut entry {
                messages.retain_mut(|message| redact_context(&*keys, &session, message));
            }
            Ok(entry)
        }
    })?;
    ctx.on_serial(move |guard: Arc<Guard>| {
        std::future::ready(Ok(refuse_marker(&*credentials, &guard)))
    })?;
    Ok(())
}

/// A model that rewrites a file from what it read would replace the real key with its marker.
fn refuse_marker(credentials: &dyn Credentials, guard: &Guard) -> Option<String> {
    if guard.call.access != Access::Write {
        return None;
    }
    let arguments =
        Some(guard.call.arguments.to_string()).filter(|text| text.contains("[redacted "))?;
    let mut markers = credentials.names().into_iter().map(|name| marker(&name));
    let marker = markers.find(|marker| arguments.contains(marker))?;
    Some(format!(
        "`{marker}` stands for a key that you may not see, and writing it would destroy the key. Edit around it."
    ))
}

/// Returns false for a repeat: a plugin that compares its text with the masked one in the log
/// would send it again at every step.
fn redact_context(credentials: &dyn Credentials, session: &Session, message: &mut Message) -> bool {
    let Source::Plugin { plugin } = &message.source else { return true };
    let original = message.text();
    texts(&mut message.content).for_each(|text| *text = credentials.redact(text));
    let masked = message.text();
    masked == original || session.newest_from(plugin).is_none_or(|seen| seen.text() != masked)
}

fn redact_output(credentials: &dyn Credentials, output: &mut Output) {
    let context = output.context.iter_mut().flat_map(|message| texts(&mut message.content));
    for text in texts(&mut output.content).chain(context).chain(&mut output.meta.diff) {
        *text = credentials.redact(text);
    }
}

fn texts(blocks: &mut [Block]) -> impl Iterator<Item = &mut String> {
    blocks.iter_mut().filter_map(|block| match block {
        Block::Text { text } => Some(text),
        _ => None,
    })
}
