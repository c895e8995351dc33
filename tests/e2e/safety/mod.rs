//! Commands, the sandbox, approvals and the file policy.

mod approvals;
mod files;
mod guard;
mod jobs;
mod processes;
mod sandbox;
mod work;

use std::path::Path;

use crate::support::*;

const BACKENDS: [&str; 2] = ["bubblewrap", "landlock"];

/// A server, and a way to have its model make one call at a time.
pub(crate) struct Rig {
    pub(crate) scene: Scene,
    pub(crate) client: Client,
}

impl Rig {
    pub(crate) async fn start(scene: Scene) -> Result<Self> {
        Ok(Self { client: scene.start().await?, scene })
    }

    /// The result of a call that must not ask the user.
    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        let asked = self.client.events("approval/asked").len();
        tokio::select! {
            result = self.turn(tool, arguments) => result,
            Ok(request) = self.client.event("approval/asked", asked) => anyhow::bail!("it asked: {request}"),
        }
    }

    pub(crate) async fn bash(&self, command: &str) -> Result<String> {
        self.call("bash", json!({"command": command})).await
    }

    /// The request of a call that must ask the user, and its result after this answer.
    pub(crate) async fn ask(
        &self,
        tool: &str,
        arguments: Value,
        outcome: &str,
    ) -> Result<(Value, String)> {
        let asked = self.client.events("approval/asked").len();
        let turn = self.turn(tool, arguments);
        tokio::pin!(turn);
        let request = tokio::select! {
            request = self.client.event("approval/asked", asked) => request?,
            result = &mut turn => anyhow::bail!("it did not ask, and gave: {}", result?),
        };
        let answer = json!({"approvalId": request["approvalId"], "outcome": outcome});
        self.client.call("dsh/approval/answer", answer).await?;
        Ok((request, turn.await?))
    }

    /// Under Landlock, a workspace with secret files needs this before commands run unasked.
    async fn accept_exposure(&self, backend: &str) -> Result<()> {
        if backend == "landlock" {
            self.ask("bash", json!({"command": "true"}), "allowed-always").await?;
        }
        Ok(())
    }

    pub(crate) async fn turn(&self, tool: &str, arguments: Value) -> Result<String> {
        self.scene.model.script([calls(tool, arguments), says("Done.")]);
        self.client.run("Go on").await?;
        Ok(self.scene.model.last_request().last_tool_result())
    }

    pub(crate) async fn finish(self) -> Result<()> {
        self.client.shutdown().await
    }
}

pub(crate) fn wider(command: &str, grant: &str) -> Value {
    json!({"command": command, "sandbox_permissions": grant, "justification": "The task needs it."})
}

pub(crate) fn backend_patch(backends: &str) -> String {
    format!("- id: sandbox-local\n  config:\n    backends: [{backends}]\n")
}

/// Runs a script in the workspace as the user would, outside any sandbox.
async fn by_hand(scene: &Scene, script: &str) -> Result<String> {
    let outcome = Outcome::of(scene.program("bash").args(["-ec", script]).spawn()?).await?;
    anyhow::ensure!(outcome.code == Some(0), "{script}: {outcome:?}");
    Ok(outcome.stdout)
}

async fn make_repository(scene: &Scene) -> Result<()> {
    let identity = "[user]\nname = Test\nemail = test@example.com\n[safe]\ndirectory = *\n";
    scene.write(scene.user_home.join(".gitconfig"), identity);
    by_hand(scene, "git init -q -b main; git add -A; git commit -q --allow-empty -m First").await?;
    Ok(())
}

/// How many processes of the machine work in `folder`, which belongs to one test.
pub(crate) fn processes_in(folder: &Path) -> usize {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let folders = processes.filter_map(|process| process.path().join("cwd").read_link().ok());
    folders.filter(|cwd| cwd == folder).count()
}
