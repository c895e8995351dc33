//! `/model`, `/effort` and the meter.

use super::*;

on_every_format![an_effort_reaches_the_provider, usage_is_counted_and_priced];

fn current(result: &Value) -> Vec<&Value> {
    let choices = result["choices"].as_array().into_iter().flatten();
    choices.filter(|choice| choice["current"] == true).map(|choice| &choice["line"]).collect()
}

async fn control(client: &Client, id: &str) -> Result<Value> {
    let state = state_of(client).await?;
    let control =
        state["controls"].as_array().into_iter().flatten().find(|control| control["id"] == id);
    Ok(control.map(|control| control["value"].clone()).unwrap_or_default())
}

#[tokio::test]
async fn the_history_stays_valid_through_every_switch() -> Result<()> {
    let odd_id = format!("functions.read:0|{}", "x".repeat(80));
    let odd_call = json!({"id": odd_id, "function": {"name": "read", "arguments": "{}"}});
    let first = deltas([json!({"content": " ", "tool_calls": [odd_call]})], "tool_calls");
    let scene = scene_with_keys(&PROVIDERS, [first, says("Done.")]).await?;
    let client = scene.start().await?;
    client.run("Go").await?;

    let tour = [
        "anthropic",
        "openai",
        "deepseek",
        "openai/gpt-6-luna",
        "claude-opus-5-5",
        "deepseek",
        "anthropic",
    ];
    for (index, model) in tour.into_iter().enumerate() {
        client.command(&format!("/model {model}")).await?;
        let thought = format!("Thought {index}");
        scene
            .model
            .script([reads().after_thinking(&thought), says("Done.").after_thinking("Sure")]);

        assert_eq!(client.run("Again").await?, "Done.");

        let request = scene.model.last_request();
        assert_eq!(request.tool_results().len(), index + 2);
        assert!(request.contains(&thought));
        assert!(index == 0 || !request.contains(&format!("Thought {}", index - 1)));
    }
    assert!(scene.model.last_request().contains("Thought 0"), "its own thinking is still valid");
    assert_eq!(scene.model.rejections(), [""; 0]);
    client.shutdown().await
}

#[tokio::test]
async fn a_model_that_is_not_listed_is_asked_for_no_reasoning() -> Result<()> {
    let scene = scene_with_keys(&["openai"], [says("Hello.")]).await?;
    let client = scene.start().await?;

    client.command("/model an-older-model").await?;
    client.run("Hi").await?;

    let body = scene.model.last_request().0;
    assert_eq!(["reasoning", "include", "max_output_tokens"].map(|name| body.get(name)), [None; 3]);
    assert_eq!(control(&client, "effort").await?, "auto");
    client.shutdown().await
}

#[tokio::test]
async fn models_are_picked_and_completed() -> Result<()> {
    let scene = scene_with_keys(&["anthropic"], []).await?;
    let client = scene.start().await?;

    let picker = client.command("/model").await?;
    assert_eq!(current(&picker), [&picker["choices"][0]["line"]]);
    assert_has(picker["choices"][0]["line"].to_string(), "/model anthropic/");
    let completed =
        client.call("dsh/complete", json!({"text": "/model v4-p", "cursor": 11})).await?;
    assert_eq!(completed["items"][0]["insertText"], "deepseek/deepseek-v4-pro");

    let switched = client.command("/model deepseek/deepseek-v4-pro").await?;
    assert_has(switched["text"].to_string(), "dsh login DEEPSEEK_API_KEY");
    assert_eq!(control(&client, "model").await?, "deepseek-v4-pro");

    let typo = client.try_command("/model olama/small").await?;
    assert_eq!(typo["ok"], false);
    assert_has(typo["text"].to_string(), "did you mean `ollama`");
    client.command("/model not-listed").await?;
    assert_eq!(current(&client.command("/model").await?), ["/model deepseek/not-listed"]);
    client.shutdown().await
}

async fn an_effort_reaches_the_provider(provider: &str) -> Result<()> {
    let (model, effort, off) = match provider {
        "deepseek" => ("deepseek-flash", "/reasoning_effort", ("/thinking/type", "disabled")),
        "anthropic" => {
            ("claude-haiku-5-5", "/output_config/effort", ("/thinking/type", "disabled"))
        }
        _ => ("gpt-6-luna", "/reasoning/effort", ("/reasoning/effort", "none")),
    };
    let scene = scene_with_keys(&[provider], [says("One."), says("Two.")]).await?;
    let client = scene.start().await?;
    let sent = |path| scene.model.last_request().0.pointer(path).cloned().unwrap_or_default();
    client.command(&format!("/model {model}")).await?;

    client.command("/effort max").await?;
    client.run("Go").await?;
    assert_eq!((sent(effort), control(&client, "effort").await?), (json!("max"), json!("max")));
    assert_eq!(current(&client.command("/effort").await?), ["/effort max"]);

    assert_has(
        client.try_command("/effort hihg").await?["text"].to_string(),
        "did you mean `high`",
    );
    client.command("/effort off").await?;
    client.run("Again").await?;
    assert_eq!(sent(off.0), off.1);
    client.shutdown().await
}

async fn usage_is_counted_and_priced(provider: &str) -> Result<()> {
    let prices = "{priced: {price: {input: 2, cacheRead: 0.5, output: 10}}, partly: {price: {input: 2, output: 10}}}";
    let scene = scene_with_keys(&[provider], [reads(), says("One."), says("Two.")]).await?;
    let scene = with_settings(scene, &format!("{provider}: {{model: priced, models: {prices}}}"));
    let client = scene.start().await?;

    // A count far below the size of the request would not be believed.
    client.command("/preset minimal").await?;
    client.run("Go").await?;

    // Each reply reports 1,000 tokens in, 600 of them from the cache, and 10 out.
    let meter = state_of(&client).await?["meter"].take();
    let usage =
        ["inputTokens", "cacheReadTokens", "outputTokens"].map(|count| &meter["usage"][count]);
    assert_eq!(
        (usage, &meter["contextTokens"]),
        ([800, 1200, 20].map(Value::from).each_ref(), &json!(1010))
    );
    assert!((meter["costUsd"].as_f64().context("no cost")? - 0.0024).abs() < 1e-9);

    client.command("/model partly").await?;
    client.run("Again").await?;
    assert_eq!(state_of(&client).await?["meter"].get("costUsd"), None);
    client.shutdown().await
}
