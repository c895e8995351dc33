//! Ordinary work needs no approval.

use super::*;

#[tokio::test]
async fn rust_node_and_python_projects_build_and_test() -> Result<()> {
    let own = |name: &str, folder: &str| {
        std::env::var_os(name).or_else(|| Some(std::env::home_dir()?.join(folder).into()))
    };
    for backend in BACKENDS {
        let manifest = "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\nitoa = '1'\n";
        let scene = Scene::new([])
            .await?
            .patch(&backend_patch(backend))
            .env("CARGO_HOME", own("CARGO_HOME", ".cargo").context("no home")?)
            .env("RUSTUP_HOME", own("RUSTUP_HOME", ".rustup").context("no home")?)
            .file("Cargo.toml", manifest)
            .file(
                "src/lib.rs",
                "#[test] fn t() { assert_eq!(itoa::Buffer::new().format(7), \"7\") }",
            )
            .file("package.json", r#"{"scripts": {"test": "node --test a.test.js"}}"#)
            .file("a.test.js", "require('node:test')('t', () => require('dep'))")
            .file("node_modules/dep/index.js", "require('fs').readFileSync(__dirname + '/a.pem')")
            .file("node_modules/dep/a.pem", "")
            .file("test_a.py", PYTHON_TEST);
        let rig = Rig::start(scene).await?;

        assert_has(rig.bash("cargo test --offline --lib").await?, "1 passed");
        assert_has(rig.bash("npm test").await?, "pass 1");
        let python = "python3 -m venv --without-pip .venv && .venv/bin/python -m unittest";
        assert!(rig.bash(python).await?.ends_with("\nOK\n"));
        rig.finish().await?;
    }
    Ok(())
}

const PYTHON_TEST: &str = "
import multiprocessing, tempfile, unittest

class Test(unittest.TestCase):
    def test(self):
        with tempfile.TemporaryFile(), multiprocessing.get_context('fork').Pool(1) as pool:
            self.assertEqual(pool.map(abs, [-1]), [1])
";

#[tokio::test]
async fn git_works_beside_a_tracked_secret_and_leaves_it_as_it_is() -> Result<()> {
    for backend in BACKENDS {
        let scene = Scene::new([]).await?.patch(&backend_patch(backend)).file("a.txt", "one\n");
        let scene = scene.file("my app/.env", format!("A=tracked-value{}\n", "#".repeat(80)));
        make_repository(&scene).await?;
        let rig = Rig::start(scene).await?;

        rig.accept_exposure(backend).await?;

        assert_lacks(rig.bash("cat 'my app/.env'; grep -r A= my*").await?, "tracked-value");
        let history = rig.bash("git log -p; git show; git grep A= HEAD").await?;
        assert!(history.contains("+one") && !history.contains("tracked-value"), "{history}");
        assert_eq!(rig.bash("echo two >> a.txt; git status -s").await?, " M a.txt\n");
        assert_eq!(rig.bash("git diff --numstat").await?, "1\t0\ta.txt\n");
        let commit =
            "git stash -q; git stash pop -q; git switch -qc b; git add -A; git commit -qm Second";
        assert_eq!(rig.bash(commit).await?, "(no output)");

        let after = by_hand(&rig.scene, "git status -s; git show --name-only --format=%s").await?;
        assert_eq!(after, "Second\n\na.txt\n");
        rig.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn git_passes_over_an_untracked_secret_and_what_the_user_ignores() -> Result<()> {
    for backend in BACKENDS {
        let scene = Scene::new([]).await?.patch(&backend_patch(backend));
        make_repository(&scene).await?;
        let scene = scene.file(".envrc", "A=1\n").file("a.txt", "").file("b.mine", "");
        let scene = scene.file("../home/ignored", "*.mine");
        let scene = scene.file("../home/more", "[core]\nexcludesFile = ~/ignored\n");
        by_hand(&scene, "git config --global include.path more").await?;
        let rig = Rig::start(scene).await?;

        rig.accept_exposure(backend).await?;

        let work =
            "git stash -qu && git stash pop >/dev/null && git add . && git add -A && git status -s";
        assert_eq!(rig.bash(work).await?, "A  a.txt\n");
        assert_eq!(rig.scene.disk(".envrc")?, "A=1\n");
        rig.finish().await?;
    }
    Ok(())
}

#[tokio::test]
async fn git_commits_from_a_subfolder_and_from_a_linked_worktree() -> Result<()> {
    let scene = Scene::new([]).await?.file("sub/a.txt", "");
    make_repository(&scene).await?;
    by_hand(&scene, "git worktree add -q ../linked").await?;
    let mut rig = Rig::start(scene).await?;

    for folder in ["workspace/sub", "linked"] {
        rig.client.enter("dsh/session/new", json!({"cwd": rig.scene.root.join(folder)})).await?;
        assert_eq!(rig.bash("touch b; git add b; git commit -qm More").await?, "(no output)");
        let hook = "touch $(git rev-parse --git-common-dir)/hooks/pre-commit";
        assert_has(rig.bash(hook).await?, "Read-only");
    }
    rig.finish().await
}
