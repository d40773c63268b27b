//! Stored JSON documents. Each starts with the number of its format, so that no older program misreads a newer one.

pub mod pulls;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::store::{Condition, Metadata, Object, Store, Version};

/// A struct that is stored as a JSON object. [`write`] adds the member `format`, and [`read`] checks it.
pub trait Document: Serialize + DeserializeOwned + Sync {
    /// The format that is written. The type must also read every earlier one.
    const FORMAT: u32 = 1;
}

/// Fails with [`Error::Format`] if a newer program wrote it, and with [`Error::Damaged`] if it cannot be parsed.
pub async fn read<T: Document>(store: &dyn Store, key: &str) -> Result<Option<(Object, T)>> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let Some((object, bytes)) = store.get(key).await? else { return Ok(None) };
    let place = || store.location().describe(key);
    // serde's own message could quote a record.
    let damaged = |error: serde_json::Error| Error::Damaged {
        place: place(),
        why: format!("unexpected content at line {}, column {}", error.line(), error.column()),
    };
    let Header { format } = serde_json::from_slice(&bytes).map_err(damaged)?;
    if !(1..=T::FORMAT).contains(&format) {
        return Err(Error::Format { place: place(), found: format.to_string() });
    }
    Ok(Some((object, serde_json::from_slice(&bytes).map_err(damaged)?)))
}

/// The caller syncs the key if the document must survive a power cut.
pub async fn write<T: Document>(store: &dyn Store, key: &str, document: &T, condition: Condition) -> Result<Version> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: u32,
        #[serde(flatten)]
        document: &'a T,
    }
    let bytes = to_json(&Versioned { format: T::FORMAT, document })?;
    Ok(store.put(key, bytes, Metadata::new(), condition).await?)
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<Bytes> {
    let mut text = serde_json::to_vec_pretty(value).map_err(std::io::Error::from)?;
    text.push(b'\n');
    Ok(text.into())
}
