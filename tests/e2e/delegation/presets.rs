use dsh_core::agent::Agents;

use super::*;

const WORD_COUNT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/plugins/word-count/plugin.py");

fn define(scene: &Scene, name: &str, rows: Value) {
    let path = scene.home.join(format!("presets/{name}/cordis.patch.yml"));
    scene.write(path, json!([{"insert": rows}]).to_string());
}

fn section(text: &str) -> Value {
    json!({"name": "prompt-section", "config": {"text": text}})
}

fn files_in(encoding: &str) -> Value {
    json!({"name": "fs", "isolate": {"fs": true}, "config": {"encoding": encoding}})
}

/// Opens a new session, and returns its id.
async fn open_as(client: &mut Client, preset: &str) -> Result<String> {
    client.enter("dsh/session/new", json!({"preset": preset})).await?;
    Ok(client.session.clone())
}

async fn control(client: &mut Client) -> Result<Value> {
    let opened = client.open_session(&client.session.clone()).await?;
    let controls = opened["state"]["controls"].as_array().context("no controls")?;
    Ok(controls.iter().find(|it| it["id"] == "preset").context("no control")?["value"].clone())
}

#[tokio::test]
async fn ask_changes_nothing_even_after_a_compaction_and_a_restart() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "cat\n");
    let mut client = scene.start().await?;
    open_as(&mut client, "ask").await?;
    client.command("/permission danger-full-access").await?;
    compact(&scene, &client).await?;
    let mut client = restart(&scene, client).await?;

    let hidden = turn(&scene, &client, [write("b.txt", "new\n")]).await?;
    let confined = turn(&scene, &client, [bash("cat a.txt; touch b.txt")]).await?;
    let wider = json!({"command": "touch b.txt", "sandbox_permissions": "workspace-write"});
    let refused = turn(&scene, &client, [calls("bash", wider)]).await?;

    assert_has(hidden, "there is no tool `write`");
    assert_has(confined, "cat\n");
    assert_has(refused, "The `ask` preset changes nothing");
    assert!(!scene.path("b.txt").exists());
    let request = scene.model.last_request();
    assert!(request.contains("SUMMARY") && request.contains("This session is for questions"));
    assert!(!request.tool_names().contains(&"edit"));
    assert_eq!(control(&mut client).await?, "ask");
    assert_eq!(client.node_texts("notice")[0], "The preset is `ask`.");
    client.shutdown().await
}

#[tokio::test]
async fn the_command_switches_an_empty_session_and_opens_a_new_one_later() -> Result<()> {
    let scene = Scene::new([]).await?;
    let mut client = scene.start().await?;
    assert_eq!(client.open_session(&client.session.clone()).await?["lastSeq"], -1);
    let choices = client.command("/preset").await?["choices"].take();
    assert_eq!(
        (&choices[0]["current"], &choices[2]["line"]),
        (&json!(true), &json!("/preset minimal"))
    );

    client.command("/preset ask").await?;
    assert!(client.command("/preset minimal").await?["actions"].is_null());
    turn(&scene, &client, [write("a.txt", "cat\n")]).await?;

    assert_eq!(scene.disk("a.txt")?, "cat\n");
    let small = scene.model.last_request();
    let few = ["bash", "edit", "glob", "grep", "job_kill", "job_output", "read", "write"];
    assert_eq!(small.tool_names(), few);
    assert!(small.texts("system")[0].len() < 400, "{:?}", small.texts("system"));
    let first = client.session.clone();
    for (line, preset) in
        [("/preset default", "default"), ("/new", "minimal"), ("/fork", "minimal")]
    {
        let opened = client.command(line).await?["actions"][0]["sessionId"].take();
        client.open_session(opened.as_str().context("no session opens")?).await?;
        assert_eq!(control(&mut client).await?, preset);
        client.session = first.clone();
    }
    assert_eq!(control(&mut client).await?, "minimal");
    client.shutdown().await
}

#[tokio::test]
async fn two_sessions_have_their_own_file_systems_tools_commands_and_prompts() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", b"\xC3\xA8\n");
    let plugin = json!({"name": "process-plugin", "config": {"command": ["python3", WORD_COUNT]}});
    define(&scene, "chinese", json!([files_in("gbk"), section("CHINESE"), plugin]));
    define(&scene, "western", json!([files_in("windows-1252"), section("WESTERN")]));
    let mut client = scene.start().await?;
    let plain = client.session.clone();
    let (chinese, western) =
        (open_as(&mut client, "chinese").await?, open_as(&mut client, "western").await?);

    for (session, text, is_chinese, is_western) in
        [(chinese, "猫", true, false), (western, "Ã¨", false, true), (plain, "è", false, false)]
    {
        client.session = session;
        assert_has(
            turn(&scene, &client, [calls("read", json!({"file_path": "a.txt"}))]).await?,
            text,
        );
        let request = scene.model.last_request();
        assert_eq!(
            (request.contains("CHINESE"), request.contains("WESTERN")),
            (is_chinese, is_western)
        );
        assert_eq!(request.tool_names().contains(&"count_words"), is_chinese);
        assert_eq!(client.try_command("/words a b").await?["ok"], is_chinese);
    }
    client.shutdown().await
}

