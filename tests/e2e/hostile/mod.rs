//! Input that is damaged, oversized or oddly saved, and clients that misbehave.

mod clients;
mod every_event;
mod forms;
mod fuzz;
mod limits;
mod stored;

use tokio::process::Command;

use crate::support::*;

const MIB: usize = 1 << 20;

/// Its traffic is too large, or too wrong, to be traced.
async fn untraced(script: impl IntoIterator<Item = Reply>) -> Result<Scene> {
    Ok(Scene::new(script).await?.env("DSH_TRACE", ""))
}

/// The binary, which is killed if it takes over 1 GiB of memory or 40 s of CPU time.
fn capped(scene: &Scene) -> Command {
    let mut command = scene.program("bash");
    let script = r#"ulimit -d 1048576 -t 40 -c 0 && exec "$0" "$@""#;
    command.args(["-c", script, env!("CARGO_BIN_EXE_dsh")]);
    command
}

/// Runs the capped binary to its end, with `input` on stdin.
async fn run_capped(scene: &Scene, arguments: &[&str], input: impl AsRef<[u8]>) -> Result<Outcome> {
    let file = scene.root.join("stdin");
    scene.write(&file, input);
    Outcome::of(capped(scene).args(arguments).stdin(std::fs::File::open(file)?).spawn()?).await
}

fn framed(body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("Content-Length: {}\r\n\r\n", body.as_ref().len()).as_bytes(), body.as_ref()].concat()
}
