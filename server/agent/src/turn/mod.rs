//! The steps of a turn.

mod model;
mod persona;
mod retry;
mod steps;
mod tool_calls;

pub(crate) use retry::RetryPolicy;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![steps::StepLoop, retry::Retry, persona::Persona, persona::PromptSection]
}
