//! JSON-RPC 2.0 messages.

use std::borrow::Cow;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// A parsed value takes dozens of times the memory of its shortest spelling.
const MAX_VALUES: usize = 3_000_000;

pub type Outcome = Result<Box<RawValue>, RpcError>;

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl RpcError {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const NOT_INITIALIZED: i64 = -32002;
    pub const CANCELLED: i64 = -32800;
    pub const REQUEST_FAILED: i64 = -32803;

    /// `name` goes to `data.code`, where programs look for the cause.
    pub fn new(code: i64, name: &str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: json!({"code": name}) }
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(
            Self::METHOD_NOT_FOUND,
            "METHOD_NOT_FOUND",
            format!("there is no method `{method}`"),
        )
    }

    pub fn disconnected() -> Self {
        Self::new(Self::REQUEST_FAILED, "DISCONNECTED", "the connection has closed")
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::new(Self::INTERNAL, "INTERNAL", cause.to_string())
    }

    /// The stable code in `data.code`, if there is one.
    pub fn name(&self) -> Option<&str> {
        self.data.get("code")?.as_str()
    }
}

pub(crate) enum Incoming {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: Value, outcome: Result<Value, RpcError> },
    Invalid { id: Value, error: RpcError },
}

impl Incoming {
    pub(crate) fn malformed(cause: impl Into<String>) -> Self {
        Self::Invalid {
            id: Value::Null,
            error: RpcError::new(RpcError::PARSE_ERROR, "PARSE_ERROR", cause),
        }
    }

    pub(crate) fn parse(bytes: &[u8]) -> Self {
        if bytes.len() > MAX_VALUES && count_values(bytes) > MAX_VALUES {
            return Self::malformed("the message is over the limit of 3,000,000 JSON values");
        }
        let mut message = match serde_json::from_slice(&without_lone_surrogates(bytes)) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => {
                return Self::invalid(
                    None,
                    "send one JSON object a frame; batches are not supported",
                );
            }
            Err(error) if error.to_string().starts_with("recursion limit") => {
                return Self::malformed("the message reaches the limit of 128 levels of nesting");
            }
            Err(error) => {
                return Self::malformed(format!("the message is not valid JSON: {error}"));
            }
        };
        let mut take = |field| message.swap_remove(field);
        let (id, params) = (take("id"), take("params").unwrap_or_default());
        match (id, take("method"), take("result"), take("error").filter(|error| !error.is_null())) {
            (Some(id), Some(Value::String(method)), ..) => Self::Request { id, method, params },
            (None, Some(Value::String(method)), ..) => Self::Notification { method, params },
            (Some(id), None, _, Some(error)) => {
                let error =
                    RpcError::deserialize(&error).unwrap_or_else(|_| RpcError::internal(&error));
                Self::Response { id, outcome: Err(error) }
            }
            (Some(id), None, Some(result), None) => Self::Response { id, outcome: Ok(result) },
            (id, ..) => {
                Self::invalid(id, "a message needs a `method` string, a `result` or an `error`")
            }
        }
    }

    fn invalid(id: Option<Value>, cause: &str) -> Self {
        let error = RpcError::new(RpcError::INVALID_REQUEST, "INVALID_REQUEST", cause);
        Self::Invalid { id: id.unwrap_or_default(), error }
    }
}

/// Counts what comes before each item of a list or an object.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' | b',' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

/// Editors with UTF-16 strings can send half a surrogate pair, which Rust cannot hold. U+FFFD has
/// the same length in UTF-16, so a document stays in sync.
fn without_lone_surrogates(json: &[u8]) -> Cow<'_, [u8]> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut repaired, mut at) = (Cow::Borrowed(json), 0);
    while let Some(offset) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match unit_at(at) {
            Some(0xD800..0xDC00) if matches!(unit_at(at + 6), Some(0xDC00..0xE000)) => at += 6,
            Some(0xD800..0xE000) => repaired.to_mut()[at..at + 6].copy_from_slice(b"\\ufffd"),
            _ => {}
        }
        at += 2;
    }
    repaired
}

#[derive(Serialize)]
struct Outgoing<'a, P> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    #[serde(flatten)]
    body: Body<'a, P>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a, P> {
    Call { method: &'a str, params: P },
    Result { result: P },
    Error { error: &'a RpcError },
}

fn encode<P: Serialize>(id: Option<&Value>, body: Body<'_, P>) -> Result<Bytes, RpcError> {
    let message = Outgoing { jsonrpc: "2.0", id, body };
    serde_json::to_vec(&message).map(Bytes::from).map_err(RpcError::internal)
}

pub(crate) fn call(
    id: Option<u64>,
    method: &str,
    params: &impl Serialize,
) -> Result<Bytes, RpcError> {
    encode(id.map(Value::from).as_ref(), Body::Call { method, params })
}

pub(crate) fn response(id: &Value, outcome: &Outcome) -> Result<Bytes, RpcError> {
    let body = outcome
        .as_ref()
        .map_or_else(|error| Body::Error { error }, |result| Body::Result { result });
    encode(Some(id), body)
}
