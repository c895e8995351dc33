//! Nodes for the events that process plugins and clients append. They need no running plugin.

use dsh_core::conversation::{Fold, Nodes};
use dsh_protocol::events::SessionEvent;
use dsh_protocol::plugin::{EVENT_PREFIX, PluginEventData};
use dsh_protocol::view::Node;

pub(super) struct PluginEvents;

impl Fold for PluginEvents {
    fn fold(&mut self, event: &SessionEvent, nodes: &mut Nodes) {
        if event.kind.starts_with(EVENT_PREFIX)
            && let Ok(PluginEventData { data, node: Some(node) }) = event.data.parse()
        {
            let id =
                format!("{}:{}", event.kind, node.id.unwrap_or_else(|| format!("#{}", event.seq)));
            nodes.put(Node { id, kind: event.kind.to_string(), text: node.text, data });
        }
    }
}
