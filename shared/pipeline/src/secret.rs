//! Where a secret is kept. The configuration holds only the reference, so it is safe to print and to commit.

use std::fmt;

pub use secrecy::{ExposeSecret, SecretString};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

/// `{ env = "NAME" }`, `{ secret = "ID" }`, or `{ secret = "ID", key = "password" }`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SecretRef {
    Env(String),
    /// With a `key`, the secret is a JSON object, as the Secrets Manager console makes them.
    Stored {
        id: String,
        key: Option<String>,
    },
}

/// Names the reference and the cause, never the value.
#[derive(Debug, thiserror::Error)]
#[error("{reference} {cause}")]
pub struct SecretError {
    pub(crate) reference: SecretRef,
    pub(crate) cause: String,
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "the environment variable {name}"),
            Self::Stored { id, .. } => write!(f, "the secret {id}"),
        }
    }
}

/// Whether `value` is an Azure Key Vault reference. An app gets that text in place of a secret that it could not read.
pub fn is_unresolved_reference(value: &str) -> bool {
    value.starts_with("@Microsoft.KeyVault(")
}

/// Plain text, or a reference to a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MaybeSecret {
    Plain(String),
    Secret(SecretRef),
}

const FORMS: &str = r#"{ env = "NAME" } or { secret = "a Secrets Manager id" }"#;

impl<'de> Deserialize<'de> for MaybeSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => Ok(Self::Plain(text)),
            toml::Value::Datetime(time) => Ok(Self::Plain(time.to_string())),
            toml::Value::Float(_) => Err(D::Error::custom("put a decimal in quotes, so that it is sent as written")),
            toml::Value::Array(_) => Err(D::Error::custom("expected one value: repeat a parameter in `url` instead")),
            toml::Value::Table(table) => reference(table).map(Self::Secret),
            number_or_flag => Ok(Self::Plain(number_or_flag.to_string())),
        }
    }
}

impl<'de> Deserialize<'de> for SecretRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Table(table) => reference(table),
            // serde's own message would quote the value.
            _ => Err(D::Error::custom(format!("a secret is not written here: use {FORMS}"))),
        }
    }
}

fn reference<E: serde::de::Error>(table: toml::Table) -> Result<SecretRef, E> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Keys {
        env: Option<String>,
        secret: Option<String>,
        key: Option<String>,
    }
    match table.try_into() {
        Ok(Keys { env: Some(name), secret: None, key: None }) => Ok(SecretRef::Env(name)),
        Ok(Keys { env: None, secret: Some(id), key }) => Ok(SecretRef::Stored { id, key }),
        Ok(_) => Err(E::custom(format!("expected {FORMS}"))),
        Err(error) => Err(E::custom(format!("{}: use {FORMS}", error.message()))),
    }
}
