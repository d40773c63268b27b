//! Pulls REST APIs into raw as JSON Lines.
//!
//! `http` gets a response, `paging` reads it, finds the next and proves the end, and `delta` keeps the watermark.
//! `pull` schedules the lists of an API and its children, and writes files and state in an order that no crash can
//! make skip a record.

mod delta;
mod digest;
mod error;
mod http;
mod inspect;
mod paging;
mod pull;
mod seal;
mod state_file;
mod summary;

use std::sync::Arc;
use std::time::Instant;

use pipeline::config::Config;
use pipeline::{Deadline, Metrics, Pipeline, describe};
use serde_json::Value;

use http::Grants;
pub use inspect::{ApiState, reset, show};
use pull::Family;
pub use summary::{ExtractSummary, Pulled, Status};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no [apis.{0}] in the configuration")]
    UnknownApi(String),
    #[error("the event's \"apis\" must be a list of names")]
    Event,
    #[error("{0}")]
    Failed(String),
}

impl Error {
    fn about(api: &str, error: &error::PullError) -> Self {
        Self::Failed(format!("{api}: {}", describe(error)))
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// Empty: all of them. Parents and children of the named APIs are pulled too.
    pub apis: Vec<String>,
    /// Fetches everything and writes nothing.
    pub dry_run: bool,
    /// Reads only first pages, of only a few parents, and writes nothing.
    pub probe: bool,
    /// No request goes on past this. Saving the progress comes after it.
    pub deadline: Option<Instant>,
    /// Is told each page's number of records.
    pub progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

/// Any event pulls every API, but `{"apis": ["orders"]}` only those. Fails if one failed, after all have run.
pub async fn handle(pipeline: &Pipeline, event: Value, deadline: Deadline) -> Result<ExtractSummary, Error> {
    let apis = event.get("apis").cloned().map(serde_json::from_value).transpose().map_err(|_| Error::Event)?;
    let options = Options { apis: apis.unwrap_or_default(), deadline: deadline.instant(), ..Options::default() };
    let summary = run(pipeline, &options).await?;

    for Pulled { api, status, records, pages, gone, warnings, error, .. } in &summary.apis {
        tracing::info!(api, ?status, records, pages, gone, error, "pulled");
        warnings.iter().for_each(|warning| tracing::warn!(api, "{warning}"));
    }
    let errors: Vec<String> =
        summary.apis.iter().filter_map(|pulled| Some(format!("{}: {}", pulled.api, pulled.error.as_ref()?))).collect();
    let metrics = Metrics::default()
        .count("RecordsExtracted", summary.apis.iter().map(|pulled| pulled.records).sum::<u64>())
        .count("FailedPulls", errors.len() as u64);
    pipeline.platform.emit(metrics);
    if errors.is_empty() { Ok(summary) } else { Err(Error::Failed(errors.join("; "))) }
}

/// Pulls the APIs side by side, so that neither a failing nor a slow one holds up the others.
pub async fn run(pipeline: &Pipeline, options: &Options) -> Result<ExtractSummary, Error> {
    let mut families: Vec<Family> = Vec::new();
    for name in select(&pipeline.config, &options.apis)? {
        if !families.iter().flat_map(|family| &family.members).any(|member| member.name == name) {
            families.push(Family::of(&pipeline.config, name));
        }
    }
    let grants = Grants::new(&pipeline.stores.state);
    let pulls: Vec<_> = families.iter().map(|family| pull::pull(family, pipeline, &grants, options)).collect();
    Ok(ExtractSummary { apis: futures::future::join_all(pulls).await.into_iter().flatten().collect() })
}

/// The APIs with these names, or all if none is named.
pub fn select<'a>(config: &'a Config, names: &[String]) -> Result<Vec<&'a str>, Error> {
    if let Some(unknown) = names.iter().find(|name| !config.apis.contains_key(*name)) {
        return Err(Error::UnknownApi(unknown.clone()));
    }
    Ok(config.apis.keys().filter(|name| names.is_empty() || names.contains(name)).map(String::as_str).collect())
}
