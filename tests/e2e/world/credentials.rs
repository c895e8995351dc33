use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;

use super::*;

const FILE: &str = include_str!("fixtures/credentials-v1.yaml");
const KEY: &str = "sk-fixture-0123456789";

async fn keyless_scene() -> Result<Scene> {
    Ok(Scene::new([]).await?.env("DEEPSEEK_API_KEY", ""))
}

fn store(scene: &Scene, text: &str, mode: u32) -> Result<PathBuf> {
    let path = scene.home.join("credentials.yaml");
    scene.write(&path, text);
    std::fs::set_permissions(&path, Permissions::from_mode(mode))?;
    Ok(path)
}

async fn login(scene: &Scene, arguments: &[&str], input: &str) -> Result<Outcome> {
    let mut child = scene.command().arg("login").args(arguments).stdin(Stdio::piped()).spawn()?;
    child.stdin.take().context("no stdin")?.write_all(input.as_bytes()).await.ok();
    Outcome::of(child).await
}

#[tokio::test]
async fn login_keeps_keys_in_an_owner_only_file() -> Result<()> {
    let scene = keyless_scene().await?;
    let path = scene.home.join("credentials.yaml");

    let pasted = format!("\u{feff} {KEY}\r\n");
    let (first, _) =
        tokio::try_join!(login(&scene, &["deepseek"], &pasted), login(&scene, &["OTHER"], "123"))?;

    assert_has(first.stdout, "Stored DEEPSEEK_API_KEY");
    assert_eq!(path.metadata()?.permissions().mode() & 0o777, 0o600);
    assert_has(login(&scene, &["OTHER", "--remove"], "").await?.stdout, "Removed OTHER");
    assert_has(login(&scene, &["deepseek"], "two words").await?.stderr, "Nothing was stored");
    assert_has(login(&scene, &[], "sk-other").await?.stderr, "say whose key it is");
    assert_lacks(login(&scene, &[KEY], "").await?.stderr, KEY);
    assert_eq!(scene.disk(path)?, FILE);
    Ok(())
}

#[tokio::test]
async fn the_environment_comes_before_the_file_and_a_project_supplies_nothing() -> Result<()> {
    let dotenv = format!("DEEPSEEK_API_KEY={KEY}\nDEEPSEEK_BASE_URL=http://project.invalid\n");
    let scene = keyless_scene().await?.file(".env", dotenv);
    let report = scene.dsh(&["doctor"]).await?.stdout;
    assert_has(&report, "has no key");
    assert_lacks(&report, "project.invalid");

    store(&scene, FILE, 0o600)?;
    assert_has(scene.dsh(&["doctor"]).await?.stdout, "credentials.yaml");

    let scene = scene.env("DEEPSEEK_API_KEY", "sk-other");
    assert_has(scene.dsh(&["doctor"]).await?.stdout, "from the environment");
    Ok(())
}

#[tokio::test]
async fn a_bad_file_is_refused_unquoted_and_kept() -> Result<()> {
    let scene = keyless_scene().await?;
    store(&scene, FILE, 0o644)?;
    assert_has(scene.dsh(&["doctor"]).await?.stdout, "chmod 600");

    let cases = [
        (format!("{KEY}\n"), "lacks the line `version: 1`"),
        (format!("version: 1\nkeys: {KEY}\n"), "needs `NAME: key` lines"),
        (format!("version: 1\nkeys:\n  {KEY}: A\n"), "no valid name in entry 1"),
        (format!("version: 1\nkeys:\n  A: !{KEY}\n"), "not valid YAML"),
        (format!("version: 1\nkeys:\n  A: '{KEY}\n"), "not valid YAML at line"),
        (FILE.replace("version: 1", "version: 2"), "has version 2"),
    ];
    for (text, cause) in cases {
        let path = store(&scene, &text, 0o600)?;
        let refusal = login(&scene, &["deepseek"], "sk-new").await?.stderr;
        assert_has(&refusal, cause);
        assert_lacks(&refusal, KEY);
        assert_eq!(scene.disk(path)?, text);
    }
    Ok(())
}

#[tokio::test]
async fn no_key_reaches_the_model_the_log_an_export_or_a_child() -> Result<()> {
    const OTHER: &str = "other-0123456789";
    let scene = keyless_scene().await?.file("notes", format!("a\n{KEY} {OTHER}\n"));
    let scene = scene.env("DSH_LOG", "trace").env("INNOCENT", OTHER);
    store(&scene, &format!("{FILE}  INNOCENT: {OTHER}\n"), 0o600)?;
    let flood = "cat notes; seq 30000; cat notes; seq 30000; echo inherited=$INNOCENT.";
    scene.model.script([
        calls("read", json!({"file_path": "notes"})),
        calls("grep", json!({"pattern": "sk-"})),
        calls("edit", json!({"file_path": "notes", "old_string": "a\n", "new_string": "b\n"})),
        calls("write", json!({"file_path": "notes", "content": "[redacted INNOCENT]\n"})),
        calls("bash", json!({"command": flood})),
        calls("terminal_open", json!({})),
        calls("terminal_send", json!({"sessionId": "terminal-1", "text": "cat notes; sleep 0.5"})),
        refuses(401, &format!("the key {KEY} is wrong")),
    ]);

    let log = scene.home.join("trace.log").display().to_string();
    let run = scene
        .dsh(&[
            "--json",
            "--log-file",
            &log,
            "--permission",
            "danger-full-access",
            "Look at @notes",
        ])
        .await?;

    let request = scene.model.last_request();
    assert_has(&request.tool_results()[0], "[redacted DEEPSEEK_API_KEY] [redacted INNOCENT]");
    assert_has(request.texts("user").concat(), "[redacted INNOCENT]");
    assert_has(&request.tool_results()[3], "would destroy the key");
    assert_has(&request.tool_results()[4], "inherited=.");
    assert_eq!(scene.disk("notes")?, format!("b\n{KEY} {OTHER}\n"));
    let listing = scene.dsh(&["sessions", "list"]).await?.stdout;
    let id = listing.split_whitespace().find(|word| word.len() == 16).context("no session")?;
    let export = scene.dsh(&["sessions", "export", id]).await?.stdout;
    assert_has(&export, "[redacted INNOCENT]");
    let mut search = scene.program("grep");
    search.args(["-rl", "-e", KEY, "-e", OTHER, "--exclude=credentials.yaml"]).arg(&scene.home);
    assert_eq!(Outcome::of(search.spawn()?).await?.stdout, "", "files hold a key");
    for text in [request.0.to_string(), run.stdout, run.stderr, export] {
        assert!(!text.contains(KEY) && !text.contains(OTHER), "a key leaked");
    }
    Ok(())
}

#[tokio::test]
async fn an_edit_beside_a_key_can_be_rewound_after_a_restart() -> Result<()> {
    let before = format!("a\n{KEY}\n");
    let scene = keyless_scene().await?.env("DEEPSEEK_API_KEY", KEY).file("notes", &before);
    scene.model.script([calls("bash", json!({"command": "echo gone > notes"})), says("Done.")]);
    let client = scene.start().await?;
    client.run("Go").await?;
    let session = client.session.clone();
    client.stop().await?;

    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;
    client.command("/rewind").await?;

    assert_eq!(scene.disk("notes")?, before);
    client.shutdown().await
}
