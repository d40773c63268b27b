//! Putting one output in place, so that the newest upload wins and nothing that it displaces is lost.

use std::io::Write;
use std::sync::Arc;

use super::attempt::Attempt;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::memory_budget::IN_MEMORY;
use crate::names::Names;
use crate::provenance::{Provenance, have_same_source, is_recorded, records_in};
use crate::store::{self, Condition, Input, Metadata, Object, Store, Stores, Upload};

/// Each further try means that another worker wrote this very key in between.
pub const TRIES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    Silver,
    Table,
    /// A rejected upload's bytes, in error.
    Original,
    /// The bytes of an upload whose silver differs from them, in state.
    KeptOriginal,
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
    fn store(&self, kind: OutputKind, key: &str) -> &Arc<dyn Store> {
        match kind {
            OutputKind::Silver => &self.pipeline.stores.silver,
            OutputKind::Table => self.pipeline.stores.holding_table(key),
            OutputKind::Original | OutputKind::Report => &self.pipeline.stores.error,
            OutputKind::KeptOriginal => &self.pipeline.stores.state,
        }
    }

    pub async fn copy_of_source(&self, kind: OutputKind, key: String, metadata: Metadata) -> Result<Draft> {
        if let Some(bytes) = self.source.bytes() {
            return self.draft(kind, key, metadata, bytes);
        }
        let (from, object) = (self.source.store(), &self.source.object);
        let upload = match object.is_member {
            // No store can copy a member by itself.
            true => store::stream_copy(from, object, self.store(kind, &key).upload(&key, metadata.clone())?).await?,
            false => self.store(kind, &key).stage_copy(from, object, &key, metadata.clone()).await?,
        };
        Ok(Draft { kind, key, metadata, upload })
    }

    /// `bytes` must fit in one part of an upload. Sending a part blocks, which panics on the one thread of `ingest`.
    pub fn draft(&self, kind: OutputKind, key: String, metadata: Metadata, bytes: &[u8]) -> Result<Draft> {
        let mut upload = self.store(kind, &key).upload(&key, metadata.clone())?;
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
        } else {
            self.effects.has_changed_anything = true;
        }
        let keys = match draft.kind {
            OutputKind::Silver => &mut self.written.silver,
            OutputKind::Table => &mut self.written.tables,
            OutputKind::Original | OutputKind::Report => &mut self.written.error,
            OutputKind::KeptOriginal => &mut self.written.state,
        };
        keys.push(draft.key);
        Ok(draft.metadata)
    }

    async fn commit_over(&mut self, mut draft: Draft) -> Result<Draft> {
        let store = &Arc::clone(self.store(draft.kind, &draft.key));
        for _ in 0..TRIES {
            let present = store.head(&draft.key).await?;
            let mut is_displaced = false;
            if let Some(present) = &present {
                self.check_may_replace(store, present)?;
                let (may_stay, kept_as) = (self.may_stay(&draft, present), kept_as(draft.kind, present));
                let mut is_equal = false;
                if present.size == draft.upload.size() && (may_stay || kept_as.is_some()) {
                    let verdict;
                    (draft.upload, verdict) = self.compare(draft.upload, Input::streamed(store, present.clone())).await;
                    let Some(verdict) = unless_conflict(verdict)? else { continue };
                    is_equal = verdict;
                }
                if may_stay && is_equal {
                    if draft.kind == OutputKind::Silver && present.metadata != draft.metadata {
                        self.adopted = Some(Provenance::of_silver(present)?);
                    }
                    return Ok(Draft { metadata: present.metadata.clone(), ..draft });
                }
                self.confirm_newest().await?;
                self.ask_for_recheck().await?;
                if let Some(area) = kept_as.filter(|_| !is_equal) {
                    if unless_conflict(keep_replaced(&self.pipeline.stores, area, store, present).await)?.is_none() {
                        continue;
                    }
                    is_displaced = true;
                }
            }
            // As close to the write as can be, because S3's condition cannot tell equal bytes apart.
            self.confirm_newest().await?;
            if unless_conflict(draft.upload.commit(Condition::unchanged(present.as_ref())).await)?.is_some() {
                self.effects.has_changed_anything = true;
                if let Some(displaced) = present.filter(|_| is_displaced) {
                    self.count_displaced(draft.kind, &displaced);
                }
                return Ok(draft);
            }
        }
        Err(Error::Contended { place: store.location().describe(&draft.key) })
    }

    /// Neither a newer program's output nor another table's is ever replaced.
    fn check_may_replace(&self, store: &Arc<dyn Store>, present: &Object) -> Result<()> {
        let is_merged = |name: &String| {
            self.pipeline.config.tables().any(|(_, table)| table.name == *name && table.merge.is_some())
        };
        match Provenance::of_silver(present) {
            Err(error @ Error::Format { .. }) => Err(error),
            Ok(Provenance { table: Some(table), .. }) if is_merged(&table) => {
                Err(Error::SharedOutput { place: store.location().describe(&present.key), table })
            }
            _ => Ok(()),
        }
    }

    /// Whether `present` would do in place of the draft, if it has the same content.
    fn may_stay(&self, draft: &Draft, present: &Object) -> bool {
        let has_right_metadata = match draft.kind {
            OutputKind::Original => have_same_source(&present.metadata, &draft.metadata),
            // Of whichever upload: equal bytes are no new one.
            OutputKind::Silver => {
                Provenance::of_silver(present).is_ok() && records_in(&present.metadata) == records_in(&draft.metadata)
            }
            _ => present.metadata == draft.metadata,
        };
        is_recorded(present)
            && has_right_metadata
            && self.is_private_enough(self.store(draft.kind, &draft.key), present)
    }

    fn count_displaced(&mut self, kind: OutputKind, displaced: &Object) {
        if kind == OutputKind::Silver {
            let is_own = Provenance::of_silver(displaced).is_ok_and(|from| from.is_upload(&self.provenance));
            self.effects.has_replaced = !is_own;
        } else if kind != OutputKind::Original {
            self.effects.foreign_files += 1;
        }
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

/// The folder of `state/replaced/` for an output that is about to be displaced. What silversmith can make again needs
/// no copy, but a file that it did not write does.
fn kept_as(kind: OutputKind, present: &Object) -> Option<&'static str> {
    match kind {
        OutputKind::Silver => Some("silver"),
        OutputKind::Original => Some("error"),
        OutputKind::Table => (!is_recorded(present)).then_some("csv"),
        OutputKind::Report => (!is_recorded(present)).then_some("error"),
        OutputKind::KeptOriginal => None,
    }
}

impl Pipeline {
    /// Copies a file in csv that silversmith did not write to `state/replaced/`, before an output takes its place. Says
    /// whether it was such a file.
    pub async fn keep_if_foreign(&self, csv: &Object) -> Result<bool> {
        let Some(area) = kept_as(OutputKind::Table, csv) else { return Ok(false) };
        keep_replaced(&self.stores, area, self.stores.holding_table(&csv.key), csv).await?;
        Ok(true)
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
