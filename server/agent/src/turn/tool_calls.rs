//! Runs a reply's calls. Only the bodies of reads overlap; all else happens in the model's order.

use std::collections::VecDeque;

use anyhow::Result;
use dsh_core::agent::events::Step;
use dsh_core::tools::{Access, PostExecute, Tools};
use dsh_protocol::events::{SurfaceOp, ToolCalled};
use dsh_protocol::message::ToolCall;
use tokio::task::JoinHandle;

const PARALLEL_CALLS: usize = 10;

/// Answers every call, and returns whether the model owes a response.
pub(super) async fn run(step: &Step, calls: &[ToolCall]) -> Result<bool> {
    let tools = step.agent.ctx.require::<Tools>()?;
    let mut pool = Pool { step, running: VecDeque::new(), concluded: false };
    for asked in calls {
        let prepared = tools.prepare(step, asked);
        let company = if prepared.call.access == Access::Read { PARALLEL_CALLS - 1 } else { 0 };
        pool.settle_down_to(company).await?;
        let ToolCall { id: call_id, name, arguments } = asked.clone();
        step.agent.session.append(&ToolCalled {
            turn: step.turn.number,
            step: step.number,
            call_id,
            name,
            arguments,
        });
        pool.running.push_back(tokio::spawn(prepared.admit().await.execute()));
        if company == 0 {
            pool.settle_down_to(0).await?;
        }
    }
    pool.settle_down_to(0).await?;
    Ok(!calls.is_empty() && !pool.concluded)
}

struct Pool<'a> {
    step: &'a Step,
    running: VecDeque<JoinHandle<PostExecute>>,
    concluded: bool,
}

impl Pool<'_> {
    /// Logs the oldest results until at most `limit` calls are left.
    async fn settle_down_to(&mut self, limit: usize) -> Result<()> {
        while self.running.len() > limit
            && let Some(oldest) = self.running.pop_front()
        {
            let executed = oldest.await?;
            let call_id = executed.call.id.clone();
            let mut output = executed.finish().await;
            self.concluded |= output.concludes_turn;
            let context = std::mem::take(&mut output.context);
            let result = output.into_event(self.step.turn.number, self.step.number, call_id);
            self.step.agent.session.append_to_history(&result, SurfaceOp::Append)?;
            context.into_iter().for_each(|message| self.step.agent.inject(message));
        }
        Ok(())
    }
}
