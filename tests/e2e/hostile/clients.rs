//! Clients that flood, stop reading and vanish, on stdio and on a WebSocket.

use std::collections::HashSet;
use std::pin::Pin;
use std::process::Stdio;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Sink, SinkExt, StreamExt, sink};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tokio_tungstenite::tungstenite::Message;

use super::*;

/// The server idles far below this, and the floods ask for several times as much.
const MOST_MEMORY_MIB: usize = 300;

/// Sends and reads only when it is told to.
struct RawClient {
    outgoing: Pin<Box<dyn Sink<String, Error = anyhow::Error>>>,
    incoming: BoxStream<'static, String>,
}

impl RawClient {
    async fn on_stdio(scene: &Scene) -> Result<(Child, Self)> {
        let mut server =
            capped(scene).args(["--framing", "lines"]).stdin(Stdio::piped()).spawn()?;
        let stdin = server.stdin.take().context("no stdin")?;
        let lines = BufReader::new(server.stdout.take().context("no stdout")?).lines();
        let outgoing = Box::pin(sink::unfold(stdin, async |mut stdin, line: String| {
            stdin.write_all((line + "\n").as_bytes()).await?;
            Ok(stdin)
        }));
        let incoming = stream::unfold(lines, |mut lines| async move {
            Some((lines.next_line().await.ok()??, lines))
        });
        Ok((server, Self { outgoing, incoming: incoming.boxed() }.initialized().await?))
    }

    async fn on_socket(address: &str) -> Result<Self> {
        let (host, token) = address.split_once("/#").context("no token")?;
        let socket = tokio::net::TcpStream::connect(host).await?;
        let url = format!("ws://{host}/rpc?{token}");
        let (outgoing, incoming) = tokio_tungstenite::client_async(url, socket).await?.0.split();
        let outgoing = Box::pin(outgoing.with(async |text: String| Ok(Message::text(text))));
        let incoming =
            incoming.filter_map(|message| async { Some(message.ok()?.to_text().ok()?.to_owned()) });
        Self { outgoing, incoming: incoming.boxed() }.initialized().await
    }

    async fn initialized(mut self) -> Result<Self> {
        self.call("initialize", json!({"capabilities": {}})).await?;
        Ok(self)
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let request = json!({"id": "call", "method": method, "params": params});
        self.outgoing.send(request.to_string()).await?;
        loop {
            let mut answer = self.next().await?;
            if answer["id"] == "call" {
                anyhow::ensure!(answer["error"].is_null(), "{answer}");
                return Ok(answer["result"].take());
            }
        }
    }

    async fn next(&mut self) -> Result<Value> {
        let text = tokio::time::timeout(Duration::from_secs(60), self.incoming.next()).await?;
        Ok(serde_json::from_str(&text.context("the server hung up")?)?)
    }

    /// Sends `count` requests, or fewer if the server stops taking them. Returns how many went out.
    async fn flood(&mut self, method: &str, params: Value, count: usize) -> Result<usize> {
        for id in 0..count {
            let request = json!({"id": id, "method": method, "params": params}).to_string();
            // Giving up early on a busy machine only makes the flood smaller.
            let sent = tokio::time::timeout(Duration::from_secs(1), self.outgoing.send(request));
            match sent.await {
                Ok(sent) => sent?,
                Err(_) => return Ok(id),
            }
        }
        Ok(count)
    }
}

async fn web_server(scene: &Scene) -> Result<(Child, String)> {
    let mut server = capped(scene).args(["--profile", "web", "--no-open"]).spawn()?;
    let mut lines = BufReader::new(server.stdout.as_mut().context("no stdout")?).lines();
    let line = lines.next_line().await?.context("no address")?;
    let address = line.split_once("http://").context("no address")?.1.to_owned();
    Ok((server, address))
}

fn assert_small(server: &Child) -> Result<()> {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", server.id().context("no id")?))?;
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    let peak = peak.context("the server has died")?.parse::<usize>()? >> 10;
    assert!(peak < MOST_MEMORY_MIB, "the server took {peak} MiB");
    Ok(())
}

