//! One run: find the CSVs that are out of date, then replace or remove each.

use std::collections::BTreeSet;

use engine::Stats;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use pipeline::store::{self, Condition, Object};
use pipeline::{Pipeline, describe};
use tokio::sync::Semaphore;

use crate::build::Builder;
use crate::plan::{Group, Plan, merged_tables, plan};
use crate::{Error, Failure, LISTED, Options, Progress, Summary, register, stamp};

/// How often a group is tried while its files or its CSV change under it.
const ROUNDS: u32 = 4;
const LOOKS_AT_ONCE: usize = 32;
/// Memory and connections are handed out in shares: a small group takes one, a large group all.
const SHARES: u32 = 16;
const BYTES_PER_SHARE: u64 = 512 << 10;
const FILES_PER_SHARE: u64 = 8;

pub struct Run<'a> {
    pipeline: &'a Pipeline,
    options: &'a Options,
    began: Timestamp,
    shares: Semaphore,
}

/// A CSV that is out of date, as it was before the listing from which it will be made.
struct Due {
    key: String,
    seen: Option<Object>,
    /// Its group without files, which stands in when the listing has none for it.
    vacant: Group,
}

enum Step {
    Due(Box<Due>),
    Unchanged,
    Written {
        table: String,
        files: u64,
        stats: Stats,
        unfilled: Vec<String>,
    },
    Removed,
    Abandoned(String),
    /// There is no such CSV, and there should be none.
    Nothing,
    Failed(String, Error),
}

impl<'a> Run<'a> {
    pub fn new(pipeline: &'a Pipeline, options: &'a Options) -> Self {
        Self { pipeline, options, began: Timestamp::now(), shares: Semaphore::new(SHARES as usize) }
    }

    /// `summary` is true at every await, since the deadline may drop this future at any of them.
    pub async fn all(&self, summary: &mut Summary) -> Result<(), Error> {
        let mut due = self.find_due(summary).await?;
        let mut written = Vec::new();
        for round in 1..=ROUNDS {
            if due.is_empty() {
                break;
            }
            let plan = &plan(self.pipeline).await?;
            let bytes = |due: &Due| plan.get(&due.key).map_or(0, Group::bytes);
            // Smallest first, so that a group too large for one run holds up no other.
            due.sort_by_cached_key(bytes);
            if let Some(progress) = &self.options.progress {
                progress(Progress::Found(due.iter().map(bytes).sum()));
            }
            let mut steps = stream::iter(std::mem::take(&mut due))
                .map(|due| async move { (due.key.clone(), self.settle(due, plan, round == ROUNDS).await) })
                .buffer_unordered(SHARES as usize);
            while let Some((key, step)) = steps.next().await {
                written.extend(matches!(step, Step::Written { .. }).then_some(key));
                summary.pending -= 1;
                due.extend(record(summary, step));
            }
        }
        if summary.unchanged + summary.pending + summary.failed > 0 {
            // The groups that were not read may well fill these columns.
            summary.unfilled.clear();
        }
        summary.unfilled.retain(|_, columns| !columns.is_empty());
        if !self.options.dry_run {
            self.pipeline.stores.csv.sync(&written).await?;
        }
        Ok(())
    }

    async fn find_due(&self, summary: &mut Summary) -> Result<Vec<Due>, Error> {
        let noted = &register::note_keys(&*self.pipeline.stores.state).await?;
        let plan = plan(self.pipeline).await?;
        let planned: BTreeSet<String> = plan.keys().map(|key| register::note_key(key)).collect();
        let unplanned: Vec<String> = noted.difference(&planned).cloned().collect();
        let groups = stream::iter(plan)
            .map(|(key, group)| async move {
                let is_noted = noted.contains(&register::note_key(&key));
                self.look_at_group(&key, &group, is_noted).await.unwrap_or_else(|error| Step::Failed(key, error))
            })
            .buffered(LOOKS_AT_ONCE);
        let leftovers = stream::iter(unplanned)
            .map(|note| async move { self.look_at_leftover(&note).await.unwrap_or_else(|e| Step::Failed(note, e)) })
            .buffered(LOOKS_AT_ONCE);
        let mut steps = groups.chain(leftovers);
        let mut due = Vec::new();
        while let Some(step) = steps.next().await {
            due.extend(record(summary, step));
        }
        Ok(due)
    }

    async fn look_at_group(&self, key: &str, group: &Group, is_noted: bool) -> Result<Step, Error> {
        if !is_noted && !self.options.dry_run {
            register::write(&*self.pipeline.stores.state, key, group).await?;
        }
        let seen = self.pipeline.stores.csv.head(key).await?;
        if self.is_current(seen.as_ref(), group)? {
            return Ok(Step::Unchanged);
        }
        let vacant = Group::empty(group.name.clone(), &group.dataset, &group.table);
        Ok(Step::Due(Box::new(Due { key: key.to_owned(), seen, vacant })))
    }

    /// A CSV that was merged once, and for which silver has no files now.
    async fn look_at_leftover(&self, note_key: &str) -> Result<Step, Error> {
        let Some(note) = register::read(&*self.pipeline.stores.state, note_key).await? else {
            return Ok(Step::Nothing);
        };
        let seen = self.pipeline.stores.csv.head(&note.key).await?;
        let is_ours = seen.as_ref().is_some_and(stamp::is_merged);
        match merged_tables(self.pipeline).find(|(_, table)| table.name == note.table) {
            Some((dataset, table)) => {
                let vacant = Group::empty(note.name, dataset, table);
                if self.is_current(seen.as_ref(), &vacant)? {
                    return Ok(Step::Unchanged);
                }
                Ok(Step::Due(Box::new(Due { key: note.key, seen, vacant })))
            }
            // Nothing could make it again, so removing it is for its owner to decide.
            None if is_ours => Ok(Step::Abandoned(note.key)),
            None => self.forget(&note.key).await.map(|()| Step::Nothing),
        }
    }

