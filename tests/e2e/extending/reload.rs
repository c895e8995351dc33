use super::{example, plugin_row};
use crate::support::*;

const DIAGNOSTICS: &str = "textDocument/publishDiagnostics";

fn motto(text: &str) -> String {
    format!("- insert: [{{id: motto, name: prompt-section, config: {{text: {text}}}}}]\n")
}

fn write_patch(scene: &Scene, text: &str) {
    // Atomically, so that the server never reads an empty file in between.
    scene.write(scene.home.join("next"), text);
    std::fs::rename(scene.home.join("next"), scene.home.join("cordis.patch.yml")).unwrap();
}

async fn system_prompt(scene: &Scene, client: &Client) -> Result<String> {
    scene.model.script([says("Hi.")]);
    client.run("Hello").await?;
    Ok(scene.model.last_request().texts("system").remove(0))
}

#[tokio::test]
async fn a_bad_edit_keeps_the_last_good_tree_and_marks_its_line() -> Result<()> {
    let scene = Scene::new([]).await?.patch(&motto("Good"));
    let client = scene.start().await?;
    let bad_edits = [
        ("- id: llm\n  config: [", "did not find expected"),
        ("- {id: llm-retry, config: {maxRetries: lots}}", "maxRetries"),
        ("- insert: [{name: process-plugin, config: {command: ['false']}}]", "ended before"),
        ("- {id: stdio-server, disabled: true}", "restart dsh"),
    ];

    for (edit, message) in bad_edits {
        write_patch(&scene, &format!("{}# more\n{edit}", motto("Bad")));
        let marks = |params: &Value| {
            params["diagnostics"][0]["message"].as_str().is_some_and(|text| text.contains(message))
        };
        let marked = client
            .until(message, || client.notifications(DIAGNOSTICS).into_iter().find(marks))
            .await?;
        assert_eq!(marked["uri"], scene.uri(scene.home.join("cordis.patch.yml")));
        assert!(marked["diagnostics"][0]["range"]["start"]["line"].as_u64() >= Some(2), "{marked}");
        assert_has(system_prompt(&scene, &client).await?, "Good");
    }
    assert_has(
        client.command("/plugins").await?["text"].as_str().unwrap(),
        "The last edit is not in force",
    );

    write_patch(&scene, &motto("Better"));
    let is_clear = |params: &Value| params["diagnostics"] == json!([]);
    client
        .until("the mark to go", || client.notifications(DIAGNOSTICS).pop().filter(is_clear))
        .await?;
    assert_has(system_prompt(&scene, &client).await?, "Better");
    client.shutdown().await
}

#[tokio::test]
async fn a_new_settings_file_takes_effect_unasked() -> Result<()> {
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;

    scene.write(scene.home.join("settings.yaml"), "persona:\n  text: Be new.\n");

    for _ in 0..600 {
        if system_prompt(&scene, &client).await?.contains("Be new.") {
            return client.shutdown().await;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    anyhow::bail!("the settings were not reloaded")
}

#[tokio::test]
async fn a_reload_waits_for_the_running_turn() -> Result<()> {
    let scene = Scene::new([
        calls("bash", json!({"command": "echo kept"})).held("reply"),
        says("Done."),
        says("Next."),
    ])
    .await?;
    let client = scene.start().await?;
    client.send("Go").await?;
    scene.model.received(1).await;

    write_patch(&scene, "- {id: tool-bash, disabled: true}");
    let release = async {
        client.event("command/run", 0).await?;
        scene.model.release("reply");
        Ok(())
    };
    tokio::try_join!(client.command("/reload"), release)?;
    client.run("Again").await?;

    assert_has(scene.model.request(1).last_tool_result(), "kept");
    assert!(!scene.model.request(2).tool_names().contains(&"bash"));
    assert_lacks(client.command("/plugins").await?["text"].as_str().unwrap(), "tool-bash");
    client.shutdown().await
}

/// Descriptors, child processes and resident kilobytes.
fn footprint(pid: u32) -> Result<(usize, usize, u64)> {
    let list = |folder: &str| std::fs::read_dir(format!("/proc/{pid}/{folder}"));
    let children = list("task")?
        .flatten()
        .filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok());
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let resident = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok());
    Ok((
        list("fd")?.count(),
        children.map(|pids| pids.split_whitespace().count()).sum(),
        resident.context("no RssAnon")?,
    ))
}

#[tokio::test]
async fn a_thousand_reloads_lose_no_turn_and_leak_nothing() -> Result<()> {
    let scene = Scene::new([]).await?;
    let mut client = scene.start().await?;
    let (pid, mut early) = (client.server.id().unwrap(), None);
    for round in 0..1000 {
        // The loop, the model route, the file system and, now and then, a program all restart.
        let churn = ["agent-loop", "deepseek", "disk"].map(
            |id| json!({"id": id, "inject": [if round % 2 == 0 { "home" } else { "launch" }]}),
        );
        let mut patch: Vec<Value> = churn.into();
        if round % 50 == 25 {
            patch.extend(serde_json::from_str::<Vec<Value>>(&plugin_row(
                "words",
                &["python3", &example("plugins/word-count/plugin.py")],
            ))?);
        }
        write_patch(&scene, &json!(patch).to_string());
        if round % 10 == 0 {
            scene.model.script([calls("glob", json!({"pattern": "*"})), says("Done.")]);
            assert_eq!(tokio::try_join!(client.run("Go"), client.command("/reload"))?.0, "Done.");
        } else {
            client.command("/reload").await?;
        }
        if round % 100 == 99 {
            // The session's own log is not a leak.
            client.call("dsh/session/close", json!({})).await?;
            client.new_session().await?;
            early = early.or((round == 199).then(|| footprint(pid)).transpose()?);
        }
    }

    let (descriptors, children, resident) = early.unwrap();
    let is_level = |now: &(usize, usize, u64)| {
        now.0 <= descriptors && now.1 <= children && now.2 < resident + 4096
    };
    let level = eventually("a level footprint", || footprint(pid).ok().filter(is_level)).await;
    level.with_context(|| format!("from {early:?} to {:?}", footprint(pid)))?;
    client.shutdown().await
}
