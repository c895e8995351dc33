//! The files that users write, as people, editors and Windows save them.

use super::*;
use crate::safety::Rig;

/// Each must mean the same as `text`.
fn savings(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        text.replace('\n', "\r").into(),
        text.trim_end().replace('\n', " \n").into(),
    ]
}

/// With comments, a trailing comma, tabs and no-break spaces.
fn as_editors_allow(json: Value) -> String {
    let text = format!("/* Mine */\n{json:#} // The end\n").replace("\n}", ",\n}");
    text.replace("\": ", "\":\u{a0}").replace("  ", "\t")
}

fn hooks(event: &str, matcher: &str, hook: Value) -> Value {
    json!({"hooks": {event: [{"matcher": matcher, "hooks": [hook]}]}})
}

#[tokio::test]
async fn every_file_means_the_same_however_it_was_saved() -> Result<()> {
    let hooks = hooks("UserPromptSubmit", "", json!({"command": "echo From the hook"}));
    let server =
        json!({"command": "sh", "args": ["-c", "echo $0 $B > started", 1], "env": {"B": 2}});
    let section = "- insert:\n    - name: prompt-section\n      config:\n        text: In a café\n";
    let schema = json!({"type": "object", "required": ["ok"]});
    let files = [
        (
            "profiles/p/package.json",
            as_editors_allow(json!({"dsh": {"profile": {"bundles": ["headless", "b"]}}})),
        ),
        (
            "profiles/p/bundles/b/package.json",
            as_editors_allow(json!({"dsh": {"bundle": {"patch": "p.yml"}}})),
        ),
        ("profiles/p/bundles/b/p.yml", section.into()),
        ("settings.yaml", "presets:\n  default: own\n".into()),
        ("presets/own/preset.yml", include_str!("fixtures/preset-v1.yml").into()),
        (
            "presets/own/cordis.patch.yml",
            section
                .replace("In a café", "From the preset")
                .replace("- name", "- id: own\n      name"),
        ),
        ("hooks.json", as_editors_allow(hooks)),
        ("mcp.json", as_editors_allow(json!({"mcpServers": {"bad": {"args": 1}, "good": server}}))),
        ("schema.json", as_editors_allow(schema)),
        ("../../workspace/AGENTS.md", "Rules:\n@docs\\style.md\n".into()),
        ("../../workspace/docs/style.md", "Indent with tabs.\n".into()),
        (
            "../../workspace/.dsh/skills/ship/Skill.MD",
            "---\nDescription: Ship it\n---\nTag.\n".into(),
        ),
    ];
    for (form, task) in savings("Judge é\n").into_iter().enumerate() {
        let scene = untraced([calls("submit_answer", json!({"ok": 1}))]).await?;
        files
            .iter()
            .for_each(|(name, text)| scene.write(scene.home.join(name), &savings(text)[form]));
        let schema = scene.home.join("schema.json").display().to_string();

        let outcome =
            run_capped(&scene, &["--profile", "p", "--output-schema", &schema, "-"], task).await?;

        assert_eq!(outcome.stdout, "{\"ok\":1}\n", "form {form}: {}", outcome.stderr);
        assert_has(outcome.stderr, "`bad` is skipped");
        let request = scene.model.last_request();
        for text in [
            "In a café",
            "From the preset",
            "From the hook",
            "with tabs",
            "ship: Ship it",
            "Judge é",
        ] {
            assert!(request.contains(text), "form {form} lost {text:?}");
        }
        let started = || scene.disk(scene.home.join("started")).ok().filter(|text| text == "1 2\n");
        eventually("the MCP server", started).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_file_that_cannot_be_read_with_certainty_is_named_with_the_cause() -> Result<()> {
    let latin = b"# caf\xE9\nText\n";
    let cases: [(&str, &[u8], &str); 10] = [
        ("settings.yaml", "llm:\n\u{a0}\u{a0}model: a".as_bytes(), "line 2 has a no-break"),
        ("settings.yaml", "llm:\u{a0}{}".as_bytes(), "line 1 has a no-break"),
        ("settings.yaml", b"llm:\n\tmodel: a", "line 2 has a tab"),
        ("settings.yaml", latin, "save it as UTF-8"),
        ("hooks.json", "{\n“hooks”: {}}".as_bytes(), "line 2 has curly quotes"),
        ("hooks.json", br#"{"hooks": {"Stop": [], "Stop": []}}"#, "duplicate entry"),
        ("hooks.json", br#"{"hooks": {"Stop": [{"hooks": 1}]}}"#, "hooks.Stop[0].hooks"),
        ("mcp.json", b"```json\n{}\n```", "code fence"),
        ("../../workspace/AGENTS.md", latin, "save it as UTF-8"),
        ("../../workspace/AGENTS.md", b"a\0b\0", "save it as UTF-8"),
    ];
    for (name, bytes, cause) in cases {
        let scene = untraced([says("Fine.")]).await?;
        scene.write(scene.home.join(name), bytes);
        assert_has(scene.dsh(&["Hi"]).await?.stderr, cause);
    }
    assert_has(run_capped(&untraced([]).await?, &["-"], b"H\0i\0").await?.stderr, "not UTF-8");
    Ok(())
}

#[tokio::test]
async fn a_guard_holds_with_a_loose_list_of_tools_and_when_it_times_out() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    for (matcher, hook, refusal) in [
        ("Edit | Write", json!({"command": "echo No >&2; exit 2"}), "No"),
        ("Edit, Write", json!({"command": "echo No >&2; exit 2"}), "No"),
        ("Write", json!({"command": "sleep 600", "timeout": 0.01}), "timed out"),
    ] {
        let file = hooks("PreToolUse", matcher, hook).to_string();
        rig.scene.write(rig.scene.home.join("hooks.json"), file);
        assert_has(rig.call("write", json!({"file_path": "a", "content": ""})).await?, refusal);
    }
    assert!(!rig.scene.path("a").exists());
    rig.finish().await
}

#[tokio::test]
async fn a_source_file_is_read_searched_and_edited_however_it_was_saved() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    let [before, after] = ["n = 1", "n = 2"].map(|line| savings(&format!("# café\n\t{line}\n")));
    for (before, after) in before.into_iter().zip(after) {
        rig.scene.write("a.py", before);
        assert_has(rig.call("read", json!({"file_path": "a.py"})).await?, "1\t# café");
        assert_has(rig.call("grep", json!({"pattern": "n = 1$"})).await?, "2:\tn = 1");
        rig.call("edit", json!({"file_path": "a.py", "old_string": "1", "new_string": "2"}))
            .await?;
        assert_eq!(std::fs::read(rig.scene.path("a.py"))?, after);
    }
    rig.finish().await
}

#[tokio::test]
async fn an_ascii_edit_keeps_the_bytes_of_a_legacy_encoding() -> Result<()> {
    let gbk = |text: &str| encoding_rs::GBK.encode(text).0.into_owned();
    let change = |old, new| json!({"file_path": "a", "old_string": old, "new_string": new});
    for (settings, before, shown, after) in [
        ("fs: {encoding: gbk}", gbk("# 中文\nn=1\n"), "# 中文", gbk("# 中文\nn=2\n")),
        ("", b"caf\xE9=1\n".into(), "caf\u{fffd}=1", b"caf\xE9=2\n".into()),
    ] {
        let scene = Scene::new([]).await?.file("a", before);
        scene.write(scene.home.join("settings.yaml"), settings);
        let rig = Rig::start(scene).await?;

        assert_has(rig.call("read", json!({"file_path": "a"})).await?, shown);
        rig.call("edit", change("=1", "=2")).await?;
        assert_has(rig.call("edit", change("=2", "=2🙂")).await?, "Nothing changed");

        assert_eq!(std::fs::read(rig.scene.path("a"))?, after);
        rig.finish().await?;
    }
    Ok(())
}
