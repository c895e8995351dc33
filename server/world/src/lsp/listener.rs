//! What a language server says unasked. It can read its settings, and change nothing.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use dsh_core::files::path_of_uri;
use dsh_wire::{Handler, Reply, RpcError};
use futures_util::FutureExt;
use serde_json::{Value, json};
use tokio::sync::watch;

/// Stands for rust-analyzer's own report that it is loading, which starts before any progress.
pub(super) const LOADING: &str = "experimental/serverStatus";

#[derive(Default)]
pub(super) struct Heard {
    /// The tokens of unfinished work, such as indexing.
    pub(super) working: HashSet<String>,
    /// Whether it answers requests for diagnostics, which is surer than waiting for them.
    pub(super) takes_pulls: bool,
    /// Only for the file last asked about, and `None` from a change until the server has published again.
    pub(super) diagnostics: HashMap<PathBuf, Option<Published>>,
}

impl Heard {
    /// A server that takes pulls may check only on demand, and pyright's progress then never ends.
    pub(super) fn is_idle(&self) -> bool {
        self.working.is_empty() || (self.takes_pulls && !self.working.contains(LOADING))
    }
}

#[derive(Clone)]
pub(super) struct Published {
    pub(super) version: Option<i64>,
    pub(super) items: Value,
}

pub(super) struct Listener {
    pub(super) heard: Arc<watch::Sender<Heard>>,
    pub(super) settings: Value,
    pub(super) folders: Value,
}

impl Listener {
    fn setting(&self, item: &Value) -> Value {
        let section = item["section"].as_str().unwrap_or_default();
        let keys = section.split('.').filter(|key| !key.is_empty());
        keys.fold(&self.settings, |value, key| &value[key]).clone()
    }
}

impl Handler for Listener {
    fn request(&mut self, method: &str, params: Value) -> Reply {
        let mut registrations = params["registrations"].as_array().into_iter().flatten();
        if registrations.any(|each| each["method"] == "textDocument/diagnostic") {
            self.heard.send_modify(|heard| heard.takes_pulls = true);
        }
        let result = match method {
            "workspace/configuration" => Ok(params["items"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|item| self.setting(item))
                .collect()),
            "workspace/workspaceFolders" => Ok(self.folders.clone()),
            "workspace/applyEdit" => Ok(json!({"applied": false})),
            "client/registerCapability"
            | "client/unregisterCapability"
            | "window/workDoneProgress/create"
            | "window/showMessageRequest"
            | "workspace/diagnostic/refresh" => Ok(Value::Null),
            _ => Err(RpcError::method_not_found(method)),
        };
        let outcome = result.and_then(|result| {
            serde_json::value::to_raw_value(&result).map_err(RpcError::internal)
        });
        Reply::Inline(std::future::ready(outcome).boxed())
    }

    async fn notification(&mut self, method: &str, mut params: Value) {
        let set_working = |token: String, working: bool| {
            self.heard.send_if_modified(|heard| match working {
                true => heard.working.insert(token),
                false => heard.working.remove(&token),
            });
        };
        match method {
            "$/progress" => {
                set_working(params["token"].to_string(), params["value"]["kind"] != "end")
            }
            LOADING => set_working(LOADING.to_owned(), params["quiescent"] == false),
            "textDocument/publishDiagnostics" => {
                let Some(path) = params["uri"].as_str().and_then(path_of_uri) else { return };
                let (version, items) = (params["version"].as_i64(), params["diagnostics"].take());
                self.heard.send_if_modified(|heard| {
                    let entry = heard.diagnostics.get_mut(&path);
                    entry.map(|entry| *entry = Some(Published { version, items })).is_some()
                });
            }
            _ => {}
        }
    }
}