/// Each request is echoed in its refusal, so unread answers pile up as fast as requests.
async fn a_flood_waits_and_loses_nothing(server: &Child, mut client: RawClient) -> Result<()> {
    let sent = client.flood(&"x".repeat(MIB), json!({}), 1000).await?;
    assert!(sent < 1000, "the server took all of the flood");

    let mut answered = HashSet::new();
    while answered.len() < sent {
        assert!(answered.insert(client.next().await?["id"].as_u64()));
    }
    assert_small(server)
}

#[tokio::test]
async fn a_flood_on_stdio_waits_and_loses_nothing() -> Result<()> {
    let scene = untraced([]).await?;
    let (server, client) = RawClient::on_stdio(&scene).await?;
    a_flood_waits_and_loses_nothing(&server, client).await
}

#[tokio::test]
async fn a_flood_on_a_socket_waits_and_loses_nothing() -> Result<()> {
    let scene = untraced([]).await?;
    let (server, address) = web_server(&scene).await?;
    a_flood_waits_and_loses_nothing(&server, RawClient::on_socket(&address).await?).await
}

#[tokio::test]
async fn small_requests_for_large_answers_wait_too_and_end_with_their_client() -> Result<()> {
    let scene = untraced([says(&"word ".repeat(100_000))]).await?;
    let stderr = scene.dsh(&["Talk"]).await?.stderr;
    let id = stderr.split_whitespace().nth(1).context("no session id")?;
    let (mut server, mut client) = RawClient::on_stdio(&scene).await?;

    client.flood("dsh/session/events", json!({"sessionId": id}), 20_000).await?;
    assert_small(&server)?;

    drop(client);
    assert!(server.wait().await?.success());
    Ok(())
}

#[tokio::test]
async fn a_tab_that_stalls_and_vanishes_holds_up_neither_the_turn_nor_another_tab() -> Result<()> {
    let scene = untraced([says("Whole.").held("reply")]).await?;
    let (_server, address) = web_server(&scene).await?;
    let mut stalled = RawClient::on_socket(&address).await?;
    let id = stalled.call("dsh/session/new", json!({})).await?["sessionId"].take();
    stalled.call("dsh/agent/send", json!({"sessionId": id, "content": "Go"})).await?;
    stalled.flood(&"x".repeat(MIB), json!({}), 1000).await?;

    let mut other = RawClient::on_socket(&address).await?;
    other.call("dsh/session/open", json!({"sessionId": id})).await?;
    scene.model.release("reply");
    while !other.next().await?.to_string().contains("turn/end") {}

    drop(stalled);
    scene.model.script([says("Again.")]);
    let ran = other.call("dsh/agent/run", json!({"sessionId": id, "content": "More"})).await?;
    assert_eq!(ran["text"], "Again.");
    Ok(())
}

#[tokio::test]
async fn a_socket_message_over_64_mib_ends_only_its_connection() -> Result<()> {
    let scene = untraced([]).await?;
    let (server, address) = web_server(&scene).await?;
    let mut client = RawClient::on_socket(&address).await?;

    // The server refuses at the header, and may hang up before the rest is sent.
    let (_, refusal) =
        tokio::join!(client.outgoing.send(" ".repeat(64 * MIB + 1)), client.incoming.next());

    assert!(refusal.is_none_or(|refusal| refusal.contains("limit of 64 MiB")));
    RawClient::on_socket(&address).await?;
    assert_small(&server)
}

#[tokio::test]
async fn a_session_that_is_closed_as_its_turn_ends_opens_again_at_once() -> Result<()> {
    let scene = untraced(std::iter::repeat_n(says("Fine."), 20)).await?;
    let client = scene.start().await?;
    for _ in 0..20 {
        client.run("Go").await?;
        client.call("dsh/session/close", json!({})).await?;
        client.call("dsh/session/open", json!({})).await?;
    }
    client.shutdown().await
}
