//! One running language server.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use dsh_core::fail;
use dsh_core::files::{Actor, uri_of_path};
use dsh_core::host::log_stderr;
use dsh_core::lsp::{Found, LspAnswer, Operation};
use dsh_core::process::Process;
use dsh_kernel::Context;
use dsh_protocol::editor::{DiagnosticsResult, Position};
use dsh_wire::{Connection, Framing, Peer, RpcError};
use serde_json::{Value, json};
use tokio::sync::{SetOnce, watch};
use tokio::time::{sleep, timeout};

use super::answers;
use super::config::ServerConfig;
use super::listener::{Heard, LOADING, Listener};
use super::mirror::Mirror;

const INDEXING_PATIENCE: Duration = Duration::from_secs(20);
const DIAGNOSTICS_PATIENCE: Duration = Duration::from_secs(30);
/// Published diagnostics count once they have stood for this long: the first may be partial.
const SETTLED: Duration = Duration::from_secs(1);
const CONTENT_MODIFIED: i64 = -32801;
const SERVER_CANCELLED: i64 = -32802;

pub(super) struct Server {
    name: String,
    peer: Peer,
    heard: Arc<watch::Sender<Heard>>,
    mirror: Mirror,
    ended: Arc<SetOnce<String>>,
}

impl Server {
    /// The process ends with `life`.
    pub(super) async fn start(
        life: &Context,
        name: &str,
        config: &ServerConfig,
        roots: &[std::path::PathBuf],
        process: Process,
    ) -> Result<Self> {
        let Process { stdin, stdout, stderr, control, .. } = process;
        let stdin = stdin.context("the process has no input")?;
        let last_words = log_stderr(life, name, stderr)?;
        let folder = |root: &Path| json!({"uri": uri_of_path(root), "name": root.file_name().map(|name| name.to_string_lossy())});
        let folders: Value = roots.iter().map(|root| folder(root)).collect();
        let (heard, ended) = (Arc::<watch::Sender<Heard>>::default(), Arc::new(SetOnce::new()));
        let connection = Connection::over(stdout, stdin, Framing::Headers);
        let peer = connection.peer();
        let mirror = Mirror::new(peer.clone(), heard.clone(), config.clone());
        let listener = Listener {
            heard: heard.clone(),
            settings: config.settings.clone(),
            folders: folders.clone(),
        };
        let server = Self { name: name.to_owned(), peer, heard, mirror, ended: ended.clone() };
        let stopped = ended.clone();
        life.defer(async move { _ = stopped.set("it was stopped".to_owned()) })?;
        life.spawn(async move {
            connection.serve(listener).await.ok();
            let ending = control
                .stop()
                .await
                .map_or_else(|error| format!("{error:#}"), |exit| exit.to_string());
            ended.set(ending + &last_words.text().await).ok();
            Ok(())
        })?;
        let answer = server.request("initialize", introduction(config, folders)).await?;
        if answer["capabilities"]["diagnosticProvider"].is_object() {
            server.heard.send_modify(|heard| heard.takes_pulls = true);
        }
        if answer["serverInfo"]["name"] == "rust-analyzer" {
            server.heard.send_modify(|heard| _ = heard.working.insert(LOADING.to_owned()));
        }
        server.peer.notify("initialized", &json!({})).await.ok();
        let settings =
            json!({"settings": config.settings.as_object().cloned().unwrap_or_default()});
        server.peer.notify("workspace/didChangeConfiguration", &settings).await.ok();
        Ok(server)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.peer.is_closed()
    }

    pub(super) async fn query(
        &mut self,
        actor: &Actor,
        operation: Operation,
        path: &Path,
        position: Position,
    ) -> Result<LspAnswer> {
        let version = self.mirror.update(actor, path).await?;
        let document = json!({"uri": uri_of_path(path)});
        let mut notes = Vec::new();
        if operation != Operation::Symbols && !self.is_idle_soon().await {
            notes.push(format!("{} is still indexing, so this may be incomplete.", self.name));
        }
        let found = match operation {
            Operation::Diagnostics => Found::Diagnostics(self.diagnostics(path, version).await?),
            _ => {
                let mut params = json!({"textDocument": document});
                if operation != Operation::Symbols {
                    params["position"] = json!(position);
                }
                if operation == Operation::FindReferences {
                    params["context"] = json!({"includeDeclaration": true});
                }
                answers::found(operation, self.request(answers::method(operation), params).await?)?
            }
        };
        Ok(LspAnswer { found, notes })
    }

