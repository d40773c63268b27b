//! What `load` needs to know of a merged CSV: which uploads its rows come from, and whether it is out of date.
//!
//! Each version of a CSV that will be loaded names, in its metadata, a list of its own in `state`. The list is written
//! before the CSV, and deleted once the CSV has been replaced.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use pipeline::document::{self, Document};
use pipeline::store::{Condition, Metadata, Object, Store, Version};
use pipeline::{Pipeline, Provenance};
use serde::{Deserialize, Serialize};

use crate::plan::{Plan, plan};
use crate::{Error, stamp};

const METADATA_NAME: &str = "merge-parts";

/// In a busy group, some file is always newer than the CSV. For this long after its merge, that does not stop a load.
const GRACE: SignedDuration = SignedDuration::from_mins(15);

/// One upload's share of a merged CSV.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The key in raw.
    pub key: String,
    /// The version of the file in silver.
    pub version: Version,
    /// Sorts as the uploads do.
    pub order: String,
    pub rows: u64,
}

#[derive(Serialize, Deserialize)]
struct List {
    parts: Vec<Part>,
}

impl Document for List {}

/// The key of one list in `state`. It does not end in `.json`, which marks the notes beside it.
pub(crate) struct ListKey(String);

impl ListKey {
    pub fn random() -> Self {
        Self(format!("merge/parts/{:032x}", fastrand::u128(..)))
    }

    pub fn of(csv: &Object) -> Option<Self> {
        let name = csv.metadata.get(METADATA_NAME)?;
        name.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| Self(format!("merge/parts/{name}")))
    }

    pub fn add_to(&self, metadata: &mut Metadata) {
        metadata.insert(METADATA_NAME.to_owned(), self.0.rsplit('/').next().unwrap_or_default().to_owned());
    }

    pub async fn write(&self, state: &dyn Store, parts: Vec<Part>) -> Result<(), Error> {
        document::write(state, &self.0, &List { parts }, Condition::Any).await?;
        Ok(state.sync(std::slice::from_ref(&self.0)).await?)
    }

    /// A list that stays behind does no harm.
    pub async fn discard(&self, state: &dyn Store) {
        state.delete(&self.0, None).await.ok();
    }
}

/// The uploads in a CSV, in the order of its rows. `None` if it is not merged, or is older than these lists.
pub async fn parts_of(pipeline: &Pipeline, csv: &Object) -> Result<Option<Vec<Part>>, Error> {
    let Some(ListKey(key)) = ListKey::of(csv) else { return Ok(None) };
    let list = document::read(&*pipeline.stores.state, &key).await?;
    list.map(|(_, List { parts })| Some(parts)).ok_or_else(|| Error::NoParts(csv.key.clone()))
}

/// The merged tables' files in silver at one moment.
pub struct SilverListing(Plan);

impl SilverListing {
    pub async fn new(pipeline: &Pipeline) -> Result<Self, Error> {
        plan(pipeline).await.map(Self)
    }

    /// Whether a merge would leave `csv` as it is, or has only just written it and would only add newer files.
    pub fn allows_loading(&self, csv: &Object, parts: Option<&[Part]>) -> bool {
        if !stamp::is_merged(csv) {
            return true;
        }
        let Some(group) = self.0.get(&csv.key) else { return parts.is_none_or(<[Part]>::is_empty) };
        if Provenance::of_csv(csv).is_ok_and(|csv| csv.source_version == group.fingerprint()) {
            return true;
        }
        let versions: HashMap<_, _> = group.members.iter().map(|member| (&member.key, &member.version)).collect();
        let is_in_silver = |part: &Part| versions.get(&part.key) == Some(&&part.version);
        stamp::has_definition_of(csv, group)
            && Timestamp::now().duration_since(csv.modified) < GRACE
            && parts.is_some_and(|parts| parts.iter().all(is_in_silver))
    }
}
