//! `ctx.questions`: holds a tool call until a person answers, dismisses it or leaves.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::interaction::Questions;
use dsh_core::{fail, new_id};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::interaction::{Answer, Question, QuestionAnswered, QuestionAsked};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![UserQuestions]
}

struct UserQuestions;

/// A session's unanswered questions. Whoever removes an entry logs its outcome.
#[derive(Default)]
struct Pending(Mutex<HashMap<String, Waiting>>);

struct Waiting {
    questions: Vec<Question>,
    reply: oneshot::Sender<Vec<Answer>>,
}

impl Plugin for UserQuestions {
    const NAME: &'static str = "questions";
    const PROVIDES: &'static [&'static str] = &[<dyn Questions>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        Ok(ctx.provide::<dyn Questions>(Arc::new(Self))?)
    }
}

#[async_trait]
impl Questions for UserQuestions {
    async fn ask(
        &self,
        agent: &Arc<Agent>,
        questions: Vec<Question>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Answer>> {
        let nobody = || {
            fail!(
                "QUESTION_UNAVAILABLE",
                "nobody is there to answer. Make the most reasonable choice, and say what you assumed."
            )
        };
        let mut audience = agent.audience();
        if *audience.borrow() == 0 {
            return Err(nobody());
        }
        let (question_id, (reply, replied)) = (new_id(), oneshot::channel());
        let waiting = Waiting { questions: questions.clone(), reply };
        agent.session.local::<Pending>().0.lock().insert(question_id.clone(), waiting);
        agent.session.append(&QuestionAsked { question_id: question_id.clone(), questions });
        let error = tokio::select! {
            biased;
            Ok(answers) = replied => return Ok(answers),
            () = cancel.cancelled() => fail!("ABORTED", "the turn was stopped before the user answered."),
            _ = audience.wait_for(|people| *people == 0) => nobody(),
        };
        self.answer(agent, &question_id, Vec::new()).ok();
        Err(error)
    }

    fn answer(&self, agent: &Agent, question_id: &str, answers: Vec<Answer>) -> Result<()> {
        let pending = agent.session.local::<Pending>();
        let mut pending = pending.0.lock();
        let waiting = pending.get(question_id).ok_or_else(|| {
            fail!("QUESTION_NOT_PENDING", "this question is no longer waiting for an answer")
        })?;
        check(&waiting.questions, &answers)?;
        let question_id = question_id.to_owned();
        let waiting = pending.remove(&question_id);
        agent.session.append(&QuestionAnswered { question_id, answers: answers.clone() });
        waiting.map(|waiting| waiting.reply.send(answers));
        Ok(())
    }
}

/// A question may be left out, but an answer must fit what was asked.
fn check(questions: &[Question], answers: &[Answer]) -> Result<()> {
    for (index, Answer { id, selected, .. }) in answers.iter().enumerate() {
        let invalid = |problem: &str| Err(fail!("INVALID_ANSWER", "the question `{id}` {problem}"));
        let Some(question) = questions.iter().find(|question| question.id == *id) else {
            return invalid("was not asked");
        };
        if answers[..index].iter().any(|earlier| earlier.id == *id) {
            return invalid("is answered twice");
        }
        if selected.len() > 1 && !question.multi_select {
            return invalid("takes one option");
        }
        let is_offered = |label| question.options.iter().any(|option| option.label == label);
        if let Some(label) = selected.iter().find(|label| !is_offered(label.as_str())) {
            return invalid(&format!("has no option `{label}`; send free text as `custom`"));
        }
    }
    Ok(())
}
