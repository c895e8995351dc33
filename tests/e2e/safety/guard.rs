//! What the guard does for commands, and what it cannot promise.

use super::*;

/// Prints all that it does to files, errors included.
const FILE_WORK: &str = r#"
set -u
mkdir -p a/b/ c; echo one > a/f; echo two >> a/f; cat a/f; mkdir a; rmdir a; rmdir c/.
(umask 077; echo > private; mkdir closed); (set -C; echo > a/f)
ln -s a/target soft; echo through > soft; ln a/f hard; ln -L soft followed; ln -s x soft
mv hard c/; mv a/f missing/; mv -n c/hard a/f; mv a/b c/b; cp -a a copy; echo > nowhere/f
echo moved > "$TMPDIR/m"; mv "$TMPDIR/m" m; mv private "$TMPDIR"; mv "$TMPDIR/private" .
truncate -s 2 m; perl -e 'truncate "m", 1'; sed -i s/one/1/ a/f; (cd c; echo up > ../up)
mkfifo pipe; echo piped > pipe & cat pipe; wait; (echo own > /dev/stdout) > log; cat log
cp /bin/echo run; ./run ran; tar cf "$TMPDIR/t" a; mkdir out; tar xf "$TMPDIR/t" -C out; rm -r copy
python3 -c 'import tempfile; tempfile.TemporaryFile(dir=".").write(b"x")'
seq 200 | xargs -P 4 -I N sh -c 'echo N > c/N && rm c/N'
ln -s nowhere/f lost; echo > lost
perl -e 'use Errno; $inner = fork; for (1..100) { # One makes a folder just as the other needs it.
    if ($inner) { until (mkdir "r$_/x") { $!{ENOENT} or kill(9, $inner), die $! } }
    else { mkdir "r$_"; select(undef, undef, undef, 0.001) until -d "r$_/x" } } wait'; rm -r r[0-9]*
find . -mindepth 1 \( -type d -printf '%p %M\n' -o -printf '%p %M %n %s %l\n' \) | sort
"#;

#[tokio::test]
async fn work_on_files_comes_out_as_it_does_with_no_sandbox() -> Result<()> {
    let outcome = async |patch: &str| {
        let scene = Scene::new([]).await?.patch(patch);
        let temp = scene.user_home.clone();
        let rig = Rig::start(scene.env("TMPDIR", temp)).await?;
        let result = rig.bash(FILE_WORK).await?;
        rig.finish().await.map(|()| result)
    };

    let expected = outcome("- {id: safety, config: {mode: danger-full-access}}").await?;

    assert_has(&expected, "./private -rw------- 1 1");
    for backend in BACKENDS {
        assert_eq!(outcome(&backend_patch(backend)).await?, expected, "under {backend}");
    }
    Ok(())
}

#[tokio::test]
async fn under_landlock_a_command_beside_a_secret_file_asks() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?.patch(&backend_patch("landlock"))).await?;
    let touch = || json!({"command": "touch m"});
    assert_eq!(rig.bash("echo alone").await?, "alone\n");
    rig.scene.write("api/.env", "A=dotenv-value\n");

    let (request, result) = rig.ask("bash", touch(), "rejected").await?;
    assert_eq!(request["title"], "Run a command that might read api/.env");
    assert_has(result, "bubblewrap");
    rig.ask("terminal_open", json!({}), "rejected").await?;
    assert!(!rig.scene.path("m").exists());

    // With nothing writable, the kernel hides it.
    rig.client.command("/permission read-only").await?;
    assert_has(rig.bash("cat /proc/thread-self/cwd/api/.env").await?, "Permission denied");
    rig.client.command("/permission workspace-write").await?;

    rig.ask("bash", touch(), "allowed-once").await?;
    rig.ask("bash", touch(), "allowed-always").await?;
    assert_has(rig.bash("ls m; cat api/.env").await?, "m\ncat: api/.env: Permission denied");
    rig.ask("read", json!({"file_path": "api/.env"}), "rejected").await?;
    rig.finish().await
}
