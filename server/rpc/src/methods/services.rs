//! Methods that only pass a request on to its service.

use std::sync::Arc;

use anyhow::Result;
use dsh_core::conversation::Conversation;
use dsh_core::credentials::Credentials;
use dsh_core::fail;
use dsh_core::interaction::{Approval, Questions, Verdict};
use dsh_core::llm::Llm;
use dsh_core::review::Review;
use dsh_protocol::Empty;
use dsh_protocol::interaction::{AnswerApprovalParams, AnswerQuestionParams, ApprovalOutcome};
use dsh_protocol::methods::*;
use dsh_protocol::model::{RouteList, SetCredentialParams};
use dsh_protocol::review::{OriginalParams, ResolveParams, Resolved, ReviewList, ReviewListParams};
use dsh_protocol::session::Text;
use dsh_protocol::view::RendererList;

use super::Table;
use crate::client::Client;

pub(super) fn register(table: &mut Table) -> Result<()> {
    table.on::<AnswerApproval, _>(answer_approval)?;
    table.on::<AnswerQuestion, _>(answer_question)?;
    table.on::<ListReview, _>(list_review)?;
    table.on::<ResolveReview, _>(resolve_review)?;
    table.on::<ReviewOriginal, _>(original)?;
    table.on::<ListRoutes, _>(routes)?;
    table.on::<SetCredential, _>(set_credential)?;
    table.on::<ListRenderers, _>(renderers)
}

fn ensure_person(client: &Client) -> Result<()> {
    match client.plugin.is_process() {
        true => Err(fail!("FORBIDDEN", "a plugin cannot answer for the user")),
        false => Ok(()),
    }
}

async fn answer_approval(client: Arc<Client>, params: AnswerApprovalParams) -> Result<Empty> {
    ensure_person(&client)?;
    let AnswerApprovalParams { session_id, approval_id, outcome, comment } = params;
    if !outcome.allows() && outcome != ApprovalOutcome::Rejected {
        return Err(fail!(
            "INVALID_PARAMS",
            "the outcome must be allowed-once, allowed-always or rejected"
        ));
    }
    let agent = client.agent(&session_id)?;
    agent.ctx.require::<dyn Approval>()?.answer(
        &agent,
        &approval_id,
        Verdict { outcome, comment },
    )?;
    Ok(Empty {})
}

async fn answer_question(client: Arc<Client>, params: AnswerQuestionParams) -> Result<Empty> {
    ensure_person(&client)?;
    let agent = client.agent(&params.session_id)?;
    agent.ctx.require::<dyn Questions>()?.answer(&agent, &params.question_id, params.answers)?;
    Ok(Empty {})
}

async fn list_review(client: Arc<Client>, params: ReviewListParams) -> Result<ReviewList> {
    let agent = client.agent(&params.session_id)?;
    Ok(ReviewList {
        files: agent.ctx.require::<dyn Review>()?.list(&agent, params.uris.as_deref()).await?,
    })
}

async fn resolve_review(client: Arc<Client>, params: ResolveParams) -> Result<Resolved> {
    let agent = client.agent(&params.session_id)?;
    let review = agent.ctx.require::<dyn Review>()?;
    // A task of its own, so that a cancelled request never leaves a rejection half done.
    tokio::spawn(async move { review.resolve(&agent, params).await }).await?
}

async fn original(client: Arc<Client>, params: OriginalParams) -> Result<Text> {
    let agent = client.agent(&params.session_id)?;
    Ok(Text { text: agent.ctx.require::<dyn Review>()?.original(&agent, &params.uri).await? })
}

async fn routes(client: Arc<Client>, _: Empty) -> Result<RouteList> {
    Ok(RouteList { routes: client.ctx.require::<Llm>()?.routes(&client.ctx) })
}

async fn set_credential(client: Arc<Client>, params: SetCredentialParams) -> Result<Empty> {
    client.ctx.require::<dyn Credentials>()?.set(&params.name, &params.value)?;
    client.subscriptions().iter().for_each(|subscription| subscription.restate.notify_one());
    Ok(Empty {})
}

async fn renderers(client: Arc<Client>, _: Empty) -> Result<RendererList> {
    Ok(RendererList {
        renderers: client.ctx.require::<Conversation>()?.renderers.values(&client.ctx),
    })
}
