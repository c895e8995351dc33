//! The model's todo list.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::conversation::{Conversation, Fold, Nodes};
use dsh_core::fail;
use dsh_core::prompt::SystemPrompt;
use dsh_core::text::{markdown_text, one_line};
use dsh_core::tools::{Access, Call, Output, Tool, Tools};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_protocol::events::{EventData, SessionEvent, TurnStart};
use dsh_protocol::view::NodeData;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::state::compacted;

const MAX_TODOS: usize = 100;
const MAX_TODO_BYTES: usize = 1000;

/// Keeps the model's todo list, and shows it in the chat.
pub(super) struct Todos;

// The tool's arguments, the event and the node's data. Doc comments here would reach the model.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct TodoList {
    todos: Vec<Todo>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Todo {
    content: String,
    status: Status,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

impl EventData for TodoList {
    const TYPE: &'static str = "todo/write";
}

impl NodeData for TodoList {
    const KIND: &'static str = "todos";
}

impl TodoList {
    fn completed(&self) -> usize {
        self.todos.iter().filter(|todo| todo.status == Status::Completed).count()
    }

    fn to_markdown(&self) -> String {
        let line = |Todo { content, status }: &Todo| match (status, markdown_text(content)) {
            (Status::Pending, text) => format!("- [ ] {text}"),
            (Status::InProgress, text) => format!("- [ ] **{text}** (in progress)"),
            (Status::Completed, text) => format!("- [x] {text}"),
        };
        let lines = self.todos.iter().map(line).reduce(|list, line| list + "\n" + &line);
        lines.unwrap_or_else(|| "The todo list is empty.".to_owned())
    }
}

impl Plugin for Todos {
    const NAME: &'static str = "todos";
    const NEEDS: &'static [&'static str] = &[Conversation::KEY, SystemPrompt::KEY, Tools::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        ctx.get::<Conversation>()?.define(ctx, "todos", TodoNodes::default)?;
        ctx.get::<SystemPrompt>()?.fact(ctx, "todos", reminder)?;
        ctx.get::<Tools>()?.register(ctx, Self)
    }
}

fn reminder(agent: &Agent) -> Option<String> {
    let list = compacted::<TodoList>(&agent.session)?;
    (list.completed() < list.todos.len())
        .then(|| format!("Your todo list:\n{}", list.to_markdown()))
}

impl Tool for Todos {
    const NAME: &'static str = "todo_write";
    const DESCRIPTION: &'static str = "Replace your todo list, which the user sees. Use it for work \
        of three or more steps: keep one in progress, and update it as each is done.";
    const ACCESS: Access = Access::Session;
    type Args = TodoList;

    async fn run(&self, call: &Arc<Call>, mut list: TodoList) -> Result<Output> {
        if list.todos.len() > MAX_TODOS {
            return Err(fail!("INVALID_ARGS", "the limit is {MAX_TODOS} todos; merge some."));
        }
        let mut seen = HashSet::new();
        for (number, todo) in (1..).zip(&mut list.todos) {
            todo.content = one_line(&todo.content, MAX_TODO_BYTES);
            if todo.content.is_empty() || !seen.insert(todo.content.clone()) {
                let advice = "The list is unchanged; send it again without that one";
                return Err(fail!("INVALID_ARGS", "todo {number} is blank or repeated. {advice}."));
            }
        }
        call.agent.session.append(&list);
        Ok(Output::text(format!("{} of {} done.", list.completed(), list.todos.len())))
    }
}

/// Each turn shows its newest list only, at the place where it was written.
#[derive(Default)]
struct TodoNodes {
    in_this_turn: Option<String>,
}

impl Fold for TodoNodes {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if event.is::<TurnStart>() {
            self.in_this_turn = None;
        } else if let Some(list) = event.parse::<TodoList>() {
            let id = format!("todos:{}", event.seq);
            if let Some(older) = self.in_this_turn.replace(id.clone()) {
                nodes.remove(&older);
            }
            nodes.upsert(id, list.to_markdown(), &list);
        }
    }
}
