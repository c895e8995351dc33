//! An empty home, a workspace and a scripted model, from which servers and commands start.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use dsh_test_model::{Reply, ScriptedModel};
use dsh_test_traces::Sides;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::client::{Client, DEADLINE};

pub struct Scene {
    pub model: ScriptedModel,
    /// Holds the three folders below, and is outside the workspace.
    pub root: PathBuf,
    pub workspace: PathBuf,
    /// `$HOME`.
    pub user_home: PathBuf,
    /// `$DSH_HOME`.
    pub home: PathBuf,
    environment: Vec<(String, OsString)>,
    traces: TempDir,
    checked: Sides,
    _folder: TempDir,
}

/// Every message of every connection must fit the published schema.
impl Drop for Scene {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            dsh_test_traces::check(self.traces.path(), self.checked).expect("the traces are valid");
        }
    }
}

/// What a command that ran to its end left behind.
#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scene {
    pub async fn new(script: impl IntoIterator<Item = Reply>) -> Result<Self> {
        // Not /tmp, which sandboxes treat specially, nor inside this repository.
        let folder = tempfile::Builder::new().prefix("dsh-test-").tempdir_in("/var/tmp")?;
        let root = folder.path().canonicalize()?;
        let (workspace, user_home, home) =
            (root.join("workspace"), root.join("home"), root.join("home/dsh"));
        std::fs::create_dir_all(&workspace)?;
        std::fs::create_dir_all(&home)?;
        let model = ScriptedModel::start().await?;
        model.script(script);
        let (url, path) = (model.url.clone(), std::env::var_os("PATH").unwrap_or_default());
        let scene = Self {
            model,
            root,
            workspace,
            user_home: user_home.clone(),
            home: home.clone(),
            environment: Vec::new(),
            traces: tempfile::tempdir()?,
            checked: Sides::Both,
            _folder: folder,
        };
        let traces = scene.traces.path().to_owned();
        // Some servers run as another user.
        std::fs::set_permissions(&traces, PermissionsExt::from_mode(0o1777))?;
        let scene = scene
            .env("PATH", path)
            .env("LANG", "C.UTF-8")
            .env("HOME", user_home)
            .env("DSH_HOME", home)
            .env("DSH_TRACE", traces);
        Ok(scene.env("DEEPSEEK_BASE_URL", url).env("DEEPSEEK_API_KEY", "sk-scripted-0123456789"))
    }

    /// A peer sends bad messages on purpose, so only the server's are held to the schema.
    pub fn with_a_bad_peer(mut self) -> Self {
        self.checked = Sides::Server;
        self
    }

    /// An empty value unsets the variable.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.retain(|(other, _)| other != name);
        self.environment.extend(
            [(name.to_owned(), value.into())].into_iter().filter(|(_, value)| !value.is_empty()),
        );
        self
    }

    /// Adds a file; a relative path lies in the workspace.
    pub fn file(self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    /// Sets the home patch.
    pub fn patch(self, yaml: &str) -> Self {
        self.write(self.home.join("cordis.patch.yml"), yaml);
        self
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.workspace.join(path)
    }

    pub fn uri(&self, path: impl AsRef<Path>) -> String {
        url::Url::from_file_path(self.path(path)).expect("the path is absolute").into()
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().expect("a file has a parent"))
            .expect("the folder can be made");
        std::fs::write(path, content).expect("the file can be written");
    }

    pub fn disk(&self, path: impl AsRef<Path>) -> Result<String> {
        std::fs::read_to_string(self.path(&path))
            .with_context(|| path.as_ref().display().to_string())
    }

    /// The real binary in the workspace, with an environment built from nothing.
    pub fn command(&self) -> Command {
        self.program(env!("CARGO_BIN_EXE_dsh"))
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.environment.clone())
            .current_dir(&self.workspace)
            .kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `dsh` with these arguments to its end.
    pub async fn dsh(&self, arguments: &[&str]) -> Result<Outcome> {
        Outcome::of(self.command().args(arguments).spawn()?).await
    }

    /// A server whose client answers approvals, with a new session.
    pub async fn start(&self) -> Result<Client> {
        self.start_with(json!({"version": 1, "approvals": true})).await
    }

    pub async fn start_with(&self, capabilities: Value) -> Result<Client> {
        let mut client = self.connect(capabilities).await?;
        client.new_session().await?;
        Ok(client)
    }

    /// An initialized server with no session yet.
    pub async fn connect(&self, capabilities: Value) -> Result<Client> {
        let client = Client::spawn(self.command(), &self.model)?;
        client.initialize(self, capabilities).await?;
        Ok(client)
    }
}

impl Outcome {
    pub async fn of(child: tokio::process::Child) -> Result<Self> {
        let output = tokio::time::timeout(DEADLINE, child.wait_with_output())
            .await
            .context("the command did not end")??;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ok(Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        })
    }
}
