use super::*;

#[tokio::test]
async fn sessions_are_managed_from_the_shell_without_a_model() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("Fix the parser", "Fixed \x1b[31mit."), ("Add tests", "Added.")])
        .await?;
    let scene = scene.env("DEEPSEEK_API_KEY", "");

    assert_has(sessions(&scene, &["list", "--here"]).await?, "Fix the parser");
    assert_has(sessions(&scene, &["search", "add tests"]).await?, &id);
    assert_eq!(sessions(&scene, &["list", "tests add"]).await?, "");
    let listed: Value = serde_json::from_str(&sessions(&scene, &["list", "--json"]).await?)?;
    assert_eq!(listed["sessionId"], id);
    assert_lacks(sessions(&scene, &["show", &id]).await?, "\x1b");
    assert_has(sessions(&scene, &["export", &id]).await?, "# Fix the parser");
    let exported = sessions(&scene, &["export", &id, "--format", "jsonl"]).await?;
    assert_eq!(exported, scene.disk(log_path(&scene, &id))?);

    let copy = sessions(&scene, &["fork", &id, "--before", "2"]).await?;
    sessions(&scene, &["delete", &id]).await?;
    let shown = sessions(&scene, &["show", copy.trim()]).await?;
    assert_has(&shown, "Fixed");
    assert_lacks(&shown, "Add tests");
    assert_eq!(sessions(&scene, &["verify"]).await?.lines().count(), 1);

    let missing = scene.dsh(&["sessions", "show", &id]).await?;
    assert_eq!(missing.code, Some(2));
    assert_has(missing.stderr, "dsh sessions list");
    Ok(())
}
