//! Reshapes a conversation for the chat templates, such as Mistral's and Gemma's, that refuse two
//! user messages in a row, or one straight after a tool's result.

use dsh_core::Failure;
use serde_json::{Value, json};

const WORDING: [&str; 2] = ["roles must alternate", "unexpected role 'user' after role"];
const BRIDGE: &str = "I have the results.";

pub(crate) fn asks_for_alternation(failure: &Failure) -> bool {
    let message = failure.message.to_lowercase();
    WORDING.iter().any(|words| message.contains(words))
}

pub(super) fn alternate(messages: Vec<Value>) -> Vec<Value> {
    let mut shaped = Vec::<Value>::new();
    for mut message in messages {
        match shaped.last_mut().filter(|_| message["role"] == "user") {
            Some(last) if last["role"] == "user" => {
                last["content"] = join(last["content"].take(), message["content"].take());
            }
            Some(last) if last["role"] == "tool" => {
                shaped.extend([json!({"role": "assistant", "content": BRIDGE}), message]);
            }
            _ => shaped.push(message),
        }
    }
    shaped
}

fn join(first: Value, second: Value) -> Value {
    let parts = |content| match content {
        Value::Array(parts) => parts,
        text => vec![json!({"type": "text", "text": text})],
    };
    match (first, second) {
        (Value::String(first), Value::String(second)) => (first + "\n\n" + &second).into(),
        (first, second) => parts(first).into_iter().chain(parts(second)).collect(),
    }
}
