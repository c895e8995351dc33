use crate::support::*;

#[tokio::test]
async fn commands_are_listed_completed_and_hidden_from_the_model() -> Result<()> {
    let scene = Scene::new([says("Hi.")]).await?;
    let client = scene.start().await?;

    let listed = client.call("dsh/command/list", json!({})).await?;
    let completed = client.call("dsh/complete", json!({"text": "/hel", "cursor": 4})).await?;
    let help = client.command("/help").await?;
    let unknown = client.try_command("/hepl").await?;
    client.run("Hello").await?;

    for command in listed["commands"].as_array().unwrap() {
        assert_has(
            help["text"].as_str().unwrap(),
            &format!("/{}", command["name"].as_str().unwrap()),
        );
    }
    assert_eq!(completed["items"][0]["insertText"], "/help");
    assert_has(unknown["text"].as_str().unwrap(), "did you mean `help`?");
    assert_eq!(client.events("command/run").len(), 1);
    assert!(!scene.model.request(0).contains("List the commands"));
    client.shutdown().await
}

#[tokio::test]
async fn forking_from_a_turn_hands_back_its_prompt() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?;
    let mut client = scene.start().await?;
    client.run("First").await?;
    client.run("Second").await?;

    let completed = client.call("dsh/complete", json!({"text": "/fork ", "cursor": 6})).await?;
    let forked = client.command("/fork 2").await?;

    assert_eq!(
        (&completed["items"][0]["insertText"], &completed["items"][0]["detail"]),
        (&json!("2"), &json!("Second"))
    );
    assert_eq!(forked["actions"][1], json!({"type": "set-prompt", "text": "Second"}));
    assert_eq!(client.try_command("/fork 9").await?["ok"], false);
    client.open_session(forked["actions"][0]["sessionId"].as_str().unwrap()).await?;
    assert_eq!(client.node_texts("assistant"), ["One."]);
    client.shutdown().await
}
