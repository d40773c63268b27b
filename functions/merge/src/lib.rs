//! On a timer: many silver files into one CSV for each group.
//!
//! A merged CSV carries the fingerprint of what it was made from, so a run needs no memory of earlier ones, and can
//! be cut off anywhere. Runs may overlap because each looks at a CSV first, lists silver after that, and writes only
//! if the CSV is still as it was seen: whatever replaces a CSV comes from a later listing than that CSV did.

mod build;
mod plan;
mod register;
mod run;
mod stamp;

use std::collections::BTreeMap;
use std::sync::Arc;

use engine::{Report, Stats};
use pipeline::{Deadline, Metrics, Pipeline, store};
use serde::Serialize;

pub use stamp::is_merged;

/// How many CSVs a summary names in each of its lists.
const LISTED: usize = 20;

#[derive(Clone, Default)]
pub struct Options {
    /// Counts what would be done, and reads and writes no data.
    pub dry_run: bool,
    pub deadline: Deadline,
    pub progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
}

/// In bytes of silver.
#[derive(Clone, Copy)]
pub enum Progress {
    Found(u64),
    Read(u64),
}

/// Counts are of merged CSVs, apart from `files` and `stats`.
#[derive(Debug, Default, Serialize)]
pub struct Summary {
    pub written: u64,
    pub unchanged: u64,
    /// Their groups have no files left.
    pub removed: u64,
    /// Left for the next run: time ran out, or their files kept changing.
    pub pending: u64,
    pub failed: u64,
    /// Silver files that went into the written CSVs.
    pub files: u64,
    pub stats: Stats,
    pub stopped: bool,
    pub failures: Vec<Failure>,
    /// CSVs that are no longer kept up to date, because the configuration does not merge their table any more.
    pub abandoned: Vec<String>,
    /// For each table that was merged in full, the named columns that no record filled.
    pub unfilled: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub key: String,
    pub error: String,
    /// May quote a record, so it stays out of replies and logs.
    #[serde(skip)]
    pub report: Option<Report>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Pipeline(#[from] pipeline::Error),
    #[error("{place} cannot be merged (reason: {})", report.reason)]
    Unreadable { place: String, report: Report },
    #[error("the tables {0:?} and {1:?} both merge into it; give each a `merge` of its own")]
    Shared(String, String),
    #[error("{place} is not a record that this version of silversmith can read: {why}")]
    Format { place: String, why: String },
    #[error("{failed} merged CSVs could not be brought up to date; the first is {key:?}: {error}")]
    Incomplete { failed: u64, key: String, error: String },
}

/// A run fails if a group did, once all have been tried.
pub async fn handle(pipeline: &Pipeline, deadline: Deadline) -> Result<Summary, Error> {
    let summary = merge(pipeline, &Options { deadline, ..Options::default() }).await?;
    let metrics = Metrics::default()
        .count("MergedFiles", summary.files)
        .count("MergedTables", summary.written)
        .count("MergesPending", summary.pending);
    pipeline.platform.emit(metrics);
    match summary.failures.first() {
        Some(Failure { key, error, .. }) => {
            Err(Error::Incomplete { failed: summary.failed, key: key.clone(), error: error.clone() })
        }
        None => Ok(summary),
    }
}

/// Brings every merged CSV up to date. A group that fails is counted in the summary, and stops no other.
pub async fn merge(pipeline: &Pipeline, options: &Options) -> Result<Summary, Error> {
    let run = run::Run::new(pipeline, options);
    let mut summary = Summary::default();
    let finished = options.deadline.race(run.all(&mut summary)).await;
    pipeline.stores.csv.sync(&[]).await?;
    summary.stopped = finished.transpose()?.is_none();
    let Summary { written, unchanged, removed, pending, failed, stopped, .. } = summary;
    tracing::info!(written, unchanged, removed, pending, failed, stopped, "merged");
    Ok(summary)
}
