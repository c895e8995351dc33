use super::*;

fn answer_titles_with(scene: &Scene, reply: Reply) {
    scene.model.respond_with(move |request| request.tool_names().is_empty().then(|| reply.clone()));
}

#[tokio::test]
async fn the_prompt_is_the_title_until_the_model_names_the_session() -> Result<()> {
    let scene = Scene::new([says("Done.").held("reply"), says("Again.")]).await?;
    answer_titles_with(&scene, says("\"Parser repair.\"\nI chose it because"));
    let client = scene.start().await?;

    client.send(&format!("\n Fix\tthe {}", "解析器".repeat(20))).await?;
    scene.model.received(1).await;
    let first = client.event("session/title", 0).await?;
    assert_eq!(first["title"], format!("Fix the {}解…", "解析器".repeat(5)));
    assert!(scene.model.side_requests().is_empty(), "a title request competed with the turn");
    scene.model.release("reply");

    assert_eq!(client.event("session/title", 1).await?["title"], "Parser repair");
    client.run("More").await?;
    assert!(!scene.model.last_request().contains("Parser repair"));
    assert_eq!(scene.model.side_requests().len(), 1);
    client.shutdown().await
}

#[tokio::test]
async fn a_rename_outlasts_the_provider_and_a_stalled_title_holds_nothing_up() -> Result<()> {
    let scene = Scene::new([says("Done."), says("Done."), says("Done.")]).await?;
    answer_titles_with(&scene, says("Late").held("never"));
    let mut client = scene.start().await?;
    client.command("/rename Mine").await?;
    client.run("Hi").await?;
    assert_eq!(client.events("session/title"), [json!({"title": "Mine", "pinned": true})]);

    client.new_session().await?;
    client.run("Hello").await?;
    eventually("the title request", || scene.model.side_requests().pop()).await?;
    client.run("Go on").await?;

    assert!(scene.model.side_requests().iter().all(|request| request.contains("Hello")));
    client.shutdown().await
}

#[tokio::test]
async fn a_title_that_comes_after_a_rename_is_dropped() -> Result<()> {
    let scene = Scene::new([says("Done.")]).await?;
    answer_titles_with(&scene, says("Late").held("title"));
    let mut client = scene.start().await?;
    let renamed = client.session.clone();
    client.run("Hi").await?;
    eventually("the title request", || scene.model.side_requests().pop()).await?;

    client.command("/rename Mine").await?;
    scene.model.release("title");

    // By the time that a later request is answered, the earlier one is too.
    scene.model.script([says("Done.")]);
    client.new_session().await?;
    client.run("Hello").await?;
    client.event("session/title", 1).await?;
    assert_eq!(client.open_session(&renamed).await?["state"]["title"], "Mine");
    client.shutdown().await
}

#[tokio::test]
async fn a_one_shot_run_asks_for_no_title() -> Result<()> {
    let scene = Scene::new([says("Done.")]).await?;

    let outcome = scene.dsh(&["--profile", "headless", "Tidy up"]).await?;

    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    assert!(scene.model.side_requests().is_empty());
    assert_has(sessions(&scene, &["list"]).await?, "Tidy up");
    Ok(())
}
