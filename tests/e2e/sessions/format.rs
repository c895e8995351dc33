//! `version-1.jsonl` was written by dsh. Every later build must open it.

use super::*;

const FIXTURE: &str = include_str!("version-1.jsonl");

async fn scene_with(log: &str) -> Result<Scene> {
    let scene = quiet_scene().await?;
    let cwd = json!(scene.workspace).to_string();
    scene.write(log_path(&scene, "old"), log.replacen("\"/project\"", &cwd, 1));
    Ok(scene)
}

#[tokio::test]
async fn a_version_1_log_verifies_opens_and_goes_on() -> Result<()> {
    let scene = scene_with(FIXTURE).await?;
    assert_has(sessions(&scene, &["verify"]).await?, "3 requests");
    let mut client = connect(&scene).await?;
    scene.model.script([says("Still here.")]);

    let opened = client.open_session("old").await?;
    client.run("Go on").await?;

    assert_eq!(opened["state"]["title"], "Reading notes");
    assert_eq!(client.node_texts("user"), ["What is in notes.txt?", "Thanks", "Go on"]);
    let request = scene.model.last_request();
    assert!(request.contains("notes.txt lists chores") && request.tool_results().is_empty());
    client.shutdown().await
}

#[tokio::test]
async fn a_log_that_is_read_in_parts_comes_out_whole() -> Result<()> {
    let mut log = FIXTURE.to_owned();
    let first = FIXTURE.lines().count() - 1;
    for (seq, length) in (first..).zip([900_000, 7, 300_000].into_iter().chain(0..1500)) {
        let data = "猫".repeat(length / 3);
        log += &format!(
            "{}\n",
            json!({"seq": seq, "time": 1, "type": "x/y", "data": data, "ignorable": true})
        );
    }
    let scene = scene_with(&log).await?;

    let exported = sessions(&scene, &["export", "old", "--format", "jsonl"]).await?;

    assert!(exported.lines().skip(1).eq(log.lines().skip(1)));
    Ok(())
}

#[tokio::test]
async fn verify_notices_a_changed_message() -> Result<()> {
    let scene = scene_with(&FIXTURE.replace("What is in", "What was in")).await?;

    let outcome = scene.dsh(&["sessions", "verify"]).await?;

    assert_eq!(outcome.code, Some(1));
    assert_has(outcome.stdout, "(turn 1, step 1)");
    Ok(())
}

#[tokio::test]
async fn what_a_later_build_wrote_is_refused_unless_it_may_be_ignored() -> Result<()> {
    let seq = FIXTURE.lines().count() - 1;
    let event = |ignorable| json!({"seq": seq, "time": 1, "type": "x/y", "data": {"z": 1}, "ignorable": ignorable});
    let refused = [
        (FIXTURE.replacen("\"version\":1", "\"version\":2", 1), "UNSUPPORTED_VERSION"),
        (format!("{FIXTURE}{}\n", event(false)), "UNKNOWN_EVENT_TYPE"),
    ];
    for (log, code) in refused {
        let scene = scene_with(&log).await?;
        let client = connect(&scene).await?;
        assert_has(refusal(&client, "dsh/session/open", "old").await?, code);
        client.shutdown().await?;
        assert_has(scene.dsh(&["sessions", "verify"]).await?.stdout, "upgrade dsh");
    }

    let scene = scene_with(&format!("{FIXTURE}{}\n", event(true))).await?;
    let copy = sessions(&scene, &["fork", "old"]).await?;
    reopen(&scene, copy.trim()).await?.shutdown().await?;
    assert_has(scene.disk(log_path(&scene, copy.trim()))?, &event(true).to_string());
    Ok(())
}
