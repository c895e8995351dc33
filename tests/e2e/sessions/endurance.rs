use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::compaction::asks_for_summary;
use super::*;

const KILLS_PER_SESSION: usize = 10;

/// Works through a turn: two calls at once, then a command, then a slowly streamed answer.
fn next_reply(request: &ModelRequest) -> Reply {
    let result = request.messages().last().filter(|message| message["role"] == "tool");
    let reply = match result.map(|message| text(&message["content"])) {
        None => {
            calls("read", json!({"file_path": "a.txt"})).and_calls("glob", json!({"pattern": "*"}))
        }
        Some(result) if result.contains("a.txt") => {
            calls("bash", json!({"command": "echo ran; sleep 0.01"}))
        }
        Some(_) => Reply { text: vec!["猫 ".to_owned(); 5], ..Reply::default() },
    };
    Reply { reasoning: vec!["Hm".to_owned(); 3], pause_ms: 1, ..reply }
}

/// `DSH_SOAK_KILLS=1000` makes a long run of it.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_session_survives_sigkill_at_any_point() -> Result<()> {
    let kills = std::env::var("DSH_SOAK_KILLS").map_or(Ok(40), |count| count.parse())?;
    let (mut random, mut repairs) = (fastrand::Rng::with_seed(7), 0);
    for _ in 0..usize::div_ceil(kills, KILLS_PER_SESSION) {
        let scene = quiet_scene().await?.file("a.txt", "text\n");
        let id = converse(&scene, &[("Start", "Ready.")]).await?;
        scene.model.respond_with(|request| Some(next_reply(request)));

        for kill in 0..KILLS_PER_SESSION {
            let client = reopen(&scene, &id).await?;
            client.send(&format!("Prompt {kill}")).await?;
            // Counting events spreads the kills over the turn, however busy the machine is.
            let events = random.usize(..45);
            let is_time =
                || client.all_events().len() >= events || !client.events("turn/end").is_empty();
            client.until("the moment", || is_time().then_some(())).await?;
            std::thread::sleep(Duration::from_micros(random.u64(..1500)));
            client.kill().await?;
            sessions(&scene, &["verify", &id]).await?;
        }

        let client = reopen(&scene, &id).await?;
        client.run("Finish").await?;
        client.shutdown().await?;
        sessions(&scene, &["verify", &id]).await?;
        let last = scene.model.last_request();
        for seen in scene.model.requests() {
            assert!(
                last.messages().starts_with(seen.messages()),
                "the model saw what the log lost"
            );
        }
        assert!(scene.model.rejections().is_empty(), "{:?}", scene.model.rejections());
        repairs += scene.disk(log_path(&scene, &id))?.matches("\"kind\":\"interrupted\"").count();
    }
    assert!(repairs * 4 >= kills, "only {repairs} of {kills} kills fell inside a turn");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_thousand_steps_pass_through_compactions_and_providers() -> Result<()> {
    const STEPS_PER_TURN: usize = 100;
    const WINDOW: u64 = 10_000;
    let scene = quiet_scene().await?.file("a.txt", "解析器 parser\n".repeat(5));
    let route = json!({"defaults": {"contextWindow": WINDOW}});
    let settings = json!({"deepseek": route, "anthropic": route, "openai": route});
    scene.write(scene.home.join("settings.yaml"), settings.to_string());
    let url = scene.model.url.clone();
    let scene = scene
        .env("ANTHROPIC_BASE_URL", &url)
        .env("OPENAI_BASE_URL", &url)
        .env("ANTHROPIC_API_KEY", "sk-scripted-anthropic")
        .env("OPENAI_API_KEY", "sk-scripted-openai");
    let steps = Arc::new(AtomicUsize::new(0));
    let taken = steps.clone();
    scene.model.limit_context(WINDOW);
    scene.model.respond_with(move |request| {
        if asks_for_summary(request) {
            return Some(says("NOTES: keep reading."));
        }
        let step = taken.fetch_add(1, Ordering::SeqCst) + 1;
        let reply = match step % STEPS_PER_TURN {
            0 => says("Done."),
            _ => calls("read", json!({"file_path": "a.txt", "limit": step})),
        };
        Some(Reply { reasoning: vec![["", "Let me see."][step % 2].to_owned()], ..reply })
    });
    let client = scene.start().await?;
    let id = client.session.clone();

    for turn in 0..20 {
        let model = ["deepseek/any", "anthropic/any", "openai/any"][turn % 3];
        client.command(&format!("/model {model}")).await?;
        client.run(&format!("Task {turn}.")).await?;
        assert!(scene.model.last_request().contains(&format!("Task {turn}.")), "the task was lost");
    }

    assert!(scene.model.rejections().is_empty(), "{:?}", scene.model.rejections());
    assert_eq!(steps.load(Ordering::SeqCst), 2000);
    let summaries = client.events("compaction/summary");
    for provider in ["deepseek", "anthropic", "openai"] {
        assert!(summaries.iter().any(|summary| summary["provider"] == provider));
    }
    client.shutdown().await?;
    assert_has(sessions(&scene, &["verify", &id]).await?, "2000 requests");
    Ok(())
}
