//! Reconciling what overtaken workers left half done.
//!
//! A worker that stalls can wake up after a newer upload is finished, create one output and die. It can displace
//! nothing, but it can leave a silver file without its CSVs, or half an error. So a key that is rejected or used
//! again gets a note in `state/recheck/`, and a sweep looks at the key once every such worker must have ended.

use std::time::Duration;

use super::attempt::{Attempt, FileOptions, ReadFrom, is_waiting_in_raw};
use super::commit::unless_conflict;
use super::former_members::recheck_former_members;
use super::reject::remove_error;
use super::retire::{remove, table_outputs, was_retired};
use crate::archive::is_archive_name;
use crate::config::Route;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::error_store::belong_together;
use crate::memory_budget::IN_MEMORY;
use crate::names::{hash, report_name};
use crate::note::Note;
use crate::outcome::{FileOutcome, Status};
use crate::provenance::{Provenance, is_recorded, new_stamp};
use crate::store::{Condition, Input, Object, Stores};

pub const RECHECK_NOTES: &str = "recheck/";

/// Longer than two invocations: the one that wrote the note, and one that began just before that one ended.
pub const RECHECK_AFTER: Duration = Duration::from_secs(35 * 60);

pub async fn ask_for_recheck(stores: &Stores, key: &str) -> Result<()> {
    // The stamp gives a renewed note a new version, so that a sweep at work on the old one does not delete it.
    Note::write(stores, &format!("{RECHECK_NOTES}{}.json", hash(key)), key, new_stamp()).await
}

/// Acts on a note that was listed as old enough.
pub async fn recheck(pipeline: &Pipeline, listed: &Object) -> Result<()> {
    let is_done = match Note::read(&pipeline.stores, &listed.key).await {
        Ok(Some((present, note))) if present.version == listed.version => {
            reconcile(pipeline, &note.key).await?
                && (!is_archive_name(&note.key) || Box::pin(recheck_former_members(pipeline, &note.key)).await?)
        }
        Ok(_) => false,
        // Notes are not synced, so a power cut can leave one empty. But no worker from before it is still running.
        Err(Error::Damaged { .. }) => true,
        Err(error) => return Err(error),
    };
    if is_done {
        unless_conflict(pipeline.stores.state.delete(&listed.key, Some(&listed.version)).await)?;
    }
    Ok(())
}

/// Removes half an error, and brings the key's CSVs in line with silver. False if a worker may still be at the key.
pub async fn reconcile(pipeline: &Pipeline, key: &str) -> Result<bool> {
    let (error, name) = (&pipeline.stores.error, pipeline.names().error(key).await?);
    let report_name = report_name(&name);
    let look = || futures::future::try_join(error.head(&name), error.head(&report_name));
    let seen = look().await?;
    if is_waiting_in_raw(pipeline, key).await? {
        return Ok(false);
    }
    let is_sound = match &seen {
        (Some(original), Some(report)) => belong_together(original, report),
        (None, None) => true,
        _ => false,
    };
    // No upload was waiting between two equal looks, so no worker is about to complete this pair.
    if !is_sound {
        if look().await? != seen {
            return Ok(false);
        }
        if let (None, Some(report)) = &seen
            && restore_original(pipeline, key, &name, report).await?
        {
            // A newer upload may have come meanwhile, so the pair is judged afresh.
            return Box::pin(reconcile(pipeline, key)).await;
        }
        if !remove_error(&pipeline.stores, seen.0.as_ref(), seen.1.as_ref(), true).await? {
            return Ok(false);
        }
    }
    if !align_tables(pipeline, key).await? && was_retired(pipeline, key).await? {
        // A worker that was rebuilding tables may have put one back. Removing it can in turn hit the equal CSV of a
        // newer upload, so silver is looked at once more.
        remove(pipeline, &table_outputs(pipeline, key).await?, None).await?;
        align_tables(pipeline, key).await?;
    }
    Ok(true)
}

/// Gives a lone report its original back from `state/originals/`, if the upload would otherwise be in neither silver nor
/// error. Says whether there was such a copy.
async fn restore_original(pipeline: &Pipeline, key: &str, name: &str, report: &Object) -> Result<bool> {
    let (stores, names, upload) = (&pipeline.stores, pipeline.names(), Provenance::of_silver(report)?);
    let copy = stores.state.head(&names.original(key, upload.uploaded, &upload.source_version)).await?;
    let (Some(copy), None) = (copy, stores.silver.head(&names.silver(key)).await?) else { return Ok(false) };
    let mut original = stores.error.stage_copy(&stores.state, &copy, name, report.metadata.clone()).await?;
    unless_conflict(original.commit(Condition::Absent).await)?;
    Ok(true)
}

/// Rebuilds the key's CSVs if they were not made from its silver file. Says whether it has a silver file.
pub async fn align_tables(pipeline: &Pipeline, key: &str) -> Result<bool> {
    let Some(silver) = pipeline.stores.silver.head(&pipeline.names().silver(key)).await? else {
        return Ok(false);
    };
    let (Route::Dataset(dataset, _), true) = (pipeline.config.route(key), is_recorded(&silver)) else {
        return Ok(true);
    };
    let provenance = Provenance::of_silver(&silver)?;
    let names: Vec<_> =
        dataset.per_file_tables().map(|table| pipeline.stores.table_key(&table.name, table.format, key)).collect();
    for name in names {
        let csv = pipeline.stores.holding_table(&name).head(&name).await?;
        if csv.as_ref().map(Provenance::of_csv).transpose()?.is_none_or(|csv| !csv.is_same_pass(&provenance)) {
            let _room = pipeline.budget.side_job(silver.size).await;
            if let Some(source) = Input::fetch(&pipeline.stores.silver, &silver.key, IN_MEMORY).await? {
                rebuild_tables(pipeline, source, &FileOptions::default()).await?.log();
            }
            break;
        }
    }
    Ok(true)
}

/// Makes a silver file's tables again. Boxed, because it is recursive: an attempt can lead here, and this makes one.
pub fn rebuild_tables<'a>(
    pipeline: &'a Pipeline,
    silver: Input,
    options: &'a FileOptions,
) -> futures::future::BoxFuture<'a, Result<FileOutcome>> {
    Box::pin(async move {
        let provenance = Provenance::recover(&pipeline.stores, &silver.object).await?;
        let route @ Route::Dataset(..) = pipeline.config.route(&provenance.key) else {
            return Ok(FileOutcome::new(&provenance.key, silver.object.size, Status::Ignored));
        };
        let attempt = Attempt::new(pipeline, ReadFrom::Silver, silver, provenance);
        let converted = attempt.convert(route, options).await;
        Ok(attempt.finish(converted, options).await?.outcome)
    })
}
