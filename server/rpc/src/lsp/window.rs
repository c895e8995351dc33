//! What plain LSP can show a person: messages, a page and progress.

use std::io::Write;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::files::uri_of_path;
use dsh_core::text::{plain_text, shorten};
use dsh_protocol::events::ToolCalled;
use lsp_types::{MessageType, WindowClientCapabilities};
use serde_json::{Value, json};

use super::editor::Connection;

/// About what a status line holds.
const MESSAGE_BYTES: usize = 200;

pub(super) struct Window {
    editor: Arc<Connection>,
}

impl Window {
    pub(super) fn new(editor: Arc<Connection>) -> Self {
        Self { editor }
    }

    fn can(&self, ability: fn(&WindowClientCapabilities) -> Option<bool>) -> bool {
        self.editor.lsp.get().and_then(|lsp| ability(lsp.window.as_ref()?)).unwrap_or(false)
    }

    pub(super) async fn say(&self, kind: MessageType, text: &str) -> Result<()> {
        // Some editors drop line breaks, and run the words together.
        let line = Vec::from_iter(text.split_whitespace()).join(" ");
        let params = json!({"type": kind, "message": format!("dsh: {line}")});
        Ok(self.editor.client.peer.notify("window/showMessage", &params).await?)
    }

    /// Shows Markdown as a message if it fits in one, else as a page.
    pub(super) async fn tell(&self, markdown: &str) -> Result<()> {
        match markdown.trim() {
            "" => self.say(MessageType::INFO, "Done.").await,
            text if text.len() > MESSAGE_BYTES || text.contains('\n') => self.show_page(text).await,
            text => self.say(MessageType::INFO, &plain_text(text)).await,
        }
    }

    /// Opens Markdown in an owner-only file that goes with the connection.
    pub(super) async fn show_page(&self, markdown: &str) -> Result<()> {
        if self.can(|window| Some(window.show_document.as_ref()?.support)) {
            let mut file = tempfile::Builder::new().prefix("dsh-").suffix(".md").tempfile()?;
            writeln!(file, "{}", markdown.trim_end())?;
            let (client, file) = (&self.editor.client, file.into_temp_path());
            // Taking the focus would send the user's next keystrokes to the wrong file.
            let params = json!({"uri": uri_of_path(&file), "takeFocus": false});
            client.ctx.defer(async move { drop(file) })?;
            let shown = client.peer.request::<Value>("window/showDocument", &params).await;
            if shown.is_ok_and(|shown| shown["success"] == true) {
                return Ok(());
            }
        }
        self.say(MessageType::INFO, markdown).await
    }

    /// Reports the tool calls that are logged from event `from` on, until `work` ends.
    pub(super) async fn with_progress<T>(
        &self,
        agent: &Agent,
        mut from: u64,
        work: impl Future<Output = T>,
    ) -> T {
        let (peer, token) = (&self.editor.client.peer, dsh_core::new_id());
        let params = json!({"token": token});
        if !self.can(|window| window.work_done_progress)
            || peer.request::<Value>("window/workDoneProgress/create", &params).await.is_err()
        {
            return work.await;
        }
        let send = |value: Value| {
            let params = json!({"token": token, "value": value});
            async move { _ = peer.notify("$/progress", &params).await }
        };
        send(json!({"kind": "begin", "title": "dsh", "message": "thinking"})).await;
        let mut work = pin!(work);
        loop {
            let done = tokio::select! {
                done = &mut work => Some(done),
                () = agent.session.reached(from) => None,
            };
            let events = agent.session.events(from, usize::MAX);
            from += events.len() as u64;
            if let Some(call) = events.iter().rev().find_map(|event| event.parse::<ToolCalled>()) {
                send(json!({"kind": "report", "message": describe(&call)})).await;
            }
            if let Some(done) = done {
                send(json!({"kind": "end"})).await;
                return done;
            }
        }
    }
}

fn describe(call: &ToolCalled) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let subject = ["file_path", "pattern", "command"]
        .iter()
        .find_map(|key| arguments[key].as_str()?.lines().next());
    format!("{} {}", call.name, shorten(subject.unwrap_or_default(), 60))
}
