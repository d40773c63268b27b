//! What became of one file.

use engine::{Report, Stats};
use serde::{Deserialize, Serialize};

use crate::drift::SeenByDataset;
use crate::store::{Availability, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Accepted,
    /// The good records went on, and the file is in error for its bad ones.
    Partial,
    Rejected,
    /// These bytes were taken before, and their outputs are as they should be.
    Unchanged,
    /// Left in raw: it is hidden, or has a name that programs use while they are still writing.
    Unfinished,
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
    /// An archive whose members have all had outcomes of their own.
    Unpacked,
}

#[derive(Clone, Debug)]
pub struct FileOutcome {
    pub key: String,
    pub size: u64,
    pub status: Status,
    /// Its outputs are written, but it stays in raw while its key is being uploaded again.
    pub is_held_back: bool,
    /// Its outputs took the place of an earlier upload's.
    pub has_replaced: bool,
    /// It was taken before under this key.
    pub renamed_from: Option<String>,
    /// It is rejected now, and the outputs that it had under earlier rules were taken away.
    pub is_retired: bool,
    /// Files that silversmith did not write, which had an output's name and were copied to `state/replaced/`.
    pub foreign_files: u64,
    pub stats: Stats,
    pub report: Option<Report>,
    /// By table, the named columns that no record filled.
    pub unfilled: Vec<(String, Vec<String>)>,
    /// The fields of its accepted records.
    pub seen_fields: SeenByDataset,
    /// For an archive that an event announced. A batch counts each member as it is done.
    pub members: Vec<Self>,
    /// For an archive: the members of earlier uploads whose outputs were taken away.
    pub retired_members: Vec<String>,
}

impl FileOutcome {
    pub(crate) fn new(key: &str, size: u64, status: Status) -> Self {
        Self {
            key: key.to_owned(),
            size,
            status,
            is_held_back: false,
            has_replaced: false,
            renamed_from: None,
            is_retired: false,
            foreign_files: 0,
            stats: Stats::default(),
            report: None,
            unfilled: Vec::new(),
            seen_fields: SeenByDataset::default(),
            members: Vec::new(),
            retired_members: Vec::new(),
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
            replaced = self.has_replaced,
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
