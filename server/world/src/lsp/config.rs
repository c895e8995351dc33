//! Which server covers a file: the workspace's choice if it is trusted, else the user's.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use dsh_core::files::{Actor, FileText, Fs};
use dsh_core::safety::Safety;
use dsh_kernel::config_file::typed;
use dsh_kernel::yaml;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub(super) const WORKSPACE_FILE: &str = ".dsh/lsp.yaml";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: usize = 1 << 20;

/// By name. `null` turns a server off.
pub(super) type Servers = BTreeMap<String, Option<ServerConfig>>;

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ServerConfig {
    /// A program that speaks LSP on stdio, and its arguments.
    pub(super) command: Vec<String>,
    /// File extensions, each with its LSP language id.
    pub(super) extensions: BTreeMap<String, String>,
    /// Sent with `initialize`.
    pub(super) initialization_options: Value,
    /// What the server's `workspace/configuration` requests read.
    pub(super) settings: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WorkspaceFile {
    version: Option<u32>,
    servers: Servers,
}

impl ServerConfig {
    pub(super) fn language_of(&self, path: &Path) -> Option<&str> {
        let extension = path.extension()?.to_str()?;
        let mut languages = self.extensions.iter();
        Some(languages.find(|(each, _)| each.trim_start_matches('.') == extension)?.1)
    }

    /// Matches the files that the server covers.
    pub(super) fn glob(&self) -> String {
        let extensions: Vec<_> =
            self.extensions.keys().map(|each| each.trim_start_matches('.')).collect();
        format!("*.{{{}}}", extensions.join(","))
    }
}

pub(super) fn check(servers: &Servers) -> Result<()> {
    for (name, server) in servers {
        let is_whole =
            |server: &ServerConfig| !server.command.is_empty() && !server.extensions.is_empty();
        ensure!(
            server.as_ref().is_none_or(is_whole),
            "the server `{name}` needs a `command` and `extensions`"
        );
    }
    Ok(())
}

/// The servers that cover `path`, best first, and a note if the workspace's were left out.
pub(super) async fn candidates(
    actor: &Actor,
    users: &Servers,
    path: &Path,
) -> Result<(Vec<(String, ServerConfig)>, Option<String>)> {
    let agent = actor.agent();
    let (fs, cwd) = (agent.ctx.require::<dyn Fs>()?, agent.session.cwd());
    let file = fs.load(actor, &fs.resolve(agent, WORKSPACE_FILE).await?).await;
    let is_trusted = agent.ctx.require::<dyn Safety>()?.is_trusted(cwd);
    let note = (!is_trusted && matches!(file, Ok(Some(_)))).then(|| {
        format!("The servers in {WORKSPACE_FILE} start only once the user trusts this workspace with /trust.")
    });
    let own = match is_trusted {
        true => file?
            .map_or_else(|| Ok(Servers::new()), |file| parse(&file))
            .with_context(|| format!("{WORKSPACE_FILE} is not valid"))?,
        false => Servers::new(),
    };
    let all = own.iter().chain(users.iter().filter(|(name, _)| !own.contains_key(*name)));
    let covering = all.filter_map(|(name, server)| {
        let server = server.as_ref().filter(|server| server.language_of(path).is_some())?;
        Some((name.clone(), server.clone()))
    });
    Ok((covering.collect(), note))
}

fn parse(FileText { text, lossy, .. }: &FileText) -> Result<Servers> {
    ensure!(!lossy, "it is not UTF-8 text; save it as UTF-8");
    ensure!(text.len() <= MAX_FILE_BYTES, "it is over the limit of 1 MiB");
    let file: Option<WorkspaceFile> = typed(&yaml::parse(text)?)?;
    let WorkspaceFile { version, servers } = file.unwrap_or_default();
    ensure!(
        version.is_none_or(|version| version == VERSION),
        "this dsh reads only `version: {VERSION}`"
    );
    check(&servers)?;
    Ok(servers)
}
