mod buffers;
mod context;
mod disk;
mod helix;
mod provider;
mod search;
mod seen;
mod stock;

use crate::support::*;

/// Has the model make these calls, one a step, and returns their results.
async fn act<const N: usize>(
    scene: &Scene,
    client: &Client,
    steps: [Reply; N],
) -> Result<[String; N]> {
    scene.model.script(steps.into_iter().chain([says("Done.")]));
    client.run("Go on").await?;
    let results = scene.model.last_request().tool_results();
    results.last_chunk().cloned().context("a call has no result")
}

/// A workspace that holds `a.txt`, which is open.
async fn editing(content: impl AsRef<[u8]>, kind: Kind) -> Result<(Scene, TestEditor)> {
    let scene = Scene::new([]).await?.file("a.txt", content);
    let editor = TestEditor::start(&scene, kind).await?;
    editor.open("a.txt").await?;
    Ok((scene, editor))
}