    async fn settle(&self, mut due: Due, plan: &Plan, is_last_round: bool) -> Step {
        let group = plan.get(&due.key).unwrap_or(&due.vacant);
        match self.update(&due.key, due.seen.as_ref(), group, is_last_round).await {
            Ok(step) => step,
            Err(Error::Store(error)) if error.is_conflict() => match self.pipeline.stores.csv.head(&due.key).await {
                Ok(seen) => {
                    due.seen = seen;
                    Step::Due(Box::new(due))
                }
                Err(error) => Step::Failed(due.key, error.into()),
            },
            Err(error) => Step::Failed(due.key, error),
        }
    }

    async fn update(&self, key: &str, seen: Option<&Object>, group: &Group, is_last: bool) -> Result<Step, Error> {
        if self.is_current(seen, group)? {
            return Ok(Step::Unchanged);
        }
        let ours = seen.filter(|csv| stamp::is_merged(csv));
        match (group.members.is_empty(), ours) {
            (true, None) => self.forget(key).await.map(|()| Step::Nothing),
            // A table with `load` gets an empty CSV instead, which is how its rows leave the database.
            (true, Some(csv)) if group.table.load.is_none() => self.remove(csv).await,
            _ => self.write(key, seen, group, is_last).await,
        }
    }

    async fn write(&self, key: &str, seen: Option<&Object>, group: &Group, is_last: bool) -> Result<Step, Error> {
        let Self { pipeline, options, .. } = *self;
        let (table, files) = (group.table.name.clone(), group.members.len() as u64);
        if options.dry_run {
            return Ok(Step::Written { table, files, stats: Stats::default(), unfilled: Vec::new() });
        }
        let shares = 1 + group.bytes() / BYTES_PER_SHARE + (files / FILES_PER_SHARE).min(4);
        let _held = self.shares.acquire_many(shares.min(SHARES.into()) as u32).await;
        let upload = pipeline.stores.csv.upload(key, stamp::metadata(pipeline, group, seen, self.began).await?)?;
        let mut draft = Builder { pipeline, options, group, takes_newer_files: is_last }.build(upload).await?;
        // Since the first look, another run may have removed the note, or the table may have a new name.
        register::write(&*pipeline.stores.state, key, group).await?;
        self.confirm(seen).await?;
        draft.upload.commit(Condition::unchanged(seen)).await?;
        tracing::info!(key, files, rows = draft.stats.rows, "wrote a merged CSV");
        Ok(Step::Written { table, files, stats: draft.stats, unfilled: draft.merger.unfilled() })
    }

    async fn remove(&self, csv: &Object) -> Result<Step, Error> {
        if !self.options.dry_run {
            self.confirm(Some(csv)).await?;
            self.pipeline.stores.csv.delete(&csv.key, Some(&csv.version)).await?;
            tracing::info!(key = csv.key, "removed a merged CSV whose group has no files");
        }
        self.forget(&csv.key).await.map(|()| Step::Removed)
    }

    async fn forget(&self, key: &str) -> Result<(), Error> {
        if self.options.dry_run { Ok(()) } else { register::remove(&*self.pipeline.stores.state, key).await }
    }

    /// A condition compares only ETags, and so would miss a newer run's CSV that has the same bytes.
    async fn confirm(&self, seen: Option<&Object>) -> Result<(), Error> {
        let (csv, Some(seen)) = (&self.pipeline.stores.csv, seen) else { return Ok(()) };
        match csv.head(&seen.key).await? {
            Some(now) if now.metadata == seen.metadata => Ok(()),
            _ => Err(store::Error::Conflict { place: csv.location().describe(&seen.key) }.into()),
        }
    }

    fn is_current(&self, seen: Option<&Object>, group: &Group) -> Result<bool, Error> {
        if let Some(rival) = &group.rival {
            return Err(Error::Shared(group.table.name.clone(), rival.clone()));
        }
        seen.map_or(Ok(false), |csv| stamp::is_current(csv, group, self.began))
    }
}

/// Counts a step, and hands it back if there is more to do.
fn record(summary: &mut Summary, step: Step) -> Option<Due> {
    match step {
        Step::Due(due) => {
            summary.pending += 1;
            return Some(*due);
        }
        Step::Unchanged => summary.unchanged += 1,
        Step::Written { table, files, stats, unfilled } => {
            summary.written += 1;
            summary.files += files;
            summary.stats += stats;
            if stats.records > 0 {
                let so_far = summary.unfilled.entry(table).or_insert_with(|| unfilled.clone());
                so_far.retain(|column| unfilled.contains(column));
            }
        }
        Step::Removed => summary.removed += 1,
        Step::Abandoned(key) => {
            tracing::warn!(key, "a merged CSV is out of date, since its table is no longer merged");
            summary.abandoned.extend((summary.abandoned.len() < LISTED).then_some(key));
        }
        Step::Nothing => {}
        Step::Failed(key, cause) => {
            let error = describe(&cause);
            tracing::error!(key, error, "could not merge");
            summary.failed += 1;
            let report = if let Error::Unreadable { report, .. } = cause { Some(report) } else { None };
            summary.failures.extend((summary.failures.len() < LISTED).then_some(Failure { key, error, report }));
        }
    }
    None
}
