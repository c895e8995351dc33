use crate::support::*;

fn section(text: &str) -> String {
    format!("- {{id: extra, config: {{text: {text}}}}}")
}

#[tokio::test]
async fn layers_apply_from_bundles_to_the_last_patch() -> Result<()> {
    let scene = Scene::new([says("Hi.")]).await?.patch(&section("home"));
    let profile = scene.home.join("profiles/mine");
    scene.write(profile.join("package.json"), r#"{"dsh": {"profile": {"bundles": ["extras"]}}}"#);
    scene.write(
        profile.join("bundles/extras/package.json"),
        r#"{"dsh": {"bundle": {"patch": "rows.yml"}}}"#,
    );
    scene.write(
        profile.join("bundles/extras/rows.yml"),
        "- insert: [{id: extra, name: prompt-section}]",
    );
    scene.write(profile.join("cordis.patch.yml"), section("profile"));
    scene.write("a.yml", section("first"));
    scene.write("b.yml", section("last"));

    let dump = scene
        .dsh(&["--profile", "mine", "--patch", "a.yml", "--patch", "b.yml", "--dump-config"])
        .await?
        .stdout;
    let default = scene.dsh(&["--profile", "mine", "--dump-default-config"]).await?.stdout;

    let (home, profile) = (scene.home.display(), profile.display());
    assert_has(
        &dump,
        &format!(
            "rows.yml, changed by {profile}/cordis.patch.yml, changed by {home}/cordis.patch.yml, changed by a.yml, changed by b.yml"
        ),
    );
    assert_has(&dump, "text: last");
    assert_has(&default, "id: extra");
    assert_lacks(&default, "changed by a.yml");
    Ok(())
}

#[tokio::test]
async fn a_patch_changes_what_the_model_is_sent() -> Result<()> {
    let patch = "- {id: tool-ask-user, disabled: true}\n- insert: [{name: prompt-section, config: {text: {$env: MOTTO}}}]";
    let scene = Scene::new([says("Hi.")]).await?.patch(patch).env("MOTTO", "Prefer tabs.");
    let client = scene.start().await?;

    client.run("Hello").await?;

    assert_has(&scene.model.request(0).texts("system")[0], "Prefer tabs.");
    assert!(!scene.model.request(0).tool_names().contains(&"ask_user_question"));
    client.shutdown().await
}

#[tokio::test]
async fn a_bad_setup_names_the_cause_and_the_next_step() -> Result<()> {
    let scene = Scene::new([]).await?;
    for (patch, message) in [
        ("- id: llm\n- id: tools\n  disable: true", "p.yml:2: disable: unknown field"),
        ("- insert: [{name: tool-bsah}]", "unknown plugin `tool-bsah` (did you mean `tool-bash`?)"),
        (
            "- {id: tools, disabled: true}",
            "row `agent-loop` needs the service `tools`, which no row provides; enable",
        ),
        (
            "- {id: llm-retry, config: {maxRetries: lots}}",
            "changed by p.yml): its config is not valid: maxRetries",
        ),
    ] {
        scene.write("p.yml", patch);
        let outcome = scene.dsh(&["--patch", "p.yml"]).await?;
        assert_has(&outcome.stderr, message);
        assert_eq!((outcome.code, &*outcome.stdout), (Some(2), ""));
    }
    assert_has(scene.dsh(&["--patch", "gone.yml"]).await?.stderr, "gone.yml: no such file");
    assert_has(
        scene.dsh(&["--profile", "headles"]).await?.stderr,
        "no profile `headles` (did you mean `headless`?)",
    );
    Ok(())
}

#[tokio::test]
async fn without_dsh_home_the_platform_folders_are_used() -> Result<()> {
    let scene = Scene::new([says("Hi.")]).await?.env("DSH_HOME", "");
    scene.write(
        scene.user_home.join(".config/dsh/cordis.patch.yml"),
        "- {id: persona, config: {text: Be odd.}}",
    );

    assert_eq!(scene.dsh(&["Hello"]).await?.stdout, "Hi.\n");

    assert!(scene.model.request(0).texts("system")[0].starts_with("Be odd."));
    assert!(scene.user_home.join(".local/share/dsh/sessions").is_dir());
    assert!(!scene.user_home.join(".dsh").exists());
    Ok(())
}

#[tokio::test]
async fn the_committed_schema_is_fresh() -> Result<()> {
    let printed = Scene::new([]).await?.dsh(&["schema"]).await?.stdout;
    assert!(
        printed == include_str!("../../../protocol/schema.json"),
        "run `cargo run -- schema > protocol/schema.json`"
    );
    Ok(())
}

#[test]
fn feature_crates_never_depend_on_one_another() -> Result<()> {
    let shared = ["core", "kernel", "protocol", "wire"];
    let features = ["agent", "models", "rpc", "store", "tools", "world"]
        .map(|name| (format!("server/{name}"), &shared[..]));
    let foundations = [
        ("protocol", &[][..]),
        ("server/kernel", &[]),
        ("server/wire", &[]),
        ("server/core", &shared[1..3]),
    ];
    for (folder, allowed) in features
        .into_iter()
        .chain(foundations.map(|(folder, allowed)| (folder.to_owned(), allowed)))
    {
        let manifest =
            std::fs::read_to_string(format!("{}/{folder}/Cargo.toml", env!("CARGO_MANIFEST_DIR")))?;
        for used in
            manifest.lines().filter_map(|line| line.strip_prefix("dsh-")?.split(['.', ' ']).next())
        {
            assert!(allowed.contains(&used), "{folder} must not depend on dsh-{used}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_prompt_and_all_tools_stay_under_twelve_kilobytes() -> Result<()> {
    let scene = Scene::new([says("Hi.")]).await?;
    let client = scene.start().await?;

    client.run("Hello").await?;

    let request = scene.model.request(0);
    let bytes = request.texts("system")[0].len() + request.0["tools"].to_string().len();
    assert!(bytes < 12_000, "they take {bytes} bytes");
    client.shutdown().await
}
