//! One worker's attempt on one version of one key: the order of its steps, and what it does when it is overtaken.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::{OptionFuture, join, try_join4};

use super::commit::OutputKind;
use super::convert::Converted;
use super::monitor::ProgressMeter;
use super::recheck::{ask_for_recheck, reconcile};
use super::reject::has_no_error;
use crate::archive::{Checkpoint, enclosing_archives, is_archive_name};
use crate::config::uploaded_name;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::first_seen::SweepStarts;
use crate::memory_budget::IN_MEMORY;
use crate::names::{is_odd_name, true_key_note};
use crate::note::Note;
use crate::outcome::{FileOutcome, Status};
use crate::provenance::{Provenance, have_same_source};
use crate::receipts::{EarlierWork, Receipt, listing_hash};
use crate::store::{self, Condition, Input, Object, Restriction, Store, Stores, Version};

#[derive(Clone, Default)]
pub struct FileOptions {
    /// Reads and judges the file, but writes and moves nothing.
    pub dry_run: bool,
    /// As for [`Pipeline::ingest_within`].
    pub allowance: Option<Duration>,
    pub meter: Option<Arc<ProgressMeter>>,
    /// The file's size, if a listing gave it.
    pub size: Option<u64>,
    /// Holds a silver file to today's schema, although it passed that of its day.
    pub validates_silver: bool,
    /// Of the sweep that found the file.
    pub starts: Option<Arc<SweepStarts>>,
    pub earlier: Arc<EarlierWork>,
    /// The versions that events said were complete. Empty if no event named one.
    pub announced: Vec<Version>,
}

impl FileOptions {
    /// The outcome of an upload that cannot be taken now.
    pub(crate) fn if_not_ready(&self, upload: &Object) -> Option<FileOutcome> {
        // A late or repeated event finds the next upload of its name, of which only a part may have been flushed.
        let is_another = !self.announced.is_empty() && !self.announced.contains(&upload.version);
        let waiting = || FileOutcome::new(&upload.key, upload.size, Status::Waiting);
        FileOutcome::if_unavailable(upload).or_else(|| (is_another && upload.may_be_open).then(waiting))
    }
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
    /// What is still to be removed from raw, or under `keep_raw` to get its receipt.
    pub upload: Option<Object>,
    pub written: WrittenKeys,
    /// For a file that stays where it is.
    pub receipt: Option<Receipt>,
    /// The receipt that the file got under another name.
    pub renamed_from: Option<Box<Receipt>>,
}

impl From<FileOutcome> for Committed {
    fn from(outcome: FileOutcome) -> Self {
        Self { outcome, upload: None, written: WrittenKeys::default(), receipt: None, renamed_from: None }
    }
}

/// The outputs that must be durable before their source is deleted.
#[derive(Default)]
pub struct WrittenKeys {
    pub(super) silver: Vec<String>,
    pub(super) tables: Vec<String>,
    pub(super) error: Vec<String>,
    pub(super) state: Vec<String>,
}

impl WrittenKeys {
    pub fn append(&mut self, other: &mut Self) {
        self.silver.append(&mut other.silver);
        self.tables.append(&mut other.tables);
        self.error.append(&mut other.error);
        self.state.append(&mut other.state);
    }

    fn is_empty(&self) -> bool {
        self.silver.is_empty() && self.tables.is_empty() && self.error.is_empty()
    }

    pub async fn sync(&self, stores: &Stores) -> Result<()> {
        let (silver, tables) = (stores.silver.sync(&self.silver), stores.sync_tables(&self.tables));
        try_join4(silver, tables, stores.error.sync(&self.error), stores.state.sync(&self.state)).await?;
        Ok(())
    }
}

/// What an attempt has done to the outputs that it found.
#[derive(Default)]
pub struct Effects {
    pub has_changed_anything: bool,
    pub has_replaced: bool,
    pub has_retired: bool,
    pub foreign_files: u64,
}

/// A conflict from any step means that the attempt was overtaken.
pub struct Attempt {
    pub pipeline: Pipeline,
    pub read_from: ReadFrom,
    pub source: Input,
    pub provenance: Provenance,
    /// The provenance of an equal silver file that was already there. Equal bytes are no new upload, so the tables get
    /// this one too.
    pub adopted: Option<Provenance>,
    /// Of the source, once it is known.
    pub digest: Arc<OnceLock<u128>>,
    pub written: WrittenKeys,
    pub effects: Effects,
    /// Under `keep_raw`: the upload is taken again although it has a receipt.
    pub is_retake: bool,
    /// For a replay, the report beside the source. Uploading the same bytes again changes the report but not the source.
    pub report: Option<Object>,
    has_asked_for_recheck: bool,
}

