//! One upload's way out of raw.

use engine::{Problem, Reason, Report};
use jiff::Timestamp;

use super::attempt::{Attempt, Committed, FileOptions, ReadFrom};
use super::convert::Converted;
use super::kept::{Recognised, receipt_of};
use crate::archive::{Manifest, is_archive_name};
use crate::config::{ReusedKey, Route, added_key};
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::note::was_too_slow_before;
use crate::outcome::{FileOutcome, Status};
use crate::provenance::Provenance;
use crate::receipts::{Receipt, listing_hash};
use crate::store::{self, Object};

/// A server that ignores the condition on a delete would destroy uploads that arrive during the work.
pub async fn check_raw_is_safe_to_empty(pipeline: &Pipeline) -> Result<()> {
    if !pipeline.keeps_input() {
        pipeline.stores.raw.check_conditions(&*pipeline.stores.state).await?;
    }
    Ok(())
}

/// For an announced upload that is missing: brings it back if the delete of an earlier upload hid it.
pub async fn recover_hidden(pipeline: &Pipeline, key: &str) -> Result<bool> {
    let (stores, names) = (&pipeline.stores, pipeline.names());
    if !stores.raw.capabilities().deletes_hide_uploads || pipeline.keeps_input() {
        return Ok(false);
    }
    if is_archive_name(key)
        && let (_, Some(manifest)) = Manifest::read(stores, key).await?
    {
        return Ok(stores.raw.recover_hidden(key, Some(&manifest.upload.version)).await?);
    }
    // A good upload clears the key's error, so an original in error is newer than the file in silver.
    let last_taken = match stores.error.head(&names.error(key).await?).await? {
        None => stores.silver.head(&names.silver(key)).await?,
        original => original,
    };
    let taken = last_taken.as_ref().map(Provenance::of_silver).transpose()?.map(|from| from.source_version);
    Ok(stores.raw.recover_hidden(key, taken.as_deref()).await?)
}

/// Every step but the last, which is [`release`].
pub async fn commit_upload(pipeline: &Pipeline, key: &str, options: &FileOptions) -> Result<Committed> {
    match attempt(pipeline, key, options).await {
        Err(error) if error.calls_for_new_output() => Box::pin(attempt(pipeline, key, options)).await,
        committed => committed,
    }
}

/// The last step: the upload leaves raw, or under `keep_raw` gets its receipt. The outputs must have been synced.
pub async fn release(pipeline: &Pipeline, committed: Committed) -> Result<FileOutcome> {
    let Committed { mut outcome, upload, receipt, .. } = committed;
    if let (Some(receipt), Some(upload)) = (receipt, &upload) {
        receipt.write(&pipeline.stores, upload).await?;
    } else if let Some(upload) = upload {
        match pipeline.stores.raw.take_away(&upload).await {
            Err(store::Error::Busy { .. }) => outcome.is_held_back = true,
            Err(error) if error.is_conflict() => {
                outcome = FileOutcome::new(&upload.key, outcome.size, Status::Superseded)
            }
            removed => removed?,
        }
    }
    outcome.log();
    Ok(outcome)
}

/// Why a file is to be left where it is, as far as can be told without reading it.
pub fn reason_to_leave(pipeline: &Pipeline, object: &Object) -> Option<Status> {
    if is_folder_marker(object) { Some(Status::Ignored) } else { reason_in_key(pipeline, &object.key) }
}

pub fn reason_in_key(pipeline: &Pipeline, key: &str) -> Option<Status> {
    if pipeline.config.is_ignored(key) {
        return Some(Status::Ignored);
    }
    pipeline.is_unfinished(key).then_some(Status::Unfinished)
}

/// What the S3 console makes for an empty folder.
fn is_folder_marker(object: &Object) -> bool {
    object.size == 0 && (object.key.is_empty() || object.key.ends_with('/'))
}

