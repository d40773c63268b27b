//! Everything that lies in raw, or in the input of `run`.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;

use super::options::BatchOptions;
use super::scheduler::{Batch, Task};
use super::summary::BatchSummary;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::memory_budget::IN_MEMORY;
use crate::outcome::{FileOutcome, Status};
use crate::safe_move::{RECHECK_AFTER, RECHECK_NOTES, check_raw_is_safe_to_empty, reason_to_leave};
use crate::store::{self, Availability, Leftovers, Object};

/// The most that [`crate::platform::IngestQueue::send`] takes.
const HANDOVER_BATCH: usize = 10;
const MOST_POSTPONED: usize = 10_000;
/// A sweep waits this often, 15 s in all, for files that are still being written.
pub const WAITS: u32 = 60;
pub const WAIT: Duration = Duration::from_millis(250);

impl Pipeline {
    /// Ingests many files at once. Those that fail are counted and stay; it is an error only if raw cannot be listed.
    pub async fn sweep(&self, options: &BatchOptions) -> Result<BatchSummary> {
        if self.keeps_input() {
            return Box::pin(async { self.plan(options).await?.carry_out().await }).await;
        }
        let batch = Batch::new(self, options);
        batch.conclude(sweep_listed(self, &batch, options, self.inputs_under(&options.prefix))).await
    }
}

type Listing = BoxStream<'static, store::Result<Object>>;

pub async fn sweep_listed(pipeline: &Pipeline, batch: &Batch, options: &BatchOptions, listing: Listing) -> Result<()> {
    if !options.dry_run {
        check_raw_is_safe_to_empty(pipeline).await?;
        clean_up(pipeline).await;
    }
    batch.run(tasks(pipeline, batch, options, listing)).await?;
    return_to_unsettled_files(pipeline, batch).await?;
    let (is_stopped, has_failures) = {
        let summary = batch.summary();
        (summary.stopped, summary.failed > 0)
    };
    if !is_stopped && !has_failures && options.prefix.is_empty() {
        batch.starts().finish().await?;
    }
    if !options.dry_run && !pipeline.is_run() && !is_stopped {
        let due = pipeline.stores.state.list(RECHECK_NOTES).try_filter(|note| ready(age(note) >= RECHECK_AFTER));
        // Any failure is in the summary.
        batch.run(due.map(|note| Ok(Task::Recheck(note?)))).await.ok();
    }
    Ok(())
}

/// Deals with what killed processes left. Where that fails, so will the real work, and say why.
async fn clean_up(pipeline: &Pipeline) {
    let outputs = pipeline.stores.outputs().into_iter().map(|store| (store, Leftovers::Writes));
    let raw = (!pipeline.keeps_input()).then_some((&pipeline.stores.raw, Leftovers::WritesAndRemovals));
    for (store, leftovers) in Vec::from_iter(outputs.chain(raw)) {
        if let Err(error) = store.clean_up(leftovers).await {
            tracing::warn!(%error, "could not clean up after a crash");
        }
    }
}

/// Raw as tasks. Large files come last and in a random order, so that one that uses up every sweep's time keeps no
/// other file waiting for ever.
fn tasks<'a>(
    pipeline: &'a Pipeline,
    batch: &'a Batch,
    options: &'a BatchOptions,
    listing: Listing,
) -> impl Stream<Item = Result<Task>> + 'a {
    // Only a sweep can tell that a kept upload has lost an output, so it does that work itself.
    let queue = options.queue.as_ref().filter(|_| !options.dry_run && !pipeline.keeps_input());
    let (mut large, mut backlog) = (Vec::new(), Vec::new());
    let with_end = listing.map(Some).chain(stream::once(ready(None)));
    with_end.flat_map(move |listed| {
        let mut tasks = Vec::new();
        let is_end = listed.is_none();
        let object = listed.as_ref().and_then(|listed| listed.as_ref().ok());
        if let Some((object, status)) = object.and_then(|object| Some((object, reason_to_leave(pipeline, object)?))) {
            batch.done(&FileOutcome::new(&object.key, object.size, status));
            return stream::iter(tasks);
        }
        match listed {
            Some(Err(error)) => tasks.push(Err(error.into())),
            Some(Ok(object)) if object.availability != Availability::Ready => {
                FileOutcome::if_unavailable(&object).inspect(|outcome| batch.done(outcome));
            }
            Some(Ok(object)) if !options.min_age.is_zero() && age(&object) < options.min_age => {
                batch.summary().waiting += 1;
            }
            // `run` does its writer no harm, and takes the file again once it has grown.
            Some(Ok(object)) if object.may_be_open && !pipeline.is_run() => {
                let mut summary = batch.summary();
                summary.waiting += 1;
                summary.possibly_open += 1;
            }
            Some(Ok(object)) if queue.is_some() => backlog.push(object),
            // Members keep their order, since going back in a compressed archive is slow.
            Some(Ok(object)) if object.is_member => tasks.push(Ok(Task::Ingest(object))),
            Some(Ok(object)) if object.size > IN_MEMORY && large.len() < MOST_POSTPONED => large.push(object),
            Some(Ok(object)) => tasks.push(Ok(Task::Ingest(object))),
            None => {}
        }
        if let Some(queue) = queue.filter(|_| backlog.len() >= if is_end { 1 } else { HANDOVER_BATCH }) {
            tasks.push(Ok(Task::HandOver(Arc::clone(queue), std::mem::take(&mut backlog))));
        }
        if is_end {
            fastrand::shuffle(&mut large);
            tasks.extend(large.drain(..).map(|object| Ok(Task::Ingest(object))));
        }
        stream::iter(tasks)
    })
}

async fn return_to_unsettled_files(pipeline: &Pipeline, batch: &Batch) -> Result<()> {
    let raw = &pipeline.stores.raw;
    for _ in 0..WAITS {
        let keys = batch.take_unsettled();
        if keys.is_empty() {
            return Ok(());
        }
        if batch.must_stop() {
            batch.summary().waiting += keys.len() as u64;
            return Ok(());
        }
        tokio::time::sleep(WAIT).await;
        let tasks = stream::iter(keys).filter_map(|key| async move {
            match raw.head(&key).await {
                Ok(Some(object)) => return Some(Ok(Task::IngestAgain(object))),
                Ok(None) => batch.done(&FileOutcome::new(&key, 0, Status::Superseded)),
                Err(error) => batch.fail(&key, &error.into()),
            }
            None
        });
        batch.run(tasks).await?;
    }
    for key in batch.take_unsettled() {
        if pipeline.is_run() {
            // No later sweep will come for it.
            batch.fail(&key, &Error::Contended { place: raw.location().describe(&key) });
        } else {
            batch.summary().waiting += 1;
        }
    }
    Ok(())
}

fn age(object: &Object) -> Duration {
    Timestamp::now().duration_since(object.modified).try_into().unwrap_or_default()
}
