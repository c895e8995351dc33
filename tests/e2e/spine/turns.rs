use crate::support::*;

#[tokio::test]
async fn a_prompt_is_answered_and_shown() -> Result<()> {
    let scene = Scene::new([says("Hello.")]).await?;
    let client = scene.start().await?;

    assert_eq!(client.run("Hi").await?, "Hello.");

    assert_eq!(scene.model.request(0).texts("user").last().unwrap(), "Hi");
    assert_eq!(client.node_texts("user"), ["Hi"]);
    assert_eq!(client.node_texts("assistant"), ["Hello."]);
    client.shutdown().await
}
