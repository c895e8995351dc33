//! Logs under restarts, rivals, damage and failing disks.

use std::fs;

use super::*;

#[tokio::test]
async fn a_session_goes_on_after_a_restart() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("Remember 猫", "Noted.")]).await?;

    let client = reopen(&scene, &id).await?;
    scene.model.script([says("A cat.")]);
    client.run("What was it?").await?;

    assert!(scene.model.request(1).messages().starts_with(scene.model.request(0).messages()));
    assert_eq!(client.node_texts("assistant"), ["Noted.", "A cat."]);
    client.shutdown().await
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_stored_before_the_first_event_and_then_only_for_the_owner() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let scene = Scene::new([says("Hello.")]).await?;
    let client = scene.start().await?;
    let folder = scene.home.join("sessions");
    assert!(!folder.exists());

    client.run("Hi").await?;
    client.request("dsh/session/list", json!({})).await?;

    for path in [log_path(&scene, &client.session), folder.join("index.json"), folder] {
        assert_eq!(fs::metadata(&path)?.permissions().mode() & 0o077, 0, "{path:?}");
    }
    client.shutdown().await
}

#[tokio::test]
async fn a_second_server_cannot_open_a_session_inside_a_tool_but_can_read_and_fork_it() -> Result<()>
{
    let scene = quiet_scene().await?;
    let wait = json!({"command": "touch started; until [ -e go ]; do sleep 0.05; done"});
    scene.model.script([says("First."), calls("bash", wait), says("Second.")]);
    let owner = scene.start().await?;
    let id = owner.session.clone();
    owner.run("One").await?;
    owner.send("Two").await?;
    eventually("the command", || scene.path("started").exists().then_some(())).await?;
    let before = fs::read(log_path(&scene, &id))?;

    let mut rival = connect(&scene).await?;
    assert_has(refusal(&rival, "dsh/session/open", &id).await?, "SESSION_BUSY");
    assert_has(refusal(&rival, "dsh/session/delete", &id).await?, "SESSION_BUSY");
    let exported = rival.request("dsh/session/export", json!({"sessionId": id})).await?;
    rival.enter("dsh/session/fork", json!({"sessionId": id})).await?;

    assert_has(text(&exported["text"]), "Two");
    assert_eq!(rival.node_texts("user"), ["One"]);
    assert_eq!(fs::read(log_path(&scene, &id))?, before);
    scene.write("go", "");
    assert_eq!(owner.event("turn/end", 1).await?["reason"]["kind"], "completed");
    owner.shutdown().await?;
    rival.open_session(&id).await?;
    rival.shutdown().await
}

