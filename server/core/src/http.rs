//! The start of every HTTP client.

use std::net::IpAddr;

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

/// A proxy from the environment cannot reach this machine, and must not see what is meant for it.
pub fn client_for(url: &str) -> Result<ClientBuilder> {
    let url = Url::parse(url)?;
    let is_http = matches!(url.scheme(), "http" | "https");
    ensure!(is_http, "the address must start with http:// or https://");
    let builder = builder(url.scheme() == "https");
    Ok(if is_loopback(&url) { builder.no_proxy() } else { builder })
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
