//! What the model must have seen before it changes a file.

use super::*;

#[tokio::test]
async fn a_look_at_other_lines_does_not_excuse_an_edit_inside_changed_text() -> Result<()> {
    let scene = Scene::new([]).await?.file("a", "top\nn=1\n");
    let client = scene.start().await?;
    act(&scene, &client, [read("a")]).await?;
    scene.write("a", "top\nn=12\n");

    let first_line = calls("read", json!({"file_path": "a", "limit": 1}));
    let [_, refused] = act(&scene, &client, [first_line, edit("a", "n=1", "n=2")]).await?;
    assert_has(refused, "has changed since you read it");
    assert_eq!(scene.disk("a")?, "top\nn=12\n");

    act(&scene, &client, [edit("a", "n=12", "n=2")]).await?;
    assert_eq!(scene.disk("a")?, "top\nn=2\n");
    client.shutdown().await
}

#[tokio::test]
async fn a_text_that_is_no_longer_remembered_is_not_overwritten() -> Result<()> {
    let scene = Scene::new([]).await?;
    let names = Vec::from_iter((0..17).map(|number| format!("large-{number}")));
    let large = ("x".repeat(1023) + "\n").repeat(1024);
    names.iter().for_each(|name| scene.write(name, &large));
    let client = scene.start().await?;
    act(&scene, &client, [write("a", "agent\n")]).await?;
    for name in names {
        act(&scene, &client, [calls("read", json!({"file_path": name, "limit": 1}))]).await?;
    }
    scene.write("a", "agent\nmine\n");

    let [refused] = act(&scene, &client, [write("a", "again\n")]).await?;

    assert_has(refused, "read all of a again first");
    assert_eq!(scene.disk("a")?, "agent\nmine\n");
    client.shutdown().await
}

#[tokio::test]
async fn a_read_that_was_rewound_does_not_allow_an_overwrite() -> Result<()> {
    let scene = Scene::new([]).await?.file("a", "mine\n");
    let client = scene.start().await?;
    act(&scene, &client, [read("a")]).await?;
    client.command("/rewind").await?;

    let [refused] = act(&scene, &client, [write("a", "new\n")]).await?;

    assert_has(refused, "text that you have not seen");
    assert_eq!(scene.disk("a")?, "mine\n");
    client.shutdown().await
}
