//! Review and rewind of what commands change.

use std::collections::BTreeMap;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::*;

/// Every file and link below a folder, with its mode and its bytes or target.
fn contents(folder: &Path) -> Result<BTreeMap<PathBuf, (u32, Vec<u8>)>> {
    let mut found = BTreeMap::new();
    for entry in folder.read_dir()? {
        let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        if metadata.is_dir() {
            found.extend(contents(&path)?);
            continue;
        }
        let target = path.read_link().map(|target| target.into_os_string().into_encoded_bytes());
        let bytes = target.or_else(|_| std::fs::read(&path))?;
        found.insert(path, (metadata.permissions().mode(), bytes));
    }
    Ok(found)
}

fn set_mode(scene: &Scene, name: &str, mode: u32) -> Result<()> {
    Ok(std::fs::set_permissions(scene.path(name), PermissionsExt::from_mode(mode))?)
}

fn limited(scene: Scene, config: &str) -> Scene {
    scene.patch(&format!("- id: snapshots\n  config: {{{config}}}\n"))
}

/// Runs `command`, which then waits for the file `go`, and returns while it waits.
async fn start_slow(scene: &Scene, client: &Client, command: &str, mark: &str) -> Result<()> {
    scene.write(".gitignore", "go\n*.mark\n");
    let wait = "until [ -e go ]; do sleep 0.01; done";
    scene.model.script([bash(&format!("{command}; touch {mark}.mark; {wait}"))]);
    client.send("Work").await?;
    eventually("the command", || scene.path(format!("{mark}.mark")).exists().then_some(())).await
}

async fn every_kind_of_change_goes_back(config: &str) -> Result<()> {
    let scene = limited(Scene::new([]).await?, config)
        .file("text", "one\r\ntwo")
        .file("wide", b"\xFF\xFEa\0\n\0")
        .file("latin", b"caf\xE9\n")
        .file("binary", b"\0\x01")
        .file("run.sh", "echo\n")
        .file("private", "p\n")
        .file("swap", "s\n")
        .file("src/deep/a", "a\n")
        .file("old/b", "b\n");
    set_mode(&scene, "private", 0o600)?;
    symlink("text", scene.path("link"))?;
    let (client, before) = (scene.start().await?, contents(&scene.workspace)?);
    let calls = [
        bash("sed -i s/one/ONE/ text; rm wide private; echo x > latin; printf '\\0\\2' > binary"),
        bash(
            "chmod +x run.sh; ln -sf binary link; mv src lib; mkdir src; echo n > src/new; rm -r old",
        ),
        bash("echo more >> lib/deep/a; rm swap; mkdir swap; touch swap/empty; echo f > old"),
    ];
    turn(&scene, &client, "Stir", calls).await?;
    let (after, shown) = (contents(&scene.workspace)?, hunks(&client).await?);
    for hunk in ["text:0 one\r\n>ONE\r\n", "binary:0 >Binary file", "link:0 >Link to binary"] {
        assert!(shown.contains(&hunk.to_owned()), "no {hunk:?} in {shown:?}");
    }

    let text = said(&client, "/rewind").await?;
    assert_eq!(contents(&scene.workspace)?, before, "{text}");
    let text = said(&client, "/redo").await?;
    assert_eq!(contents(&scene.workspace)?, after, "{text}");
    let text = said(&client, "/review reject").await?;
    assert_eq!(contents(&scene.workspace)?, before, "{text}");
    client.shutdown().await
}

#[tokio::test]
async fn every_kind_of_change_goes_back_with_watches() -> Result<()> {
    every_kind_of_change_goes_back("").await
}

#[tokio::test]
async fn every_kind_of_change_goes_back_when_watches_run_out() -> Result<()> {
    every_kind_of_change_goes_back("maxWatches: 1").await?;
    every_kind_of_change_goes_back("maxWatches: 0").await
}

