//! `ctx.webSearch`, and which addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::Service;

#[derive(Clone, Debug)]
pub struct SearchHit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

#[async_trait]
pub trait WebSearch: Send + Sync + 'static {
    /// Best first. Dropping the future stops the search.
    async fn search(&self, query: &str) -> Result<Vec<SearchHit>>;
}

impl Service for dyn WebSearch {
    const KEY: &'static str = "webSearch";
}

/// False for this machine, private networks, and every range that is set aside for something.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_set_aside = matches!(
        address.octets(),
        [0 | 224..=255, ..] // "This network", multicast, reserved and broadcast.
            | [100, 64..=127, ..] // Carrier-grade NAT, and overlay networks.
            | [192, 0, 0, _] // Protocol assignments.
            | [198, 18..=19, ..] // Benchmarking.
            | [168, 63, 129, 16] // Azure's host services.
    );
    !(is_set_aside
        || address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let carries_public =
        |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside them.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            carries_public(high, low)
        }
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, ..] => false,
        [first, ..] => (0x2000..=0x3fff).contains(&first),
    }
}
