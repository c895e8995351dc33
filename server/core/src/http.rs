//! The start of every HTTP client.

use anyhow::{Result, ensure};
use reqwest::{ClientBuilder, Url, redirect};

/// Follows no redirect, since headers and checks belong to one address.
pub fn client_for(url: &str) -> Result<ClientBuilder> {
    let url = Url::parse(url)?;
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "the address must start with http:// or https://"
    );
    #[expect(deprecated, reason = "the post-quantum provider adds a long C build to installing")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("dsh/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none());
    // Loading the system's certificates takes milliseconds, and fails where there are none.
    Ok(if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder })
}
