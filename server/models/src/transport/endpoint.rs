//! The connection to one server.

use std::time::Duration;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::http::is_loopback;
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, Proxy, RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use super::{MAX_EVENT_BYTES, errors};
use crate::route::RouteConfig;

const DEFAULT_IDLE_TIMEOUT_MS: u64 = 300_000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const LISTING_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Endpoint {
    provider: String,
    base_url: String,
    proxy: Option<String>,
    idle_timeout: Duration,
    /// Built at the first request, since loading certificates takes milliseconds.
    client: Mutex<Option<Client>>,
}

impl Endpoint {
    pub(crate) fn new(provider: &str, config: &RouteConfig) -> Self {
        let idle_ms = config.idle_timeout_ms.map_or(DEFAULT_IDLE_TIMEOUT_MS, u64::from);
        Self {
            provider: provider.to_owned(),
            base_url: config.base_url.clone(),
            proxy: config.proxy.clone(),
            idle_timeout: Duration::from_millis(idle_ms),
            client: Mutex::default(),
        }
    }

    /// The address without the parts that may hold a secret.
    pub(crate) fn origin(&self) -> String {
        self.base().map_or_else(|error| error.to_string(), |url| url.origin().ascii_serialization())
    }

    /// Checked per request, so that a stray variable for one route cannot stop the others.
    fn base(&self) -> Result<Url> {
        let url = Url::parse(&self.base_url).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            fail!(
                "INVALID_ENDPOINT",
                "the address must start with http:// or https://; correct `{}.baseUrl` in the \
                 settings, or the variable that sets it",
                self.provider
            )
        })
    }

    /// The proxy that a request would go through, without its password.
    fn proxy_for(&self, url: &Url) -> Option<String> {
        let matcher = match &self.proxy {
            Some(proxy) => Matcher::builder().all(proxy.as_str()).build_lossy(),
            None if is_loopback(url) => return None,
            None => Matcher::from_system(),
        };
        let proxy = matcher.intercept(&url.as_str().parse().ok()?)?.uri().to_string();
        Some(proxy.trim_end_matches('/').to_owned())
    }

    fn client(&self, url: &Url) -> Result<Client> {
        let mut client = self.client.lock();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        if let Some(proxy) = self.proxy_for(url).filter(|proxy| !proxy.starts_with("http")) {
            return Err(fail!(
                "INVALID_ENDPOINT",
                "the proxy {proxy} is not supported; name an HTTP proxy as `{}.proxy` in the \
                 settings, or put this host in NO_PROXY",
                self.provider
            ));
        }
        let proxy_has_tls = self.proxy.as_ref().is_some_and(|proxy| proxy.starts_with("https:"));
        let mut builder = dsh_core::http::builder(url.scheme() != "http" || proxy_has_tls)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(self.idle_timeout);
        builder = match &self.proxy {
            Some(proxy) => builder.proxy(Proxy::all(proxy).map_err(|_| {
                fail!("INVALID_ENDPOINT", "`{}.proxy` in the settings is not a URL", self.provider)
            })?),
            None if is_loopback(url) => builder.no_proxy(),
            None => builder,
        };
        let built = builder.build().map_err(|error| {
            let cause = errors::root_cause(&error);
            fail!(
                "TLS",
                "cannot set up TLS ({cause}); install CA certificates or set SSL_CERT_FILE"
            )
        })?;
        Ok(client.insert(built).clone())
    }

    /// A response that is a stream of events.
    pub(crate) async fn post(
        &self,
        path: &str,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response> {
        let response = self.send_json(path, headers, body).await?;
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        match kind.is_some_and(|kind| kind.contains("/json") || kind.contains("/html")) {
            true => Err(refusal(response).await),
            false => Ok(response),
        }
    }

    pub(crate) async fn get_json(&self, path: &str, headers: HeaderMap) -> Result<Value> {
        let url = join(self.base()?, path);
        let request = self.client(&url)?.get(url).headers(headers).timeout(LISTING_TIMEOUT);
        let body = read_body(&mut self.send(request).await?).await;
        Ok(serde_json::from_slice(&body).map_err(errors::malformed)?)
    }

    /// Waits for the answer, and drops it.
    pub(crate) async fn post_json(
        &self,
        path: &str,
        headers: HeaderMap,
        body: &Value,
    ) -> Result<()> {
        read_body(&mut self.send_json(path, headers, body.to_string().into()).await?).await;
        Ok(())
    }

    async fn send_json(&self, path: &str, headers: HeaderMap, body: Vec<u8>) -> Result<Response> {
        let url = join(self.base()?, path);
        let request = self.client(&url)?.post(url).header(CONTENT_TYPE, "application/json");
        self.send(request.headers(headers).body(body)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let sent = request.send().await;
        let response = sent.map_err(|error| {
            let proxy = error.url().and_then(|url| self.proxy_for(url));
            let way = proxy.map(|proxy| format!(" through the proxy {proxy}")).unwrap_or_default();
            errors::transport(&error, &(self.origin() + &way))
        })?;
        match response.status().is_success() {
            true => Ok(response),
            false => Err(refusal(response).await),
        }
    }
}

async fn refusal(mut response: Response) -> anyhow::Error {
    let body = read_body(&mut response).await;
    errors::refused(response.status(), response.headers(), &body).into()
}

/// As much as arrives, up to the limit.
async fn read_body(response: &mut Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < MAX_EVENT_BYTES
        && let Ok(Some(bytes)) = response.chunk().await
    {
        body.extend_from_slice(&bytes);
    }
    body
}

/// Keeps the query, and does not repeat a start of `path`, such as `/v1`, that `base` ends with.
fn join(mut base: Url, path: &str) -> Url {
    let stem = base.path().trim_end_matches('/');
    let path = format!("/{path}");
    let ends = path.match_indices('/').map(|(index, _)| index).chain([path.len()]);
    let shared = ends.filter(|end| stem.ends_with(&path[..*end])).max().unwrap_or(0);
    let joined = format!("{stem}{}", &path[shared..]);
    base.set_path(&joined);
    base
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_join_however_they_were_copied() {
        for (base, path, joined) in [
            ("http://h", "chat/completions", "http://h/chat/completions"),
            ("http://h/v1/", "chat/completions", "http://h/v1/chat/completions"),
            ("http://h/v1/chat/completions", "chat/completions", "http://h/v1/chat/completions"),
            ("http://h/anthropic", "v1/messages", "http://h/anthropic/v1/messages"),
            ("http://h/v1", "v1/messages", "http://h/v1/messages"),
            ("http://h/v1?version=2", "responses", "http://h/v1/responses?version=2"),
            ("http://h/v1", "../api/ps", "http://h/api/ps"),
        ] {
            assert_eq!(join(base.parse().unwrap(), path).as_str(), joined);
        }
    }
}
