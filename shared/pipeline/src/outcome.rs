//! What became of one file.

use engine::{Report, Stats};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Accepted,
    /// The good records went on, and the file is in error for its bad ones.
    Partial,
    Rejected,
    /// Left in raw: it matches `ignore`, or marks a folder.
    Ignored,
    /// Not there, as after a repeated event.
    Missing,
    /// A newer upload or another worker took over.
    Superseded,
}

#[derive(Clone, Debug)]
pub struct FileOutcome {
    pub key: String,
    pub size: u64,
    pub status: Status,
    pub stats: Stats,
    pub report: Option<Report>,
    /// By table, the named columns that no record filled.
    pub unfilled: Vec<(String, Vec<String>)>,
}

impl FileOutcome {
    pub(crate) fn new(key: &str, size: u64, status: Status) -> Self {
        Self { key: key.to_owned(), size, status, stats: Stats::default(), report: None, unfilled: Vec::new() }
    }

    pub(crate) fn log(&self) {
        let first = self.report.as_ref().and_then(|report| report.errors.first());
        tracing::info!(
            key = self.key,
            status = ?self.status,
            bytes = self.size,
            records = self.stats.records,
            repairs = self.stats.repairs.total(),
            reason = self.report.as_ref().map(|report| report.reason.as_str()),
            line = first.and_then(|problem| problem.line),
            column = first.and_then(|problem| problem.column),
            "file done"
        );
    }
}
