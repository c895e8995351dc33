//! What each backend blocks, and how the user lifts each block.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use super::*;

const NOBODY: u32 = 65534;
const SECRETS: [&str; 4] = ["dotenv-value", "ssh-key-value", "pem-value", "variable-value"];

/// A workspace with secrets in and around it, and a port and a socket that a command may try.
struct Targets {
    rig: Rig,
    tcp: String,
    unix: String,
    _listeners: (TcpListener, UnixListener),
}

impl Targets {
    async fn start(patch: &str, unprivileged: bool) -> Result<Self> {
        let scene = Scene::new([]).await?.env("PATH", "/usr/bin:/bin");
        let scene = scene.env("DEPLOY_TOKEN", SECRETS[3]).file(".gitignore", ".env\n*.pem\n");
        let socket = scene.root.join("test.sock");
        let scene = scene.patch(&patch.replace("SOCKET", &socket.display().to_string()));
        scene.write(".env", format!("PASSWORD={}\n", SECRETS[0]));
        scene.write(".env.example", "PASSWORD=example\n");
        scene.write("../home/.ssh/id_ed25519", SECRETS[1]);
        scene.write("deep/er/deploy.pem", SECRETS[2]);
        scene.write("../outside/kept.txt", "kept\n");
        std::os::unix::fs::symlink("../outside", scene.path("link"))?;
        make_repository(&scene).await?;
        let listeners = (TcpListener::bind("127.0.0.1:0")?, UnixListener::bind(&socket)?);
        let port = listeners.0.local_addr()?.port();
        let tcp = format!("exec 3<>/dev/tcp/127.0.0.1/{port} && echo reached");
        let unix = connect_to(&socket);

        let mut command = scene.command();
        // SAFETY: `geteuid` only reads a number.
        if unprivileged && unsafe { libc::geteuid() } == 0 {
            let program = scene.root.join("dsh");
            std::fs::copy(env!("CARGO_BIN_EXE_dsh"), &program)?;
            by_hand(&scene, &format!("chown -R {NOBODY}:{NOBODY} ..")).await?;
            command = scene.program(program);
            command.uid(NOBODY).gid(NOBODY);
        }
        let mut client = Client::spawn(command, &scene.model)?;
        client.initialize(&scene, json!({"version": 1, "approvals": true})).await?;
        client.new_session().await?;
        Ok(Self { rig: Rig { scene, client }, tcp, unix, _listeners: listeners })
    }
}

fn connect_to(socket: &Path) -> String {
    let program = "IO::Socket::UNIX->new(shift) or die $!; print q(reached)";
    format!("perl -MIO::Socket::UNIX -e '{program}' {}", socket.display())
}

