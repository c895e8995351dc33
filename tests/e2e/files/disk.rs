//! Files that no editor has open.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn an_edit_changes_no_byte_outside_it() -> Result<()> {
    let cases: &[(&[u8], &str, &str, &[u8])] = &[
        (b"p\r\nq\r\n", "p\nq", "p\nx\nq", b"p\r\nx\r\nq\r\n"),
        (b"p\nq\n", "p\r\nq", "p\r\nx\r\nq", b"p\nx\nq\n"),
        (b"p\rq\r", "p\nq", "p\nx\nq", b"p\rx\rq\r"),
        (b"p\r\nq\nr\rs\r\n", "q", "Q", b"p\r\nQ\nr\rs\r\n"),
        (b"p\r\nq\nr\rs\r\n", "p\nq\nr\ns", "P\nq\nr\nS", b"P\r\nq\nr\rS\r\n"),
        (b"p\r\nq\r\nr\r\n", "\nq", "", b"p\r\nr\r\n"),
        (b"\xEF\xBB\xBFk=1\n", "k=1", "k=2", b"\xEF\xBB\xBFk=2\n"),
        (b"caf\xE9=1\n", "=1", "=2", b"caf\xE9=2\n"),
        (b"caf\xE9=1\n", "=1", ":1", b"caf\xE9:1\n"),
        (b"caf\xE9=1\n", "caf\u{fffd}=1", "caf\u{fffd}=2", b"caf\xE9=2\n"),
        (b"p\nq", "p", "P", b"P\nq"),
        (b"p\nq\n\n", "p", "P", b"P\nq\n\n"),
        (&utf16("🙂猫=1\r\n"), "1\n", "2\n🙃\n", &utf16("🙂猫=2\r\n🙃\r\n")),
    ];
    let scene = Scene::new([]).await?;
    let client = scene.start().await?;
    for (before, old, new, after) in cases {
        scene.write("a.txt", before);
        let [_, result] = act(&scene, &client, [read("a.txt"), edit("a.txt", old, new)]).await?;
        let found = std::fs::read(scene.path("a.txt"))?;
        assert_eq!(found.escape_ascii().to_string(), after.escape_ascii().to_string(), "{result}");
    }
    client.shutdown().await
}

#[tokio::test]
async fn the_encoding_setting_applies_to_reads_searches_and_edits() -> Result<()> {
    let gbk = |text: &str| encoding_rs::GBK.encode(text).0.into_owned();
    let scene = Scene::new([]).await?.file("a.py", gbk("# 中文注释\nn=1\n"));
    let scene = scene.patch("- id: fs\n  config: {encoding: gbk}\n");
    let client = scene.start().await?;

    let steps =
        [read("a.py"), grep("注释"), edit("a.py", "n=1", "n=2 # 二"), edit("a.py", "n=2", "🙂")];
    let [text, found, _, refusal] = act(&scene, &client, steps).await?;

    assert_eq!(text, "1\t# 中文注释\n2\tn=1");
    assert_eq!(found, "a.py\n1:# 中文注释");
    assert_has(refusal, "GBK");
    assert_eq!(std::fs::read(scene.path("a.py"))?, gbk("# 中文注释\nn=2 # 二\n"));
    client.shutdown().await
}

#[tokio::test]
async fn undecodable_bytes_are_named_and_protected() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", b"caf\xE9=1\n");
    let client = scene.start().await?;

    let steps = [read("a.txt"), edit("a.txt", "=1", "=🙂"), write("a.txt", "cafe=1\n")];
    let [text, insertion, overwrite] = act(&scene, &client, steps).await?;

    assert_has(text, "`encoding` setting");
    assert_has(insertion, "only ASCII");
    assert_has(overwrite, "Nothing changed");
    assert_eq!(std::fs::read(scene.path("a.txt"))?, b"caf\xE9=1\n");
    client.shutdown().await
}

