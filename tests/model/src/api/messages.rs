//! Anthropic's Messages. A signature covers its thinking, the model and all that came before.
//! Models named `deepseek…` check no signature, but want thinking before each call.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail, ensure};
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{Api, Calls, Exchange, OUTPUT_TOKENS, is_identifier, sign, text};
use crate::Reply;
use crate::request::list;

pub(super) struct Messages;

/// What a signature is bound to. Cache breakpoints move, and do not count.
struct Prefix {
    hasher: DefaultHasher,
    breakpoints: usize,
}

impl Prefix {
    fn new(body: &Value) -> Self {
        let mut prefix = Self { hasher: DefaultHasher::new(), breakpoints: 0 };
        body["model"].hash(&mut prefix.hasher);
        prefix.extend(&body["tools"]);
        prefix.extend(&body["system"]);
        prefix
    }

    fn extend(&mut self, blocks: &Value) {
        for field in list(blocks).iter().filter_map(Value::as_object).flatten() {
            match field.0.as_str() {
                "cache_control" => self.breakpoints += 1,
                _ => field.hash(&mut self.hasher),
            }
        }
    }

    fn sign(&self, thinking: &str) -> String {
        sign((self.hasher.finish(), thinking))
    }
}

impl Api for Messages {
    fn check(&self, body: &Value, headers: &HeaderMap) -> Result<()> {
        ensure!(headers.contains_key("anthropic-version"), "anthropic-version: header is required");
        ensure!(body["max_tokens"].as_u64() > Some(0), "max_tokens: field required");
        let thinks = body.get("thinking").is_some_and(|thinking| thinking["type"] != "disabled");
        ensure!(!thinks || body["temperature"].is_null(), "temperature: not with thinking");
        let is_deepseek = text(&body["model"]).starts_with("deepseek-");
        ensure!(is_deepseek || body["thinking"]["type"] != "enabled", "thinking: use `adaptive`");
        let (mut prefix, mut calls) = (Prefix::new(body), Calls::default());
        let messages = list(&body["messages"]);
        for (index, message) in messages.iter().enumerate() {
            let role = if index % 2 == 0 { "user" } else { "assistant" };
            ensure!(message["role"] == role, "messages.{index}: roles must alternate from `user`");
            let blocks = list(&message["content"]);
            let last = blocks.last().with_context(|| format!("messages.{index}: empty content"))?;
            ensure!(last["type"] != "thinking", "messages.{index}: cannot end with thinking");
            for block in blocks {
                match (role, text(&block["type"])) {
                    ("user", "tool_result") => {
                        calls.answer(&block["tool_use_id"])?;
                        list(&block["content"]).iter().try_for_each(check_part)?;
                    }
                    ("user", _) => calls.all_answered().and_then(|()| check_part(block))?,
                    (_, "tool_use") => {
                        check_call(block)?;
                        calls.ask(&block["id"])?;
                        let has_thought = blocks[0]["type"] == "thinking";
                        ensure!(!(is_deepseek && thinks) || has_thought, "thinking must come back");
                    }
                    (_, "thinking") => ensure!(
                        is_deepseek || block["signature"] == prefix.sign(text(&block["thinking"])),
                        "messages.{index}: invalid `signature` in `thinking` block"
                    ),
                    (_, "redacted_thinking") => {}
                    _ => check_part(block)?,
                }
            }
            if role == "user" {
                calls.all_answered()?;
            }
            prefix.extend(&message["content"]);
        }
        ensure!(prefix.breakpoints <= 4, "at most 4 blocks may have cache_control");
        ensure!(messages.len() % 2 == 1, "the conversation must end with a user message");
        Ok(())
    }

    fn check_fit(&self, _: &Value, prompt: u64, window: u64) -> Result<()> {
        ensure!(prompt <= window, "prompt is too long: {prompt} tokens > {window} maximum");
        Ok(())
    }

    fn events(&self, exchange: &Exchange, reply: &Reply) -> (Vec<Value>, Vec<Value>) {
        let usage = json!({
            "input_tokens": exchange.prompt_tokens - exchange.cached_tokens,
            "cache_read_input_tokens": exchange.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": 1,
        });
        let message = json!({
            "id": format!("msg_{}", exchange.number),
            "type": "message",
            "role": "assistant",
            "model": exchange.body["model"],
            "content": [],
            "usage": usage,
        });
        let mut events =
            vec![json!({"type": "message_start", "message": message}), json!({"type": "ping"})];
        for (index, (start, deltas)) in blocks(exchange, reply).into_iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            let event =
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
            events.extend(deltas.into_iter().map(event));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let stop_reason = match reply.calls.is_empty() {
            _ if reply.truncated => "max_tokens",
            true => "end_turn",
            false => "tool_use",
        };
        let last = json!({
            "type": "message_delta",
            "delta": {"stop_reason": stop_reason, "stop_sequence": null},
            "usage": {"output_tokens": OUTPUT_TOKENS},
        });
        (events, vec![last, json!({"type": "message_stop"})])
    }

    fn error(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            401 => "authentication_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }
}

fn check_part(block: &Value) -> Result<()> {
    match text(&block["type"]) {
        "text" => ensure!(!text(&block["text"]).trim().is_empty(), "text must not be blank"),
        "image" => ensure!(text(&block["source"]["data"]).len() <= 5 << 20, "image exceeds 5 MB"),
        other => bail!("a `{other}` block cannot stand here"),
    }
    Ok(())
}

fn check_call(call: &Value) -> Result<()> {
    let (id, name) = (text(&call["id"]), text(&call["name"]));
    ensure!(is_identifier(id) && !name.is_empty(), "tool_use: bad id `{id}` or name `{name}`");
    ensure!(call["input"].is_object(), "tool_use.input must be an object");
    Ok(())
}

/// Each block's start and deltas.
fn blocks(exchange: &Exchange, reply: &Reply) -> Vec<(Value, Vec<Value>)> {
    let mut blocks = Vec::new();
    if !reply.reasoning.is_empty() {
        let mut prefix = Prefix::new(exchange.body);
        list(&exchange.body["messages"]).iter().for_each(|each| prefix.extend(&each["content"]));
        let signature = prefix.sign(&reply.reasoning.concat());
        let deltas =
            reply.reasoning.iter().map(|text| json!({"type": "thinking_delta", "thinking": text}));
        let deltas = deltas.chain([json!({"type": "signature_delta", "signature": signature})]);
        blocks
            .push((json!({"type": "thinking", "thinking": "", "signature": ""}), deltas.collect()));
    }
    if !reply.text.is_empty() {
        let deltas = reply.text.iter().map(|text| json!({"type": "text_delta", "text": text}));
        blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
    }
    for (index, call) in reply.calls.iter().enumerate() {
        let id = exchange.call_id(index);
        let delta = |piece| json!({"type": "input_json_delta", "partial_json": piece});
        blocks.push((
            json!({"type": "tool_use", "id": id, "name": call.name, "input": {}}),
            call.pieces().into_iter().map(delta).collect(),
        ));
    }
    blocks
}
