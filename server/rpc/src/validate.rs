//! Checks a model's JSON against a schema that arrived at run time.

use anyhow::Result;
use dsh_core::fail;
use dsh_core::text::shorten;
use serde_json::Value;

const SHOWN_PROBLEMS: usize = 5;

pub(crate) struct Shape(jsonschema::Validator);

impl Shape {
    pub(crate) fn new(schema: &Value) -> Result<Self> {
        jsonschema::validator_for(schema)
            .map(Self)
            .map_err(|error| fail!("INVALID_SCHEMA", "not a valid JSON Schema: {error}"))
    }

    pub(crate) fn check(&self, value: &Value) -> Result<()> {
        let problems = self.0.iter_errors(value).take(SHOWN_PROBLEMS);
        let problems: Vec<_> = problems
            .map(|error| {
                format!("at `{}`: {}", error.instance_path(), shorten(&error.to_string(), 300))
            })
            .collect();
        match problems.is_empty() {
            true => Ok(()),
            false => Err(fail!(
                "INVALID_ARGS",
                "the arguments do not fit the schema: {}. Correct them and call it again.",
                problems.join("; ")
            )),
        }
    }
}
