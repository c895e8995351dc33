//! OpenAI's Responses, with nothing stored. An item that followed reasoning has an id that ends
//! with that of the reasoning, and neither is taken back without the other.

use anyhow::{Result, bail, ensure};
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{Api, Calls, Exchange, OUTPUT_TOKENS, check_arguments, is_identifier, sign, text};
use crate::Reply;
use crate::request::list;

pub(super) struct Responses;

impl Api for Responses {
    fn check(&self, body: &Value, _: &HeaderMap) -> Result<()> {
        ensure!(body["store"] == false, "this organization cannot store responses");
        ensure!(body["previous_response_id"].is_null(), "no previous response is stored");
        let limit = body["max_output_tokens"].as_u64();
        ensure!(limit.is_none_or(|limit| limit >= 16), "max_output_tokens must be at least 16");
        let (items, mut calls, mut reasoning) = (list(&body["input"]), Calls::default(), "");
        for (index, item) in items.iter().enumerate() {
            let id = text(&item["id"]);
            match item["type"].as_str().unwrap_or("message") {
                "reasoning" => {
                    let is_ours = item["encrypted_content"] == sign((&body["model"], id));
                    ensure!(is_ours, "the encrypted content of {id} could not be verified");
                    let next = items.get(index + 1).map_or("", |next| text(&next["id"]));
                    ensure!(next.ends_with(id), "{id} came without its required following item");
                    reasoning = id;
                }
                "function_call" => {
                    let names = [&item["call_id"], &item["name"]];
                    ensure!(names.map(text).map(is_identifier) == [true; 2], "bad {names:?}");
                    calls.ask(&item["call_id"])?;
                    check_arguments(&item["arguments"])?;
                }
                "function_call_output" => calls.answer(&item["call_id"])?,
                "message" if item["content"].is_null() => bail!("input[{index}].content is null"),
                "message" if item["role"] == "user" => calls.all_answered()?,
                "message" => {}
                other => bail!("input[{index}] has the unknown type `{other}`"),
            }
            let needed = id.find("rs_").map(|start| &id[start..]);
            ensure!(
                needed.is_none_or(|it| it == reasoning),
                "{id} came without its reasoning item"
            );
        }
        calls.all_answered()
    }

    fn check_fit(&self, _: &Value, prompt: u64, window: u64) -> Result<()> {
        ensure!(prompt <= window, "Your input exceeds the context window of this model.");
        Ok(())
    }

    fn events(&self, exchange: &Exchange, reply: &Reply) -> (Vec<Value>, Vec<Value>) {
        let mut response = json!({
            "id": format!("resp_{}", exchange.number),
            "object": "response",
            "created_at": 1,
            "model": exchange.body["model"],
            "status": "in_progress",
            "output": [],
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
        });
        let mut events = vec![json!({"type": "response.created", "response": response})];
        let items = items(exchange, reply);
        for (index, Item { start, deltas, whole }) in items.iter().enumerate() {
            let first = events.len();
            events.push(json!({"type": "response.output_item.added", "item": start}));
            events.extend(deltas.iter().cloned());
            events[first + 1..].iter_mut().for_each(|delta| delta["item_id"] = whole["id"].clone());
            events.push(json!({"type": "response.output_item.done", "item": whole}));
            events[first..].iter_mut().for_each(|event| event["output_index"] = index.into());
        }
        let status = if reply.truncated { "incomplete" } else { "completed" };
        response["status"] = status.into();
        response["incomplete_details"] =
            reply.truncated.then(|| json!({"reason": "max_output_tokens"})).into();
        response["output"] = items.into_iter().map(|item| item.whole).collect();
        response["usage"] = json!({
            "input_tokens": exchange.prompt_tokens,
            "input_tokens_details": {"cached_tokens": exchange.cached_tokens, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": exchange.prompt_tokens + OUTPUT_TOKENS,
        });
        events.push(json!({"type": format!("response.{status}"), "response": response}));
        events
            .iter_mut()
            .zip(0..)
            .for_each(|(event, number)| event["sequence_number"] = number.into());
        let end = events.split_off(events.len() - 1);
        (events, end)
    }

    fn error_event(&self, message: &str) -> Value {
        json!({"type": "error", "code": "server_error", "message": message, "sequence_number": 0})
    }
}

struct Item {
    start: Value,
    deltas: Vec<Value>,
    whole: Value,
}

impl Item {
    /// `whole` starts out with `field` as `empty`.
    fn new(whole: Value, field: &str, empty: Value, deltas: impl Iterator<Item = Value>) -> Self {
        let mut start = whole.clone();
        start[field] = empty;
        Self { start, deltas: deltas.collect(), whole }
    }
}

fn items(exchange: &Exchange, reply: &Reply) -> Vec<Item> {
    let (mut items, mut suffix) = (Vec::new(), exchange.number.to_string());
    if !reply.reasoning.is_empty() {
        suffix = format!("rs_{suffix}");
        let whole = json!({
            "type": "reasoning",
            "id": suffix,
            "summary": [{"type": "summary_text", "text": reply.reasoning.concat()}],
            "encrypted_content": sign((&exchange.body["model"], &suffix)),
        });
        let deltas = reply.reasoning.iter().map(|delta| {
            json!({"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": delta})
        });
        items.push(Item::new(whole, "summary", json!([]), deltas));
    }
    if !reply.text.is_empty() {
        let part = |text: String| json!({"type": "output_text", "text": text, "annotations": []});
        let whole = json!({
            "type": "message",
            "id": format!("msg_{suffix}"),
            "role": "assistant",
            "status": "completed",
            "phase": if reply.calls.is_empty() { "final_answer" } else { "commentary" },
            "content": [part(reply.text.concat())],
        });
        let opening = json!({"type": "response.content_part.added", "content_index": 0, "part": part(String::new())});
        let deltas = reply.text.iter().map(|delta| {
            json!({"type": "response.output_text.delta", "content_index": 0, "delta": delta, "logprobs": []})
        });
        items.push(Item::new(whole, "content", json!([]), [opening].into_iter().chain(deltas)));
    }
    for (index, call) in reply.calls.iter().enumerate() {
        let whole = json!({
            "type": "function_call",
            "id": format!("fc_{index}_{suffix}"),
            "call_id": exchange.call_id(index),
            "name": call.name,
            "arguments": call.pieces().concat(),
        });
        let delta =
            |delta| json!({"type": "response.function_call_arguments.delta", "delta": delta});
        items.push(Item::new(whole, "arguments", "".into(), call.pieces().into_iter().map(delta)));
    }
    items
}
