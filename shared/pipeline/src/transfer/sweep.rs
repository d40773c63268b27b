//! Everything that lies in raw, or in the input of `run`.

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;

use super::batch::{Batch, Task};
use super::budget::IN_MEMORY;
use super::recheck::{NOTES, RECHECK_AFTER};
use super::{BatchOptions, BatchSummary, Error, FileOutcome, Pipeline, Result, Status};
use crate::platform::Platform;
use crate::store::{self, Location, Object, Store};

/// What one SQS request takes.
const HANDOVER_BATCH: usize = 10;
const MOST_POSTPONED: usize = 10_000;
/// A sweep waits this often, 15 s in all, for files that are still being written.
const WAITS: u32 = 60;
const WAIT: Duration = Duration::from_millis(250);

/// The files that `run` takes.
pub enum Selection {
    One(String),
    /// All but hidden files and those under these prefixes.
    AllBut(Vec<String>),
}

impl Selection {
    pub async fn of(
        input: &str,
        out: &Location,
        outputs: &[Location],
        platform: &Platform,
    ) -> Result<(Arc<dyn Store>, Self)> {
        let whole = Location::parse(input)?;
        let single = match &whole {
            Location::Folder(path) => {
                let status = std::fs::metadata(path).map_err(|error| store::Error::io(input, error))?;
                if !status.is_dir() && !status.is_file() {
                    return Err(Error::Layout(format!("{input} is neither a regular file nor a folder")));
                }
                status.is_file().then(|| Location::parse_file(input)).transpose()?
            }
            Location::S3 { .. } => match Location::parse_file(input) {
                Ok((folder, name)) => platform.open(&folder)?.head(&name).await?.map(|_| (folder, name)),
                Err(_) => None,
            },
        };
        let (raw, selection) = match single {
            Some((folder, name)) => (folder, Self::One(name)),
            None => {
                let inside = outputs.iter().chain([out]).filter_map(|output| whole.prefix_of(output));
                let skipped = inside.filter(|prefix| !prefix.is_empty()).collect();
                (whole, Self::AllBut(skipped))
            }
        };
        if let Some(output) = outputs.iter().find(|output| output.contains(&raw)) {
            return Err(Error::Layout(format!(
                "{input} lies inside {output}, which would be written; choose another --out"
            )));
        }
        let raw = platform.open(&raw)?;
        let is_remote_prefix = matches!((raw.location(), &selection), (Location::S3 { .. }, Self::AllBut(_)));
        if is_remote_prefix && raw.list("").try_next().await?.is_none() {
            return Err(
                store::Error::io(input, io::Error::new(io::ErrorKind::NotFound, "no such object or prefix")).into()
            );
        }
        Ok((raw, selection))
    }

    fn list(self: Arc<Self>, raw: &Arc<dyn Store>, prefix: &str) -> BoxStream<'static, store::Result<Object>> {
        match &*self {
            Self::One(key) => {
                let (raw, key) = (Arc::clone(raw), key.clone());
                stream::once(async move { raw.head(&key).await }).try_filter_map(|found| ready(Ok(found))).boxed()
            }
            Self::AllBut(_) => raw.list(prefix).try_filter(move |object| ready(self.takes(&object.key))).boxed(),
        }
    }

    fn takes(&self, key: &str) -> bool {
        let is_hidden = key.split('/').any(|name| name.starts_with('.') && !matches!(name, "." | ".."));
        !is_hidden && !matches!(self, Self::AllBut(skipped) if skipped.iter().any(|prefix| key.starts_with(prefix)))
    }
}

impl Pipeline {
    /// Ingests many files at once. Those that fail are counted and stay; it is an error only if raw cannot be listed.
    pub async fn sweep(&self, options: &BatchOptions) -> Result<BatchSummary> {
        let batch = Batch::new(self, options);
        let work = async {
            if !options.dry_run {
                self.clean_up().await;
            }
            batch.run(self.tasks(&batch, options)).await?;
            self.return_to_files_in_flux(&batch).await?;
            if !options.dry_run && !self.keeps_input() && !batch.summary().stopped {
                // Any failure is in the summary.
                batch.run(self.due_rechecks()).await.ok();
            }
            Ok(())
        };
        batch.conclude(work).await
    }

