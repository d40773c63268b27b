//! A sweep over files that stay where they are: the input of `run`, or raw under `keep_raw`.
//!
//! The input and the outputs are listed and compared with the receipts first. So only new work is read, and a run that
//! would replace another input's files is refused before it has written anything.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, StreamExt, TryStreamExt};
use jiff::Timestamp;

use super::kept_archives::{KeptArchives, OpenInput};
use super::options::BatchOptions;
use super::scheduler::{Batch, NewReceipts};
use super::summary::BatchSummary;
use super::sweep::sweep_listed;
use crate::blocking::unblock;
use crate::config::{ReusedKey, Route, added_prefix};
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::names::{LOAD_REPORTS, REPORT_SUFFIX};
use crate::outcome::{FileOutcome, Status};
use crate::receipts::{EarlierWork, Index, OutputListing, Receipt, Renames};
use crate::safe_move::{reason_to_leave, remove_from_other_tables, retire};
use crate::store::{self, Input, Object};

/// A file's times advance in steps of up to this, so one that is read sooner could change again and keep them.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// What there is to do. Nothing has been written yet.
pub struct Plan<'a> {
    /// Its raw has the members of the input's archives too.
    pipeline: Pipeline,
    archives: KeptArchives,
    options: &'a BatchOptions,
    earlier: Arc<EarlierWork>,
    listed: Vec<store::Result<Object>>,
    /// The keys of the listed files that are data.
    present: HashSet<String>,
}

impl Pipeline {
    /// For a pipeline that leaves its input alone. [`Pipeline::sweep`] does this, and then [`Plan::carry_out`].
    pub async fn plan<'a>(&'a self, options: &'a BatchOptions) -> Result<Plan<'a>> {
        let (index, outputs) = (Index::read(&self.stores), OutputListing::read(&self.config, &self.stores));
        let (outputs, input, index) = futures::join!(outputs, Box::pin(self.open_input(options)), index);
        let (OpenInput { pipeline, listed, archives }, outputs) = (input?, Some(outputs?));
        // An archive that is given by its name is an input of its own, and not a file of the folder around it.
        let is_same_input = pipeline.stores.raw.location() == self.stores.raw.location();
        let index = if is_same_input { index? } else { index?.seen_from(&pipeline.stores) };
        let earlier = Arc::new(EarlierWork { renames: Renames::new(&index), index, outputs });
        let data = listed.iter().flatten().filter(|object| reason_to_leave(&pipeline, object).is_none());
        let present = data.map(|object| object.key.clone()).collect();
        let plan = Plan { pipeline, archives, options, earlier, listed, present };
        if options.mirror {
            plan.check_mirror()?;
        }
        if !options.replace && !self.keeps_raw() {
            plan.refuse_collisions().await?;
        }
        Ok(plan)
    }
}

