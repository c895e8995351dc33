use std::collections::BTreeMap;
use std::num::NonZeroU64;

use dsh_core::llm::{ModelInfo, Price};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::api::{ApiName, Dialect};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct RouteConfig {
    /// The provider's name for people. By default the row's id, which is its name in `/model`.
    pub(crate) label: Option<String>,
    /// The wire format.
    pub(crate) api: ApiName,
    /// Whose variant of the wire format the endpoint takes.
    pub(crate) dialect: Dialect,
    /// The address before `/chat/completions`, `/v1/messages` or `/responses`.
    pub(crate) base_url: String,
    /// The name of the key, as a variable or for `dsh login`. Without it, no key is sent.
    pub(crate) credential: Option<String>,
    /// The route's default model.
    pub(crate) model: Option<String>,
    /// What is known of each model, by id. Other ids work too.
    pub(crate) models: BTreeMap<String, Option<ModelSpec>>,
    /// What holds for a model unless `models` or the server says otherwise.
    pub(crate) defaults: ModelSpec,
    /// Paths, relative to `baseUrl`, at which the server lists its models and their limits.
    pub(crate) model_lists: Vec<String>,
    /// A path to which `{"model": ID}` is posted first, if the lists cover only loaded models.
    pub(crate) model_loader: Option<String>,
    /// Of the routes that are ready, the lowest is the default.
    pub(crate) priority: i32,
    /// More HTTP headers for each request.
    pub(crate) headers: BTreeMap<String, String>,
    /// More fields for each request's body. `null` removes a field.
    pub(crate) extra_body: Map<String, Value>,
    /// The URL of an HTTP proxy, in place of `HTTPS_PROXY` and the like.
    pub(crate) proxy: Option<String>,
    /// How long the server may be silent. By default five minutes.
    pub(crate) idle_timeout_ms: Option<NonZeroU64>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ModelSpec {
    /// In tokens. Compaction keeps the history below it.
    pub(crate) context_window: Option<NonZeroU64>,
    /// The longest reply to ask for, in tokens.
    pub(crate) max_output_tokens: Option<NonZeroU64>,
    /// Whether the model can see images.
    pub(crate) images: Option<bool>,
    /// The choices of `/effort`, least first. `off` turns reasoning off.
    pub(crate) efforts: Option<Vec<String>>,
    /// The effort of a session that has chosen none.
    pub(crate) effort: Option<String>,
    pub(crate) price: Option<Price>,
}

/// Each fact comes from the first of `specs` that has it.
pub(super) fn model_info(id: &str, specs: &[Option<&ModelSpec>]) -> ModelInfo {
    let specs = || specs.iter().flatten();
    let efforts = specs().find_map(|spec| spec.efforts.clone()).unwrap_or_default();
    ModelInfo {
        id: id.to_owned(),
        context_window: specs().find_map(|spec| spec.context_window).map(u64::from),
        max_output_tokens: specs().find_map(|spec| spec.max_output_tokens).map(u64::from),
        images: specs().find_map(|spec| spec.images).unwrap_or(false),
        effort: specs().filter_map(|spec| spec.effort.clone()).find(|each| efforts.contains(each)),
        price: specs().find_map(|spec| spec.price),
        efforts,
    }
}
