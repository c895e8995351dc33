//! The handshake, workspace folders, document sync and code actions.

use std::path::PathBuf;
use std::sync::Arc;

use dsh_core::files::DocumentEvent;
use dsh_protocol::VERSION;
use dsh_protocol::editor::EditorState;
use dsh_protocol::methods::{EditorStateChanged, Method};
use dsh_protocol::session::Capabilities;
use lsp_types::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tower_lsp::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp::{LanguageServer, LspService};

use super::actions::COMMANDS;
use super::editor::{Connection, range_from};
use super::stock::Stock;
use crate::client::Client;

pub(super) struct Backend {
    client: Arc<Client>,
    editor: Arc<Connection>,
    stock: Arc<Stock>,
}

impl Backend {
    pub(super) fn service(client: Arc<Client>) -> LspService<Self> {
        let editor = Connection::new(client.clone());
        let backend = Self { stock: Stock::new(editor.clone()), editor, client };
        let service = LspService::build(|_| backend);
        service.custom_method(EditorStateChanged::NAME, Self::editor_state).finish().0
    }

    async fn editor_state(&self, mut state: EditorState) {
        // Document URIs arrive parsed, so these must be spelled as the parser would.
        for uri in &mut state.dirty {
            if let Ok(parsed) = Url::parse(uri) {
                *uri = parsed.into();
            }
        }
        if let Some(documents) = self.editor.documents() {
            documents.set_state(state);
        }
    }

    fn sync(&self, uri: &Url, event: DocumentEvent) {
        if let Some(documents) = self.editor.documents() {
            documents.sync(uri.as_str(), event);
        }
    }
}

#[tower_lsp::async_trait]
impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let capabilities =
            match params.capabilities.experimental.as_ref().and_then(|all| all.get("dsh")) {
                Some(ours) => Capabilities::deserialize(ours).map_err(|error| {
                    Error::invalid_params(format!("capabilities.experimental.dsh: {error}"))
                })?,
                None => Capabilities::default(),
            };
        if capabilities.version > VERSION {
            let message = format!(
                "the client speaks version {} of the protocol and this dsh {VERSION}; upgrade dsh",
                capabilities.version
            );
            return Err(Error::invalid_params(message));
        }
        let mut uris: Vec<_> =
            params.workspace_folders.into_iter().flatten().map(|folder| folder.uri).collect();
        if uris.is_empty() {
            uris.extend(params.root_uri);
        }
        self.client.set_roots(uris.iter().filter_map(root_of).collect());
        // Our own clients have better ways to the agent, and must not gain a light bulb on every line.
        let (is_stock, offers_languages) = (capabilities.version == 0, capabilities.languages);
        self.client.capabilities.set(capabilities).ok();
        self.editor.lsp.set(params.capabilities).ok();
        if offers_languages {
            self.editor.documents();
        }

        let folders = WorkspaceFoldersServerCapabilities {
            supported: Some(true),
            change_notifications: Some(OneOf::Left(true)),
        };
        let capabilities = ServerCapabilities {
            position_encoding: Some(PositionEncodingKind::UTF16),
            text_document_sync: Some(TextDocumentSyncCapability::Options(
                TextDocumentSyncOptions {
                    open_close: Some(true),
                    change: Some(TextDocumentSyncKind::INCREMENTAL),
                    save: Some(true.into()),
                    ..Default::default()
                },
            )),
            workspace: Some(WorkspaceServerCapabilities {
                workspace_folders: Some(folders),
                file_operations: None,
            }),
            code_action_provider: is_stock.then_some(true.into()),
            execute_command_provider: is_stock.then(|| ExecuteCommandOptions {
                commands: COMMANDS.map(str::to_owned).into(),
                ..Default::default()
            }),
            experimental: Some(json!({"dsh": {"version": VERSION}})),
            ..Default::default()
        };
        let server_info = ServerInfo {
            name: "dsh".to_owned(),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        };
        Ok(InitializeResult { capabilities, server_info: Some(server_info) })
    }

    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let paths = |folders: &[WorkspaceFolder]| {
            folders.iter().filter_map(|folder| root_of(&folder.uri)).collect()
        };
        let (added, removed): (Vec<_>, Vec<_>) =
            (paths(&params.event.added), paths(&params.event.removed));
        let mut roots = self.client.roots();
        roots.retain(|root| !removed.contains(root) && !added.contains(root));
        self.client.set_roots([roots, added].concat());
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem { uri, version, text, .. } = params.text_document;
        self.sync(&uri, DocumentEvent::Opened { version, text });
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        let VersionedTextDocumentIdentifier { uri, version } = params.text_document;
        let changes = params.content_changes.into_iter();
        let changes = changes.map(|change| (change.range.map(range_from), change.text)).collect();
        self.sync(&uri, DocumentEvent::Changed { version, changes });
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        self.sync(&params.text_document.uri, DocumentEvent::Saved);
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.sync(&params.text_document.uri, DocumentEvent::Closed);
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        // An editor that asks for one kind, such as fixes on save, may run them unasked.
        if params.context.only.is_some() {
            return Ok(None);
        }
        let commands = self.stock.actions(&params).await.map_err(failed)?;
        Ok(Some(commands.into_iter().map(CodeActionOrCommand::Command).collect()))
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        self.stock.execute(params).await.map(|()| None).map_err(failed)
    }

    // Without this, tower-lsp logs a warning.
    async fn did_change_configuration(&self, _: DidChangeConfigurationParams) {}
}

fn failed(error: anyhow::Error) -> Error {
    const REQUEST_FAILED: i64 = -32803;
    Error {
        code: ErrorCode::ServerError(REQUEST_FAILED),
        message: format!("{error:#}").into(),
        data: None,
    }
}

fn root_of(uri: &Url) -> Option<PathBuf> {
    let path = uri.to_file_path().ok()?;
    Some(path.canonicalize().unwrap_or(path))
}