#[tokio::test]
async fn damage_is_named_by_its_place_and_the_turns_before_it_can_be_forked() -> Result<()> {
    type Harm = fn(&str) -> String;
    let harms: [(Harm, bool); 4] = [
        (|line| format!("{}\n", &line[..line.len() / 2]), true),
        (|line| format!("{}\n", "\0".repeat(line.len())), true),
        (|_| String::new(), true),
        (|line| line.replace("\"content\"", "\"contempt\""), false),
    ];
    let scene = quiet_scene().await?;
    let id =
        converse(&scene, &[("One", "First."), ("Two", "Second."), ("Three", "Third.")]).await?;
    let path = log_path(&scene, &id);
    let whole = fs::read_to_string(&path)?;
    let is_reply = |line: &&str| line.contains("assistant/message") && line.contains("Second.");
    let (index, line) =
        whole.split_inclusive('\n').enumerate().find(|(_, line)| is_reply(line)).unwrap();
    for (harm, names_line) in harms {
        let damaged = whole.replace(line, &harm(line));
        fs::write(&path, &damaged)?;
        let mut client = connect(&scene).await?;

        let error = refusal(&client, "dsh/session/open", &id).await?;
        client.enter("dsh/session/fork", json!({"sessionId": id})).await?;
        let verified = scene.dsh(&["sessions", "verify", &id]).await?;

        assert_has(&error, "SESSION_DAMAGED");
        assert_has(&error, &format!("event {}", index - 1));
        assert_eq!(
            error.contains(&format!("line {} of {}", index + 1, path.display())),
            names_line
        );
        assert_eq!(client.node_texts("assistant"), ["First."]);
        assert_eq!(verified.code, Some(1));
        assert_has(verified.stdout, &format!("event {}", index - 1));
        assert_eq!(fs::read_to_string(&path)?, damaged);
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_torn_tail_and_the_traces_of_a_text_editor_lose_nothing() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("One", "First.")]).await?;
    let whole = fs::read_to_string(log_path(&scene, &id))?;
    let variants = [
        [whole.as_bytes(), b"{\"seq\":99,\"data\":\"\xE7\x8C"].concat(),
        [whole.as_bytes(), &[0; 9000]].concat(),
        whole.trim_end().into(),
        format!("\u{feff}{}\r\n", whole.replace('\n', "\r\n")).into(),
    ];
    for variant in variants {
        fs::write(log_path(&scene, &id), variant)?;
        let client = reopen(&scene, &id).await?;
        scene.model.script([says("Second.")]);

        client.run("Two").await?;

        assert_eq!(client.events("turn/end").len(), 1, "a finished turn was closed again");
        assert_eq!(scene.model.last_request().texts("assistant"), ["First."]);
        client.shutdown().await?;
        assert_has(sessions(&scene, &["verify", &id]).await?, "2 requests");
    }
    Ok(())
}

#[tokio::test]
async fn an_id_cannot_name_a_path_or_replace_a_session() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("One", "First.")]).await?;
    fs::copy(log_path(&scene, &id), scene.home.join("outside.jsonl"))?;
    let client = connect(&scene).await?;
    let fork_as = async |child: &str| {
        let params = json!({"sessionId": id, "childSessionId": child});
        client.refusal("dsh/session/fork", params).await.map(|error| format!("{error:?}"))
    };

    for bad in ["../outside", "..", "", "a/b", "a\\b", "a\0b", &"x".repeat(129)] {
        for method in ["dsh/session/open", "dsh/session/delete", "dsh/session/export"] {
            assert_has(refusal(&client, method, bad).await?, "INVALID_SESSION_ID");
        }
        assert_has(fork_as(bad).await?, "INVALID_SESSION_ID");
    }

    assert_has(fork_as(&id).await?, "SESSION_ALREADY_EXISTS");
    assert_has(refusal(&client, "dsh/session/open", "absent").await?, "SESSION_NOT_FOUND");
    assert!(scene.home.join("outside.jsonl").exists());
    client.shutdown().await
}

#[tokio::test]
async fn opening_a_session_again_does_not_stop_its_deletion() -> Result<()> {
    let scene = quiet_scene().await?;
    let mut client = connect(&scene).await?;
    for round in 0..20 {
        client.new_session().await?;
        client.command("/rename Doomed").await?;
        // As the chat does when it hears that its session has closed.
        let open_again = async {
            let closed = || client.notifications("dsh/session/closed").get(round).map(drop);
            client.until("the closing", closed).await?;
            refusal(&client, "dsh/session/open", &client.session).await
        };

        let (_, refused) =
            tokio::try_join!(client.call("dsh/session/delete", json!({})), open_again)?;

        assert_has(refused, "SESSION_NOT_FOUND");
    }
    client.kill().await
}

#[cfg(target_os = "linux")]
mod failing_disks {
    use super::*;

    /// From now on, a write beyond `bytes` stops part-way and fails, as on a full disk.
    fn limit_file_size(server: &Client, bytes: u64) {
        let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
        let pid = server.server.id().expect("the server runs") as libc::pid_t;
        // SAFETY: `limit` outlives the call, and the old limit is not asked for.
        let status =
            unsafe { libc::prlimit(pid, libc::RLIMIT_FSIZE, &limit, std::ptr::null_mut()) };
        assert_eq!(status, 0);
    }

