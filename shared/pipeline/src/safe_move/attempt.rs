//! One worker's attempt on one version of one key: the order of its steps, and what it does when it is overtaken.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{OptionFuture, join, try_join3};

use super::convert::Converted;
use super::monitor::ProgressMeter;
use super::recheck::{ask_for_recheck, reconcile};
use super::reject::has_no_error;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::names::{is_odd_name, true_key_note};
use crate::note::Note;
use crate::outcome::{FileOutcome, Status};
use crate::provenance::{Provenance, have_same_source};
use crate::store::{self, Condition, Input, Object, Restriction, Stores};

#[derive(Clone, Default)]
pub struct FileOptions {
    /// Reads and judges the file, but writes and moves nothing.
    pub dry_run: bool,
    /// As for [`Pipeline::ingest_within`].
    pub allowance: Option<Duration>,
    pub meter: Option<Arc<ProgressMeter>>,
    /// The file's size, if a listing gave it.
    pub size: Option<u64>,
}

/// The store that an attempt's source lies in: raw for an upload, error for a replay, silver for rebuilding tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadFrom {
    Raw,
    Error,
    Silver,
}

/// A file whose outputs are in place but not yet synced. Many can share one sync before they leave raw.
pub struct Committed {
    pub outcome: FileOutcome,
    /// What is still to be removed from raw.
    pub upload: Option<Object>,
    pub written: WrittenKeys,
}

impl From<FileOutcome> for Committed {
    fn from(outcome: FileOutcome) -> Self {
        Self { outcome, upload: None, written: WrittenKeys::default() }
    }
}

/// The outputs that must be durable before their source is deleted.
#[derive(Default)]
pub struct WrittenKeys {
    pub(super) silver: Vec<String>,
    pub(super) csv: Vec<String>,
    pub(super) error: Vec<String>,
}

impl WrittenKeys {
    pub fn append(&mut self, other: &mut Self) {
        self.silver.append(&mut other.silver);
        self.csv.append(&mut other.csv);
        self.error.append(&mut other.error);
    }

    fn is_empty(&self) -> bool {
        self.silver.is_empty() && self.csv.is_empty() && self.error.is_empty()
    }

    pub async fn sync(&self, stores: &Stores) -> Result<()> {
        try_join3(stores.silver.sync(&self.silver), stores.csv.sync(&self.csv), stores.error.sync(&self.error)).await?;
        Ok(())
    }
}

/// A conflict from any step means that the attempt was overtaken.
pub struct Attempt {
    pub pipeline: Pipeline,
    pub read_from: ReadFrom,
    pub source: Input,
    pub provenance: Provenance,
    pub written: WrittenKeys,
    /// For a replay, the report beside the source. Uploading the same bytes again changes the report but not the source.
    pub report: Option<Object>,
    has_asked_for_recheck: bool,
}

impl Attempt {
    pub fn new(pipeline: &Pipeline, read_from: ReadFrom, source: Input, provenance: Provenance) -> Self {
        // Whatever the attempt writes goes through these stores, and so is no more readable than the source.
        let stores = pipeline.stores.restricted(Restriction::Like(source.store().location(), &source.object));
        let (pipeline, written) = (pipeline.with_stores(stores), WrittenKeys::default());
        Self { pipeline, read_from, source, provenance, written, report: None, has_asked_for_recheck: false }
    }

    /// Fails with a conflict unless the source is the key's newest upload. If it is, every output that was seen
    /// before this call came from an older one.
    pub async fn confirm_newest(&self) -> Result<()> {
        let store = self.source.store();
        let conflict = || Err(store::Error::conflict(store.location(), &self.source.object.key).into());
        // Raw first: a newer upload leaves raw only after it has cleared or replaced the error.
        if self.read_from == ReadFrom::Error && is_in_raw(&self.pipeline.stores, &self.provenance.key).await? {
            return conflict();
        }
        for object in self.report.iter().chain([&self.source.object]) {
            if store.head(&object.key).await?.as_ref() != Some(object) {
                return conflict();
            }
        }
        Ok(())
    }

