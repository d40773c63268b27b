//! What lies in error: each rejected upload's original bytes, and a report beside them.
//!
//! The original is written first, then the upload is confirmed as the newest, then the report is written with the
//! original's stamp. So a pair with one stamp is a true rejection, which any later upload will find and clear, and
//! anything else was left by an overtaken worker.

use engine::Report;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::{LOAD_REPORTS, ODD, REPORT_SUFFIX, is_odd_name, report_name};
use super::provenance::{is_recorded, stamp_in};
use super::publish::{Area, Move, Origin, TRIES, unless_conflict};
use super::{Error, FORMAT, Pipeline, Provenance, Result, Status, decode, encode, new_stamp};
use crate::store::{Condition, Input, Metadata, Object};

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

impl Rejection {
    fn new(provenance: &Provenance, report: Report) -> Self {
        Self {
            format: FORMAT,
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

/// A file without a stamp was edited or copied by a person, who knows best.
pub fn belong_together(original: &Object, report: &Object) -> bool {
    stamp_in(&original.metadata).zip(stamp_in(&report.metadata)).is_none_or(|(a, b)| a == b)
}

impl<'a> Move<'a> {
    pub async fn reject(&mut self, report: &Report, status: Status) -> Result<()> {
        let pipeline = self.pipeline;
        self.ask_for_recheck().await?;
        let (name, original) = if self.origin == Origin::Error {
            (self.source.object.key.clone(), self.source.object.metadata.clone())
        } else {
            let name = pipeline.error_name(&self.provenance.key).await?;
            let metadata = self.stamped(Some(new_stamp()), &name);
            let draft = self.copy_of_source(Area::Original, name.clone(), metadata).await?;
            (name, self.publish(draft).await?)
        };
        // This upload may have overtaken one whose silver was written but whose CSVs were not.
        let earlier_outputs_kept = status == Status::Rejected && pipeline.align_tables(&self.provenance.key).await?;
        let rejection = Rejection {
            partial: status == Status::Partial,
            earlier_outputs_kept,
            ..Rejection::new(&self.provenance, report.clone())
        };
        let metadata = self.stamped(stamp_in(&original).cloned(), &name);
        let draft = self.draft(Area::Report, report_name(&name), metadata, &encode(&rejection)?)?;
        self.publish(draft).await.map(drop)
    }

    fn stamped(&self, stamp: Option<String>, name: &str) -> Metadata {
        Provenance { stamp, ..self.provenance.clone() }.metadata(is_odd_name(name))
    }

    /// Whether an upload's key certainly has no error. In a bucket this is one request.
    pub fn is_without_error(&self) -> impl Future<Output = bool> + use<'a> {
        let (pipeline, key) = (self.pipeline, self.provenance.key.clone());
        let may_be_moved_back = self.may_be_moved_back();
        async move {
            let error = &pipeline.stores.error;
            if error.is_file_system() {
                return error.is_vacant() || pipeline.is_plainly_without_error(&key).await;
            }
            let original = async { Ok::<_, Error>(error.head(&pipeline.error_name(&key).await?).await?) };
            !may_be_moved_back && matches!(original.await, Ok(None))
        }
    }

    /// A person who moves an original back to raw leaves its report. In a bucket, a look at every key's report would
    /// cost a request, but such an upload still has our metadata.
    fn may_be_moved_back(&self) -> bool {
        self.pipeline.stores.error.is_file_system() || is_recorded(&self.source.object)
    }

    /// After a good upload or replay.
    pub async fn clear_error(&mut self) -> Result<()> {
        let (pipeline, error, key) = (self.pipeline, &self.pipeline.stores.error, &self.provenance.key);
        let name = match self.origin {
            Origin::Error => self.source.object.key.clone(),
            _ => pipeline.error_name(key).await?,
        };
        for _ in 0..TRIES {
            let original = error.head(&name).await?;
            let is_worth_a_look = original.is_some() || self.may_be_moved_back();
            let report = if is_worth_a_look { error.head(&report_name(&name)).await? } else { None };
            if original.is_none() && report.is_none() {
                return Ok(());
            }
            self.ask_for_recheck().await?;
            self.written.sync(pipeline).await?;
            self.confirm().await?;
            // A replayed original now lives on in silver. Any other is displaced.
            let is_displaced = self.origin == Origin::Raw;
            if Box::pin(pipeline.remove_error(original.as_ref(), report.as_ref(), is_displaced)).await? {
                return Ok(());
            }
        }
        Err(Error::Contended { place: error.location().describe(&name) })
    }
}

impl Pipeline {
    /// False if either file changed since it was seen. The original goes last, as it is the one that is looked for.
    pub(super) async fn remove_error(
        &self,
        original: Option<&Object>,
        report: Option<&Object>,
        keep: bool,
    ) -> Result<bool> {
        let error = &self.stores.error;
        let removal = async {
            if let Some(original) = original.filter(|_| keep) {
                self.keep("error", error, original).await?;
            }
            for object in report.into_iter().chain(original) {
                error.delete(&object.key, Some(&object.version)).await?;
            }
            Ok(())
        };
        Ok(unless_conflict(removal.await)?.is_some())
    }

    pub(super) async fn read_report(&self, name: &str) -> Result<Option<(Object, Rejection)>> {
        let Some((object, bytes)) = self.stores.error.get(name).await? else { return Ok(None) };
        let stored_as = name.strip_suffix(REPORT_SUFFIX).unwrap_or(name).to_owned();
        Ok(Some((object, Rejection { stored_as, ..decode(&*self.stores.error, name, &bytes)? })))
    }

    /// The reports whose key, or whose CSV's key, starts with `prefix`.
    pub fn rejections(&self, prefix: &str) -> BoxStream<'static, Result<Rejection>> {
        let (pipeline, prefix) = (self.clone(), prefix.to_owned());
        let names = super::names::list_with(&self.stores.error, &prefix, &[LOAD_REPORTS, ODD])
            .try_filter(|object| std::future::ready(object.key.ends_with(REPORT_SUFFIX)));
        let reports = names.map(move |object| {
            let pipeline = pipeline.clone();
            async move { pipeline.read_report(&object?.key).await }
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
    pub async fn rejection(&self, key: &str) -> Result<Option<Rejection>> {
        let found = match self.read_report(&report_name(&self.error_name(key).await?)).await? {
            None => self.read_report(&self.load_report_name(key)).await?,
            found => found,
        };
        Ok(found.map(|(_, rejection)| rejection))
    }

    pub async fn original(&self, rejection: &Rejection) -> Result<Option<Input>> {
        let object = self.stores.error.head(&rejection.stored_as).await?;
        Ok(object.map(|object| Input::streamed(&self.stores.error, object)))
    }

    /// The CSV stays where it is, so there is only a report.
    pub async fn report_load_failure(&self, csv_key: &str, provenance: &Provenance, report: Report) -> Result<()> {
        let rejection = Rejection { csv: Some(csv_key.to_owned()), ..Rejection::new(provenance, report) };
        let (error, name) = (&self.stores.error, self.load_report_name(csv_key));
        error.put(&name, encode(&rejection)?, Metadata::new(), Condition::Any).await?;
        Ok(error.sync(&[name]).await?)
    }

    pub async fn clear_load_failure(&self, csv_key: &str) -> Result<()> {
        let (error, name) = (&self.stores.error, self.load_report_name(csv_key));
        // In a versioned bucket, deleting a key that is absent would leave a delete marker.
        if error.head(&name).await?.is_some() {
            error.delete(&name, None).await?;
        }
        Ok(())
    }
}
