//! The variables that a child inherits.

use std::collections::BTreeMap;

use anyhow::Result;
use globset::{Glob, GlobSet};

const SECRET_WORDS: &[&str] = &["KEY", "SECRET", "TOKEN", "PASSWORD", "PASSWD", "CREDENTIAL"];
/// These count only between underscores: `AUTH` is also in `AUTHOR`, and `PAT` in `PATH`.
const SECRET_PARTS: &[&str] = &["AUTH", "COOKIE", "DSN", "JWT", "PASS", "PASSPHRASE", "PAT"];
/// Git's numbered settings go together, as git fails if only the `KEY` ones are missing.
const PRIVATE_PREFIXES: &[&str] = &["DSH_", "GIT_CONFIG_COUNT", "GIT_CONFIG_VALUE_"];

pub(super) struct Scrubber {
    keep: GlobSet,
    drop: GlobSet,
}

impl Scrubber {
    pub(super) fn new(keep: &[String], drop: &[String]) -> Result<Self> {
        let set = |patterns: &[String]| {
            let globs: Result<Vec<_>, _> = patterns.iter().map(|each| Glob::new(each)).collect();
            GlobSet::new(globs?)
        };
        Ok(Self { keep: set(keep)?, drop: set(drop)? })
    }

    /// This process's environment without secrets. No setting brings back one of `credentials`.
    pub(super) fn environment(&self, credentials: &[String]) -> BTreeMap<String, String> {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        variables
            .filter(|(name, value)| !credentials.contains(name) && self.passes(name, value))
            .collect()
    }

    fn passes(&self, name: &str, value: &str) -> bool {
        !self.drop.is_match(name) && (self.keep.is_match(name) || !is_secret(name, value))
    }
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    // The sandbox guards the agent's socket, and an approved `git push` needs to find it.
    if name == "SSH_AUTH_SOCK" {
        return false;
    }
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || name.split('_').any(|part| SECRET_PARTS.contains(&part))
        || name.ends_with("_PWD")
        || PRIVATE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || value.contains("PRIVATE KEY-----")
        || has_password(value)
}

fn has_password(value: &str) -> bool {
    let address = value.trim_start_matches("jdbc:");
    value.contains('@') && url::Url::parse(address).is_ok_and(|url| url.password().is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_by_name_or_by_value() -> Result<()> {
        let scrubber = Scrubber::new(&["NPM_*".into()], &["INTERNAL_*".into()])?;
        for (name, value, passes) in [
            ("PATH", "/bin", true),
            ("GIT_AUTHOR_EMAIL", "a@example.com", true),
            ("DATABASE_URL", "postgres://app@db/app", true),
            ("DATABASE_URL", "postgres://app:hunter2@db/app", false),
            ("aws_secret_access_key", "x", false),
            ("GITHUB_PAT", "x", false),
            ("MYSQL_PWD", "x", false),
            ("PWD", "/x", true),
            ("DSH_HOME", "/x", false),
            ("NPM_TOKEN", "x", true),
            ("INTERNAL_HOST", "x", false),
        ] {
            assert_eq!(scrubber.passes(name, value), passes, "{name}={value}");
        }
        Ok(())
    }
}
