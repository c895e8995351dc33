//! Gives each way in which a request fails its code. The codes decide what is retried.

use std::error::Error;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use dsh_core::Failure;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

const OVERFLOW_WORDING: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "maximum context length",
    "maximum model length",
    "exceeds the context",
    "exceeds the available context",
    "exceed context limit",
    "context size has been exceeded",
    "context window",
    "prompt is too long",
    "input is too long",
    "request_too_large",
];

const QUOTA_WORDING: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "insufficient credits",
    "exceeded your current quota",
    "credit balance is too low",
    "billing_error",
];

/// The status that an error inside a stream stands for, by its type or code.
const STATUS_OF_KIND: &[(&str, u16)] = &[
    ("authentication", 401),
    ("permission", 403),
    ("rate_limit", 429),
    ("invalid_", 400),
    ("badrequest", 400),
];

const REQUEST_ID_HEADERS: [&str; 3] = ["request-id", "x-request-id", "x-deepseek-request-id"];

/// A response that is not a stream: an error status, or a document under a 200.
pub(super) fn refused(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
    let text = String::from_utf8_lossy(body);
    let json: Value = serde_json::from_str(&text).unwrap_or_default();
    let error = json.get("error").filter(|error| !error.is_null());
    let failure = match (status.is_success(), error) {
        (true, Some(error)) => reported(error),
        (true, None) => malformed("it is a document, not a stream of events"),
        (false, _) => {
            let plain = Some(text.trim()).filter(|text| !text.is_empty() && !text.starts_with('<'));
            let said = message_of(error.unwrap_or(&json));
            let said = said
                .as_deref()
                .or(plain)
                .or(status.canonical_reason())
                .unwrap_or("no reason was given");
            let status = status.as_u16();
            let failure = Failure::new(code(status, &text), format!("HTTP {status}: {said}"));
            Failure { status: Some(status), ..failure }
        }
    };
    let provider_retry_after_ms = retry_after(headers).map(|wait| wait.as_millis() as u64);
    Failure { provider_retry_after_ms, request_id: request_id(headers), ..failure }
}

/// An error that the provider sent after a 200.
pub(crate) fn reported(error: &Value) -> Failure {
    let kind = format!("{} {}", error["type"], error["code"]).to_lowercase();
    let by_kind = STATUS_OF_KIND.iter().find(|(name, _)| kind.contains(name));
    let status = error["code"].as_u64().filter(|code| (400..600).contains(code));
    let status = status.map(|code| code as u16).or(by_kind.map(|(_, status)| *status));
    let text = error.to_string();
    Failure::new(
        code(status.unwrap_or(500), &text),
        message_of(error).unwrap_or_else(|| text.clone()),
    )
}

pub(crate) fn malformed(cause: impl Display) -> Failure {
    let advice = "check that the route's `baseUrl` and `api` fit the server";
    Failure::new("MALFORMED_RESPONSE", format!("the reply cannot be read: {cause}; {advice}"))
}

pub(super) fn transport(error: &reqwest::Error, origin: &str) -> Failure {
    let cause = root_cause(error);
    match (error.is_connect(), error.is_timeout()) {
        _ if cause.contains("invalid peer certificate") => Failure::new(
            "TLS",
            format!(
                "{origin} is not trusted ({cause}); check the address, or add its certificate \
                 authority to the system or to SSL_CERT_FILE"
            ),
        ),
        (true, _) => Failure::new(
            "TRANSPORT",
            format!("cannot connect to {origin} ({cause}); check the address and the server"),
        ),
        (_, true) => Failure::new("TIMEOUT", format!("{origin} was silent for too long")),
        _ => Failure::new("TRANSPORT", format!("the connection to {origin} broke ({cause})")),
    }
}

/// The outer errors say little, and quote the whole URL.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    causes.last().map_or_else(|| "no cause is known".to_owned(), ToString::to_string)
}

pub(super) fn request_id(headers: &HeaderMap) -> Option<String> {
    REQUEST_ID_HEADERS.iter().find_map(|name| Some(headers.get(*name)?.to_str().ok()?.to_owned()))
}

/// OpenRouter's own message says only that the provider behind it failed.
fn message_of(error: &Value) -> Option<String> {
    let message =
        [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str)?;
    let behind = ["provider_name", "raw"].iter().filter_map(|key| error["metadata"][key].as_str());
    Some(behind.fold(message.to_owned(), |message, detail| message + ": " + detail))
}

fn code(status: u16, text: &str) -> String {
    let text = text.to_lowercase();
    let says = |wording: &[&str]| wording.iter().any(|words| text.contains(words));
    let code = match status {
        401 | 403 => "AUTH",
        _ if status == 402 || says(QUOTA_WORDING) => "QUOTA",
        429 => "RATE_LIMIT",
        _ if says(OVERFLOW_WORDING) => "CONTEXT_WINDOW_EXCEEDED",
        400 | 413 => "INVALID_REQUEST",
        408 => "TIMEOUT",
        500.. => "SERVER",
        _ => return format!("HTTP_{status}"),
    };
    code.to_owned()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?.trim();
    match value.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn refusals_get_their_codes() {
        for (status, body, expected) in [
            (401, r#"{"error":{"message":"Bad key"}}"#, "AUTH"),
            (402, "", "QUOTA"),
            (429, r#"{"error":{"code":"insufficient_quota","message":"No"}}"#, "QUOTA"),
            (429, r#"{"error":"slow down"}"#, "RATE_LIMIT"),
            (400, r#"{"error":{"type":"exceed_context_size_error"}}"#, "CONTEXT_WINDOW_EXCEEDED"),
            (500, "Context size has been exceeded.", "CONTEXT_WINDOW_EXCEEDED"),
            (400, r#"{"message":"The maximum context length is 8"}"#, "CONTEXT_WINDOW_EXCEEDED"),
            (413, "<html>", "INVALID_REQUEST"),
            (529, r#"{"error":{"type":"overloaded_error"}}"#, "SERVER"),
            (422, r#"{"detail":"no"}"#, "HTTP_422"),
            (200, "<html>", "MALFORMED_RESPONSE"),
            (200, r#"{"error":{"code":429,"message":"busy"}}"#, "RATE_LIMIT"),
        ] {
            let failure = refused(status.try_into().unwrap(), &HeaderMap::new(), body.as_bytes());
            assert_eq!(failure.code, expected, "{status} {body}");
        }
        let metadata = json!({"provider_name": "Mistral", "raw": "bad order"});
        let relayed =
            reported(&json!({"message": "Provider returned error", "metadata": metadata}));
        assert_eq!(relayed.message, "Provider returned error: Mistral: bad order");
        assert_eq!(reported(&json!({"type": "invalid_request_error"})).code, "INVALID_REQUEST");
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let wait = |value: &str| {
            retry_after(
                &[(reqwest::header::RETRY_AFTER, value.parse().unwrap())].into_iter().collect(),
            )
        };
        assert_eq!(wait("1.5"), Some(Duration::from_millis(1500)));
        assert_eq!((wait("-1"), wait("soon")), (None, None));
        let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
        assert!(wait(&tomorrow).is_some_and(|wait| wait.as_secs() > 80_000));
    }
}
