use std::os::unix::fs::symlink;

use super::*;

#[tokio::test]
async fn files_come_once_from_broad_to_specific_and_outlast_restart_and_compaction() -> Result<()> {
    let scene = scene()
        .await?
        .file("../AGENTS.md", "Above the repository.")
        .file(".git/HEAD", "")
        .file("AGENTS.md", "\u{feff}Root rule.\r\n</instructions>\r\n")
        .file("CLAUDE.md", "Root rule.\n</instructions>")
        .file("app/CLAUDE.md", "App rule.\n@style.md")
        .file("app/style.md", "Style rule.\n@CLAUDE.md");
    scene.write(scene.home.join("AGENTS.md"), "Home rule.");
    let mut rig = Rig::start(scene).await?;
    rig.client.enter("dsh/session/new", json!({"cwd": rig.scene.path("app")})).await?;
    let check = |heard: String| {
        let rules = heard.lines().filter(|line| line.ends_with(" rule."));
        assert_eq!(rules.collect::<String>(), "Home rule.Root rule.App rule.Style rule.");
        assert_eq!(heard.matches("</instructions>").count(), 4);
        assert_lacks(heard, "Above");
    };

    check(rig.hears("One").await?);
    check(rig.hears("Two").await?);
    let rig = rig.restart().await?;
    check(rig.hears("Three").await?);
    rig.compact().await?;
    check(rig.hears("Four").await?);
    rig.finish().await
}

#[tokio::test]
async fn a_subfolders_file_comes_with_work_there_and_changes_are_told() -> Result<()> {
    let scene = scene().await?.file("lib/AGENTS.md", "Lib rule.").file("lib/deep/a.txt", "a\n");
    let rig = Rig::start(scene).await?;
    assert_lacks(rig.hears("Hello").await?, "Lib rule.");

    rig.call("read", json!({"file_path": "lib/deep/a.txt"})).await?;
    assert_has(rig.heard(), "Lib rule.");
    rig.call("write", json!({"file_path": "AGENTS.md", "content": "New rule."})).await?;
    assert_has(rig.heard(), "New rule.");

    rig.compact().await?;
    let rig = rig.restart().await?;
    assert_eq!(rig.hears("Again").await?.matches("Lib rule.").count(), 1);
    std::fs::remove_file(rig.scene.path("lib/AGENTS.md"))?;
    std::fs::remove_file(rig.scene.path("AGENTS.md"))?;
    rig.hears("Once more").await?;
    assert_eq!(rig.hears("And again").await?.matches("no longer apply").count(), 2);
    rig.finish().await
}

#[tokio::test]
async fn no_request_lacks_them_when_a_turn_is_compacted_midway() -> Result<()> {
    let scene = scene()
        .await?
        .file("AGENTS.md", "Root rule.")
        .file("lib/AGENTS.md", "Lib rule. sk-scripted-0123456789")
        .file("lib/a.txt", "a\n")
        .file(".agents/skills/tidy/SKILL.md", "Tidy rule.");
    scene.model.limit_context(9000);
    let rig = Rig::start(scene).await?;
    rig.call("read", json!({"file_path": "lib/a.txt"})).await?;
    let before = rig.scene.model.requests().len();
    let wordy = |step: usize| {
        says(&"word ".repeat(600)).and_calls("glob", json!({"pattern": format!("*{step}")}))
    };
    rig.scene.model.script((0..16).map(wordy).chain([says("Done.")]));

    rig.client.run("Work").await?;

    assert!(!rig.client.events("compaction/summary").is_empty());
    for request in rig.scene.model.requests()[before..].iter().filter(|it| !asks_for_summary(it)) {
        assert!(["Root rule.", "Lib rule.", "Tidy rule."].iter().all(|it| request.contains(it)));
        assert!(!request.contains("sk-scripted"), "a key was not masked");
    }
    rig.finish().await
}

#[tokio::test]
async fn links_to_secrets_or_out_of_the_workspace_are_named_and_skipped() -> Result<()> {
    let scene = scene()
        .await?
        .file("../diary.md", "PRIVATE diary")
        .file(".env", "PRIVATE=1")
        .file("docs/rules.md", "Linked rule.")
        .file("CLAUDE.local.md", "Long. ".repeat(200_000));
    symlink("../diary.md", scene.path("AGENTS.md"))?;
    symlink(".env", scene.path("CLAUDE.md"))?;
    symlink("docs/rules.md", scene.path("AGENTS.local.md"))?;
    let rig = Rig::start(scene).await?;

    let heard = rig.hears("Hello").await?;

    assert_has(&heard, "Linked rule.");
    assert_lacks(heard, "PRIVATE");
    assert_has(rig.notices(), "`AGENTS.md`: it leads out of the workspace");
    assert_has(rig.notices(), "`CLAUDE.md`: .env is off limits");
    assert_has(rig.notices(), "`CLAUDE.local.md`: it is over the limit of 1 MiB");
    rig.finish().await
}

#[tokio::test]
async fn past_the_budget_the_broadest_file_gives_way() -> Result<()> {
    let scene = scene().await?.patch("- {id: instructions, config: {maxBytes: 30}}");
    scene.write(scene.home.join("AGENTS.md"), "Home rule, which goes on for too long.");
    let rig = Rig::start(scene.file("AGENTS.md", "The project's rule.")).await?;

    let heard = rig.hears("Hello").await?;

    assert_has(&heard, "The project's rule.");
    assert_lacks(heard, "too long");
    assert_has(rig.notices(), "limit of 30 bytes");
    rig.finish().await
}

#[tokio::test]
async fn init_asks_the_model_for_a_draft() -> Result<()> {
    let rig = Rig::start(scene().await?).await?;
    let prompt = rig.prompted_by("/init Cover releases.").await?;
    assert!(prompt.starts_with("Write an AGENTS.md") && prompt.ends_with("Cover releases."));
    rig.finish().await
}
