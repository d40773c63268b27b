//! What became of many files.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use engine::{Problem, Reason, Stats};
use serde::Serialize;

use crate::metrics::{Metrics, Unit};
use crate::outcome::{FileOutcome, Status};

/// How many failures and rejections a summary names. It counts all of them.
const NAMED: usize = 20;

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub key: String,
    pub error: String,
}

#[derive(Clone, Debug)]
pub struct Rejected {
    pub key: String,
    pub reason: Reason,
    /// The first one. It may quote the record.
    pub problem: Option<Problem>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BatchSummary {
    pub accepted: u64,
    pub partial: u64,
    pub rejected: u64,
    pub ignored: u64,
    /// Left in raw until someone restores them.
    pub archived: u64,
    pub missing: u64,
    pub superseded: u64,
    /// Left in raw because they are fresh or still being written.
    pub waiting: u64,
    pub handed_over: u64,
    pub failed: u64,
    pub stats: Stats,
    /// Rejected and partial files, by reason.
    pub reasons: BTreeMap<String, u64>,
    /// The first few.
    pub failures: Vec<Failure>,
    /// The first few by key. Not serialised, since a function's reply ends up in logs.
    #[serde(skip)]
    pub rejections: Vec<Rejected>,
    /// By table, the named columns that no record of any file filled.
    #[serde(serialize_with = "without_empty_lists")]
    pub unfilled: BTreeMap<String, Vec<String>>,
    /// The deadline ended the work early.
    pub stopped: bool,
}

fn without_empty_lists<S: serde::Serializer>(map: &BTreeMap<String, Vec<String>>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(map.iter().filter(|(_, list)| !list.is_empty()))
}

impl BatchSummary {
    /// The files that were read to a verdict.
    pub fn files(&self) -> u64 {
        self.accepted + self.partial + self.rejected
    }

    /// What `ingest` and `sweep` report.
    pub fn metrics(&self, time: Duration) -> Metrics {
        Metrics { totals: Vec::new(), rejections: self.reasons.clone() }
            .count("Files", self.files())
            .count("Records", self.stats.records)
            .count("Repairs", self.stats.repairs.total())
            .count("Failures", self.failed)
            .count("Archived", self.archived)
            .measure("Bytes", Unit::Bytes, self.stats.bytes)
            .measure("Time", Unit::Milliseconds, time.as_millis() as u64)
    }

    pub fn add(&mut self, outcome: &FileOutcome) {
        *match outcome.status {
            Status::Accepted => &mut self.accepted,
            Status::Partial => &mut self.partial,
            Status::Rejected => &mut self.rejected,
            Status::Ignored => &mut self.ignored,
            Status::Archived => &mut self.archived,
            Status::Waiting => &mut self.waiting,
            Status::Missing => &mut self.missing,
            Status::Superseded => &mut self.superseded,
        } += 1;
        self.waiting += u64::from(outcome.is_held_back);
        self.stats += outcome.stats;
        if let Some(report) = &outcome.report {
            *self.reasons.entry(report.reason.to_string()).or_default() += 1;
            let rejected =
                Rejected { key: outcome.key.clone(), reason: report.reason, problem: report.errors.first().cloned() };
            self.rejections.insert(self.rejections.partition_point(|other| other.key <= outcome.key), rejected);
            self.rejections.truncate(NAMED);
        }
        for (table, columns) in &outcome.unfilled {
            match self.unfilled.get_mut(table) {
                Some(so_far) => so_far.retain(|column| columns.contains(column)),
                None => drop(self.unfilled.insert(table.clone(), columns.clone())),
            }
        }
    }

    pub fn add_failure(&mut self, key: &str, error: &dyn Display) {
        self.failed += 1;
        if self.failures.len() < NAMED {
            self.failures.push(Failure { key: key.to_owned(), error: error.to_string() });
        }
    }
}
