use super::*;

const UNCONFINED: &str = "- id: safety\n  config:\n    mode: danger-full-access\n";

fn every_way_to_run() -> [String; 3] {
    [backend_patch("bubblewrap"), backend_patch("landlock"), UNCONFINED.to_owned()]
}

async fn all_end(place: &Path) -> Result<()> {
    eventually("every child to end", || (processes_in(place) == 0).then_some(())).await
}

#[tokio::test]
async fn what_a_command_leaves_or_overruns_is_stopped_and_reported() -> Result<()> {
    for patch in every_way_to_run() {
        let rig = Rig::start(Scene::new([]).await?.patch(&patch).file("place/file", "")).await?;

        let result = rig.bash("cd place; sleep 400 & echo ok").await?;
        assert_has(result, "ok\n[It left processes running, which were stopped");
        let slow =
            json!({"command": "cd place; timeout 400 sleep 400; echo late", "timeoutMs": 300});
        let result = rig.call("bash", slow).await?;
        assert_has(&result, "Timed out after 300ms: killed by signal 15");
        assert_lacks(&result, "late");
        all_end(&rig.scene.path("place")).await?;
        rig.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn no_child_outlives_the_server() -> Result<()> {
    let stubborn =
        "cd place; trap '' TERM HUP; (setsid sleep 400 &); sleep 400 & touch ready; wait";
    for (patch, killed) in every_way_to_run().iter().flat_map(|it| [(it, true), (it, false)]) {
        let scene = Scene::new([calls("bash", json!({"command": stubborn}))]).await?;
        let scene = scene.patch(patch).file("place/file", "");
        let (client, place) = (scene.start().await?, scene.path("place"));
        client.send("Go").await?;
        eventually("the children", || place.join("ready").exists().then_some(())).await?;
        assert!(processes_in(&place) >= 3);

        if killed {
            client.kill().await?
        } else {
            client.peer.notify("exit", &Value::Null).await?
        }
        all_end(&place).await?;
    }
    Ok(())
}

#[tokio::test]
async fn nothing_waits_for_a_pager_or_for_input() -> Result<()> {
    let scene = Scene::new([]).await?.file("sub/a", "");
    make_repository(&scene).await?;
    by_hand(&scene, "git config core.pager less").await?;
    let rig = Rig::start(scene).await?;

    assert_has(rig.bash("git log").await?, "First");
    let unrelated = rig.bash("echo FileNotFoundError > /dev/stderr; false").await?;
    assert_eq!(unrelated, "FileNotFoundError\n[exit code 1]");
    assert_eq!(rig.bash("cat").await?, "(no output)");
    assert_eq!(rig.bash("ls /proc/self/fd").await?, "0\n1\n2\n3\n");
    assert_eq!(rig.bash("echo a; echo b >&2; echo c; exit 4").await?, "a\nb\nc\n[exit code 4]");
    assert_eq!(rig.call("bash", json!({"command": "ls", "workdir": "sub"})).await?, "a\n");
    assert_has(rig.call("bash", json!({"command": "ls", "workdir": "no"})).await?, "no folder");
    rig.finish().await
}

#[tokio::test]
async fn output_shows_live_with_whole_characters_and_stays_after_a_cancel() -> Result<()> {
    let command =
        r"printf 'one \xe7\x8c'; until test -e go; do sleep 0.05; done; printf '\xab\n'; sleep 400";
    let scene = Scene::new([calls("bash", json!({"command": command}))]).await?;
    let client = scene.start().await?;

    client.send("Go").await?;
    assert_eq!(client.event("tool/progress", 0).await?["text"], "one ");
    scene.write("go", "");
    assert_eq!(client.event("tool/progress", 1).await?["text"], "猫\n");
    client.cancel().await?;

    let result = client.event("tool/result", 0).await?;
    assert_has(result["message"].to_string(), r"one 猫\n[The user stopped it.]");
    client.shutdown().await
}

#[tokio::test]
async fn colours_and_redraws_are_dropped_but_a_files_line_ends_are_not() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    let drawn = r"printf '\033[31mred\033[0m\n10%%\r100%%\n'";
    assert_eq!(rig.bash(drawn).await?, "red\n100%\n");
    assert_eq!(rig.bash(r"printf 'a\r\nb\rc\r'").await?, "a\r\nb\rc\r");
    rig.finish().await
}

fn spill_path(result: &str) -> Result<&str> {
    let rest = result.split_once(" is in ").context("no spill file is named")?.1;
    Ok(rest.split_once("; use").context("the note is cut")?.0)
}

#[tokio::test]
async fn a_gigabyte_of_output_takes_bounded_memory_and_the_model_can_read_the_spill() -> Result<()>
{
    let rig = Rig::start(Scene::new([]).await?).await?;
    let flood = "echo first $((0))sk-scripted-0123456789; yes $(printf %099d 0) | head -c 1000000000; echo last";

    let result = rig.call("bash", json!({"command": flood, "timeoutMs": 600_000})).await?;

    assert!(result.starts_with("first") && result.ends_with("\nlast\n") && result.len() <= 64_000);
    let status =
        rig.scene.disk(format!("/proc/{}/status", rig.client.server.id().context("gone")?))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak")?;
    assert!(peak.trim_end_matches("kB").trim().parse::<u64>()? < 100_000, "{peak}");
    assert!(json!(rig.client.events("tool/progress")).to_string().len() < 400_000);
    let spill = spill_path(&result)?;
    let file = std::fs::metadata(spill)?;
    assert!(file.len() <= 64 << 20 && std::os::unix::fs::MetadataExt::mode(&file) & 0o77 == 0);
    assert_has(rig.call("read", json!({"file_path": spill, "limit": 1})).await?, "first");
    let line = rig.bash(&format!("head -n 1 {spill} | rev")).await?;
    assert!(line.ends_with("tsrif\n") && !line.contains("9876543210"), "{line}");
    rig.finish().await
}

#[tokio::test]
async fn any_long_result_spills() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    let job = json!({"command": "until test -e go; do sleep 0.05; done; seq 40000; touch done; sleep 90", "run_in_background": true});
    rig.call("bash", job).await?;
    rig.bash("touch go; until test -e done; do sleep 0.05; done").await?;
    rig.call("job_kill", json!({"job_id": "bash-1"})).await?;

    let result = rig.call("job_output", json!({"job_id": "bash-1"})).await?;

    assert!(result.len() <= 64_000 && result.ends_with("40000\n[bash-1: killed]"));
    let found =
        rig.call("grep", json!({"pattern": "^20000$", "path": spill_path(&result)?})).await?;
    assert_has(found, "20000");
    rig.finish().await
}

