use std::fmt;

crate::wire_structs! {
    /// What went wrong: a sentence that a person can act on, and a stable code for programs.
    pub struct Failure {
        pub code: String,
        pub message: String,
        /// The HTTP status, when a model provider refused.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub status: Option<u16>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub provider_retry_after_ms: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub request_id: Option<String>,
    }
}

impl Failure {
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            status: None,
            provider_retry_after_ms: None,
            request_id: None,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