    /// Called before any step that a race could leave half done.
    pub async fn ask_for_recheck(&mut self) -> Result<()> {
        if !self.has_asked_for_recheck && self.read_from != ReadFrom::Silver && !self.pipeline.keeps_input() {
            ask_for_recheck(&self.pipeline.stores, &self.provenance.key).await?;
            self.has_asked_for_recheck = true;
        }
        Ok(())
    }

    /// Commits the outputs, or steps back if the attempt was overtaken.
    pub async fn finish(mut self, converted: Result<Converted>) -> Result<Committed> {
        let status = converted.as_ref().ok().map(|converted| converted.outcome.status);
        match async { self.commit_all(converted?).await }.await {
            Ok(outcome) if self.read_from == ReadFrom::Raw && !self.pipeline.keeps_input() => {
                Ok(Committed { outcome, upload: Some(self.source.object), written: self.written })
            }
            Ok(outcome) => Ok(outcome.into()),
            Err(error) if error.is_conflict() => {
                self.step_back(status).await?;
                Ok(FileOutcome::new(&self.provenance.key, self.source.object.size, Status::Superseded).into())
            }
            Err(error) => Err(error),
        }
    }

    async fn commit_all(&mut self, Converted { outcome, silver, tables }: Converted) -> Result<FileOutcome> {
        let (stores, key) = (self.pipeline.stores.clone(), self.provenance.key.clone());
        if let Some(silver) = silver.as_ref().filter(|silver| is_odd_name(&silver.key)) {
            // People cannot read a hash, and a copy of silver may lose the metadata that holds the key.
            Note::write(&stores, &true_key_note(&silver.key), &key, String::new()).await?;
        }
        // An older upload's error was there before this upload was read, so the look need not wait for the writes.
        let is_good_upload = self.read_from == ReadFrom::Raw && outcome.report.is_none();
        let look = is_good_upload.then(|| has_no_error(&stores, &key, self.may_be_moved_back()));
        let writes = async {
            // Silver goes first, so that a CSV can always be rebuilt from it.
            for draft in silver.into_iter().chain(tables) {
                self.commit(draft).await?;
            }
            Ok::<_, Error>(())
        };
        let (written, has_no_error) = join(writes, OptionFuture::from(look)).await;
        written?;
        match &outcome.report {
            _ if self.read_from == ReadFrom::Silver || has_no_error == Some(true) => {}
            Some(report) => Box::pin(self.reject(report, outcome.status)).await?,
            None => Box::pin(self.clear_error()).await?,
        }
        Ok(outcome)
    }

    /// Saves the source if this worker may hold its last copy, and reconciles whatever it has already written.
    async fn step_back(&self, status: Option<Status>) -> Result<()> {
        let pipeline = &self.pipeline;
        if pipeline.keeps_input() || self.read_from == ReadFrom::Silver {
            return Ok(());
        }
        if let Some(bytes) = self.source.bytes()
            && self.read_from == ReadFrom::Raw
            && !self.is_source_stored(status).await?
        {
            let name = pipeline.names().replaced("raw", &self.source.object);
            pipeline.stores.state.put(&name, bytes.clone(), self.provenance.metadata(true), Condition::Any).await?;
        }
        if !self.written.is_empty() {
            Box::pin(reconcile(pipeline, &self.provenance.key)).await?;
        }
        Ok(())
    }

    /// Whether all of the source is in silver or error, put there by this worker or by one with the same upload.
    async fn is_source_stored(&self, status: Option<Status>) -> Result<bool> {
        let is_accepted = status == Some(Status::Accepted);
        if !self.written.error.is_empty() || (is_accepted && !self.written.silver.is_empty()) {
            return Ok(true);
        }
        let (stores, names, key) = (&self.pipeline.stores, self.pipeline.names(), &self.provenance.key);
        let present = if is_accepted {
            stores.silver.head(&names.silver(key)).await?
        } else {
            stores.error.head(&names.error(key).await?).await?
        };
        Ok(present.is_some_and(|present| have_same_source(&present.metadata, &self.provenance.metadata(false))))
    }
}

pub async fn is_in_raw(stores: &Stores, key: &str) -> Result<bool> {
    match stores.raw.head(key).await {
        // A key from a bucket that a folder could not even hold.
        Err(store::Error::Unusable { .. }) => Ok(false),
        found => Ok(found?.is_some()),
    }
}
