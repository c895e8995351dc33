//! Server-sent events and the three decoders, behind a server that plays any bytes in any pieces.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use dsh_core::llm::{Llm, ModelAdapter, ReplyBuilder};
use dsh_core::session::{Session, plugin_message};
use dsh_protocol::Failure;
use dsh_protocol::events::{AssistantMessage, SessionHeader, SurfaceOp, UserMessage};
use dsh_protocol::message::Block;
use dsh_protocol::model::{Chunk, ModelConfig, RequestHeader, ToolSchema};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Mutator, cases};
use crate::support::*;

/// With no pieces to play, it passes the request to the scripted model and records the reply.
#[derive(Default)]
struct Tape {
    pieces: Option<Vec<Vec<u8>>>,
    recorded: Vec<u8>,
}

async fn play(tape: Arc<Mutex<Tape>>, model: String, request: Request) -> Result<Body> {
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await?;
    serde_json::from_slice::<Value>(&body)?;
    if let Some(pieces) = tape.lock().pieces.take() {
        let pieces = pieces.into_iter().map(|piece| Ok::<_, Infallible>(Bytes::from(piece)));
        return Ok(Body::from_stream(stream::iter(pieces)));
    }
    let client = dsh_core::http::client_for(&model)?.build()?;
    let passed = client.post(model + head.uri.path()).headers(head.headers).body(body);
    let reply = passed.send().await?.error_for_status()?.bytes().await?;
    tape.lock().recorded = reply.to_vec();
    Ok(reply.into())
}

struct Player {
    tape: Arc<Mutex<Tape>>,
    adapter: Arc<dyn ModelAdapter>,
    session: Session,
}

/// The blocks of a reply, without the ids that dsh may have made up.
type Heard = Result<Vec<Block>, Failure>;

impl Player {
    fn start_over(&mut self, header: &SessionHeader) -> Result<()> {
        self.session = Session::new(header.clone(), Vec::new())?;
        let prompt = UserMessage(plugin_message("test", "Go"));
        self.session.append_to_history(&prompt, SurfaceOp::Append).map(drop)
    }

    /// The reply joins the history, so that the next request has to encode it.
    async fn hear(&self, pieces: Option<Vec<Vec<u8>>>) -> Result<Heard> {
        self.tape.lock().pieces = pieces;
        let config =
            ModelConfig { provider: "fuzzed".into(), model: "m".into(), ..Default::default() };
        let mut builder = ReplyBuilder::new(&config);
        let parameters = json!({"type": "object"});
        let tools =
            vec![ToolSchema { name: "read".into(), description: "Read".into(), parameters }];
        let request =
            self.session.request(RequestHeader { config, tools, ..Default::default() }, 1, 1)?;
        let chunks: Vec<_> = self.adapter.stream(request).collect().await;
        assert!(self.tape.lock().pieces.is_none(), "the request did not arrive whole: {chunks:?}");
        let finish = chunks.iter().position(|chunk| matches!(chunk, Chunk::Finish { .. }));
        assert_eq!(finish, Some(chunks.len() - 1), "one finish ends a stream");
        chunks.into_iter().for_each(|chunk| builder.push(chunk));
        let reply = match builder.finish() {
            Ok(reply) => reply,
            Err(failure) => return Ok(Err(failure)),
        };
        let (mut blocks, message, usage) =
            (reply.message.content.clone(), reply.message, reply.usage);
        let logged = AssistantMessage { turn: 1, step: 1, message, usage, interrupted: false };
        self.session.append_to_history(&logged, SurfaceOp::Append)?;
        for block in &mut blocks {
            if let Block::ToolCall(call) = block {
                call.id.clear();
            }
        }
        Ok(Ok(blocks))
    }
}

/// The same events, as another server might spell them.
fn respelled(mutator: &mut Mutator, stream: &[u8]) -> Result<Vec<u8>> {
    let mut text = str::from_utf8(stream)?.to_owned();
    let end = mutator.pick(&["\r\n", "\r"]);
    for (old, new) in [("\ndata: ", "\ndata:"), ("\n\n", "\n\n: ping\n\nid: 1\n"), ("\n", end)] {
        if mutator.bool() {
            text = text.replace(old, new);
        }
    }
    Ok([mutator.pick(&["", "\u{feff}"]), &text].concat().into())
}

async fn fuzz(api: &str) -> Result<()> {
    let (scene, tape) = (Scene::new([]).await?, Arc::<Mutex<Tape>>::default());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let base_url = format!("http://{}", listener.local_addr()?);
    let (played, model) = (tape.clone(), scene.model.url.clone());
    let router = axum::Router::new().fallback(move |request| {
        let played = play(played.clone(), model.clone(), request);
        async { played.await.expect("the request is valid") }
    });
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |socket| _ = socket.set_nodelay(true));
    tokio::spawn(axum::serve(listener, router).into_future());
    let config =
        json!({"baseUrl": base_url, "api": api, "credential": "SCRIPTED_KEY", "model": "m"});
    let row = json!({"insert": [{"id": "fuzzed", "name": "llm-route", "config": config}]});
    let (app, agent) = scene.boot(&format!("- {row}"), Vec::new()).await?;
    let adapter = app.ctx.require::<Llm>()?.adapter(&app.ctx, "fuzzed")?;
    let header = &agent.session.header;
    let mut player = Player { tape, adapter, session: Session::new(header.clone(), Vec::new())? };

    for mut mutator in cases(40) {
        player.start_over(header)?;
        let [thought, text, path] = [(); 3].map(|()| format!("a{}", mutator.words(8)));
        let mut reply = says(&text).after_thinking(&thought);
        for _ in 0..mutator.usize(..3) {
            reply = reply.and_calls("read", json!({"file_path": path}));
        }
        let arguments: Vec<_> = reply.calls.iter().map(|call| call.arguments.to_string()).collect();
        scene.model.script([reply]);
        let whole = player.hear(None).await?;
        let texts = whole.clone()?.into_iter().filter_map(|block| match block {
            Block::Text { text } | Block::Reasoning { text } => Some(text),
            Block::ToolCall(call) => Some(call.arguments),
            _ => None,
        });
        assert_eq!(texts.collect::<Vec<_>>(), [vec![thought, text], arguments].concat());
        let stream = player.tape.lock().recorded.clone();

        let other = respelled(&mut mutator, &stream)?;
        assert_eq!(player.hear(Some(mutator.split(&other))).await?, whole);

        let cut = stream[..mutator.usize(..stream.len())].to_vec();
        let heard = player.hear(Some(mutator.split(&cut))).await?;
        assert!(heard == whole || heard.is_err_and(|failure| failure.code == "STREAM_CLOSED"));

        for _ in 0..4 {
            let damaged = mutator.damage(&stream);
            let heard = player.hear(Some(mutator.split(&damaged))).await?;
            assert!(heard.as_ref().err().is_none_or(|failure| failure.message.len() > 10));
            assert_eq!(player.hear(Some(vec![damaged])).await?, heard);
        }
    }
    app.stop().await;
    Ok(())
}

#[tokio::test]
async fn chat() -> Result<()> {
    fuzz("chat").await
}

#[tokio::test]
async fn messages() -> Result<()> {
    fuzz("messages").await
}

#[tokio::test]
async fn responses() -> Result<()> {
    fuzz("responses").await
}
