//! Pasted images and `read_image`.

use super::*;

on_every_format![the_model_sees_pasted_and_read_images];

/// A GIF of one pixel. Its size stands in bytes 6 to 9.
const GIF: &[u8] =
    b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
pub(super) const GIF_BASE64: &str = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=";

fn looks(path: &str) -> Reply {
    calls("read_image", json!({"file_path": path}))
}

pub(super) fn pasted(data: &str) -> Value {
    json!({"content": [{"type": "text", "text": "Look"}, {"type": "image", "mimeType": "image/gif", "data": data}]})
}

fn images_sent(scene: &Scene) -> usize {
    scene.model.last_request().0.to_string().matches(GIF_BASE64).count()
}

async fn the_model_sees_pasted_and_read_images(provider: &str) -> Result<()> {
    let script =
        [looks("misnamed.png").and_calls("read", json!({"file_path": "a.txt"})), says("A dot.")];
    let scene = scene_with_keys(&[provider], script).await?.file("misnamed.png", GIF);
    let client = scene.start().await?;

    assert_eq!(client.call("dsh/agent/run", pasted(GIF_BASE64)).await?["text"], "A dot.");

    assert_eq!(images_sent(&scene), 2);
    assert_eq!(scene.model.last_request().0.to_string().matches("image/gif").count(), 2);
    assert_has(&scene.model.last_request().tool_results()[0], "1×1 pixels");
    client.shutdown().await
}

#[tokio::test]
async fn a_model_without_sight_gets_placeholders() -> Result<()> {
    let script = [looks("a.gif"), says("A dot."), looks("a.gif"), says("Blind."), says("A dot.")];
    let scene = Scene::new(script).await?.file("a.gif", GIF);
    let client = scene.start().await?;
    client.call("dsh/agent/run", pasted(GIF_BASE64)).await?;

    client.command("/model deepseek-v4-pro").await?;
    client.run("Again").await?;
    assert_eq!(images_sent(&scene), 0);
    assert_has(&scene.model.last_request().tool_results()[0], "cannot see images");
    assert_has(scene.model.last_request().last_tool_result(), "not set up to see images");

    client.command("/model deepseek-flash").await?;
    client.run("Again").await?;
    assert_eq!(images_sent(&scene), 2);
    client.shutdown().await
}

#[tokio::test]
async fn an_image_that_a_provider_would_refuse_never_enters_the_history() -> Result<()> {
    let wide = [&GIF[..6], &9000u16.to_le_bytes(), &GIF[8..]].concat();
    let scene =
        Scene::new([looks("a.txt"), looks("wide.gif"), looks("heavy.gif"), says("No luck.")])
            .await?;
    let scene = scene.file("a.txt", "not an image at all").file("wide.gif", wide);
    let scene = scene.file("heavy.gif", [GIF, &vec![0; 4 << 20]].concat());
    let client = scene.start().await?;

    for data in ["not base64!", "bm90IGFuIGltYWdlIGF0IGFsbA=="] {
        assert!(client.call("dsh/agent/send", pasted(data)).await.is_err());
    }
    client.run("Go").await?;

    let request = scene.model.last_request();
    for (result, reason) in
        request.tool_results().iter().zip(["PNG, JPEG", "8,000 pixels", "3.75 MiB"])
    {
        assert_has(result, reason);
    }
    assert!(!request.contains("base64"));
    client.shutdown().await
}

#[tokio::test]
async fn old_images_leave_in_batches() -> Result<()> {
    let scene = scene_with_keys(&["anthropic"], []).await?;
    let (client, mut counts) = (scene.start().await?, Vec::new());

    for _ in 0..23 {
        scene.model.script([says("A dot.").after_thinking("Small")]);
        client.call("dsh/agent/run", pasted(GIF_BASE64)).await?;
        counts.push(images_sent(&scene));
    }

    assert_eq!(counts[18..], [19, 20, 10, 11, 12]);
    assert!(scene.model.last_request().contains("older image"));
    client.shutdown().await
}

#[tokio::test]
async fn compacting_takes_out_an_image_that_the_provider_refuses() -> Result<()> {
    let scene = Scene::new([looks("a.gif"), says("Fine.")]).await?.file("a.gif", GIF);
    scene.model.respond_with(|request| {
        request.contains(GIF_BASE64).then(|| refuses(400, "Could not process image"))
    });
    let client = scene.start().await?;
    assert_has(failure_of(&client, "Look").await?.1, "/compact");

    client.command("/compact").await?;

    assert_eq!(client.run("Go on").await?, "Fine.");
    client.shutdown().await
}
