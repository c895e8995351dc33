//! Approvals and questions: the two ways in which the agent waits for a person.

use crate::{is_false, wire_enums, wire_structs};

wire_structs! {
    #[derive(Default)]
    pub struct ApprovalRequest {
        /// One line that says what is asked for.
        pub title: String,
        /// Why it needs approval, or the model's justification.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
        /// The whole command that would run.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub command: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub path: Option<String>,
        /// The whole change that would be made, as unified diff hunks.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub diff: Option<String>,
        /// The rule that `allowed-always` would keep. Without one, clients do not offer that answer.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub rule: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub call_id: Option<String>,
    }

    pub struct ApprovalAsked {
        pub approval_id: String,
        #[serde(flatten)]
        pub request: ApprovalRequest,
    }

    pub struct ApprovalDecided {
        pub approval_id: String,
        pub outcome: ApprovalOutcome,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub comment: Option<String>,
    }

    pub struct AnswerApprovalParams {
        pub session_id: String,
        pub approval_id: String,
        pub outcome: ApprovalOutcome,
        pub comment: Option<String>,
    }

    pub struct Question {
        pub id: String,
        pub question: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub header: Option<String>,
        #[serde(default)]
        pub options: Vec<QuestionOption>,
        #[serde(default, skip_serializing_if = "is_false")]
        pub multi_select: bool,
    }

    pub struct QuestionOption {
        pub label: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub description: Option<String>,
    }

    pub struct Answer {
        pub id: String,
        /// Labels of the chosen options.
        #[serde(default)]
        pub selected: Vec<String>,
        /// What the user typed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub custom: Option<String>,
    }

    pub struct QuestionAsked {
        pub question_id: String,
        pub questions: Vec<Question>,
    }

    /// No answers means that the questions were dismissed or cancelled.
    pub struct QuestionAnswered {
        pub question_id: String,
        pub answers: Vec<Answer>,
    }

    pub struct AnswerQuestionParams {
        pub session_id: String,
        pub question_id: String,
        pub answers: Vec<Answer>,
    }
}

wire_enums! {
    /// Clients answer with one of the first three.
    #[derive(Copy, Eq)]
    pub enum ApprovalOutcome {
        AllowedOnce,
        AllowedAlways,
        Rejected,
        Cancelled,
        /// Nobody was there to ask.
        Unavailable,
    }
}

impl ApprovalOutcome {
    pub fn allows(self) -> bool {
        matches!(self, Self::AllowedOnce | Self::AllowedAlways)
    }
}
