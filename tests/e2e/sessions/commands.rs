use super::*;

#[tokio::test]
async fn resume_offers_sessions_and_opens_the_chosen_one() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("Fix the parser", "The lexer was at fault.")]).await?;
    converse(&scene, &[("Write docs", "Done.")]).await?;
    let client = scene.start().await?;

    let all = client.command("/resume").await?;
    let found = client.command("/resume lexer").await?;
    let chosen = client.command(text(&found["choices"][0]["line"])).await?;

    assert_eq!(
        [&all["choices"][0]["label"], &all["choices"][1]["label"]],
        ["Write docs", "Fix the parser"]
    );
    assert_has(text(&found["choices"][0]["description"]), "The lexer was at fault.");
    assert_eq!(chosen["actions"], json!([{"type": "open-session", "sessionId": id}]));
    assert_has(text(&client.command("/resume walrus").await?["text"]), "No session mentions");
    client.shutdown().await
}

#[tokio::test]
async fn export_writes_either_format_and_never_overwrites() -> Result<()> {
    let scene = quiet_scene().await?.file("mine.md", "mine");
    scene.model.script([says("Hello.")]);
    let client = scene.start().await?;
    client.run("Hi").await?;

    let refused = client.try_command("/export mine.md").await?;
    client.command("/export").await?;
    let stored = scene.disk(log_path(&scene, &client.session))?;
    client.command("/export my log.jsonl").await?;

    assert_has(text(&refused["text"]), "exists");
    assert_eq!(scene.disk("mine.md")?, "mine");
    assert_has(scene.disk(format!("dsh-{}.md", client.session))?, "## You\n\nHi\n\n## dsh");
    assert_eq!(scene.disk("my log.jsonl")?, stored);
    assert_eq!(std::fs::read_dir(&scene.workspace)?.count(), 3);
    client.shutdown().await
}

#[tokio::test]
async fn delete_asks_first_and_moves_on_to_a_new_session() -> Result<()> {
    let scene = quiet_scene().await?;
    let other = converse(&scene, &[("One", "First.")]).await?;
    let mut client = reopen(&scene, &converse(&scene, &[("Two", "Second.")]).await?).await?;
    let log = log_path(&scene, &client.session);

    let asked = client.command("/delete").await?;
    client.command(text(&asked["choices"][0]["line"])).await?;
    client.command(&format!("/delete {other} --yes")).await?;
    assert!(log.exists() && !log_path(&scene, &other).exists());
    let deleted = client.command(text(&asked["choices"][1]["line"])).await?;

    client.open_session(text(&deleted["actions"][0]["sessionId"])).await?;
    eventually("the deletion", || (!log.exists()).then_some(())).await?;
    assert!(client.nodes().is_empty());
    client.shutdown().await
}
