//! One upload's way out of raw.

use std::time::Duration;

use engine::{Problem, Reason, Report};
use futures::future::OptionFuture;
use serde::{Deserialize, Serialize};

use super::budget::IN_MEMORY;
use super::convert::Converted;
use super::names::{Naming, hash, is_odd_name, true_key_note};
use super::provenance::have_same_source;
use super::publish::{Move, Origin, Written, unless_conflict};
use super::watch::Care;
use super::{Error, FORMAT, FileOutcome, Pipeline, Provenance, Result, Status, decode, encode};
use crate::config::Route;
use crate::store::{self, Condition, Input, Metadata, Object};

/// A file whose outputs are in place. Many can share one sync before they leave raw.
pub struct Landed {
    pub outcome: FileOutcome,
    /// What is still to be taken out of raw.
    pub upload: Option<Object>,
    pub written: Written,
}

impl From<FileOutcome> for Landed {
    fn from(outcome: FileOutcome) -> Self {
        Self { outcome, upload: None, written: Written::default() }
    }
}

/// A small document in `state` about one key.
#[derive(Serialize, Deserialize, PartialEq)]
pub struct Note {
    pub format: u32,
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub about: String,
}

impl Pipeline {
    /// Moves one upload to silver and CSV, or to error. An `Err` leaves it in raw.
    pub async fn ingest(&self, key: &str) -> Result<FileOutcome> {
        self.ingest_with(key, &Care::default()).await
    }

    /// `allowance` is the most time that any attempt will ever have. A file whose pace cannot meet it fails early,
    /// and when that happens a second time it is set aside.
    pub async fn ingest_within(&self, key: &str, allowance: Duration) -> Result<FileOutcome> {
        self.ingest_with(key, &Care { allowance: Some(allowance), ..Care::default() }).await
    }

    /// Moves an upload to error without reading it.
    pub async fn set_aside(&self, key: &str, report: Report) -> Result<FileOutcome> {
        let Some(object) = self.stores.raw.head(key).await? else {
            return Ok(FileOutcome::new(key, 0, Status::Missing));
        };
        let converted = Converted::rejected(key, object.size, report);
        let landed = self.move_from_raw(Input::streamed(&self.stores.raw, object)).land(Ok(converted)).await?;
        self.finish(landed).await
    }

    async fn ingest_with(&self, key: &str, care: &Care) -> Result<FileOutcome> {
        let outcome = async { self.finish(self.land(key, care).await?).await }.await;
        self.finish_aborts().await;
        outcome
    }

    async fn finish(&self, landed: Landed) -> Result<FileOutcome> {
        landed.written.sync(self).await?;
        self.release(landed).await
    }

    pub(super) async fn finish_aborts(&self) {
        for store in self.outputs() {
            store.finish_aborts().await;
        }
    }

    /// The last step. The outputs must have been synced.
    pub(super) async fn release(&self, Landed { mut outcome, upload, .. }: Landed) -> Result<FileOutcome> {
        if let Some(upload) = upload
            && unless_conflict(self.stores.raw.take_away(&upload).await)?.is_none()
        {
            outcome = FileOutcome::new(&outcome.key, outcome.size, Status::Superseded);
        }
        outcome.log();
        Ok(outcome)
    }

    /// Whether a key is to be left in raw, as far as can be told without reading it.
    pub(super) fn is_ignored(&self, object: &Object) -> bool {
        is_folder_marker(object) || matches!(self.config.route(&object.key), Route::Ignored)
    }

    /// Every step but the last.
    pub(super) async fn land(&self, key: &str, care: &Care) -> Result<Landed> {
        let is_small = care.size.is_some_and(|size| size <= IN_MEMORY);
        let naming = if is_small { Naming::Hopeful } else { Naming::Careful };
        match self.land_once(key, &Care { naming, ..care.clone() }).await {
            // Something is in the way of an output, which now gets an odd name.
            Err(Error::Store(store::Error::Unusable { .. })) => Box::pin(self.land_once(key, care)).await,
            landed => landed,
        }
    }

    async fn land_once(&self, key: &str, care: &Care) -> Result<Landed> {
        let untouched = |status| Ok(FileOutcome::new(key, care.size.unwrap_or(0), status).into());
        let route = self.config.route(key);
        if matches!(route, Route::Ignored) {
            return untouched(Status::Ignored);
        }
        let (source, _share) = match self.budget.fetch(&self.stores.raw, key, care.size).await {
            Ok(Some((source, _))) if is_folder_marker(&source.object) => return untouched(Status::Ignored),
            Ok(Some(fetched)) => fetched,
            Ok(None) => return untouched(Status::Missing),
            Err(error) if error.is_conflict() => return untouched(Status::Superseded),
            Err(Error::Store(store::Error::Unusable { .. })) if key.is_empty() || key.ends_with('/') => {
                return untouched(Status::Ignored);
            }
            Err(error) => return Err(error),
        };
        let attempt = self.move_from_raw(source);
        match attempt.convert(route, care).await {
            Ok(converted) if care.dry_run => Ok(converted.outcome.into()),
            Err(Error::TooSlow) if !care.dry_run => {
                let converted = attempt.give_up(care).await;
                attempt.land(converted).await
            }
            converted => attempt.land(converted).await,
        }
    }

