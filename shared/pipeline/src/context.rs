//! What all work on files shares: the configuration, the stores, the platform and a bound on memory.

use std::future::ready;
use std::sync::Arc;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};

use crate::blocking::unblock;
use crate::config::Config;
use crate::drift::KnownFields;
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
    pub(crate) known_fields: Arc<KnownFields>,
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
        if config.uses_parquet() && stores.parquet.is_none() {
            return Err(Error::Layout("a table is written as Parquet, and there is no parquet location".to_owned()));
        }
        let overlaps = stores.overlaps();
        if !overlaps.is_empty() {
            return Err(Error::Layout(overlaps.join("\n")));
        }
        Ok(Self { config, stores, platform, budget: Arc::default(), known_fields: Arc::default(), selection: None })
    }

    /// A pipeline whose [`Pipeline::sweep`] reads a file, folder, prefix or object without touching it, and
    /// writes below `out`.
    pub async fn for_run(config: Arc<Config>, input: &str, out: &Location, platform: Platform) -> Result<Self> {
        let [silver, error, csv, state] = ["silver", "error", "csv", "state"].map(|name| out.resolve(name));
        let outputs = [silver?, error?, csv?, state?];
        let parquet = config.uses_parquet().then(|| out.resolve("parquet")).transpose()?;
        let written: Vec<_> = outputs.iter().chain(&parquet).cloned().collect();
        let (raw, selection) = Selection::of(input, &written, &platform).await?;
        let [silver, error, csv, state] = outputs.map(|location| platform.open(&location));
        let parquet = parquet.map(|location| platform.open(&location)).transpose()?;
        let stores = Stores { raw, silver: silver?, error: error?, csv: csv?, state: state?, parquet };
        Ok(Self {
            config,
            stores,
            platform,
            budget: Arc::default(),
            known_fields: Arc::default(),
            selection: Some(Arc::new(selection)),
        })
    }

    /// The files under `prefix` that a sweep would look at.
    pub(crate) fn inputs_under(&self, prefix: &str) -> BoxStream<'static, store::Result<Object>> {
        match self.selection.clone() {
            Some(selection) => selection.list(&self.stores.raw, prefix),
            None => self.stores.raw.list(prefix),
        }
    }

    /// The files that a sweep would look at, without those that are hidden or unfinished.
    pub fn inputs(&self) -> BoxStream<'static, store::Result<Object>> {
        let pipeline = self.clone();
        self.inputs_under("").try_filter(move |object| ready(!pipeline.is_unfinished(&object.key))).boxed()
    }

    pub fn with_stores(&self, stores: Stores) -> Self {
        Self { stores, ..self.clone() }
    }

    /// This pipeline, taking every file of raw. `run` needs it when its input is one archive, which counts as a folder.
    pub(crate) fn taking_all_files(&self) -> Self {
        Self { selection: Some(Arc::new(Selection::AllBut(Vec::new()))), ..self.clone() }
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

    /// Whether this is the pipeline of `run`.
    pub(crate) fn is_run(&self) -> bool {
        self.selection.is_some()
    }

    pub(crate) fn takes_one_file(&self) -> bool {
        matches!(self.selection.as_deref(), Some(Selection::One(_)))
    }

    /// Whether sweeps and events leave uploads in raw, with a receipt for each.
    pub(crate) fn keeps_raw(&self) -> bool {
        self.config.keep_raw && !self.is_run()
    }

    pub(crate) fn keeps_input(&self) -> bool {
        self.is_run() || self.keeps_raw()
    }

    /// A file that is given to `run` by its name is taken, whatever that name is.
    pub(crate) fn is_unfinished(&self, key: &str) -> bool {
        !self.takes_one_file() && self.config.is_unfinished(key)
    }
}
