//! The shipped profile, booted in the test's process so that it can hold the test's own plugins.

use std::sync::Arc;

use anyhow::Result;
use dsh::{App, Setup};
use dsh_core::agent::{Agent, Agents};
use dsh_core::credentials::Credentials;
use dsh_core::launch::{Flags, Home};
use dsh_kernel::PluginEntry;

use super::Scene;

impl Scene {
    /// `patch` may name any of `plugins`.
    pub async fn boot(&self, patch: &str, plugins: Vec<PluginEntry>) -> Result<(App, Arc<Agent>)> {
        let route = format!(
            "- {{id: deepseek, config: {{baseUrl: '{}', credential: SCRIPTED_KEY, model: m}}}}",
            self.model.url
        );
        self.write("patch.yml", format!("{route}\n{patch}"));
        let setup = Setup {
            home: Home { config: self.home.clone(), data: self.home.clone() },
            profile: "editor".into(),
            patches: vec![self.path("patch.yml")],
            flags: Flags::default(),
            starts_programs: true,
        };
        let mut catalog = dsh::catalog();
        catalog.extend(plugins);
        let app = setup.boot(catalog).await?;
        app.ctx.require::<dyn Credentials>()?.set("SCRIPTED_KEY", "sk-scripted-0123456789")?;
        let agent = app.ctx.require::<Agents>()?.create(&self.workspace).await?;
        Ok((app, agent))
    }
}
