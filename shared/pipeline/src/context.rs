//! What all work on files shares: the configuration, the stores, the platform and a bound on memory.

use std::sync::Arc;

use futures::stream::BoxStream;

use crate::blocking::unblock;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::error_store::ErrorStore;
use crate::memory_budget::MemoryBudget;
use crate::names::Names;
use crate::platform::Platform;
use crate::selection::Selection;
use crate::store::{self, Location, Object, Stores};

/// Cheap to clone. Clones share one bound on memory, so callers may work on any number of files at once.
#[derive(Clone)]
pub struct Pipeline {
    pub config: Arc<Config>,
    pub stores: Stores,
    pub platform: Platform,
    pub(crate) budget: Arc<MemoryBudget>,
    /// Set for `run`, which takes only these files and leaves them where they are.
    selection: Option<Arc<Selection>>,
}

impl std::fmt::Debug for Pipeline {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Pipeline").field("stores", &self.stores).finish_non_exhaustive()
    }
}

impl Pipeline {
    /// Refuses locations that lie inside one another.
    pub fn new(config: Arc<Config>, stores: Stores, platform: Platform) -> Result<Self> {
        let overlaps = stores.overlaps();
        if !overlaps.is_empty() {
            return Err(Error::Layout(overlaps.join("\n")));
        }
        Ok(Self { config, stores, platform, budget: Arc::default(), selection: None })
    }

    /// A pipeline whose [`Pipeline::sweep`] reads a file, folder, prefix or object without touching it, and
    /// writes below `out`.
    pub async fn for_run(config: Arc<Config>, input: &str, out: &Location, platform: Platform) -> Result<Self> {
        let [silver, error, csv, state] = ["silver", "error", "csv", "state"].map(|name| out.resolve(name));
        let outputs = [silver?, error?, csv?, state?];
        let (raw, selection) = Selection::of(input, out, &outputs, &platform).await?;
        let [silver, error, csv, state] = outputs.map(|location| platform.open(&location));
        let stores = Stores { raw, silver: silver?, error: error?, csv: csv?, state: state? };
        Ok(Self { config, stores, platform, budget: Arc::default(), selection: Some(Arc::new(selection)) })
    }

    /// The files under `prefix` that a sweep would look at.
    pub(crate) fn inputs_under(&self, prefix: &str) -> BoxStream<'static, store::Result<Object>> {
        match self.selection.clone() {
            Some(selection) => selection.list(&self.stores.raw, prefix),
            None => self.stores.raw.list(prefix),
        }
    }

    /// The files that a sweep would look at.
    pub fn inputs(&self) -> BoxStream<'static, store::Result<Object>> {
        self.inputs_under("")
    }

    pub fn with_stores(&self, stores: Stores) -> Self {
        Self { stores, ..self.clone() }
    }

    pub fn error_store(&self) -> ErrorStore<'_> {
        ErrorStore(&self.stores)
    }

    pub(crate) fn names(&self) -> Names<'_> {
        Names(&self.stores)
    }

    /// Runs blocking work. If it is `small` and cannot wait for a network, a hop to another thread would cost more
    /// than the work, and it runs in place.
    pub async fn compute<T: Send + 'static>(&self, small: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
        if small && !self.stores.any(|store| store.is_remote) { work() } else { unblock(work).await }
    }

    pub(crate) fn keeps_input(&self) -> bool {
        self.selection.is_some()
    }
}
