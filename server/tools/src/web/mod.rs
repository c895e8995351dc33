//! `web_fetch` and `web_search`.

mod fetch;
mod page;
mod search;

use std::time::Duration;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::tools::Call;
use reqwest::Response;

const MAX_BODY_BYTES: usize = 5_000_000;
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![fetch::WebFetch, search::WebSearchTool, search::Searxng]
}

/// Runs `work` until it ends, the call is cancelled, or time is up. A tool's own time limit would
/// also count the wait for an approval.
async fn bounded<T>(call: &Call, work: impl Future<Output = Result<T>>) -> Result<T> {
    match call.cancel.run_until_cancelled(tokio::time::timeout(PATIENCE, work)).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => Err(fail!("TOOL_TIMEOUT", "no answer within {} s.", PATIENCE.as_secs())),
        None => Err(fail!("ABORTED", "the turn was stopped.")),
    }
}

async fn body_of(mut response: Response) -> Result<Vec<u8>> {
    let (mut body, announced) = (Vec::new(), response.content_length().unwrap_or(0));
    while announced <= MAX_BODY_BYTES as u64 && body.len() <= MAX_BODY_BYTES {
        match response.chunk().await? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(body),
        }
    }
    Err(fail!("WEB_TOO_LARGE", "the response is over the limit of 5 MB."))
}