#[tokio::test]
async fn a_change_is_found_after_the_notification_queue_overflows() -> Result<()> {
    let scene = Scene::new([]).await?.file("a", "a\n").file("x", "").file("y", "");
    let client = scene.start().await?;
    let queue = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")?;
    let flood = format!(
        "for i in $(seq {}); do : > x; : > y; done; echo b > a",
        queue.trim().parse::<u32>()? / 3
    );
    turn(&scene, &client, "Flood", [bash(&flood)]).await?;
    assert_eq!(hunks(&client).await?, ["a:0 a\n>b\n"]);
    client.shutdown().await
}

#[tokio::test]
async fn a_mode_survives_edit_overwrite_and_rewind() -> Result<()> {
    let scene = Scene::new([]).await?.file("run.sh", "\u{feff}echo 1\n");
    set_mode(&scene, "run.sh", 0o755)?;
    let (client, before) = (scene.start().await?, contents(&scene.workspace)?);
    let calls = [read("run.sh"), edit("run.sh", "1", "2"), write("run.sh", "true\n")];
    turn(&scene, &client, "Edit", calls).await?;
    client.command("/rewind code").await?;
    assert_eq!(contents(&scene.workspace)?, before);

    turn(&scene, &client, "Remove", [read("run.sh"), edit("run.sh", "1", "3"), bash("rm run.sh")])
        .await?;
    assert_eq!(pending(&client).await?[0]["status"], "deleted");
    client.command("/rewind").await?;
    assert_eq!(contents(&scene.workspace)?, before);
    client.shutdown().await
}

#[tokio::test]
async fn a_rewind_spares_the_user_and_another_session() -> Result<()> {
    let scene = Scene::new([]).await?.file("a", "a\n").file("b", "b\n").file("c", "c\n");
    let mut client = scene.start().await?;
    let first = client.session.clone();
    turn(&scene, &client, "Change a", [bash("echo A > a")]).await?;
    client.new_session().await?;
    turn(&scene, &client, "Change b", [read("b"), edit("b", "b", "B"), bash("echo d > d")]).await?;
    scene.write("c", "C\n");
    client.session = first;
    turn(&scene, &client, "Look", [bash("ls")]).await?;
    let texts = || ["a", "b", "c", "d"].map(|name| scene.disk(name).unwrap_or_default()).concat();

    client.command("/rewind 1").await?;
    assert_eq!(texts(), "a\nB\nC\nd\n");
    client.command("/redo").await?;
    assert_eq!(texts(), "A\nB\nC\nd\n");
    client.shutdown().await
}

#[tokio::test]
async fn what_the_user_saves_during_a_command_is_not_the_commands() -> Result<()> {
    let scene = Scene::new([]).await?.file("a", "a\n").file("c", "c\n");
    let editor = TestEditor::start(&scene, Kind::Ours).await?;
    editor.open("a").await?;
    editor.open("c").await?;
    start_slow(&scene, &editor, "echo z >> a", "first").await?;
    editor.insert("c", 0, "mine\n").await?;
    editor.save("c").await?;
    scene.model.script([says("Done.")]);
    scene.write("go", "");
    editor.event("turn/end", 0).await?;

    assert_eq!(hunks(&editor).await?, ["a:1 >z\n"]);
    editor.command("/rewind").await?;
    assert_eq!([editor.buffer("a").await, scene.disk("c")?], ["a\n", "mine\nc\n"]);
    editor.shutdown().await
}

#[tokio::test]
async fn a_change_during_two_sessions_commands_is_named_and_left() -> Result<()> {
    let scene = Scene::new([]).await?;
    let mut client = scene.start().await?;
    let first = client.session.clone();
    start_slow(&scene, &client, "echo a > a", "first").await?;
    client.new_session().await?;
    start_slow(&scene, &client, "echo b > b", "second").await?;
    scene.model.script([says("Done."), says("Done.")]);
    scene.write("go", "");
    client.event("turn/end", 0).await?;
    client.session = first;
    client.event("turn/end", 0).await?;

    assert_has(said(&client, "/rewind").await?, "`b` (changed while another session ran a command");
    assert!(!scene.path("a").exists() && scene.path("b").exists());
    client.shutdown().await
}

