//! `ask_user_question`.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::interaction::Questions;
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::interaction::{Question, QuestionOption};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub(crate) fn plugins() -> Vec<dsh_kernel::PluginEntry> {
    dsh_kernel::plugins![AskTool]
}

struct AskTool;

#[derive(Deserialize, JsonSchema)]
struct AskArgs {
    questions: Vec<Asked>,
}

#[derive(Deserialize, JsonSchema)]
struct Asked {
    id: String,
    question: String,
    /// A word or two.
    header: Option<String>,
    /// Best first. The user can always type their own.
    #[serde(default)]
    options: Vec<Offered>,
    #[serde(default)]
    multi_select: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Offered {
    label: String,
    description: Option<String>,
}

impl Plugin for AskTool {
    const NAME: &'static str = "tool-ask-user";
    const NEEDS: &'static [&'static str] = &[Tools::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.get::<Tools>()?.register(ctx, Self)
    }
}

impl Tool for AskTool {
    const NAME: &'static str = "ask_user_question";
    const DESCRIPTION: &'static str =
        "Ask the user and wait. Only for decisions that you cannot settle by looking.";
    const ACCESS: Access = Access::Session;
    type Args = AskArgs;

    async fn run(&self, call: &Arc<Call>, args: AskArgs) -> Result<Output> {
        let mut ids = HashSet::new();
        let is_sound =
            |asked: &Asked| !asked.question.trim().is_empty() && ids.insert(asked.id.clone());
        if args.questions.is_empty() || !args.questions.iter().all(is_sound) {
            return Err(fail!(
                "INVALID_ARGS",
                "send at least one question, each with text and an id of its own."
            ));
        }
        let questions = args.questions.into_iter().map(Question::from).collect();
        let service = call.agent.ctx.require::<dyn Questions>()?;
        let answers = service.ask(&call.agent, questions, &call.cancel).await?;
        Ok(Output::text(match answers.is_empty() {
            true => "The user dismissed the questions. Do not ask them again.".to_owned(),
            false => json!({"answers": answers}).to_string(),
        }))
    }
}

impl From<Asked> for Question {
    fn from(Asked { id, question, header, options, multi_select }: Asked) -> Self {
        let option = |Offered { label, description }| QuestionOption { label, description };
        let options = options.into_iter().map(option).collect();
        Self { id, question, header, options, multi_select }
    }
}
