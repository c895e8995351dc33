use serde_json::Value;

/// A request body that the model received.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
pub struct ModelRequest(pub Value);

impl ModelRequest {
    /// As they were sent, in any of the formats.
    pub fn messages(&self) -> &[Value] {
        list(self.0.get("input").unwrap_or(&self.0["messages"]))
    }

    /// The text of each message with this role, oldest first. The roles are those of Chat
    /// Completions, whatever the format.
    pub fn texts(&self, role: &str) -> Vec<String> {
        let mut texts = Vec::new();
        let system = self.0.get("system").or(self.0.get("instructions"));
        texts.extend(system.map(|system| ("system", text_of(system))));
        let is_messages = ["stream_options", "input"].iter().all(|name| self.0.get(name).is_none());
        for message in self.messages() {
            let (speaker, content) = (message["role"].as_str().unwrap_or(""), &message["content"]);
            if let Some(output) = message.get("output") {
                texts.push(("tool", text_of(output)));
            } else if is_messages && content.is_array() {
                texts.extend(list(content).iter().filter_map(
                    |block| match block["type"].as_str()? {
                        "text" => Some((speaker, text_of(&block["text"]))),
                        "tool_result" => Some(("tool", text_of(&block["content"]))),
                        _ => None,
                    },
                ));
            } else {
                texts.push((speaker, text_of(content)));
            }
        }
        texts.into_iter().filter(|(speaker, _)| *speaker == role).map(|(_, text)| text).collect()
    }

    pub fn tool_results(&self) -> Vec<String> {
        self.texts("tool")
    }

    pub fn last_tool_result(&self) -> String {
        self.tool_results().pop().expect("the request has no tool result")
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let tools = list(&self.0["tools"]).iter();
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect()
    }

    /// The size of the prompt: four ASCII characters are a token, and so is any other character.
    pub fn tokens(&self) -> u64 {
        fn count(value: &Value) -> u64 {
            match value {
                Value::String(text) if text.is_ascii() => text.len().div_ceil(4) as u64,
                Value::String(text) => {
                    let ascii = text.bytes().filter(u8::is_ascii).count();
                    (ascii.div_ceil(4) + text.chars().count() - ascii) as u64
                }
                Value::Array(items) => items.iter().map(count).sum(),
                _ if value["type"].as_str().is_some_and(|kind| kind.contains("image")) => 1000,
                Value::Object(fields) => fields.values().map(count).sum(),
                _ => 0,
            }
        }
        let prompt = ["system", "instructions", "tools", "messages", "input"];
        prompt.iter().map(|field| count(&self.0[field])).sum()
    }

    /// Whether any string in the request holds `text`.
    pub fn contains(&self, text: &str) -> bool {
        fn search(value: &Value, text: &str) -> bool {
            match value {
                Value::String(string) => string.contains(text),
                Value::Array(items) => items.iter().any(|item| search(item, text)),
                Value::Object(fields) => fields.values().any(|field| search(field, text)),
                _ => false,
            }
        }
        search(&self.0, text)
    }
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Content as text, with parts of other kinds as JSON.
fn text_of(content: &Value) -> String {
    match content.get("text").unwrap_or(content) {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text_of).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    }
}
