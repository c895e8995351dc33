use serde_json::Value;

/// A request body that the model received.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(transparent)]
pub struct ModelRequest(pub Value);

impl ModelRequest {
    pub fn messages(&self) -> &[Value] {
        self.0["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The text of each message with this role, oldest first.
    pub fn texts(&self, role: &str) -> Vec<String> {
        let text = |message: &Value| {
            message["content"]
                .as_str()
                .map_or_else(|| message["content"].to_string(), str::to_owned)
        };
        self.messages().iter().filter(|message| message["role"] == role).map(text).collect()
    }

    pub fn tool_results(&self) -> Vec<String> {
        self.texts("tool")
    }

    pub fn last_tool_result(&self) -> String {
        self.tool_results().pop().expect("the request has no tool result")
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.0["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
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
