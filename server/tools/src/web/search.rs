//! `web_search`, and a provider for it.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::http::client_for;
use dsh_core::text::one_line;
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_core::web::{SearchHit, WebSearch};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{body_of, bounded};

const MAX_HITS: usize = 8;

/// Lets the model search through `ctx.webSearch`.
pub(super) struct WebSearchTool;

impl Plugin for WebSearchTool {
    const NAME: &'static str = "tool-web-search";
    const NEEDS: &'static [&'static str] = &[Tools::KEY, <dyn WebSearch>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.get::<Tools>()?.register(ctx, Self)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchArgs {
    query: String,
}

impl Tool for WebSearchTool {
    const NAME: &'static str = "web_search";
    const DESCRIPTION: &'static str = "Search the web. Gives titles, URLs and snippets.";
    const ACCESS: Access = Access::Read;
    type Args = SearchArgs;

    async fn run(&self, call: &Arc<Call>, SearchArgs { query }: SearchArgs) -> Result<Output> {
        if query.trim().is_empty() {
            return Err(fail!("INVALID_ARGS", "the query is empty."));
        }
        let provider = call.agent.ctx.require::<dyn WebSearch>()?;
        let hits = bounded(call, provider.search(&query)).await?;
        let entry = |SearchHit { title, url, snippet }: &SearchHit| {
            format!("{}\n{}\n{}", one_line(title, 200), one_line(url, 2000), one_line(snippet, 500))
        };
        let text = hits.iter().take(MAX_HITS).map(entry).reduce(|all, one| all + "\n\n" + &one);
        Ok(Output::text(text.unwrap_or_else(|| "Nothing was found. Try other words.".to_owned())))
    }
}

/// Searches through the JSON API of a SearXNG instance.
pub(super) struct Searxng {
    endpoint: Url,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SearxngConfig {
    /// The instance's address, such as `http://localhost:8888`.
    url: String,
}

impl Plugin for Searxng {
    const NAME: &'static str = "web-search-searxng";
    const PROVIDES: &'static [&'static str] = &[<dyn WebSearch>::KEY];
    type Config = SearxngConfig;

    async fn apply(ctx: &Context, config: SearxngConfig) -> Result<()> {
        let base = config.url.trim_end_matches('/').trim_end_matches("/search");
        let endpoint = Url::parse(&format!("{base}/search")).ok();
        let endpoint = endpoint.filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.context("`url` must start with http:// or https://")?;
        Ok(ctx.provide::<dyn WebSearch>(Arc::new(Self { endpoint }))?)
    }
}

#[async_trait]
impl WebSearch for Searxng {
    async fn search(&self, query: &str) -> Result<Vec<SearchHit>> {
        const ADVICE: &str =
            "the user should check its `url`, and that `search.formats` has `json`";
        let mut url = self.endpoint.clone();
        url.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
        let request = client_for(url.as_str())?.build()?.get(url);
        let response = request.send().await.map_err(reqwest::Error::without_url);
        let response = response.context("cannot reach SearXNG")?;
        ensure!(response.status().is_success(), "SearXNG answered {}; {ADVICE}", response.status());
        let answer: Value = serde_json::from_slice(&body_of(response).await?).unwrap_or_default();
        let results = answer["results"].as_array();
        let results =
            results.with_context(|| format!("SearXNG sent no list of results; {ADVICE}"))?;
        let hit = |result: &Value| {
            let text = |field: &str| result[field].as_str().unwrap_or_default().to_owned();
            SearchHit { title: text("title"), url: text("url"), snippet: text("content") }
        };
        Ok(results.iter().map(hit).filter(|hit| !hit.url.is_empty()).collect())
    }
}
