//! What the chat shows of compaction. The messages that were replaced stay on the screen.

use dsh_core::compaction::{CompactionEnd, CompactionPrune, CompactionStart, CompactionSummary};
use dsh_core::conversation::{Fold, Nodes};
use dsh_core::text::markdown_text;
use dsh_protocol::events::{SessionEvent, StepStart, TurnEnd, TurnStart};
use dsh_protocol::view::{ContextNode, Level, NoticeNode};

#[derive(Default)]
pub(super) struct CompactionNodes {
    /// The notice of the automatic compaction that runs. A manual one has its command's node.
    running: Option<String>,
    /// The notice of this step's pruning, and how many messages it counts.
    pruned: Option<(String, usize)>,
}

impl Fold for CompactionNodes {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        let id = || format!("compaction-{}", event.seq);
        if let Some(CompactionStart { manual: false }) = event.parse() {
            notice(nodes, self.running.insert(id()), Level::Info, "Compacting the conversation…");
        } else if let Some(CompactionSummary { message, .. }) = event.parse() {
            nodes.upsert(id(), message.text(), &ContextNode { plugin: "compaction".to_owned() });
        } else if let Some(end) = event.parse::<CompactionEnd>()
            && let Some(id) = self.running.take()
        {
            let level = if end.error.is_some() { Level::Warning } else { Level::Info };
            notice(nodes, &id, level, &describe(&end));
        } else if event.is::<CompactionPrune>() {
            let (id, count) = self.pruned.get_or_insert_with(|| (id(), 0));
            *count += 1;
            let outputs = if *count == 1 { "output" } else { "outputs" };
            notice(
                nodes,
                id,
                Level::Info,
                &format!("Shortened {count} long {outputs} to save context."),
            );
        } else if event.is::<StepStart>() {
            self.pruned = None;
        } else if (event.is::<TurnEnd>() || event.is::<TurnStart>())
            && let Some(id) = self.running.take()
        {
            nodes.remove(&id);
        }
    }
}

pub(super) fn describe(end: &CompactionEnd) -> String {
    match end {
        CompactionEnd { error: Some(error), .. } => {
            format!("The conversation was not compacted: {}", markdown_text(error))
        }
        CompactionEnd { tokens_before, tokens_after, .. } => {
            format!(
                "Compacted the conversation from about {tokens_before} to {tokens_after} tokens."
            )
        }
    }
}

fn notice(nodes: &mut Nodes, id: &str, level: Level, text: &str) {
    nodes.upsert(id, text, &NoticeNode { level, code: None });
}
