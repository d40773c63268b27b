//! The five locations of a pipeline.

use std::sync::Arc;

use super::{Capabilities, Memory, Restriction, Store};

#[derive(Clone, Debug)]
pub struct Stores {
    pub raw: Arc<dyn Store>,
    pub silver: Arc<dyn Store>,
    pub error: Arc<dyn Store>,
    pub csv: Arc<dyn Store>,
    pub state: Arc<dyn Store>,
}

impl Stores {
    pub const NAMES: [&'static str; 5] = ["raw", "silver", "error", "csv", "state"];

    pub fn in_memory() -> Self {
        Self::NAMES.map(|name| Arc::new(Memory::new(name)) as Arc<dyn Store>).into()
    }

    pub fn named(&self) -> [(&'static str, &Arc<dyn Store>); 5] {
        let stores = [&self.raw, &self.silver, &self.error, &self.csv, &self.state];
        std::array::from_fn(|index| (Self::NAMES[index], stores[index]))
    }

    /// All but raw.
    pub fn outputs(&self) -> [&Arc<dyn Store>; 4] {
        [&self.silver, &self.csv, &self.error, &self.state]
    }

    /// These stores, but nothing written through them is more readable than `source`.
    pub fn restricted(&self, source: Restriction<'_>) -> Self {
        self.named().map(|(_, store)| store.restricted(source).unwrap_or_else(|| Arc::clone(store))).into()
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
        let named = self.named().map(|(name, store)| (name, store.location()));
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
        Self { raw, silver, error, csv, state }
    }
}