    /// The files that a sweep would look at.
    pub fn inputs(&self) -> BoxStream<'static, store::Result<Object>> {
        self.inputs_under("")
    }

    fn inputs_under(&self, prefix: &str) -> BoxStream<'static, store::Result<Object>> {
        match self.selection.clone() {
            Some(selection) => selection.list(&self.stores.raw, prefix),
            None => self.stores.raw.list(prefix),
        }
    }

    /// Deals with what killed processes left in folders. Where that fails, so will the real work, and say why.
    async fn clean_up(&self) {
        let mut results = Vec::new();
        for store in self.outputs() {
            results.push(store.remove_leftovers().await);
        }
        if !self.keeps_input() {
            results.push(self.stores.raw.remove_leftovers().await);
            results.push(self.stores.raw.settle_claims().await);
        }
        for error in results.into_iter().filter_map(Result::err) {
            tracing::warn!(%error, "could not clean up after a crash");
        }
    }

    /// Raw as tasks. Large files come last and in a random order, so that one that uses up every sweep's time keeps
    /// no other file waiting for ever.
    fn tasks<'a>(&'a self, batch: &'a Batch, options: &'a BatchOptions) -> impl Stream<Item = Result<Task>> + 'a {
        let listing = self.inputs_under(&options.prefix);
        let handover = options.handover.as_ref().filter(|_| !options.dry_run);
        let (mut taken, mut large, mut backlog) = (0, Vec::new(), Vec::new());
        let with_end = listing.map(Some).chain(stream::once(ready(None)));
        with_end.flat_map(move |listed| {
            let mut tasks = Vec::new();
            let is_end = listed.is_none();
            match listed {
                Some(Err(error)) => tasks.push(Err(error.into())),
                Some(Ok(object)) if !options.min_age.is_zero() && age(&object) < options.min_age => {
                    batch.summary().waiting += 1;
                }
                Some(Ok(object)) if handover.is_some() && self.is_ignored(&object) => {
                    batch.done(&FileOutcome::new(&object.key, object.size, Status::Ignored));
                }
                Some(Ok(object)) if handover.is_some_and(|handover| taken >= handover.after) => backlog.push(object),
                Some(Ok(object)) => {
                    taken += 1;
                    if object.size > IN_MEMORY && large.len() < MOST_POSTPONED {
                        large.push(object);
                    } else {
                        tasks.push(Ok(Task::Ingest(object)));
                    }
                }
                None => {}
            }
            if let Some(handover) = handover.filter(|_| backlog.len() >= if is_end { 1 } else { HANDOVER_BATCH }) {
                tasks.push(Ok(Task::HandOver(handover.clone(), std::mem::take(&mut backlog))));
            }
            if is_end {
                fastrand::shuffle(&mut large);
                tasks.extend(large.drain(..).map(|object| Ok(Task::Ingest(object))));
            }
            stream::iter(tasks)
        })
    }

    async fn return_to_files_in_flux(&self, batch: &Batch) -> Result<()> {
        let raw = &self.stores.raw;
        for _ in 0..WAITS {
            let keys = batch.take_in_flux();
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
        for key in batch.take_in_flux() {
            if self.keeps_input() {
                // No later sweep will come for it.
                batch.fail(&key, &Error::Contended { place: raw.location().describe(&key) });
            } else {
                batch.summary().waiting += 1;
            }
        }
        Ok(())
    }

    fn due_rechecks(&self) -> impl Stream<Item = Result<Task>> {
        let due = self.stores.state.list(NOTES).try_filter(|note| ready(age(note) >= RECHECK_AFTER));
        due.map(|note| Ok(Task::Recheck(note?)))
    }
}

fn age(object: &Object) -> Duration {
    Timestamp::now().duration_since(object.modified).try_into().unwrap_or_default()
}
