use super::*;
use crate::safety::wider;

const PLAN: &str = "## Steps\n\n1. Add `b.txt`";

fn todos(statuses: [&str; 2]) -> Value {
    let [first, second] = statuses;
    json!({"todos": [{"content": "Parse <b>", "status": first}, {"content": "Test", "status": second}]})
}

#[tokio::test]
async fn a_todo_list_shows_once_a_turn_and_outlasts_restart_and_compaction() -> Result<()> {
    let rig = Rig::start(scene().await?).await?;
    let (early, late) = (todos(["in_progress", "pending"]), todos(["completed", "in_progress"]));
    rig.scene.model.script([calls("todo_write", early)]);
    assert_eq!(rig.call("todo_write", late.clone()).await?, "1 of 2 done.");
    let list = "- [x] Parse \\<b>\n- [ ] **Test** (in progress)";
    assert_eq!(rig.client.node_texts("todos"), [list]);
    assert!(rig.client.nodes().iter().any(|node| node["kind"] == "todos" && node["data"] == late));
    assert_lacks(rig.heard(), list);

    let blank = json!({"todos": [{"content": " ", "status": "pending"}]});
    assert_has(rig.call("todo_write", blank).await?, "todo 1 is blank");
    rig.call("todo_write", todos(["completed", "completed"])).await?;
    rig.client.command("/rewind").await?;
    rig.compact().await?;
    let rig = rig.restart().await?;

    assert_has(rig.hears("Go on").await?, list);
    assert_eq!(rig.client.node_texts("todos"), [list]);
    rig.finish().await
}

async fn assert_held(rig: &Rig) -> Result<()> {
    let write = json!({"file_path": "a.txt", "content": "a"});
    assert_has(rig.call("write", write).await?, "In plan mode");
    assert_has(rig.heard(), "Plan mode is on");
    assert_has(rig.call("bash", wider("touch a.txt", "workspace-write")).await?, "In plan mode");
    rig.bash("touch a.txt").await?;
    assert!(!rig.scene.path("a.txt").exists());
    Ok(())
}

#[tokio::test]
async fn plan_mode_holds_even_full_access_across_restart_and_compaction() -> Result<()> {
    let rig = Rig::start(scene().await?).await?;
    rig.client.command("/permission danger-full-access").await?;
    assert_eq!(rig.prompted_by("/plan Add a file").await?, "Add a file");
    assert_held(&rig).await?;

    rig.compact().await?;
    let rig = rig.restart().await?;
    assert_held(&rig).await?;

    assert_eq!(rig.client.command("/plan").await?["choices"][1]["line"], "/plan off");
    rig.client.command("/plan off").await?;
    rig.bash("touch a.txt").await?;
    assert!(rig.scene.path("a.txt").exists());
    assert_has(rig.heard(), "Plan mode is off");
    assert_has(rig.call("exit_plan_mode", json!({"plan": PLAN})).await?, "plan mode is off");
    rig.finish().await
}

#[tokio::test]
async fn only_an_approved_plan_ends_it_and_a_rewind_takes_that_back() -> Result<()> {
    let rig = Rig::start(scene().await?).await?;
    rig.client.command("/plan").await?;
    let proposal = json!({"description": "Add a file", "plan": PLAN});

    let (_, result) = rig.ask("exit_plan_mode", proposal.clone(), "rejected").await?;
    assert_has(result, "rejected");
    assert_eq!(rig.client.node_texts("plan"), [format!("**Plan**\n\n{PLAN}")]);
    assert_held(&rig).await?;

    rig.ask("exit_plan_mode", proposal.clone(), "allowed-once").await?;
    rig.client.command("/rewind").await?;
    assert_held(&rig).await?;

    rig.ask("exit_plan_mode", proposal, "allowed-once").await?;
    rig.compact().await?;
    rig.call("write", json!({"file_path": "b.txt", "content": "b"})).await?;
    assert_eq!(rig.scene.disk("b.txt")?, "b");
    assert_has(rig.heard(), PLAN);
    assert_lacks(rig.heard(), "Plan mode is on");
    rig.finish().await
}
