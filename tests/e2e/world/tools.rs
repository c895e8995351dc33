//! Files, search and commands behave alike in both worlds.

use std::os::unix::ffi::OsStrExt;

use super::*;
use crate::safety::processes_in;

in_both_worlds!(
    files_are_read_searched_and_changed,
    large_files_and_output_arrive_whole,
    commands_are_confined,
    a_job_runs_beside_the_turn_and_dies_with_the_server,
);

async fn files_are_read_searched_and_changed(place: Place) -> Result<()> {
    let scene = Scene::new([]).await?.file("src/a.txt", "\u{feff}猫=1\r\nq\r\n");
    let scene = scene.file(std::ffi::OsStr::from_bytes(b"caf\xe9.txt"), "q\n");
    let world = World::start(place, scene).await?;

    assert_has(world.call("read", json!({"file_path": "src/a.txt"})).await?, "猫=1");
    world
        .call("edit", json!({"file_path": "src/a.txt", "old_string": "=1", "new_string": "=2"}))
        .await?;
    world.call("write", json!({"file_path": "new/b.txt", "content": "b\n"})).await?;

    assert_eq!(world.scene.disk("src/a.txt")?, "\u{feff}猫=2\r\nq\r\n");
    assert_eq!(world.scene.disk("new/b.txt")?, "b\n");
    assert_has(world.call("glob", json!({"pattern": "*.txt"})).await?, "new/b.txt");
    assert_has(world.call("grep", json!({"pattern": "猫|q"})).await?, "猫=2");
    assert_has(world.call("read", json!({"file_path": "none.txt"})).await?, "Error");
    world.finish().await
}

async fn large_files_and_output_arrive_whole(place: Place) -> Result<()> {
    let filler = format!("{}\n", "x".repeat(999)).repeat(5_000);
    let world =
        World::start(place, Scene::new([]).await?.file("big", format!("{filler}old\n"))).await?;

    assert_has(world.call("read", json!({"file_path": "big", "offset": 5001})).await?, "old");
    world
        .call("edit", json!({"file_path": "big", "old_string": "old", "new_string": "new"}))
        .await?;

    assert!(world.scene.disk("big")? == format!("{filler}new\n"));
    assert_has(world.bash("cat big").await?, "x\nnew");
    world.finish().await
}

async fn commands_are_confined(place: Place) -> Result<()> {
    let scene = Scene::new([]).await?.file(".env", "PASSWORD=hunter2\n");
    let world = World::start(place, scene.env("FAR_TOKEN", "far-secret")).await?;
    let outside = world.scene.user_home.join("outside");

    let script = format!("pwd; touch inside {}; cat .env; env; exit 7", outside.display());
    let result = world.bash(&script).await?;

    assert_has(&result, &format!("{}\n", world.cwd.display()));
    assert_has(&result, "exit code 7");
    ["hunter2", "far-secret", "sk-scripted", "redacted"]
        .iter()
        .for_each(|secret| assert_lacks(&result, secret));
    assert!(world.scene.path("inside").exists() && !outside.exists());
    assert_lacks(world.ask("read", json!({"file_path": ".env"}), "rejected").await?.1, "hunter2");
    world.finish().await
}

async fn a_job_runs_beside_the_turn_and_dies_with_the_server(place: Place) -> Result<()> {
    let World { rig, cwd, sshd: _sshd } =
        World::start(place, Scene::new([]).await?.file("sub/a", "")).await?;
    let folder = cwd.join("sub");

    rig.call("bash", json!({"command": "cd sub; sleep 600", "run_in_background": true})).await?;
    eventually("the job", || (processes_in(&folder) > 0).then_some(())).await?;
    rig.client.kill().await?;

    eventually("the job's end", || (processes_in(&folder) == 0).then_some(())).await
}
