//! Asking the editor to edit, save or reload a buffer, and waiting until its text confirms that.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use dsh_core::fail;
use dsh_core::files::{Editor, Splice, minimal_splices, position_at};
use dsh_protocol::editor::{BufferEdit, BufferEditParams, BufferRef, Range, SavePolicy};
use dsh_protocol::methods::{EditBuffer, Method, ReloadBuffer, SaveBuffer};
use ropey::Rope;
use serde_json::{Value, json};

use super::documents::{Buffers, Document};

/// An editor may be stuck at a prompt of its own.
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);
/// For a `didChange` that must come.
const SYNC_PATIENCE: Duration = Duration::from_secs(10);
/// For one that may not.
const GRACE: Duration = Duration::from_secs(1);

pub(super) enum Answer {
    Done {
        saved: bool,
    },
    /// The buffer had moved on, and the server's copy has now caught up.
    Stale,
    Refused(String),
}

pub(super) async fn ask<M: Method>(editor: &dyn Editor, params: &M::Params) -> Result<M::Result> {
    let answer = request(editor, M::NAME, serde_json::to_value(params)?).await?;
    serde_json::from_value(answer)
        .with_context(|| format!("the editor's answer to `{}` is not valid", M::NAME))
}

async fn request(editor: &dyn Editor, method: &str, params: Value) -> Result<Value> {
    let answer = tokio::time::timeout(ANSWER_PATIENCE, editor.request(method, params)).await;
    answer.map_err(|_| {
        fail!(
            "EDITOR_SILENT",
            "the editor did not answer `{method}`; it may be waiting for the user"
        )
    })?
}

/// One open document, and the editor that has it.
pub(super) struct Open {
    pub(super) buffers: Arc<Buffers>,
    pub(super) editor: Arc<dyn Editor>,
    pub(super) document: Document,
}

impl Open {
    pub(super) fn update(&self, change: impl FnOnce(&mut Document)) {
        self.buffers.update(&self.document, change);
    }

    /// Whether the editor only speaks plain LSP, which cannot save or reload.
    pub(super) fn is_stock(&self) -> bool {
        !self.editor.capabilities().buffers
    }

    pub(super) async fn edit(&self, splices: &[Splice], save: SavePolicy) -> Result<Answer> {
        let BufferRef { uri, version } = self.reference();
        let text = &self.document.buffer.text;
        let edit = |Splice { range, text: new_text }: &Splice| BufferEdit {
            range: Range {
                start: position_at(text, range.start),
                end: position_at(text, range.end),
            },
            old_text: text.byte_slice(range.clone()).to_string(),
            new_text: new_text.clone(),
        };
        let edits = splices.iter().map(edit).collect();
        if self.is_stock() {
            return self.apply_edit(edits, spliced(text, splices)).await;
        }
        let params = BufferEditParams { uri, version, edits, save };
        let result = ask::<EditBuffer>(&*self.editor, &params).await?;
        if !result.applied {
            return Ok(self.refusal(result.version, result.reason).await);
        }
        self.catch_up(result.version).await;
        Ok(Answer::Done { saved: result.saved })
    }

    pub(super) async fn save(&self) -> Result<Answer> {
        let result = ask::<SaveBuffer>(&*self.editor, &self.reference()).await?;
        if !result.ok {
            return Ok(self.refusal(result.version, result.reason).await);
        }
        self.catch_up(result.version).await;
        Ok(Answer::Done { saved: true })
    }

    pub(super) async fn reload(&self) -> Result<Answer> {
        let result = ask::<ReloadBuffer>(&*self.editor, &self.reference()).await?;
        if !result.ok {
            return Ok(self.refusal(result.version, result.reason).await);
        }
        // Neovim closes the document and opens it again, maybe with the same version.
        let Document { buffer, revision, opened, .. } = &self.document;
        let arrived = |now: &Document| {
            now.revision != *revision
                && (now.opened != *opened || now.buffer.version >= result.version)
        };
        let patience = if result.version == buffer.version { GRACE } else { SYNC_PATIENCE };
        self.buffers.until(&buffer.uri, patience, |now| now.is_some_and(arrived)).await;
        let mut was_typed_in = false;
        self.update(|now| was_typed_in = now.buffer.version > result.version);
        Ok(Answer::Done { saved: !was_typed_in })
    }

