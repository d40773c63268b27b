//! Many files at once: a bounded queue, a few workers, and a clean stop. One file's failure is only counted.

use std::collections::{HashMap, VecDeque};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use engine::lock;
use futures::future::FutureExt;
use futures::stream::{Stream, StreamExt};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::options::{BatchOptions, Progress};
use super::summary::BatchSummary;
use crate::archive::is_archive_name;
use crate::config::uploaded_name;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::first_seen::SweepStarts;
use crate::memory_budget::IN_MEMORY;
use crate::outcome::{FileOutcome, Status};
use crate::platform::IngestQueue;
use crate::receipts::{EarlierWork, Receipt};
use crate::safe_move::{self, Committed, FileOptions, ProgressMeter, WrittenKeys};
use crate::store::Object;

/// A remote file spends nearly all its time waiting.
const REMOTE_WORKERS: usize = 96;
const QUEUED_TASKS: usize = 8_192;
/// In a folder, this many files share one sync, unless they take longer than the interval.
const FILES_PER_SYNC: usize = 512;
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// No file is started this close to the deadline, so that small ones in work can finish.
const WIND_DOWN: Duration = Duration::from_secs(2);

pub enum Task {
    Ingest(Object),
    /// A file that was still being written when it was listed.
    IngestAgain(Object),
    HandOver(Arc<dyn IngestQueue>, Vec<Object>),
    Replay {
        key: String,
        stored_as: String,
    },
    Rebuild(Object),
    Recheck(Object),
}

impl Task {
    fn key(&self) -> &str {
        match self {
            Self::Ingest(object) | Self::IngestAgain(object) | Self::Rebuild(object) | Self::Recheck(object) => {
                &object.key
            }
            Self::HandOver(_, objects) => objects.first().map_or("", |object| &object.key),
            Self::Replay { key, .. } => key,
        }
    }

