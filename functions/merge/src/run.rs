//! One run: find the CSVs that are out of date, then replace or remove each.

use std::collections::{BTreeMap, BTreeSet};

use engine::Format;
use engine::Stats;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use pipeline::config::Table;
use pipeline::store::{self, Condition, Object, Version};
use pipeline::{Pipeline, Provenance, describe};
use tokio::sync::Semaphore;

use crate::build::{Builder, Draft};
use crate::parts::ListKey;
use crate::plan::{Group, Plan, merged_tables, plan};
use crate::{Error, Failure, LISTED, LeftOut, Options, Progress, Summary, register, stamp};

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

/// A CSV that is out of date, as it was seen.
struct Due {
    key: String,
    seen: Option<Object>,
    /// Its group without files, which stands in when the listing has none for it.
    vacant: Group,
}

enum Step {
    Due(Box<Due>),
    /// With the files that were left out of it when it was written.
    Unchanged(Vec<LeftOut>),
    Written {
        table: String,
        files: u64,
        stats: Stats,
        unfilled: Vec<String>,
        left_out: Vec<LeftOut>,
        /// A file that silversmith did not write had its key.
        was_foreign: bool,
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
        let notes = register::versions(&*self.pipeline.stores.state).await?;
        let mut listed = plan(self.pipeline).await?;
        let mut due = self.find_due(&notes, &listed, summary).await?;
        let mut written = Vec::new();
        for round in 1..=ROUNDS {
            if due.is_empty() {
                break;
            }
            if round > 1 || self.may_be_newer_than_listing(&due, &notes).await? {
                listed = plan(self.pipeline).await?;
            }
            let plan = &listed;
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
        if !self.options.dry_run {
            self.pipeline.stores.sync_tables(&written).await?;
        }
        Ok(())
    }

    /// Whether another run may have made one of these CSVs from a later listing than this run's. A run lists silver,
    /// then renews the note, then writes the CSV. So a note that is still as it was before this run's listing rules
    /// that out.
    async fn may_be_newer_than_listing(&self, due: &[Due], before: &BTreeMap<String, Version>) -> Result<bool, Error> {
        let now = register::versions(&*self.pipeline.stores.state).await?;
        Ok(due.iter().map(|due| register::note_key(&due.key)).any(|note| now.get(&note) != before.get(&note)))
    }

    async fn find_due(
        &self,
        notes: &BTreeMap<String, Version>,
        plan: &Plan,
        summary: &mut Summary,
    ) -> Result<Vec<Due>, Error> {
        let planned: BTreeSet<String> = plan.keys().map(|key| register::note_key(key)).collect();
        let unplanned: Vec<String> = notes.keys().filter(|note| !planned.contains(*note)).cloned().collect();
        let groups = stream::iter(plan.keys().cloned().collect::<Vec<_>>())
            .map(|key| async move {
                let is_noted = notes.contains_key(&register::note_key(&key));
                self.look_at_group(&key, &plan[&key], is_noted).await.unwrap_or_else(|error| Step::Failed(key, error))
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
        let seen = self.pipeline.stores.holding_table(key).head(key).await?;
        if self.is_current(seen.as_ref(), group)? {
            if !is_noted && !self.options.dry_run {
                register::write(&*self.pipeline.stores.state, key, group, &[]).await?;
            }
            return self.unchanged(seen.as_ref()).await;
        }
        let vacant = Group::empty(group.name.clone(), &group.dataset, &group.table);
        Ok(Step::Due(Box::new(Due { key: key.to_owned(), seen, vacant })))
    }

    /// A CSV that was merged once, and for which silver has no files now.
    async fn look_at_leftover(&self, note_key: &str) -> Result<Step, Error> {
        let Some(note) = register::read(&*self.pipeline.stores.state, note_key).await? else {
            return Ok(Step::Nothing);
        };
        let seen = self.pipeline.stores.holding_table(&note.key).head(&note.key).await?;
        let is_ours = seen.as_ref().is_some_and(stamp::is_merged);
        let is_parquet = |key: &str| key.ends_with(Format::Parquet.extension());
        let is_its_table =
            |table: &Table| table.name == note.table && is_parquet(table.format.extension()) == is_parquet(&note.key);
        match merged_tables(self.pipeline).find(|(_, table)| is_its_table(table)) {
            Some((dataset, table)) => {
                let vacant = Group::empty(note.name, dataset, table);
                if self.is_current(seen.as_ref(), &vacant)? {
                    return self.unchanged(seen.as_ref()).await;
                }
                Ok(Step::Due(Box::new(Due { key: note.key, seen, vacant })))
            }
            // Nothing could make it again, so removing it is for its owner to decide.
            None if is_ours => Ok(Step::Abandoned(note.key)),
            None => self.forget(&note.key).await.map(|()| Step::Nothing),
        }
    }

    async fn unchanged(&self, csv: Option<&Object>) -> Result<Step, Error> {
        self.left_out_of(csv).await.map(Step::Unchanged)
    }

    async fn left_out_of(&self, csv: Option<&Object>) -> Result<Vec<LeftOut>, Error> {
        let Some(csv) = csv.filter(|csv| stamp::lacks_files(csv)) else { return Ok(Vec::new()) };
        let note = register::read(&*self.pipeline.stores.state, &register::note_key(&csv.key)).await?;
        Ok(note.map(|note| note.left_out).unwrap_or_default())
    }

    async fn settle(&self, mut due: Due, plan: &Plan, is_last_round: bool) -> Step {
        let group = plan.get(&due.key).unwrap_or(&due.vacant);
        match self.update(&due.key, due.seen.as_ref(), group, is_last_round).await {
            Ok(step) => step,
            Err(Error::Store(error) | Error::Pipeline(pipeline::Error::Store(error))) if error.is_conflict() => {
                match self.pipeline.stores.holding_table(&due.key).head(&due.key).await {
                    Ok(seen) => {
                        due.seen = seen;
                        Step::Due(Box::new(due))
                    }
                    Err(error) => Step::Failed(due.key, error.into()),
                }
            }
            Err(error) => Step::Failed(due.key, error),
        }
    }

    async fn update(&self, key: &str, seen: Option<&Object>, group: &Group, is_last: bool) -> Result<Step, Error> {
        if self.is_current(seen, group)? {
            return self.unchanged(seen).await;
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
            return Ok(Step::Written {
                table,
                files,
                stats: Stats::default(),
                unfilled: Vec::new(),
                left_out: Vec::new(),
                was_foreign: false,
            });
        }
        let shares = 1 + group.bytes() / BYTES_PER_SHARE + (files / FILES_PER_SHARE).min(4);
        let _held = self.shares.acquire_many(shares.min(SHARES.into()) as u32).await;
        let list = group.table.load.is_some().then(ListKey::random);
        let mut draft = self.build(key, seen, group, list.as_ref(), is_last).await?;
        let known: BTreeSet<String> = self.left_out_of(seen).await?.into_iter().map(|file| file.key).collect();
        draft.left_out.iter_mut().for_each(|file| file.is_new = !known.contains(&file.key));
        register::write(&*pipeline.stores.state, key, group, &draft.left_out).await?;
        let was_foreign = match seen {
            Some(csv) => pipeline.keep_if_foreign(csv).await?,
            None => false,
        };
        self.confirm(seen).await?;
        self.commit(&mut draft, seen, list).await?;
        let Draft { stats, merger, left_out, .. } = draft;
        let files = files - left_out.len() as u64;
        tracing::info!(key, files, rows = stats.rows, "wrote a merged CSV");
        for LeftOut { key: file, reason, .. } in &left_out {
            tracing::warn!(key, file, reason = reason.as_str(), "left a file out of a merged CSV");
        }
        Ok(Step::Written { table, files, stats, unfilled: merger.unfilled(), left_out, was_foreign })
    }

    /// Publishes the CSV after its list of parts, and discards the list that no CSV names any more.
    async fn commit(&self, draft: &mut Draft, seen: Option<&Object>, list: Option<ListKey>) -> Result<(), Error> {
        let state = &*self.pipeline.stores.state;
        if let Some(list) = &list {
            list.write(state, std::mem::take(&mut draft.parts)).await?;
        }
        let committed = draft.upload.commit(Condition::unchanged(seen)).await;
        // A commit that failed may yet have taken effect, so its own list is kept.
        if let (Ok(_), Some(replaced)) = (&committed, seen.and_then(ListKey::of)) {
            replaced.discard(state).await;
        }
        Ok(committed.map(drop)?)
    }

    /// Builds the CSV, and if some files turn out not to fit, builds it again without them.
    async fn build(
        &self,
        key: &str,
        seen: Option<&Object>,
        group: &Group,
        list: Option<&ListKey>,
        is_last: bool,
    ) -> Result<Draft, Error> {
        let Self { pipeline, options, .. } = *self;
        let (mut members, uploaded) = stamp::in_order(pipeline, group).await?;
        let mut left_out = Vec::new();
        loop {
            let mut metadata = stamp::metadata(group, seen, uploaded, self.began, !left_out.is_empty())?;
            list.inspect(|list| list.add_to(&mut metadata));
            let builder = Builder { pipeline, options, group, members: &members, takes_newer_files: is_last };
            let mut draft = builder.build(group.destination(pipeline).upload(key, metadata)?).await?;
            if draft.left_out.is_empty() {
                return Ok(Draft { left_out, ..draft });
            }
            let unfit: BTreeSet<&String> = draft.left_out.iter().map(|file| &file.key).collect();
            members.retain(|member| !unfit.contains(&member.key));
            left_out.append(&mut draft.left_out);
            // More likely a mistake in the table than in every file, and an empty CSV would empty a database table.
            if members.is_empty() && seen.is_some_and(stamp::is_merged) {
                return Err(Error::NoFileFits(left_out.swap_remove(0)));
            }
        }
    }

    async fn remove(&self, csv: &Object) -> Result<Step, Error> {
        if !self.options.dry_run {
            self.confirm(Some(csv)).await?;
            self.pipeline.stores.holding_table(&csv.key).delete(&csv.key, Some(&csv.version)).await?;
            tracing::info!(key = csv.key, "removed a merged CSV whose group has no files");
        }
        self.forget(&csv.key).await.map(|()| Step::Removed)
    }

    async fn forget(&self, key: &str) -> Result<(), Error> {
        if self.options.dry_run { Ok(()) } else { register::remove(&*self.pipeline.stores.state, key).await }
    }

    /// A condition compares only ETags, and so would miss a newer run's CSV that has the same bytes.
    async fn confirm(&self, seen: Option<&Object>) -> Result<(), Error> {
        let Some(seen) = seen else { return Ok(()) };
        let csv = self.pipeline.stores.holding_table(&seen.key);
        match csv.head(&seen.key).await? {
            Some(now) if now.metadata == seen.metadata => Ok(()),
            _ => Err(store::Error::Conflict { place: csv.location().describe(&seen.key) }.into()),
        }
    }

    fn is_current(&self, seen: Option<&Object>, group: &Group) -> Result<bool, Error> {
        if let Some(rival) = &group.rival {
            return Err(Error::Shared(group.table.name.clone(), rival.clone()));
        }
        let Some(csv) = seen else { return Ok(false) };
        let folder = csv.key.split('/').next().unwrap_or_default();
        let has_own_csvs =
            self.pipeline.config.tables().any(|(_, table)| table.name == folder && table.merge.is_none());
        if has_own_csvs && !stamp::is_merged(csv) && Provenance::of_csv(csv)?.form.is_some() {
            return Err(Error::Occupied(folder.to_owned()));
        }
        stamp::is_current(csv, group, self.began)
    }
}

/// Counts a step, and hands it back if there is more to do.
fn record(summary: &mut Summary, step: Step) -> Option<Due> {
    match step {
        Step::Due(due) => {
            summary.pending += 1;
            return Some(*due);
        }
        Step::Unchanged(left_out) => {
            summary.unchanged += 1;
            record_left_out(summary, left_out);
        }
        Step::Written { table, files, stats, unfilled, left_out, was_foreign } => {
            summary.foreign_files += u64::from(was_foreign);
            record_left_out(summary, left_out);
            summary.written += 1;
            summary.files += files;
            summary.stats += stats;
            if stats.records > 0 {
                summary.unfilled.add(&table, &unfilled);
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
            let report = if let Error::NoFileFits(first) = cause { first.report } else { None };
            summary.failures.extend((summary.failures.len() < LISTED).then_some(Failure { key, error, report }));
        }
    }
    None
}

fn record_left_out(summary: &mut Summary, files: Vec<LeftOut>) {
    summary.left_out += files.len() as u64;
    summary.newly_left_out += files.iter().filter(|file| file.is_new).count() as u64;
    summary.left_out_files.extend(files);
    summary.left_out_files.truncate(LISTED);
}