impl Plan<'_> {
    fn input(&self) -> String {
        self.pipeline.stores.raw.location().to_string()
    }

    fn check_mirror(&self) -> Result<()> {
        let why = if self.pipeline.takes_one_file() {
            "--mirror needs a folder or a prefix, and this input is one file".to_owned()
        } else if self.present.is_empty() {
            format!("{} holds no file to take, so --mirror would retire everything; is it mounted?", self.input())
        } else {
            return Ok(());
        };
        Err(Error::Layout(why))
    }

    /// Fails if a file has the key of one from another input, and other bytes.
    async fn refuse_collisions(&self) -> Result<()> {
        let EarlierWork { index, renames, outputs } = &*self.earlier;
        if index.receipts.values().all(|receipt| index.is_of_this_input(receipt)) {
            return Ok(());
        }
        let taken_along: HashSet<&String> = self.present.iter().filter_map(|key| renames.old_key_of(key)).collect();
        let mut collisions = Vec::new();
        for object in self.listed.iter().flatten().filter(|object| self.present.contains(&object.key)) {
            let Some(other) = index.receipts.get(&object.key) else { continue };
            let adds = |route| matches!(route, Route::Dataset(dataset, _) if dataset.reused_key == ReusedKey::Add);
            if !index.is_of_this_input(other)
                && outputs.as_ref().is_some_and(|outputs| outputs.has_any(other))
                && !taken_along.contains(&other.key)
                && !adds(self.pipeline.config.route(&object.key))
                && !self.has_bytes_of(object, other).await?
            {
                collisions.push(other);
            }
        }
        let Some(first) = collisions.first() else { return Ok(()) };
        let (key, other) = (first.key.clone(), first.input.place.clone());
        Err(Error::Collision { key, input: self.input(), other, more: collisions.len() - 1 })
    }

    async fn has_bytes_of(&self, object: &Object, receipt: &Receipt) -> Result<bool> {
        let input = Input::streamed(&self.pipeline.stores.raw, object.clone());
        Ok(object.size == receipt.size && unblock(move || store::digest(input.reader()?)).await? == receipt.digest)
    }

    pub async fn carry_out(mut self) -> Result<BatchSummary> {
        let (pipeline, options) = (&self.pipeline.clone(), self.options);
        let mut removed = HashSet::new();
        if !options.dry_run {
            let void = self.archives.record(pipeline).await?;
            removed.extend(void.into_iter().filter(|key| self.earlier.index.receipts.contains_key(key)));
        }
        let batch = Batch::with_earlier_work(pipeline, options, Arc::clone(&self.earlier));
        let is_fully_listed = self.listed.iter().all(Result::is_ok);
        let mut due = std::mem::take(&mut self.listed);
        due.retain(|listed| {
            let Some(object) = listed.as_ref().ok().filter(|object| self.is_done(object)) else { return true };
            batch.done(&FileOutcome::new(&object.key, object.size, Status::Unchanged));
            false
        });
        let members = due.iter().flatten().filter(|object| object.is_member && self.present.contains(&object.key));
        let mut pending: HashSet<String> = members.map(|member| member.key.clone()).collect();
        let newest = due.iter().flatten().map(|object| object.changed).max().unwrap_or_default();
        if let Ok(age) = Duration::try_from(Timestamp::now().duration_since(newest))
            && age < CLOCK_TICK
        {
            tokio::time::sleep(CLOCK_TICK - age).await;
        }
        batch.conclude(sweep_listed(pipeline, &batch, options, stream::iter(due).boxed())).await?;

        let NewReceipts { mut added, mut renamed_from } = batch.take_receipts();
        let mut failed = HashSet::new();
        for receipt in &added {
            let old = renamed_from.remove(&receipt.key);
            if let Err(error) = self.remove_stale_outputs(receipt, old.as_ref()).await {
                batch.fail(&receipt.key, &error);
                failed.insert(receipt.key.clone());
            }
            removed.extend(old.map(|old| old.key).filter(|key| !self.present.contains(key)));
        }
        // Without its receipt, the next run takes the file again.
        added.retain(|receipt| !failed.contains(&receipt.key));
        if !options.dry_run {
            added.iter().for_each(|receipt| _ = pending.remove(&receipt.key));
            self.archives.finish(&batch, &self.earlier.index, &self.present, &pending, &mut removed).await;
        }
        if is_fully_listed && !pipeline.takes_one_file() {
            self.handle_departed(&batch, &mut removed).await;
        }
        if !options.dry_run && added.len() + removed.len() > 0 {
            self.earlier.index.write(&pipeline.stores, &added, &Vec::from_iter(removed)).await?;
        }
        let mut summary = batch.conclude(async { Ok(()) }).await?;
        let new = if options.dry_run { 0 } else { summary.rejected + summary.partial };
        summary.rejected_earlier = self.count_rejections().await?.saturating_sub(new);
        Ok(summary)
    }

    fn is_done(&self, object: &Object) -> bool {
        let EarlierWork { index, renames, .. } = &*self.earlier;
        let receipt = index.receipts.get(&object.key).filter(|receipt| index.is_of_this_input(receipt));
        self.present.contains(&object.key)
            && renames.old_key_of(&object.key).is_none()
            && receipt.is_some_and(|receipt| self.earlier.is_done(&self.pipeline.config, receipt, object))
    }

    /// What the file left under its earlier name, or in the tables of another dataset.
    async fn remove_stale_outputs(&self, receipt: &Receipt, renamed_from: Option<&Receipt>) -> Result<()> {
        let (pipeline, key) = (&self.pipeline, receipt.output_key());
        if self.options.dry_run {
            return Ok(());
        }
        // A name that another file has taken over was replaced, unless every upload of it is kept.
        if let Some(old) = renamed_from.filter(|old| old.added_as.is_some() || !self.present.contains(&old.key))
            && old.output_key() != key
        {
            retire(pipeline, old.output_key(), (receipt.status != Status::Rejected).then_some(key)).await?;
        }
        if self.earlier.outputs.as_ref().is_some_and(|outputs| outputs.has_leftovers(&pipeline.config, key)) {
            remove_from_other_tables(pipeline, key).await?;
        }
        Ok(())
    }

    /// Counts the files that have left the input, or for a mirror retires them.
    async fn handle_departed(&self, batch: &Batch, removed: &mut HashSet<String>) {
        let EarlierWork { index, outputs, .. } = &*self.earlier;
        let mut departed: Vec<&Receipt> = (index.receipts.values())
            .filter(|receipt| index.is_of_this_input(receipt) && receipt.key.starts_with(&self.options.prefix))
            .filter(|receipt| !self.present.contains(&receipt.key) && !removed.contains(&receipt.key))
            .filter(|receipt| !self.archives.may_hold(&receipt.key))
            .collect();
        departed.sort_by_key(|receipt| &receipt.key);
        for receipt in departed {
            if self.options.mirror && !batch.must_stop() {
                match self.retire_all_uploads(receipt).await {
                    Ok(()) => batch.summary().add_retired(&receipt.key),
                    Err(error) => {
                        batch.fail(&receipt.key, &error);
                        continue;
                    }
                }
            } else if outputs.as_ref().is_some_and(|outputs| outputs.has_any(receipt)) {
                batch.summary().add_departed(&receipt.key);
                continue;
            }
            removed.insert(receipt.key.clone());
        }
    }

    async fn retire_all_uploads(&self, receipt: &Receipt) -> Result<()> {
        if self.options.dry_run {
            return Ok(());
        }
        let mut keys = vec![receipt.output_key().to_owned()];
        if receipt.added_as.is_some() {
            let earlier = self.pipeline.stores.silver.list(&added_prefix(&receipt.key)).map_ok(|silver| silver.key);
            keys.extend(earlier.try_collect::<Vec<_>>().await?);
        }
        for key in keys {
            retire(&self.pipeline, &key, None).await?;
        }
        Ok(())
    }

    async fn count_rejections(&self) -> Result<u64> {
        let is_report = |key: &str| key.ends_with(REPORT_SUFFIX) && !key.starts_with(LOAD_REPORTS);
        let listing = self.pipeline.stores.error.list("");
        Ok(listing.try_fold(0, |sum, file| std::future::ready(Ok(sum + u64::from(is_report(&file.key))))).await?)
    }
}