impl Attempt {
    pub fn new(pipeline: &Pipeline, read_from: ReadFrom, source: Input, provenance: Provenance) -> Self {
        // Whatever the attempt writes goes through these stores, and so is no more readable than the source.
        let stores = pipeline.stores.restricted(Restriction::Like(source.store().location(), &source.object));
        Self {
            pipeline: pipeline.with_stores(stores),
            read_from,
            source,
            provenance,
            adopted: None,
            digest: Arc::default(),
            written: WrittenKeys::default(),
            effects: Effects::default(),
            is_retake: false,
            report: None,
            has_asked_for_recheck: false,
        }
    }

    /// Of the source, which is read for it unless the engine has already read all of it.
    pub async fn digest(&self) -> Result<u128> {
        let digest = match (self.digest.get(), self.source.bytes()) {
            (Some(digest), _) => *digest,
            (None, Some(bytes)) => xxhash_rust::xxh3::xxh3_128(bytes),
            (None, None) => {
                let source = self.source.clone();
                let is_small = source.object.size <= IN_MEMORY;
                self.pipeline.compute(is_small, move || store::digest(source.reader()?)).await?
            }
        };
        Ok(*self.digest.get_or_init(|| digest))
    }

    /// Whether an output that is already in `store` is no more readable than the source.
    pub fn is_private_enough(&self, store: &Arc<dyn Store>, output: &Object) -> bool {
        store.capabilities().is_remote || output.readers.and(self.source.object.readers) == output.readers
    }

    /// Fails with a conflict unless the source is the key's newest upload. If it is, every output that was seen
    /// before this call came from an older one.
    pub async fn confirm_newest(&self) -> Result<()> {
        let store = self.source.store();
        let conflict = || Err(store::Error::conflict(store.location(), &self.source.object.key).into());
        // Raw first: a newer upload leaves raw only after it has cleared or replaced the error.
        if self.read_from == ReadFrom::Error && is_waiting_in_raw(&self.pipeline, &self.provenance.key).await? {
            return conflict();
        }
        for object in self.report.iter().chain([&self.source.object]) {
            if store.head(&object.key).await?.as_ref() != Some(object) {
                return conflict();
            }
        }
        // Another worker's receipt means what its delete would have meant.
        let may_have_receipt = self.read_from == ReadFrom::Raw && self.pipeline.keeps_raw() && !self.is_retake;
        if may_have_receipt && has_receipt(&self.pipeline, &self.source.object).await? {
            return conflict();
        }
        Ok(())
    }

    /// Called before any step that a race could leave half done.
    pub async fn ask_for_recheck(&mut self) -> Result<()> {
        if !self.has_asked_for_recheck && self.read_from != ReadFrom::Silver && !self.pipeline.is_run() {
            ask_for_recheck(&self.pipeline.stores, &self.provenance.key).await?;
            self.has_asked_for_recheck = true;
        }
        Ok(())
    }