    /// Brings a stock client's buffer up to the disk by an edit. Returns whether its text moved.
    pub(super) async fn imitate_reload(&self, text: &str, on_disk: &str) -> bool {
        // The editor may convert the line ends, so that the edit is not confirmed to the letter.
        self.edit(&minimal_splices(text, on_disk), SavePolicy::Never).await.ok();
        self.moves_within(Duration::ZERO).await
    }

    /// Stock clients report success for edits that they skipped, so only the text is believed.
    async fn apply_edit(&self, edits: Vec<BufferEdit>, expected: Rope) -> Result<Answer> {
        let edits = edits.iter().map(|edit| json!({"range": edit.range, "newText": edit.new_text}));
        let mut edits: Vec<_> = edits.collect();
        let mut edit = json!({});
        // VS Code misplaces a plain edit while the user types, but not an annotated one.
        if self.editor.takes_annotations() {
            edits.iter_mut().for_each(|edit| edit["annotationId"] = "dsh".into());
            edit["changeAnnotations"] =
                json!({"dsh": {"label": "dsh", "needsConfirmation": false}});
        }
        edit["documentChanges"] = json!([{"textDocument": self.reference(), "edits": edits}]);

        let mut is_current = false;
        self.update(|now| {
            is_current = now.revision == self.document.revision;
            now.expected = is_current.then_some(expected);
        });
        if !is_current {
            return Ok(Answer::Stale);
        }
        let params = json!({"label": "dsh", "edit": edit});
        let answer = request(&*self.editor, "workspace/applyEdit", params).await?;
        if answer["applied"] != true {
            let reason = answer["failureReason"].as_str().unwrap_or("it gave no reason");
            let moved = self.moves_within(GRACE).await;
            return Ok(if moved { Answer::Stale } else { Answer::Refused(reason.to_owned()) });
        }
        self.moves_within(SYNC_PATIENCE).await;
        let landed = |now: &Document| now.opened == self.document.opened && now.expected.is_none();
        match self
            .buffers
            .until(&self.document.buffer.uri, GRACE, |now| now.is_some_and(landed))
            .await
        {
            true => Ok(Answer::Done { saved: false }),
            // Sending it again could make the change twice.
            false => Err(fail!(
                "FS_UNCONFIRMED",
                "the editor accepted the edit, but its buffer does not show it as sent; the user may have been typing. Read the file to see what it holds now."
            )),
        }
    }

    async fn refusal(&self, version: i32, reason: Option<String>) -> Answer {
        self.catch_up(version).await;
        match reason.as_deref() {
            Some("stale") if self.moves_within(GRACE).await => Answer::Stale,
            Some("stale") => Answer::Refused(
                "its buffer is not what it last reported; reopening the file sets that right"
                    .into(),
            ),
            _ => Answer::Refused(reason.unwrap_or_else(|| "it gave no reason".into())),
        }
    }

    /// Waits for the `didChange` that brings `version`. If it is lost, the next check finds out.
    async fn catch_up(&self, version: i32) {
        let Document { buffer, opened, .. } = &self.document;
        let arrived = |now: &Document| now.opened != *opened || now.buffer.version >= version;
        self.buffers.until(&buffer.uri, SYNC_PATIENCE, |now| now.is_none_or(arrived)).await;
    }

    async fn moves_within(&self, patience: Duration) -> bool {
        let Document { buffer, revision, .. } = &self.document;
        let moved = |now: Option<&Document>| now.is_none_or(|now| now.revision != *revision);
        self.buffers.until(&buffer.uri, patience, moved).await
    }

    fn reference(&self) -> BufferRef {
        BufferRef { uri: self.document.buffer.uri.clone(), version: self.document.buffer.version }
    }
}

fn spliced(text: &Rope, splices: &[Splice]) -> Rope {
    let mut text = text.clone();
    for splice in splices.iter().rev() {
        let start = text.byte_to_char(splice.range.start);
        text.remove(start..text.byte_to_char(splice.range.end));
        text.insert(start, &splice.text);
    }
    text
}
