//! Sending one file through again, from error or from silver.
//!
//! A rejected file is read where it lies. Going through raw would make it look like a new upload.

use std::sync::Arc;

use engine::Report;

use super::attempt::{Attempt, FileOptions, ReadFrom, is_waiting_in_raw};
use super::recheck::rebuild_tables;
use super::retire::remove_from_other_tables;
use crate::config::Route;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::error_store::belong_together;
use crate::names::{is_odd_name, report_name};
use crate::outcome::{FileOutcome, Status};
use crate::provenance::{Provenance, new_stamp};

/// With a `refusal`, the original is rejected again unread.
pub async fn replay_from_error(
    pipeline: &Pipeline,
    key: &str,
    stored_as: &str,
    refusal: Option<Arc<Report>>,
    options: &FileOptions,
) -> Result<FileOutcome> {
    let untouched = |status| Ok(FileOutcome::new(key, 0, status));
    let route = pipeline.config.route(key);
    if matches!(route, Route::Ignored) {
        return untouched(Status::Ignored);
    }
    let Some((mut source, _share)) = pipeline.budget.fetch(&pipeline.stores.error, stored_as, None).await? else {
        refuse_lone_report(pipeline, key, stored_as).await?;
        return untouched(Status::Missing);
    };
    let report = pipeline.error_store().read_report(&report_name(stored_as)).await?;
    let Some((report, rejection)) = report.filter(|(report, _)| belong_together(&source.object, report)) else {
        return untouched(Status::Superseded);
    };
    let mut provenance = Provenance::new(key, &rejection.source_version, rejection.uploaded);
    provenance.first_seen = Provenance::of_silver(&report)?.first_seen;
    provenance.stamp = Some(new_stamp());
    source.object.refusal = refusal;
    let mut attempt = Attempt::new(pipeline, ReadFrom::Error, source, provenance);
    attempt.report = Some(report);
    let converted = async {
        attempt.confirm_newest().await?;
        attempt.convert(route, options).await
    };
    match converted.await {
        Ok(converted) if options.dry_run => Ok(converted.outcome),
        converted => Ok(attempt.finish(converted, options).await?.outcome),
    }
}

/// A worker removes a report before its original. So a person took this original, and may mean to bring it back.
async fn refuse_lone_report(pipeline: &Pipeline, key: &str, stored_as: &str) -> Result<()> {
    let (error, report) = (&pipeline.stores.error, report_name(stored_as));
    if error.head(&report).await?.is_none()
        || is_waiting_in_raw(pipeline, key).await?
        || error.head(stored_as).await?.is_some()
    {
        return Ok(());
    }
    let why = "the original beside it is gone; put that back, or delete this report".to_owned();
    Err(Error::Damaged { place: error.location().describe(&report), why })
}

/// `None` for an odd name whose true key does not start with `prefix`.
pub async fn rebuild_from_silver(
    pipeline: &Pipeline,
    name: &str,
    prefix: &str,
    options: &FileOptions,
) -> Result<Option<FileOutcome>> {
    let Some((source, _share)) = pipeline.budget.fetch(&pipeline.stores.silver, name, options.size).await? else {
        return Ok(Some(FileOutcome::new(name, 0, Status::Missing)));
    };
    if is_odd_name(name) && !Provenance::recover(&pipeline.stores, &source.object).await?.key.starts_with(prefix) {
        return Ok(None);
    }
    let outcome = rebuild_tables(pipeline, source, options).await?;
    // A file left in the table's former format would double the rows for whoever reads the folder.
    if matches!(outcome.status, Status::Accepted | Status::Partial) && !options.dry_run {
        remove_from_other_tables(pipeline, &outcome.key).await?;
    }
    Ok(Some(outcome))
}
