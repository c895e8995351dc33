//! The three wire formats: what each refuses, and how it streams a reply.

mod chat;
mod messages;
mod responses;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, ensure};
use axum::http::HeaderMap;
use serde_json::{Value, json};

use crate::request::list;
use crate::{ModelRequest, Reply};

pub(crate) const OUTPUT_TOKENS: u64 = 10;

pub(crate) trait Api: Sync {
    fn check(&self, body: &Value, headers: &HeaderMap) -> Result<()>;

    /// Refuses, in the provider's words, a prompt of this many tokens that does not fit.
    fn check_fit(&self, body: &Value, prompt: u64, window: u64) -> Result<()>;

    /// The events before a hold, and those that end the stream.
    fn events(&self, exchange: &Exchange, reply: &Reply) -> (Vec<Value>, Vec<Value>);

    fn error(&self, status: u16, message: &str) -> Value {
        let kind = if status < 500 { "invalid_request_error" } else { "server_error" };
        json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
    }

    fn error_event(&self, message: &str) -> Value {
        self.error(529, message)
    }
}

pub(crate) struct Exchange<'a> {
    pub(crate) body: &'a Value,
    /// From 1. It keeps the ids of replies apart.
    pub(crate) number: usize,
    pub(crate) prompt_tokens: u64,
    pub(crate) cached_tokens: u64,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(request: &'a ModelRequest, count_tokens: bool) -> Self {
        let prompt_tokens = if count_tokens { request.tokens() } else { 1000 };
        Self { body: &request.0, number: 0, prompt_tokens, cached_tokens: prompt_tokens * 6 / 10 }
    }

    fn call_id(&self, index: usize) -> String {
        format!("call_{}_{index}", self.number)
    }
}

pub(crate) fn at(path: &str) -> Option<&'static dyn Api> {
    match path.rsplit('/').next()? {
        "completions" if path.ends_with("/chat/completions") => Some(&chat::Chat),
        "messages" if path.ends_with("/v1/messages") => Some(&messages::Messages),
        "responses" => Some(&responses::Responses),
        _ => None,
    }
}

pub(crate) fn check(
    api: &dyn Api,
    request: &ModelRequest,
    headers: &HeaderMap,
    window: Option<u64>,
) -> Result<()> {
    let body = &request.0;
    ensure!(headers.contains_key("content-length"), "Content-Length is required");
    ensure!(!text(&body["model"]).is_empty(), "model: field required");
    ensure!(body["stream"] == true, "this server only streams");
    ensure!(!request.messages().is_empty(), "at least one message is required");
    ensure!(body["tools"] != json!([]), "tools: must not be empty");
    let mut names = HashSet::new();
    for name in request.tool_names() {
        ensure!(is_identifier(name) && names.insert(name), "tools: bad or repeated name `{name}`");
    }
    for tool in list(&body["tools"]) {
        let schema =
            tool.get("input_schema").unwrap_or(&tool.get("function").unwrap_or(tool)["parameters"]);
        let is_plain = ["oneOf", "anyOf", "allOf"].iter().all(|key| schema.get(key).is_none());
        ensure!(is_plain, "tools: no oneOf, allOf or anyOf at the top level");
    }
    api.check(body, headers)?;
    window.map_or(Ok(()), |window| api.check_fit(body, request.tokens(), window))
}

/// Pairs each call with exactly one result.
#[derive(Default)]
struct Calls<'a> {
    seen: HashSet<&'a str>,
    open: Vec<&'a str>,
}

impl<'a> Calls<'a> {
    fn ask(&mut self, id: &'a Value) -> Result<()> {
        ensure!(!text(id).is_empty() && self.seen.insert(text(id)), "call id {id} is not unique");
        self.open.push(text(id));
        Ok(())
    }

    fn answer(&mut self, id: &Value) -> Result<()> {
        ensure!(self.open.contains(&text(id)), "the result for {id} follows no such call");
        self.open.retain(|open| *open != text(id));
        Ok(())
    }

    fn all_answered(&self) -> Result<()> {
        ensure!(self.open.is_empty(), "the calls {:?} are not followed by results", self.open);
        Ok(())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_identifier(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn check_arguments(arguments: &Value) -> Result<()> {
    let parsed = serde_json::from_str::<Value>(text(arguments));
    ensure!(parsed.is_ok_and(|it| it.is_object()), "arguments {arguments} are not a JSON object");
    Ok(())
}

fn sign(signed: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    signed.hash(&mut hasher);
    format!("sig{:x}", hasher.finish())
}
