//! Tools whose argument type yields both the schema and the parser.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_protocol::model::ToolSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Access, Call, DynTool, Output};
use crate::fail;

pub trait Tool: Send + Sync + 'static {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    const ACCESS: Access;
    /// After this long the call's `cancel` fires, and the result is `TOOL_TIMEOUT`.
    const TIMEOUT: Option<Duration> = None;
    /// The doc comments of its fields describe the parameters to the model.
    type Args: DeserializeOwned + JsonSchema + Send;

    /// An error becomes the call's result, so it should tell the model what to try next.
    fn run(
        &self,
        call: &Arc<Call>,
        args: Self::Args,
    ) -> impl Future<Output = Result<Output>> + Send;
}

/// The smallest schema that says what `T` takes: every byte is sent with every request.
pub fn parameters_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
    schema.to_value()
}

/// An optional parameter is simply not required; several providers refuse nullable types.
fn simplify(schema: &mut Schema) {
    for noise in ["format", "default", "minimum", "additionalProperties"] {
        schema.remove(noise);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(kinds @ Value::Array(_)) = schema.get_mut("type")
        && kinds[1] == "null"
    {
        *kinds = kinds[0].take();
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

pub(super) struct Typed<T> {
    tool: T,
    schema: ToolSchema,
}

impl<T: Tool> Typed<T> {
    pub(super) fn new(tool: T) -> Self {
        let (name, description) = (T::NAME.to_owned(), T::DESCRIPTION.to_owned());
        Self {
            tool,
            schema: ToolSchema { name, description, parameters: parameters_of::<T::Args>() },
        }
    }

    fn parse(arguments: &Value) -> Result<T::Args> {
        serde_path_to_error::deserialize(arguments).map_err(|error| {
            fail!(
                "INVALID_ARGS",
                "the arguments do not fit `{}`: {error}. Correct them and call it again.",
                T::NAME
            )
        })
    }
}

#[async_trait]
impl<T: Tool> DynTool for Typed<T> {
    fn schema(&self) -> &ToolSchema {
        &self.schema
    }

    fn access(&self, arguments: &Value) -> Result<Access> {
        Self::parse(arguments).map(|_| T::ACCESS)
    }

    fn timeout(&self) -> Option<Duration> {
        T::TIMEOUT
    }

    async fn run(&self, call: &Arc<Call>) -> Result<Output> {
        self.tool.run(call, Self::parse(&call.arguments)?).await
    }
}
