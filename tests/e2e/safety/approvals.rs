use super::*;

const FULL: &str = "danger-full-access";

#[tokio::test]
async fn a_rule_for_echo_covers_only_echo_until_it_is_forgotten() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    let (request, _) = rig.ask("bash", wider("echo hi", FULL), "allowed-always").await?;
    assert_eq!(request["rule"], "echo … (outside the sandbox)");

    for command in
        ["echo a && touch m", "echo a; touch m", "echo a\ntouch m", "echo $(touch m)", "echo a > m"]
    {
        rig.ask("bash", wider(command, FULL), "rejected").await?;
    }
    assert!(!rig.scene.path("m").exists());
    assert_eq!(rig.scene.workspace.read_dir()?.count(), 0);

    rig.client.stop().await?;
    let mut rig = Rig::start(rig.scene).await?;
    assert_eq!(rig.call("bash", wider("echo a && echo b", FULL)).await?, "a\nb\n");
    assert_has(rig.client.command("/permission show").await?["text"].to_string(), "echo …");

    let first = rig.client.session.clone();
    rig.scene.write("../other/file", "");
    rig.client.enter("dsh/session/new", json!({"cwd": rig.scene.root.join("other")})).await?;
    rig.ask("bash", wider("echo a", FULL), "rejected").await?;

    rig.client.open_session(&first).await?;
    let choices = rig.client.command("/permission forget").await?["choices"].take();
    rig.client.command(choices[0]["line"].as_str().context("no choice")?).await?;
    rig.ask("bash", wider("echo a", FULL), "rejected").await?;
    rig.finish().await
}

#[tokio::test]
async fn cancelling_at_the_second_approval_gives_each_call_one_result() -> Result<()> {
    let three = calls("bash", json!({"command": "touch a"}))
        .and_calls("bash", wider("touch b", FULL))
        .and_calls("bash", json!({"command": "touch c"}));
    let scene = Scene::new([three, says("Fine.")]).await?;
    let client = scene.start().await?;

    client.send("Go").await?;
    client.event("approval/asked", 0).await?;
    client.cancel().await?;
    client.event("turn/end", 0).await?;
    client.run("Again").await?;

    assert_eq!(scene.model.last_request().tool_results().len(), 3);
    assert_eq!(client.events("approval/decided")[0]["outcome"], "cancelled");
    assert_eq!(["a", "b", "c"].map(|name| scene.path(name).exists()), [true, false, false]);
    client.shutdown().await
}

#[tokio::test]
async fn an_approval_survives_a_reload_and_carries_the_first_answers_comment() -> Result<()> {
    let scene = Scene::new([calls("bash", wider("touch m", FULL)), says("Fine.")]).await?;
    let mut client = scene.start().await?;
    client.send("Go").await?;
    let id = client.event("approval/asked", 0).await?["approvalId"].take();

    let reloaded = client.open_session(&client.session.clone()).await?;
    let nodes = reloaded["nodes"].as_array().context("no nodes")?.iter();
    let pending: Vec<_> = nodes.filter(|node| node["kind"] == "approval").collect();
    assert!(pending.len() == 1 && pending[0]["data"]["outcome"].is_null(), "{pending:?}");

    let answer =
        json!({"approvalId": id, "outcome": "rejected", "comment": "Use the staging copy."});
    client.call("dsh/approval/answer", answer).await?;
    let late = json!({"approvalId": id, "outcome": "allowed-once"});
    assert!(client.call("dsh/approval/answer", late).await.is_err());
    client.event("turn/end", 0).await?;

    assert_has(scene.model.last_request().last_tool_result(), "Use the staging copy.");
    assert!(!scene.path("m").exists());
    client.shutdown().await
}

#[tokio::test]
async fn trust_is_kept_outside_the_workspace_and_can_be_taken_back() -> Result<()> {
    let scene = Scene::new([]).await?;
    for (line, expected) in [("/trust", "is trusted"), ("/trust off", "is not trusted")] {
        let client = scene.start().await?;
        client.command(line).await?;
        client.stop().await?;
        let client = scene.start().await?;
        assert_has(client.command("/permission show").await?["text"].to_string(), expected);
        client.stop().await?;
    }
    assert_eq!(scene.workspace.read_dir()?.count(), 0);
    Ok(())
}
