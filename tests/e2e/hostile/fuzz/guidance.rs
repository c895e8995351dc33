//! Front matter, hooks files and mentions, in the real server.

use super::cases;
use crate::hostile::untraced;
use crate::support::*;

const PROMPT_FILE: &str = "---\ndescription: >\n  Fix: an issue\nargument-hint: [number] \"how\"\n\
                           tools: {\"a\": [1, true]}\n---\nFix $1 with $2, or $ARGUMENTS.\n";

/// Its model calls no tool, so no damaged command runs.
const HOOKS: &str = r#"{"hooks":{"PreToolUse":[{"matcher":"Edit|Write","hooks":[{"command":"true","timeout":5}]}]}}"#;

async fn agreeable() -> Result<(Scene, Client)> {
    let scene = untraced([]).await?.file("a.txt", "Marker\n").file("c d.txt", "c\n");
    scene.model.respond_with(|_| Some(says("Fine.")));
    let client = scene.start().await?;
    Ok((scene, client))
}

/// So that a case costs the same however many came before it.
async fn renew(client: &mut Client) -> Result<()> {
    client.call("dsh/session/delete", json!({})).await?;
    client.new_session().await.map(drop)
}

#[tokio::test]
async fn a_damaged_prompt_file_runs_with_its_input_or_is_named() -> Result<()> {
    let (scene, mut client) = agreeable().await?;
    for mut mutator in cases(40) {
        scene.write(".dsh/commands/fix.md", mutator.damage(PROMPT_FILE));
        let listed = client.command("/skills").await?["text"].to_string();
        if !listed.contains("Skipped `.dsh/commands/fix.md`: it") {
            let input = mutator.words(6).replace('\0', "");
            client.command(&format!("/fix first {input} last")).await?;
            client.event("turn/end", 0).await?;
            let request = scene.model.last_request();
            assert!(request.contains("last"), "{:?}", request.texts("user").pop());
        }
        renew(&mut client).await?;
    }
    client.shutdown().await
}

#[tokio::test]
async fn a_damaged_hooks_file_works_or_stops_the_turn_by_name() -> Result<()> {
    let (scene, mut client) = agreeable().await?;
    for mut mutator in cases(40) {
        let damaged = mutator.damage(HOOKS);
        scene.write(scene.home.join("hooks.json"), &damaged);
        let reason = client.try_run("Go").await?["reason"].take();
        if reason["kind"] == "completed" {
            dsh_kernel::config_file::parse_json(&dsh_kernel::config_file::decode(&damaged, "it")?)?;
        } else {
            assert_has(reason["error"]["message"].to_string(), "hooks.json is not");
        }
        renew(&mut client).await?;
    }
    client.shutdown().await
}

#[tokio::test]
async fn a_mention_is_completed_and_attached_whatever_surrounds_it() -> Result<()> {
    let (scene, mut client) = agreeable().await?;
    for mut mutator in cases(40) {
        let noise =
            mutator.damage_text(r#"See (@"c d.txt":1-2), @none#L3-L9 and me@example.com 🙂"#);
        let text = format!("So {noise} @a.txt{}", mutator.pick(&["", ".", ":1", "#L1-L9)", " a"]));
        let cursor = mutator.usize(..=text.encode_utf16().count() + 1);

        let offered = client.call("dsh/complete", json!({"text": text, "cursor": cursor})).await?;
        client.run(&text).await?;

        let items = offered["items"].as_array().context("no items")?;
        assert!(items.iter().all(|item| item["start"].as_u64() <= Some(cursor as u64)));
        // Only the first 200 mentions count.
        let is_attached = scene.model.last_request().contains("1\tMarker");
        assert!(is_attached || text.matches('@').count() > 200, "{text:?}");
        renew(&mut client).await?;
    }
    client.shutdown().await
}