    async fn start(scene: &Scene, command: tokio::process::Command) -> Result<Client> {
        let mut client = Client::spawn(command, &scene.model)?;
        client.initialize(scene, json!({"version": 1})).await?;
        client.new_session().await?;
        Ok(client)
    }

    #[tokio::test]
    async fn a_full_disk_stops_the_turn_and_loses_nothing_once_there_is_room() -> Result<()> {
        let scene = quiet_scene().await?;
        scene.model.script([says("First."), says("Second.")]);
        let mut command = scene.program("sh");
        command.args(["-c", "trap '' XFSZ; exec \"$0\"", env!("CARGO_BIN_EXE_dsh")]);
        let client = start(&scene, command).await?;
        client.run("One").await?;
        let path = log_path(&scene, &client.session);
        let saved = fs::read(&path)?;

        limit_file_size(&client, saved.len() as u64 + 20);
        let failed = client.try_run("Two").await?;

        assert_eq!(failed["reason"]["error"]["code"], "STORAGE_FAILED");
        assert_has(text(&failed["reason"]["error"]["message"]), "free some space");
        assert_eq!(scene.model.requests().len(), 1, "the model saw what the log lacks");
        eventually("the rollback", || (fs::read(&path).ok()? == saved).then_some(())).await?;
        limit_file_size(&client, libc::RLIM_INFINITY);
        client.run("Three").await?;
        let id = client.session.clone();
        client.shutdown().await?;
        assert_has(sessions(&scene, &["show", &id]).await?, "Two");
        assert_has(sessions(&scene, &["verify"]).await?, "ok");
        Ok(())
    }

    #[tokio::test]
    async fn closing_a_session_on_a_full_disk_drops_nothing() -> Result<()> {
        let scene = quiet_scene().await?;
        let mut command = scene.program("sh");
        command.args(["-c", "trap '' XFSZ; exec \"$0\"", env!("CARGO_BIN_EXE_dsh")]);
        let mut client = start(&scene, command).await?;
        let id = client.session.clone();
        client.command("/rename Kept").await?;
        limit_file_size(&client, fs::metadata(log_path(&scene, &id))?.len());

        assert_eq!(client.try_command("/permission danger-full-access").await?["ok"], false);
        client.command("/permission read-only").await?;
        client.call("dsh/session/close", json!({})).await?;
        assert_has(refusal(&client, "dsh/session/open", &id).await?, "STORAGE_FAILED");

        limit_file_size(&client, libc::RLIM_INFINITY);
        let saved =
            || scene.disk(log_path(&scene, &id)).ok().filter(|log| log.contains("sandbox/mode"));
        assert_lacks(eventually("the saving", saved).await?, r#""mode":"danger"#);
        client.open_session(&id).await?;
        client.shutdown().await?;
        Ok(())
    }

    #[tokio::test]
    async fn a_read_only_home_is_explained_and_can_still_be_read() -> Result<()> {
        let scene = quiet_scene().await?;
        let id = converse(&scene, &[("One", "First.")]).await?;
        let mut command = scene.program("bwrap");
        command.args(["--die-with-parent", "--dev-bind", "/", "/", "--ro-bind"]);
        command.args([&scene.home, &scene.home]).arg(env!("CARGO_BIN_EXE_dsh"));
        let client = start(&scene, command).await?;

        let failed = client.try_run("Two").await?;
        let listed = client.request("dsh/session/list", json!({})).await?;
        let exported = client.request("dsh/session/export", json!({"sessionId": id})).await?;

        assert_has(text(&failed["reason"]["error"]["message"]), "Read-only file system");
        assert_has(refusal(&client, "dsh/session/open", &id).await?, "DSH_HOME");
        assert_eq!(listed["sessions"][0]["title"], "One");
        assert_has(text(&exported["text"]), "First.");
        client.shutdown().await
    }
}
