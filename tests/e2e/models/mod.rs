//! Adapters, routes, the meter, images and replay.

mod faults;
mod formats;
mod images;
mod local;
mod replay;
mod routes;
mod switching;

use crate::support::*;

/// One route for each wire format.
const PROVIDERS: [&str; 3] = ["deepseek", "anthropic", "openai"];

const KEY: &str = "sk-scripted-0123456789";

/// Every route leads to the scripted model, and only these have a key.
async fn scene_with_keys(
    providers: &[&str],
    script: impl IntoIterator<Item = Reply>,
) -> Result<Scene> {
    let mut scene = Scene::new(script).await?.env("DEEPSEEK_API_KEY", "");
    for name in ["ANTHROPIC", "OPENAI", "OPENROUTER", "OLLAMA", "LLAMA_CPP"] {
        let url = format!("{}/v1", scene.model.url);
        scene = scene.env(&format!("{name}_BASE_URL"), url);
    }
    for provider in providers {
        scene = scene.env(&format!("{}_API_KEY", provider.to_uppercase()), KEY);
    }
    Ok(scene.file("a.txt", "cat\n"))
}

fn with_settings(scene: Scene, yaml: &str) -> Scene {
    let path = scene.home.join("settings.yaml");
    scene.file(path, yaml)
}

fn reads() -> Reply {
    calls("read", json!({"file_path": "a.txt"}))
}

/// The failure that ends the turn.
async fn failure_of(client: &Client, prompt: &str) -> Result<(String, String)> {
    let result = client.try_run(prompt).await?;
    let field = |name| {
        let text = result["reason"]["error"][name].as_str().map(str::to_owned);
        text.with_context(|| format!("the turn ended with {}", result["reason"]))
    };
    Ok((field("code")?, field("message")?))
}

/// What a client shows around the conversation now.
async fn state_of(client: &Client) -> Result<Value> {
    Ok(client.call("dsh/session/open", json!({})).await?["state"].take())
}

/// A chat completion with these deltas.
fn deltas(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Reply {
    let choices = deltas.into_iter().map(|delta| json!({"delta": delta}));
    let choices = choices.chain([json!({"finish_reason": finish_reason})]);
    let events = choices.map(|choice| json!({"choices": [choice]}).to_string());
    streams(events.chain(["[DONE]".to_owned()]))
}

/// Makes a module with one test for each wire format from `async fn name(provider)`.
macro_rules! on_every_format {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn chat() -> anyhow::Result<()> {
                super::$name("deepseek").await
            }

            #[tokio::test]
            async fn messages() -> anyhow::Result<()> {
                super::$name("anthropic").await
            }

            #[tokio::test]
            async fn responses() -> anyhow::Result<()> {
                super::$name("openai").await
            }
        }
    )*};
}
use on_every_format;
