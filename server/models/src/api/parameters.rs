//! Anthropic and OpenAI refuse a whole request if one tool's schema has alternatives at its root.

use std::borrow::Cow;

use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const MOVED: &str = "rootBranches";
/// References may form a cycle.
const MAX_BRANCHES: usize = 256;

/// One object that has the properties of all branches. It allows more than `schema` does, and
/// leaves the rest of the checking to the tool.
pub(super) fn as_one_object(schema: &Value) -> Cow<'_, Value> {
    let has_branches = |root: &&Map<_, _>| COMBINATORS.iter().any(|key| root.contains_key(*key));
    let Some(mut root) = schema.as_object().filter(has_branches).cloned() else {
        return Cow::Borrowed(schema);
    };
    let (mut properties, mut required) = (Map::new(), Vec::new());
    let mut branches = std::collections::VecDeque::from([(schema, true)]);
    for _ in 0..MAX_BRANCHES {
        let Some((branch, always_applies)) = branches.pop_front() else { break };
        let target = branch["$ref"].as_str().and_then(|uri| schema.pointer(uri.strip_prefix('#')?));
        branches.extend(target.map(|target| (target, always_applies)));
        for key in COMBINATORS {
            branches.extend(items(&branch[key]).map(|it| (it, always_applies && key == "allOf")));
        }
        for (name, shape) in branch["properties"].as_object().into_iter().flatten() {
            allow(properties.entry(name).or_insert_with(|| shape.clone()), shape);
        }
        for name in items(&branch["required"]).filter(|_| always_applies) {
            required.extend((!required.contains(name)).then(|| name.clone()));
        }
    }
    let moved = COMBINATORS.iter().filter_map(|key| root.shift_remove_entry(*key));
    let mut moved = Value::from_iter(moved.collect::<Vec<_>>());
    root.insert("properties".to_owned(), properties.into());
    root.insert("required".to_owned(), required.into());
    let mut root = Value::from(root);
    if redirect(&mut root) && (root["$defs"].is_object() || root["$defs"].is_null()) {
        redirect(&mut moved);
        root["$defs"][MOVED] = moved;
    }
    Cow::Owned(root)
}

/// Points references into the branches at their new place, and tells whether there were any.
fn redirect(schema: &mut Value) -> bool {
    if let Some(Value::String(uri)) = schema.get_mut("$ref")
        && COMBINATORS.iter().any(|key| uri.starts_with(&format!("#/{key}/")))
    {
        uri.insert_str(1, &format!("/$defs/{MOVED}"));
        return true;
    }
    let inner: Vec<_> = match schema {
        Value::Array(items) => items.iter_mut().map(redirect).collect(),
        Value::Object(fields) => fields.values_mut().map(redirect).collect(),
        _ => Vec::new(),
    };
    inner.contains(&true)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Widens `known` so that it also takes what `shape` does.
fn allow(known: &mut Value, shape: &Value) {
    if known == shape || items(&known["anyOf"]).any(|other| other == shape) {
        return;
    }
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(shapes) => shapes.push(shape.clone()),
        None => *known = json!({"anyOf": [known.take(), shape]}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_into_a_branch_still_resolves() {
        let again = json!({"properties": {"to": {"$ref": "#/anyOf/0/properties/from"}}});
        let schema = json!({"anyOf": [{"properties": {"from": {"type": "string"}}}, again]});

        let flat = as_one_object(&schema);

        let uri = flat["properties"]["to"]["$ref"].as_str().unwrap();
        assert_eq!(flat.pointer(&uri[1..]), Some(&json!({"type": "string"})));
    }

    #[test]
    fn branches_become_one_object() {
        let page = json!({"properties": {"kind": {"const": "page"}, "id": {}}, "required": ["id"]});
        let schema = json!({
            "type": "object",
            "$defs": {"page": page},
            "allOf": [{"properties": {"token": {}}, "required": ["token"]}],
            "oneOf": [{"$ref": "#/$defs/page"}, {"properties": {"kind": {"const": "all"}}}, {"$ref": "#"}],
        });

        let flat = as_one_object(&schema);

        let kind = json!({"anyOf": [{"const": "all"}, {"const": "page"}]});
        assert_eq!(flat["properties"], json!({"token": {}, "kind": kind, "id": {}}));
        assert_eq!(flat["required"], json!(["token"]));
        assert!(COMBINATORS.iter().all(|key| flat.get(key).is_none()));
    }
}
