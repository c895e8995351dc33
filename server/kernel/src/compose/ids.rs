//! Keeps the ids of a composition unique, at a cost that does not grow with its size.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};

use super::Row;
use crate::suggest;

#[derive(Default)]
pub(super) struct Ids {
    taken: BTreeSet<String>,
    /// By plugin name, how many of `name`, `name-2` and so on are known to be taken.
    numbered: HashMap<String, usize>,
}

impl Ids {
    /// An empty id is left for [`Self::name_anonymous`].
    pub(super) fn claim(&mut self, id: &str) -> Result<()> {
        ensure!(
            id.is_empty() || self.taken.insert(id.to_owned()),
            "two rows have the id `{id}`; to change a row, name its `id` outside `insert`"
        );
        Ok(())
    }

    pub(super) fn release(&mut self, rows: &[Row]) {
        for row in rows {
            self.taken.remove(&row.id);
            self.numbered.clear();
            self.release(row.children.as_deref().unwrap_or_default());
        }
    }

    /// A row without an id takes its plugin's name, numbered if that is taken.
    pub(super) fn name_anonymous(&mut self, rows: &mut [Row]) {
        for row in rows {
            while row.id.is_empty() {
                let number = self.numbered.entry(row.name.clone()).or_default();
                *number += 1;
                let id =
                    if *number == 1 { row.name.clone() } else { format!("{}-{number}", row.name) };
                if self.taken.insert(id.clone()) {
                    row.id = id;
                }
            }
            self.name_anonymous(row.children.as_deref_mut().unwrap_or_default());
        }
    }

    pub(super) fn suggest(&self, id: &str) -> String {
        suggest(id, &self.taken)
    }
}
