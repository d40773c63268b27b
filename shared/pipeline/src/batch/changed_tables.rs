//! After a table has changed: rebuilds the rows of files that no sweep or run will read again, since they have left
//! raw or the input, and finds the folders of tables that are gone.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::future::ready;

use futures::stream::{self, StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::options::BatchOptions;
use super::scheduler::{Batch, Task};
use super::summary::{BatchSummary, Keys};
use crate::config::{Config, uploaded_name};
use crate::context::Pipeline;
use crate::document::{self, Document};
use crate::error::{Error, Result};
use crate::names::{hash, odd_name};
use crate::outcome::Status;
use crate::provenance::Provenance;
use crate::receipts::Index;
use crate::safe_move::remove_from_other_tables;
use crate::store::{Condition, Object};

const KEY: &str = "tables.json";
const REMOVALS_AT_ONCE: usize = 32;

/// The tables without `merge`, as earlier work found them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct KnownTables {
    /// Their [`fingerprint`] at the last sweep.
    sweep: Option<String>,
    /// The same at the last `run`, whose options may have given it other tables.
    run: Option<String>,
    /// The name and extension of each that has, or may have, files.
    folders: BTreeSet<(String, String)>,
}

impl Document for KnownTables {}

impl Pipeline {
    /// For after a sweep or run of everything, which has just taken the files in `taken`. Returns what became of the
    /// rebuilt files, and a warning for all that stays out of date.
    pub async fn follow_changed_tables(
        &self,
        taken: &Keys,
        options: &BatchOptions,
    ) -> Result<(BatchSummary, Vec<String>)> {
        let before: KnownTables = match document::read(&*self.stores.state, KEY).await {
            // It is not synced, so a power cut can leave it empty.
            Ok(None) | Err(Error::Damaged { .. }) => KnownTables::default(),
            Ok(Some((_, known))) => known,
            Err(error) => return Err(error),
        };
        let (mut known, mut rebuilt, mut warnings) = (before.clone(), BatchSummary::default(), Vec::new());
        let (last, today) = (if self.is_run() { &mut known.run } else { &mut known.sweep }, fingerprint(&self.config));
        if last.as_ref().is_some_and(|last| *last != today) && self.config.per_file_tables().next().is_some() {
            let (files, of_other_inputs) = self.outdated_silver(taken).await?;
            rebuilt = self.rebuild(files, options).await?;
            if of_other_inputs > 0 {
                warnings.push(format!(
                    "the files of other inputs ({of_other_inputs}) keep the tables that they were given; \
                     `silversmith replay --from silver` gives them today's"
                ));
            }
        }
        if rebuilt.failed == 0 && !rebuilt.stopped {
            *last = Some(today);
        }

        let folders = self.config.per_file_tables().map(|table| (table.name.clone(), table.format.extension().into()));
        known.folders = folders.collect();
        for (name, extension) in &before.folders - &known.folders {
            if let Some(folder) = self.folder_with_files(&name, &extension).await? {
                warnings.push(format!(
                    "the {extension} files in {folder} are no longer kept up to date, as no table writes them; delete them"
                ));
                known.folders.insert((name, extension));
            }
        }
        if known != before {
            document::write(&*self.stores.state, KEY, &known, Condition::Any).await?;
        }
        Ok((rebuilt, warnings))
    }

    /// The silver files of this input that were taken under other rules, and the number of those from other inputs.
    /// Those are left alone, since they may have come with another configuration.
    async fn outdated_silver(&self, taken: &Keys) -> Result<(Vec<Object>, u64)> {
        let index = Index::read(&self.stores).await?;
        let by_odd_name: HashMap<_, _> =
            index.receipts.values().map(|receipt| (odd_name(receipt.output_key()), receipt)).collect();
        let taken: HashSet<_> = taken.new.iter().chain(&taken.replaced).collect();
        let (mut files, mut of_other_inputs) = (Vec::new(), 0);
        let mut listing = self.stores.silver.list("");
        while let Some(file) = listing.try_next().await? {
            let receipt = index.receipts.get(uploaded_name(&file.key)).or_else(|| by_odd_name.get(&file.key).copied());
            // A receipt speaks only of a name's newest upload, and silver may hold an earlier one.
            let is_current = receipt.is_some_and(|receipt| {
                receipt.rules == self.config.rules()
                    && receipt.status != Status::Rejected
                    && (receipt.added_as.as_ref()).is_none_or(|key| *key == file.key)
            });
            if is_current || taken.contains(&file.key) {
                continue;
            }
            let is_of_this_input = receipt.map_or(!self.is_run(), |receipt| index.is_of_this_input(receipt));
            match is_of_this_input && !self.takes_one_file() {
                true => files.push(file),
                false => of_other_inputs += 1,
            }
        }
        Ok((files, of_other_inputs))
    }

    async fn rebuild(&self, files: Vec<Object>, options: &BatchOptions) -> Result<BatchSummary> {
        let keys: Vec<_> = files.iter().map(|file| file.key.clone()).collect();
        let batch = Batch::new(self, options);
        let tasks = stream::iter(files.into_iter().map(Task::Rebuild).map(Ok));
        let summary = batch.conclude(batch.run(tasks)).await?;
        if summary.failed == 0 && !summary.stopped {
            let rebuilt = keys.iter().filter(|key| summary.keys.rejected.binary_search(key).is_err());
            let removals: Vec<_> = rebuilt.map(|key| remove_from_other_tables(self, key)).collect();
            stream::iter(removals).buffer_unordered(REMOVALS_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(summary)
    }

    /// The table's folder, if it still has files for single uploads. A merged table may use the same one.
    async fn folder_with_files(&self, name: &str, extension: &str) -> Result<Option<String>> {
        let (store, folder) = (self.stores.holding_table(extension), format!("{name}/"));
        let mut files = store.list(&folder).try_filter(|file| ready(file.key.ends_with(extension)));
        let Some(first) = files.try_next().await? else { return Ok(None) };
        let made_from = store.head(&first.key).await?.as_ref().map(Provenance::of_csv).transpose()?;
        Ok(made_from.filter(|from| from.table.is_none()).map(|_| store.location().describe(&folder)))
    }
}

/// Of all that decides which rows a silver file gives to the tables without `merge`.
fn fingerprint(config: &Config) -> String {
    let datasets = config.datasets.iter().map(|dataset| {
        let tables = dataset.per_file_tables().map(|table| format!("{} {}\n", table.name, table.fingerprint()));
        format!("{}\n{}", dataset.pattern, tables.collect::<String>())
    });
    hash(&datasets.collect::<String>())
}
