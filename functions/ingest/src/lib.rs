//! On upload: each announced object goes to silver and CSV, or to error.

use std::time::Instant;

use pipeline::invocation::{Announced, Handled, for_each_key};
use pipeline::{BatchSummary, Deadline, FileOutcome, Pipeline};

/// Small files spend their time waiting for the store. The pipeline itself bounds the memory of large ones.
const FILES_AT_ONCE: usize = 32;

/// A rejected file is a success: it has been dealt with, and another try would change nothing.
pub async fn handle(pipeline: &Pipeline, keys: Vec<String>, deadline: Deadline) -> Handled<BatchSummary> {
    handle_announced(pipeline, keys.into_iter().map(|key| (key, Vec::new())).collect(), deadline).await
}

/// As [`handle`], for events that say which version of a file they are about.
pub async fn handle_announced(pipeline: &Pipeline, announced: Announced, deadline: Deadline) -> Handled<BatchSummary> {
    let started = Instant::now();
    let keys = announced.keys().cloned().collect();
    let ingest = |key: String| {
        let versions = announced[&key].clone();
        async move { pipeline.ingest_announced(&key, versions, deadline.allowance()).await }
    };
    let results = for_each_key(keys, deadline, FILES_AT_ONCE, ingest).await;

    let mut summary = BatchSummary::default();
    for (key, result) in &results {
        match result {
            Ok(outcome) => summary.add(outcome),
            Err(error) => summary.add_failure(key, error),
        }
    }
    summary.new_fields = pipeline.announce_new_fields(std::mem::take(&mut summary.seen_fields), false).await;
    pipeline.platform.emit(summary.metrics(started.elapsed()));
    Handled::new(summary, results, label)
}

fn label(outcome: &FileOutcome) -> String {
    let status = format!("{:?}", outcome.status).to_lowercase();
    match &outcome.report {
        Some(report) => format!("{status} ({})", report.reason),
        None => status,
    }
}