    fn move_from_raw(&self, source: Input) -> Move<'_> {
        let Object { key, version, modified, .. } = &source.object;
        let provenance = Provenance::new(key, &version.0, *modified);
        Move::new(self, Origin::Raw, source, provenance)
    }

    pub(super) async fn write_note(&self, name: &str, key: &str, about: String) -> Result<()> {
        let note = encode(&Note { format: FORMAT, key: key.to_owned(), about })?;
        self.stores.state.put(name, note, Metadata::new(), Condition::Any).await?;
        Ok(())
    }

    pub(super) async fn read_note(&self, name: &str) -> Result<Option<(Object, Note)>> {
        let Some((object, bytes)) = self.stores.state.get(name).await? else { return Ok(None) };
        Ok(Some((object, decode(&*self.stores.state, name, &bytes)?)))
    }
}

/// What the S3 console makes for an empty folder.
fn is_folder_marker(object: &Object) -> bool {
    object.size == 0 && (object.key.is_empty() || object.key.ends_with('/'))
}

impl Move<'_> {
    /// Publishes the outputs, or steps back if the source was overtaken.
    pub async fn land(mut self, converted: Result<Converted>) -> Result<Landed> {
        let status = converted.as_ref().ok().map(|converted| converted.outcome.status);
        match async { self.publish_all(converted?).await }.await {
            Ok(outcome) if self.origin == Origin::Raw && !self.pipeline.keeps_input() => {
                Ok(Landed { outcome, upload: Some(self.source.object), written: self.written })
            }
            Ok(outcome) => Ok(outcome.into()),
            Err(error) if error.is_conflict() => {
                self.step_back(status).await?;
                Ok(FileOutcome::new(&self.provenance.key, self.source.object.size, Status::Superseded).into())
            }
            Err(error) => Err(error),
        }
    }

    async fn publish_all(&mut self, Converted { outcome, silver, tables }: Converted) -> Result<FileOutcome> {
        if let Some(silver) = silver.as_ref().filter(|silver| is_odd_name(&silver.key)) {
            // For people, who cannot read a hash, and for a copy that has lost its metadata.
            self.pipeline.write_note(&true_key_note(&silver.key), &self.provenance.key, String::new()).await?;
        }
        // An older upload's error was there before this upload was read, so the look need not wait for the writes.
        let look = (self.origin == Origin::Raw && outcome.report.is_none()).then(|| self.is_without_error());
        let writes = async {
            // Silver goes first, so that a CSV can always be rebuilt from it.
            for draft in silver.into_iter().chain(tables) {
                self.publish(draft).await?;
            }
            Ok::<_, Error>(())
        };
        let (written, is_without_error) = futures::future::join(writes, OptionFuture::from(look)).await;
        written?;
        match &outcome.report {
            _ if self.origin == Origin::Silver || is_without_error == Some(true) => {}
            Some(report) => Box::pin(self.reject(report, outcome.status)).await?,
            None => Box::pin(self.clear_error()).await?,
        }
        Ok(outcome)
    }

    async fn step_back(&self, status: Option<Status>) -> Result<()> {
        let pipeline = self.pipeline;
        if pipeline.keeps_input() || self.origin == Origin::Silver {
            return Ok(());
        }
        // The uploader overwrote it, so these bytes may be the last copy.
        if let Some(bytes) = self.source.bytes()
            && self.origin == Origin::Raw
            && !self.is_stored(status).await?
        {
            let name = pipeline.replaced_name("raw", &self.source.object);
            pipeline.stores.state.put(&name, bytes.clone(), self.provenance.metadata(true), Condition::Any).await?;
        }
        if !self.written.is_empty() {
            Box::pin(pipeline.put_right(&self.provenance.key)).await?;
        }
        Ok(())
    }

    /// Whether all of the source is in silver or error, put there by this worker or by one with the same upload.
    async fn is_stored(&self, status: Option<Status>) -> Result<bool> {
        if self.written.holds_source(status) {
            return Ok(true);
        }
        let (pipeline, key) = (self.pipeline, &self.provenance.key);
        let present = match status {
            Some(Status::Accepted) => pipeline.stores.silver.head(&pipeline.silver_name(key, Naming::Careful)).await?,
            _ => pipeline.stores.error.head(&pipeline.error_name(key).await?).await?,
        };
        Ok(present.is_some_and(|present| have_same_source(&present.metadata, &self.provenance.metadata(false))))
    }

    /// One slow attempt may be a bad moment. The second sets the file aside.
    async fn give_up(&self, care: &Care) -> Result<Converted> {
        let Provenance { key, source_version, uploaded, .. } = &self.provenance;
        let (name, upload) = (format!("slow/{}.json", hash(key)), format!("{source_version} {uploaded}"));
        if self.pipeline.read_note(&name).await?.is_none_or(|(_, note)| note.about != upload) {
            self.pipeline.write_note(&name, key, upload).await?;
            return Err(Error::TooSlow);
        }
        let (size, seconds) = (self.source.object.size, care.allowance.unwrap_or_default().as_secs_f32());
        let message = format!(
            "at the pace measured twice, these {size} bytes take more than the {seconds:.1} s that the function has \
             for one file; run `silversmith replay --reason limit` on the command line, which has no time limit"
        );
        Ok(Converted::rejected(key, size, Report::single(Reason::Limit, Problem::new(message))))
    }
}
