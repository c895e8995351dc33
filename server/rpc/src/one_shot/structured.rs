//! `--output-schema`: the model hands in its answer through a tool, which checks it.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use dsh_core::agent::Agent;
use dsh_core::agent::events::{Stop, TurnStopping};
use dsh_core::session::plugin_message;
use dsh_core::tools::{Access, Call, DynTool, Output, Tools};
use dsh_kernel::config_file::read_json;
use dsh_protocol::model::ToolSchema;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::validate::Shape;

const NAME: &str = "submit_answer";
const REMINDERS: u32 = 2;

pub(super) struct Submit {
    schema: ToolSchema,
    shape: Shape,
    /// Tool parameters must be an object, so any other answer travels as its `value`.
    wrapped: bool,
    answer: Mutex<Option<Value>>,
    reminders: AtomicU32,
}

impl Submit {
    pub(super) fn read(path: &Path) -> Result<Arc<Self>> {
        let place = || format!("--output-schema {}", path.display());
        let parameters = read_json(path)?.context("no such file, or it is empty");
        let mut parameters: Value = parameters.with_context(place)?;
        let (shape, wrapped) =
            (Shape::new(&parameters).with_context(place)?, parameters["type"] != "object");
        if wrapped {
            // References stay valid only if the definitions stay at the root.
            let definitions = ["$defs", "definitions"]
                .map(|key| Some((key, parameters.as_object_mut()?.shift_remove(key)?)));
            parameters = json!({"type": "object", "properties": {"value": parameters}, "required": ["value"]});
            definitions.into_iter().flatten().for_each(|(key, value)| parameters[key] = value);
        }
        let description = "Hand in the final answer. A program reads it, so call this once, when the work is done.".to_owned();
        let schema = ToolSchema { name: NAME.to_owned(), description, parameters };
        Ok(Arc::new(Self {
            schema,
            shape,
            wrapped,
            answer: Mutex::default(),
            reminders: AtomicU32::new(0),
        }))
    }

    pub(super) fn offer(self: &Arc<Self>, agent: &Agent) -> Result<()> {
        agent.ctx.require::<Tools>()?.register_dyn(&agent.ctx, self.clone())?;
        let submit = self.clone();
        Ok(agent.ctx.on_serial(move |event: Arc<TurnStopping>| {
            if submit.answer.lock().is_none()
                && submit.reminders.fetch_add(1, Ordering::Relaxed) < REMINDERS
            {
                event.step.agent.steer(plugin_message(
                    "output-schema",
                    format!("Now hand in the answer with `{NAME}`."),
                ));
            }
            async { Ok(None::<Stop>) }
        })?)
    }

    pub(super) fn answer(&self) -> Option<String> {
        self.answer.lock().as_ref().map(Value::to_string)
    }

    fn unwrapped<'a>(&self, arguments: &'a Value) -> &'a Value {
        if self.wrapped { &arguments["value"] } else { arguments }
    }
}

#[async_trait]
impl DynTool for Submit {
    fn schema(&self) -> &ToolSchema {
        &self.schema
    }

    fn access(&self, arguments: &Value) -> Result<Access> {
        self.shape.check(self.unwrapped(arguments)).map(|()| Access::Session)
    }

    async fn run(&self, call: &Arc<Call>) -> Result<Output> {
        *self.answer.lock() = Some(self.unwrapped(&call.arguments).clone());
        Ok(Output { concludes_turn: true, ..Output::text("Accepted.") })
    }
}
