//! Shows a bad edit of a patch or of the settings as a diagnostic on that file's line.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::launch::{ConfigChecked, ConfigProblem};
use lsp_types::notification::{Notification, PublishDiagnostics};
use lsp_types::{Diagnostic, DiagnosticSeverity, Position, PublishDiagnosticsParams, Range, Url};
use tokio::sync::watch;

use crate::client::Client;

pub(crate) fn publish_to(client: &Arc<Client>) -> Result<()> {
    let (checked, mut problems) = watch::channel(None);
    client.ctx.on(move |event: &ConfigChecked| _ = checked.send(event.problem.clone()))?;
    let peer = client.peer.clone();
    Ok(client.ctx.spawn(async move {
        let mut marked = None;
        while problems.changed().await.is_ok() {
            let found = problems.borrow_and_update().clone().and_then(diagnose);
            let cleared =
                std::mem::replace(&mut marked, found.as_ref().map(|found| found.uri.clone()));
            let cleared = cleared.map(|uri| PublishDiagnosticsParams::new(uri, Vec::new(), None));
            for params in cleared.into_iter().chain(found) {
                peer.notify(PublishDiagnostics::METHOD, &params).await.ok();
            }
        }
        Ok(())
    })?)
}

fn diagnose(
    ConfigProblem { file, line, message }: ConfigProblem,
) -> Option<PublishDiagnosticsParams> {
    let uri = Url::from_file_path(std::path::absolute(file?).ok()?).ok()?;
    let diagnostic = Diagnostic {
        range: Range::new(Position::new(line as u32 - 1, 0), Position::new(line as u32, 0)),
        severity: Some(DiagnosticSeverity::ERROR),
        source: Some("dsh".to_owned()),
        message,
        ..Diagnostic::default()
    };
    Some(PublishDiagnosticsParams::new(uri, vec![diagnostic], None))
}
