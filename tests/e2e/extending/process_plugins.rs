use super::{ended, example, first_success, plugin_row, result_of};
use crate::support::*;

const FLAKY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/extending/flaky.py");

async fn flaky_scene() -> Result<Scene> {
    let scene = Scene::new([]).await?.file("a.txt", "inside\n");
    let row = plugin_row("flaky", &["python3", FLAKY, &scene.path("stay-down").to_string_lossy()]);
    Ok(scene.patch(&row))
}

#[tokio::test]
async fn a_crash_fails_one_call_and_what_the_plugin_guards_until_it_is_back() -> Result<()> {
    let scene = flaky_scene().await?;
    let client = scene.start().await?;
    let read = json!({"file_path": "a.txt"});
    scene.write("stay-down", "");

    assert_has(
        result_of(&scene, &client, "flaky", json!({"do": "die"})).await?,
        "the plugin `flaky` is not running",
    );
    assert_has(
        result_of(&scene, &client, "read", read.clone()).await?,
        "the plugin `flaky` is not running",
    );
    assert!(!scene.model.last_request().tool_names().contains(&"flaky"));

    std::fs::remove_file(scene.path("stay-down"))?;
    first_success(&scene, &client, "flaky", json!({})).await?;
    assert_has(result_of(&scene, &client, "read", read).await?, "inside");
    client.shutdown().await
}

#[tokio::test]
async fn a_hung_plugin_is_killed_and_started_again() -> Result<()> {
    let scene = flaky_scene().await?;
    let client = scene.start().await?;
    let first = result_of(&scene, &client, "flaky", json!({})).await?;
    let (pid, key) = first.split_once(' ').context("no pid")?;
    assert_eq!(key, "None", "the plugin inherited the key");

    assert_has(
        result_of(&scene, &client, "flaky", json!({"do": "hang"})).await?,
        "did not answer within 2.0 s",
    );

    assert_ne!(first_success(&scene, &client, "flaky", json!({})).await?, first);
    ended(pid).await?;
    client.shutdown().await
}

#[tokio::test]
async fn a_plugin_cannot_answer_for_the_user() -> Result<()> {
    let scene = flaky_scene().await?;
    let client = scene.start().await?;
    assert_has(result_of(&scene, &client, "flaky", json!({"do": "approve"})).await?, "FORBIDDEN");
    client.shutdown().await
}

#[tokio::test]
async fn a_plugin_that_cannot_start_stops_the_boot_with_its_own_words() -> Result<()> {
    let scene = flaky_scene().await?.file("stay-down", "");
    let stderr = scene.dsh(&["Go"]).await?.stderr;
    assert_has(&stderr, "row `flaky` failed");
    assert_has(&stderr, "not today");

    let scene = scene.patch(&plugin_row("gone", &["no-such-program"]));
    assert_has(scene.dsh(&["Go"]).await?.stderr, "no-such-program");
    Ok(())
}

#[tokio::test]
async fn the_example_policy_refuses_writes_to_lock_files() -> Result<()> {
    let scene = Scene::new([])
        .await?
        .patch(&plugin_row("locks", &["node", &example("plugins/keep-lock-files.mjs")]));
    let client = scene.start().await?;

    let refused =
        result_of(&scene, &client, "write", json!({"file_path": "Cargo.lock", "content": "x"}))
            .await?;
    result_of(&scene, &client, "write", json!({"file_path": "other.txt", "content": "x"})).await?;

    assert_has(refused, "Lock files are generated");
    assert!(!scene.path("Cargo.lock").exists() && scene.path("other.txt").exists());
    client.shutdown().await
}

#[tokio::test]
async fn the_example_adapter_serves_as_the_model() -> Result<()> {
    let scene = Scene::new([])
        .await?
        .patch(&plugin_row("parrot", &["python3", &example("plugins/parrot.py")]));
    let words: Vec<_> = (0..2000).map(|number| number.to_string()).collect();

    let outcome = scene.dsh(&["--model", "parrot/grey", &words.join(" ")]).await?;

    assert_eq!(outcome.stdout.trim(), words.join(" "));
    assert_eq!(scene.model.requests().len(), 0);
    Ok(())
}

#[tokio::test]
async fn stored_sessions_stay_within_reach_while_a_plugin_is_broken() -> Result<()> {
    let scene = Scene::new([says("Hi.")]).await?;
    scene.dsh(&["Say hello"]).await?;
    let scene = scene.patch(&plugin_row("broken", &["false"]));

    assert_has(scene.dsh(&["sessions", "list"]).await?.stdout, "Say hello");
    Ok(())
}
