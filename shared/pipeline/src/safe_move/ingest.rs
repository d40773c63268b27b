//! One upload's way out of raw.

use std::time::Duration;

use engine::{Problem, Reason, Report};

use super::attempt::{Attempt, Committed, FileOptions, ReadFrom};
use super::convert::Converted;
use crate::config::Route;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::names::hash;
use crate::note::Note;
use crate::outcome::{FileOutcome, Status};
use crate::provenance::Provenance;
use crate::store::{self, Object};

impl Pipeline {
    /// Moves one upload to silver and CSV, or to error. An `Err` leaves it in raw.
    pub async fn ingest(&self, key: &str) -> Result<FileOutcome> {
        ingest(self, key, &FileOptions::default()).await
    }

    /// `allowance` is the most time that any attempt will ever have. A file whose pace cannot meet it fails early,
    /// and when that happens a second time it is set aside.
    pub async fn ingest_within(&self, key: &str, allowance: Duration) -> Result<FileOutcome> {
        ingest(self, key, &FileOptions { allowance: Some(allowance), ..FileOptions::default() }).await
    }
}

async fn ingest(pipeline: &Pipeline, key: &str, options: &FileOptions) -> Result<FileOutcome> {
    let outcome = async {
        check_raw_is_safe_to_empty(pipeline).await?;
        let mut committed = commit_upload(pipeline, key, options).await?;
        if committed.outcome.status == Status::Missing && Box::pin(recover_hidden(pipeline, key)).await? {
            committed = Box::pin(commit_upload(pipeline, key, options)).await?;
        }
        committed.written.sync(&pipeline.stores).await?;
        remove_from_raw(pipeline, committed).await
    };
    let outcome = outcome.await;
    pipeline.stores.finish_aborts().await;
    outcome
}

/// A server that ignores the condition on a delete would destroy uploads that arrive during the work.
pub async fn check_raw_is_safe_to_empty(pipeline: &Pipeline) -> Result<()> {
    if !pipeline.keeps_input() {
        pipeline.stores.raw.check_conditions(&*pipeline.stores.state).await?;
    }
    Ok(())
}

/// For an announced upload that is missing: brings it back if the delete of an earlier upload hid it.
async fn recover_hidden(pipeline: &Pipeline, key: &str) -> Result<bool> {
    let (stores, names) = (&pipeline.stores, pipeline.names());
    if !stores.raw.capabilities().deletes_hide_uploads {
        return Ok(false);
    }
    // A good upload clears the key's error, so an original in error is newer than the file in silver.
    let last_taken = match stores.error.head(&names.error(key).await?).await? {
        None => stores.silver.head(&names.silver(key)).await?,
        original => original,
    };
    let taken = last_taken.as_ref().map(Provenance::of_silver).transpose()?.map(|from| from.source_version);
    Ok(stores.raw.recover_hidden(key, taken.as_deref()).await?)
}

/// Every step but the last, which is [`remove_from_raw`].
pub async fn commit_upload(pipeline: &Pipeline, key: &str, options: &FileOptions) -> Result<Committed> {
    match attempt(pipeline, key, options).await {
        // Another worker's write got in the way of an output, which is made again, under an odd name if need be.
        Err(Error::Store(store::Error::Unusable { .. } | store::Error::Discarded { .. })) => {
            Box::pin(attempt(pipeline, key, options)).await
        }
        committed => committed,
    }
}

/// The last step. The outputs must have been synced.
pub async fn remove_from_raw(pipeline: &Pipeline, committed: Committed) -> Result<FileOutcome> {
    let Committed { mut outcome, upload, .. } = committed;
    if let Some(upload) = upload {
        match pipeline.stores.raw.take_away(&upload).await {
            Err(store::Error::Busy { .. }) => outcome.is_held_back = true,
            Err(error) if error.is_conflict() => {
                outcome = FileOutcome::new(&outcome.key, outcome.size, Status::Superseded)
            }
            removed => removed?,
        }
    }
    outcome.log();
    Ok(outcome)
}

/// Whether a key is to be left in raw, as far as can be told without reading it.
pub fn is_ignored(pipeline: &Pipeline, object: &Object) -> bool {
    is_folder_marker(object) || matches!(pipeline.config.route(&object.key), Route::Ignored)
}

/// What the S3 console makes for an empty folder.
fn is_folder_marker(object: &Object) -> bool {
    object.size == 0 && (object.key.is_empty() || object.key.ends_with('/'))
}

async fn attempt(pipeline: &Pipeline, key: &str, options: &FileOptions) -> Result<Committed> {
    let untouched = |status| Ok(FileOutcome::new(key, options.size.unwrap_or(0), status).into());
    let route = pipeline.config.route(key);
    if matches!(route, Route::Ignored) {
        return untouched(Status::Ignored);
    }
    let (source, _share) = match pipeline.budget.fetch(&pipeline.stores.raw, key, options.size).await {
        Ok(Some((source, _))) if is_folder_marker(&source.object) => return untouched(Status::Ignored),
        Ok(Some(fetched)) => fetched,
        Ok(None) => return untouched(Status::Missing),
        Err(error) if error.is_conflict() => return untouched(Status::Superseded),
        Err(Error::Store(store::Error::Unusable { .. })) if key.is_empty() || key.ends_with('/') => {
            return untouched(Status::Ignored);
        }
        Err(error) => return Err(error),
    };
    if let Some(outcome) = FileOutcome::if_unavailable(&source.object) {
        return Ok(outcome.into());
    }
    let provenance = Provenance::new(key, &source.object.version.0, source.object.modified);
    let attempt = Attempt::new(pipeline, ReadFrom::Raw, source, provenance);
    let converted = match attempt.convert(route, options).await {
        Ok(converted) if options.dry_run => return Ok(converted.outcome.into()),
        Err(Error::TooSlow) if !options.dry_run => reject_if_slow_again(&attempt, options).await,
        converted => converted,
    };
    attempt.finish(converted).await
}

/// The first slow attempt on an upload leaves a note and fails, since the store may have had a bad moment.
async fn reject_if_slow_again(attempt: &Attempt, options: &FileOptions) -> Result<Converted> {
    let (stores, Provenance { key, source_version, uploaded, .. }) = (&attempt.pipeline.stores, &attempt.provenance);
    let (name, upload) = (format!("slow/{}.json", hash(key)), format!("{source_version} {uploaded}"));
    if Note::read(stores, &name).await?.is_none_or(|(_, note)| note.about != upload) {
        Note::write(stores, &name, key, upload).await?;
        return Err(Error::TooSlow);
    }
    let (size, seconds) = (attempt.source.object.size, options.allowance.unwrap_or_default().as_secs_f32());
    let message = format!(
        "at the pace measured twice, these {size} bytes take more than the {seconds:.1} s that the function has \
         for one file; run `silversmith replay --reason limit` on the command line, which has no time limit"
    );
    Ok(Converted::rejected(key, size, Report::single(Reason::Limit, Problem::new(message))))
}
