use super::*;

fn asks() -> Reply {
    let options = json!([{"label": "Red"}, {"label": "Blue"}]);
    calls(
        "ask_user_question",
        json!({"questions": [{"id": "c", "question": "Colour?", "options": options}]}),
    )
}

async fn waiting(script: impl IntoIterator<Item = Reply>) -> Result<(Scene, Client, Value)> {
    let scene = Scene::new(script).await?;
    let client = scene.start().await?;
    client.send("Paint it").await?;
    let id = client.event("question/asked", 0).await?["questionId"].take();
    Ok((scene, client, id))
}

#[tokio::test]
async fn the_first_fitting_answer_reaches_the_model() -> Result<()> {
    let (scene, client, id) = waiting([asks(), says("Done.")]).await?;
    let answer = |selected: Value| {
        let answers = json!([{"id": "c", "selected": selected, "custom": "matte"}]);
        client.call("dsh/question/answer", json!({"questionId": id, "answers": answers}))
    };

    assert_has(answer(json!(["Green"])).await.unwrap_err().to_string(), "no option `Green`");
    assert_has(answer(json!(["Red", "Blue"])).await.unwrap_err().to_string(), "takes one option");
    answer(json!(["Blue"])).await?;
    assert_has(answer(json!(["Red"])).await.unwrap_err().to_string(), "no longer waiting");

    client.event("turn/end", 0).await?;
    let expected = json!({"answers": [{"id": "c", "selected": ["Blue"], "custom": "matte"}]});
    assert_eq!(scene.model.last_request().last_tool_result(), expected.to_string());
    client.shutdown().await
}

#[tokio::test]
async fn a_dismissal_is_told_to_the_model() -> Result<()> {
    let (scene, client, id) = waiting([asks(), says("Done.")]).await?;

    client.call("dsh/question/answer", json!({"questionId": id, "answers": []})).await?;

    client.event("turn/end", 0).await?;
    assert_has(scene.model.last_request().last_tool_result(), "dismissed");
    client.shutdown().await
}

#[tokio::test]
async fn stopping_the_turn_withdraws_the_question() -> Result<()> {
    let (_scene, client, id) = waiting([asks()]).await?;

    client.cancel().await?;

    client.event("turn/end", 0).await?;
    assert_eq!(client.events("question/answered"), [json!({"questionId": id, "answers": []})]);
    client.shutdown().await
}

#[tokio::test]
async fn with_nobody_there_the_model_goes_on_at_once() -> Result<()> {
    let scene = Scene::new([asks(), says("Done.")]).await?;

    assert_eq!(scene.dsh(&["Paint it"]).await?.code, Some(0));

    assert_has(scene.model.last_request().last_tool_result(), "nobody is there");
    Ok(())
}
