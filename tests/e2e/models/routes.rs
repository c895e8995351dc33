//! Keys, addresses, proxies and the default model.

use super::*;

#[tokio::test]
async fn with_no_key_the_message_says_what_to_do_and_a_new_key_works_at_once() -> Result<()> {
    let scene = scene_with_keys(&[], [says("Hello.")]).await?;
    let client = scene.start().await?;

    let (code, message) = failure_of(&client, "Hi").await?;
    assert_eq!(code, "MISSING_CREDENTIAL");
    assert_has(&message, "dsh login DEEPSEEK_API_KEY");
    assert_has(&message, "local model");
    assert_eq!(scene.model.connections(), 0);

    client
        .request("dsh/credentials/set", json!({"name": "OPENROUTER_API_KEY", "value": KEY}))
        .await?;
    assert_eq!(client.run("Hi").await?, "Hello.");
    assert_has(scene.model.last_request().0["model"].to_string(), "deepseek/");
    client.shutdown().await
}

#[tokio::test]
async fn a_new_key_does_not_move_a_session_to_another_provider() -> Result<()> {
    let scene = scene_with_keys(&["openai"], [says("One."), says("Two."), says("Three.")]).await?;
    let mut client = scene.start().await?;
    client.run("Go").await?;

    client
        .request("dsh/credentials/set", json!({"name": "DEEPSEEK_API_KEY", "value": KEY}))
        .await?;

    client.run("Again").await?;
    assert_eq!(scene.model.last_head().0.path(), "/v1/responses");
    client.new_session().await?;
    client.run("Go").await?;
    assert_eq!(scene.model.last_head().0.path(), "/chat/completions");
    client.shutdown().await
}

#[tokio::test]
async fn the_default_model_is_a_setting() -> Result<()> {
    let scene = scene_with_keys(&PROVIDERS, [says("Hello.")]).await?;
    let scene = with_settings(scene, "llm: {model: anthropic/claude-haiku-4-5}");
    let client = scene.start().await?;

    client.run("Hi").await?;

    let body = scene.model.last_request().0;
    assert_eq!((&body["model"], body.get("thinking")), (&json!("claude-haiku-4-5"), None));
    client.shutdown().await
}

#[tokio::test]
async fn any_other_endpoint_is_one_row() -> Result<()> {
    let scene = scene_with_keys(&["deepseek", "work"], [says("Hello.")]).await?;
    let row = format!(
        "- insert:
  - id: work
    name: llm-route
    config:
      baseUrl: {}/deployments/x?api-version=1
      dialect: openai
      credential: WORK_API_KEY
      model: big
      defaults: {{maxOutputTokens: 500}}
      headers: {{x-team: blue}}
      extraBody: {{top_p: 0.5}}",
        scene.model.url
    );
    let scene = scene.patch(&row);
    let client = scene.start().await?;

    assert_eq!(client.run("Hi").await?, "Hello.");

    let (body, (target, headers)) = (scene.model.last_request().0, scene.model.last_head());
    assert_eq!(target, "/deployments/x/chat/completions?api-version=1");
    assert_eq!(headers["x-team"], "blue");
    assert_eq!(
        json!([body["model"], body["top_p"], body["max_completion_tokens"]]),
        json!(["big", 0.5, 500])
    );
    assert_lacks(format!("{body}{headers:?}"), &client.session);
    client.shutdown().await
}

