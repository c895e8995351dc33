//! A real OpenSSH server on loopback, with keys made for one test.

use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::support::*;

pub(super) struct Sshd {
    /// Where the far side mounts the scene's workspace. On this side there is no such folder, so
    /// whatever does not cross the link fails.
    pub(super) workspace: PathBuf,
    connections: Arc<Mutex<Vec<TcpStream>>>,
    _accepting: JoinSet<Result<()>>,
}

impl Sshd {
    /// Also points the scene's home patch at it.
    pub(super) async fn start(scene: &Scene) -> Result<Self> {
        provide(&["system", "sshd:openssh-server", "ssh:openssh-client", "bwrap:bubblewrap"])
            .await?;
        // Only a server that runs as root needs this folder.
        std::fs::create_dir_all("/run/sshd").ok();
        let (folder, mount) = (scene.root.join("ssh"), scene.root.join("far"));
        std::fs::create_dir(&folder)?;
        std::fs::create_dir(&mount)?;
        for key in ["host", "user"] {
            let mut generate = Command::new("ssh-keygen");
            generate.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(folder.join(key));
            anyhow::ensure!(generate.status().await?.success(), "ssh-keygen failed");
        }
        let (at, workspace) = (folder.display(), mount.join("project"));
        let far_side = format!(
            "env -i PATH='{path}' LANG=C.UTF-8 HOME={home} FAR_TOKEN=far-secret \
             bwrap --dev-bind / / --tmpfs {mount} --bind {real} {workspace} '{dsh}' --profile remote",
            path = std::env::var("PATH")?,
            home = scene.user_home.display(),
            mount = mount.display(),
            real = scene.workspace.display(),
            workspace = workspace.display(),
            dsh = env!("CARGO_BIN_EXE_dsh"),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let host_key = std::fs::read_to_string(folder.join("host.pub"))?;
        scene.write(folder.join("known_hosts"), format!("[127.0.0.1]:{port} {host_key}"));
        scene.write(
            folder.join("sshd_config"),
            format!("HostKey {at}/host\nAuthorizedKeysFile {at}/user.pub\nStrictModes no\nAuthenticationMethods publickey\nLogLevel ERROR\n"),
        );
        scene.write(
            folder.join("ssh_config"),
            format!("HostName 127.0.0.1\nPort {port}\nIdentityFile {at}/user\nIdentitiesOnly yes\nUserKnownHostsFile {at}/known_hosts\n"),
        );
        let command = json!(["ssh", "-F", folder.join("ssh_config"), "far", far_side]);
        let row = json!([{"id": "world", "name": "world-remote", "config": {"command": command}}]);
        scene.write(scene.home.join("cordis.patch.yml"), row.to_string());

        let (connections, mut accepting) = (Arc::<Mutex<_>>::default(), JoinSet::new());
        accepting.spawn(accept(listener, folder.join("sshd_config"), Arc::clone(&connections)));
        Ok(Self { workspace, connections, _accepting: accepting })
    }

    /// Breaks every connection, as a network would.
    pub(super) fn cut(&self) {
        self.connections.lock().drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.cut();
    }
}

/// Hands each socket to `sshd`, as inetd would, so that no port has to be guessed.
async fn accept(
    listener: TcpListener,
    config: PathBuf,
    connections: Arc<Mutex<Vec<TcpStream>>>,
) -> Result<()> {
    loop {
        let socket = listener.accept().await?.0.into_std()?;
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        let (input, output) =
            (OwnedFd::from(socket.try_clone()?), OwnedFd::from(socket.try_clone()?));
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.args(["-i", "-e", "-f"]).arg(&config).stdin(input).stdout(output).spawn()?;
        connections.lock().push(socket);
    }
}
