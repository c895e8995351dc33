//! Real Helix in a terminal, with nothing but a `languages.toml` entry.

use std::path::PathBuf;
use std::process::Command;

use anyhow::ensure;

use super::*;

/// A tmux server of the test's own.
struct Terminal {
    socket: PathBuf,
}

impl Terminal {
    fn tmux(&self, arguments: &[&str]) -> Result<String> {
        run(Command::new("tmux").arg("-S").arg(&self.socket).args(arguments))
    }

    fn press(&self, keys: &[&str]) -> Result<()> {
        self.tmux(&[&["send-keys"], keys].concat()).map(drop)
    }

    async fn shows(&self, text: &str) -> Result<String> {
        let screen = || self.tmux(&["capture-pane", "-p"]).unwrap_or_default();
        let shown =
            eventually(text, || Some(screen()).filter(|screen| screen.contains(text))).await;
        shown.with_context(screen)
    }

    /// Chooses a code action.
    async fn act(&self, title: &str) -> Result<()> {
        self.press(&["Space", "a"])?;
        let screen = self.shows(title).await?;
        let offered = screen.lines().filter(|line| line.contains("dsh: "));
        for _ in offered.take_while(|line| !line.contains(title)) {
            self.press(&["Down"])?;
        }
        self.press(&["Enter"])
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]).ok();
    }
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[tokio::test]
async fn helix_gets_an_edit_into_an_unsaved_buffer() -> Result<()> {
    provide(&["system", "tmux:tmux"]).await?;
    let helix = provide(&["conda", "helix", "helix=25.07.1"]).await?.join("bin/hx");
    let languages = format!(
        "[language-server.dsh]\ncommand = {:?}\n\n[[language]]\nname = \"python\"\nlanguage-servers = [\"dsh\"]\n",
        env!("CARGO_BIN_EXE_dsh")
    );
    let script =
        [read("a.py"), edit("a.py", "n = 21", "n = 42"), says("Doubled."), says("It sets n.")];
    let scene = Scene::new(script).await?.file("a.py", "s = '🙂'; n = 21\n").file(".git/HEAD", "");
    scene.write(scene.user_home.join(".config/helix/languages.toml"), languages);
    let terminal = Terminal { socket: scene.root.join("tmux") };
    let mut start = scene.program("tmux");
    start.arg("-S").arg(&terminal.socket).args(["-u", "new", "-d", "-x", "100", "-y", "24"]);
    run(start.arg(helix).args(["-v", "a.py"]).as_std_mut())?;

    terminal.shows("n = 21").await?;
    terminal.press(&["O", "# double it"])?;
    terminal.shows("# double it").await?;
    terminal.press(&["Escape"])?;
    terminal.shows("NOR").await?;
    let log = scene.user_home.join(".cache/helix/helix.log");
    eventually("the server", || {
        scene.disk(&log).ok().filter(|log| log.contains("textDocument/didOpen"))
    })
    .await?;
    terminal.act("Act on this comment").await?;

    assert_has(terminal.shows("dsh: Doubled.").await?, "n = 42");
    assert!(scene.model.request(1).last_tool_result().starts_with("1\t# double it\n"));
    assert_eq!(scene.disk("a.py")?, "s = '🙂'; n = 21\n");
    terminal.press(&["u"])?;
    assert_has(terminal.shows("n = 21").await?, "# double it");

    terminal.act("Explain this").await?;
    terminal.shows("It sets n.").await.map(drop)
}
