//! Putting one output in place, so that the newest upload wins and nothing that it displaces is lost.

use std::io::Write;
use std::sync::Arc;

use super::budget::IN_MEMORY;
use super::provenance::{self, have_same_source};
use super::{Error, Pipeline, Provenance, Result, Status};
use crate::store::{self, Condition, Input, Metadata, Object, Store, Upload};

/// Each further try means that another worker wrote this very key in between.
pub const TRIES: usize = 12;

/// Where a move's source lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Raw,
    Error,
    Silver,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    Silver,
    Csv,
    Original,
    Report,
}

/// An output that is ready but not yet visible.
pub struct Draft {
    pub area: Area,
    pub key: String,
    pub metadata: Metadata,
    pub upload: Box<dyn Upload>,
}

/// The outputs that must be durable before their source is deleted.
#[derive(Default)]
pub struct Written {
    silver: Vec<String>,
    csv: Vec<String>,
    error: Vec<String>,
}

impl Written {
    pub fn append(&mut self, other: &mut Self) {
        self.silver.append(&mut other.silver);
        self.csv.append(&mut other.csv);
        self.error.append(&mut other.error);
    }

    pub fn is_empty(&self) -> bool {
        self.silver.is_empty() && self.csv.is_empty() && self.error.is_empty()
    }

    /// Whether all of the source's content is in silver or error.
    pub fn holds_source(&self, status: Option<Status>) -> bool {
        !self.error.is_empty() || (status == Some(Status::Accepted) && !self.silver.is_empty())
    }

    pub async fn sync(&self, pipeline: &Pipeline) -> Result<()> {
        let stores = &pipeline.stores;
        let all = (stores.silver.sync(&self.silver), stores.csv.sync(&self.csv), stores.error.sync(&self.error));
        futures::future::try_join3(all.0, all.1, all.2).await?;
        Ok(())
    }
}

/// One worker's attempt on one version of one key. A conflict from any step means that the source was overtaken.
pub struct Move<'a> {
    pub pipeline: &'a Pipeline,
    pub origin: Origin,
    pub source: Input,
    pub provenance: Provenance,
    pub written: Written,
    /// For a replay, the report that vouches for the source. Uploading the same bytes again changes only this.
    pub report: Option<Object>,
    has_asked_for_recheck: bool,
}

impl<'a> Move<'a> {
    pub fn new(pipeline: &'a Pipeline, origin: Origin, source: Input, provenance: Provenance) -> Self {
        Self {
            pipeline,
            origin,
            source,
            provenance,
            written: Written::default(),
            report: None,
            has_asked_for_recheck: false,
        }
    }

