//! On a timer: many silver files into one CSV for each group.
//!
//! A merged CSV carries the fingerprint of what it was made from, so a run needs no memory of earlier ones, and can
//! be cut off anywhere. Runs may overlap, because a run replaces a CSV only if it knows that its own listing of
//! silver is later than the one that the CSV was made from, and only on condition that the CSV is still as it saw it.

mod build;
mod parts;
mod plan;
mod register;
mod run;
mod stamp;

use std::sync::Arc;

use engine::{Reason, Report, Stats};
use pipeline::{Deadline, Metrics, Pipeline, store};
use serde::{Deserialize, Serialize};

pub use parts::{Part, SilverListing, parts_of};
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
    /// Files that silversmith did not write, which had a merged CSV's key and were copied to `state/replaced/`.
    pub foreign_files: u64,
    pub stopped: bool,
    pub failures: Vec<Failure>,
    /// Silver files that are missing from a merged CSV because its table cannot take them.
    pub left_out: u64,
    /// Those of them that no earlier run left out.
    pub newly_left_out: u64,
    /// The first few.
    pub left_out_files: Vec<LeftOut>,
    /// CSVs that are no longer kept up to date, because the configuration does not merge their table any more.
    pub abandoned: Vec<String>,
    /// For each table that was merged in full, the named columns that no record filled.
    pub unfilled: engine::Unfilled,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub key: String,
    pub error: String,
    /// May quote a record, so it stays out of replies and logs.
    #[serde(skip)]
    pub report: Option<Report>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftOut {
    /// The key under which the file was uploaded.
    pub key: String,
    pub reason: Reason,
    /// No earlier run left it out.
    #[serde(skip)]
    pub is_new: bool,
    /// May quote a record, so it is neither stored nor put in a reply.
    #[serde(skip)]
    pub report: Option<Report>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Pipeline(#[from] pipeline::Error),
    #[error("none of its files can be merged, so it is left as it was; the first is {} (reason: {})", .0.key, .0.reason)]
    NoFileFits(LeftOut),
    #[error("the tables {0:?} and {1:?} both merge into it; give each a `merge` of its own")]
    Shared(String, String),
    #[error("it is a CSV of the table {0:?}, which has one for each file; give `merge` a key outside that folder")]
    Occupied(String),
    #[error("{place} is not a record that this version of silversmith can read: {why}")]
    Format { place: String, why: String },
    #[error("the list of the uploads in {0} is missing from state; delete that CSV, and `merge` writes both again")]
    NoParts(String),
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
    let found = summary.left_out_files.iter().find(|file| file.is_new);
    let reason = found.map_or(Reason::Limit, |file| file.reason);
    pipeline.platform.emit(metrics.rejections(reason.as_str(), summary.newly_left_out));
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
    pipeline.stores.sync_tables(&[]).await?;
    summary.stopped = finished.transpose()?.is_none();
    let Summary { written, unchanged, removed, pending, failed, stopped, .. } = summary;
    tracing::info!(written, unchanged, removed, pending, failed, stopped, "merged");
    Ok(summary)
}
