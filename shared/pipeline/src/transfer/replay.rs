//! Sending files through again: from error after a fix, or from silver after a table changed.
//!
//! A rejected file is read where it lies. Going through raw would make it look like a new upload.

use std::future::ready;

use engine::Reason;
use futures::stream::{StreamExt, TryStreamExt};
use serde::Serialize;

use super::batch::{Batch, Task};
use super::names::{ODD, is_odd_name, list_with, report_name};
use super::publish::{Move, Origin};
use super::rejection::belong_together;
use super::watch::Care;
use super::{BatchOptions, BatchSummary, Error, FileOutcome, Pipeline, Provenance, Result, Status, new_stamp};
use crate::config::Route;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Replayed {
    pub summary: BatchSummary,
    /// The keys in csv of the failed loads that matched, which the caller loads again.
    pub loads: Vec<String>,
}

impl Pipeline {
    /// Runs the rejected files under `options.prefix` again. Those that pass leave error.
    pub async fn replay(&self, reason: Option<Reason>, options: &BatchOptions) -> Result<Replayed> {
        let mut loads = Vec::new();
        let tasks = self.rejections(&options.prefix).try_filter_map(|rejection| {
            ready(Ok(match rejection.csv {
                _ if reason.is_some_and(|reason| reason != rejection.report.reason) => None,
                Some(csv) => {
                    loads.push(csv);
                    None
                }
                None => Some(Task::Replay { key: rejection.key, stored_as: rejection.stored_as }),
            }))
        });
        let batch = Batch::new(self, options);
        let summary = batch.conclude(batch.run(tasks)).await?;
        Ok(Replayed { summary, loads })
    }

    /// Rebuilds the per-file CSVs of the silver files under `options.prefix`. One that comes out equal is not written.
    pub async fn replay_silver(&self, options: &BatchOptions) -> Result<BatchSummary> {
        let tasks = list_with(&self.stores.silver, &options.prefix, &[ODD]).map(|listed| Ok(Task::Rebuild(listed?)));
        let batch = Batch::new(self, options);
        batch.conclude(batch.run(tasks)).await
    }

    pub(super) async fn replay_one(&self, key: &str, stored_as: &str, care: &Care) -> Result<FileOutcome> {
        let untouched = |status| Ok(FileOutcome::new(key, 0, status));
        let route = self.config.route(key);
        if matches!(route, Route::Ignored) {
            return untouched(Status::Ignored);
        }
        let Some((source, _share)) = self.budget.fetch(&self.stores.error, stored_as, None).await? else {
            self.refuse_lone_report(key, stored_as).await?;
            return untouched(Status::Missing);
        };
        let report = self.read_report(&report_name(stored_as)).await?;
        let Some((report, rejection)) = report.filter(|(report, _)| belong_together(&source.object, report)) else {
            return untouched(Status::Superseded);
        };
        let mut provenance = Provenance::new(key, &rejection.source_version, rejection.uploaded);
        provenance.stamp = Some(new_stamp());
        let mut attempt = Move::new(self, Origin::Error, source, provenance);
        attempt.report = Some(report);
        let converted = async {
            attempt.confirm().await?;
            attempt.convert(route, care).await
        };
        match converted.await {
            Ok(converted) if care.dry_run => Ok(converted.outcome),
            converted => Ok(attempt.land(converted).await?.outcome),
        }
    }

    /// A worker removes a report before its original, so a person took this one, and may mean to bring it back.
    async fn refuse_lone_report(&self, key: &str, stored_as: &str) -> Result<()> {
        let (error, report) = (&self.stores.error, report_name(stored_as));
        if error.head(&report).await?.is_none() || self.is_in_raw(key).await? || error.head(stored_as).await?.is_some()
        {
            return Ok(());
        }
        let why = "the original beside it is gone; put that back, or delete this report".to_owned();
        Err(Error::Damaged { place: error.location().describe(&report), why })
    }

    /// `None` for an odd name whose true key does not start with `prefix`.
    pub(super) async fn rebuild_one(&self, name: &str, prefix: &str, care: &Care) -> Result<Option<FileOutcome>> {
        let Some((source, _share)) = self.budget.fetch(&self.stores.silver, name, care.size).await? else {
            return Ok(Some(FileOutcome::new(name, 0, Status::Missing)));
        };
        if is_odd_name(name) && !Provenance::recover(&self.stores, &source.object).await?.key.starts_with(prefix) {
            return Ok(None);
        }
        self.rebuild_tables(source, care).await.map(Some)
    }
}