async fn attempt(pipeline: &Pipeline, key: &str, options: &FileOptions) -> Result<Committed> {
    let untouched = |status| Ok(FileOutcome::new(key, options.size.unwrap_or(0), status).into());
    if let Some(status) = reason_in_key(pipeline, key) {
        return untouched(status);
    }
    let receipt = receipt_of(pipeline, key, &options.earlier).await?;
    // An event may have taken the upload since the last sweep, or may come twice.
    if let Some(receipt) = receipt.as_ref().filter(|_| pipeline.keeps_raw())
        && let Some(object) = pipeline.stores.raw.head(key).await?
        && options.earlier.is_done(&pipeline.config, receipt, &object)
    {
        let outcome = FileOutcome::new(key, object.size, Status::Unchanged);
        return Ok(Committed { receipt: Some(receipt.clone()), ..outcome.into() });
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
    if let Some(outcome) = options.if_not_ready(&source.object) {
        return Ok(outcome.into());
    }
    let provenance = Provenance::new(key, &source.object.version.0, source.object.modified);
    let mut attempt = Attempt::new(pipeline, ReadFrom::Raw, source, provenance);
    attempt.is_retake = receipt.as_ref().is_some_and(|receipt| receipt.listing == listing_hash(&attempt.source.object));
    let route = pipeline.config.route(key);
    let Recognised { same_bytes, renamed_from } = match identify(&mut attempt, receipt, &route, options).await {
        Err(error) if error.is_conflict() => return untouched(Status::Superseded),
        recognised => recognised?,
    };
    let mut committed = take(attempt, same_bytes.filter(|receipt| receipt.key == key), options).await?;
    if committed.outcome.status != Status::Superseded {
        committed.outcome.renamed_from = renamed_from.as_ref().map(|receipt| receipt.key.clone());
        committed.renamed_from = renamed_from.map(Box::new);
    }
    Ok(committed)
}

/// Gives the attempt the key of its outputs, and its place in time. Bytes that were taken before keep theirs.
async fn identify(
    attempt: &mut Attempt,
    receipt: Option<Receipt>,
    route: &Route,
    options: &FileOptions,
) -> Result<Recognised> {
    let recognised = attempt.recognise(receipt, &options.earlier).await?;
    let (pipeline, object) = (&attempt.pipeline, &attempt.source.object);
    let key = match (&recognised.same_bytes, route) {
        (Some(receipt), _) if receipt.key == object.key => receipt.output_key().to_owned(),
        (_, Route::Dataset(dataset, _)) if dataset.reused_key == ReusedKey::Add => {
            added_key(&object.key, attempt.digest().await?)
        }
        _ => object.key.clone(),
    };
    let is_dated_by_store = pipeline.stores.raw.capabilities().announces_uploads && !pipeline.is_run();
    attempt.provenance = match &recognised.same_bytes {
        Some(receipt) => receipt.provenance(&key),
        None => {
            let first_seen = match &options.starts {
                _ if is_dated_by_store || options.dry_run => None,
                Some(starts) => starts.first_seen(object).await?,
                None => Some(Timestamp::now()),
            };
            Provenance { key, first_seen, ..attempt.provenance.clone() }
        }
    };
    Ok(recognised)
}

/// `receipt` is what these very bytes got before, under this key.
async fn take(attempt: Attempt, receipt: Option<Receipt>, options: &FileOptions) -> Result<Committed> {
    let (pipeline, key) = (&attempt.pipeline, &attempt.provenance.key);
    if let Some(earlier) = receipt.filter(|receipt| options.earlier.has_outputs(&pipeline.config, receipt))
        && attempt.shows(&earlier).await?
    {
        let outcome = FileOutcome::new(key, earlier.size, Status::Unchanged);
        let receipt = attempt.receipt(earlier.status, earlier.output_bytes).await?;
        return Ok(attempt.committed_unless_dry(outcome, receipt, options));
    }
    let converted = match attempt.convert(pipeline.config.route(key), options).await {
        Err(Error::TooSlow) if !options.dry_run => reject_if_slow_again(&attempt, options).await,
        converted => converted,
    };
    let status = converted.as_ref().ok().map(|converted| converted.outcome.status);
    if let Some(status) = status.filter(|status| *status != Status::Accepted && pipeline.keeps_input())
        && let Some(outcome) = Box::pin(attempt.keep_replayed(options)).await?
    {
        let receipt = attempt.receipt(status, 0).await?;
        return Ok(attempt.committed_unless_dry(outcome, receipt, options));
    }
    match converted {
        Ok(converted) if options.dry_run => Ok(converted.outcome.into()),
        converted => attempt.finish(converted, options).await,
    }
}

async fn reject_if_slow_again(attempt: &Attempt, options: &FileOptions) -> Result<Converted> {
    let (stores, Provenance { key, source_version, uploaded, .. }) = (&attempt.pipeline.stores, &attempt.provenance);
    if !was_too_slow_before(stores, key, source_version, *uploaded).await? {
        return Err(Error::TooSlow);
    }
    let (size, seconds) = (attempt.source.object.size, options.allowance.unwrap_or_default().as_secs_f32());
    let message = format!(
        "at the pace measured twice, these {size} bytes take more than the {seconds:.1} s that the function has \
         for one file; run `silversmith replay --reason limit` on the command line, which has no time limit"
    );
    let report = Report::single(Reason::Limit, Problem::new(message));
    Ok(Converted { is_too_slow: true, ..Converted::rejected(key, size, report) })
}
