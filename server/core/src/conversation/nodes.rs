use std::collections::{BTreeMap, HashMap};

use dsh_protocol::session::NodePage;
use dsh_protocol::view::{Node, NodeData, ViewOp};
use serde_json::Value;

/// A page stops early once it holds this much text.
const PAGE_BYTES: usize = 1 << 20;

/// The nodes of one conversation, in the order in which they first appeared.
#[derive(Default)]
pub struct Nodes {
    in_order: BTreeMap<u64, Node>,
    places: HashMap<String, u64>,
    /// The changes not yet sent, once somebody wants them.
    pub(super) changes: Option<Vec<ViewOp>>,
}

impl Nodes {
    pub fn get(&self, id: &str) -> Option<&Node> {
        self.in_order.get(self.places.get(id)?)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Node> {
        self.in_order.values()
    }

    /// Replaces the node with this id, or adds it at the end. For a kind that clients may not
    /// know, `text` must be Markdown that stands on its own.
    pub fn upsert<D: NodeData>(
        &mut self,
        id: impl Into<String>,
        text: impl Into<String>,
        data: &D,
    ) {
        let data = serde_json::to_value(data).unwrap_or_default();
        self.put(Node { id: id.into(), kind: D::KIND.to_owned(), text: text.into(), data });
    }

    pub fn put(&mut self, node: Node) {
        if let Some(changes) = &mut self.changes {
            // A tool that starts and ends within one batch costs the client one change.
            changes
                .pop_if(|last| matches!(last, ViewOp::Upsert { node: last } if last.id == node.id));
            changes.push(ViewOp::Upsert { node: node.clone() });
        }
        let end = self.in_order.last_key_value().map_or(0, |(place, _)| place + 1);
        self.in_order.insert(*self.places.entry(node.id.clone()).or_insert(end), node);
    }

    pub fn append(&mut self, id: &str, more: &str) {
        let Some(node) = self.places.get(id).and_then(|place| self.in_order.get_mut(place)) else {
            return;
        };
        node.text.push_str(more);
        let Some(changes) = &mut self.changes else { return };
        match changes.last_mut() {
            Some(ViewOp::Append { id: last, text }) if last == id => text.push_str(more),
            _ => changes.push(ViewOp::Append { id: id.to_owned(), text: more.to_owned() }),
        }
    }

    pub fn remove(&mut self, id: &str) {
        if let Some(place) = self.places.remove(id) {
            self.in_order.remove(&place);
            self.changes
                .iter_mut()
                .for_each(|changes| changes.push(ViewOp::Remove { id: id.to_owned() }));
        }
    }

    pub(super) fn page(&self, before: Option<&str>, limit: usize) -> Option<NodePage> {
        let end = before.map_or(Some(u64::MAX), |id| self.places.get(id).copied())?;
        let mut older = self.in_order.range(..end).rev().map(|(_, node)| node).peekable();
        let (mut nodes, mut bytes) = (Vec::new(), 0);
        while let Some(node) = older.next_if(|_| nodes.len() < limit && bytes < PAGE_BYTES) {
            bytes += node.text.len() + string_bytes(&node.data);
            nodes.push(node.clone());
        }
        nodes.reverse();
        Some(NodePage { nodes, has_more: older.peek().is_some() })
    }

    /// Becomes `target` by the fewest changes that keep the order right.
    pub(super) fn become_like(&mut self, target: Nodes) {
        let shared =
            self.iter().zip(target.iter()).take_while(|(old, new)| old.id == new.id).count();
        let stale: Vec<_> = self.iter().skip(shared).map(|node| node.id.clone()).collect();
        stale.iter().rev().for_each(|id| self.remove(id));
        for node in target.in_order.into_values() {
            if self.get(&node.id) != Some(&node) {
                self.put(node);
            }
        }
    }
}

/// Images and diffs are in a node's data.
fn string_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(string_bytes).sum(),
        Value::Object(fields) => fields.values().map(string_bytes).sum(),
        _ => 0,
    }
}
