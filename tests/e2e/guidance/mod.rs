//! Instructions, skills, todos, plans, goals and guards.

mod goals;
mod guards;
mod instructions;
mod plans;
mod skills;

use crate::safety::Rig;
use crate::support::*;

const NOTES: &str = "NOTES: all is well.";

/// A scene whose model can write summaries.
pub(crate) async fn scene() -> Result<Scene> {
    let scene = Scene::new([]).await?;
    scene.model.respond_with(|request| asks_for_summary(request).then(|| says(NOTES)));
    Ok(scene)
}

fn asks_for_summary(request: &ModelRequest) -> bool {
    request.contains("about to be removed from your context")
}

impl Rig {
    /// All user-role text of the request that this prompt causes.
    async fn hears(&self, prompt: &str) -> Result<String> {
        self.scene.model.script([says("Fine.")]);
        self.client.run(prompt).await?;
        Ok(self.heard())
    }

    fn heard(&self) -> String {
        self.scene.model.last_request().texts("user").join("\n")
    }

    /// Runs a command that starts one turn, and returns what the model read last.
    async fn prompted_by(&self, line: &str) -> Result<String> {
        let turns = self.client.events("turn/end").len();
        self.scene.model.script([says("Fine.")]);
        self.client.command(line).await?;
        self.client.event("turn/end", turns).await?;
        self.scene.model.last_request().texts("user").pop().context("no prompt")
    }

    pub(crate) async fn compact(&self) -> Result<()> {
        self.hears(&"Something to forget. ".repeat(100)).await?;
        assert_has(self.client.command("/compact").await?["text"].to_string(), "Compacted");
        Ok(())
    }

    /// The same session in a new process.
    pub(crate) async fn restart(self) -> Result<Self> {
        let Self { scene, client } = self;
        let id = client.session.clone();
        client.stop().await?;
        let mut client = scene.connect(json!({"version": 1, "approvals": true})).await?;
        client.open_session(&id).await?;
        Ok(Self { scene, client })
    }

    /// The same session after a compaction and a restart.
    pub(crate) async fn aged(self) -> Result<Self> {
        self.compact().await?;
        self.restart().await
    }

    fn notices(&self) -> String {
        self.client.node_texts("notice").join("\n")
    }
}

#[tokio::test]
async fn these_tools_take_little_of_each_request() -> Result<()> {
    let rig = Rig::start(scene().await?).await?;
    rig.hears("Hello").await?;

    let ours = ["skill", "todo_write", "exit_plan_mode", "create_goal", "update_goal", "web_fetch"];
    let request = rig.scene.model.last_request();
    let tools = request.0["tools"].as_array().context("no tools")?.iter();
    let tools = tools.filter(|tool| ours.iter().any(|name| tool["function"]["name"] == *name));
    let sizes: Vec<_> = tools.map(|tool| tool.to_string().len()).collect();
    assert_eq!(sizes.len(), ours.len());
    assert!(sizes.iter().sum::<usize>() < 2200, "{sizes:?}");
    rig.finish().await
}
