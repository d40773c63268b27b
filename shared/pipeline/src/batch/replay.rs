//! Sending many files through again: from error after a fix, or from silver after a table changed.

use std::future::ready;

use engine::Reason;
use futures::stream::{StreamExt, TryStreamExt};
use serde::Serialize;

use super::options::BatchOptions;
use super::scheduler::{Batch, Task};
use super::summary::BatchSummary;
use crate::context::Pipeline;
use crate::error::Result;
use crate::names::{ODD, list_with};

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
        let tasks = self.error_store().rejections(&options.prefix).try_filter_map(|rejection| {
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
}
