//! One transaction on one family, under its lock.
//!
//! CSVs are read only once the lock is held. An event therefore says no more than "look at this key": however late
//! or often it comes, what is read is at least as new as whatever was loaded from that key before.

use std::collections::BTreeSet;

use merge::SilverListing;
use pipeline::Pipeline;

use crate::by_key::{Replacement, rank};
use crate::database::Connection;
use crate::family::Family;
use crate::fault::Fault;
use crate::ledger::{FileEntry, Stamp};
use crate::listing::Listed;
use crate::origin::{Origin, csv_location};
use crate::rows::{Csvs, Extra};
use crate::source::{self, Change, Source};
use crate::summary::{Counts, Note, Outcome};
use crate::target::Target;
use crate::{by_file, retire};

/// Listing the keys of a larger first file would take longer than loading it, so it becomes the table's baseline.
const SMALLEST_BASELINE_BYTES: u64 = 1 << 20;

/// How records may enter an empty table that has a key.
#[derive(Clone, Copy, PartialEq)]
pub enum FirstFile {
    /// At the speed of a plain bulk load, which works unless a key repeats.
    Direct,
    Staged,
}

pub enum Ending {
    Committed(Committed),
    /// Nothing was committed: close the connection, and try again with [`FirstFile::Staged`].
    NeedsStaging,
}

#[derive(Default)]
pub struct Committed {
    pub outcomes: Vec<(String, Outcome)>,
    pub counts: Counts,
    pub notes: Vec<Note>,
    /// Records were deleted, and any file may have older ones with their keys.
    pub has_expired_files: bool,
}

pub struct Transaction<'a> {
    pub pipeline: &'a Pipeline,
    pub db: &'a mut dyn Connection,
    pub targets: &'a [Target<'a>],
    pub family: Family<'a>,
    pub done: Committed,
    /// The source to blame if the database refuses something.
    pub suspect: &'a mut Option<Source>,
    first_file: FirstFile,
}

