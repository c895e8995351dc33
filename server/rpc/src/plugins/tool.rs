//! A tool whose body runs at the other end of a connection.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use dsh_core::fail;
use dsh_core::safety::Safety;
use dsh_core::tools::{Access, Call, DynTool, Output};
use dsh_protocol::methods::CallPluginTool;
use dsh_protocol::model::ToolSchema;
use dsh_protocol::plugin::{PluginTool, PluginToolParams, PluginToolResult};
use serde_json::Value;

use super::link::Link;
use crate::content;
use crate::validate::Shape;

pub(super) struct RemoteTool {
    link: Link,
    schema: ToolSchema,
    shape: Shape,
    access: Access,
    timeout: Duration,
}

impl RemoteTool {
    pub(super) fn new(link: Link, tool: PluginTool) -> Result<Self> {
        let PluginTool { name, description, mut parameters, read_only, timeout_ms } = tool;
        super::check_name("tool", &name)?;
        match parameters
            .as_object_mut()
            .map(|fields| fields.entry("type").or_insert("object".into()))
        {
            Some(kind) if kind == "object" => {}
            _ => {
                return Err(fail!(
                    "INVALID_PARAMS",
                    "the parameters of `{name}` must be a JSON Schema of type `object`"
                ));
            }
        }
        Ok(Self {
            link,
            shape: Shape::new(&parameters)
                .map_err(|error| error.context(format!("the parameters of `{name}`")))?,
            schema: ToolSchema { name, description, parameters },
            access: if read_only { Access::Read } else { Access::Execute },
            timeout: Duration::from_millis(timeout_ms.unwrap_or(60_000)),
        })
    }
}

#[async_trait]
impl DynTool for RemoteTool {
    fn schema(&self) -> &ToolSchema {
        &self.schema
    }

    fn access(&self, arguments: &Value) -> Result<Access> {
        self.shape.check(arguments).map(|()| self.access)
    }

    async fn run(&self, call: &Arc<Call>) -> Result<Output> {
        call.agent.ctx.require::<dyn Safety>()?.admit_outside(call).await?;
        let (session_id, cwd) = (call.agent.id().to_owned(), call.agent.session.header.cwd.clone());
        let params = PluginToolParams {
            session_id,
            cwd,
            call_id: call.id.clone(),
            name: call.name.clone(),
            arguments: call.arguments.clone(),
        };
        let answer = call
            .cancel
            .run_until_cancelled(self.link.call::<CallPluginTool>(&params, self.timeout))
            .await;
        output_of(
            answer
                .ok_or_else(|| fail!("ABORTED", "the turn was stopped while this call ran."))??,
        )
    }
}

pub(super) fn output_of(result: PluginToolResult) -> Result<Output> {
    let (content, _) = content::blocks_of(result.content)?;
    Ok(Output {
        content,
        error: result.is_error.then(|| "TOOL_ERROR".to_owned()),
        ..Output::default()
    })
}