    async fn is_idle_soon(&self) -> bool {
        let mut heard = self.heard.subscribe();
        tokio::select! {
            _ = heard.wait_for(Heard::is_idle) => true,
            () = self.peer.closed() => true,
            () = sleep(INDEXING_PATIENCE) => false,
        }
    }

    async fn diagnostics(&self, path: &Path, version: i64) -> Result<DiagnosticsResult> {
        let uri = uri_of_path(path);
        let mut heard = self.heard.subscribe();
        let pulled = async {
            heard.wait_for(|heard| heard.takes_pulls).await.ok();
            let params = json!({"textDocument": {"uri": uri}});
            self.request(answers::method(Operation::Diagnostics), params).await
        };
        let items = tokio::select! {
            report = pulled => report?.get_mut("items").map(Value::take),
            items = self.published(path, version) => Some(items),
            () = sleep(DIAGNOSTICS_PATIENCE) => None,
            () = self.peer.closed() => return Err(self.loss().await),
        };
        let fresh = items.is_some();
        Ok(DiagnosticsResult {
            fresh,
            diagnostics: answers::diagnostics(&uri, items.unwrap_or_default())?,
        })
    }

    async fn published(&self, path: &Path, version: i64) -> Value {
        let mut heard = self.heard.subscribe();
        loop {
            let items = {
                let heard = heard.borrow_and_update();
                let is_final = !heard.takes_pulls && heard.working.is_empty();
                let published = heard.diagnostics.get(path).cloned().flatten();
                published.filter(|each| is_final && each.version.is_none_or(|its| its == version))
            };
            if let (Some(published), Err(_)) = (items, timeout(SETTLED, heard.changed()).await) {
                return published.items;
            }
        }
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let name = &self.name;
        loop {
            let error = match self.peer.request(method, &params).await {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            match error.code {
                _ if self.has_ended() => return Err(self.loss().await),
                // The server was busy with a change. The tool's time limit bounds these attempts.
                CONTENT_MODIFIED | SERVER_CANCELLED => sleep(Duration::from_millis(200)).await,
                RpcError::METHOD_NOT_FOUND => {
                    return Err(fail!(
                        "LSP_UNSUPPORTED",
                        "{name} does not offer this operation. Try another, or grep."
                    ));
                }
                _ => return Err(fail!("LSP_FAILED", "{name} refused `{method}`: {error}")),
            }
        }
    }

    async fn loss(&self) -> anyhow::Error {
        let (name, ending) = (&self.name, self.ended.wait().await);
        fail!(
            "LSP_FAILED",
            "the language server {name} ended: {ending}. The next call starts it again."
        )
    }
}

fn introduction(config: &ServerConfig, folders: Value) -> Value {
    json!({
        // A confined or remote server cannot see this process, and would take it for dead.
        "processId": null,
        "clientInfo": {"name": "dsh", "version": env!("CARGO_PKG_VERSION")},
        "rootUri": folders[0]["uri"],
        "workspaceFolders": folders,
        "initializationOptions": config.initialization_options,
        "capabilities": {
            "window": {"workDoneProgress": true},
            "workspace": {
                "configuration": true,
                "workspaceFolders": true,
                "didChangeWatchedFiles": {"dynamicRegistration": true},
            },
            "textDocument": {
                "hover": {"contentFormat": ["markdown", "plaintext"]},
                "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
                "publishDiagnostics": {"versionSupport": true},
                "diagnostic": {"dynamicRegistration": true},
            },
            "experimental": {"serverStatusNotification": true},
        },
    })
}