#[tokio::test]
async fn what_a_background_job_changes_is_named() -> Result<()> {
    let scene = Scene::new([]).await?.file(".gitignore", "go\n");
    let client = scene.start().await?;
    let job = "until [ -e go ]; do sleep 0.01; done; echo late > late; sleep 600";
    turn(
        &scene,
        &client,
        "Start",
        [calls("bash", json!({"command": job, "run_in_background": true}))],
    )
    .await?;
    scene.write("go", "");
    eventually("the job's file", || scene.disk("late").ok()).await?;

    assert_has(said(&client, "/rewind").await?, "Not undone: `late` (changed between commands");
    client.shutdown().await
}

#[tokio::test]
async fn what_has_no_copy_is_named_and_secrets_are_never_stored() -> Result<()> {
    let scene = limited(Scene::new([]).await?, "maxFileBytes: 100")
        .file("big", "x".repeat(101))
        .file(".env", "KEY=hunter2\n")
        .file(".gitignore", "build\nvendor\n")
        .file("build/old", "old\n")
        .file("vendor/lib", "lib\n");
    let client = scene.start().await?;
    client.command("/permission danger-full-access").await?;
    let calls = [
        bash("rm big; sed -i s/KEY/K/ .env; echo vendor > .gitignore; sleep 0.05"),
        bash("mv vendor third"),
    ];
    turn(&scene, &client, "Stir", calls).await?;

    let text = said(&client, "/rewind").await?;

    assert_has(&text, "Not undone: `big` (larger than");
    assert_has(&text, "Not undone: `.env` (secret files");
    assert_has(&text, "Not undone: `third/lib` (moved in");
    assert_has(&text, "ignored files");
    assert_eq!([scene.disk("build/old")?, scene.disk("third/lib")?], ["old\n", "lib\n"]);
    assert_has(told_next(&scene, &client).await?, "`big`");
    for (path, (_, bytes)) in contents(&scene.home)? {
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{}", path.display());
    }
    client.shutdown().await
}

