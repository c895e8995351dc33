//! Approvals, permission presets, remembered rules, secret paths and workspace trust.

mod approval;
mod choices;
mod commands;
mod config;
mod confine;
mod files;
mod links;
mod policy;
mod rules;
mod script;
mod workspaces;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![approval::Approvals, policy::Policy]
}
