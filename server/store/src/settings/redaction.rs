//! Masks keys in tool results before the model or the log gets them.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::credentials::Credentials;
use dsh_core::tools::{Access, Guard, Output, PostExecute};
use dsh_kernel::{Context, Next};
use dsh_protocol::message::Block;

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

fn redact_output(credentials: &dyn Credentials, output: &mut Output) {
    let context = output.context.iter_mut().flat_map(|message| &mut message.content);
    let texts = output.content.iter_mut().chain(context).filter_map(|block| match block {
        Block::Text { text } => Some(text),
        _ => None,
    });
    for text in texts.chain(&mut output.meta.diff) {
        *text = credentials.redact(text);
    }
}
