use super::example;
use crate::support::*;

#[tokio::test]
async fn the_example_bundle_installs_works_and_goes_again() -> Result<()> {
    let scene =
        Scene::new([calls("count_words", json!({"text": "one two three"})), says("Three.")])
            .await?;

    assert_has(
        scene.dsh(&["plugin", "add", &example("plugins/word-count")]).await?.stdout,
        "Installed `word-count`",
    );
    let client = scene.start().await?;
    client.run("Count").await?;

    assert_eq!(scene.model.request(1).last_tool_result(), "3 words");
    assert_eq!(client.command("/words a b").await?["text"], "2 words");
    client.shutdown().await?;
    assert_has(scene.dsh(&["plugin", "list"]).await?.stdout, "word-count\t");
    assert_lacks(
        scene.dsh(&["plugin", "list", "--profile", "headless"]).await?.stdout,
        "word-count",
    );
    assert_eq!(scene.dsh(&["plugin", "remove", "word-count"]).await?.code, Some(0));
    assert_lacks(scene.dsh(&["--dump-config"]).await?.stdout, "word-count");
    assert_has(
        scene.dsh(&["plugin", "remove", "base"]).await?.stderr,
        "no installed bundle `base`",
    );
    Ok(())
}

#[tokio::test]
async fn a_broken_update_from_git_leaves_the_installed_bundle() -> Result<()> {
    let scene = Scene::new([])
        .await?
        .file("package.json", r#"{"name": "@me/motto", "dsh": {"bundle": {"patch": "p.yml"}}}"#);
    let publish = async |patch: &str| {
        scene.write("p.yml", patch);
        let script = "git init -q . && git add . && git -c user.name=Test -c user.email=test@example.com commit -qm change";
        anyhow::ensure!(scene.program("sh").args(["-c", script]).status().await?.success());
        scene.dsh(&["plugin", "add", &scene.uri("")]).await
    };

    assert_has(
        publish("- insert: [{name: prompt-section, config: {text: First}}]").await?.stdout,
        "Installed `motto`",
    );
    assert_has(publish("- insert: [{nmae: x}]").await?.stderr, "p.yml:1");

    assert_has(scene.dsh(&["--dump-config"]).await?.stdout, "text: First");
    assert_has(
        scene.dsh(&["plugin", "add", "--", "--upload-pack=x"]).await?.stderr,
        "neither a folder",
    );
    Ok(())
}
