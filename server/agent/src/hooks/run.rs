//! Runs hooks one after another, and reads their answers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use dsh_core::agent::Agent;
use dsh_core::credentials::Credentials;
use dsh_core::host::Host;
use dsh_core::process::{Reader, Spawn};
use dsh_core::text::{code_span, markdown_text, shorten};
use dsh_protocol::events::{EventData, Notice};
use dsh_protocol::view::Level;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::file::{Hook, Point};

const KEPT_BYTES: u64 = 64 << 10;
/// How long output may still arrive after a hook has exited.
const AFTER_EXIT: Duration = Duration::from_millis(200);
const BLOCKING_EXIT: i32 = 2;

#[derive(Serialize, Deserialize)]
struct HookInvoked {
    point: Point,
    command: String,
}

impl EventData for HookInvoked {
    const TYPE: &'static str = "hook/invoked";
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookResult {
    exit_code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl EventData for HookResult {
    const TYPE: &'static str = "hook/result";
}

/// What the hooks of one point said together. The first reason of each kind stands.
#[derive(Default)]
pub(super) struct Verdict {
    pub(super) block: Option<String>,
    pub(super) ask: Option<String>,
    /// `continue: false`, which ends the turn.
    pub(super) halt: Option<String>,
    pub(super) context: Vec<String>,
}

pub(super) async fn all(
    agent: &Agent,
    cancel: &CancellationToken,
    hooks: Vec<Arc<Hook>>,
    mut input: Value,
) -> Verdict {
    let mut verdict = Verdict::default();
    for hook in hooks {
        (input["session_id"], input["cwd"]) =
            (agent.id().into(), agent.session.header.cwd.clone().into());
        input["hook_event_name"] = json!(hook.point);
        agent.session.append(&HookInvoked { point: hook.point, command: hook.command.clone() });
        let Some(ran) = cancel
            .run_until_cancelled(tokio::time::timeout(hook.timeout, one(agent, &hook, &input)))
            .await
        else {
            verdict.block = Some("the turn was stopped while a hook ran".to_owned());
            break;
        };
        let result = ran.context("it timed out").flatten();
        let result = result.unwrap_or_else(|error| HookResult {
            stderr: format!("{error:#}"),
            ..HookResult::default()
        });
        agent.session.append(&result);
        verdict.take_in(agent, &hook, result);
    }
    verdict
}

async fn one(agent: &Agent, hook: &Hook, input: &Value) -> Result<HookResult> {
    let (host, folder) = (agent.ctx.require::<Host>()?, agent.session.cwd());
    let process = host.processes.spawn(Spawn {
        argv: ["bash", "-c", &hook.command].map(str::to_owned).into(),
        cwd: if folder.is_dir() { folder.to_owned() } else { host.neutral_folder() },
        env: [("CLAUDE_PROJECT_DIR".to_owned(), agent.session.header.cwd.clone())].into(),
        ..Spawn::default()
    });
    let process = process.await?;
    let mut stdin = process.stdin.context("the hook has no stdin")?;
    // A hook need not read its input.
    let feed = async move { stdin.write_all(format!("{input}\n").as_bytes()).await.ok() };
    let (stderr, over) =
        (process.stderr.context("the hook has no stderr")?, CancellationToken::new());
    let pipes = async {
        let _over = over.drop_guard_ref();
        let (stdout, stderr) = (drain(agent, process.stdout, &over), drain(agent, stderr, &over));
        tokio::join!(over.run_until_cancelled(feed), stdout, stderr)
    };
    // Something that the hook left running may hold its pipes open.
    let exit = async {
        let exit = process.control.wait().await;
        over.run_until_cancelled(tokio::time::sleep(AFTER_EXIT)).await;
        over.cancel();
        exit
    };
    let ((_, stdout, stderr), exit) = tokio::join!(pipes, exit);
    Ok(HookResult { exit_code: exit?.code, stdout: stdout?, stderr: stderr? })
}

async fn drain(agent: &Agent, mut output: Reader, over: &CancellationToken) -> Result<String> {
    let mut kept = Vec::new();
    let read = async {
        (&mut output).take(KEPT_BYTES).read_to_end(&mut kept).await?;
        tokio::io::copy(&mut output, &mut tokio::io::sink()).await
    };
    over.run_until_cancelled(read).await.transpose()?;
    let text = String::from_utf8_lossy(&kept).trim().to_owned();
    Ok(agent.ctx.lookup::<dyn Credentials>().map_or(text.clone(), |keys| keys.redact(&text)))
}

impl Verdict {
    fn take_in(
        &mut self,
        agent: &Agent,
        hook: &Hook,
        HookResult { exit_code, stdout, stderr }: HookResult,
    ) {
        let warn = |text: String| _ = agent.session.append(&Notice { level: Level::Warning, text });
        match (exit_code, serde_json::from_str::<Value>(&stdout).ok().filter(Value::is_object)) {
            (Some(BLOCKING_EXIT), _) => _ = self.block.get_or_insert(stderr),
            (Some(0), Some(answer)) => {
                self.read(&answer);
                [&answer["systemMessage"], &answer["stopReason"]]
                    .iter()
                    .filter_map(|text| text.as_str())
                    .for_each(|text| warn(markdown_text(text)));
            }
            (Some(0), None)
                if matches!(hook.point, Point::SessionStart | Point::UserPromptSubmit) =>
            {
                self.context.extend(Some(stdout).filter(|text| !text.is_empty()));
            }
            (Some(0), None) => {}
            // A guard that timed out, could not start or was killed has let nothing through.
            (None, _) if matches!(hook.point, Point::PreToolUse | Point::UserPromptSubmit) => {
                let command = &hook.command;
                self.block.get_or_insert(format!("the hook `{command}` gave no verdict: {stderr}"));
            }
            _ => warn(format!(
                "The hook {} failed. {}",
                code_span(&hook.command),
                markdown_text(&shorten(&stderr, 1000))
            )),
        }
    }

    fn read(&mut self, answer: &Value) {
        let specific = &answer["hookSpecificOutput"];
        let reason = |text: &Value| text.as_str().unwrap_or("no reason was given").to_owned();
        if answer["continue"] == false {
            self.halt.get_or_insert(reason(&answer["stopReason"]));
        }
        if answer["decision"] == "block" {
            self.block.get_or_insert(reason(&answer["reason"]));
        }
        match specific["permissionDecision"].as_str() {
            Some("deny") => {
                _ = self.block.get_or_insert(reason(&specific["permissionDecisionReason"]))
            }
            Some("ask") => {
                _ = self.ask.get_or_insert(reason(&specific["permissionDecisionReason"]))
            }
            _ => {}
        }
        // Arguments never change after they are logged, and the hook did not accept these.
        if specific["updatedInput"].is_object() {
            self.block
                .get_or_insert(format!("call the tool again with {}", specific["updatedInput"]));
        }
        self.context.extend(specific["additionalContext"].as_str().map(str::to_owned));
    }
}
