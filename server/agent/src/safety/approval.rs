//! `ctx.approval`: a request is an event in the log, so every client shows it, also after a reload.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::credentials::Credentials;
use dsh_core::interaction::{Approval, Verdict};
use dsh_core::{fail, new_id};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::interaction::{ApprovalAsked, ApprovalDecided, ApprovalOutcome, ApprovalRequest};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub(super) struct Approvals;

type Pending = Mutex<HashMap<String, oneshot::Sender<Verdict>>>;

impl Plugin for Approvals {
    const NAME: &'static str = "approval";
    const PROVIDES: &'static [&'static str] = &[<dyn Approval>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide::<dyn Approval>(Arc::new(Self))?)
    }
}

#[async_trait]
impl Approval for Approvals {
    async fn ask(
        &self,
        agent: &Arc<Agent>,
        mut request: ApprovalRequest,
        cancel: &CancellationToken,
    ) -> Verdict {
        if let Some(credentials) = agent.ctx.lookup::<dyn Credentials>() {
            for text in [&mut request.command, &mut request.diff].into_iter().flatten() {
                *text = credentials.redact(text);
            }
        }
        let (id, (answer, answered)) = (new_id(), oneshot::channel());
        agent.session.local::<Pending>().lock().insert(id.clone(), answer);
        agent.session.append(&ApprovalAsked { approval_id: id.clone(), request });
        let give_up = |outcome| {
            let verdict = Verdict { outcome, comment: None };
            self.answer(agent, &id, verdict.clone()).ok();
            verdict
        };
        // A caller that stops waiting must not leave the request open in the chat.
        let _withdraw = OnDrop(|| _ = give_up(ApprovalOutcome::Cancelled));
        let mut audience = agent.audience();
        tokio::select! {
            biased;
            () = cancel.cancelled() => give_up(ApprovalOutcome::Cancelled),
            Ok(verdict) = answered => verdict,
            _ = audience.wait_for(|people| *people == 0) => give_up(ApprovalOutcome::Unavailable),
        }
    }

    fn answer(&self, agent: &Agent, approval_id: &str, verdict: Verdict) -> Result<()> {
        let asker =
            agent.session.local::<Pending>().lock().remove(approval_id).ok_or_else(|| {
                fail!("APPROVAL_NOT_PENDING", "that approval was already answered or withdrawn")
            })?;
        let (approval_id, Verdict { outcome, comment }) = (approval_id.to_owned(), verdict.clone());
        agent.session.append(&ApprovalDecided { approval_id, outcome, comment });
        asker.send(verdict).ok();
        Ok(())
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
