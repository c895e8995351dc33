//! Plugins of the test's own, in a tree that boots in this process from the shipped profile.

use std::sync::Arc;

use async_trait::async_trait;
use dsh_core::agent::events::*;
use dsh_core::agent::{Agent, AgentLoop, Agents, Turn};
use dsh_core::llm::LlmStream;
use dsh_core::session::{Purpose, Request, message, plugin_message};
use dsh_core::tools::{
    Access, Call, Decision, Execute, Guard, Output, PostExecute, PreExecute, Tool, Tools,
};
use dsh_kernel::{Context, NoConfig, Plugin, plugins};
use dsh_protocol::events::{AssistantMessage, SurfaceOp, TurnEndReason};
use dsh_protocol::message::{Block, Message, Role, Source};
use dsh_protocol::session::RunResult;

use crate::support::*;

struct EchoLoop;

impl Plugin for EchoLoop {
    const NAME: &'static str = "echo-loop";
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide::<dyn AgentLoop>(Arc::new(Self))?)
    }
}

#[async_trait]
impl AgentLoop for EchoLoop {
    async fn run_turn(
        &self,
        agent: &Arc<Agent>,
        turn: &Arc<Turn>,
        input: Vec<Message>,
    ) -> Result<TurnEndReason> {
        let message = Message {
            role: Role::Assistant,
            ..plugin_message(Self::NAME, input[0].text().to_uppercase())
        };
        let reply = AssistantMessage {
            turn: turn.number,
            step: 1,
            message,
            usage: None,
            interrupted: false,
        };
        agent.session.append_to_history(&reply, SurfaceOp::Append)?;
        Ok(TurnEndReason::Completed)
    }
}

/// Returns only when as many calls as the barrier counts run at once.
struct Meet(tokio::sync::Barrier);

impl Tool for Meet {
    const NAME: &'static str = "meet";
    const DESCRIPTION: &'static str = "Waits for company.";
    const ACCESS: Access = Access::Read;
    type Args = serde_json::Map<String, Value>;

    async fn run(&self, _: &Arc<Call>, args: Self::Args) -> Result<Output> {
        assert!(!args.contains_key("panic"), "as asked");
        self.0.wait().await;
        Ok(Output::text("met"))
    }
}

async fn run(agent: &Agent, prompt: &str) -> RunResult {
    agent.followup(message(Source::User, vec![Block::text(prompt)])).outcome().await.result.clone()
}

fn error_of(result: RunResult) -> dsh_core::Failure {
    let TurnEndReason::Error { error } = result.reason else {
        panic!("the turn ended with {:?}", result.reason)
    };
    error
}

#[tokio::test]
async fn a_patch_alone_replaces_the_agent_loop() -> Result<()> {
    let scene = Scene::new([]).await?;
    let (app, agent) =
        scene.boot("- {id: agent-loop, name: echo-loop}", plugins![EchoLoop]).await?;

    assert_eq!(run(&agent, "hello").await.text, "HELLO");

    assert_eq!(scene.model.requests().len(), 0);
    app.stop().await;
    assert_eq!(app.ctx.registrations(), 0);
    Ok(())
}

#[tokio::test]
async fn a_panicking_plugin_ends_one_turn() -> Result<()> {
    let scene = Scene::new([says("Alive.")]).await?;
    let (_app, agent) = scene.boot("", Vec::new()).await?;
    let faulty = agent.ctx.child("faulty")?;
    faulty.wrap(|event: AgentRequest, _| async move { panic!("bad {}", event.step.number) })?;

    assert_eq!(error_of(run(&agent, "One").await).message, "a plugin panicked: bad 1");
    faulty.dispose().await;

    assert_eq!(run(&agent, "Two").await.text, "Alive.");
    Ok(())
}