    /// The size that is announced as found, for a task that stands for one listed file.
    fn size(&self) -> Option<u64> {
        match self {
            Self::Ingest(object) | Self::Rebuild(object) => Some(object.size),
            Self::Replay { .. } => Some(0),
            Self::IngestAgain(_) | Self::HandOver(..) | Self::Recheck(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Batch(Arc<Shared>);

struct Shared {
    pipeline: Pipeline,
    options: BatchOptions,
    last_start: Option<Instant>,
    summary: Arc<Mutex<BatchSummary>>,
    /// False if the tasks are already the members of any archives.
    opens_archives: bool,
    /// How many files were neither missing, nor overtaken, nor failed.
    verdicts: AtomicUsize,
    first_failure: OnceLock<String>,
    /// Keys to come back to once nobody writes to them.
    unsettled: Mutex<Vec<String>>,
    starts: Arc<SweepStarts>,
    earlier: Arc<EarlierWork>,
    receipts: Mutex<NewReceipts>,
}

/// The receipts of files that stay in their input.
#[derive(Default)]
pub struct NewReceipts {
    pub added: Vec<Receipt>,
    /// By a renamed file's key, the receipt of its old name.
    pub renamed_from: HashMap<String, Receipt>,
}

impl Shared {
    fn new(pipeline: &Pipeline, options: &BatchOptions) -> Self {
        let wind_down =
            |deadline: Instant| deadline - WIND_DOWN.min(deadline.saturating_duration_since(Instant::now()) / 4);
        Self {
            pipeline: pipeline.clone(),
            options: options.clone(),
            last_start: options.deadline.map(wind_down),
            summary: Arc::default(),
            opens_archives: false,
            verdicts: AtomicUsize::new(0),
            first_failure: OnceLock::new(),
            unsettled: Mutex::default(),
            starts: Arc::new(SweepStarts::new(&pipeline.stores)),
            earlier: Arc::default(),
            receipts: Mutex::default(),
        }
    }
}

/// Only the feeder wakes a worker. A worker woken by another would wait behind that one's blocking calls.
struct Queue {
    tasks: Mutex<VecDeque<Task>>,
    ready: Semaphore,
    room: Semaphore,
}

impl Batch {
    pub fn new(pipeline: &Pipeline, options: &BatchOptions) -> Self {
        Self(Arc::new(Shared { opens_archives: true, ..Shared::new(pipeline, options) }))
    }

    pub fn with_earlier_work(pipeline: &Pipeline, options: &BatchOptions, earlier: Arc<EarlierWork>) -> Self {
        Self(Arc::new(Shared { earlier, ..Shared::new(pipeline, options) }))
    }

    /// A batch that adds to this one's summary. The raw of `pipeline` has an archive's members.
    pub fn for_members(&self, pipeline: &Pipeline) -> Self {
        let Shared { options, last_start, summary, starts, .. } = &*self.0;
        let (last_start, summary, starts) = (*last_start, Arc::clone(summary), Arc::clone(starts));
        Self(Arc::new(Shared { last_start, summary, starts, ..Shared::new(pipeline, options) }))
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.0.pipeline
    }

    pub fn verdicts(&self) -> usize {
        self.0.verdicts.load(Relaxed)
    }

    pub fn first_failure(&self) -> Option<String> {
        self.0.first_failure.get().cloned()
    }

    pub fn summary(&self) -> MutexGuard<'_, BatchSummary> {
        lock(&self.0.summary)
    }

    pub fn take_unsettled(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0.unsettled))
    }

    pub fn take_receipts(&self) -> NewReceipts {
        std::mem::take(&mut lock(&self.0.receipts))
    }

    pub fn starts(&self) -> &SweepStarts {
        &self.0.starts
    }

    /// Whether it is too late to start a file. Callers ask only when they have one, so the summary then says `stopped`.
    pub fn must_stop(&self) -> bool {
        let must_stop = self.0.last_start.is_some_and(|last_start| Instant::now() >= last_start)
            || self.0.options.stop.load(Relaxed);
        if must_stop {
            self.summary().stopped = true;
        }
        must_stop
    }

    /// Awaits `work` until the deadline, and sums up.
    pub async fn conclude(&self, work: impl Future<Output = Result<()>>) -> Result<BatchSummary> {
        let work = async {
            work.await?;
            self.0.pipeline.stores.finish_aborts().await;
            Ok::<_, Error>(())
        };
        match self.0.options.deadline {
            None => work.await?,
            Some(deadline) => match tokio::time::timeout_at(deadline.into(), work).await {
                Ok(ended) => ended?,
                Err(_) => self.summary().stopped = true,
            },
        }
        let seen = std::mem::take(&mut self.summary().seen_fields);
        if !seen.is_empty() {
            let new_fields = self.0.pipeline.announce_new_fields(seen, self.0.options.dry_run).await;
            self.summary().new_fields = new_fields;
        }
        let mut summary = self.summary().clone();
        // The files that were not read may well fill these columns.
        if summary.unchanged > 0 {
            summary.unfilled.clear();
        }
        summary.keys.sort();
        Ok(summary)
    }

    /// Works through `tasks`. It fails only if they hold an error and nothing else.
    pub async fn run(&self, tasks: impl Stream<Item = Result<Task>>) -> Result<()> {
        let queue = Queue { tasks: Mutex::default(), ready: Semaphore::new(0), room: Semaphore::new(QUEUED_TASKS) };
        let (queue, mut tasks, mut workers) = (Arc::new(queue), pin!(tasks), JoinSet::new());
        let most_workers = if self.0.pipeline.stores.any(|store| store.is_remote) { REMOTE_WORKERS } else { cores() };
        let mut first_error = None;
        while let Some(task) = tasks.next().await {
            if self.must_stop() {
                break;
            }
            let task = match task {
                Ok(task) => task,
                Err(error) => {
                    self.fail(&self.0.options.prefix, &error);
                    first_error.get_or_insert(error);
                    continue;
                }
            };
            if let Some(bytes) = task.size() {
                self.tell(Progress::Found { bytes });
            }
            if let Ok(room) = queue.room.acquire().await {
                room.forget();
            }
            lock(&queue.tasks).push_back(task);
            queue.ready.add_permits(1);
            if workers.len() < most_workers {
                workers.spawn(tracing::Instrument::in_current_span(self.clone().work(Arc::clone(&queue))));
            }
        }
        let did_nothing = workers.is_empty();
        // One more permit for each worker, which then finds the queue empty and ends.
        queue.ready.add_permits(workers.len());
        workers.join_all().await;
        first_error.filter(|_| did_nothing).map_or(Ok(()), Err)
    }

    async fn work(self, queue: Arc<Queue>) {
        let files_per_sync = if self.0.pipeline.stores.any(|store| store.needs_sync) { FILES_PER_SYNC } else { 1 };
        let (mut unsynced, mut last_sync) = (Vec::new(), Instant::now());
        while let Ok(ticket) = queue.ready.acquire().await {
            ticket.forget();
            let Some(task) = lock(&queue.tasks).pop_front() else { break };
            queue.room.add_permits(1);
            if self.must_stop() {
                continue;
            }
            // Finished files must not wait for a large one, which may never end.
            if task.size().is_some_and(|size| size > IN_MEMORY) {
                self.sync_and_release(std::mem::take(&mut unsynced)).await;
            }
            match AssertUnwindSafe(pin!(self.perform(&task))).catch_unwind().await.unwrap_or(Err(Error::Panicked)) {
                Ok(Some(committed)) if committed.upload.is_some() => unsynced.push(committed),
                Ok(Some(committed)) => {
                    self.release(committed, matches!(task, Task::Ingest(_) | Task::IngestAgain(_))).await
                }
                Ok(None) => {}
                Err(error) => self.fail(task.key(), &error),
            }
            if unsynced.len() >= files_per_sync || last_sync.elapsed() >= SYNC_INTERVAL {
                self.sync_and_release(std::mem::take(&mut unsynced)).await;
                last_sync = Instant::now();
            }
        }
        self.sync_and_release(unsynced).await;
    }

    async fn perform(&self, task: &Task) -> Result<Option<Committed>> {
        let Shared { pipeline, options, starts, earlier, .. } = &*self.0;
        let meter = (options.progress.clone().zip(task.size())).map(|(observer, size)| {
            Arc::new(ProgressMeter::new(size, move |bytes| observer(Progress::Read { bytes })))
        });
        let mut file = FileOptions {
            dry_run: options.dry_run,
            allowance: options.allowance,
            meter,
            size: None,
            validates_silver: false,
            starts: Some(Arc::clone(starts)),
            earlier: Arc::clone(earlier),
            announced: Vec::new(),
        };
        let performed = match task {
            Task::Ingest(object) | Task::IngestAgain(object) => {
                file.size = Some(object.size);
                self.ingest(object, &file).await
            }
            Task::HandOver(queue, objects) => {
                match queue.send(objects).await {
                    Ok(()) => self.summary().handed_over += objects.len() as u64,
                    Err(error) => {
                        let error = Error::Handover(error);
                        objects.iter().for_each(|object| self.fail(&object.key, &error));
                    }
                }
                Ok(None)
            }
            Task::Replay { key, stored_as } if is_archive_name(uploaded_name(key)) => {
                file.allowance = None;
                self.replay_archive(key, stored_as, &file).await.map(Some)
            }
            Task::Replay { key, stored_as } => {
                file.allowance = None;
                Box::pin(safe_move::replay_from_error(pipeline, key, stored_as, None, &file))
                    .await
                    .map(|outcome| Some(outcome.into()))
            }
            Task::Rebuild(object) => {
                file.size = Some(object.size);
                let rebuilt =
                    Box::pin(safe_move::rebuild_from_silver(pipeline, &object.key, &options.prefix, &file)).await;
                rebuilt.map(|outcome| outcome.map(Committed::from))
            }
            Task::Recheck(note) => Box::pin(safe_move::recheck(pipeline, note)).await.map(|()| None),
        };
        if let Some(meter) = file.meter {
            meter.reach(u64::MAX);
        }
        performed
    }

    async fn ingest(&self, object: &Object, options: &FileOptions) -> Result<Option<Committed>> {
        let pipeline = &self.0.pipeline;
        let must_wait = !pipeline.is_run() && !options.dry_run;
        if must_wait && pipeline.stores.raw.is_being_written(object) {
            lock(&self.0.unsettled).push(object.key.clone());
            return Ok(None);
        }
        if self.0.opens_archives && is_archive_name(&object.key) {
            return self.commit_archive(&object.key, options).await.map(Some);
        }
        safe_move::commit_upload(pipeline, &object.key, options).await.map(Some)
    }

    async fn sync_and_release(&self, mut files: Vec<Committed>) {
        let mut written = WrittenKeys::default();
        files.iter_mut().for_each(|committed| written.append(&mut committed.written));
        if files.is_empty() {
            return;
        }
        if let Err(error) = written.sync(&self.0.pipeline.stores).await {
            return files.iter().for_each(|committed| self.fail(&committed.outcome.key, &error));
        }
        for committed in files {
            self.release(committed, true).await;
        }
    }

    async fn release(&self, mut committed: Committed, is_from_raw: bool) {
        let pipeline = &self.0.pipeline;
        let key = committed.outcome.key.clone();
        // In a bucket, the upload that overtook this one has an event of its own. Elsewhere nobody else will come.
        let must_return = is_from_raw && (!pipeline.stores.raw.capabilities().announces_uploads || pipeline.is_run());
        let (receipt, renamed_from) = (committed.receipt.clone(), committed.renamed_from.take().map(|old| *old));
        match safe_move::release(pipeline, committed).await {
            Ok(outcome) if outcome.status == Status::Superseded && must_return => {
                lock(&self.0.unsettled).push(outcome.key)
            }
            Ok(outcome) => {
                if let Some(receipt) = receipt {
                    let mut receipts = lock(&self.0.receipts);
                    receipts.renamed_from.extend(renamed_from.map(|old| (receipt.key.clone(), old)));
                    receipts.added.push(receipt);
                }
                self.done(&outcome);
            }
            Err(error) => self.fail(&key, &error),
        }
    }

    pub fn done(&self, outcome: &FileOutcome) {
        self.0
            .verdicts
            .fetch_add(usize::from(!matches!(outcome.status, Status::Missing | Status::Superseded)), Relaxed);
        self.summary().add(outcome);
        self.tell(Progress::Done(outcome));
    }

    pub fn fail(&self, key: &str, error: &Error) {
        tracing::warn!(key, %error, "file failed");
        self.0.first_failure.get_or_init(|| error.to_string());
        self.summary().add_failure(key, error);
        self.tell(Progress::Failed { key, error });
    }

    fn tell(&self, progress: Progress<'_>) {
        if let Some(observer) = &self.0.options.progress {
            observer(progress);
        }
    }
}

/// As many as the runtime has threads, since local work never waits. Two at least, so that a large file does not hold
/// up the small ones.
fn cores() -> usize {
    tokio::runtime::Handle::current().metrics().num_workers().max(2)
}
