//! What a session keeps when it is forked, moved or imported.

use std::fs;

use super::*;

async fn control(client: &Client, id: &str) -> Result<String> {
    let state = client.call("dsh/session/open", json!({})).await?["state"].take();
    let controls = state["controls"].as_array().context("no controls")?;
    Ok(text(&controls.iter().find(|each| each["id"] == id).context("no such control")?["value"])
        .to_owned())
}

#[tokio::test]
async fn a_fork_of_an_earlier_turn_keeps_the_newest_permission_and_model() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("One", "First."), ("Two", "Second.")]).await?;
    let client = reopen(&scene, &id).await?;
    client.command("/permission read-only").await?;
    client.command("/permission danger-full-access").await?;
    client.command("/model deepseek/other").await?;

    let copy = sessions(&scene, &["fork", &id, "--before", "2"]).await?;

    client.shutdown().await?;
    let client = reopen(&scene, copy.trim()).await?;
    assert_eq!(client.node_texts("user"), ["One"]);
    assert_eq!(control(&client, "permission").await?, "danger-full-access");
    assert_eq!(control(&client, "model").await?, "other");
    client.shutdown().await
}

#[tokio::test]
async fn a_log_from_another_home_can_narrow_the_permission_but_not_widen_it() -> Result<()> {
    let (scene, other) = (quiet_scene().await?, quiet_scene().await?);
    let cases = [
        ("danger-full-access", "danger-full-access", "workspace-write"),
        ("read-only", "read-only", "read-only"),
        ("danger-full-access", "unheard-of", "read-only"),
    ];
    for (chosen, logged, imported) in cases {
        let client = scene.start().await?;
        client.command(&format!("/permission {chosen}")).await?;
        let id = client.session.clone();
        client.shutdown().await?;
        other.write(
            log_path(&other, &id),
            scene.disk(log_path(&scene, &id))?.replace(chosen, logged),
        );

        fs::copy(log_path(&other, &id), log_path(&scene, "renamed"))?;
        for (scene, id, expected) in
            [(&scene, &*id, chosen), (&scene, "renamed", imported), (&other, &id, imported)]
        {
            let client = reopen(scene, id).await?;
            assert_eq!(control(&client, "permission").await?, expected);
            client.command("/permission danger-full-access").await?;
            assert_eq!(control(&client, "permission").await?, "danger-full-access");
            client.shutdown().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_session_whose_folder_has_moved_goes_on_in_a_copy() -> Result<()> {
    let scene = quiet_scene().await?.file("old/a.txt", "");
    scene.model.script([bash("rm a.txt"), says("First."), write("b.txt", "b"), says("Written.")]);
    scene.dsh(&["--cwd", "old", "One"]).await?;
    let listed = sessions(&scene, &["list"]).await?;
    let id = listed.split(' ').next().context("no session")?;
    fs::rename(scene.path("old"), scene.path("new"))?;

    let refused = scene.dsh(&["--resume", id, "Two"]).await?;
    let copy = sessions(&scene, &["fork", id, "--cwd", "new"]).await?;
    scene.dsh(&["--resume", copy.trim(), "Two"]).await?;

    assert_eq!(refused.code, Some(1));
    assert_has(refused.stderr, &format!("dsh sessions fork {id} --cwd"));
    assert_eq!(scene.disk("new/b.txt")?, "b");
    let rewound = scene.dsh(&["--resume", copy.trim(), "/rewind 1"]).await?;
    assert_has(rewound.stdout, "the session's folder has changed");
    assert!(!scene.path("old").exists() && !scene.path("new/b.txt").exists());
    Ok(())
}

#[tokio::test]
async fn a_fork_of_a_damaged_log_says_what_it_lacks() -> Result<()> {
    let scene = quiet_scene().await?;
    let id = converse(&scene, &[("One", "First."), ("Two", "Second.")]).await?;
    let whole = scene.disk(log_path(&scene, &id))?;

    for (reply, code, stored) in [("First.", 2, 1), ("Second.", 0, 2)] {
        scene.write(log_path(&scene, &id), whole.replace(reply, "\""));
        let outcome = scene.dsh(&["sessions", "fork", &id]).await?;

        assert_eq!(outcome.code, Some(code));
        assert_has(outcome.stderr, "is damaged at event");
        assert_has(scene.dsh(&["sessions", "verify"]).await?.stderr, &format!("{stored} checked"));
        if code == 0 {
            let client = reopen(&scene, outcome.stdout.trim()).await?;
            assert_eq!(control(&client, "permission").await?, "read-only");
            client.shutdown().await?;
        }
    }
    Ok(())
}
