//! The start of every HTTP client.

use anyhow::{Result, ensure};
use reqwest::{Client, ClientBuilder, Url, redirect};

/// Follows no redirect, since headers and checks belong to one address.
pub fn builder(uses_tls: bool) -> ClientBuilder {
    #[expect(deprecated, reason = "the post-quantum provider adds a long C build to installing")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let builder = Client::builder().user_agent(concat!("dsh/", env!("CARGO_PKG_VERSION")));
    let builder = builder.redirect(redirect::Policy::none());
    // Loading the system's certificates takes milliseconds, and fails where there are none.
    if uses_tls { builder } else { builder.tls_certs_only([]) }
}

pub fn client_for(url: &str) -> Result<ClientBuilder> {
    let url = Url::parse(url)?;
    let is_http = matches!(url.scheme(), "http" | "https");
    ensure!(is_http, "the address must start with http:// or https://");
    Ok(builder(url.scheme() == "https"))
}
