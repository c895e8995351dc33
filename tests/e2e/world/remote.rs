//! What only a link can do wrong.

use super::*;

fn link(command: Value, timeout_ms: u64) -> String {
    let config = json!({"command": command, "timeoutMs": timeout_ms});
    json!([{"id": "world", "name": "world-remote", "config": config}]).to_string()
}

#[tokio::test]
async fn a_lost_link_fails_the_tool_and_the_next_call_reconnects() -> Result<()> {
    let world = World::start(Place::Remote, Scene::new([]).await?).await?;
    world.call("terminal_open", json!({})).await?;
    let cut = async {
        eventually("the command", || world.scene.path("started").exists().then_some(())).await?;
        world.sshd.as_ref().map(Sshd::cut).context("no server")
    };

    let (result, ()) = tokio::try_join!(world.bash("touch started; sleep 600"), cut)?;

    assert_has(result, "the link to the remote machine");
    assert_has(world.bash("echo back $((1 + 1))").await?, "back 2");
    assert_has(world.call("terminal_list", json!({})).await?, "ended: the link");
    assert!(!world.cwd.exists(), "something was made on the wrong machine");
    world.finish().await
}

#[tokio::test]
async fn a_link_that_falls_silent_counts_as_lost() -> Result<()> {
    // Any pipe will do, and a login script may print first.
    let script = r#"echo Welcome; echo $$ > pid; exec "$0" --profile remote"#;
    let command = json!(["sh", "-c", script, env!("CARGO_BIN_EXE_dsh")]);
    let rig = Rig::start(Scene::new([]).await?.patch(&link(command, 8_000))).await?;
    let freeze = async {
        eventually("the command", || rig.scene.path("started").exists().then_some(())).await?;
        let pid = rig.scene.disk("pid")?;
        Outcome::of(rig.scene.program("sh").args(["-c", &format!("kill -STOP {pid}")]).spawn()?)
            .await
    };

    let (result, _) = tokio::try_join!(rig.bash("touch started; sleep 600"), freeze)?;

    assert_has(result, "it stopped answering");
    assert_has(rig.bash("echo back $((1 + 1))").await?, "back 2");
    rig.finish().await
}

#[tokio::test]
async fn a_command_that_leads_nowhere_is_explained() -> Result<()> {
    let cases = [
        (
            json!(["sh", "-c", "echo Permission denied >&2; exit 255"]),
            "255; it said:\nPermission denied",
        ),
        (json!(["no-such-program"]), "No such file"),
        (json!([env!("CARGO_BIN_EXE_dsh"), "--profile", "editor"]), "not the remote profile"),
        (json!([]), "needs a `command`"),
    ];
    for (command, cause) in cases {
        let outcome = Scene::new([]).await?.patch(&link(command, 60_000)).dsh(&["Hi"]).await?;
        assert_ne!(outcome.code, Some(0));
        assert_has(outcome.stderr, cause);
    }
    Ok(())
}

#[tokio::test]
async fn buffers_do_not_overlay_the_remote_machine() -> Result<()> {
    let command = json!([env!("CARGO_BIN_EXE_dsh"), "--profile", "remote"]);
    let rig = Rig::start(Scene::new([]).await?.file("a", "theirs\n").patch(&link(command, 60_000)))
        .await?;
    let document =
        json!({"uri": rig.scene.uri("a"), "languageId": "", "version": 1, "text": "mine\n"});
    rig.client.notify("textDocument/didOpen", json!({"textDocument": document})).await?;

    assert_has(rig.call("read", json!({"file_path": "a"})).await?, "theirs");
    assert_has(rig.scene.dsh(&["doctor"]).await?.stdout, "on the remote machine");
    rig.finish().await
}
