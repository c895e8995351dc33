//! One step's model request, with its repeated attempts.

use anyhow::Result;
use dsh_core::agent::events::{AgentRequest, Recovery, RequestError, Step};
use dsh_core::llm::{ChunkStream, Llm, Reply, ReplyBuilder};
use dsh_core::prompt::SystemPrompt;
use dsh_core::tools::Tools;
use dsh_protocol::events::AssistantChunk;
use dsh_protocol::model::{Chunk, RequestHeader};
use futures_util::StreamExt;

/// Deltas that are ready together become one event, up to this many.
const MERGED_DELTAS: usize = 256;

/// `None` if the turn was cancelled before there was anything to keep.
pub(super) async fn ask(step: &Step) -> Result<Option<Reply>> {
    let (agent, cancel) = (&step.agent, &step.turn.cancel);
    let llm = agent.ctx.require::<Llm>()?;
    let system = agent.ctx.require::<SystemPrompt>()?.assemble(agent);
    let tools = agent.ctx.require::<Tools>()?.schemas(agent);
    let mut earlier = Vec::new();
    while !cancel.is_cancelled() {
        let proposal = AgentRequest { step: step.clone(), config: llm.config_for(agent)? };
        let config = agent.ctx.waterfall(proposal, |event| async { Ok(event.config) }).await?;
        let header =
            RequestHeader { config: config.clone(), system: system.clone(), tools: tools.clone() };
        let request = agent.session.request(header, step.turn.number, step.number)?;

        let mut reply = ReplyBuilder::new(&config);
        let attempt = async { receive(step, llm.stream(agent, request).await, &mut reply).await };
        if cancel.run_until_cancelled(attempt).await.is_none() {
            return Ok(reply.interrupted());
        }
        let failure = match reply.finish() {
            Ok(reply) => return Ok(Some(reply)),
            Err(failure) => failure,
        };

        let event = RequestError {
            step: step.clone(),
            config,
            failure: failure.clone(),
            earlier: earlier.clone(),
        };
        match agent
            .ctx
            .waterfall(event, |event| async { Ok(Recovery::Fail(event.failure)) })
            .await?
        {
            Recovery::Retry => earlier.push(failure),
            Recovery::Fail(failure) => return Err(failure.into()),
        }
    }
    Ok(None)
}

async fn receive(step: &Step, chunks: ChunkStream, reply: &mut ReplyBuilder) {
    let mut batches = chunks.ready_chunks(MERGED_DELTAS);
    while !reply.is_finished()
        && let Some(mut batch) = batches.next().await
    {
        batch.dedup_by(|next, earlier| absorb(earlier, next));
        for chunk in batch {
            let event = AssistantChunk { turn: step.turn.number, step: step.number, chunk };
            step.agent.session.append(&event);
            reply.push(event.chunk);
        }
    }
}

/// Extends `earlier` with `next` if that continues the same block.
fn absorb(earlier: &mut Chunk, next: &Chunk) -> bool {
    use Chunk::{ReasoningDelta, TextDelta, ToolCallDelta};
    match (earlier, next) {
        (TextDelta { index, text }, TextDelta { index: same, text: more })
        | (ReasoningDelta { index, text }, ReasoningDelta { index: same, text: more })
        | (
            ToolCallDelta { index, arguments: text, .. },
            ToolCallDelta { index: same, arguments: more, id: None, name: None },
        ) if index == same => {
            text.push_str(more);
            true
        }
        _ => false,
    }
}
