//! `ctx.approval` and `ctx.questions`: waiting for a person. See `Agent::attend`.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;
use dsh_protocol::interaction::{Answer, ApprovalOutcome, ApprovalRequest, Question};
use tokio_util::sync::CancellationToken;

use crate::agent::Agent;
use crate::fail;
use crate::session::plugin_message;
use crate::tools::Call;

#[derive(Clone, Debug)]
pub struct Verdict {
    pub outcome: ApprovalOutcome,
    pub comment: Option<String>,
}

#[async_trait]
pub trait Approval: Send + Sync + 'static {
    /// Logs the request and its outcome. With nobody to answer, returns `Unavailable` at once.
    async fn ask(
        &self,
        agent: &Arc<Agent>,
        request: ApprovalRequest,
        cancel: &CancellationToken,
    ) -> Verdict;

    /// The first answer wins; a later one fails.
    fn answer(&self, agent: &Agent, approval_id: &str, verdict: Verdict) -> Result<()>;
}

impl Service for dyn Approval {
    const KEY: &'static str = "approval";
}

#[async_trait]
pub trait Questions: Send + Sync + 'static {
    /// Returns no answers if the user dismissed the questions. Fails with nobody to answer.
    async fn ask(
        &self,
        agent: &Arc<Agent>,
        questions: Vec<Question>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Answer>>;

    fn answer(&self, agent: &Agent, question_id: &str, answers: Vec<Answer>) -> Result<()>;
}

impl Service for dyn Questions {
    const KEY: &'static str = "questions";
}

/// Asks on behalf of a tool call. A refusal is an error for the model to read, and the user's
/// comment reaches the model either way.
pub async fn require_approval(call: &Call, request: ApprovalRequest) -> Result<ApprovalOutcome> {
    let title = request.title.clone();
    let request = ApprovalRequest { call_id: Some(call.id.clone()), ..request };
    let Verdict { outcome, comment } = match call.agent.ctx.lookup::<dyn Approval>() {
        Some(approval) => approval.ask(&call.agent, request, &call.cancel).await,
        None => Verdict { outcome: ApprovalOutcome::Unavailable, comment: None },
    };
    let comment = comment.filter(|comment| !comment.trim().is_empty());
    match outcome {
        ApprovalOutcome::AllowedOnce | ApprovalOutcome::AllowedAlways => {
            if let Some(comment) = comment {
                call.agent.inject(plugin_message(
                    "approval",
                    format!("The user approved \"{title}\" and said: {comment}"),
                ));
            }
            Ok(outcome)
        }
        ApprovalOutcome::Rejected => {
            let advice = comment
                .map_or("Do not try it another way; ask what they want.".to_owned(), |comment| {
                    format!("They said: {comment}")
                });
            Err(fail!("APPROVAL_REJECTED", "the user rejected \"{title}\". {advice}"))
        }
        ApprovalOutcome::Cancelled => {
            Err(fail!("ABORTED", "the turn was stopped before \"{title}\" was approved."))
        }
        ApprovalOutcome::Unavailable => Err(fail!(
            "APPROVAL_UNAVAILABLE",
            "\"{title}\" needs the user's approval, and nobody is there to give it. Go on without it, or say what you need."
        )),
    }
}