#[tokio::test]
async fn an_edit_applies_to_new_sessions_and_a_preset_can_extend_another() -> Result<()> {
    let scene = Scene::new([]).await?;
    let mut client = scene.start().await?;
    define(&scene, "mine", json!([section("FIRST")]));
    let old = open_as(&mut client, "mine").await?;
    define(&scene, "mine", json!([section("SECOND")]));
    scene.write(scene.home.join("presets/mine/preset.yml"), "\u{feff}extends: ask\r\n");

    let new = open_as(&mut client, "mine").await?;

    for (session, is_new) in [(new, true), (old, false)] {
        client.session = session;
        turn(&scene, &client, []).await?;
        let request = scene.model.last_request();
        assert_eq!((request.contains("SECOND"), request.contains("FIRST")), (is_new, !is_new));
        assert_eq!(request.tool_names().contains(&"write"), !is_new);
    }
    client.shutdown().await
}

#[tokio::test]
async fn a_preset_mounts_once_and_unmounts_with_its_last_agent() -> Result<()> {
    let scene = Scene::new([]).await?;
    let (app, plain) = scene.boot("", Vec::new()).await?;
    let agents = app.ctx.require::<Agents>()?;
    let start = || agents.create_as(&scene.workspace, Some("mine"));
    let files = |agent: &dsh_core::agent::Agent| agent.ctx.lookup::<dyn dsh_core::files::Fs>();
    let before = app.ctx.registrations();
    define(&scene, "mine", json!([files_in("gbk")]));
    let (first, second) = (start().await?, start().await?);
    define(&scene, "mine", json!([files_in("big5")]));
    let third = start().await?;

    let shares = |other| std::sync::Arc::ptr_eq(&files(&second).unwrap(), &files(other).unwrap());
    assert!(shares(&first) && !shares(&third) && !shares(&plain));
    first.dispose().await;
    assert!(files(&second).is_some());
    second.dispose().await;
    eventually("the old rows to stop", || files(&second).is_none().then_some(())).await?;
    assert!(files(&third).is_some());
    third.dispose().await;
    eventually("nothing to be left", || (app.ctx.registrations() == before).then_some(())).await?;
    app.stop().await;
    Ok(())
}

#[tokio::test]
async fn a_broken_preset_is_listed_with_its_reason_and_starts_no_session() -> Result<()> {
    let scene = Scene::new([]).await?;
    define(&scene, "typo", json!([{"name": "tool-maks"}]));
    define(&scene, "leaky", json!([{"name": "fs"}]));
    define(&scene, "circle", json!([]));
    scene.write(scene.home.join("presets/circle/preset.yml"), "extends: circle");
    scene.write(
        scene.home.join("presets/stray/cordis.patch.yml"),
        "- {id: tool-bash, disabled: true}",
    );
    scene.write(scene.home.join("presets/syntax/cordis.patch.yml"), "- insert:\n  - [");
    let mut client = scene.start().await?;
    let listed = client.command("/preset").await?["choices"].take();

    for (name, reason) in [
        ("typo", "did you mean `tool-mask`"),
        ("leaky", "`isolate: {fs: true}`"),
        ("circle", "extends itself"),
        ("stray", "adds rows under `insert`"),
        ("syntax", "cordis.patch.yml:"),
    ] {
        let choice = listed.as_array().into_iter().flatten().find(|it| it["label"] == name);
        assert_has(choice.context(name)?["description"].to_string(), reason);
        assert_has(
            client.refusal("dsh/session/new", json!({"preset": name})).await?.message,
            reason,
        );
        assert_eq!(client.try_command(&format!("/preset {name}")).await?["ok"], false);
    }
    for name in ["aks", "../presets/typo", ""] {
        let refusal = client.refusal("dsh/session/new", json!({"preset": name})).await?;
        assert_eq!(refusal.name(), Some("UNKNOWN_PRESET"));
    }
    assert_eq!(control(&mut client).await?, "default");
    client.shutdown().await
}

#[tokio::test]
async fn a_one_shot_run_takes_its_preset_from_the_environment() -> Result<()> {
    let scene = Scene::new([says("Fine.")]).await?.env("DSH_PRESET", "ask");

    let outcome = scene.dsh(&["--profile", "headless", "Look"]).await?;

    assert_eq!((outcome.code, outcome.stdout.trim()), (Some(0), "Fine."), "{outcome:?}");
    assert!(!scene.model.last_request().tool_names().contains(&"write"));
    let unknown = scene.env("DSH_PRESET", "aks").dsh(&["--profile", "headless", "Look"]).await?;
    assert_has(unknown.stderr, "there is no preset `aks`");
    Ok(())
}
