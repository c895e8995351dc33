use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use crate::support::*;

const INITIALIZE: &str =
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":{}}}"#;

fn framed(json: &str) -> String {
    format!("Content-Length: {}\r\n\r\n{json}", json.len())
}

async fn feed(scene: &Scene, arguments: &[&str], input: &str) -> Result<Outcome> {
    let mut child = scene.command().args(arguments).stdin(Stdio::piped()).spawn()?;
    child.stdin.take().unwrap().write_all(input.as_bytes()).await?;
    Outcome::of(child).await
}

async fn answers(lines: &[&str]) -> Result<Vec<Value>> {
    let outcome = feed(
        &Scene::new([]).await?.with_a_bad_peer(),
        &["--framing", "lines"],
        &lines.join("\r\n"),
    )
    .await?;
    assert_eq!(outcome.code, Some(0));
    Ok(outcome.stdout.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

#[tokio::test]
async fn bad_messages_get_errors_and_the_server_goes_on() -> Result<()> {
    let deep =
        format!(r#"{{"id":1,"method":"x","params":{}1{}}}"#, "[".repeat(200), "]".repeat(200));
    let cases = [
        (r#"{"id":"early","method":"dsh/session/new"}"#, "send `initialize` first"),
        (INITIALIZE, ""),
        ("{not json", "not valid JSON"),
        ("[]", "batches are not supported"),
        (&deep, "limit of 128"),
        (r#"{"id":-1,"method":"dsh/nothing"}"#, "no method `dsh/nothing`"),
        (r#"{"id":2,"method":"textDocument/hover","params":{}}"#, "`textDocument/hover`"),
        (
            r#"{"id":3,"method":"dsh/agent/send","params":{"sessionId":"x"}}"#,
            "missing field `content`",
        ),
        (
            r#"{"id":4,"method":"dsh/agent/send","params":{"sessionId":"x\ud83d","content":"a"}}"#,
            "session x\u{fffd} is not open",
        ),
        (
            r#"{"id":5,"method":"dsh/session/new","params":{"cwd":"/no/such/folder"}}"#,
            "no folder /no/such/folder",
        ),
        (r#"{"id":6,"method":"dsh/session/new"}"#, ""),
        (r#"{"id":7,"method":"shutdown","params":{}}"#, ""),
        (r#"{"id":8,"method":"dsh/session/new"}"#, "has shut down"),
    ];

    let answers = answers(&cases.map(|(line, _)| line)).await?;

    assert_eq!(answers.len(), cases.len());
    for (answer, (line, message)) in answers.iter().zip(cases) {
        assert_eq!(answer.get("error").is_none(), message.is_empty(), "{line} gave {answer}");
        assert_has(answer["error"]["message"].as_str().unwrap_or_default(), message);
    }
    assert_eq!(answers[1]["result"]["capabilities"]["experimental"]["dsh"]["version"], 1);
    Ok(())
}

#[tokio::test]
async fn a_malformed_frame_is_explained_and_skipped() -> Result<()> {
    let outcome =
        feed(&Scene::new([]).await?, &[], &format!("{INITIALIZE}\n{}", framed(INITIALIZE))).await?;

    assert_has(&outcome.stdout, "--framing lines");
    assert_has(&outcome.stdout, "serverInfo");
    Ok(())
}

#[tokio::test]
async fn an_oversized_frame_ends_the_server_with_the_limit() -> Result<()> {
    let outcome =
        feed(&Scene::new([]).await?, &["--stdio"], "Content-Length: 67108865\r\n\r\n").await?;

    assert_has(&outcome.stdout, "64 MiB");
    assert_has(&outcome.stderr, "64 MiB");
    assert_eq!(outcome.code, Some(1));
    Ok(())
}

#[tokio::test]
async fn a_client_that_vanishes_mid_turn_leaves_a_closed_turn() -> Result<()> {
    let scene = Scene::new([says("Slow").held("never")]).await?;
    let mut client = scene.start().await?;
    client.send("Go").await?;
    scene.model.received(1).await;

    client.peer.close();
    client.server.stdin.take();
    assert!(client.server.wait().await?.success());

    let mut other = scene.connect(json!({"version": 1})).await?;
    other.enter("dsh/session/open", json!({"sessionId": client.session, "afterSeq": -1})).await?;
    assert_eq!(other.event("turn/end", 0).await?["reason"]["kind"], "aborted");
    other.shutdown().await
}

#[tokio::test]
async fn a_client_that_stops_reading_does_not_hold_up_the_turn() -> Result<()> {
    let reads = (0..40).map(|_| calls("read", json!({"file_path": "big.txt"})));
    let scene = Scene::new([says("Hi.")].into_iter().chain(reads).chain([says("Done.")])).await?;
    scene.write("big.txt", "a line of some length, many times over\n".repeat(500));
    let client = scene.start().await?;
    client.run("Hello").await?;
    let session = client.session.clone();
    client.stop().await?;

    let mut server = scene.command().stdin(Stdio::piped()).spawn()?;
    let call = |method: &str| json!({"jsonrpc": "2.0", "id": method, "method": method, "params": {"sessionId": session, "content": "Go"}});
    let input = [
        INITIALIZE.to_owned(),
        call("dsh/session/open").to_string(),
        call("dsh/agent/send").to_string(),
    ];
    server
        .stdin
        .as_mut()
        .unwrap()
        .write_all(input.map(|json| framed(&json)).concat().as_bytes())
        .await?;

    scene.model.received(42).await;
    Ok(())
}

#[tokio::test]
async fn a_cancelled_request_is_answered_and_the_turn_goes_on() -> Result<()> {
    let scene = Scene::new([says("Late.").held("reply")]).await?;
    let client = scene.start().await?;

    tokio::select! {
        result = client.try_run("Go") => panic!("the turn ended early: {result:?}"),
        () = scene.model.received(1) => {}
    }
    scene.model.release("reply");

    assert_eq!(client.event("turn/end", 0).await?["reason"]["kind"], "completed");
    client.shutdown().await
}
