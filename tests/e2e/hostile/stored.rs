//! Files that this version wrote, which every later build must open, and damaged ones.

use std::time::{Duration, UNIX_EPOCH};

use super::*;

#[tokio::test]
async fn a_version_1_index_is_used_and_a_later_one_is_rebuilt() -> Result<()> {
    let index = include_str!("fixtures/index-v1.json");
    let log = include_str!("../sessions/version-1.jsonl");
    // Only the index knows this title, so the list shows whether it was used.
    let index = index.replace("Reading notes", "From the index");
    let later = index.replace(r#""version":1"#, r#""version":2"#);
    for (index, title) in [(index, "From the index"), (later, "Reading notes")] {
        let scene = Scene::new([]).await?;
        scene.write(scene.home.join("sessions/index.json"), index);
        scene.write(scene.home.join("sessions/old.jsonl"), log);
        let file = std::fs::File::open(scene.home.join("sessions/old.jsonl"))?;
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000))?;
        let client = scene.connect(json!({"version": 1})).await?;

        let listed = client.request("dsh/session/list", json!({})).await?;

        assert_eq!(listed["sessions"][0]["title"], title);
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_version_1_profile_opens_and_a_later_one_is_refused() -> Result<()> {
    let (scene, manifest) = (Scene::new([]).await?, include_str!("fixtures/profile-v1.json"));
    let path = scene.home.join("profiles/editor/package.json");

    scene.write(&path, manifest);
    assert_has(scene.dsh(&["plugin", "list"]).await?.stdout, "word-count");

    scene.write(&path, manifest.replace(r#""version": 1"#, r#""version": 2"#));
    assert_has(scene.dsh(&["plugin", "list"]).await?.stderr, "update dsh");
    Ok(())
}

#[tokio::test]
async fn a_log_with_a_damaged_request_header_is_forked_up_to_it() -> Result<()> {
    let scene = untraced([]).await?;
    let log = include_str!("../sessions/version-1.jsonl").replace("parameters", "p");
    scene.write(scene.home.join("sessions/old.jsonl"), log);

    assert_has(scene.dsh(&["--resume", "old", "Hi"]).await?.stderr, "`dsh sessions fork old`");
    assert_has(scene.dsh(&["sessions", "fork", "old"]).await?.stderr, "no whole turn");
    Ok(())
}

#[tokio::test]
async fn a_log_with_absurd_numbers_opens_and_goes_on() -> Result<()> {
    let scene = untraced([says("Fine.")]).await?;
    let log = include_str!("../review/format-1/sessions/fixture.jsonl")
        .replace("/workspace", &scene.workspace.to_string_lossy())
        .replace(r#""line":2"#, &format!(r#""line":{}"#, u64::MAX))
        .replace(r#""turn":3"#, &format!(r#""turn":{}"#, u32::MAX));
    scene.write(scene.home.join("sessions/old.jsonl"), log);
    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session("old").await?;

    client.call("dsh/review/list", json!({})).await?;

    assert_eq!(client.run("Go on").await?, "Fine.");
    client.shutdown().await
}
