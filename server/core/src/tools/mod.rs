//! `ctx.tools`: what the model can call, and the pipeline that every call goes through.

mod call;
mod pipeline;
mod typed;

pub use call::{Access, Call, Output};
pub use pipeline::{Decision, Execute, Guard, PostExecute, PreExecute, Prepared};
pub use typed::{Tool, parameters_of};

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_kernel::{Context, Registry};
use dsh_protocol::model::ToolSchema;
use serde_json::Value;

use crate::agent::Agent;

/// A tool whose schema is known only at run time. Built-in tools implement [`Tool`] instead.
#[async_trait]
pub trait DynTool: Send + Sync {
    fn schema(&self) -> &ToolSchema;

    /// Checks the arguments, and says what a call with them may do.
    fn access(&self, arguments: &Value) -> Result<Access>;

    fn timeout(&self) -> Option<Duration> {
        None
    }

    async fn run(&self, call: &Arc<Call>) -> Result<Output>;
}

type Mask = Arc<dyn Fn(&str) -> bool + Send + Sync>;

#[derive(Default)]
pub struct Tools {
    tools: Registry<Arc<dyn DynTool>>,
    masks: Registry<Mask>,
}
crate::plain_registry!(Tools, "tools", "tools");

impl Tools {
    pub fn register(&self, ctx: &Context, tool: impl Tool) -> Result<()> {
        self.register_dyn(ctx, Arc::new(typed::Typed::new(tool)))
    }

    pub fn register_dyn(&self, ctx: &Context, tool: Arc<dyn DynTool>) -> Result<()> {
        Ok(self.tools.insert(ctx, tool.schema().name.clone(), tool)?)
    }

    /// What the agent's model is offered, by name.
    pub fn schemas(&self, agent: &Agent) -> Vec<ToolSchema> {
        let (tools, masks) = (self.tools.values(&agent.ctx), self.masks.values(&agent.ctx));
        let schemas = tools.iter().map(|tool| tool.schema());
        schemas.filter(|schema| masks.iter().all(|keeps| keeps(&schema.name))).cloned().collect()
    }

    /// The tool of this name, if the agent is offered it.
    pub fn find(&self, agent: &Agent, name: &str) -> Option<Arc<dyn DynTool>> {
        let is_kept = self.masks.values(&agent.ctx).iter().all(|keeps| keeps(name));
        self.tools.get(&agent.ctx, name).filter(|_| is_kept)
    }

    /// Agents that see `ctx` are neither offered nor can call a tool whose name `keeps` refuses.
    /// Masks intersect, so none brings back what another hides.
    pub fn mask(
        &self,
        ctx: &Context,
        keeps: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Result<()> {
        Ok(self.masks.insert(ctx, crate::new_id(), Arc::new(keeps))?)
    }
}