    fn store(&self, area: Area) -> &'a Arc<dyn Store> {
        match area {
            Area::Silver => &self.pipeline.stores.silver,
            Area::Csv => &self.pipeline.stores.csv,
            Area::Original | Area::Report => &self.pipeline.stores.error,
        }
    }

    /// Fails with a conflict unless the source is the key's newest upload. If it is, everything seen before this
    /// call is older.
    pub async fn confirm(&self) -> Result<()> {
        let store = self.source.store();
        let conflict =
            || Err(store::Error::Conflict { place: store.location().describe(&self.source.object.key) }.into());
        // Raw first: a newer upload leaves raw only after it has cleared or replaced the error.
        if self.origin == Origin::Error && self.pipeline.is_in_raw(&self.provenance.key).await? {
            return conflict();
        }
        for object in self.report.iter().chain([&self.source.object]) {
            if store.head(&object.key).await?.as_ref() != Some(object) {
                return conflict();
            }
        }
        Ok(())
    }

    /// Before any step that a race could leave half done.
    pub async fn ask_for_recheck(&mut self) -> Result<()> {
        if !self.has_asked_for_recheck && self.origin != Origin::Silver && !self.pipeline.keeps_input() {
            self.pipeline.note_for_recheck(&self.provenance.key).await?;
            self.has_asked_for_recheck = true;
        }
        Ok(())
    }

    pub async fn copy_of_source(&self, area: Area, key: String, metadata: Metadata) -> Result<Draft> {
        if let Some(bytes) = self.source.bytes() {
            return self.draft(area, key, metadata, bytes);
        }
        let (from, object) = (self.source.store(), &self.source.object);
        let upload = self.store(area).stage_copy(from, object, &key, metadata.clone()).await?;
        Ok(Draft { area, key, metadata, upload })
    }

    /// `bytes` must fit in one part of an upload. Sending a part blocks, which panics on the one thread of `ingest`.
    pub fn draft(&self, area: Area, key: String, metadata: Metadata, bytes: &[u8]) -> Result<Draft> {
        let mut upload = self.store(area).upload(&key, metadata.clone())?;
        upload.write_all(bytes)?;
        Ok(Draft { area, key, metadata, upload })
    }

    /// Returns the metadata that stands afterwards: the draft's, or that of an equal output already in place.
    pub async fn publish(&mut self, mut draft: Draft) -> Result<Metadata> {
        // A new key needs no look and no confirmation: whoever is newer will replace this. A report is never written
        // blind, since it vouches that its original was confirmed, and a large upload is too dear to risk.
        let is_blind = draft.area != Area::Report && draft.upload.size() <= IN_MEMORY;
        if !is_blind || unless_conflict(draft.upload.commit(Condition::Absent).await)?.is_none() {
            draft = self.publish_over(draft).await?;
        }
        let keys = match draft.area {
            Area::Silver => &mut self.written.silver,
            Area::Csv => &mut self.written.csv,
            Area::Original | Area::Report => &mut self.written.error,
        };
        keys.push(draft.key);
        Ok(draft.metadata)
    }

    async fn publish_over(&mut self, mut draft: Draft) -> Result<Draft> {
        let store = self.store(draft.area);
        let kept_as = match draft.area {
            Area::Silver => Some("silver"),
            Area::Original => Some("error"),
            Area::Csv | Area::Report => None,
        };
        for _ in 0..TRIES {
            let present = store.head(&draft.key).await?;
            if let Some(present) = &present {
                // What a newer program wrote is not ours to judge.
                if let Err(error @ Error::Format { .. }) = Provenance::of_silver(present) {
                    return Err(error);
                }
                let is_twin = match draft.area {
                    Area::Original => {
                        provenance::is_recorded(present) && have_same_source(&present.metadata, &draft.metadata)
                    }
                    _ => present.metadata == draft.metadata,
                };
                let mut is_equal = false;
                if present.size == draft.upload.size() && (is_twin || kept_as.is_some()) {
                    let verdict;
                    (draft.upload, verdict) = self.compare(draft.upload, Input::streamed(store, present.clone())).await;
                    let Some(verdict) = unless_conflict(verdict)? else { continue };
                    is_equal = verdict;
                }
                if is_twin && is_equal {
                    return Ok(Draft { metadata: present.metadata.clone(), ..draft });
                }
                self.confirm().await?;
                self.ask_for_recheck().await?;
                if let Some(area) = kept_as.filter(|_| !is_equal)
                    && unless_conflict(self.pipeline.keep(area, store, present).await)?.is_none()
                {
                    continue;
                }
            }
            // As close to the write as can be, because S3's condition cannot tell equal bytes apart.
            self.confirm().await?;
            if unless_conflict(draft.upload.commit(Condition::unchanged(present.as_ref())).await)?.is_some() {
                return Ok(draft);
            }
        }
        Err(Error::Contended { place: store.location().describe(&draft.key) })
    }

    async fn compare(&self, mut upload: Box<dyn Upload>, present: Input) -> (Box<dyn Upload>, store::Result<bool>) {
        let is_small = upload.size() <= IN_MEMORY;
        let work = move || {
            let mut compare = || Ok(upload.digest()? == store::digest(present.reader()?)?);
            let verdict = compare();
            (upload, verdict)
        };
        self.pipeline.compute(is_small, work).await
    }
}

impl Pipeline {
    pub(super) async fn is_in_raw(&self, key: &str) -> Result<bool> {
        match self.stores.raw.head(key).await {
            // A key from a bucket that a folder could not even hold.
            Err(store::Error::Unusable { .. }) => Ok(false),
            found => Ok(found?.is_some()),
        }
    }

    /// Copies an object that is about to be displaced to `state/replaced/`, durably.
    pub(super) async fn keep(&self, area: &str, from: &Arc<dyn Store>, object: &Object) -> store::Result<()> {
        let (state, name) = (&self.stores.state, self.replaced_name(area, object));
        state.stage_copy(from, object, &name, object.metadata.clone()).await?.commit(Condition::Any).await?;
        state.sync(&[name]).await
    }
}

pub fn unless_conflict<T>(result: store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_conflict() => Ok(None),
        other => Ok(Some(other?)),
    }
}
