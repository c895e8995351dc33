use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use dsh_core::launch::{Flags, Home};

use crate::Setup;
use crate::commands::{doctor, login, plugin, sessions};

const EXAMPLES: &str = "\
Examples:
  dsh --profile demo             Watch a whole task; needs no key
  dsh login deepseek             Store a key for that model provider
  dsh \"fix the failing test\"     Run one task in this folder
  dsh --profile web              Chat in a browser

Editors start dsh with no arguments. DSH_HOME moves all that it stores; DSH_LOG=debug says more.";

/// A coding agent that lives in the editor.
#[derive(Parser)]
#[command(name = "dsh", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// One task to run in this folder. Piped input follows it; `-` is that input alone
    task: Option<String>,

    /// editor, headless, web, acp, demo, or one of your own [default: headless with a task, else editor]
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// Apply this patch file over the profile; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    patch: Vec<PathBuf>,
    /// Print the rows that would start, with every patch applied
    #[arg(long)]
    pub(crate) dump_config: bool,
    /// Print the rows of the profile's bundles alone
    #[arg(long, conflicts_with = "dump_config")]
    pub(crate) dump_default_config: bool,
    /// Append the log to this file instead of stderr
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) log_file: Option<PathBuf>,
    /// What the agent may do without asking
    #[arg(long, value_name = "PRESET", value_parser = ["read-only", "workspace-write", "danger-full-access"])]
    permission: Option<String>,

    /// Print the session's events, one JSON object a line, instead of the answer
    #[arg(long, help_heading = "One task")]
    json: bool,
    /// Print one JSON answer that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE", help_heading = "One task")]
    output_schema: Option<PathBuf>,
    /// Work in this folder instead of the current one
    #[arg(long, value_name = "FOLDER", conflicts_with = "resume", help_heading = "One task")]
    cwd: Option<PathBuf>,
    /// Continue this session
    #[arg(long, value_name = "ID", help_heading = "One task")]
    resume: Option<String>,
    /// The model, as provider/model
    #[arg(long, help_heading = "One task")]
    model: Option<String>,

    /// Serve stdin and stdout, which is the default
    #[arg(long, conflicts_with = "task", help_heading = "Serving")]
    stdio: bool,
    /// How messages are separated on stdio
    #[arg(long, value_enum, default_value_t, help_heading = "Serving")]
    framing: Framing,
    /// The web profile's port [default: any free one]
    #[arg(long, help_heading = "Serving")]
    port: Option<u16>,
    /// Do not start a browser
    #[arg(long, help_heading = "Serving")]
    no_open: bool,

    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Framing {
    #[default]
    Headers,
    Lines,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List, search, show, export, fork, verify or delete stored sessions
    Sessions(sessions::Arguments),
    /// Store a key for a model provider
    Login(login::Arguments),
    /// Check the sandbox, the model route and the setup
    Doctor(doctor::Arguments),
    /// Add, remove or list the bundles of a profile
    #[command(subcommand)]
    Plugin(plugin::Action),
    /// Print the JSON Schema of the protocol
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Arguments {
    pub(crate) fn setup(&self, home: Home) -> Result<Setup> {
        self.refuse_misspelt_command()?;
        let runs_one_task = self.json
            || self.task.as_ref().or(self.resume.as_ref()).or(self.model.as_ref()).is_some()
            || self.output_schema.as_ref().or(self.cwd.as_ref()).is_some();
        let implied = if runs_one_task { "headless" } else { "editor" };
        let flags = Flags {
            task: self.task.clone(),
            cwd: self.cwd.clone(),
            json: self.json,
            output_schema: self.output_schema.clone(),
            resume: self.resume.clone(),
            model: self.model.clone(),
            permission: self.permission.clone(),
            line_framing: self.framing == Framing::Lines,
            port: self.port,
            no_open: self.no_open,
        };
        // Stored sessions and keys must stay within reach while a plugin is broken.
        let is_housekeeping =
            matches!(self.command, Some(Command::Sessions(_) | Command::Login(_)));
        Ok(Setup {
            home,
            profile: self.profile.as_deref().unwrap_or(implied).to_owned(),
            patches: self.patch.clone(),
            flags,
            starts_programs: !is_housekeeping,
        })
    }

    /// `dsh doctr` must not set an agent to work. Naming the profile says that it is a task.
    fn refuse_misspelt_command(&self) -> Result<()> {
        let word = self.task.as_deref().filter(|task| !task.contains(char::is_whitespace));
        let Some(word) = word.filter(|_| self.profile.is_none()) else { return Ok(()) };
        let command = Self::command();
        let mut names = command.get_subcommands().map(clap::Command::get_name).chain(["help"]);
        match names.find(|name| strsim::damerau_levenshtein(word, name) <= name.len() / 5) {
            Some(name) => bail!(
                "there is no command `{word}`; did you mean `{name}`? To run it as a task, add `--profile headless`"
            ),
            None => Ok(()),
        }
    }
}
