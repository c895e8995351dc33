//! Reads a server's list of models. Each server has its own names for the same facts.

use std::num::NonZeroU64;

use serde_json::Value;

use super::config::ModelSpec;

/// Those of llama.cpp, vLLM, and OpenRouter and Ollama.
const WINDOW_FIELDS: [&str; 3] = ["/meta/n_ctx", "/max_model_len", "/context_length"];

pub(super) fn models(listing: &Value) -> impl Iterator<Item = (String, ModelSpec)> {
    let entries = listing["data"].as_array().or(listing["models"].as_array());
    entries.into_iter().flatten().filter_map(|entry| {
        let id = entry["id"].as_str().or(entry["name"].as_str())?;
        let window = WINDOW_FIELDS.iter().find_map(|field| entry.pointer(field)?.as_u64());
        let inputs = entry["architecture"]["input_modalities"].as_array();
        let spec = ModelSpec {
            context_window: window.and_then(NonZeroU64::new),
            images: inputs.map(|inputs| inputs.iter().any(|input| input == "image")),
            ..ModelSpec::default()
        };
        Some((id.to_owned(), spec))
    })
}