impl<'a> Transaction<'a> {
    pub async fn begin(
        pipeline: &'a Pipeline,
        db: &'a mut dyn Connection,
        targets: &'a [Target<'a>],
        first_file: FirstFile,
        suspect: &'a mut Option<Source>,
    ) -> Result<Self, Fault> {
        let family = Family::lock(db, targets).await?;
        Ok(Self { pipeline, db, targets, family, done: Committed::default(), suspect, first_file })
    }

    pub async fn commit(mut self) -> Result<Ending, Fault> {
        self.done.notes = self.family.finish(self.db).await?;
        self.db.commit().await?;
        Ok(Ending::Committed(self.done))
    }

    /// Removes the rows of retired files, and settles the listed sources that have not changed since they were loaded.
    pub async fn survey(mut self, listed: &[Listed]) -> Result<Ending, Fault> {
        self.done.counts.removed = retire::remove_rows(self.pipeline, self.db, &mut self.family).await?;
        let entries = self.family.root().ledger.all_files(self.db).await?;
        for source in listed.iter().filter(|source| !source.digest.is_empty()) {
            if entries.get(&source.key).is_some_and(|entry| entry.listing_digest == source.digest) {
                self.done.outcomes.push((source.key.clone(), Outcome::Unchanged));
            }
        }
        self.commit().await
    }

    /// Loads those of the sources with these keys that are new or have changed.
    pub async fn load(mut self, keys: &[String]) -> Result<Ending, Fault> {
        let sources = source::fetch_all(self.pipeline, self.targets, keys).await;
        let mut entries = self.family.root().ledger.files(self.db, keys).await?;
        let (mut changes, mut relisted) = (Vec::new(), Vec::new());
        let location = csv_location(self.pipeline, self.targets[0]);
        for (key, source) in keys.iter().zip(sources) {
            match (source, entries.remove(key)) {
                (Err(Outcome::Failed(why)), _) => return Err(Fault::Storage(why)),
                (Err(outcome), _) => self.done.outcomes.push((key.clone(), outcome)),
                (Ok(source), Some(entry)) if entry.version == source.version() => {
                    self.done.outcomes.push((key.clone(), Outcome::Unchanged));
                    // With today's digest, the next listing settles it without a request.
                    if entry.listing_digest != source.listing_digest() {
                        let (listing_digest, origin) =
                            (source.listing_digest(), Origin::new(&source.provenance, &location));
                        relisted.push((key.clone(), FileEntry { listing_digest, origin, ..entry }));
                    }
                }
                (Ok(source), earlier) => changes.push(Change { source, earlier }),
            }
        }
        self.family.root().ledger.set_files(self.db, &relisted).await?;
        if changes.iter().any(|change| change.source.is_merged()) {
            // Listed after the CSVs were read, so that a CSV is never newer than the listing that it is held against.
            let silver = SilverListing::new(self.pipeline).await.map_err(Fault::storage)?;
            changes.retain(|Change { source, .. }| {
                let outcome = source.staleness(&silver).map(|outcome| (source.key().clone(), outcome));
                outcome.map(|outcome| self.done.outcomes.push(outcome)).is_none()
            });
        }
        self.write(changes, Clear::Nothing).await
    }

    /// Writes the sources' rows and their entries in the ledger, and commits.
    pub async fn write(mut self, changes: Vec<Change>, clear: Clear) -> Result<Ending, Fault> {
        let Some(first) = changes.first() else { return self.commit().await };
        *self.suspect = Some(first.source.clone());
        let sources: Vec<_> = changes.iter().map(|change| &change.source).collect();
        let mut csvs = Vec::new();
        for (place, target) in self.targets.iter().enumerate() {
            csvs.push(Csvs::open(*target, &sources, place).await?);
        }

        let root = self.family.root();
        let is_keyed = root.target.is_keyed();
        let replaced_files = match clear {
            Clear::Nothing if !is_keyed => {
                by_file::replaced(self.pipeline, self.db, &mut self.family.tables[0], &changes).await?
            }
            _ => Vec::new(),
        };
        let looks_up_rows = clear == Clear::Nothing && (is_keyed || !replaced_files.is_empty());
        self.family.prepare(self.db, &csvs, looks_up_rows).await?;
        if clear == Clear::Everything {
            self.done.counts.removed += self.family.delete_everything(self.db).await?;
        }

        let mut csvs = csvs.into_iter();
        let root_csvs = csvs.next().expect("a family has a first table");
        let (rows, counts) = if is_keyed {
            let Some(written) = self.write_by_key(root_csvs, &changes).await? else { return Ok(Ending::NeedsStaging) };
            written
        } else {
            let rows = by_file::replace(self.db, &self.family, root_csvs, &replaced_files).await?;
            let counts = Counts { rows: rows.iter().sum(), ..Counts::default() };
            (rows, counts)
        };
        self.done.counts += counts;
        let has_all_records = counts.outdated + counts.superseded == 0;
        self.done.counts.rows += self.family.add_children(self.db, csvs, has_all_records).await?;

        let location = csv_location(self.pipeline, self.targets[0]);
        let entry = |(change, rows): (&Change, u64)| {
            // Under a key, what a file loaded before stays until it is replaced.
            let kept_rows = change.earlier.as_ref().filter(|_| is_keyed).map_or(0, |earlier| earlier.rows);
            let source = &change.source;
            let entry = FileEntry {
                version: source.version(),
                listing_digest: source.listing_digest(),
                origin: Origin::new(&source.provenance, &location),
                stamp: if source.parts[0].is_some() { Stamp::default() } else { change.stamp() },
                rows: rows.max(kept_rows),
            };
            (source.key().clone(), entry)
        };
        let entries: Vec<_> = changes.iter().zip(rows).map(entry).collect();
        self.family.root().ledger.set_files(self.db, &entries).await?;
        if is_keyed && changes.iter().any(Change::is_remade) {
            let removed = retire::remove_withdrawn(self.db, &mut self.family).await?;
            self.done.counts.removed += removed;
            self.done.has_expired_files = removed > 0;
        }
        self.done.outcomes.extend(entries.into_iter().map(|(key, _)| (key, Outcome::Loaded)));
        self.commit().await
    }

    /// The rows in each CSV, and what became of them. `None` asks for staging.
    async fn write_by_key(&mut self, csvs: Csvs, changes: &[Change]) -> Result<Option<(Vec<u64>, Counts)>, Fault> {
        let runs: Vec<_> = changes.iter().map(Change::stamped_runs).collect();
        let root = &mut self.family.tables[0];
        if root.is_empty && !root.has_triggers() && self.first_file == FirstFile::Direct {
            let (stamps, runs) = rank(&runs);
            let is_baseline = stamps.len() == 1 && changes[0].source.csvs[0].object.size >= SMALLEST_BASELINE_BYTES;
            root.entry.baseline = if is_baseline { stamps[0].clone() } else { Stamp::default() };
            let extra = if is_baseline { Extra::DistinctKeys } else { Extra::ListedKeys(runs) };
            let Some(mut sent) = csvs.send(self.db, &root.sql, root.layout(), extra).await? else { return Ok(None) };
            root.ledger.set_keys(self.db, &mut sent.keys, &stamps).await?;
            let counts = Counts { rows: sent.total(), ..Counts::default() };
            return Ok(Some((sent.rows, counts)));
        }
        // A merged CSV without a list of parts gave all its keys one stamp, which no single part could beat.
        for Change { source, earlier } in changes {
            if let (Some(_), Some(earlier)) = (&source.parts[0], earlier)
                && earlier.stamp != Stamp::default()
            {
                root.ledger.release_keys(self.db, &mut root.entry, std::slice::from_ref(&earlier.stamp)).await?;
            }
        }
        let is_merged = root.target.table.merge.is_some();
        let has_undated = is_merged && changes.iter().any(|change| change.source.parts[0].is_none());
        let is_undated = has_undated && root.layout().version.is_none();
        if is_undated && changes.len() > 1 {
            return Err(Fault::refused("merged CSVs without a list of their uploads load one at a time"));
        }
        let mut remade: BTreeSet<_> = changes.iter().filter(|change| change.is_remade()).map(Change::stamp).collect();
        // A stamp must stand for one CSV's records alone. The baseline also covers rows that others have added, and
        // two tables of the configuration may load the same upload into one.
        remade.remove(&root.entry.baseline);
        if !remade.is_empty() {
            for (_, other) in root.ledger.files_outside(self.db, &root.target.prefixes()).await? {
                remade.remove(&other.stamp);
            }
        }
        Replacement { family: &self.family, is_undated, remade }.run(self.db, csvs, &runs).await.map(Some)
    }
}

/// What is deleted before the sources are written, besides the rows that they replace.
#[derive(Clone, Copy, PartialEq)]
pub enum Clear {
    Nothing,
    Everything,
}
