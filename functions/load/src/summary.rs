//! What became of a number of CSVs.

use std::collections::HashMap;
use std::ops::AddAssign;

use serde::Serialize;

/// How many files a summary names. It counts all of them.
const LISTED: usize = 20;

/// The CSVs that one upload gives a nested table count as one file.
#[derive(Debug, Default, Serialize)]
pub struct LoadSummary {
    pub loaded: u64,
    pub unchanged: u64,
    /// `loaded` and `unchanged` count an upload once for each table that it feeds. These count it once.
    #[serde(skip)]
    pub uploads: Uploads,
    pub rejected: u64,
    /// Those of `rejected` that an earlier load had rejected for the same reason.
    pub rejected_before: u64,
    pub failed: u64,
    /// Files that are not ready: a family lacks a CSV, or a merged CSV is out of date.
    pub waiting: u64,
    #[serde(flatten)]
    pub counts: Counts,
    /// The deadline came before the end.
    pub stopped: bool,
    /// These quote records, so they stay out of what a function replies.
    #[serde(skip)]
    pub rejections: Vec<Trouble>,
    pub failures: Vec<Trouble>,
    pub waits: Vec<Trouble>,
    pub notes: Vec<Note>,
}

/// For each upload or merged CSV that its tables now hold, whether this load wrote it into any of them.
#[derive(Debug, Default)]
pub struct Uploads(HashMap<String, bool>);

impl Uploads {
    pub(crate) fn add(&mut self, name: &str, outcome: &Outcome) {
        if matches!(outcome, Outcome::Loaded | Outcome::Unchanged) {
            *self.0.entry(name.to_owned()).or_default() |= matches!(outcome, Outcome::Loaded);
        }
    }

    pub fn loaded(&self) -> u64 {
        self.0.values().filter(|was_loaded| **was_loaded).count() as u64
    }

    pub fn unchanged(&self) -> u64 {
        self.0.len() as u64 - self.loaded()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counts {
    /// The rows that were written, in child tables too.
    pub rows: u64,
    /// Records that were left out because the table already had a newer one with their key.
    pub outdated: u64,
    /// Records that were left out because a newer one with their key was loaded with them.
    pub superseded: u64,
    /// Rows that were deleted because their file was retired or no longer gives them, or a newer snapshot came.
    pub removed: u64,
    /// Files that are no part of the newest snapshot.
    pub passed_over: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.outdated += other.outdated;
        self.superseded += other.superseded;
        self.removed += other.removed;
        self.passed_over += other.passed_over;
    }
}

#[derive(Debug, Serialize)]
pub struct Trouble {
    pub key: String,
    pub message: String,
}

/// Something that was done to a table as a whole, or found out about it. It never quotes a record.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Note {
    /// The table's name in the configuration.
    pub table: String,
    pub message: String,
}

/// What became of one source.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Loaded,
    /// This very version was loaded before.
    Unchanged,
    /// It has a report in error, and none of it is in the table. The message may quote records.
    Rejected {
        message: String,
        is_new: bool,
    },
    /// Another CSV has to be written first, whose arrival starts the next try.
    Waiting(String),
    /// It is gone, or belongs to another table.
    Skipped,
    Failed(String),
}

impl Outcome {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Unchanged => "unchanged",
            Self::Rejected { .. } => "rejected",
            Self::Waiting(_) => "waiting",
            Self::Skipped => "skipped",
            Self::Failed(_) => "failed",
        }
    }
}

impl LoadSummary {
    pub(crate) fn add(&mut self, key: &str, outcome: &Outcome) {
        let (count, list, message) = match outcome {
            Outcome::Skipped => return,
            Outcome::Unchanged => return self.unchanged += 1,
            Outcome::Loaded => return self.loaded += 1,
            Outcome::Rejected { message, is_new } => {
                self.rejected_before += u64::from(!is_new);
                (&mut self.rejected, &mut self.rejections, message)
            }
            Outcome::Waiting(message) => (&mut self.waiting, &mut self.waits, message),
            Outcome::Failed(message) => (&mut self.failed, &mut self.failures, message),
        };
        *count += 1;
        if list.len() < LISTED {
            list.push(Trouble { key: key.to_owned(), message: message.clone() });
        }
    }
}

/// Collects outcomes as they come, so that nothing is forgotten when a deadline cuts the work off.
#[derive(Default)]
pub(crate) struct Tally<'a> {
    pub summary: LoadSummary,
    /// By table and source, if the caller has to answer for each key.
    pub outcomes: Option<HashMap<(String, String), Outcome>>,
    pub on_file: Option<&'a (dyn Fn() + Send + Sync)>,
}

impl Tally<'_> {
    pub fn by_key() -> Self {
        Self { outcomes: Some(HashMap::new()), ..Self::default() }
    }

    pub fn add(&mut self, table: &str, key: &str, outcome: Outcome) {
        if !matches!(outcome, Outcome::Unchanged | Outcome::Skipped | Outcome::Failed(_)) {
            tracing::info!(table, key, "{}", outcome.label());
        }
        self.summary.add(key, &outcome);
        self.on_file.inspect(|on_file| on_file());
        if let Some(outcomes) = &mut self.outcomes {
            outcomes.insert((table.to_owned(), key.to_owned()), outcome);
        }
    }

    pub fn has_outcome(&self, table: &str, key: &str) -> bool {
        self.outcomes.as_ref().is_some_and(|outcomes| outcomes.contains_key(&(table.to_owned(), key.to_owned())))
    }

    pub fn add_note(&mut self, note: Note) {
        if !self.summary.notes.contains(&note) {
            tracing::info!(table = note.table, "{}", note.message);
            self.summary.notes.push(note);
        }
    }
}
