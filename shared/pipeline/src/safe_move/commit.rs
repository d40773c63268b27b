//! Putting one output in place, so that the newest upload wins and nothing that it displaces is lost.

use std::io::Write;
use std::sync::Arc;

use super::attempt::Attempt;
use crate::error::{Error, Result};
use crate::memory_budget::IN_MEMORY;
use crate::names::Names;
use crate::provenance::{self, Provenance, have_same_source};
use crate::store::{self, Condition, Input, Metadata, Object, Store, Stores, Upload};

/// Each further try means that another worker wrote this very key in between.
pub const TRIES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    Silver,
    Csv,
    Original,
    Report,
}

/// An output that is ready but not yet visible.
pub struct Draft {
    pub kind: OutputKind,
    pub key: String,
    pub metadata: Metadata,
    pub upload: Box<dyn Upload>,
}

impl Attempt {
    fn store(&self, kind: OutputKind) -> &Arc<dyn Store> {
        match kind {
            OutputKind::Silver => &self.pipeline.stores.silver,
            OutputKind::Csv => &self.pipeline.stores.csv,
            OutputKind::Original | OutputKind::Report => &self.pipeline.stores.error,
        }
    }

    pub async fn copy_of_source(&self, kind: OutputKind, key: String, metadata: Metadata) -> Result<Draft> {
        if let Some(bytes) = self.source.bytes() {
            return self.draft(kind, key, metadata, bytes);
        }
        let (from, object) = (self.source.store(), &self.source.object);
        let upload = self.store(kind).stage_copy(from, object, &key, metadata.clone()).await?;
        Ok(Draft { kind, key, metadata, upload })
    }

    /// `bytes` must fit in one part of an upload. Sending a part blocks, which panics on the one thread of `ingest`.
    pub fn draft(&self, kind: OutputKind, key: String, metadata: Metadata, bytes: &[u8]) -> Result<Draft> {
        let mut upload = self.store(kind).upload(&key, metadata.clone())?;
        upload.write_all(bytes)?;
        Ok(Draft { kind, key, metadata, upload })
    }

    /// Returns the metadata that stands afterwards: the draft's, or that of an equal output already in place.
    pub async fn commit(&mut self, mut draft: Draft) -> Result<Metadata> {
        // A new key needs no look and no confirmation, since any newer upload will replace it. But a report says that
        // its original was confirmed as the newest, and a large upload would be too dear to make again.
        let is_written_unseen = draft.kind != OutputKind::Report && draft.upload.size() <= IN_MEMORY;
        if !is_written_unseen || unless_conflict(draft.upload.commit(Condition::Absent).await)?.is_none() {
            draft = self.commit_over(draft).await?;
        }
        let keys = match draft.kind {
            OutputKind::Silver => &mut self.written.silver,
            OutputKind::Csv => &mut self.written.csv,
            OutputKind::Original | OutputKind::Report => &mut self.written.error,
        };
        keys.push(draft.key);
        Ok(draft.metadata)
    }

    async fn commit_over(&mut self, mut draft: Draft) -> Result<Draft> {
        let store = &Arc::clone(self.store(draft.kind));
        let kept_as = match draft.kind {
            OutputKind::Silver => Some("silver"),
            OutputKind::Original => Some("error"),
            OutputKind::Csv | OutputKind::Report => None,
        };
        for _ in 0..TRIES {
            let present = store.head(&draft.key).await?;
            if let Some(present) = &present {
                // A newer program's output is never replaced.
                if let Err(error @ Error::Format { .. }) = Provenance::of_silver(present) {
                    return Err(error);
                }
                let has_same_source = match draft.kind {
                    OutputKind::Original => {
                        provenance::is_recorded(present) && have_same_source(&present.metadata, &draft.metadata)
                    }
                    _ => present.metadata == draft.metadata,
                };
                let mut is_equal = false;
                if present.size == draft.upload.size() && (has_same_source || kept_as.is_some()) {
                    let verdict;
                    (draft.upload, verdict) = self.compare(draft.upload, Input::streamed(store, present.clone())).await;
                    let Some(verdict) = unless_conflict(verdict)? else { continue };
                    is_equal = verdict;
                }
                if has_same_source && is_equal {
                    return Ok(Draft { metadata: present.metadata.clone(), ..draft });
                }
                self.confirm_newest().await?;
                self.ask_for_recheck().await?;
                if let Some(area) = kept_as.filter(|_| !is_equal)
                    && unless_conflict(keep_replaced(&self.pipeline.stores, area, store, present).await)?.is_none()
                {
                    continue;
                }
            }
            // As close to the write as can be, because S3's condition cannot tell equal bytes apart.
            self.confirm_newest().await?;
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

/// Copies an object that is about to be displaced from `area` to `state/replaced/`, durably.
pub async fn keep_replaced(stores: &Stores, area: &str, from: &Arc<dyn Store>, object: &Object) -> store::Result<()> {
    let (state, name) = (&stores.state, Names(stores).replaced(area, object));
    state.stage_copy(from, object, &name, object.metadata.clone()).await?.commit(Condition::Any).await?;
    state.sync(&[name]).await
}

pub fn unless_conflict<T>(result: store::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_conflict() => Ok(None),
        other => Ok(Some(other?)),
    }
}
