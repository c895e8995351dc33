use dsh_protocol::Failure;

/// An `anyhow::Error` with a stable code: `fail!("SESSION_BUSY", "session {id} is open elsewhere")`.
/// The code reaches clients and the log; the sentence says what to do next.
#[macro_export]
macro_rules! fail {
    ($code:expr, $($message:tt)+) => {
        anyhow::Error::new($crate::Failure::new($code, format!($($message)+)))
    };
}

/// The failure inside `error`, with all the context that was added to it.
pub fn failure_of(error: &anyhow::Error) -> Failure {
    let message = format!("{error:#}");
    match (error.downcast_ref::<Failure>(), error.downcast_ref()) {
        (Some(failure), _) => Failure { message, ..failure.clone() },
        (_, Some(dsh_kernel::Error::MissingService(_))) => Failure::new("MISSING_SERVICE", message),
        _ => Failure::new("FAILED", message),
    }
}
