//! `check-traces FOLDER`, for the suites in other languages.

use anyhow::{Context, Result, ensure};
use dsh_test_traces::{Sides, check};

fn main() -> Result<()> {
    let folder = std::env::args_os().nth(1).context("usage: check-traces FOLDER")?;
    let messages = check(folder.as_ref(), Sides::Both)?;
    ensure!(messages > 0, "no server wrote a trace; set DSH_TRACE for each");
    println!("{messages} messages fit the schema.");
    Ok(())
}