#[tokio::test]
async fn a_bad_address_or_key_is_named_and_not_repeated() -> Result<()> {
    for (variable, value, code, advice) in [
        ("DEEPSEEK_BASE_URL", "hunter2-without-a-scheme", "INVALID_ENDPOINT", "deepseek.baseUrl"),
        ("DEEPSEEK_API_KEY", "sk-hunter2\nmore", "INVALID_CREDENTIAL", "dsh login"),
    ] {
        let scene = Scene::new([]).await?.env(variable, value);
        let client = scene.start().await?;

        let failure = failure_of(&client, "Hi").await?;

        assert_eq!(failure.0, code);
        assert_has(&failure.1, advice);
        assert_lacks(&failure.1, "hunter2");
        client.shutdown().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_server_that_is_down_is_named() -> Result<()> {
    // Bound but not listening, so that the port stays ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let origin = format!("http://{}", socket.local_addr()?);
    let scene =
        Scene::new([]).await?.env("DEEPSEEK_BASE_URL", format!("{origin}/v1?token=hunter2"));
    let scene = with_settings(scene, "llm-retry: {maxRetries: 0}");
    let client = scene.start().await?;

    let (code, message) = failure_of(&client, "Hi").await?;

    assert_eq!(code, "TRANSPORT");
    assert_has(&message, &format!("cannot connect to {origin}"));
    assert_lacks(&message, "hunter2");
    client.shutdown().await
}

#[tokio::test]
async fn a_proxy_carries_requests_but_not_those_to_this_machine() -> Result<()> {
    // A proxy of plain HTTP gets an ordinary request, so a second scripted model can play it.
    let proxy = ScriptedModel::start().await?;
    proxy.respond_with(|_| Some(says("Through the proxy.")));
    let scene = Scene::new([says("Directly.")]).await?.env("HTTP_PROXY", &proxy.url);
    let ask =
        async |scene: &Scene| anyhow::Ok(scene.dsh(&["--profile", "headless", "Hi"]).await?.stdout);
    assert_eq!(ask(&scene).await?.trim(), "Directly.");

    let by_name = scene.model.url.replace("127.0.0.1", "model.localhost");
    let scene = scene.env("DEEPSEEK_BASE_URL", &by_name);
    assert_eq!(ask(&scene).await?.trim(), "Through the proxy.");
    assert_eq!(proxy.last_head().0.to_string(), format!("{by_name}/chat/completions"));

    let scene = with_settings(
        scene.env("HTTP_PROXY", ""),
        &format!("deepseek: {{proxy: '{}'}}", proxy.url),
    );
    assert_eq!(ask(&scene).await?.trim(), "Through the proxy.");
    Ok(())
}

#[tokio::test]
async fn a_title_is_asked_for_without_reasoning() -> Result<()> {
    let scene = Scene::new([says("Hello.")]).await?;
    let client = scene.start().await?;

    client.run("Hi").await?;

    let title = eventually("the title's request", || scene.model.side_requests().pop()).await?.0;
    assert_eq!(
        (&title["thinking"], title.get("reasoning_effort")),
        (&json!({"type": "disabled"}), None)
    );
    client.shutdown().await
}

#[tokio::test]
async fn no_proxy_sees_what_is_meant_for_an_mcp_server_on_this_machine() -> Result<()> {
    let proxy = ScriptedModel::start().await?;
    let scene = Scene::new([says("Hello.")]).await?.env("HTTP_PROXY", &proxy.url);
    let servers = json!({"mcpServers": {"local": {"url": format!("{}/mcp", scene.model.url)}}});
    scene.write(scene.home.join("mcp.json"), servers.to_string());

    assert_has(scene.dsh(&["Hi"]).await?.stderr, "`local` is");

    assert_eq!(proxy.connections(), 0);
    Ok(())
}

#[tokio::test]
async fn a_session_stays_with_a_local_model_and_with_one_whose_key_is_gone() -> Result<()> {
    for (model, is_answered) in [("ollama/small", true), ("anthropic", false)] {
        let scene = scene_with_keys(&["anthropic", "deepseek"], [says("One.")]).await?;
        let scene = with_settings(scene, &format!("llm: {{model: {model}}}"));
        let client = scene.start().await?;
        client.run("Private").await?;
        let id = client.session.clone();
        client.shutdown().await?;
        scene.model.script(is_answered.then(|| says("Two.")));
        let scene = with_settings(scene.env("ANTHROPIC_API_KEY", ""), "{}");

        let outcome = scene.dsh(&["--resume", &id, "Again"]).await?;

        assert_eq!(outcome.code == Some(0), is_answered, "{outcome:?}");
        assert_eq!(scene.model.last_request().0["model"], scene.model.request(0).0["model"]);
    }
    Ok(())
}

#[tokio::test]
async fn a_route_can_change_its_format_within_a_session() -> Result<()> {
    let scene = scene_with_keys(&["openai"], [reads(), says("One.")]).await?;
    let client = scene.start().await?;
    client.run("Go").await?;
    let id = client.session.clone();
    client.shutdown().await?;
    scene.model.script([says("Two.")]);
    let scene = with_settings(scene, "openai: {api: chat, dialect: openai}");

    assert_eq!(scene.dsh(&["--resume", &id, "Again"]).await?.stdout.trim(), "Two.");
    Ok(())
}

#[tokio::test]
async fn a_proxy_that_fails_is_named_without_its_password() -> Result<()> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let address = socket.local_addr()?;
    for (scheme, expected) in [("http", "TRANSPORT"), ("socks5", "INVALID_ENDPOINT")] {
        let scene = with_settings(Scene::new([]).await?, "llm-retry: {maxRetries: 0}");
        let by_name = scene.model.url.replace("127.0.0.1", "model.localhost");
        let proxy = format!("{scheme}://me:hunter2@{address}");
        let scene = scene.env("DEEPSEEK_BASE_URL", by_name).env("ALL_PROXY", proxy);
        let client = scene.start().await?;

        let (code, message) = failure_of(&client, "Hi").await?;

        assert_eq!(code, expected);
        assert_has(&message, &format!("the proxy {scheme}://{address}"));
        assert_lacks(&message, "hunter2");
        client.shutdown().await?;
    }
    Ok(())
}
