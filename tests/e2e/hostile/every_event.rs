//! `fixtures/home-v1` holds a session with every type of event, its subagent's and a fork of it.
//! An event that no longer parses is passed over in silence, so each must be seen to count.

use std::fs;
use std::path::{Path, PathBuf};

use dsh_protocol::events::BUILT_IN_TYPES;

use super::*;

const ID: &str = "fde10cb418db6e9a";

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/hostile/fixtures/home-v1")
}

fn texts_under(folder: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        match path.is_dir() {
            true => texts.extend(texts_under(&path)?),
            false => texts.push((path.clone(), fs::read_to_string(&path)?)),
        }
    }
    Ok(texts)
}

#[test]
fn every_type_that_the_server_logs_is_in_a_fixture() -> Result<()> {
    let frozen: String = texts_under(&fixture())?.into_iter().map(|(_, text)| text).collect();
    let sources = texts_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("server"))?;
    let declared = sources.iter().flat_map(|(_, source)| {
        source
            .split("const TYPE: &'static str = \"")
            .skip(1)
            .filter_map(|rest| rest.split('"').next())
    });
    let types: Vec<_> = declared.chain(BUILT_IN_TYPES.iter().copied()).collect();

    assert!(types.contains(&"sandbox/mode"));
    let missing = types.iter().find(|kind| !frozen.contains(&format!(r#""type":"{kind}""#)));
    assert_eq!(missing, None, "freeze a log that has this type; never change an old one");
    Ok(())
}

#[tokio::test]
async fn a_version_1_session_opens_with_all_of_its_state() -> Result<()> {
    let scene = Scene::new([says("Still here.")]).await?;
    for (path, text) in texts_under(&fixture())? {
        let text = text.replacen("\"/project\"", &json!(scene.workspace).to_string(), 1);
        scene.write(scene.home.join(path.strip_prefix(fixture())?), text);
    }
    assert_has(scene.dsh(&["sessions", "verify"]).await?.stderr, "3 checked, 0 failed");
    let mut client = scene.connect(json!({"version": 1})).await?;

    let opened = client.open_session(ID).await?;

    let shown = |kind: &str| client.node_texts(kind).join("\n");
    for (kind, text) in [
        ("notice", "The preset is `default`"),
        ("notice", "HTTP 503"),
        ("notice", "Hook trouble"),
        ("todos", "Mend the list"),
        ("question", "The blue one"),
        ("approval", "**Approved:** Fetch pages"),
        ("subagent", "finished. It made 1 tool call"),
        ("plan", "Tidy up"),
        ("goal", "It is out."),
        ("assistant", "Made."),
    ] {
        assert_has(shown(kind), text);
    }
    let state = &opened["state"];
    assert_eq!(state["title"], "Every event");
    assert_eq!(state["meter"]["usage"]["outputTokens"], 200);
    assert_has(state["controls"].to_string(), "deepseek-v4-pro");
    assert_has(state["controls"].to_string(), "planning");
    client.command("/plan off").await?;
    assert_has(
        client.command("/permission show").await?["text"].to_string(),
        "`danger-full-access`",
    );
    assert_lacks(client.command("/review").await?["text"].to_string(), "cannot be reviewed");
    client.run("Go on").await?;
    let request = scene.model.last_request();
    assert!(request.contains("Notes on the list.") && request.tool_results().is_empty());
    client.shutdown().await
}

#[tokio::test]
async fn review_says_so_if_a_later_build_recorded_the_changes() -> Result<()> {
    let (scene, log) = (Scene::new([]).await?, format!("sessions/{ID}.jsonl"));
    let record = r#""review/recorded","data":{"version":"#;
    let later =
        scene.disk(fixture().join(&log))?.replace(&format!("{record}1"), &format!("{record}2"));
    scene.write(scene.home.join(log), later);
    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(ID).await?;

    assert_has(client.command("/review").await?["text"].to_string(), "another version of dsh");
    client.shutdown().await
}
