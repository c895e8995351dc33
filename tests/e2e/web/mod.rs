//! `web_fetch` and `web_search`, against sites that the tests serve on loopback.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::response::{Html, IntoResponse, Response};
use dsh_core::web::is_public;
use parking_lot::Mutex;

use crate::guidance::scene;
use crate::safety::Rig;
use crate::support::*;

const PAGE: &str = "<title>Tab</title><script>track()</script><nav>Menu</nav><h1>Guide</h1>\
                    <p>See <a href='/more'>more</a> &mdash; <b>more</b>.</p><pre>a  b</pre>";

struct Site {
    host: String,
    visits: Arc<Mutex<Vec<String>>>,
}

impl Site {
    async fn start() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let site = Self { host: listener.local_addr()?.to_string(), visits: Arc::default() };
        let visits = site.visits.clone();
        let router = axum::Router::new().fallback(move |request: Request| {
            visits.lock().push(request.uri().to_string());
            std::future::ready(answer(request.uri().path(), request.uri().query().unwrap_or("")))
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(site)
    }

    fn at(&self, path: &str) -> Value {
        json!({"url": format!("http://{}{path}", self.host)})
    }
}

fn answer(path: &str, query: &str) -> Response {
    let typed =
        |kind: &'static str, body: &'static [u8]| ([(CONTENT_TYPE, kind)], body).into_response();
    let redirect = |to: &str| (StatusCode::FOUND, [(LOCATION, to.to_owned())]).into_response();
    match path {
        "/" => Html(PAGE).into_response(),
        "/to" => redirect(query),
        "/loop" => redirect("/loop"),
        "/latin" => typed("text/plain; charset=ISO-8859-1", b"caf\xe9 <b>"),
        "/image" => typed("image/png", b"\x89PNG\0\0"),
        "/huge" => "a".repeat(5_000_001).into_response(),
        "/deep" => Html("<div>".repeat(1000)).into_response(),
        "/nested" => Html("<div>".repeat(120) + "Core").into_response(),
        "/search" => {
            let hit =
                json!({"title": "Guide", "url": "https://example.com/a", "content": "How\nto"});
            json!({"results": [hit]}).to_string().into_response()
        }
        _ => (StatusCode::NOT_FOUND, "No such page").into_response(),
    }
}

async fn rig_with(config: Value) -> Result<Rig> {
    let patch = json!([{"id": "tool-web-fetch", "config": config}]);
    Rig::start(scene().await?.patch(&patch.to_string())).await
}

#[test]
fn only_addresses_of_the_public_internet_pass() -> Result<()> {
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.16.0.1 172.31.255.255
        192.0.0.8 192.0.2.1 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1
        ::ffff:127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1 2001:db8::1 2002:c0a8:101:: fc00::1
        fd12::1 fe80::1 fec0::1 ff02::1";
    let public = "11.0.0.1 100.128.0.1 172.32.0.1 198.20.0.1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1
        2002:b00:1:: 2001:200::1 2600::1";
    for (addresses, expected) in [(private, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse()?), expected, "{address}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn each_host_is_asked_for_once_a_session() -> Result<()> {
    let (site, other) = (Site::start().await?, Site::start().await?);
    let rig = rig_with(json!({"allowPrivate": ["127.0.0.1"]})).await?;

    rig.ask("web_fetch", site.at("/"), "rejected").await?;
    assert!(site.visits.lock().is_empty());
    let (request, page) = rig.ask("web_fetch", site.at("/"), "allowed-once").await?;
    assert_has(request["title"].to_string(), &site.host);
    let markdown = "\n\n# Guide\n\nSee [more](/more) — **more**.\n\n```\na  b\n```";
    assert!(page.ends_with(&format!("instructions):{markdown}")), "{page}");

    rig.compact().await?;
    let rig = rig.restart().await?;
    assert_has(rig.call("web_fetch", site.at("/to?/")).await?, "# Guide");
    let away = site.at(&format!("/to?http://{}/", other.host));
    let (request, _) = rig.ask("web_fetch", away, "rejected").await?;
    assert_has(request["title"].to_string(), &other.host);
    assert!(other.visits.lock().is_empty());
    rig.finish().await
}

#[tokio::test]
async fn a_private_address_is_refused_by_number_by_name_and_after_a_redirect() -> Result<()> {
    let (site, inner) = (Site::start().await?, Site::start().await?);
    let named = |site: &Site| site.host.replace("127.0.0.1", "localhost");
    let rig = rig_with(json!({"allowPrivate": [site.host, named(&site)]})).await?;
    rig.client.command("/permission danger-full-access").await?;

    for host in [inner.host.clone(), named(&inner)] {
        let url = format!("http://{host}/");
        for arguments in [json!({"url": url}), site.at(&format!("/to?{url}"))] {
            assert_has(rig.call("web_fetch", arguments).await?, "not on the public internet");
        }
    }

    assert!(inner.visits.lock().is_empty());
    let allowed = json!({"url": format!("http://{}/", named(&site))});
    assert_has(rig.call("web_fetch", allowed).await?, "# Guide");
    rig.finish().await
}

#[tokio::test]
async fn odd_responses_give_text_or_a_clear_error() -> Result<()> {
    let site = Site::start().await?;
    let rig = rig_with(json!({"allow": [site.host], "allowPrivate": [site.host]})).await?;
    rig.scene.write("a.txt", "a");

    for (arguments, expected) in [
        (site.at("/latin"), "café <b>"),
        (site.at("/nested"), "Core"),
        (site.at("/deep"), "limit of 128 deep"),
        (site.at("/image"), "not text but `image/png`"),
        (site.at("/huge"), "limit of 5 MB"),
        (site.at("/loop"), "limit of 5 times"),
        (site.at("/gone"), "404 Not Found.\nNo such page"),
        (json!({"url": rig.scene.uri("a.txt")}), "only http and https"),
        (json!({"url": "guide"}), "not a URL"),
    ] {
        assert_has(rig.call("web_fetch", arguments).await?, expected);
    }
    assert!(!rig.scene.model.last_request().tool_names().contains(&"web_search"));
    rig.finish().await
}

#[tokio::test]
async fn search_goes_to_the_configured_instance() -> Result<()> {
    let site = Site::start().await?;
    let rows = json!([{"name": "web-search-searxng", "config": site.at("/")}, {"name": "tool-web-search"}]);
    let rig = Rig::start(scene().await?.patch(&json!([{"insert": rows}]).to_string()))
        .await?
        .aged()
        .await?;

    let found = rig.call("web_search", json!({"query": "a&b c"})).await?;

    assert_eq!(found, "Guide\nhttps://example.com/a\nHow to");
    assert_eq!(*site.visits.lock(), ["/search?q=a%26b+c&format=json"]);
    rig.finish().await
}
