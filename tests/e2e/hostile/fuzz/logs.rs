//! The log reader, and all that is folded from an opened log, in the real server.

use std::time::Duration;

use dsh_protocol::events::SessionEvent;
use tokio::time::timeout;

use super::{Mutator, cases};
use crate::hostile::untraced;
use crate::support::*;

/// A log with a todo list, edits, a command and a rewind.
async fn rich_log(scene: &Scene) -> Result<String> {
    let todos = json!({"todos": [{"content": "Edit", "status": "pending"}]});
    scene.write("a.txt", "one\n-\ntwo\n");
    scene.model.script([read("a.txt").after_thinking("Look"), calls("todo_write", todos)]);
    scene.model.script([edit("a.txt", "one", "ONE"), says("Edited.")]);
    scene.model.script([edit("a.txt", "two", "2\n3"), bash("echo b > b.txt"), says("Ran.")]);
    scene.model.script([write("c.txt", "c\n"), says("Written.")]);
    let client = scene.start().await?;
    for prompt in ["Edit", "Run", "Write"] {
        client.run(prompt).await?;
    }
    for line in ["/rewind", "/redo", "/rewind", "/plan", "/rename Rich"] {
        client.command(line).await?;
    }
    let log = scene.home.join(format!("sessions/{}.jsonl", client.session));
    client.shutdown().await?;
    scene.disk(log)
}

/// How many events a plain reader finds, and the line of any damage after them.
fn read_plainly(body: &[u8]) -> (usize, Option<usize>) {
    let mut count = 0;
    for (line, number) in body.split_inclusive(|byte| *byte == b'\n').zip(2..) {
        let text = str::from_utf8(line).unwrap_or("?");
        match serde_json::from_str::<SessionEvent>(text.trim_end()) {
            Ok(event) if event.seq == count as u64 => count += 1,
            Err(_) if line.trim_ascii().is_empty() || !line.ends_with(b"\n") => {}
            _ => return (count, Some(number)),
        }
    }
    (count, None)
}

/// Most damage keeps the seqs in order, so that it reaches the folds.
fn damaged(mutator: &mut Mutator, body: &str) -> Result<Vec<u8>> {
    if mutator.u8(..4) == 0 {
        return Ok(mutator.damage(body));
    }
    let mut events = body.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    events.retain(|event| event["type"] != "assistant/chunk" || mutator.bool());
    for _ in 0..mutator.usize(1..8) {
        let (one, other) = (mutator.usize(..events.len()), mutator.usize(..events.len()));
        match mutator.u8(..12) {
            0 => events.swap(one, other),
            1 => events.insert(one, events[other].clone()),
            2 => events.truncate(one + 1),
            3 if events[one]["surfaceOp"].is_object() => {
                mutator.change_value(&mut events[one]["surfaceOp"]);
            }
            4 if one > 0 => _ = events.remove(one),
            _ => mutator.change_value(&mut events[one]["data"]),
        }
    }
    events.iter_mut().zip(0..).for_each(|(event, seq)| event["seq"] = seq.into());
    Ok(events.iter().flat_map(|event| format!("{event}\n").into_bytes()).collect())
}

/// The answer, or a refusal that blames the log. Damaged events need not fit the schema.
async fn ask(client: &Client, method: &str, id: &str) -> Result<Result<Value, String>> {
    let params = json!({"sessionId": id, "content": "Go on"});
    let error = match timeout(Duration::from_secs(60), client.peer.request(method, &params)).await?
    {
        Ok(answer) => return Ok(Ok(answer)),
        Err(error) => error,
    };
    let blames_log = matches!(error.name(), Some("SESSION_DAMAGED" | "UNKNOWN_EVENT_TYPE"));
    anyhow::ensure!(blames_log, "{method} gave {error:?}");
    Ok(Err(error.message))
}

/// Review is only read: a damaged path could name any file of the machine.
async fn work_in(client: &Client, id: &str) -> Result<()> {
    ask(client, "dsh/review/list", id).await?.map_err(anyhow::Error::msg)?;
    let ran = ask(client, "dsh/agent/run", id).await?.map_err(anyhow::Error::msg)?;
    assert_lacks(ran.to_string(), "panicked");
    client.request("dsh/session/close", json!({"sessionId": id})).await.map(drop)
}

#[tokio::test]
async fn a_damaged_log_opens_or_names_the_damage_and_can_be_forked() -> Result<()> {
    let scene = untraced([]).await?;
    let rich = rich_log(&scene).await?;
    let (header, rich) = rich.split_once('\n').context("no header")?;
    let (_, compacted) = include_str!("../../sessions/version-1.jsonl").split_once('\n').unwrap();
    scene.model.respond_with(|_| Some(says("Fine.")));
    let (mut command, stderr) = (scene.command(), scene.root.join("stderr"));
    command.stderr(std::fs::File::create(&stderr)?);
    let client = Client::spawn(command, &scene.model)?;
    client.initialize(&scene, json!({"version": 1})).await?;

    for (mut mutator, number) in cases(60).zip(0..) {
        let seed = mutator.pick(&[rich, rich, compacted]);
        let (id, body) = (format!("case{number}"), damaged(&mut mutator, seed)?);
        let (log, path) =
            ([header.as_bytes(), b"\n", &body].concat(), format!("sessions/{id}.jsonl"));
        scene.write(scene.home.join(&path), &log);
        let (count, damage) = read_plainly(&body);
        let checked = async {
            let page = ask(&client, "dsh/session/events", &id).await?;
            let read = page.map_or(0, |page| page["events"].as_array().map_or(0, Vec::len));
            assert_eq!(read, count);
            ask(&client, "dsh/session/export", &id).await?.map_err(anyhow::Error::msg)?;
            match (ask(&client, "dsh/session/open", &id).await?, damage) {
                (Ok(_), None) => work_in(&client, &id).await?,
                (Ok(_), Some(line)) => panic!("it opened in spite of line {line}"),
                (Err(refusal), _) => {
                    damage.inspect(|line| assert_has(&refusal, &format!("line {line} of")));
                    assert!(std::fs::read(scene.home.join(&path))? == log);
                    let copy = ask(&client, "dsh/session/fork", &id).await?;
                    let copy = copy.map_err(anyhow::Error::msg)?;
                    work_in(&client, copy["sessionId"].as_str().context("no id")?).await?;
                }
            }
            client.request("dsh/session/delete", json!({"sessionId": id})).await
        };
        let checked = checked.await;
        assert_lacks(scene.disk(&stderr)?, "panicked");
        checked?;
    }
    client.kill().await
}
