//! What lies in error: each rejected upload's original bytes, and a report beside them.

use engine::Report;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::document::{self, Document, to_json};
use crate::error::Result;
use crate::names::{LOAD_REPORTS, Names, ODD, REPORT_SUFFIX, list_with, report_name};
use crate::provenance::{Provenance, stamp_in};
use crate::store::{Condition, Input, Metadata, Object, Stores};

const READS_AT_ONCE: usize = 32;

/// The content of `KEY.error.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub format: u32,
    /// The key in raw.
    pub key: String,
    #[serde(flatten)]
    pub report: Report,
    pub source_version: String,
    pub uploaded: Timestamp,
    /// The good records went on to silver and CSV.
    pub partial: bool,
    /// Silver and CSV still show the last good upload.
    pub earlier_outputs_kept: bool,
    /// For a failed load, the file's key in csv. There is then no original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub csv: Option<String>,
    /// The original's key in error.
    #[serde(skip)]
    pub stored_as: String,
}

impl Document for Rejection {}

impl Rejection {
    pub(crate) fn new(provenance: &Provenance, report: Report) -> Self {
        Self {
            format: Self::FORMAT,
            key: provenance.key.clone(),
            report,
            source_version: provenance.source_version.clone(),
            uploaded: provenance.uploaded,
            partial: false,
            earlier_outputs_kept: false,
            csv: None,
            stored_as: String::new(),
        }
    }
}

/// Whether one attempt wrote both. A file without a stamp was edited or copied by a person, and is trusted.
pub fn belong_together(original: &Object, report: &Object) -> bool {
    stamp_in(&original.metadata).zip(stamp_in(&report.metadata)).is_none_or(|(a, b)| a == b)
}

/// Reads rejections, and records failed loads. The safe move alone writes and removes the rejections of uploads.
#[derive(Clone, Copy)]
pub struct ErrorStore<'a>(pub(crate) &'a Stores);

impl ErrorStore<'_> {
    pub(crate) async fn read_report(self, name: &str) -> Result<Option<(Object, Rejection)>> {
        let Some((object, rejection)) = document::read(&*self.0.error, name).await? else { return Ok(None) };
        let stored_as = name.strip_suffix(REPORT_SUFFIX).unwrap_or(name).to_owned();
        Ok(Some((object, Rejection { stored_as, ..rejection })))
    }

    /// The reports whose key, or whose CSV's key, starts with `prefix`.
    pub fn rejections(self, prefix: &str) -> BoxStream<'static, Result<Rejection>> {
        let (stores, prefix) = (self.0.clone(), prefix.to_owned());
        let names = list_with(&self.0.error, &prefix, &[LOAD_REPORTS, ODD])
            .try_filter(|object| std::future::ready(object.key.ends_with(REPORT_SUFFIX)));
        let reports = names.map(move |object| {
            let stores = stores.clone();
            async move { ErrorStore(&stores).read_report(&object?.key).await }
        });
        let matching = reports.buffered(READS_AT_ONCE).try_filter_map(move |found| {
            let matches = |rejection: &Rejection| {
                rejection.csv.iter().chain([&rejection.key]).any(|key| key.starts_with(&prefix))
            };
            std::future::ready(Ok(found.map(|(_, rejection)| rejection).filter(matches)))
        });
        matching.boxed()
    }

    /// By its key in raw or, for a failed load, in csv.
    pub async fn rejection(self, key: &str) -> Result<Option<Rejection>> {
        let found = match self.read_report(&report_name(&Names(self.0).error(key).await?)).await? {
            None => self.read_report(&Names(self.0).load_report(key)).await?,
            found => found,
        };
        Ok(found.map(|(_, rejection)| rejection))
    }

    pub async fn original(self, rejection: &Rejection) -> Result<Option<Input>> {
        let object = self.0.error.head(&rejection.stored_as).await?;
        Ok(object.map(|object| Input::streamed(&self.0.error, object)))
    }

    /// The CSV stays where it is, so there is only a report.
    pub async fn report_load_failure(self, csv_key: &str, provenance: &Provenance, report: Report) -> Result<()> {
        let rejection = Rejection { csv: Some(csv_key.to_owned()), ..Rejection::new(provenance, report) };
        let (error, name) = (&self.0.error, Names(self.0).load_report(csv_key));
        error.put(&name, to_json(&rejection)?, Metadata::new(), Condition::Any).await?;
        Ok(error.sync(&[name]).await?)
    }

    pub async fn clear_load_failure(self, csv_key: &str) -> Result<()> {
        let (error, name) = (&self.0.error, Names(self.0).load_report(csv_key));
        // In a versioned bucket, deleting a key that is absent would leave a delete marker.
        if error.head(&name).await?.is_some() {
            error.delete(&name, None).await?;
        }
        Ok(())
    }
}