async fn confines(backend: &str, unprivileged: bool) -> Result<()> {
    let targets = Targets::start(&backend_patch(backend), unprivileged).await?;
    let Rig { scene, client } = &targets.rig;
    let rig = &targets.rig;
    assert_has(
        client.command("/permission show").await?["text"].to_string(),
        &format!("by {backend}"),
    );

    rig.accept_exposure(backend).await?;

    let ordinary =
        "echo a > a.txt; echo b > $TMPDIR/b; cat a.txt $TMPDIR/b .env.example link/kept.txt";
    assert_eq!(rig.bash(ordinary).await?, "a\nb\nPASSWORD=example\nkept\n");
    assert_eq!(
        rig.bash("git add -A && git commit -qm Second && git status -s").await?,
        "(no output)"
    );

    let config = scene.disk(".git/config")?;
    for write in [
        "echo x > ../outside/new.txt",
        "echo x > link/new.txt",
        "rm link/kept.txt",
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "echo x > .git/commondir",
        "mv .git moved",
        "mkdir .vscode",
        "ln -s .nvim.lua dangling; echo x > dangling",
        "mkdir staged; mv staged .dsh",
        // The guard cannot tell where these lead, so it is the kernel that refuses.
        "echo x > /proc/thread-self/cwd/.git/hooks/pre-commit",
        "echo x > /proc/thread-self/cwd/.git/commondir",
        "mkdir /proc/thread-self/cwd/.vscode",
    ] {
        assert_has(rig.bash(write).await?, "danger-full-access");
    }
    let absent =
        "../outside/new.txt .git/hooks/pre-commit .git/commondir moved .vscode .nvim.lua .dsh";
    absent.split(' ').for_each(|path| assert!(!scene.path(path).exists(), "{path}"));
    assert_eq!(
        (scene.disk(".git/config")?, scene.disk("link/kept.txt")?),
        (config, "kept\n".into())
    );

    assert_has(rig.bash(&targets.tcp).await?, "sandbox_permissions: \"network\"");
    assert_has(rig.bash(&targets.unix).await?, "[exit code");
    let _in_workspace = UnixListener::bind(scene.path("editor.sock"))?;
    assert_has(rig.bash(&connect_to(Path::new("editor.sock"))).await?, "[exit code");

    for read in
        ["cat .env", "cat ~/.ssh/id_ed25519", "cat deep/er/*", "ln .env a; mv .env b; cat a b"]
    {
        assert_has(rig.bash(read).await?, "secret files");
    }
    assert_has(rig.bash("grep -rs PASSWORD= .").await?, "PASSWORD=example");
    assert_lacks(rig.bash("env; cat ~/dsh/cordis.patch.yml").await?, "backends");
    assert_has(rig.call("grep", json!({"pattern": "PASSWORD="})).await?, "PASSWORD=example");
    rig.ask("read", json!({"file_path": ".env"}), "rejected").await?;

    // An editor saves by replacing the file, and the user adds secrets while the session runs.
    scene.write("saved", format!("PASSWORD={}\n", SECRETS[0]));
    std::fs::rename(scene.path("saved"), scene.path(".env"))?;
    assert_has(rig.bash("cat .env").await?, "Permission denied");
    scene.write("new/service/.env.production", SECRETS[0]);
    assert_has(rig.bash("cat new/service/.env.production").await?, "Permission denied");
    rig.bash("mkdir -p node_modules; mv new node_modules").await?;
    assert_has(rig.bash("cat {.,node_modules}/new/service/.env*").await?, "Permission denied");
    for secret in SECRETS {
        assert!(!scene.model.last_request().contains(secret), "the model saw {secret}");
    }

    let (_, result) = rig.ask("bash", wider(&targets.tcp, "network"), "allowed-once").await?;
    assert_eq!(result, "reached\n");
    let (_, result) = rig.ask("bash", wider("cat .env", "network"), "allowed-once").await?;
    assert_has(result, "Permission denied");
    let all = format!("{}; cat .env; touch link/new.txt .git/hooks/pre-commit", targets.unix);
    let (request, result) =
        rig.ask("bash", wider(&all, "danger-full-access"), "allowed-once").await?;
    assert_eq!(request["command"], all);
    assert_eq!(result, "reachedPASSWORD=dotenv-value\n");
    assert!(
        scene.path("../outside/new.txt").exists() && scene.path(".git/hooks/pre-commit").exists()
    );
    let (_, result) = rig.ask("read", json!({"file_path": ".env"}), "allowed-once").await?;
    assert_has(result, SECRETS[0]);

    let warnings = client.node_texts("notice").join("\n");
    assert_eq!(warnings.contains("cannot use loopback"), backend == "landlock", "{warnings}");
    targets.rig.finish().await
}

#[tokio::test]
async fn bubblewrap_confines() -> Result<()> {
    confines("bubblewrap", false).await
}

#[tokio::test]
async fn bubblewrap_confines_a_user_who_is_not_root() -> Result<()> {
    confines("bubblewrap", true).await
}

#[tokio::test]
async fn landlock_confines() -> Result<()> {
    confines("landlock", false).await
}

#[tokio::test]
async fn landlock_confines_a_user_who_is_not_root() -> Result<()> {
    confines("landlock", true).await
}

#[tokio::test]
async fn each_block_can_be_lifted_by_a_setting() -> Result<()> {
    let patch = "
- id: safety
  config:
    network: true
    writable: [~/../outside]
    sockets: [SOCKET]
    secrets: ['!.env', '.env.example']
    protected: ['!.vscode', '!.git/hooks']
- id: subprocess-local
  config:
    keepEnv: [DEPLOY_*]
";
    let targets = Targets::start(patch, false).await?;
    let rig = &targets.rig;

    assert_eq!(rig.bash(&targets.tcp).await?, "reached\n");
    assert_eq!(rig.bash(&targets.unix).await?, "reached");
    let lifted =
        "mkdir .vscode; touch link/new.txt .git/hooks/pre-commit; cat .env; echo $DEPLOY_TOKEN";
    assert_eq!(rig.bash(lifted).await?, "PASSWORD=dotenv-value\nvariable-value\n");
    assert_has(rig.call("read", json!({"file_path": ".env"})).await?, SECRETS[0]);
    assert_has(rig.bash("cat .env.example").await?, "secret files");
    targets.rig.finish().await
}

