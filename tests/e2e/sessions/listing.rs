use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use super::*;

async fn list(client: &Client, params: Value) -> Result<Vec<Value>> {
    let mut page = client.request("dsh/session/list", params).await?;
    Ok(serde_json::from_value(page["sessions"].take())?)
}

async fn titles(client: &Client, params: Value) -> Result<Vec<String>> {
    Ok(list(client, params).await?.iter().map(|each| text(&each["title"]).to_owned()).collect())
}

#[tokio::test]
async fn pages_run_from_the_newest_with_no_gap_or_repeat() -> Result<()> {
    let scene = quiet_scene().await?;
    let original = log_path(&scene, &converse(&scene, &[("One", "First.")]).await?);
    for number in 0..7 {
        let copy = log_path(&scene, &format!("s{number}"));
        fs::copy(&original, &copy)?;
        // Equal times must not confuse the cursor.
        File::open(copy)?.set_modified(UNIX_EPOCH + Duration::from_secs(number / 3))?;
    }
    fs::remove_file(original)?;
    let client = connect(&scene).await?;

    let (mut seen, mut cursor) = (Vec::new(), Value::Null);
    for _ in 0..4 {
        let mut page =
            client.request("dsh/session/list", json!({"limit": 2, "cursor": cursor})).await?;
        seen.extend(
            page["sessions"].as_array().unwrap().iter().map(|each| each["sessionId"].clone()),
        );
        cursor = page["cursor"].take();
    }

    assert_eq!(seen, ["s6", "s5", "s4", "s3", "s2", "s1", "s0"]);
    assert!(cursor.is_null());
    client.refusal("dsh/session/list", json!({"cursor": "soon"})).await?;
    client.shutdown().await
}

#[tokio::test]
async fn the_list_follows_the_logs_whatever_the_index_says() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("One", "First.")]).await?;
    scene.write(log_path(&scene, "junk"), "not a log\n");
    let mut client = scene.start().await?;
    client.command("/help").await?;
    assert_eq!(titles(&client, json!({"cwd": scene.workspace})).await?, ["One"]);
    assert!(list(&client, json!({"cwd": scene.root})).await?.is_empty());

    client.open_session(&id).await?;
    client.command("/rename Pelicans").await?;
    assert_eq!(titles(&client, json!({})).await?, ["Pelicans"]);
    let index = scene.home.join("sessions/index.json");
    scene.write(&index, "{\"version\":");
    assert_eq!(titles(&client, json!({})).await?, ["Pelicans"]);

    scene.write(scene.home.join(format!("sessions/{id}/spill")), "output");
    assert!(list(&client, json!({"query": "pelicans one"})).await?.len() == 1);
    client.command("/rename Herons").await?;
    assert!(list(&client, json!({"query": "pelicans"})).await?.is_empty());
    let other = converse(&scene, &[("Two", "Second.")]).await?;
    assert_eq!(titles(&client, json!({})).await?.len(), 2);
    client.call("dsh/session/delete", json!({})).await?;
    assert_lacks(scene.disk(&index)?, "Herons");
    assert_has(scene.disk(&index)?, &other);
    sessions(&scene, &["delete", &other]).await?;
    assert_has(scene.dsh(&["sessions", "list"]).await?.stderr, "session junk is not listed");
    assert!(!scene.home.join("sessions").join(&id).exists());
    assert!(list(&client, json!({})).await?.is_empty());
    client.new_session().await?;
    client.shutdown().await
}

#[tokio::test]
async fn search_finds_what_was_said_and_nothing_else() -> Result<()> {
    let scene = quiet_scene().await?.file("a.txt", "walrus\n");
    converse(
        &scene,
        &[("Alpha", "The ÉCLAIR lives in C:\\bakery.\nIt says \"a.*b\"."), ("修复解析器", "Done.")],
    )
    .await?;
    let client = scene.start().await?;
    scene.model.script([calls("read", json!({"file_path": "a.txt"})), says("No éclair here.")]);
    client.run("Beta").await?;
    assert!(scene.model.last_request().contains("walrus"));

    let cases: [(&str, &[&str]); 9] = [
        ("éclair", &["Beta", "Alpha"]),
        ("解析 éclair", &["Alpha"]),
        ("c:\\bakery", &["Alpha"]),
        ("\"bakery. it\"", &["Alpha"]),
        ("\"lives éclair\"", &[]),
        (".*", &["Alpha"]),
        ("walrus", &[]),
        ("content", &[]),
        ("  ", &["Beta", "Alpha"]),
    ];
    for (query, expected) in cases {
        assert_eq!(titles(&client, json!({"query": query})).await?, expected, "{query}");
    }
    let found = list(&client, json!({"query": "lives"})).await?;
    assert_has(text(&found[0]["snippet"]), "ÉCLAIR lives in C:\\bakery. It");
    client.shutdown().await
}
