use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::support::*;

#[tokio::test]
async fn the_answer_goes_to_stdout_and_progress_to_stderr() -> Result<()> {
    let work =
        says("Let me \u{1b}[2Jlook.").and_calls("bash", json!({"command": "echo $((6 * 7))"}));
    let scene = Scene::new([work, says("It is 42.")]).await?;

    let outcome = scene.dsh(&["--profile", "headless", "Work it out"]).await?;

    assert_eq!((outcome.code, &*outcome.stdout), (Some(0), "It is 42.\n"));
    assert_has(&outcome.stderr, "Let me [2Jlook.\n> bash echo $((6 * 7))\n    42");
    assert_lacks(&outcome.stderr, "It is 42.");
    Ok(())
}

#[tokio::test]
async fn a_task_on_stdin_resumes_a_session_and_prints_events() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?;
    let first = scene.dsh(&["First"]).await?.stderr;
    let session =
        first.lines().find_map(|line| line.strip_prefix("session ")).context("no session id")?;

    let mut child = scene
        .command()
        .args(["--profile", "headless", "--json", "--resume", session])
        .stdin(Stdio::piped())
        .spawn()?;
    child.stdin.take().unwrap().write_all("\u{feff}Second\r\n".as_bytes()).await?;
    let outcome = Outcome::of(child).await?;

    let events: Vec<Value> =
        outcome.stdout.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert!(events.iter().any(|event| event["data"]["reason"]["kind"] == "completed"));
    assert_eq!(scene.model.request(1).texts("assistant"), ["One."]);
    assert_eq!(scene.model.request(1).texts("user").pop().unwrap(), "Second");
    Ok(())
}

#[tokio::test]
async fn a_failed_task_exits_nonzero_and_says_why() -> Result<()> {
    let scene = Scene::new([refuses(400, "That model is gone")]).await?;
    let refused = scene.dsh(&["Go"]).await?;
    assert_eq!((refused.code, &*refused.stdout), (Some(1), ""));
    assert_has(&refused.stderr, "That model is gone");

    assert_has(scene.dsh(&["--profile", "headless"]).await?.stderr, "the task is empty");
    assert_has(scene.dsh(&["--resume", "nothing", "Go"]).await?.stderr, "nothing");

    let keyless = scene.env("DEEPSEEK_API_KEY", "").dsh(&["Go"]).await?;
    assert_eq!(keyless.code, Some(1));
    assert_has(&keyless.stderr, "dsh login");
    Ok(())
}

#[tokio::test]
async fn ctrl_c_closes_the_turn_before_exiting() -> Result<()> {
    let scene = Scene::new([calls("bash", json!({"command": "touch begun; sleep 600"}))]).await?;
    let child = scene.command().args(["--json", "Go"]).spawn()?;
    eventually("the command", || scene.path("begun").exists().then_some(())).await?;

    scene
        .program("sh")
        .args(["-c", &format!("kill -INT {}", child.id().unwrap())])
        .status()
        .await?;

    let outcome = Outcome::of(child).await?;
    assert_eq!(outcome.code, Some(130));
    assert_has(&outcome.stdout, r#""type":"tool/result""#);
    assert_has(&outcome.stdout, r#""reason":{"kind":"aborted","reason":"user"}"#);
    Ok(())
}

#[tokio::test]
async fn a_blocked_goal_is_a_failure() -> Result<()> {
    let blocked = calls("update_goal", json!({"status": "blocked", "note": "No network."}));
    let scene = Scene::new([blocked, says("I cannot.")])
        .await?
        .patch("- {id: goals, config: {maxRounds: 1}}");

    let outcome = scene.dsh(&["/goal Fetch it"]).await?;

    assert_eq!((outcome.code, &*outcome.stdout), (Some(1), "I cannot.\n"));
    assert_has(&outcome.stderr, "the goal is blocked: No network.");
    Ok(())
}

#[tokio::test]
async fn a_key_in_a_task_reaches_neither_the_model_nor_the_log() -> Result<()> {
    let key = "sk-scripted-0123456789";
    for task in [format!("Why is KEY={key} wrong?"), format!("/plan Replace {key}")] {
        let scene = Scene::new([says("Seen.")]).await?;

        let events = scene.dsh(&["--json", &task]).await?.stdout;

        assert_has(&events, "[redacted DEEPSEEK_API_KEY]");
        assert_lacks(events, key);
        assert_lacks(scene.model.request(0).texts("user").concat(), key);
    }
    Ok(())
}

async fn in_a_shell(scene: &Scene, line: &str) -> Result<Outcome> {
    Outcome::of(scene.program("sh").args(["-c", line, env!("CARGO_BIN_EXE_dsh")]).spawn()?).await
}

#[tokio::test]
async fn piped_input_follows_the_task_or_is_the_task() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?;

    in_a_shell(&scene, r#"echo '+new' | "$0" 'Review this'"#).await?;
    in_a_shell(&scene, r#"echo 'Alone' | "$0" --json"#).await?;

    let prompts = [0, 1].map(|index| scene.model.request(index).texts("user").pop().unwrap());
    assert_eq!(prompts, ["Review this\n\n+new", "Alone"]);
    Ok(())
}

#[tokio::test]
async fn what_would_lose_the_task_or_its_answer_is_an_error() -> Result<()> {
    let scene = Scene::new([says("Lost.")]).await?;
    for (arguments, code, cause) in [
        ("doctr", 2, "did you mean `doctor`?"),
        ("--profile editor Go", 2, "this profile runs no task"),
        ("Go >/dev/full", 1, "cannot print"),
    ] {
        let outcome = in_a_shell(&scene, &format!(r#""$0" {arguments}"#)).await?;
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
        assert_has(outcome.stderr, cause);
    }
    Ok(())
}

#[tokio::test]
async fn a_command_that_opens_a_session_prints_its_id() -> Result<()> {
    let scene = Scene::new([says("One.")]).await?;
    let first = scene.dsh(&["First"]).await?.stderr;
    let id = first.lines().find_map(|line| line.strip_prefix("session ")).context("no id")?;

    let copy = scene.dsh(&["--resume", id, "/fork"]).await?.stdout;

    assert_ne!(copy.trim(), id);
    assert_has(scene.dsh(&["sessions", "show", copy.trim()]).await?.stdout, "One.");
    Ok(())
}
