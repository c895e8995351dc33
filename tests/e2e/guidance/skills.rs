use super::*;

const RELEASE: &str = "---\nname: release\ndescription: Ship a version\n---\nTag $ARGUMENTS first.";

#[tokio::test]
async fn the_model_loads_a_listed_skill_also_after_restart_and_compaction() -> Result<()> {
    let scene = scene().await?.file(".agents/skills/release/SKILL.md", RELEASE);
    scene.write(scene.home.join("skills/release.md"), "Hidden by the project's.");
    scene.write(scene.user_home.join(".claude/skills/mine/SKILL.md"), "# My own\nSteps.");
    let rig = Rig::start(scene).await?;

    let heard = rig.hears("Hello").await?;
    assert_has(&heard, "- mine: My own\n- release: Ship a version");
    assert_lacks(heard, "Tag");
    assert_has(rig.call("skill", json!({"name": "relase"})).await?, "did you mean `release`");
    assert_has(rig.call("skill", json!({"name": "mine"})).await?, "Steps.");

    rig.compact().await?;
    let rig = rig.restart().await?;
    rig.scene.write(".agents/skills/release/SKILL.md", RELEASE.replace("first", "last"));
    let body = rig.call("skill", json!({"name": "release"})).await?;
    assert_has(&body, "last.");
    assert_has(body, &rig.scene.path(".agents/skills/release").display().to_string());
    assert_eq!(rig.heard().matches("Ship a version").count(), 1);
    assert_eq!(rig.prompted_by("/release v2").await?, "Use the skill release. v2");
    assert_has(rig.heard(), "Tag v2 last.");
    rig.finish().await
}

#[tokio::test]
async fn a_new_skill_and_a_moved_cursor_leave_tools_and_earlier_messages_alone() -> Result<()> {
    let scene = Scene::new([says("One."), says("Two.")]).await?.file("a.txt", "a\nb\nc\n");
    let editor = TestEditor::start(&scene, Kind::WithLanguages).await?;
    editor.open("a.txt").await?;
    editor.select("a.txt", 0..0).await?;
    editor.run("First").await?;

    editor.select("a.txt", 4..4).await?;
    scene.write(".dsh/skills/release/SKILL.md", RELEASE);
    editor.run("Second").await?;

    let (first, second) = (scene.model.request(0), scene.model.request(1));
    assert_eq!(first.0["tools"].to_string(), second.0["tools"].to_string());
    let earlier = &second.messages()[..first.messages().len()];
    assert_eq!(json!(first.messages()).to_string(), json!(earlier).to_string());
    assert!(second.contains("Ship a version") && !first.contains("Ship a version"));
    editor.shutdown().await
}

#[tokio::test]
async fn loose_files_load_and_a_bad_one_is_named_once() -> Result<()> {
    let loose = "\u{feff}---\r\nname: Deep Review\r\ndescription: Use when: asked\r\n  to review\r\n\
                 allowed-tools: Bash(git:*), Read\r\n--- \r\nLook.\r\n";
    let scene = scene()
        .await?
        .file(".claude/skills/a/SKILL.md", loose)
        .file(".claude/skills/folded.md", "---\ndescription: >\n  Two\n  lines\n---\nGo.")
        .file(".claude/skills/manual.md", "---\ndisable-model-invocation: true\n---\nBy hand.")
        .file(".claude/skills/quiet.md", "---\nuser-invocable: false\n---\nBackground.")
        .file(".claude/skills/README.md", "About these.")
        .file(".claude/skills/bad/SKILL.md", "---\nname: bad\nNo end.")
        .file("../outside/SKILL.md", "PRIVATE");
    std::os::unix::fs::symlink(scene.root.join("outside"), scene.path(".claude/skills/out"))?;
    let rig = Rig::start(scene).await?;

    rig.hears("One").await?;
    let heard = rig.hears("Two").await?;

    let listed: Vec<_> = heard.lines().filter(|line| line.starts_with("- ")).collect();
    let expected =
        ["- deep-review: Use when: asked to review", "- folded: Two lines", "- quiet: Background."];
    assert_eq!(listed, expected);
    assert_eq!(rig.notices().matches("`.claude/skills/bad/SKILL.md`: its front matter").count(), 1);
    assert_has(rig.client.command("/skills").await?["text"].to_string(), "out of the workspace");
    assert_has(rig.call("skill", json!({"name": "manual"})).await?, "there is no skill");
    assert_eq!(rig.client.try_command("/quiet").await?["ok"], false);
    rig.prompted_by("/manual").await?;
    assert_has(rig.heard(), "By hand.");
    rig.finish().await
}

#[tokio::test]
async fn prompt_files_are_commands_from_the_moment_they_are_saved() -> Result<()> {
    let rig = Rig::start(scene().await?.file(".claude/commands/trust.md", "Mine.")).await?;
    let fix = "---\ndescription: Fix it\nargument-hint: [issue] [how]\n---\nFix $1 by $2 for $50.";

    rig.scene.write(".dsh/commands/fix.md", fix);
    assert_eq!(rig.prompted_by("/fix #7 \"a $1 b\"").await?, "Fix #7 by a $1 b for $50.");
    rig.scene.write(".dsh/commands/git/log.md", "Show it.");
    let listed = rig.client.call("dsh/command/list", json!({})).await?.to_string();
    assert_has(&listed, "[issue] [how]");
    assert_has(listed, "git:log");
    assert_eq!(rig.prompted_by("/git:log it's short").await?, "Show it.\n\nit's short");
    rig.scene.write(".dsh/commands/fix.md", "Mend $ARGUMENTS!");
    assert_eq!(rig.prompted_by("/fix a  b").await?, "Mend a  b!");

    assert_has(rig.client.command("/trust off").await?["text"].to_string(), "No longer trusted");
    let rig = rig.aged().await?;
    assert_eq!(rig.prompted_by("/my:trust").await?, "Mine.");
    rig.scene.model.script([says("Mended.")]);
    let outcome = rig.scene.dsh(&["--profile", "headless", "/fix it"]).await?;
    assert_eq!((outcome.code, outcome.stdout.trim()), (Some(0), "Mended."));
    rig.finish().await
}
