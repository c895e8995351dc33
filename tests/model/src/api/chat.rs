//! Chat Completions. Models named `deepseek…` follow DeepSeek's rules, and `devstral…` those of
//! Mistral's templates.

use anyhow::{Result, bail, ensure};
use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{Api, Calls, Exchange, OUTPUT_TOKENS, check_arguments, text};
use crate::Reply;
use crate::request::list;

pub(super) struct Chat;

impl Api for Chat {
    fn check(&self, body: &Value, _: &HeaderMap) -> Result<()> {
        let model = text(&body["model"]);
        let wants_reasoning =
            model.starts_with("deepseek-") && body["thinking"]["type"] != "disabled";
        let mut calls = Calls::default();
        for (index, message) in list(&body["messages"]).iter().enumerate() {
            let (role, content) = (text(&message["role"]), &message["content"]);
            ensure!(
                content.is_string() || (role == "user" && !list(content).is_empty()),
                "messages[{index}].content must be a string"
            );
            let has_image = list(content).iter().any(|part| part["type"] == "image_url");
            ensure!(!has_image || model != "deepseek-v4-pro", "{model} takes no images");
            match role {
                "tool" => calls.answer(&message["tool_call_id"])?,
                "system" if index == 0 => {}
                "user" | "assistant" => calls.all_answered()?,
                _ => bail!("messages[{index}] cannot have the role `{role}`"),
            }
            ensure!(message["tool_calls"] != json!([]), "messages[{index}].tool_calls is empty");
            for call in list(&message["tool_calls"]) {
                calls.ask(&call["id"])?;
                check_arguments(&call["function"]["arguments"])?;
                ensure!(
                    !wants_reasoning || message["reasoning_content"].is_string(),
                    "messages[{index}] lacks reasoning_content, which thinking mode needs"
                );
            }
        }
        if model.starts_with("devstral") {
            let counted = list(&body["messages"]).iter().filter(|message| {
                ["user", "assistant"].contains(&text(&message["role"]))
                    && message["tool_calls"].is_null()
            });
            let mut turns = counted.zip(["user", "assistant"].iter().cycle());
            ensure!(
                turns.all(|(message, role)| message["role"] == *role),
                "conversation roles must alternate"
            );
        }
        calls.all_answered()
    }

    fn check_fit(&self, body: &Value, prompt: u64, window: u64) -> Result<()> {
        let completion = body["max_tokens"].as_u64().unwrap_or(0);
        ensure!(
            prompt + completion <= window,
            "This model's maximum context length is {window} tokens. However, you requested {} \
             tokens ({prompt} in the messages, {completion} in the completion).",
            prompt + completion
        );
        Ok(())
    }

    fn events(&self, exchange: &Exchange, reply: &Reply) -> (Vec<Value>, Vec<Value>) {
        let event = |delta: Value| {
            json!({
                "id": format!("chatcmpl-{}", exchange.number),
                "object": "chat.completion.chunk",
                "created": 1,
                "model": exchange.body["model"],
                "choices": [{"index": 0, "delta": delta, "finish_reason": null}],
            })
        };
        let opening = json!({"role": "assistant", "content": null, "reasoning_content": ""});
        let reasoning = reply.reasoning.iter().map(|text| json!({"reasoning_content": text}));
        let text = reply.text.iter().map(|text| json!({"content": text}));
        let calls = reply.calls.iter().enumerate().flat_map(|(index, call)| {
            let mut pieces = call.pieces().into_iter();
            let (id, function) =
                (exchange.call_id(index), json!({"name": call.name, "arguments": pieces.next()}));
            let start = json!({"index": index, "id": id, "type": "function", "function": function});
            let rest =
                pieces.map(move |piece| json!({"index": index, "function": {"arguments": piece}}));
            [start].into_iter().chain(rest).map(|call| json!({"tool_calls": [call]}))
        });
        let deltas = [opening].into_iter().chain(reasoning).chain(text).chain(calls);
        let mut last = event(json!({}));
        last["choices"][0]["finish_reason"] = match reply.calls.is_empty() {
            _ if reply.truncated => "length".into(),
            true => "stop".into(),
            false => "tool_calls".into(),
        };
        last["usage"] = json!({
            "prompt_tokens": exchange.prompt_tokens,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": exchange.prompt_tokens + OUTPUT_TOKENS,
            "prompt_cache_hit_tokens": exchange.cached_tokens,
        });
        (deltas.map(event).collect(), vec![last, "[DONE]".into()])
    }
}