#[tokio::test]
async fn a_miss_shows_the_real_lines_and_changes_nothing() -> Result<()> {
    let makefile = "all: app\n\tcc -o app main.c\n\nclean:\n\trm -f app\n";
    let scene = Scene::new([]).await?.file("Makefile", makefile).file("b.txt", "aaa\n");
    let client = scene.start().await?;

    let steps = [
        read("Makefile"),
        edit("Makefile", "    cc -o app main.c", "    cc -O2 -o app main.c"),
        edit("Makefile", "4\tclean:", "4\ttidy:"),
        edit("Makefile", "rm -rf app", "rm app"),
        edit("Makefile", "app", "tool"),
        read("b.txt"),
        edit("b.txt", "aa", "b"),
    ];
    let [_, spaces, numbers, near, many, _, overlapping] = act(&scene, &client, steps).await?;

    assert_has(&spaces, "the file has tabs where you have spaces");
    assert_has(&spaces, "2\t\tcc -o app main.c");
    assert_has(numbers, "Leave out the line numbers");
    assert_has(near, "5\t\trm -f app");
    assert_has(many, "lines 1, 2, 5");
    assert_has(overlapping, "lines 1, 1");
    assert_eq!(scene.disk("Makefile")?, makefile);
    client.shutdown().await
}

#[tokio::test]
async fn replace_all_reports_its_diff() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "x\ncat\ncat\n");
    let client = scene.start().await?;

    let all = json!({"file_path": "a.txt", "old_string": "cat", "new_string": "dog", "replace_all": true});
    let [_, result] = act(&scene, &client, [read("a.txt"), calls("edit", all)]).await?;

    assert_eq!(result, "Edited a.txt in 2 places, from line 2.");
    let diff = "@@ -1,3 +1,3 @@\n x\n-cat\n-cat\n+dog\n+dog\n";
    let meta = json!({"path": scene.path("a.txt"), "line": 2, "diff": diff});
    assert_eq!(client.events("tool/result")[1]["meta"], meta);
    client.shutdown().await
}

#[tokio::test]
async fn a_change_keeps_mode_symlink_encoding_and_line_ends() -> Result<()> {
    let scene = Scene::new([])
        .await?
        .file("run.sh", utf16("a\r\nb\r\n"))
        .file("plain", "")
        .file("locked", "a\n");
    let mode =
        |name| std::fs::metadata(scene.path(name)).map(|found| found.permissions().mode() & 0o777);
    std::fs::set_permissions(scene.path("run.sh"), PermissionsExt::from_mode(0o755))?;
    std::fs::set_permissions(scene.path("locked"), PermissionsExt::from_mode(0o444))?;
    symlink("run.sh", scene.path("link"))?;
    let client = scene.start().await?;

    act(&scene, &client, [read("link"), edit("link", "a", "A")]).await?;
    assert_eq!(mode("run.sh")?, 0o755);
    let steps = [
        write("link", "c\nd\n"),
        write("new/deep/file", "x"),
        read("locked"),
        edit("locked", "a", "b"),
    ];
    let [.., refusal] = act(&scene, &client, steps).await?;

    assert_eq!(std::fs::read(scene.path("run.sh"))?, utf16("c\r\nd\r\n"));
    assert!(scene.path("link").is_symlink());
    assert_eq!((mode("run.sh")?, mode("new/deep/file")?), (0o755, mode("plain")?));
    assert_has(refusal, "read-only");
    client.shutdown().await
}

#[tokio::test]
async fn arguments_that_were_cut_off_write_nothing() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "old\n");
    let client = scene.start().await?;

    let cut = calls("write", r#"{"file_path": "a.txt", "content": "new and"#.into());
    let [_, result] = act(&scene, &client, [read("a.txt"), cut]).await?;

    assert_has(result, "Nothing ran");
    assert_eq!(scene.disk("a.txt")?, "old\n");
    client.shutdown().await
}

