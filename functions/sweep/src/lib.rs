//! On a timer: everything that lies in raw goes to silver and CSV, or to error.
//!
//! Given a queue, it hands the files to `ingest` instead, which the cloud runs many times at once.

use std::env;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pipeline::platform::IngestQueue;
use pipeline::store::BoxError;
use pipeline::{BatchOptions, BatchSummary, Deadline, Pipeline};

/// The longest that an upload's own invocation can still be working on it.
const AGE_OF_A_STRAGGLER: Duration = Duration::from_secs(900);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Pipeline(#[from] pipeline::Error),
    #[error("SILVERSMITH_MIN_AGE_SECONDS must be a whole number of seconds")]
    MinAge,
    #[error("the ingest queue failed: {0}")]
    Queue(BoxError),
    #[error("{failed} of the files could not be done and stay in raw; the first is {first}")]
    Files { failed: u64, first: String },
}

/// Running out of time is no error: the next sweep goes on.
pub async fn handle(
    pipeline: &Pipeline,
    queue: Option<Arc<dyn IngestQueue>>,
    deadline: Deadline,
) -> Result<BatchSummary, Error> {
    let mut options =
        BatchOptions { deadline: deadline.instant(), allowance: deadline.allowance(), ..BatchOptions::default() };
    if let Some(queue) = queue {
        if queue.has_backlog().await.map_err(Error::Queue)? {
            tracing::info!("the ingest queue has a backlog, which a sweep would only repeat");
            return Ok(BatchSummary { stopped: true, ..BatchSummary::default() });
        }
        options.min_age = AGE_OF_A_STRAGGLER;
        options.queue = Some(queue);
    }
    if let Some(seconds) = variable("SILVERSMITH_MIN_AGE_SECONDS") {
        options.min_age = Duration::from_secs(seconds.parse().map_err(|_| Error::MinAge)?);
    }
    sweep(pipeline, &options).await
}

/// Takes files of any age, for a caller that has just delivered them. Its deadline may be short, so no file is set
/// aside as too slow.
pub async fn handle_all(pipeline: &Pipeline, deadline: Deadline) -> Result<BatchSummary, Error> {
    sweep(pipeline, &BatchOptions { deadline: deadline.instant(), ..BatchOptions::default() }).await
}

async fn sweep(pipeline: &Pipeline, options: &BatchOptions) -> Result<BatchSummary, Error> {
    let started = Instant::now();
    let summary = pipeline.sweep(options).await?;
    let BatchSummary { accepted, partial, rejected, waiting, handed_over, failed, stopped, .. } = summary;
    tracing::info!(accepted, partial, rejected, waiting, handed_over, failed, stopped, "swept");
    pipeline.platform.emit(summary.metrics(started.elapsed()).count("HandedOver", handed_over));
    match summary.failures.first() {
        Some(first) => Err(Error::Files { failed, first: format!("{}: {}", first.key, first.error) }),
        None => Ok(summary),
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