#[tokio::test]
async fn each_bound_is_named_when_it_is_reached() -> Result<()> {
    for (config, named) in [
        ("maxBytes: 4", "`maxBytes`"),
        ("maxFiles: 1", "`maxFiles`"),
        ("maxSessionBytes: 4", "`maxSessionBytes`"),
    ] {
        let scene = limited(Scene::new([]).await?, config).file("a", "too long\n");
        let client = scene.start().await?;
        turn(&scene, &client, "Change", [bash("echo b >> a")]).await?;
        assert_has(said(&client, "/rewind").await?, named);
        assert_eq!(scene.disk("a")?, "too long\nb\n");
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn copies_stay_right_when_their_pack_is_rewritten() -> Result<()> {
    let scene = limited(Scene::new([]).await?, "maxBytes: 40").file("a", "a\n").file("b", "b\n");
    let client = scene.start().await?;
    let calls = (0..8).map(|round| bash(&format!("echo round {round} > a"))).chain([bash("rm b")]);
    turn(&scene, &client, "Churn", calls).await?;
    assert_eq!(hunks(&client).await?, ["a:0 a\n>round 7\n", "b:0 b\n>"]);
    client.shutdown().await
}

#[tokio::test]
async fn a_rewind_does_not_follow_a_link_out_of_the_workspace() -> Result<()> {
    let scene = Scene::new([]).await?.file("keys/a", "a\n");
    let outside = scene.root.join("outside");
    std::fs::create_dir(&outside)?;
    let client = scene.start().await?;
    turn(&scene, &client, "Remove", [bash("rm -r keys")]).await?;
    symlink(&outside, scene.path("keys"))?;

    assert_has(said(&client, "/rewind").await?, "its folder is now a link");
    assert!(contents(&outside)?.is_empty());
    client.shutdown().await
}

#[tokio::test]
async fn every_workspace_root_is_covered() -> Result<()> {
    let scene = Scene::new([]).await?.file("api/x.txt", "api\n").file("web/x.txt", "web\n");
    let mut client = Client::spawn(scene.command(), &scene.model)?;
    let folders = ["api", "web"].map(|name| json!({"uri": scene.uri(name), "name": name}));
    client.request("initialize", json!({"capabilities": {}, "workspaceFolders": folders})).await?;
    client.new_session().await?;
    turn(&scene, &client, "Both", [bash("echo 1 >> x.txt; echo 2 >> ../web/x.txt")]).await?;

    assert_eq!(hunks(&client).await?, ["x.txt:1 >1\n", "x.txt:1 >2\n"]);
    client.command("/rewind").await?;
    assert_eq!([scene.disk("api/x.txt")?, scene.disk("web/x.txt")?], ["api\n", "web\n"]);
    client.shutdown().await
}

#[tokio::test]
async fn repositories_are_untouched_even_by_a_kill_during_the_snapshot() -> Result<()> {
    let scene = Scene::new([]).await?.file("staged", "s\n").file("nested/a", "a\n");
    (0..2000).for_each(|number| scene.write(format!("many/{number}"), "x\n"));
    let setup = "git init -q; git add staged; git -C nested init -q; git -C nested add a";
    assert!(scene.program("sh").args(["-ec", setup]).status().await?.success());
    let repositories = || [".git", "nested/.git"].map(|name| contents(&scene.path(name)).ok());
    let before = repositories();

    let client = scene.start().await?;
    turn(&scene, &client, "Change", [bash("echo b >> nested/a; rm staged")]).await?;
    client.command("/rewind").await?;
    assert_eq!([scene.disk("staged")?, scene.disk("nested/a")?], ["s\n", "a\n"]);
    client.stop().await?;

    let client = scene.start().await?;
    scene.model.script([bash("sleep 600")]);
    client.send("Wait").await?;
    client.event("tool/call", 0).await?;
    client.kill().await?;
    assert!(before[0].is_some() && repositories() == before);
    Ok(())
}

#[tokio::test]
async fn what_may_be_the_only_copy_of_a_removed_file_is_left() -> Result<()> {
    let scene = limited(Scene::new([]).await?, "maxFileBytes: 100")
        .file("big", "x".repeat(101))
        .file(".gitignore", "*.log\n")
        .file("a.log", "log\n")
        .file("plain", "plain\n");
    let client = scene.start().await?;
    let calls = [bash("gzip big"), bash("gzip a.log; mv plain moved"), bash("gzip moved")];
    turn(&scene, &client, "Pack", calls).await?;

    let text = said(&client, "/rewind").await?;

    for name in ["big.gz", "a.log.gz"] {
        assert_has(&text, &format!("`{name}` (made by a command that removed"));
        assert!(scene.path(name).exists());
    }
    assert_eq!(scene.disk("plain")?, "plain\n");
    assert!(!scene.path("moved").exists() && !scene.path("moved.gz").exists());
    client.shutdown().await
}

/// The removal is in a later command, and inside an ignored folder, so nothing can notice it.
#[tokio::test]
async fn what_commands_wrote_outlives_a_rewind_and_a_rejection() -> Result<()> {
    for undo in ["/rewind", "/review reject"] {
        let scene = Scene::new([]).await?.file(".gitignore", "data\n").file("all.csv", "head\n");
        let scene =
            scene.file("data/a.csv", "a\n").file("data/b.bin", b"\0\xff").file("data/c", "");
        let client = scene.start().await?;
        let copy = bash("cat data/a.csv >> all.csv; mkdir out; cp data/b.bin out");
        turn(&scene, &client, "Merge", [copy, bash("rm data/?.*"), write("notes", "n")]).await?;

        let text = said(&client, undo).await?;
        turn(&scene, &client, "The next turn ends the redo", []).await?;

        assert_eq!(scene.disk("all.csv")?, "head\n");
        assert!(!scene.path("out").exists());
        let undone = scene.home.join("sessions").join(&client.session).join("undone");
        let kept = undone.read_dir()?.next().context("nothing was kept")??.path();
        assert_eq!(scene.disk(kept.join("all.csv"))?, "head\na\n");
        assert_eq!(std::fs::read(kept.join("out/b.bin"))?, b"\0\xff");
        assert!(!kept.join("notes").exists(), "the log holds what the model wrote itself");
        if undo == "/rewind" {
            assert_has(text, &kept.to_string_lossy());
        }
        client.shutdown().await?;
    }
    Ok(())
}
