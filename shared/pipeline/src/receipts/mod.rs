//! What is remembered of files that stay where they are, so that each is taken once.
//!
//! Emptying raw needs no memory. But `run` leaves its input alone, and so does a sweep under `keep_raw`, and each file
//! that they take gets a [`Receipt`]. All receipts are in one [`Index`], so that a run with nothing to do only lists.
//! Under `keep_raw` many workers write at once: each also stores its receipt alone, where it would otherwise have
//! deleted the upload, and the index is only a cache of those.
//!
//! A receipt that is lost or out of date costs time and nothing else, since taking a file again changes no output.

mod index;
mod outputs;
mod renames;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::config::Config;
use crate::document::{self, Document};
use crate::error::{Error, Result};
use crate::names::hash;
use crate::outcome::Status;
use crate::provenance::Provenance;
use crate::store::{Condition, Object, Stores};
pub use index::{Index, InputLocation};
pub use outputs::OutputListing;
pub use renames::Renames;

/// Each further try of a write means that another worker got in between.
const TRIES: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The file's key in its input.
    pub key: String,
    /// The key of its outputs, if that is another, as under `reused_key = "add"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_as: Option<String>,
    /// The index stores it once for all the files of an input.
    #[serde(skip)]
    pub input: Arc<InputLocation>,
    /// See [`listing_hash`].
    pub listing: u64,
    pub size: u64,
    /// A hash of the file's content.
    pub digest: u128,
    /// [`Config::rules`] at the time.
    pub rules: u64,
    /// What those rules made of these bytes. A replay may have got further since.
    pub status: Status,
    /// The size of its silver file and its tables together.
    pub output_bytes: u64,
    pub source_version: String,
    pub uploaded: Timestamp,
    pub first_seen: Option<Timestamp>,
}

impl Document for Receipt {}

impl Receipt {
    pub fn output_key(&self) -> &str {
        self.added_as.as_ref().unwrap_or(&self.key)
    }

    /// The upload's place in time, for outputs under `key`.
    pub fn provenance(&self, key: &str) -> Provenance {
        Provenance { first_seen: self.first_seen, ..Provenance::new(key, &self.source_version, self.uploaded) }
    }

    /// The receipt that is stored alone, under `keep_raw`.
    pub async fn read(stores: &Stores, key: &str) -> Result<Option<Self>> {
        match document::read(&*stores.state, &name_of(key)).await {
            // Receipts are not synced, so a power cut can leave one empty.
            Err(Error::Damaged { .. }) => Ok(None),
            found => Ok(found?.map(|(_, receipt)| receipt)),
        }
    }

    /// Stores the receipt alone. As with an output, one that is there is replaced only while `upload` is still the
    /// newest, and on condition that it is as it was seen. Otherwise a stalled worker could bring back an old one.
    pub async fn write(&self, stores: &Stores, upload: &Object) -> Result<()> {
        let (name, mut seen) = (name_of(&self.key), None);
        for _ in 0..TRIES {
            match document::write(&*stores.state, &name, self, Condition::unchanged(seen.as_ref())).await {
                Err(error) if error.is_conflict() => seen = stores.state.head(&name).await?,
                written => return written.map(drop),
            }
            if stores.raw.head(&upload.key).await?.as_ref() != Some(upload) {
                return Ok(());
            }
        }
        Err(Error::Contended { place: stores.state.location().describe(&name) })
    }
}

fn name_of(key: &str) -> String {
    format!("receipts/{}.json", hash(key))
}

/// A hash of what a listing says of a file. It includes the change time, so it also differs when other bytes have
/// the old size and date.
pub fn listing_hash(object: &Object) -> u64 {
    xxh3_64_with_seed(object.version.0.as_bytes(), object.changed.as_nanosecond() as u64)
}

/// What a batch knows of earlier ones. The default, for a single event, knows nothing.
#[derive(Default)]
pub struct EarlierWork {
    pub index: Index,
    pub outputs: Option<OutputListing>,
    pub renames: Renames,
}

impl EarlierWork {
    /// Whether `object` is the very file that got the receipt, and nothing is left to do for it.
    pub fn is_done(&self, config: &Config, receipt: &Receipt, object: &Object) -> bool {
        receipt.listing == listing_hash(object) && self.has_outputs(config, receipt)
    }

    /// Whether the receipt's outputs are all there, and were made under today's rules.
    pub fn has_outputs(&self, config: &Config, receipt: &Receipt) -> bool {
        receipt.rules == config.rules() && self.outputs.as_ref().is_none_or(|outputs| outputs.has_all(config, receipt))
    }
}
