//! One announced upload. It is a single file for the safe move, or an archive, whose members make a batch.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use engine::lock;

use super::options::{BatchOptions, Progress};
use super::scheduler::Batch;
use crate::archive::is_archive_name;
use crate::context::Pipeline;
use crate::error::Result;
use crate::outcome::{FileOutcome, Status};
use crate::safe_move::{self, Committed, FileOptions, check_raw_is_safe_to_empty, commit_upload};
use crate::store::Version;

impl Pipeline {
    /// Moves one upload to silver and CSV, or to error. An `Err` leaves it in raw.
    pub async fn ingest(&self, key: &str) -> Result<FileOutcome> {
        ingest(self, key, FileOptions::default()).await
    }

    /// `allowance` is the most time that any attempt will ever have. A file whose pace cannot meet it fails early,
    /// and when that happens a second time it is set aside.
    pub async fn ingest_within(&self, key: &str, allowance: Duration) -> Result<FileOutcome> {
        ingest(self, key, FileOptions { allowance: Some(allowance), ..FileOptions::default() }).await
    }

    /// For events that named `versions` of the key. They do not vouch for another version, which is left in raw if its
    /// writer may still have it open.
    pub async fn ingest_announced(
        &self,
        key: &str,
        versions: Vec<Version>,
        allowance: Option<Duration>,
    ) -> Result<FileOutcome> {
        ingest(self, key, FileOptions { allowance, announced: versions, ..FileOptions::default() }).await
    }
}

async fn ingest(pipeline: &Pipeline, key: &str, options: FileOptions) -> Result<FileOutcome> {
    let commit = || async {
        match is_archive_name(key) {
            true => Box::pin(commit_archive(pipeline, key, &options)).await,
            false => commit_upload(pipeline, key, &options).await,
        }
    };
    let outcome = async {
        check_raw_is_safe_to_empty(pipeline).await?;
        let mut committed = commit().await?;
        if committed.outcome.status == Status::Missing && Box::pin(safe_move::recover_hidden(pipeline, key)).await? {
            committed = Box::pin(commit()).await?;
        }
        committed.written.sync(&pipeline.stores).await?;
        safe_move::release(pipeline, committed).await
    };
    let outcome = outcome.await;
    pipeline.stores.finish_aborts().await;
    outcome
}

async fn commit_archive(pipeline: &Pipeline, key: &str, options: &FileOptions) -> Result<Committed> {
    let members = Arc::new(Mutex::new(Vec::new()));
    let collected = Arc::clone(&members);
    let collect = move |progress: Progress<'_>| {
        if let Progress::Done(outcome) = progress {
            lock(&collected).push(outcome.clone());
        }
    };
    let for_members =
        BatchOptions { allowance: options.allowance, progress: Some(Arc::new(collect)), ..<_>::default() };
    let mut committed = Batch::new(pipeline, &for_members).commit_archive(key, options).await?;
    committed.outcome.members = std::mem::take(&mut lock(&members));
    Ok(committed)
}
