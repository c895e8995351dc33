//! Nodes for approvals and questions.

use std::collections::HashMap;

use dsh_core::conversation::{Fold, Nodes};
use dsh_core::text::{code_block, markdown_text};
use dsh_protocol::events::{SessionEvent, TurnEnd};
use dsh_protocol::interaction::{
    Answer, ApprovalAsked, ApprovalDecided, ApprovalOutcome, ApprovalRequest, Question,
    QuestionAnswered, QuestionAsked,
};
use dsh_protocol::view::{ApprovalNode, QuestionNode};

/// What still waits for an answer, by id.
#[derive(Default)]
pub(super) struct Prompts {
    approvals: HashMap<String, ApprovalRequest>,
    questions: HashMap<String, Vec<Question>>,
}

impl Fold for Prompts {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if let Some(ApprovalAsked { approval_id, request }) = event.parse() {
            self.approvals.insert(approval_id.clone(), request.clone());
            show_approval(
                ApprovalNode { approval_id, request, outcome: None, comment: None },
                nodes,
            );
        } else if let Some(ApprovalDecided { approval_id, outcome, comment }) = event.parse() {
            if let Some(request) = self.approvals.remove(&approval_id) {
                show_approval(
                    ApprovalNode { approval_id, request, outcome: Some(outcome), comment },
                    nodes,
                );
            }
        } else if let Some(QuestionAsked { question_id, questions }) = event.parse() {
            self.questions.insert(question_id.clone(), questions.clone());
            show_questions(QuestionNode { question_id, questions, answers: None }, nodes);
        } else if let Some(QuestionAnswered { question_id, answers }) = event.parse() {
            if let Some(questions) = self.questions.remove(&question_id) {
                show_questions(
                    QuestionNode { question_id, questions, answers: Some(answers) },
                    nodes,
                );
            }
        } else if event.is::<TurnEnd>() {
            // Only a crash leaves any open.
            for (approval_id, request) in self.approvals.drain() {
                let outcome = Some(ApprovalOutcome::Cancelled);
                show_approval(ApprovalNode { approval_id, request, outcome, comment: None }, nodes);
            }
            for (question_id, questions) in self.questions.drain() {
                show_questions(
                    QuestionNode { question_id, questions, answers: Some(Vec::new()) },
                    nodes,
                );
            }
        }
    }
}

fn show_approval(node: ApprovalNode, nodes: &mut Nodes) {
    let state = match node.outcome {
        None => "Needs approval",
        Some(ApprovalOutcome::AllowedOnce) => "Approved",
        Some(ApprovalOutcome::AllowedAlways) => "Approved for this workspace",
        Some(ApprovalOutcome::Rejected) => "Rejected",
        Some(ApprovalOutcome::Cancelled) => "Cancelled",
        Some(ApprovalOutcome::Unavailable) => "Denied, with nobody to ask",
    };
    let request = &node.request;
    let paragraphs = [
        Some(format!("**{state}:** {}", markdown_text(&request.title))),
        request.reason.as_deref().map(markdown_text),
        request.command.as_deref().map(|command| code_block("sh", command)),
        request.diff.as_deref().map(|diff| code_block("diff", diff)),
        node.comment.as_deref().map(markdown_text),
    ];
    let text = paragraphs.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
    nodes.upsert(format!("approval:{}", node.approval_id), text, &node);
}

fn show_questions(node: QuestionNode, nodes: &mut Nodes) {
    let said = |answer: &Answer| {
        answer.selected.iter().chain(&answer.custom).cloned().collect::<Vec<_>>().join(", ")
    };
    let paragraph = |question: &Question| {
        let answer = node.answers.iter().flatten().find(|answer| answer.id == question.id);
        format!(
            "**{}** {}",
            markdown_text(&question.question),
            markdown_text(&answer.map(said).unwrap_or_default())
        )
    };
    let text = node.questions.iter().map(paragraph).collect::<Vec<_>>().join("\n\n");
    nodes.upsert(format!("question:{}", node.question_id), text, &node);
}
