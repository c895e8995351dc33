use super::*;
use crate::safety::{backend_patch, processes_in};

in_both_worlds!(
    a_python_repl_is_driven,
    a_shell_keeps_its_state_and_reports_its_end,
    a_background_send_is_a_job_that_a_signal_interrupts,
    closing_ends_all_that_the_terminal_started,
    a_terminal_older_than_a_secret_file_takes_no_input,
);

/// Only a prompt ends a send, however loaded the machine is.
async fn patient_scene() -> Result<Scene> {
    Ok(with_settings(Scene::new([]).await?, "terminals: {silenceMs: 50000, timeoutMs: 50000}"))
}

async fn opened(place: Place) -> Result<World> {
    let world = World::start(place, patient_scene().await?.file("sub/a", "")).await?;
    assert_has(
        world.call("terminal_open", json!({"type": "shell", "cwd": "sub"})).await?,
        "terminal-1",
    );
    Ok(world)
}

fn keys(text: &str) -> Value {
    json!({"sessionId": "terminal-1", "text": text})
}

async fn send(rig: &Rig, text: &str) -> Result<String> {
    rig.call("terminal_send", keys(text)).await
}

async fn a_python_repl_is_driven(place: Place) -> Result<()> {
    provide(&["system", "python3:python3"]).await?;
    let world = opened(place).await?;

    assert_has(send(&world, "PYTHON_BASIC_REPL=1 python3 -q").await?, ">>>\n[waiting for input]");
    send(&world, "def double(n):\n    return 2 * n\n").await?;
    assert_eq!(send(&world, "double(21)").await?, ">>> double(21)\n42\n>>>\n[waiting for input]");
    assert_has(send(&world, "import os; os.get_terminal_size()").await?, "columns=160, lines=40");
    assert_has(send(&world, "input('Name? ')").await?, "Name?\n[waiting for input]");
    assert_has(send(&world, "猫").await?, "'猫'");
    assert_has(send(&world, "exit(3)").await?, "[at the shell prompt, exit code 3]");
    world.finish().await
}

async fn a_shell_keeps_its_state_and_reports_its_end(place: Place) -> Result<()> {
    let world = opened(place).await?;
    let outside = world.scene.user_home.join("outside");

    send(&world, "last=100; cat > b <<END\n\ttabbed!\nEND").await?;
    assert_has(send(&world, "seq $last").await?, "$ seq $last\n1\n2\n");
    let window = json!({"sessionId": "terminal-1", "offset": 1, "count": 2});
    assert_has(world.call("terminal_read", window).await?, "99\n100\n[");
    assert_has(send(&world, &format!("touch {}", outside.display())).await?, "exit code 1");
    assert_has(send(&world, "exit 4").await?, "[ended: exit code 4]");

    assert_has(send(&world, "ls").await?, "has ended");
    assert_eq!(world.scene.disk("sub/b")?, "\ttabbed!\n");
    assert!(!outside.exists());
    world.finish().await
}

async fn a_background_send_is_a_job_that_a_signal_interrupts(place: Place) -> Result<()> {
    let world = opened(place).await?;
    let mut background = keys("sh -c 'echo up $((1 + 1)); touch started; exec sleep 600'");
    background["run_in_background"] = true.into();

    assert_has(world.call("terminal_send", background).await?, "send-1");
    eventually("the command", || world.scene.path("sub/started").exists().then_some(())).await?;
    assert_has(send(&world, "ls").await?, "a job is using terminal-1");
    let interrupt = json!({"sessionId": "terminal-1", "signal": "INT"});
    let output = json!({"job_id": "send-1", "wait": true});
    world.scene.model.script([
        calls("terminal_signal", interrupt).and_calls("job_output", output),
        says("Done."),
    ]);
    world.client.run("Stop it").await?;

    let result = world.scene.model.last_request().last_tool_result();
    assert_has(&result, "up 2");
    assert_has(&result, "exit code 130");
    world.rig.client.stop().await
}

async fn closing_ends_all_that_the_terminal_started(place: Place) -> Result<()> {
    let world = opened(place).await?;
    let folder = world.cwd.join("sub");
    send(&world, "sleep 600 & sh -c 'trap \"\" HUP; printf \"more? \"; sleep 600'").await?;
    assert!(processes_in(&folder) >= 3);

    world.call("terminal_close", json!({"sessionId": "terminal-1"})).await?;

    eventually("their end", || (processes_in(&folder) == 0).then_some(())).await?;
    assert_has(send(&world, "ls").await?, "there is no terminal");
    world.finish().await
}

async fn a_terminal_older_than_a_secret_file_takes_no_input(place: Place) -> Result<()> {
    let world = World::start(place, patient_scene().await?.file(".env", "A=old-value")).await?;
    world.call("terminal_open", json!({})).await?;
    assert_has(send(&world, "cat .env").await?, "Permission denied");

    // An editor saves by replacing the file.
    world.scene.write("saved", "A=new-value");
    std::fs::rename(world.scene.path("saved"), world.scene.path(".env"))?;

    assert_has(send(&world, "cat .env").await?, "Open another terminal");
    world.call("terminal_open", json!({})).await?;
    let again = json!({"sessionId": "terminal-2", "text": "cat .env"});
    assert_has(world.call("terminal_send", again).await?, "Permission denied");
    world.finish().await
}

#[tokio::test]
async fn stopping_the_turn_interrupts_the_program_and_keeps_the_shell() -> Result<()> {
    let world = opened(Place::Local).await?;
    world
        .scene
        .model
        .script([calls("terminal_send", keys("sh -c 'echo up $((1 + 1)); exec sleep 600'"))]);
    world.client.send("Go").await?;
    let shown = || {
        world.client.events("tool/progress").iter().any(|event| event.to_string().contains("up 2"))
    };
    world.client.until("live output", || shown().then_some(())).await?;

    world.client.cancel().await?;
    world.client.event("turn/end", 1).await?;

    let wait = json!({"sessionId": "terminal-1", "text": "", "submit": false});
    assert_has(world.call("terminal_send", wait).await?, "exit code 130");
    world.finish().await
}

#[tokio::test]
async fn narrowing_the_mode_closes_a_terminal() -> Result<()> {
    let world = opened(Place::Local).await?;

    world.client.command("/permission read-only").await?;

    assert_has(send(&world, "touch b").await?, "there is no terminal");
    assert!(world.scene.model.last_request().contains("narrowed your rights"));
    world.finish().await
}

#[tokio::test]
async fn with_no_sandbox_all_input_needs_approval() -> Result<()> {
    let rig = Rig::start(patient_scene().await?.patch(&backend_patch(""))).await?;
    rig.ask("terminal_open", json!({}), "allowed-once").await?;

    let (request, _) = rig.ask("terminal_send", keys("touch no"), "rejected").await?;
    rig.ask("terminal_send", keys("touch yes"), "allowed-once").await?;

    assert_eq!(request["command"], "touch no");
    assert!(rig.scene.path("yes").exists() && !rig.scene.path("no").exists());
    rig.finish().await
}

#[tokio::test]
async fn landlock_confines_a_terminal_too() -> Result<()> {
    let rig = Rig::start(patient_scene().await?.patch(&backend_patch("landlock"))).await?;
    rig.call("terminal_open", json!({})).await?;

    assert_has(send(&rig, "tty; touch inside ~/outside").await?, "/dev/pts/");

    assert!(rig.scene.path("inside").exists() && !rig.scene.user_home.join("outside").exists());
    rig.finish().await
}
