//! Keys, settings, questions, terminals, language servers and the remote world.

mod credentials;
mod language_servers;
mod questions;
mod remote;
mod settings;
mod ssh;
mod terminals;
mod tls;
mod tools;

use std::path::PathBuf;

use self::ssh::Sshd;
use crate::safety::Rig;
use crate::support::*;

/// Makes two tests of each scenario, one here and one over SSH.
macro_rules! in_both_worlds {
    ($($scenario:ident),* $(,)?) => {
        in_both_worlds!(@in local, Local, $($scenario),*);
        in_both_worlds!(@in over_ssh, Remote, $($scenario),*);
    };
    (@in $module:ident, $place:ident, $($scenario:ident),*) => {
        mod $module {$(
            #[tokio::test]
            async fn $scenario() -> anyhow::Result<()> {
                super::$scenario($crate::world::Place::$place).await
            }
        )*}
    };
}
use in_both_worlds;

#[derive(Clone, Copy)]
enum Place {
    Local,
    Remote,
}

/// A session whose work happens in the scene's workspace, reached directly or over SSH.
struct World {
    rig: Rig,
    /// The workspace's path in that world.
    cwd: PathBuf,
    sshd: Option<Sshd>,
}

impl World {
    async fn start(place: Place, scene: Scene) -> Result<Self> {
        let sshd = match place {
            Place::Local => None,
            Place::Remote => Some(Sshd::start(&scene).await?),
        };
        let cwd = sshd.as_ref().map_or(&scene.workspace, |sshd| &sshd.workspace).clone();
        let mut client = scene.connect(json!({"version": 1, "approvals": true})).await?;
        client.enter("dsh/session/new", json!({"cwd": cwd})).await?;
        Ok(Self { rig: Rig { scene, client }, cwd, sshd })
    }

    async fn finish(self) -> Result<()> {
        self.rig.finish().await
    }
}

impl std::ops::Deref for World {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

fn with_settings(scene: Scene, yaml: impl AsRef<[u8]>) -> Scene {
    let path = scene.home.join("settings.yaml");
    scene.file(path, yaml)
}
