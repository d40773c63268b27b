//! What a cloud provides: stores, secrets, a place for metrics, and a queue in front of `ingest`.
//!
//! The default platform has none of these. It works on folders and reads secrets from the environment.

use std::env::VarError;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::metrics::Metrics;
use crate::secret::{SecretError, SecretRef, SecretString, is_unresolved_reference};
use crate::store::{self, BoxError, Folder, Location, Object, Store, Stores};

/// What a program says when it meets a cloud or a database whose cargo feature it lacks.
pub fn built_without(name: &str, feature: &str) -> String {
    format!("this program was built without {name}; use one that has the cargo feature `{feature}`")
}

/// Opens the locations of one cloud.
pub trait Connector: Send + Sync {
    /// `None` for a location of another kind. Nothing is contacted or created yet.
    fn open(&self, location: &Location) -> Option<Arc<dyn Store>>;
}

/// Holds the secrets that a configuration names with `{ secret = "ID" }`.
#[async_trait]
pub trait SecretStore: Send + Sync {
    /// An error completes the sentence "the secret ID …", and never quotes the value.
    async fn read(&self, id: &str) -> Result<String, String>;
}

pub trait MetricsSink: Send + Sync {
    fn record(&self, metrics: &Metrics);
}

/// Takes the uploads that a sweep finds, for many `ingest` invocations to work on at once.
#[async_trait]
pub trait IngestQueue: Send + Sync {
    /// Whether so many uploads already wait that a sweep would only announce them again.
    async fn has_backlog(&self) -> Result<bool, BoxError>;

    /// Gets up to ten objects a call.
    async fn send(&self, objects: &[Object]) -> Result<(), BoxError>;
}

#[derive(Clone, Default)]
pub struct Platform {
    pub connectors: Vec<Arc<dyn Connector>>,
    pub secrets: Option<Arc<dyn SecretStore>>,
    pub metrics: Option<Arc<dyn MetricsSink>>,
}

impl Platform {
    /// This platform, which can also open the locations of one more cloud.
    pub fn with(mut self, connector: Arc<dyn Connector>) -> Self {
        self.connectors.push(connector);
        self
    }

    /// Nothing is contacted or created yet.
    pub fn open(&self, location: &Location) -> store::Result<Arc<dyn Store>> {
        if let Location::Folder(path) = location {
            return Ok(Arc::new(Folder::new(path)));
        }
        self.connectors.iter().find_map(|connector| connector.open(location)).ok_or_else(|| {
            let why = match location {
                Location::Azure { .. } => built_without("Azure", "azure"),
                _ => built_without("AWS", "aws"),
            };
            store::Error::Unusable { place: location.to_string(), why }
        })
    }

    /// In the order of [`Stores::NAMES`].
    pub fn open_stores(&self, locations: [Location; 5]) -> store::Result<Stores> {
        let [raw, silver, error, csv, state] = locations.map(|location| self.open(&location));
        Ok([raw?, silver?, error?, csv?, state?].into())
    }

    /// Reads the secret afresh, so that a rotated one takes effect. A final line break is not part of it.
    pub async fn secret(&self, reference: &SecretRef) -> Result<SecretString, SecretError> {
        let error = |cause: String| SecretError { reference: reference.clone(), cause };
        let text = match reference {
            SecretRef::Env(name) => std::env::var(name).map_err(|cause| match cause {
                VarError::NotPresent => error("is not set".into()),
                VarError::NotUnicode(_) => error("is not UTF-8".into()),
            })?,
            SecretRef::Stored { id, key } => self.stored_secret(id, key.as_deref()).await.map_err(error)?,
        };
        match text.trim_end_matches(['\r', '\n']) {
            "" => Err(error("is empty".into())),
            text if is_unresolved_reference(text) => Err(error(
                "is a Key Vault reference that Azure has not resolved: check that the secret exists, and restart the app"
                    .into(),
            )),
            text => Ok(text.into()),
        }
    }

    async fn stored_secret(&self, id: &str, key: Option<&str>) -> Result<String, String> {
        let secrets = self
            .secrets
            .as_ref()
            .ok_or("needs AWS Secrets Manager, which this program was built without; use { env = \"NAME\" }")?;
        let text = secrets.read(id).await?;
        let Some(key) = key else { return Ok(text) };
        let object: serde_json::Value = serde_json::from_str(&text).map_err(|_| "is not JSON, so it has no keys")?;
        object[key].as_str().map(str::to_owned).ok_or_else(|| format!("has no text under the key {key:?}"))
    }

    pub fn emit(&self, metrics: Metrics) {
        if let Some(sink) = &self.metrics {
            let rejected = metrics.rejections.values().sum();
            sink.record(&metrics.count("Rejections", rejected));
        }
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Platform").finish_non_exhaustive()
    }
}
