//! What the two ends say to each other. Processes and streams are numbered by the near end.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use dsh_core::files::{GlobQuery, GrepQuery, WriteOptions};
use dsh_core::process::{Confinement, Signal, Spawn};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(super) const ASK: &str = "world/ask";
pub(super) const TELL: &str = "world/tell";
/// Both ends must be the same release: an older one would ignore a rule that it does not know.
pub(super) const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Ask {
    /// Answered with [`RELEASE`]. Also shows that the link is alive.
    Hello {},
    Canonicalize {
        path: PathBuf,
    },
    Stat {
        path: PathBuf,
    },
    Read {
        path: PathBuf,
        offset: u64,
        limit: u64,
    },
    /// The `size` bytes follow on `stream`.
    Write {
        path: PathBuf,
        stream: u64,
        size: usize,
        options: WriteOptions,
    },
    Remove {
        path: PathBuf,
    },
    List {
        path: PathBuf,
    },
    Glob(GlobQuery),
    Grep(GrepQuery),
    Spawn {
        process: u64,
        pipes: Pipes,
        spec: Box<Spawn>,
    },
    Signal {
        process: u64,
        signal: Signal,
    },
    Wait {
        process: u64,
    },
    Machine {},
    Sandbox {},
    SecretFiles(Box<Confinement>),
    Release {
        scope: String,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Tell {
    Data {
        stream: u64,
        data: Binary,
    },
    /// The sender has no more.
    End {
        stream: u64,
    },
    /// The receiver has passed on this much, and has room for as much again.
    Credit {
        stream: u64,
        bytes: usize,
    },
    /// The receiver wants no more.
    Close {
        stream: u64,
    },
    /// Nobody holds the process any more, so it is to be killed.
    Forget {
        process: u64,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Pipes {
    pub(super) stdin: u64,
    pub(super) stdout: u64,
    pub(super) stderr: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spawned {
    pub(super) has_stdin: bool,
    pub(super) has_stderr: bool,
    pub(super) network: u64,
}

/// Bytes, as base64.
pub(super) struct Binary(pub(super) Vec<u8>);

impl Serialize for Binary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        BASE64_STANDARD.decode(text).map(Self).map_err(serde::de::Error::custom)
    }
}
