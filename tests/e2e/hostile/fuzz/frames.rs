//! Frames and JSON-RPC messages, through the connection loop.

use std::future::ready;
use std::io::Cursor;

use dsh_wire::{Connection, Framing, Handler, Reply, RpcError};
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Mutator, cases};
use crate::hostile::framed;
use crate::support::{Result, Value, assert_has, json};

struct Echo;

impl Handler for Echo {
    fn request(&mut self, method: &str, params: Value) -> Reply {
        let echo = serde_json::value::to_raw_value(&json!([method, params]));
        Reply::Inline(ready(echo.map_err(RpcError::internal)).boxed())
    }

    async fn notification(&mut self, _: &str, _: Value) {}
}

/// What the loop answers to input that arrives in these pieces.
async fn answers(pieces: Vec<Vec<u8>>, framing: Framing) -> Result<Vec<Value>> {
    let mut input: Box<dyn AsyncRead + Send + Unpin> = Box::new(tokio::io::empty());
    for piece in pieces.into_iter().rev() {
        input = Box::new(Cursor::new(piece).chain(input));
    }
    let (output, mut sent) = tokio::io::duplex(16 << 20);
    let served = Connection::over(input, output, framing).serve(Echo).await;
    if let Err(error) = served {
        assert_has(error.to_string(), "limit of 64 MiB");
    }
    let mut text = String::new();
    sent.read_to_string(&mut text).await?;
    let (mut rest, mut answers) = (&*text, Vec::new());
    while !rest.is_empty() {
        let body;
        (body, rest) = match framing {
            Framing::Lines => rest.split_once('\n').expect("an answer ends its line"),
            Framing::Headers => {
                let (header, rest) = rest.split_once("\r\n\r\n").expect("an answer has a header");
                rest.split_at(header.trim_start_matches("Content-Length: ").parse()?)
            }
        };
        answers.push(serde_json::from_str(body)?);
    }
    Ok(answers)
}

fn request(mutator: &mut Mutator, id: usize) -> Value {
    let params = json!({"text": mutator.words(8), "list": [id, {"flag": true}]});
    json!({"jsonrpc": "2.0", "id": id, "method": mutator.words(3), "params": params})
}

fn echo(request: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": [request["method"], request["params"]]})
}

fn frame(body: &[u8], framing: Framing) -> Vec<u8> {
    match framing {
        Framing::Headers => framed(body),
        Framing::Lines => [body, b"\n"].concat(),
    }
}

#[tokio::test]
async fn a_damaged_stream_gets_the_same_answers_however_it_is_split() -> Result<()> {
    for mut mutator in cases(300) {
        let framing = mutator.pick(&[Framing::Headers, Framing::Lines]);
        let requests: Vec<_> = (0..4).map(|id| request(&mut mutator, id)).collect();
        let frames = requests.iter().flat_map(|each| frame(each.to_string().as_bytes(), framing));
        let stream: Vec<_> = frames.collect();
        let echoes: Vec<_> = requests.iter().map(echo).collect();
        assert_eq!(answers(mutator.split(&stream), framing).await?, echoes);

        let damaged = mutator.damage(stream);
        let in_pieces = answers(mutator.split(&damaged), framing).await?;
        assert_eq!(in_pieces, answers(vec![damaged], framing).await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_damaged_message_is_echoed_or_explained_and_spares_the_next() -> Result<()> {
    for mut mutator in cases(500) {
        let (first, next) = (request(&mut mutator, 0), request(&mut mutator, 1));
        let damaged = mutator.damage(first.to_string());
        let stream = vec![framed(&damaged), framed(next.to_string())];

        let mut answers = answers(stream, Framing::Headers).await?;

        assert_eq!(answers.pop(), Some(echo(&next)));
        match (serde_json::from_slice::<Value>(&damaged), &answers[..]) {
            (Ok(sent), _) if sent["method"].is_string() => {
                assert_eq!(answers, Vec::from_iter(sent.get("id").map(|_| echo(&sent))));
            }
            (Ok(_), [answer]) => assert_eq!(answer["error"]["code"], RpcError::INVALID_REQUEST),
            // Half a surrogate pair is mended, and the rest may then be valid.
            (Err(_), [] | [_]) if String::from_utf8_lossy(&damaged).contains("\\ud") => {}
            (Err(_), [answer]) => assert_eq!(answer["error"]["code"], RpcError::PARSE_ERROR),
            _ => panic!("{} got {answers:?}", damaged.escape_ascii()),
        }
    }
    Ok(())
}
