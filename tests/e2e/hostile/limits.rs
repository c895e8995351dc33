//! Each limit from both sides, under a cap that stops whatever grows faster than its input.

use super::*;

const INITIALIZE: &str = r#"{"id":0,"method":"initialize","params":{"capabilities":{}}}"#;

/// The server's output for a request of this length, or of this depth.
async fn answer_to(request: &str, framing: &str) -> Result<String> {
    let input = match framing {
        "lines" => format!("{INITIALIZE}\n{request}\n").into_bytes(),
        _ => [framed(INITIALIZE), framed(request)].concat(),
    };
    Ok(run_capped(&untraced([]).await?, &["--framing", framing], input).await?.stdout)
}

#[tokio::test]
async fn a_frame_may_have_64_mib() -> Result<()> {
    let request = r#"{"id":1,"method":"x"}"#;
    let request = request.to_owned() + &" ".repeat(64 * MIB - request.len());
    for framing in ["headers", "lines"] {
        assert_has(answer_to(&request, framing).await?, "no method `x`");
        assert_has(answer_to(&format!("{request} "), framing).await?, "limit of 64 MiB");
    }
    Ok(())
}

#[tokio::test]
async fn a_frame_may_have_three_million_values() -> Result<()> {
    let list = |count: usize| format!("[{}0]", "0,".repeat(count));
    for (params, answer) in [
        (list(2_900_000), "no method `dsh/x`"),
        (list(30_000_000), "limit of 3,000,000"),
        (json!(format!("\"{}", list(4_000_000))).to_string(), "no method `dsh/x`"),
    ] {
        let request = format!(r#"{{"id":1,"method":"dsh/x","params":{{"a":{params}}}}}"#);
        assert_has(answer_to(&request, "lines").await?, answer);
    }
    Ok(())
}

#[tokio::test]
async fn nesting_stops_at_128_in_messages_and_files() -> Result<()> {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    for (depth, answer) in [(126, "no method `x`"), (127, "limit of 128"), (MIB, "limit of 128")] {
        let request = format!(r#"{{"id":1,"method":"x","params":{}}}"#, nested(depth));
        assert_has(answer_to(&request, "lines").await?, answer);
    }
    let scene = untraced([]).await?;
    for (flag, text) in [
        ("--patch", nested(MIB / 2)),
        ("--patch", "- ".repeat(200)),
        ("--output-schema", nested(129)),
    ] {
        scene.write("deep", text);
        assert_has(run_capped(&scene, &[flag, "deep", "Hi"], "").await?.stderr, "limit of 128");
    }
    Ok(())
}

#[tokio::test]
async fn a_configuration_file_may_have_1_mib_of_any_shape() -> Result<()> {
    let scene = untraced([]).await?;
    for (text, expected) in [
        ("#".repeat(MIB), "id: tool-bash"),
        ("#".repeat(MIB + 1), "limit of 1 MiB"),
        ("- insert: [{name: x}]\n".repeat(8000), "id: x-8000"),
        ("- id: nothing\n".repeat(4000), "3990 more items are skipped"),
    ] {
        scene.write("patch.yml", text);
        let outcome = run_capped(&scene, &["--patch", "patch.yml", "--dump-config"], "").await?;
        assert_has(outcome.stdout + &outcome.stderr, expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_skill_full_of_brackets_does_not_hold_up_the_turn() -> Result<()> {
    let skill = format!("---\na: {}\n---\nText.", r#"["]","#.repeat(150_000));
    let scene = untraced([says("Hello.")]).await?.file(".dsh/skills/a.md", skill);

    assert_eq!(run_capped(&scene, &["Hi"], "").await?.stdout, "Hello.\n");
    Ok(())
}

#[tokio::test]
async fn a_model_event_may_have_16_mib_and_a_reply_1000_calls() -> Result<()> {
    let event = json!({"choices": [{"delta": {"content": "Whole."}}]}).to_string();
    let padded = |length: usize| format!("{{{}{}", " ".repeat(length - event.len()), &event[1..]);
    let calls: Vec<_> = (0..1001).map(|index| json!({"index": index, "id": "a"})).collect();
    let scene = untraced([]).await?;
    for (event, expected) in [
        (padded(16 * MIB - 100), "Whole."),
        (padded(16 * MIB + 1), "limit of 16 MiB"),
        (json!({"choices": [{"delta": {"tool_calls": calls}}]}).to_string(), "limit of 1000"),
    ] {
        scene.model.script([streams([&*event, "[DONE]"])]);
        let outcome = run_capped(&scene, &["Hi"], "").await?;
        assert_has(outcome.stdout + &outcome.stderr, expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_file_of_64_mib_can_be_edited_and_a_longer_one_read() -> Result<()> {
    let scene = untraced([]).await?;
    let filler = format!("{}\n", "x".repeat(1023)).repeat(64 << 10);
    for (extra, expected) in [(0, "Edited a.txt"), (1, "limit of 64 MiB")] {
        scene.write("a.txt", format!("cat\n{}", &filler[4 - extra..]));
        let start = calls("read", json!({"file_path": "a.txt", "limit": 1}));
        scene.model.script([start, edit("a.txt", "cat", "dog"), says("Done.")]);

        run_capped(&scene, &["Edit"], "").await?;

        let results = scene.model.last_request().tool_results();
        assert_has(&results[0], "1\tcat");
        assert_has(&results[1], expected);
    }
    Ok(())
}

#[tokio::test]
async fn a_prompt_of_mentions_costs_no_more_than_its_length() -> Result<()> {
    let scene = untraced([says("Fine.")]).await?;

    assert_eq!(run_capped(&scene, &["-"], "(@".repeat(MIB)).await?.stdout, "Fine.\n");
    let refused = run_capped(&scene, &["-"], "a".repeat(64 * MIB + 1)).await?;
    assert_has(refused.stderr, "limit of 64 MiB");
    Ok(())
}
