//! What became of one file.

use engine::{Report, Stats};
use serde::Serialize;

use crate::store::{Availability, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Accepted,
    /// The good records went on, and the file is in error for its bad ones.
    Partial,
    Rejected,
    /// Left in raw: it matches `ignore`, or marks a folder.
    Ignored,
    /// Left in raw: it cannot be read until someone restores it.
    Archived,
    /// Left in raw: its upload may still be under way.
    Waiting,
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
    /// Its outputs are written, but it stays in raw while its key is being uploaded again.
    pub is_held_back: bool,
    pub stats: Stats,
    pub report: Option<Report>,
    /// By table, the named columns that no record filled.
    pub unfilled: Vec<(String, Vec<String>)>,
}

impl FileOutcome {
    pub(crate) fn new(key: &str, size: u64, status: Status) -> Self {
        Self {
            key: key.to_owned(),
            size,
            status,
            is_held_back: false,
            stats: Stats::default(),
            report: None,
            unfilled: Vec::new(),
        }
    }

    /// For an object that is not ready to be read.
    pub(crate) fn if_unavailable(object: &Object) -> Option<Self> {
        let status = match object.availability {
            Availability::Ready => return None,
            Availability::Archived => Status::Archived,
            Availability::Unfinished => Status::Waiting,
        };
        Some(Self::new(&object.key, object.size, status))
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
