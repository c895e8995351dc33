//! `bash`, the `job_*` tools, and spill files for long results.

mod bash;
mod capture;
mod denial;
mod jobs;
mod lines;
mod spill;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![bash::Bash, jobs::JobTools, spill::Spill]
}
