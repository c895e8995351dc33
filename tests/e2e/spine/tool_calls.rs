use crate::support::*;

#[tokio::test]
async fn results_reach_the_model_in_the_order_of_its_calls() -> Result<()> {
    let names: Vec<_> = (0..25).map(|number| format!("file-{number:02}")).collect();
    let reads = names
        .iter()
        .fold(Reply::default(), |reply, name| reply.and_calls("read", json!({"file_path": name})));
    let scene = Scene::new([reads, says("Done.")]).await?;
    names.iter().for_each(|name| scene.write(name, format!("inside {name}\n")));
    let client = scene.start().await?;

    client.run("Read them all").await?;

    let results = scene.model.request(1).tool_results();
    assert_eq!(results.len(), names.len());
    results
        .iter()
        .zip(&names)
        .for_each(|(result, name)| assert_has(result, &format!("inside {name}")));
    client.shutdown().await
}

#[tokio::test]
async fn a_call_with_side_effects_runs_alone() -> Result<()> {
    let reply = calls("bash", json!({"command": "sleep 0.2; echo made > a.txt"}))
        .and_calls("read", json!({"file_path": "a.txt"}));
    let scene = Scene::new([reply, says("Done.")]).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    assert_has(scene.model.request(1).last_tool_result(), "made");
    client.shutdown().await
}

#[tokio::test]
async fn a_bad_call_gets_an_error_that_says_what_to_do() -> Result<()> {
    let reply = calls("raed", json!({}))
        .and_calls("write", json!(r#"{"file_path": "a.txt", "content": "cut"#))
        .and_calls("read", json!({"file_path": 7}))
        .and_calls("read", json!(""));
    let scene = Scene::new([reply, says("Sorry.")]).await?;
    let client = scene.start().await?;

    client.run("Go").await?;

    let results = scene.model.request(1).tool_results();
    assert_has(&results[0], "there is no tool `raed` (did you mean `read`?)");
    assert_has(&results[1], "not one valid JSON object");
    assert_has(&results[2], "file_path: invalid type");
    assert_has(&results[3], "missing field `file_path`");
    assert!(!scene.path("a.txt").exists());
    client.shutdown().await
}

#[tokio::test]
async fn cancelling_answers_started_and_unstarted_calls() -> Result<()> {
    let reply = calls("bash", json!({"command": "echo begun; sleep 600"}))
        .and_calls("bash", json!({"command": "touch late"}));
    let scene = Scene::new([reply, says("Fine.")]).await?;
    let client = scene.start().await?;
    client.send("Go").await?;
    client.event("tool/progress", 0).await?;

    client.cancel().await?;
    client.run("Again").await?;

    assert_eq!(client.events("tool/result")[1]["error"]["code"], "ABORTED_BEFORE_DISPATCH");
    assert_eq!(scene.model.request(1).tool_results().len(), 2);
    assert!(!scene.path("late").exists());
    client.shutdown().await
}

#[tokio::test]
async fn after_a_crash_each_call_has_a_result_that_says_what_is_known() -> Result<()> {
    let reply = calls("bash", json!({"command": "echo begun; sleep 600"}))
        .and_calls("bash", json!({"command": "true"}));
    let scene = Scene::new([reply, says("Checked.")]).await?;
    let client = scene.start().await?;
    let session = client.session.clone();
    client.send("Go").await?;
    client.event("tool/progress", 0).await?;
    client.kill().await?;

    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;
    client.run("Again").await?;

    let results = scene.model.request(1).tool_results();
    assert_has(&results[0], "may have taken effect");
    assert_has(&results[1], "had no effect");
    assert_has(&client.node_texts("notice")[0], "dsh stopped during this turn");
    client.shutdown().await
}
