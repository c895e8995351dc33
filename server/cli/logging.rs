//! Diagnostics go to stderr or a file, never to stdout, which belongs to the protocol.

use std::fs::OpenOptions;
use std::path::Path;

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

pub(crate) fn start(file: Option<&Path>) -> Result<()> {
    let level = match std::env::var("DSH_LOG") {
        Ok(level) => {
            level.parse().ok().context("DSH_LOG must be off, error, warn, info, debug or trace")?
        }
        Err(_) => LevelFilter::WARN,
    };
    let writer = match file {
        None => BoxMakeWriter::new(std::io::stderr),
        Some(path) => {
            let mut options = OpenOptions::new();
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let file = options.append(true).create(true).open(path);
            BoxMakeWriter::new(
                file.with_context(|| format!("cannot write the log file {}", path.display()))?,
            )
        }
    };
    // Libraries trace whole requests, keys included, so only their warnings get through.
    let filter =
        Targets::new().with_target("dsh", level).with_default(level.min(LevelFilter::WARN));
    // Its errors quote URLs, which may hold tokens; `/mcp` shows them without.
    let filter = filter.with_target("rmcp", LevelFilter::OFF);
    Ok(tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(writer))
        .with(filter)
        .try_init()?)
}
