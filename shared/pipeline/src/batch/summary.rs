//! What became of many files.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use engine::{Problem, Reason, Stats, Unfilled};
use serde::{Deserialize, Serialize};

use crate::drift::{NewFields, SeenByDataset};
use crate::metrics::{Metrics, Unit};
use crate::outcome::{FileOutcome, Status};

/// How many failures and rejections a summary names. It counts all of them.
const NAMED: usize = 20;
/// How many keys each list of [`Keys`] holds. The unchanged ones come again in every run, so fewer are kept.
const MOST_KEYS: usize = 10_000;
const MOST_UNCHANGED_KEYS: usize = 1_000;

/// The files behind a summary's counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Keys {
    /// Accepted, whole or in part, in no other upload's place.
    pub new: Vec<String>,
    pub replaced: Vec<String>,
    pub renamed: Vec<String>,
    pub unchanged: Vec<String>,
    /// Whole or in part.
    pub rejected: Vec<String>,
    pub failed: Vec<String>,
    pub retired: Vec<String>,
    pub departed: Vec<String>,
    /// Some list is too long, and holds only a part of its keys.
    pub truncated: bool,
}

impl Keys {
    /// Each list with its name.
    pub fn lists(&self) -> [(&'static str, &[String]); 8] {
        let Self { new, replaced, renamed, unchanged, rejected, failed, retired, departed, .. } = self;
        [
            ("new", new),
            ("replaced", replaced),
            ("renamed", renamed),
            ("unchanged", unchanged),
            ("rejected", rejected),
            ("failed", failed),
            ("retired", retired),
            ("departed", departed),
        ]
    }

    pub(super) fn sort(&mut self) {
        let Self { new, replaced, renamed, unchanged, rejected, failed, retired, departed, .. } = self;
        [new, replaced, renamed, unchanged, rejected, failed, retired, departed]
            .into_iter()
            .for_each(|keys| keys.sort());
    }

    fn add(&mut self, list: fn(&mut Self) -> &mut Vec<String>, key: &str) {
        self.add_up_to(MOST_KEYS, list, key);
    }

    fn add_up_to(&mut self, most: usize, list: fn(&mut Self) -> &mut Vec<String>, key: &str) {
        match list(self) {
            list if list.len() < most => list.push(key.to_owned()),
            _ => self.truncated = true,
        }
    }
}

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
    /// Taken before, and not again.
    pub unchanged: u64,
    /// Of the accepted files, those that took the place of an earlier upload.
    pub replaced: u64,
    /// Files that were taken before under another key, whose outputs they replace.
    pub renamed: u64,
    /// Files whose outputs were taken away, as they are rejected now or have left a mirrored input.
    pub retired: u64,
    /// Files that have left an input that stays, and still have outputs.
    pub departed: u64,
    /// For an input that stays: the files that are still in error from earlier runs.
    pub rejected_earlier: u64,
    /// Files that silversmith did not write, which had an output's name and were copied to `state/replaced/`.
    pub foreign_files: u64,
    pub ignored: u64,
    /// Left alone, as hidden or still being written under a temporary name.
    pub unfinished: u64,
    /// Left in raw until someone restores them.
    pub archived: u64,
    /// Zip and tar archives that were emptied. Their members are counted as files.
    pub unpacked: u64,
    pub missing: u64,
    pub superseded: u64,
    /// Left in raw because they are fresh or still being written.
    pub waiting: u64,
    /// Those of the waiting files that look whole, but that a writer may still have open.
    #[serde(skip)]
    pub possibly_open: u64,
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
    pub unfilled: Unfilled,
    /// The accepted files' fields, until [`Pipeline::announce_new_fields`](crate::Pipeline::announce_new_fields) takes them.
    #[serde(skip)]
    pub seen_fields: SeenByDataset,
    pub new_fields: NewFields,
    /// Not serialised, since a function's reply must stay small.
    #[serde(skip)]
    pub keys: Keys,
    /// The deadline or a signal ended the work early.
    pub stopped: bool,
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
            .count("Replaced", self.replaced)
            .count("Records", self.stats.records)
            .count("Repairs", self.stats.repairs.total())
            .count("NewFields", self.new_fields.count())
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
            Status::Unchanged => &mut self.unchanged,
            Status::Unfinished => &mut self.unfinished,
            Status::Ignored => &mut self.ignored,
            Status::Archived => &mut self.archived,
            Status::Waiting => &mut self.waiting,
            Status::Missing => &mut self.missing,
            Status::Superseded => &mut self.superseded,
            Status::Unpacked => &mut self.unpacked,
        } += 1;
        outcome.members.iter().for_each(|member| self.add(member));
        outcome.retired_members.iter().for_each(|key| self.add_retired(key));
        self.waiting += u64::from(outcome.is_held_back);
        self.add_effects(outcome);
        self.stats += outcome.stats;
        if let Some(report) = &outcome.report {
            *self.reasons.entry(report.reason.to_string()).or_default() += 1;
            let rejected =
                Rejected { key: outcome.key.clone(), reason: report.reason, problem: report.errors.first().cloned() };
            self.rejections.insert(self.rejections.partition_point(|other| other.key <= outcome.key), rejected);
            self.rejections.truncate(NAMED);
        }
        outcome.unfilled.iter().for_each(|(table, columns)| self.unfilled.add(table, columns));
        self.seen_fields.add(&outcome.seen_fields);
    }

    fn add_effects(&mut self, outcome: &FileOutcome) {
        let key = &outcome.key;
        self.replaced += u64::from(outcome.has_replaced);
        self.foreign_files += outcome.foreign_files;
        match outcome.status {
            _ if outcome.renamed_from.is_some() => {
                self.renamed += 1;
                self.keys.add(|keys| &mut keys.renamed, key);
            }
            _ if outcome.has_replaced => self.keys.add(|keys| &mut keys.replaced, key),
            Status::Accepted | Status::Partial => self.keys.add(|keys| &mut keys.new, key),
            Status::Unchanged => self.keys.add_up_to(MOST_UNCHANGED_KEYS, |keys| &mut keys.unchanged, key),
            _ => {}
        }
        if outcome.report.is_some() {
            self.keys.add(|keys| &mut keys.rejected, key);
        }
        if outcome.is_retired {
            self.add_retired(key);
        }
    }

    pub(super) fn add_retired(&mut self, key: &str) {
        self.retired += 1;
        self.keys.add(|keys| &mut keys.retired, key);
    }

    pub(super) fn add_departed(&mut self, key: &str) {
        self.departed += 1;
        self.keys.add_up_to(MOST_UNCHANGED_KEYS, |keys| &mut keys.departed, key);
    }

    pub fn add_failure(&mut self, key: &str, error: &dyn Display) {
        self.keys.add(|keys| &mut keys.failed, key);
        self.failed += 1;
        if self.failures.len() < NAMED {
            self.failures.push(Failure { key: key.to_owned(), error: error.to_string() });
        }
    }
}
