//! Rebuilds when an embedded file changes, and lays a release binary out so that little of it is
//! resident.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const START_UP_ORDER: &str = "server/cli/start-up.ld";

fn main() {
    // `include_dir!` does not tell Cargo what it read.
    for path in ["bundles", "profiles", START_UP_ORDER] {
        println!("cargo::rerun-if-changed={path}");
    }
    // The script that renews the order must see every function under its own name.
    println!("cargo::rerun-if-env-changed=DSH_PLAIN_LINK");
    let is_plain = env::var_os("DSH_PLAIN_LINK").is_some();
    if !is_plain && variable("PROFILE") == "release" && variable("CARGO_CFG_TARGET_OS") == "linux" {
        let order = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join(START_UP_ORDER);
        // The system maps code 64 KiB at a time, so functions that run together belong together.
        let wishes = [
            format!("-T{}", order.display()),
            "-Wl,--icf=all".to_owned(),
            "-Wl,-z,pack-relative-relocs".to_owned(),
        ];
        for argument in wishes.iter().filter(|argument| links_and_runs(argument).is_some()) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Tries an argument on an empty program, since not every linker and C library takes it.
fn links_and_runs(argument: &str) -> Option<()> {
    let program = PathBuf::from(variable("OUT_DIR")).join("probe");
    let source = program.with_extension("rs");
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).args(["--target", &variable("TARGET"), "-o"]).arg(&program);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}"));
    let succeeds = |mut command: Command| command.output().is_ok_and(|ran| ran.status.success());
    (succeeds(rustc) && succeeds(Command::new(program))).then_some(())
}
