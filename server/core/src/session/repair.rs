//! Closes a turn, whatever state it was left in.

use anyhow::Result;
use dsh_protocol::events::{
    AssistantMessage, EventData, StepEnd, StepStart, SurfaceOp, ToolCalled, ToolResult, TurnEnd,
    TurnEndReason, TurnStart,
};
use dsh_protocol::message::Source;

use super::Session;
use crate::Failure;
use crate::tools::Output;

impl Session {
    /// The newest `Start` event, if no `End` follows it.
    fn unclosed<Start: EventData, End: EventData>(&self) -> Option<(u64, Start)> {
        let start = self.newest_event::<Start>()?;
        let closed = self.newest_event::<End>().is_some_and(|end| end.seq > start.seq);
        Some((start.seq, start.parse().filter(|_| !closed)?))
    }

    /// If a turn is open: answers each unanswered call, then ends the step and the turn.
    pub fn close_turn(&self, reason: TurnEndReason) -> Result<()> {
        let Some((_, TurnStart { turn })) = self.unclosed::<TurnStart, TurnEnd>() else {
            return Ok(());
        };
        self.close_step()?;
        self.append(&TurnEnd { turn, reason });
        Ok(())
    }

    fn close_step(&self) -> Result<()> {
        let Some((seq, StepStart { turn, step })) = self.unclosed::<StepStart, StepEnd>() else {
            return Ok(());
        };
        let (mut unanswered, mut started) = (Vec::new(), Vec::new());
        for event in self.events(seq, usize::MAX) {
            if let Some(reply) = event.parse::<AssistantMessage>() {
                unanswered.extend(reply.message.tool_calls().map(|call| call.id.clone()));
            } else if let Some(call) = event.parse::<ToolCalled>() {
                started.push(call.call_id);
            } else if let Some(Source::Tool { call_id }) =
                event.parse().map(|result: ToolResult| result.message.source)
            {
                unanswered.retain(|id| *id != call_id);
            }
        }
        for call_id in unanswered {
            let failure = match started.contains(&call_id) {
                true => Failure::new(
                    "TOOL_OUTCOME_UNKNOWN",
                    "dsh stopped while this call was running, so it may have taken effect in part or in full. Check before you repeat it.",
                ),
                false => Failure::new(
                    "TOOL_NOT_STARTED",
                    "dsh stopped before this call started. It had no effect.",
                ),
            };
            self.append_to_history(
                &Output::from(failure).into_event(turn, step, call_id),
                SurfaceOp::Append,
            )?;
        }
        self.append(&StepEnd { turn, step });
        Ok(())
    }
}