#[tokio::test]
async fn only_text_that_was_seen_can_be_changed() -> Result<()> {
    let scene = Scene::new([]).await?.file("a.txt", "a\nb\n");
    let client = scene.start().await?;
    let line = |offset| calls("read", json!({"file_path": "a.txt", "offset": offset, "limit": 1}));

    let steps = [edit("a.txt", "a", "A"), write("a.txt", "x\n"), line(1), write("a.txt", "x\n")];
    let [blind_edit, blind_write, _, half_read] = act(&scene, &client, steps).await?;
    assert_has(blind_edit, "you have not read it");
    assert_has(blind_write, "you have not read it");
    assert_has(half_read, "from line 2 on");

    act(&scene, &client, [line(2), write("a.txt", "x\n")]).await?;
    scene.write("a.txt", "x\ntheirs\n");
    let [stale, _] =
        act(&scene, &client, [write("a.txt", "y\n"), write("a.txt", "y\ntheirs\n")]).await?;
    assert_has(stale, "+theirs");
    assert_eq!(scene.disk("a.txt")?, "y\ntheirs\n");
    client.shutdown().await
}

#[tokio::test]
async fn a_long_file_is_read_in_windows_and_edited() -> Result<()> {
    let text: String = (1..=300_000).map(|number| format!("line {number}.\r\n")).collect();
    let scene =
        Scene::new([]).await?.file("long.txt", &text).file("huge.txt", "first\n".repeat(2000));
    std::fs::File::options().write(true).open(scene.path("huge.txt"))?.set_len(8 << 30)?;
    let client = scene.start().await?;
    let window =
        |path, offset| calls("read", json!({"file_path": path, "offset": offset, "limit": 2}));

    let steps = [
        window("long.txt", 250_000),
        edit("long.txt", "line 250000.\nline 250001.", "joined"),
        window("long.txt", 400_000),
        window("huge.txt", 1),
        edit("huge.txt", "first", "second"),
    ];
    let [middle, edited, past, start, refusal] = act(&scene, &client, steps).await?;

    assert_eq!(
        middle,
        "250000\tline 250000.\n250001\tline 250001.\n(More follows. Continue with offset 250002.)"
    );
    assert_eq!(edited, "Edited long.txt at line 250000.");
    assert!(scene.disk("long.txt")? == text.replace("line 250000.\r\nline 250001.", "joined"));
    assert_has(past, "past the last line, 299999");
    assert_has(start, "2\tfirst");
    assert_has(refusal, "limit of 64 MiB");
    client.shutdown().await
}

#[tokio::test]
async fn what_is_not_text_is_explained() -> Result<()> {
    let scene = Scene::new([]).await?.file("src/main.rs", "").file("a.bin", b"\x7fELF\0\0");
    let scene = scene.file("wide.js", "x".repeat(2500));
    assert!(scene.program("mkfifo").arg("pipe").status().await?.success());
    let client = scene.start().await?;

    let steps = ["src", "a.bin", "pipe", "src/mian.rs", "src/main.rs", "wide.js"].map(read);
    let [folder, binary, pipe, missing, empty, wide] = act(&scene, &client, steps).await?;

    assert_has(folder, "is a folder");
    assert_has(binary, "binary");
    assert_has(pipe, "not a file");
    assert_has(missing, "did you mean `main.rs`");
    assert_has(empty, "empty");
    assert_has(wide, "x… [500 more characters]");
    client.shutdown().await
}

#[tokio::test]
async fn a_line_that_was_shown_cut_short_is_not_overwritten() -> Result<()> {
    let long = "x".repeat(2001);
    let scene = Scene::new([]).await?.file("a.txt", format!("one\n{long}\n"));
    let client = scene.start().await?;

    let steps = [read("a.txt"), write("a.txt", "new\n"), edit("a.txt", "one", "two")];
    let [_, refused, _] = act(&scene, &client, steps).await?;

    assert_has(refused, "line 2 of a.txt is too long");
    assert_eq!(scene.disk("a.txt")?, format!("two\n{long}\n"));
    client.shutdown().await
}
