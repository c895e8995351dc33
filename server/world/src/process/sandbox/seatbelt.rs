//! Seatbelt, the sandbox of macOS.

use std::ffi::OsString;
use std::path::Path;

use super::layout::{Layout, Rule};

const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read* pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|tty|ttys[0-9]+|ptmx|fd/[0-9]+|dtracehelper)$"))
(allow system-socket (socket-domain AF_UNIX))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd"))
"#;

const NETWORK: &str = r#"(allow system-socket)
(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.trustd.agent"))
"#;

pub(super) fn wrapper(layout: &Layout) -> Vec<OsString> {
    let mut argv = vec![OsString::from("/usr/bin/sandbox-exec")];
    let mut profile = [BASE, if layout.network { NETWORK } else { "" }].concat();
    // Paths travel as parameters, so that none can be read as part of the profile.
    let mut add = |clauses: &str, path: &Path| {
        let name = format!("P{}", argv.len());
        profile += &clauses.replace("PATH", &format!("(param \"{name}\")"));
        let mut definition = OsString::from(format!("-D{name}="));
        definition.push(path);
        argv.push(definition);
    };
    // The last clause that matches wins, and deeper rules come later.
    for (path, rule) in &layout.rules {
        let clauses = match rule {
            Rule::Write => {
                "(allow file-read* file-write* (subpath PATH)) (deny file-write-unlink (literal PATH))\n"
            }
            Rule::Read => "(allow file-read* (subpath PATH)) (deny file-write* (subpath PATH))\n",
            Rule::Hide | Rule::StandIn(_) => "(deny file-read-data file-write* (subpath PATH))\n",
        };
        add(clauses, path);
    }
    for path in layout.temp.iter().chain(&layout.sockets) {
        add("(allow network-bind network-inbound network-outbound (subpath PATH))\n", path);
    }
    argv.extend(["-p".into(), profile.into()]);
    argv
}
