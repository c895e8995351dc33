//! `/model` and `/effort`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::commands::{Command, Commands};
use dsh_core::llm::{Llm, ModelAdapter, ModelInfo};
use dsh_core::text::{code_span, markdown_text};
use dsh_kernel::{Context, NoConfig, Plugin, Service, suggest};
use dsh_protocol::events::ModelSelected;
use dsh_protocol::model::{ModelConfig, Route};
use dsh_protocol::session::{Choice, CommandResult};

pub(crate) struct ModelCommands;

impl Plugin for ModelCommands {
    const NAME: &'static str = "model-commands";
    const NEEDS: &'static [&'static str] = &[Commands::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let commands = ctx.get::<Commands>()?;
        let model = Command::new("model", "Switch the model", model).usage("[provider/model]");
        commands.register(ctx, model.arguments(async |agent| model_choices(&agent)))?;
        let effort =
            Command::new("effort", "Set how hard the model thinks", effort).usage("[effort]");
        commands.register(ctx, effort.arguments(async |agent| effort_choices(&agent)))
    }
}

fn full_name(config: &ModelConfig) -> String {
    format!("{}/{}", config.provider, config.model)
}

async fn model(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    if input.is_empty() {
        return Ok(CommandResult::choose("Model", model_choices(&agent)?));
    }
    let llm = agent.ctx.require::<Llm>()?;
    let adapter = llm.adapter(&agent.ctx, input.trim_end_matches('/')).ok();
    // A server is asked for its models only once the user has named it.
    if let Some(adapter) = adapter.filter(|adapter| adapter.can_discover()) {
        adapter.discover().await?;
        let (route, current) = (adapter.route(), llm.config_for(&agent)?);
        let choices = choices_of(&*adapter, &route, &current);
        ensure!(!choices.is_empty(), "{} serves no model yet; load or pull one", route.label);
        if choices.len() > 1 {
            return Ok(CommandResult::choose(markdown_text(&route.label), choices));
        }
    }
    let config = llm.select(&agent, &input)?;
    let mut text = format!("The model is now {}.", code_span(&full_name(&config)));
    if let Some(name) = missing_key(&llm.adapter(&agent.ctx, &config.provider)?.route()) {
        text += &format!(" It needs a key: run {}.", code_span(&format!("dsh login {name}")));
    }
    Ok(CommandResult::done(text))
}

fn missing_key(route: &Route) -> Option<&String> {
    route.credential.as_ref().filter(|_| !route.ready)
}

/// The routes that are ready come first.
fn model_choices(agent: &Agent) -> Result<Vec<Choice>> {
    let llm = agent.ctx.require::<Llm>()?;
    let current = llm.config_for(agent).unwrap_or_default();
    let mut routes: Vec<_> =
        llm.adapters(&agent.ctx).into_iter().map(|it| (it.route(), it)).collect();
    routes.sort_by_key(|(route, _)| !route.ready);
    let choices = routes.iter().flat_map(|(route, adapter)| {
        let more = (adapter.can_discover() && missing_key(route).is_none()).then(|| Choice {
            label: format!("{}/…", route.provider),
            description: format!("Ask {} for its models", route.label),
            line: format!("/model {}", route.provider),
            current: false,
        });
        choices_of(&**adapter, route, &current).into_iter().chain(more)
    });
    Ok(choices.collect())
}

fn choices_of(adapter: &dyn ModelAdapter, route: &Route, current: &ModelConfig) -> Vec<Choice> {
    let (mut models, is_used) = (adapter.models(), route.provider == current.provider);
    if is_used && models.iter().all(|model| model.id != current.model) {
        models.push(adapter.info(&current.model));
    }
    let choice = |model: ModelInfo| {
        let facts = [
            Some(route.label.clone()),
            model.context_window.map(|window| format!("{} context", short_count(window))),
            model.images.then(|| "images".to_owned()),
            missing_key(route).map(|name| format!("needs {name}")),
        ];
        let label = format!("{}/{}", route.provider, model.id);
        Choice {
            description: facts.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            line: format!("/model {label}"),
            current: is_used && model.id == current.model,
            label,
        }
    };
    models.into_iter().map(choice).collect()
}

fn short_count(tokens: u64) -> String {
    match tokens {
        1_000_000.. => format!("{}M", tokens / 1_000_000),
        _ => format!("{}k", tokens / 1000),
    }
}

async fn effort(agent: Arc<Agent>, input: String) -> Result<CommandResult> {
    let (config, model) = current_model(&agent)?;
    let name = code_span(&full_name(&config));
    ensure!(!model.efforts.is_empty(), "{name} has no efforts; the setting `efforts` lists them");
    if input.is_empty() {
        return Ok(CommandResult::choose("Effort", effort_choices(&agent)?));
    }
    let (effort, known) = (code_span(&input), model.efforts.join(", "));
    ensure!(
        model.efforts.contains(&input),
        "{name} has no effort {effort}{}; it takes {known}",
        suggest(&input, &model.efforts)
    );
    agent.session.append(&ModelSelected(ModelConfig { reasoning_effort: Some(input), ..config }));
    Ok(CommandResult::done(format!("The effort is now {effort}.")))
}

fn effort_choices(agent: &Agent) -> Result<Vec<Choice>> {
    let (config, model) = current_model(agent)?;
    let current = config.reasoning_effort.or(model.effort);
    let choice = |label: String| Choice {
        line: format!("/effort {label}"),
        current: current.as_ref() == Some(&label),
        label,
        ..Choice::default()
    };
    Ok(model.efforts.into_iter().map(choice).collect())
}

pub(crate) fn current_model(agent: &Agent) -> Result<(ModelConfig, ModelInfo)> {
    let llm = agent.ctx.require::<Llm>()?;
    let config = llm.config_for(agent)?;
    let model = llm.info(&agent.ctx, &config);
    Ok((config, model))
}
