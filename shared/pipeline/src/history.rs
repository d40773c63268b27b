//! What earlier runs did: one small document for each in `state/history/`, of which the newest are kept.
//!
//! An entry holds counts and keys, and nothing from inside a file.

use std::collections::BTreeMap;

use futures::stream::{self, StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::batch::{BatchSummary, Keys};
use crate::context::Pipeline;
use crate::document::{self, Document};
use crate::error::{Error, Result};
use crate::store::Condition;

const FOLDER: &str = "history/";
const KEPT_ENTRIES: usize = 200;
const READS_AT_ONCE: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// Ids sort in the order in which their runs began.
    pub id: String,
    pub command: String,
    pub input: String,
    pub began: Timestamp,
    pub milliseconds: u64,
    pub exit_status: u8,
    /// The summary's counts by name, without those that are zero.
    pub counts: BTreeMap<String, u64>,
    pub keys: Keys,
}

impl Document for HistoryEntry {}

impl HistoryEntry {
    /// For work that began at `began` and has just ended.
    pub fn new(command: &str, input: String, began: Timestamp, files: &BatchSummary) -> Self {
        let mut entry = Self {
            id: format!("{}-{:04x}", began.strftime("%Y%m%dT%H%M%S%.3fZ"), fastrand::u16(..)),
            command: command.to_owned(),
            input,
            began,
            milliseconds: Timestamp::now().duration_since(began).as_millis().try_into().unwrap_or_default(),
            exit_status: if files.failed > 0 { 2 } else { u8::from(files.rejected + files.partial > 0) },
            counts: BTreeMap::new(),
            keys: files.keys.clone(),
        };
        entry.count([
            ("accepted", files.accepted),
            ("partial", files.partial),
            ("rejected", files.rejected),
            ("failed", files.failed),
            ("unchanged", files.unchanged),
            ("replaced", files.replaced),
            ("renamed", files.renamed),
            ("retired", files.retired),
            ("departed", files.departed),
            ("records", files.stats.records),
            ("rejected_records", files.stats.rejected_records),
            ("repairs", files.stats.repairs.total()),
        ]);
        entry
    }

    pub fn count<'a>(&mut self, counts: impl IntoIterator<Item = (&'a str, u64)>) {
        let happened = counts.into_iter().filter(|(_, count)| *count > 0);
        self.counts.extend(happened.map(|(name, count)| (name.to_owned(), count)));
    }
}

impl Pipeline {
    /// Stores the entry, and drops the oldest beyond the limit.
    pub async fn add_to_history(&self, entry: &HistoryEntry) -> Result<()> {
        let state = &*self.stores.state;
        document::write(state, &format!("{FOLDER}{}.json", entry.id), entry, Condition::Any).await?;
        for key in self.history_keys().await?.iter().skip(KEPT_ENTRIES) {
            state.delete(key, None).await?;
        }
        Ok(())
    }

    /// Newest first.
    pub async fn history(&self, most: usize) -> Result<Vec<HistoryEntry>> {
        let entries = stream::iter(self.history_keys().await?).take(most).map(|key| async move {
            match document::read(&*self.stores.state, &key).await {
                // Entries are not synced, so a power cut can leave one empty.
                Err(Error::Damaged { .. }) => Ok(None),
                found => found,
            }
        });
        let entries: Vec<_> = entries.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(entries.into_iter().flatten().map(|(_, entry)| entry).collect())
    }

    async fn history_keys(&self) -> Result<Vec<String>> {
        let mut keys: Vec<_> = self.stores.state.list(FOLDER).map_ok(|object| object.key).try_collect().await?;
        keys.retain(|key| key.ends_with(".json"));
        keys.sort_by(|a, b| b.cmp(a));
        Ok(keys)
    }
}
