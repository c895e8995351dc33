//! Admit, execute, finish. A failure at any stage becomes the call's result, never the turn's.

use std::pin::pin;
use std::sync::Arc;

use anyhow::Result;
use dsh_kernel::{event, suggest};
use dsh_protocol::interaction::ApprovalRequest;
use dsh_protocol::message::ToolCall;
use serde_json::{Value, json};

use super::{Access, Call, DynTool, Output, Tools};
use crate::agent::events::Step;
use crate::fail;
use crate::interaction::require_approval;

/// Decides whether a call may run. The default allows it.
pub struct PreExecute {
    pub call: Arc<Call>,
}
event!(PreExecute, "tools/pre-execute", Waterfall -> Decision);

pub enum Decision {
    Allow,
    /// The model reads this reason.
    Deny(String),
    Ask(ApprovalRequest),
}

/// The last word before a call runs: an answer denies it, and nothing overrides that.
pub struct Guard {
    pub call: Arc<Call>,
}
event!(Guard, "tools/guard", Serial -> String);

/// Wraps the tool's body.
pub struct Execute {
    pub call: Arc<Call>,
}
event!(Execute, "tools/execute", Waterfall -> Output);

/// May change any result, those of denied calls too.
pub struct PostExecute {
    pub call: Arc<Call>,
    pub output: Output,
}
event!(PostExecute, "tools/post-execute", Waterfall -> Output);

/// A call on its way through the pipeline: with its tool, or the reason why it will not run.
pub struct Prepared {
    pub call: Arc<Call>,
    tool: Result<Arc<dyn DynTool>>,
}

impl Tools {
    /// Finds the tool and checks the arguments. Nothing is logged or run yet.
    pub fn prepare(&self, step: &Step, asked: &ToolCall) -> Prepared {
        let (arguments, access, tool) = match self.resolve(step, asked) {
            Ok((arguments, access, tool)) => (arguments, access, Ok(tool)),
            Err(error) => (Value::Null, Access::Read, Err(error)),
        };
        let call = Call {
            agent: step.agent.clone(),
            turn: step.turn.number,
            step: step.number,
            id: asked.id.clone(),
            name: asked.name.clone(),
            arguments,
            access,
            cancel: step.turn.cancel.child_token(),
        };
        Prepared { call: Arc::new(call), tool }
    }

    fn resolve(&self, step: &Step, asked: &ToolCall) -> Result<(Value, Access, Arc<dyn DynTool>)> {
        let tool = self.find(&step.agent, &asked.name).ok_or_else(|| {
            let names: Vec<_> =
                self.schemas(&step.agent).into_iter().map(|schema| schema.name).collect();
            let hint = suggest(&asked.name, &names);
            fail!(
                "UNKNOWN_TOOL",
                "there is no tool `{}`{hint}. The tools are: {}.",
                asked.name,
                names.join(", ")
            )
        })?;
        let arguments = match asked.arguments.trim() {
            "" => json!({}),
            text => serde_json::from_str(text).map(Value::Object).map_err(|error| {
                fail!("INVALID_ARGS", "the arguments are not one valid JSON object: {error}. Nothing ran; send the call again.")
            })?,
        };
        let access = tool.access(&arguments)?;
        Ok((arguments, access, tool))
    }
}

impl Prepared {
    /// Runs `tools/pre-execute`, any approval, and the guards.
    pub async fn admit(mut self) -> Self {
        if self.tool.is_ok()
            && let Err(refusal) = admit(&self.call).await
        {
            self.tool = Err(refusal);
        }
        self
    }

    pub async fn execute(self) -> PostExecute {
        let Self { call, tool } = self;
        let run = async {
            let (tool, event) = (tool?, Execute { call: call.clone() });
            ensure_not_cancelled(&call)?;
            // Listeners see a failed body as a result too, so that their work after it still happens.
            let body = |event: Execute| async move {
                Ok(dsh_kernel::contain(run_body(&*tool, &event.call))
                    .await
                    .unwrap_or_else(Output::from))
            };
            call.agent.ctx.waterfall(event, body).await
        };
        PostExecute { output: run.await.unwrap_or_else(Output::from), call }
    }
}

impl PostExecute {
    pub async fn finish(self) -> Output {
        let ctx = self.call.agent.ctx.clone();
        ctx.waterfall(self, |event| async { Ok(event.output) }).await.unwrap_or_else(Output::from)
    }
}

async fn admit(call: &Arc<Call>) -> Result<()> {
    ensure_not_cancelled(call)?;
    let ctx = &call.agent.ctx;
    match ctx
        .waterfall(PreExecute { call: call.clone() }, |_| async { Ok(Decision::Allow) })
        .await?
    {
        Decision::Allow => {}
        Decision::Deny(reason) => return Err(fail!("DENIED", "{reason}")),
        Decision::Ask(request) => _ = require_approval(call, request).await?,
    }
    match ctx.serial(Guard { call: call.clone() }).await? {
        Some(reason) => Err(fail!("DENIED", "{reason}")),
        None => Ok(()),
    }
}

fn ensure_not_cancelled(call: &Call) -> Result<()> {
    match call.cancel.is_cancelled() {
        true => Err(fail!("ABORTED_BEFORE_DISPATCH", "the turn was stopped before this call ran.")),
        false => Ok(()),
    }
}

async fn run_body(tool: &dyn DynTool, call: &Arc<Call>) -> Result<Output> {
    // After a crash, the log must show every call that may have changed something.
    match call.access {
        Access::Read | Access::Session => call.agent.session.flush()?,
        Access::Write | Access::Execute => call.agent.session.sync().await?,
    }
    let mut body = pin!(tool.run(call));
    let Some(limit) = tool.timeout() else { return body.await };
    if let Ok(output) = tokio::time::timeout(limit, &mut body).await {
        return output;
    }
    call.cancel.cancel();
    body.await.ok();
    Err(fail!(
        "TOOL_TIMEOUT",
        "`{}` took over {} s and was stopped. Ask for less at once.",
        call.name,
        limit.as_secs()
    ))
}
