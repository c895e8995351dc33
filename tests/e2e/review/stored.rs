//! Review state across restarts, forks and versions.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::*;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/review/format-1");

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

fn blobs(scene: &Scene) -> Vec<PathBuf> {
    let mut files = files_below(&scene.home);
    files.retain(|path| path.parent().is_some_and(|folder| folder.ends_with("review")));
    files
}

/// A session whose before-images are too large for the log.
async fn with_blobs() -> Result<(Scene, Client, String)> {
    let long = "filler\n".repeat(5000) + "cat\n";
    let scene = Scene::new([]).await?.file("long", &long).file("binary", b"\0\x01");
    let client = scene.start().await?;
    turn(&scene, &client, "Change", [bash("sed -i s/cat/dog/ long; rm binary")]).await?;
    Ok((scene, client, long))
}

#[tokio::test]
async fn hunks_and_redo_survive_a_kill() -> Result<()> {
    let (scene, client, long) = with_blobs().await?;
    let (session, before) = (client.session.clone(), ids(&client).await?);
    client.command("/rewind").await?;
    client.kill().await?;
    scene.write("long", format!("mine\n{long}"));

    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;
    client.command("/redo").await?;

    assert_eq!(hunks(&client).await?, ["binary:0 >Binary file", "long:5001 cat\n>dog\n"]);
    assert_eq!(ids(&client).await?, before);
    client.shutdown().await
}

#[tokio::test]
async fn a_fork_outlives_its_parent_and_blobs_go_with_their_session() -> Result<()> {
    let (scene, mut client, long) = with_blobs().await?;
    let parent = json!({"sessionId": client.session});
    client.enter("dsh/session/fork", parent.clone()).await?;
    client.request("dsh/session/delete", parent).await?;

    client.command("/rewind").await?;

    assert_eq!([scene.disk("long")?, scene.disk("binary")?], [&long, "\0\x01"]);
    assert!(!blobs(&scene).is_empty());
    for blob in blobs(&scene) {
        assert_eq!(blob.metadata()?.permissions().mode() & 0o077, 0);
    }
    client.call("dsh/session/delete", json!({})).await?;
    assert_eq!(blobs(&scene), [] as [PathBuf; 0]);
    client.session.clear();
    client.shutdown().await
}

#[tokio::test]
async fn lost_blobs_are_named_and_change_no_file() -> Result<()> {
    let (scene, client, _) = with_blobs().await?;
    let session = client.session.clone();
    client.stop().await?;
    blobs(&scene).into_iter().try_for_each(std::fs::remove_file)?;

    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session(&session).await?;

    assert_has(said(&client, "/rewind").await?, "its stored copy is missing");
    assert!(scene.disk("long")?.ends_with("dog\n"));
    client.shutdown().await
}

/// The fixture's first turn edited `a.txt` twice, of which one hunk was kept, and its second
/// removed a binary file by command. A third, which created `c.txt`, was rewound.
#[tokio::test]
async fn a_session_of_format_1_opens() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "mine\nONE\n-\nTWO\n");
    for file in files_below(Path::new(FIXTURE)) {
        let text = std::fs::read_to_string(&file)?
            .replace("/workspace", &scene.workspace.to_string_lossy());
        scene.write(scene.home.join(file.strip_prefix(FIXTURE)?), text);
    }
    let mut client = scene.connect(json!({"version": 1})).await?;
    client.open_session("fixture").await?;

    assert_eq!(hunks(&client).await?, ["a.txt:3 two\n>TWO\n", "b.bin:0 >Binary file"]);
    assert_eq!(ids(&client).await?, ["1.0", "2.0"]);
    client.command("/redo").await?;
    assert_eq!(scene.disk("c.txt")?, "c\n");
    client.command("/rewind 1").await?;
    assert_eq!([scene.disk("a.txt")?, scene.disk("b.bin")?], ["mine\none\n-\ntwo\n", "\0b"]);
    client.shutdown().await
}

#[tokio::test]
async fn a_fork_made_in_the_shell_outlives_its_parent() -> Result<()> {
    let (scene, client, _) = with_blobs().await?;
    let (parent, before) = (client.session.clone(), hunks(&client).await?);
    client.stop().await?;

    let fork = scene.dsh(&["sessions", "fork", &parent]).await?.stdout;
    assert_eq!(scene.dsh(&["sessions", "delete", &parent]).await?.code, Some(0));

    let mut client = scene.start().await?;
    client.open_session(fork.trim()).await?;
    assert_eq!(hunks(&client).await?, before);
    client.shutdown().await
}
