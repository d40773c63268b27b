//! Writing and clearing a key's rejection.
//!
//! The original is written first, then the upload is confirmed as the newest, then the report is written with the
//! original's stamp. So a pair with one stamp is a true rejection, which any later upload will find and clear, and
//! anything else was left by an overtaken worker.

use engine::Report;

use super::attempt::{Attempt, ReadFrom};
use super::commit::{OutputKind, TRIES, keep_replaced, unless_conflict};
use super::recheck::align_tables;
use crate::document::to_json;
use crate::error::{Error, Result};
use crate::error_store::Rejection;
use crate::names::{Names, is_odd_name, report_name};
use crate::outcome::Status;
use crate::provenance::{Provenance, is_recorded, new_stamp, stamp_in};
use crate::store::{self, Metadata, Object, Stores};

impl Attempt {
    pub async fn reject(&mut self, report: &Report, status: Status, is_too_slow: bool) -> Result<()> {
        self.ask_for_recheck().await?;
        let name = self.error_name().await?;
        let original = if self.read_from == ReadFrom::Error {
            self.source.object.metadata.clone()
        } else {
            let metadata = self.stamped(Some(new_stamp()), &name);
            let draft = self.copy_of_source(OutputKind::Original, name.clone(), metadata).await?;
            self.commit(draft).await?
        };
        if status == Status::Rejected && !is_too_slow {
            self.effects.has_retired = self.retire_own_outputs().await?;
        }
        // This upload may have overtaken one whose silver was written but whose CSVs were not.
        let earlier_outputs_kept =
            status == Status::Rejected && align_tables(&self.pipeline, &self.provenance.key).await?;
        let rejection = Rejection {
            partial: status == Status::Partial,
            earlier_outputs_kept,
            ..Rejection::new(&self.provenance, report.clone())
        };
        let metadata = self.stamped(stamp_in(&original).cloned(), &name);
        let draft = self.draft(OutputKind::Report, report_name(&name), metadata, &to_json(&rejection)?)?;
        self.commit(draft).await.map(drop)
    }

    async fn error_name(&self) -> store::Result<String> {
        match self.read_from {
            ReadFrom::Error => Ok(self.source.object.key.clone()),
            _ => self.pipeline.names().error(&self.provenance.key).await,
        }
    }

    fn stamped(&self, stamp: Option<String>, name: &str) -> Metadata {
        Provenance { stamp, ..self.provenance.clone() }.metadata(is_odd_name(name))
    }

    /// Whether a person may have moved the source from error back to raw, which leaves its report behind. Where
    /// copies keep their metadata, ours gives that away, and no other upload pays a request to look for a report.
    pub fn may_be_moved_back(&self) -> bool {
        !self.pipeline.stores.error.capabilities().copies_keep_metadata || is_recorded(&self.source.object)
    }

    /// Removes the key's rejection, after a good upload or replay.
    pub async fn clear_error(&mut self) -> Result<()> {
        let (stores, name) = (&self.pipeline.stores.clone(), self.error_name().await?);
        for _ in 0..TRIES {
            let (original, report) = look(stores, &name, self.may_be_moved_back()).await?;
            if original.is_none() && report.is_none() {
                return Ok(());
            }
            self.ask_for_recheck().await?;
            self.written.sync(stores).await?;
            self.confirm_newest().await?;
            self.effects.has_changed_anything = true;
            // A replayed original now lives on in silver or `state/originals/`. Any other would be lost without a copy.
            let needs_copy = self.read_from == ReadFrom::Raw;
            if Box::pin(remove_error(stores, original.as_ref(), report.as_ref(), needs_copy)).await? {
                self.effects.foreign_files += u64::from(report.is_some_and(|report| !is_recorded(&report)));
                return Ok(());
            }
        }
        Err(Error::Contended { place: stores.error.location().describe(&name) })
    }
}

/// The original and the report under `name`. Without an original, the report is looked for only if it may be alone.
async fn look(stores: &Stores, name: &str, may_be_alone: bool) -> Result<(Option<Object>, Option<Object>)> {
    let original = stores.error.head(name).await?;
    let report = if original.is_some() || may_be_alone { stores.error.head(&report_name(name)).await? } else { None };
    Ok((original, report))
}

/// Whether `key` certainly has no rejection. In a bucket this is usually one request.
pub async fn has_no_error(stores: &Stores, key: &str, may_be_moved_back: bool) -> bool {
    if stores.error.is_certainly_empty() {
        return true;
    }
    let Ok(name) = Names(stores).error(key).await else { return false };
    matches!(look(stores, &name, may_be_moved_back).await, Ok((None, None)))
}

/// False if either file changed since it was seen. The original goes last, as it is the one that is looked for.
pub async fn remove_error(
    stores: &Stores,
    original: Option<&Object>,
    report: Option<&Object>,
    needs_copy: bool,
) -> Result<bool> {
    let removal = async {
        if let Some(original) = original.filter(|_| needs_copy) {
            keep_replaced(stores, "error", &stores.error, original).await?;
        }
        if let Some(foreign) = report.filter(|report| !is_recorded(report)) {
            keep_replaced(stores, "error", &stores.error, foreign).await?;
        }
        for object in report.into_iter().chain(original) {
            stores.error.delete(&object.key, Some(&object.version)).await?;
        }
        Ok(())
    };
    Ok(unless_conflict(removal.await)?.is_some())
}