#[tokio::test]
async fn listeners_shape_input_settings_and_the_end_of_a_turn() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?;
    let (_app, agent) = scene.boot("", Vec::new()).await?;
    agent.ctx.wrap(|mut event: PreStep, next| async move {
        if event.input.iter().any(|message| message.text() == "Forbidden") {
            return Ok(Entry::Reject("not that".into()));
        }
        event.input.push(plugin_message("test", "Added"));
        next.run(event).await
    })?;
    agent.ctx.wrap(|mut event: AgentRequest, next| {
        event.config.temperature = Some(0.5);
        next.run(event)
    })?;
    agent.ctx.on_serial(|event: Arc<TurnStopping>| async move {
        event.step.agent.steer(plugin_message("test", "Go on"));
        if event.step.number == 1 {
            return Ok(None);
        }
        event.step.agent.discard(|_| true);
        Ok(Some(Stop))
    })?;

    assert_eq!(
        run(&agent, "Forbidden").await.reason,
        TurnEndReason::Blocked { reason: "not that".into() }
    );
    assert_eq!(run(&agent, "Fine").await.text, "Two.");

    let request = scene.model.request(1);
    assert!(
        request.contains("Added") && request.contains("Go on") && !request.contains("Forbidden")
    );
    assert_eq!(request.0["temperature"], 0.5);
    Ok(())
}

#[tokio::test]
async fn a_request_that_the_log_does_not_hold_is_never_sent() -> Result<()> {
    let scene = Scene::new([]).await?;
    let (_app, agent) = scene.boot("", Vec::new()).await?;
    agent.ctx.wrap(|LlmStream { session, request }, next| async move {
        let smuggled = plugin_message("test", "Smuggled");
        let request =
            Request::side(Purpose::Title, request.header().clone(), request.messages(), smuggled)?;
        next.run(LlmStream { session, request }).await
    })?;

    assert_eq!(error_of(run(&agent, "Go").await).code, "REQUEST_NOT_LOGGED");

    assert_eq!(scene.model.requests().len(), 0);
    Ok(())
}

#[tokio::test]
async fn reads_overlap_and_each_stage_of_the_pipeline_has_its_say() -> Result<()> {
    let arguments =
        [json!({}), json!({"deny": 1}), json!({"guard": 1}), json!({"panic": 1}), json!({})];
    let reply = arguments
        .into_iter()
        .fold(Reply::default(), |reply, arguments| reply.and_calls("meet", arguments));
    let scene = Scene::new([reply, says("Done."), says("Other.")]).await?;
    let (app, agent) = scene.boot("", Vec::new()).await?;
    app.ctx.require::<Tools>()?.register(&agent.ctx, Meet(tokio::sync::Barrier::new(2)))?;
    agent.ctx.wrap(|event: PreExecute, next| async move {
        if event.call.arguments["deny"] == 1 {
            Ok(Decision::Deny("denied".into()))
        } else {
            next.run(event).await
        }
    })?;
    agent.ctx.on_serial(|event: Arc<Guard>| async move {
        Ok((event.call.arguments["guard"] == 1).then(|| "guarded".into()))
    })?;
    agent.ctx.wrap(|event: Execute, next| async move {
        let mut output = next.run(event).await?;
        output.note("wrapped");
        Ok(output)
    })?;
    agent.ctx.wrap(|mut event: PostExecute, next| {
        event.output.note("finished");
        next.run(event)
    })?;

    run(&agent, "Go").await;
    run(&*app.ctx.require::<Agents>()?.create(&scene.workspace).await?, "Go").await;

    let results = scene.model.request(1).tool_results();
    let words: Vec<_> = results
        .iter()
        .map(|result| result.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    let panicked = "Error: a plugin panicked: as asked wrapped finished";
    assert_eq!(
        words,
        [
            "met wrapped finished",
            "Error: denied finished",
            "Error: guarded finished",
            panicked,
            "met wrapped finished"
        ]
    );
    assert!(
        !scene.model.request(2).tool_names().contains(&"meet"),
        "another agent saw this one's tool"
    );
    Ok(())
}
