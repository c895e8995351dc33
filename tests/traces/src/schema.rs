//! Looks up the part of the published schema that a message must fit.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../protocol/schema.json")).expect("the schema is JSON")
});
static VALIDATORS: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> = LazyLock::new(Mutex::default);

/// What is wrong with the `params` or `result` of a message. LSP's own parts have no schema here.
pub(crate) fn violations(method: &str, part: &str, value: &Value) -> Vec<String> {
    let problem = |(shape, value): (&Value, &Value)| {
        let error = validator(shape).validate(value).err();
        error.map(|error| format!("{method} {part} at `{}`: {error}", error.instance_path()))
    };
    if !method.starts_with("dsh/") {
        let ours =
            value.pointer("/capabilities/experimental/dsh").filter(|_| method == "initialize");
        return Vec::from_iter(ours.and_then(|ours| problem((&SCHEMA["capabilities"], ours))));
    }
    // A request may leave its parameters out.
    let value = if part == "params" && value.is_null() { &json!({}) } else { value };
    let mut groups = SCHEMA["methods"].as_object().into_iter().flat_map(|groups| groups.values());
    let Some(described) = groups.find_map(|group| group.get(method)) else {
        return vec![format!("{method} is not in the schema")];
    };
    let list = |field: &str| value[field].as_array().into_iter().flatten();
    let events = list("events").map(|event| {
        (&SCHEMA["events"][event["type"].as_str().unwrap_or_default()], &event["data"])
    });
    let nodes = list("nodes").chain(list("view").map(|change| &change["node"]));
    let nodes = nodes
        .map(|node| (&SCHEMA["nodes"][node["kind"].as_str().unwrap_or_default()], &node["data"]));
    let pairs = [(&described[part], value)]
        .into_iter()
        .chain(events)
        .chain(nodes)
        .filter(|(shape, _)| !shape.is_null());
    pairs.filter_map(problem).collect()
}

fn validator(shape: &Value) -> Arc<Validator> {
    let compile = || {
        Arc::new(
            jsonschema::validator_for(&json!({"allOf": [shape], "$defs": SCHEMA["$defs"]}))
                .expect("the schema is valid"),
        )
    };
    VALIDATORS.lock().entry(shape.to_string()).or_insert_with(compile).clone()
}
