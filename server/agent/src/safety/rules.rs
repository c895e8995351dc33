//! What `allowed-always` keeps.

use std::fmt;
use std::path::PathBuf;

use dsh_core::safety::Grant;
use serde::{Deserialize, Serialize};

use super::script::simple_commands;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub(super) enum Rule {
    /// The words are as typed, with their quotes.
    Command {
        words: Vec<String>,
        any_arguments: bool,
        grant: Grant,
    },
    Read {
        path: PathBuf,
    },
    Write {
        path: PathBuf,
    },
    /// Any confined command, although the sandbox cannot be sure to hide secret files from it.
    BesideSecrets,
}

/// Programs that no argument makes dangerous.
const HARMLESS: &str = "echo true false pwd sleep date";
/// Programs whose second word says what they do.
const WITH_SUBCOMMANDS: &str = "git cargo rustup npm pnpm yarn bun pip pip3 uv poetry go gem bundle
    composer dotnet mvn gradle make just brew";
/// Subcommands whose arguments say what they do.
const OPEN_ENDED: &str = "run exec x dlx tool config submodule bisect rebase";

impl Rule {
    /// One exact rule for each part of `command`; none if it is too involved for rules.
    pub(super) fn for_command(command: &str, grant: Grant) -> Vec<Self> {
        let parts = simple_commands(command).unwrap_or_default().into_iter();
        parts.map(|words| Self::Command { words, any_arguments: false, grant }).collect()
    }

    /// The rules to offer, so that the user is not asked again for much the same thing.
    pub(super) fn generalize(exact: Vec<Self>) -> Vec<Self> {
        let mut rules = Vec::new();
        for mut rule in exact {
            if let Self::Command { words, any_arguments, .. } = &mut rule
                && let Some(length) = telling_words(words)
            {
                words.truncate(length);
                *any_arguments = true;
            }
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
        rules
    }

    pub(super) fn covers(&self, needed: &Self) -> bool {
        match (self, needed) {
            (
                Self::Command { words, any_arguments, grant },
                Self::Command { words: asked, grant: wanted, .. },
            ) => {
                grant >= wanted && (words == asked || (*any_arguments && asked.starts_with(words)))
            }
            _ => self == needed,
        }
    }
}

fn telling_words(words: &[String]) -> Option<usize> {
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|each| each == word);
    let is_subcommand =
        |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase()) && !is_in(OPEN_ENDED, word);
    match words {
        [program, ..] if is_in(HARMLESS, program) => Some(1),
        [program, second, ..] if is_in(WITH_SUBCOMMANDS, program) && is_subcommand(second) => {
            Some(2)
        }
        _ => None,
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { words, any_arguments, grant } => {
                let rest = if *any_arguments { " …" } else { "" };
                let access = match grant {
                    Grant::WorkspaceWrite => "writing to the workspace",
                    Grant::Network => "with the network",
                    Grant::DangerFullAccess => "outside the sandbox",
                };
                write!(formatter, "{}{rest} ({access})", words.join(" "))
            }
            Self::Read { path } => write!(formatter, "read {}", path.display()),
            Self::Write { path } => write!(formatter, "change {}", path.display()),
            Self::BesideSecrets => formatter.write_str("sandboxed commands beside secret files"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(approved: &str, asked: &str) -> bool {
        let kept = Rule::generalize(Rule::for_command(approved, Grant::Network));
        let needed = Rule::for_command(asked, Grant::Network);
        !needed.is_empty() && needed.iter().all(|part| kept.iter().any(|rule| rule.covers(part)))
    }

    #[test]
    fn a_rule_covers_its_own_program_and_nothing_smuggled_in() {
        for asked in ["echo a && echo b", "echo 'a; $(b)' \"c d\" 2>&1 | echo\necho >/dev/null"] {
            assert!(covers("echo hi", asked), "{asked}");
        }
        for asked in [
            "echo a | sh",
            "echo a & touch m",
            "echo `touch m`",
            "echo \"$(touch m)\"",
            "echo \"`touch m`\"",
            "echo <(touch m)",
            "echo ${x:=$(touch m)}",
            "echo $((a[$(touch m)]))",
            "echo a >> m",
            "echo a 2>&1 >m",
            "echo a >/dev/null/../../m",
            "echo <<E\n$(touch m)\nE",
            "echo a\n\\touch m",
            "echo a #\ntouch m",
            "echo() { touch m; }; echo",
            "LD_PRELOAD=m echo",
            "(touch m)",
            "echoes",
            "echo 'a",
        ] {
            assert!(!covers("echo hi", asked), "{asked}");
        }
    }

    #[test]
    fn only_a_telling_start_is_kept_as_a_prefix() {
        assert!(covers("npm install left-pad", "npm install"));
        assert!(!covers("npm install", "npm publish"));
        assert!(!covers("npm run build", "npm run deploy"));
        assert!(!covers("git -C a pull", "git -C a push"));
        assert!(covers("python3 fetch.py", "python3  fetch.py"));
        assert!(!covers("python3 fetch.py", "python3 fetch.py --all"));
        let [network, full] = [Grant::Network, Grant::DangerFullAccess]
            .map(|grant| Rule::for_command("curl a", grant).remove(0));
        assert!(full.covers(&network) && !network.covers(&full));
    }
}
