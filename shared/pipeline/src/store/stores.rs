//! The locations of a pipeline.

use std::sync::Arc;

use engine::Format;
use futures::future::try_join;

use super::{Capabilities, Memory, Restriction, Result, Store};

#[derive(Clone, Debug)]
pub struct Stores {
    pub raw: Arc<dyn Store>,
    pub silver: Arc<dyn Store>,
    pub error: Arc<dyn Store>,
    pub csv: Arc<dyn Store>,
    pub state: Arc<dyn Store>,
    /// Only where a table is written as Parquet, so that nobody else has to provide it.
    pub parquet: Option<Arc<dyn Store>>,
}

impl Stores {
    pub const NAMES: [&'static str; 5] = ["raw", "silver", "error", "csv", "state"];

    pub fn in_memory() -> Self {
        let memory = |name| Arc::new(Memory::new(name)) as Arc<dyn Store>;
        Self { parquet: Some(memory("parquet")), ..Self::NAMES.map(memory).into() }
    }

    pub fn named(&self) -> Vec<(&'static str, &Arc<dyn Store>)> {
        let stores = [&self.raw, &self.silver, &self.error, &self.csv, &self.state];
        Self::NAMES.into_iter().zip(stores).chain(self.parquet.iter().map(|store| ("parquet", store))).collect()
    }

    /// Every store but raw.
    pub fn outputs(&self) -> Vec<&Arc<dyn Store>> {
        [&self.silver, &self.csv, &self.error, &self.state].into_iter().chain(&self.parquet).collect()
    }

    /// The store of a table's file, which its extension decides.
    pub fn holding_table(&self, key: &str) -> &Arc<dyn Store> {
        self.parquet.as_ref().filter(|_| key.ends_with(Format::Parquet.extension())).unwrap_or(&self.csv)
    }

    /// [`Store::sync`] for the files of tables, in either store.
    pub async fn sync_tables(&self, keys: &[String]) -> Result<()> {
        let Some(parquet) = &self.parquet else { return self.csv.sync(keys).await };
        let (in_parquet, in_csv): (Vec<_>, Vec<_>) =
            keys.iter().cloned().partition(|key| key.ends_with(Format::Parquet.extension()));
        try_join(parquet.sync(&in_parquet), self.csv.sync(&in_csv)).await.map(drop)
    }

    /// These stores, but nothing written through them is more readable than `source`.
    pub fn restricted(&self, source: Restriction<'_>) -> Self {
        let restrict = |store: &Arc<dyn Store>| store.restricted(source).unwrap_or_else(|| Arc::clone(store));
        let others = [&self.raw, &self.silver, &self.error, &self.csv, &self.state].map(restrict);
        Self { parquet: self.parquet.as_ref().map(restrict), ..others.into() }
    }

    /// Whether `test` holds for at least one of the stores.
    pub fn any(&self, test: impl Fn(Capabilities) -> bool) -> bool {
        self.named().iter().any(|(_, store)| test(store.capabilities()))
    }

    /// Waits until dropped uploads are gone from the servers, for a process that may be frozen or end at once.
    pub async fn finish_aborts(&self) {
        for store in self.outputs() {
            // With no keys there is nothing to lose.
            store.sync(&[]).await.ok();
        }
    }

    /// One sentence for each location that lies inside another. Inside raw, outputs would be ingested again for
    /// ever; anywhere else, one location's files would be taken for the other's.
    pub fn overlaps(&self) -> Vec<String> {
        let named: Vec<_> = self.named().into_iter().map(|(name, store)| (name, store.location())).collect();
        let mut problems = Vec::new();
        for (index, &first) in named.iter().enumerate() {
            for &second in &named[index + 1..] {
                let nested = [(first, second), (second, first)].into_iter().find(|(a, b)| a.1.contains(b.1));
                if let Some(((outer, outer_place), (inner, inner_place))) = nested {
                    problems.push(format!(
                        "{inner} ({inner_place}) lies inside {outer} ({outer_place}); give each a place of its own"
                    ));
                }
            }
        }
        problems
    }
}

impl From<[Arc<dyn Store>; 5]> for Stores {
    fn from([raw, silver, error, csv, state]: [Arc<dyn Store>; 5]) -> Self {
        Self { raw, silver, error, csv, state, parquet: None }
    }
}