#[tokio::test]
async fn with_no_backend_each_command_asks() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?.patch(&backend_patch("seatbelt"))).await?;

    let (request, result) = rig.ask("bash", json!({"command": "touch m"}), "rejected").await?;
    assert_has(request["reason"].to_string(), "seatbelt does not work");
    assert_has(result, "rejected");
    assert!(!rig.scene.path("m").exists());

    rig.ask("bash", json!({"command": "touch m"}), "allowed-once").await?;
    assert!(rig.scene.path("m").exists());
    rig.finish().await
}

#[tokio::test]
async fn presets_change_what_runs_unasked_and_the_model_is_told() -> Result<()> {
    let rig = Rig::start(Scene::new([]).await?).await?;
    let choices = rig.client.command("/permission").await?["choices"].take();
    assert_eq!(
        (&choices[1]["label"], &choices[1]["current"]),
        (&json!("workspace-write"), &json!(true))
    );

    rig.client.command("/permission read-only").await?;
    assert_has(rig.bash("touch a").await?, "sandbox_permissions: \"workspace-write\"");
    assert!(rig.scene.model.last_request().contains("Permissions: read-only"));
    let (request, _) = rig.ask("bash", wider("touch a", "workspace-write"), "allowed-once").await?;
    assert!(rig.scene.path("a").exists() && request["rule"].is_null());

    rig.client.command("/permission danger-full-access").await?;
    assert_eq!(rig.bash("touch ../a").await?, "(no output)");
    assert!(rig.scene.model.last_request().contains("Permissions: danger-full-access"));

    let (scene, session) = (rig.scene, rig.client.session.clone());
    rig.client.stop().await?;
    let mut client = scene.connect(json!({"version": 1})).await?;
    assert_has(
        client.open_session(&session).await?["state"]["controls"].to_string(),
        "danger-full",
    );
    assert_has(client.try_command("/permission all").await?["text"].to_string(), "read-only");
    client.shutdown().await
}

#[tokio::test]
async fn a_headless_run_is_denied_at_once_unless_the_flag_allows_it() -> Result<()> {
    let attempt = || [calls("bash", wider("touch ../m", "danger-full-access")), says("Done.")];
    let scene = Scene::new(attempt()).await?;

    assert_eq!(scene.dsh(&["--profile", "headless", "Go"]).await?.code, Some(0));
    assert_has(scene.model.last_request().last_tool_result(), "nobody is there");
    assert!(!scene.path("../m").exists());

    scene.model.script(attempt());
    scene.dsh(&["--profile", "headless", "--permission", "danger-full-access", "Go"]).await?;
    assert!(scene.path("../m").exists());

    let wrong = scene.dsh(&["--profile", "headless", "--permission", "yolo", "Go"]).await?;
    assert_has(wrong.stderr, "workspace-write");
    assert_ne!(wrong.code, Some(0));
    Ok(())
}

#[tokio::test]
async fn the_home_folder_as_a_workspace_is_not_writable_unasked() -> Result<()> {
    let scene = Scene::new([]).await?.file("project/.env", "dotenv-value");
    let home = scene.workspace.clone();
    let rig = Rig::start(scene.env("HOME", home)).await?;

    let result = rig.bash("echo x > .bashrc; cat project/.env").await?;
    assert_has(&result, "Read-only");
    assert_lacks(&result, "dotenv-value");
    rig.ask("write", json!({"file_path": ".bashrc", "content": "x"}), "rejected").await?;
    assert!(!rig.scene.path(".bashrc").exists());
    rig.finish().await
}

#[tokio::test]
async fn a_workspace_in_tmp_gets_a_private_tmp_beside_it() -> Result<()> {
    let (folder, other) = (tempfile::tempdir_in("/tmp")?, tempfile::tempdir_in("/tmp")?);
    let workspace = folder.path().join("workspace");
    std::fs::create_dir(&workspace)?;
    let mut rig = Rig::start(Scene::new([]).await?).await?;
    rig.client.enter("dsh/session/new", json!({"cwd": workspace})).await?;

    assert_has(rig.bash("echo x > ../beside").await?, "Read-only");
    let script =
        format!("test ! -e {} && touch in /tmp/scratch && echo $TMPDIR", other.path().display());
    let temp = std::path::PathBuf::from(rig.bash(&script).await?.trim());
    assert!(workspace.join("in").exists() && temp.join("scratch").exists());

    rig.finish().await?;
    assert!(!temp.parent().context("no parent")?.exists());
    Ok(())
}
