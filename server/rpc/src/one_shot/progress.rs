//! Prints a running session: its conversation for people, or its events for programs.

use std::collections::HashSet;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::sync::Arc;

use anyhow::Result;
use dsh_core::agent::Agent;
use dsh_core::conversation::{Conversation, View};
use dsh_core::launch::print;
use dsh_core::text::{plain_text, printable, shorten};
use dsh_kernel::Context;
use dsh_protocol::view::{
    AssistantNode, CommandNode, ContextNode, Node, NodeData, ReasoningNode, ToolNode, ToolStatus,
    UserNode, ViewOp,
};
use parking_lot::Mutex;
use serde::Deserialize;

const SHOWN_LINES: usize = 12;

pub(super) struct Progress(Mutex<Printer>);

struct Printer {
    agent: Arc<Agent>,
    view: View,
    json: bool,
    /// The latest reply. It is progress only if more work follows; else it is the answer.
    held_reply: Option<String>,
    /// The tool calls whose headings are printed.
    announced: HashSet<String>,
    lost: Option<anyhow::Error>,
}

impl Progress {
    /// Prints until `ctx` is disposed, and then whatever an interrupted turn still logged.
    pub(super) fn follow(ctx: &Context, agent: &Arc<Agent>, json: bool) -> Result<Arc<Self>> {
        let view = agent.ctx.require::<Conversation>()?.view_of(agent);
        if ctx.lookup::<dyn dsh_core::session::Persistence>().is_some() {
            writeln!(stderr(), "session {}", agent.id()).ok();
        }
        let printer = Printer {
            agent: agent.clone(),
            view,
            json,
            held_reply: None,
            announced: HashSet::new(),
            lost: None,
        };
        let progress = Arc::new(Self(Mutex::new(printer)));
        let (last, live, session) = (progress.clone(), progress.clone(), agent.session.clone());
        ctx.defer(async move { _ = last.0.lock().catch_up() })?;
        ctx.spawn(async move {
            loop {
                let next_seq = live.0.lock().catch_up();
                session.reached(next_seq).await;
            }
        })?;
        Ok(progress)
    }

    /// Fails if any of the output was lost.
    pub(super) fn finish(&self, answer: &str) -> Result<()> {
        let mut printer = self.0.lock();
        printer.catch_up();
        if !printer.json && !answer.is_empty() {
            let answer = if stdout().is_terminal() { printable(answer) } else { answer.to_owned() };
            printer.print_line(answer.trim_end_matches('\n'));
        }
        printer.lost.take().map_or(Ok(()), Err)
    }
}

impl Printer {
    fn print_line(&mut self, line: &str) {
        self.lost = self.lost.take().or(print(&format!("{line}\n")).err());
    }

    /// Returns the seq of the next event. A failure to print is no reason to stop the work.
    fn catch_up(&mut self) -> u64 {
        let (events, json) =
            (self.agent.session.events(self.view.next_seq(), usize::MAX), self.json);
        for event in events.iter().filter(|_| json) {
            self.print_line(&serde_json::to_string(event).unwrap_or_default());
        }
        for change in self.view.advance(&self.agent.session, &events) {
            if let ViewOp::Upsert { node } = change
                && let Some(text) = self.describe(node)
            {
                let lines =
                    self.held_reply.take().into_iter().chain([text]).collect::<Vec<_>>().join("\n");
                writeln!(stderr(), "{}", printable(&lines)).ok();
            }
        }
        self.view.next_seq()
    }

    fn describe(&mut self, node: Node) -> Option<String> {
        match node.kind.as_str() {
            UserNode::KIND | ContextNode::KIND | ReasoningNode::KIND | CommandNode::KIND => None,
            AssistantNode::KIND => {
                self.held_reply =
                    (node.data["streaming"] == false).then(|| node.text.trim().to_owned());
                None
            }
            ToolNode::KIND => self.describe_tool(ToolNode::deserialize(&node.data).ok()?, node),
            _ => Some(plain_text(&node.text)),
        }
    }

    fn describe_tool(&mut self, tool: ToolNode, node: Node) -> Option<String> {
        let detail = match tool.status {
            ToolStatus::Pending => return None,
            ToolStatus::Running => "",
            ToolStatus::Done if tool.meta.exit_code.is_none() => {
                tool.meta.diff.as_deref().unwrap_or_default()
            }
            ToolStatus::Done | ToolStatus::Failed => &node.text,
        };
        let mut lines = Vec::new();
        if self.announced.insert(node.id) {
            lines.push(format!(
                "> {} {}",
                tool.name,
                shorten(tool.title.lines().next().unwrap_or_default(), 200)
            ));
        }
        lines.extend(
            detail.lines().take(SHOWN_LINES).map(|line| format!("    {}", shorten(line, 200))),
        );
        lines.extend(detail.lines().nth(SHOWN_LINES).map(|_| "    …".to_owned()));
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}
