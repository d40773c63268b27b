//! Pulls REST APIs into raw as JSON Lines.
//!
//! `transport` and `client` get a response, `page` reads it, `walk` finds the next and proves the end, `delta` keeps
//! the watermark, and `pull` writes files and state in an order that a crash cannot make skip a record.

mod client;
mod credentials;
mod delta;
mod digest;
mod envelope;
mod fault;
mod inspect;
mod link;
mod mark;
mod oauth;
mod output;
mod page;
mod pull;
mod request;
mod shift;
mod state;
mod summary;
mod total;
mod transport;
mod walk;

use std::sync::Arc;
use std::time::Instant;

use pipeline::config::Config;
use pipeline::config::api::Api;
use pipeline::{Deadline, Metrics, Pipeline, describe};
use serde_json::Value;

pub use inspect::{Standing, probe, reset, show};
pub use output::new_key;
pub use summary::{Pulled, Status, Summary};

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
    fn about(api: &str, fault: &fault::Fault) -> Self {
        Self::Failed(format!("{api}: {}", describe(fault)))
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// Empty: all of them.
    pub apis: Vec<String>,
    /// Fetches everything and writes nothing.
    pub dry_run: bool,
    /// No request goes on past this. Saving the place comes after it.
    pub deadline: Option<Instant>,
    /// Is told each page's number of records.
    pub progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

/// Any event pulls every API, but `{"apis": ["orders"]}` only those. Fails if one failed, after all have run.
pub async fn handle(pipeline: &Pipeline, event: Value, deadline: Deadline) -> Result<Summary, Error> {
    let apis = event.get("apis").cloned().map(serde_json::from_value).transpose().map_err(|_| Error::Event)?;
    let options = Options { apis: apis.unwrap_or_default(), deadline: deadline.instant(), ..Options::default() };
    let summary = run(pipeline, &options).await?;

    for Pulled { api, status, records, pages, warnings, error, .. } in &summary.apis {
        tracing::info!(api, ?status, records, pages, error, "pulled");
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
pub async fn run(pipeline: &Pipeline, options: &Options) -> Result<Summary, Error> {
    let apis = select(&pipeline.config, &options.apis)?;
    let pulls = apis.into_iter().map(|(name, api)| pull::pull(name, api, pipeline, options));
    Ok(Summary { apis: futures::future::join_all(pulls).await })
}

/// The APIs with these names, or all if none is named.
pub fn select<'a>(config: &'a Config, names: &[String]) -> Result<Vec<(&'a str, &'a Api)>, Error> {
    if let Some(unknown) = names.iter().find(|name| !config.apis.contains_key(*name)) {
        return Err(Error::UnknownApi(unknown.clone()));
    }
    let chosen = config.apis.iter().filter(|(name, _)| names.is_empty() || names.contains(name));
    Ok(chosen.map(|(name, api)| (name.as_str(), api)).collect())
}