    /// Commits the outputs, or steps back if the attempt was overtaken.
    pub async fn finish(mut self, converted: Result<Converted>, options: &FileOptions) -> Result<Committed> {
        let status = converted.as_ref().ok().map(|converted| converted.outcome.status);
        let committed = async {
            let converted = converted?;
            let (status, bytes) = (converted.outcome.status, converted.output_bytes());
            let outcome = self.commit_all(converted, options).await?;
            let needs_receipt = self.read_from == ReadFrom::Raw && self.pipeline.keeps_input();
            Ok::<_, Error>((outcome, if needs_receipt { Some(self.receipt(status, bytes).await?) } else { None }))
        };
        match committed.await {
            Ok((outcome, receipt)) => Ok(self.committed(outcome, receipt)),
            Err(error) if error.is_conflict() => {
                self.step_back(status).await?;
                let key = if self.read_from == ReadFrom::Raw { &self.source.object.key } else { &self.provenance.key };
                Ok(FileOutcome::new(key, self.source.object.size, Status::Superseded).into())
            }
            Err(error) if error.calls_for_new_output() => {
                // The next attempt reads raw again, where a newer upload may have overwritten this one by then.
                Box::pin(self.save_source(status)).await?;
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    pub fn committed(self, outcome: FileOutcome, receipt: Option<Receipt>) -> Committed {
        let upload = (self.read_from == ReadFrom::Raw && !self.pipeline.is_run()).then_some(self.source.object);
        Committed { outcome, upload, written: self.written, receipt, renamed_from: None }
    }

    async fn commit_all(&mut self, converted: Converted, options: &FileOptions) -> Result<FileOutcome> {
        let Converted { mut outcome, silver, mut tables, is_rewritten, is_too_slow } = converted;
        let (stores, key) = (self.pipeline.stores.clone(), self.provenance.key.clone());
        if let Some(silver) = silver.as_ref().filter(|silver| is_odd_name(&silver.key)) {
            // People cannot read a hash, and a copy of silver may lose the metadata that holds the key.
            Note::write(&stores, &true_key_note(&silver.key), &key, String::new()).await?;
        }
        if key != uploaded_name(&key) {
            // If this worker dies and the name is uploaded again, no later upload will finish these outputs.
            self.ask_for_recheck().await?;
        }
        // An older upload's error was there before this upload was read, so the look need not wait for the writes.
        let is_good_upload = self.read_from == ReadFrom::Raw && outcome.report.is_none();
        let look = is_good_upload.then(|| has_no_error(&stores, &key, self.may_be_moved_back()));
        let writes = async {
            // A file that is accepted in part has its original in error.
            let stays = self.read_from == ReadFrom::Raw && self.pipeline.keeps_input();
            if is_rewritten && outcome.report.is_none() && !stays {
                // Silver is not the same bytes as the source, which is about to be deleted.
                let name = Box::pin(self.keep_original()).await?;
                self.written.state.push(name);
            }
            // Silver goes first, so that a CSV can always be rebuilt from it.
            if let Some(silver) = silver {
                self.commit(silver).await?;
            }
            if self.adopted.is_some() && !tables.is_empty() {
                // An upload's metadata is fixed when it starts, so the tables are made again with the adopted one.
                tables.clear();
                tables = Box::pin(self.convert(self.pipeline.config.route(&key), options)).await?.tables;
            }
            // Before the tables, so that `load` knows a file that is accepted in part as soon as it sees its rows.
            if let Some(report) = outcome.report.as_ref().filter(|_| self.read_from != ReadFrom::Silver) {
                Box::pin(self.reject(report, outcome.status, is_too_slow)).await?;
                if outcome.status == Status::Partial {
                    Box::pin(self.note_partial()).await?;
                }
            }
            for draft in tables {
                self.commit(draft).await?;
            }
            if outcome.report.is_none() && self.read_from != ReadFrom::Silver {
                Box::pin(self.clear_partial()).await?;
            }
            Ok::<_, Error>(())
        };
        let (written, has_no_error) = join(writes, OptionFuture::from(look)).await;
        written?;
        if outcome.report.is_none() && self.read_from != ReadFrom::Silver && has_no_error != Some(true) {
            Box::pin(self.clear_error()).await?;
        }
        let Effects { has_changed_anything, has_replaced, has_retired, foreign_files } = self.effects;
        if is_good_upload && !has_changed_anything {
            return Ok(FileOutcome::new(&key, outcome.size, Status::Unchanged));
        }
        (outcome.has_replaced, outcome.is_retired, outcome.foreign_files) = (has_replaced, has_retired, foreign_files);
        Ok(outcome)
    }

    /// Copies the source to `state/originals/`, and returns its name there.
    pub async fn keep_original(&self) -> Result<String> {
        let Provenance { key, uploaded, source_version, .. } = &self.provenance;
        let name = self.pipeline.names().original(key, *uploaded, source_version);
        let mut copy = self.copy_of_source(OutputKind::KeptOriginal, name, self.provenance.metadata(true)).await?;
        // The name tells the upload, so whatever is there already has the same bytes.
        copy.upload.commit(Condition::Any).await?;
        Ok(copy.key)
    }

    /// Saves the source, and reconciles whatever this worker has already written.
    async fn step_back(&self, status: Option<Status>) -> Result<()> {
        self.save_source(status).await?;
        if !self.written.is_empty() && !self.pipeline.is_run() && self.read_from != ReadFrom::Silver {
            Box::pin(reconcile(&self.pipeline, &self.provenance.key)).await?;
        }
        Ok(())
    }

    /// Copies an upload to `state/replaced/raw/`, if this worker may hold its last copy.
    async fn save_source(&self, status: Option<Status>) -> Result<()> {
        let pipeline = &self.pipeline;
        if let Some(bytes) = self.source.bytes()
            && self.read_from == ReadFrom::Raw
            && !pipeline.is_run()
            && !self.is_source_stored(status).await?
        {
            let name = pipeline.names().replaced("raw", &self.source.object);
            pipeline.stores.state.put(&name, bytes.clone(), self.provenance.metadata(true), Condition::Any).await?;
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

/// Whether raw holds an upload of the key, or of an archive above it, that has not been taken yet.
pub async fn is_waiting_in_raw(pipeline: &Pipeline, key: &str) -> Result<bool> {
    for name in [uploaded_name(key)].into_iter().chain(enclosing_archives(key)) {
        match pipeline.stores.raw.head_of_any_upload(name).await {
            // A key from a bucket that a folder could not even hold.
            Ok(None) | Err(store::Error::Unusable { .. }) => {}
            Ok(Some(upload)) if pipeline.keeps_raw() && was_taken(pipeline, &upload).await? => {}
            Ok(Some(_)) => return Ok(true),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(false)
}

async fn was_taken(pipeline: &Pipeline, upload: &Object) -> Result<bool> {
    let is_unpacked =
        is_archive_name(&upload.key) && Checkpoint::read(&pipeline.stores, &upload.key).await?.has_finished(upload);
    Ok(is_unpacked || has_receipt(pipeline, upload).await?)
}

async fn has_receipt(pipeline: &Pipeline, upload: &Object) -> Result<bool> {
    let receipt = Receipt::read(&pipeline.stores, &upload.key).await?;
    Ok(receipt.is_some_and(|receipt| receipt.listing == listing_hash(upload)))
}
