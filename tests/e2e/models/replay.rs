//! Replaying stored sessions, and the demo.

use super::*;

#[tokio::test]
async fn a_stored_session_replays_with_no_model_by_id_or_file() -> Result<()> {
    let edit =
        calls("edit", json!({"file_path": "a.txt", "old_string": "cat", "new_string": "dog"}));
    let script =
        [reads().after_thinking("Look"), says("A cat."), edit, says("Never ends").held("never")];
    let scene = scene_with_keys(&["anthropic"], script).await?;
    let client = scene.start().await?;
    client.run("What is it?").await?;
    client.send("Make it a dog").await?;
    client.until("the last reply", || client.node_texts("assistant").get(1).map(drop)).await?;
    client.cancel().await?;
    client.event("turn/end", 1).await?;
    let id = client.session.clone();
    client.shutdown().await?;
    let exported = scene.dsh(&["sessions", "export", &id, "--format", "jsonl"]).await?;
    scene.write("log.jsonl", format!("\u{feff}{}", exported.stdout.replace('\n', "\r\n")));
    let (scene, connections) =
        (scene.env("ANTHROPIC_API_KEY", ""), |scene: &Scene| scene.model.connections());
    let before = connections(&scene);

    for name in [&*id, "log.jsonl"] {
        scene.write("a.txt", "cat\n");
        let client = scene.start().await?;
        client.command(&format!("/replay {name}")).await?;
        client.event("turn/end", 1).await?;

        assert_eq!(client.node_texts("user"), ["What is it?", "Make it a dog"]);
        assert_eq!(client.node_texts("reasoning"), ["Look"]);
        assert_eq!(client.node_texts("assistant"), ["A cat.", "Never ends"]);
        assert_eq!(scene.disk("a.txt")?, "dog\n");
        assert_eq!(failure_of(&client, "More").await?.0, "REPLAY_ENDED");
        client.shutdown().await?;
    }
    assert_eq!(connections(&scene), before);
    Ok(())
}

#[tokio::test]
async fn a_recording_that_cannot_be_read_says_why() -> Result<()> {
    let scene = Scene::new([]).await?.file("bad.jsonl", "\nnot JSON\n");
    let client = scene.start().await?;

    for (name, reason) in
        [("bad.jsonl", "line 2"), ("none.jsonl", "No such file"), ("nobody", "nobody")]
    {
        let result = client.try_command(&format!("/replay {name}")).await?;
        assert_eq!(result["ok"], false);
        assert_has(result["text"].to_string(), reason);
    }
    client.shutdown().await
}

#[tokio::test]
async fn the_demo_fixes_its_bug_with_no_key_and_leaves_nothing() -> Result<()> {
    let scene = Scene::new([]).await?.env("DEEPSEEK_API_KEY", "").env("DSH_HOME", "");
    let temporary = scene.root.join("tmp");
    std::fs::create_dir(&temporary)?;
    std::fs::remove_dir(&scene.home)?;
    let scene = scene.env("TMPDIR", &temporary);

    let outcome = scene.dsh(&["--profile", "demo"]).await?;

    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    assert_has(&outcome.stderr, "Only the model's replies are recorded");
    assert_has(&outcome.stderr, "2 of 4 checks pass");
    assert_has(&outcome.stderr, "4 of 4 checks pass");
    assert_has(&outcome.stdout, "Fixed.");
    for folder in [&scene.user_home, &scene.workspace, &temporary] {
        let left: Vec<_> = std::fs::read_dir(folder)?.collect();
        assert!(left.is_empty(), "{left:?}");
    }
    Ok(())
}

#[tokio::test]
async fn the_demo_never_calls_the_users_model() -> Result<()> {
    let scene = with_settings(Scene::new([]).await?, "llm: {model: deepseek}");

    let outcome = scene.dsh(&["--profile", "demo"]).await?;

    assert_has(&outcome.stdout, "Fixed.");
    assert_eq!(scene.model.connections(), 0);
    Ok(())
}

#[tokio::test]
async fn a_subagent_plays_its_own_recording() -> Result<()> {
    let task = || calls("subagent", json!({"description": "Count", "prompt": "Count"}));
    let count = |word| bash(&format!("echo {word} >> count"));
    let scene = Scene::new([count("parent"), task(), count("first"), says("One.")]).await?;
    scene.model.script([task(), count("second"), says("Two."), says("Done.")]);
    let client = scene.start().await?;
    client.run("Go").await?;
    let id = client.session.clone();
    client.shutdown().await?;
    scene.write("count", "");

    let outcome = scene.dsh(&[&format!("/replay {id}")]).await?;

    assert_eq!(scene.disk("count")?, "parent\nfirst\nsecond\n", "{outcome:?}");
    Ok(())
}
