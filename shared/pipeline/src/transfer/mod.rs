//! The safe move: from raw to silver and CSV, or to error, without losing an upload or letting an older one win.
//!
//! Any number of workers may handle one key at once, and any of them may stop at any point. Three rules keep that
//! safe:
//!
//! 1. Raw is deleted last, and only if it is still the version that was read ([`ingest`]).
//! 2. An output is created if absent. To replace one, a worker looks at it, confirms that its own source is still the
//!    newest, and writes on condition that the output is as it looked ([`publish`]).
//! 3. What an overtaken worker leaves half done is recognisable, and is put right later ([`recheck`]).

mod batch;
mod budget;
mod convert;
mod ingest;
mod names;
mod provenance;
mod publish;
mod recheck;
mod rejection;
mod replay;
mod summary;
mod sweep;
mod watch;

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::config::Config;
use crate::platform::Platform;
use crate::store::{self, BoxError, Location, Store, Stores};
pub use batch::{BatchOptions, Handover, Progress};
use budget::Budget;
pub use names::{is_odd_name, odd_name};
pub use provenance::{Provenance, merged_metadata};
pub use recheck::RECHECK_AFTER;
pub use rejection::Rejection;
pub use replay::Replayed;
pub use summary::{BatchSummary, Failure, FileOutcome, Rejected, Status};
use sweep::Selection;

/// The version of the metadata, reports and notes that this program writes.
const FORMAT: u32 = 1;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The work could not be done. The file stays where it is, to be tried again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error("{0}")]
    Layout(String),
    #[error("{place} has format {found}, but this silversmith reads only format {FORMAT}; upgrade it")]
    Format { place: String, found: String },
    #[error("{place} is damaged: {why}")]
    Damaged { place: String, why: String },
    #[error("{place} kept changing while it was being worked on")]
    Contended { place: String },
    #[error("at its present pace the file cannot be finished in time")]
    TooSlow,
    #[error("could not hand the file to the queue: {0}")]
    Handover(BoxError),
    #[error("silversmith panicked on this file, which is a bug; please report it")]
    Panicked,
}

impl Error {
    fn is_conflict(&self) -> bool {
        matches!(self, Self::Store(error) if error.is_conflict())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(|error| Self::Store(error.into()))
    }
}

/// Cheap to clone. Clones share one bound on memory, so callers may work on any number of files at once.
#[derive(Clone)]
pub struct Pipeline {
    pub config: Arc<Config>,
    pub stores: Stores,
    pub platform: Platform,
    budget: Arc<Budget>,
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

    /// A pipeline whose [`Pipeline::sweep`] reads a file, folder, S3 prefix or S3 object without touching it, and
    /// writes below `out`.
    pub async fn for_run(config: Arc<Config>, input: &str, out: &Location, platform: Platform) -> Result<Self> {
        let [silver, error, csv, state] = ["silver", "error", "csv", "state"].map(|name| out.resolve(name));
        let outputs = [silver?, error?, csv?, state?];
        let (raw, selection) = Selection::of(input, out, &outputs, &platform).await?;
        let [silver, error, csv, state] = outputs.map(|location| platform.open(&location));
        let stores = Stores { raw, silver: silver?, error: error?, csv: csv?, state: state? };
        Ok(Self { config, stores, platform, budget: Arc::default(), selection: Some(Arc::new(selection)) })
    }

    /// Runs blocking work. If it is `small` and cannot wait for a network, a hop to another thread would cost more
    /// than the work, and it runs in place.
    pub async fn compute<T: Send + 'static>(&self, small: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
        if small && !self.is_remote() { work() } else { store::unblock(work).await }
    }

    pub fn error_store(&self) -> &Self {
        self
    }

    fn is_remote(&self) -> bool {
        self.stores.named().iter().any(|(_, store)| matches!(store.location(), Location::S3 { .. }))
    }

    fn keeps_input(&self) -> bool {
        self.selection.is_some()
    }

    fn outputs(&self) -> [&Arc<dyn Store>; 4] {
        [&self.stores.silver, &self.stores.csv, &self.stores.error, &self.stores.state]
    }
}

/// Reads a stored JSON document, unless a newer program wrote it.
fn decode<T: DeserializeOwned>(store: &dyn Store, key: &str, bytes: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let place = || store.location().describe(key);
    // serde's own message could quote a record.
    let damaged = |error: serde_json::Error| Error::Damaged {
        place: place(),
        why: format!("unexpected content at line {}, column {}", error.line(), error.column()),
    };
    match serde_json::from_slice(bytes).map_err(damaged)? {
        Header { format: FORMAT } => serde_json::from_slice(bytes).map_err(damaged),
        Header { format } => Err(Error::Format { place: place(), found: format.to_string() }),
    }
}

fn encode(document: &impl serde::Serialize) -> Result<bytes::Bytes> {
    let mut text = serde_json::to_vec_pretty(document).map_err(std::io::Error::from)?;
    text.push(b'\n');
    Ok(text.into())
}

/// Tells one attempt from every other.
fn new_stamp() -> String {
    format!("{:016x}", fastrand::u64(..))
}
