//! What `run`, `sweep`, `sync` and `replay` did, as one summary, one exit status and one entry in the history.

use std::io::{self, Write};

use jiff::Timestamp;
use pipeline::{BatchOptions, BatchSummary, HistoryEntry, Keys, Pipeline, describe};
use serde::Serialize;

use crate::exit::Status;
use crate::render::count;
use crate::{commands, summary};

#[derive(Default, Serialize)]
pub struct Work {
    #[serde(flatten)]
    pub files: BatchSummary,
    keys: Keys,
    /// Earlier files whose tables were made again from silver.
    #[serde(skip_serializing_if = "Option::is_none")]
    rebuilt: Option<BatchSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extract: Option<extract::ExtractSummary>,
    pub merge: Option<merge::Summary>,
    pub load: Option<load::LoadSummary>,
    pub warnings: Vec<String>,
    /// The steps that could not be done at all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// The id of its entry in the history.
    history: Option<String>,
}

impl Work {
    pub fn set_files(&mut self, files: BatchSummary) {
        (self.keys, self.files) = (files.keys.clone(), files);
    }

    /// Brings the tables of earlier files up to date with the configuration, once the new files have been taken.
    pub async fn follow_changed_tables(&mut self, pipeline: &Pipeline, options: BatchOptions) {
        if options.dry_run || !options.prefix.is_empty() || self.files.stopped {
            return;
        }
        match pipeline.follow_changed_tables(&self.keys, &options).await {
            Ok((rebuilt, warnings)) => {
                self.files.stopped = rebuilt.stopped;
                self.rebuilt = (rebuilt.files() + rebuilt.failed > 0).then_some(rebuilt);
                self.warnings.extend(warnings);
            }
            Err(error) => self.errors.push(format!("rebuilding tables: {}", describe(&error))),
        }
    }

    /// The exit status of the new work alone. A file that an earlier run rejected has failed that run already.
    pub fn status(&self) -> Status {
        let steps = [
            self.extract.as_ref().map(commands::extract::status),
            self.rebuilt.as_ref().map(summary::status),
            self.merge.as_ref().map(commands::merge::status),
            self.load.as_ref().map(commands::load::status_of_new_work),
            Some(Status::of(false, !self.errors.is_empty())),
        ];
        steps.into_iter().flatten().fold(summary::status(&self.files), Status::max)
    }

    /// Whether there was nothing to do, and nothing went wrong.
    pub fn is_idle(&self) -> bool {
        self.status() == Status::Accepted
            && self.files.files() + self.files.retired == 0
            && self.later_counts().iter().all(|(_, count)| *count == 0)
    }

    fn later_counts(&self) -> [(&'static str, u64); 6] {
        let pulled = self.extract.iter().flat_map(|extract| &extract.apis).map(|pulled| pulled.records);
        let of_load = |count: fn(&load::LoadSummary) -> u64| self.load.as_ref().map_or(0, count);
        [
            ("records_pulled", pulled.sum()),
            ("rebuilt", self.rebuilt.as_ref().map_or(0, |rebuilt| rebuilt.accepted)),
            ("merged", self.merge.as_ref().map_or(0, |merge| merge.written + merge.removed)),
            ("files_loaded", of_load(|load| load.loaded)),
            ("rows_loaded", of_load(|load| load.counts.rows)),
            ("loads_rejected", of_load(|load| load.rejected - load.rejected_before)),
        ]
    }

    /// The work itself is done by now, so a failure here is only a warning.
    pub async fn add_to_history(&mut self, pipeline: &Pipeline, command: &str, input: String, began: Timestamp) {
        let mut entry = HistoryEntry::new(command, input, began, &self.files);
        entry.exit_status = self.status() as u8;
        entry.count(self.later_counts());
        match pipeline.add_to_history(&entry).await {
            Ok(()) => self.history = Some(entry.id),
            Err(error) => self.warnings.push(format!("this run is not in the history: {}", describe(&error))),
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.extract.iter().try_for_each(|pulled| commands::extract::print_summary(out, pulled, false))?;
        summary::write_files(out, &self.files)?;
        if let Some(rebuilt) = &self.rebuilt {
            let files = count(rebuilt.files() + rebuilt.failed, "earlier file");
            summary::line(out, "Rebuild", format!("{files} from silver, as the tables have changed"))?;
            if summary::status(rebuilt) == Status::Accepted {
                summary::write_changes(out, &rebuilt.stats)?;
            } else {
                summary::write_files(out, rebuilt)?;
                summary::line(out, "Stale", "those that were not accepted keep the rows that they had")?;
            }
        }
        self.write_later_steps(out)
    }

    pub fn write_later_steps(&self, out: &mut dyn Write) -> io::Result<()> {
        self.merge.iter().try_for_each(|merged| summary::write_merge(out, merged))?;
        self.load.iter().try_for_each(|loaded| commands::load::print_summary(out, loaded))?;
        self.errors.iter().try_for_each(|error| summary::write_error(out, error))?;
        summary::write_warnings(out, &self.warnings)
    }
}