#[tokio::test]
async fn results_fit_a_small_context_window() -> Result<()> {
    let scene = Scene::new([]).await?;
    let route =
        format!("baseUrl: '{}', model: m, defaults: {{contextWindow: 8000}}", scene.model.url);
    let rig = Rig::start(scene.patch(&format!("- {{id: deepseek, config: {{{route}}}}}"))).await?;

    let result = rig.bash("seq 36000").await?;
    assert!(result.len() <= 4000 && result.starts_with("1\n") && result.ends_with("\n36000\n"));
    assert_eq!(rig.scene.disk(spill_path(&result)?)?.lines().count(), 36000);

    let page = rig.call("read", json!({"file_path": spill_path(&result)?})).await?;
    assert!(page.len() <= 4000, "{page}");
    assert_has(page, "`offset`");
    rig.finish().await
}

#[tokio::test]
async fn the_next_server_removes_a_killed_ones_temporary_folder_and_no_other() -> Result<()> {
    let scene = Scene::new([]).await?.file("../temp/dsh-mine/kept", "");
    let (temp, leave_a_file) = (scene.root.join("temp"), "touch $TMPDIR/left; echo $TMPDIR/left");
    let scene = scene.env("TMPDIR", &temp);
    let start = async || {
        let client = scene.start().await?;
        scene.model.script([bash(leave_a_file), says("Done.")]);
        client.run("Go").await?;
        let file = std::path::PathBuf::from(scene.model.last_request().last_tool_result().trim());
        anyhow::Ok((client, file))
    };
    let ((living, kept), (killed, left)) = (start().await?, start().await?);
    assert!(left.exists());
    killed.kill().await?;

    let (next, _) = start().await?;

    let base = left.ancestors().nth(2).context("no folder")?;
    eventually("its removal", || (!base.exists()).then_some(())).await?;
    next.stop().await?;
    assert!(kept.exists());
    living.stop().await?;
    assert!(temp.read_dir()?.count() == 1 && temp.join("dsh-mine/kept").exists());
    Ok(())
}
