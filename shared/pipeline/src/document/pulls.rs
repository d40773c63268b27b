//! Which files in raw make up a complete pull of an API. `extract` records it, and a snapshot `load` relies on it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::config::api::lineage;
use crate::document::{self, Document};
use crate::error::Result;
use crate::store::Store;

/// A pull that proved that it reached the end, in one run or several. A file that none lists is part of a pull that
/// is unfinished, failed or long past.
///
/// It is recorded just before its last files are committed, so that whoever sees those files finds it. After a crash
/// a listed file may never arrive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CompletePull {
    pub api: String,
    pub began: Timestamp,
    pub finished: Timestamp,
    /// The API or one of its parents has a `delta`, so the files hold only what changed.
    pub is_delta: bool,
    /// Empty if the pull had no records.
    pub files: Vec<PulledFile>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PulledFile {
    /// The key in raw.
    pub key: String,
    pub records: u64,
}

/// The last few complete pulls of an API, newest first.
pub async fn complete(config: &Config, state: &dyn Store, api: &str) -> Result<Vec<CompletePull>> {
    /// The part of `extract`'s state that others may read.
    #[derive(Serialize, Deserialize)]
    struct Listed {
        #[serde(default)]
        pulls: Vec<CompletePull>,
    }
    impl Document for Listed {}

    let root = lineage(&config.apis, api).last().map_or(api, |(root, _)| root);
    let listed = document::read::<Listed>(state, &state_key(root)).await?;
    Ok(listed.into_iter().flat_map(|(_, listed)| listed.pulls).filter(|pull| pull.api == api).collect())
}

/// Whether this API, or one of its parents, is asked only for what changed.
pub fn has_delta(config: &Config, api: &str) -> bool {
    lineage(&config.apis, api).any(|(_, api)| api.delta.is_some())
}

/// Where an API keeps its state, together with that of its children.
pub fn state_key(api: &str) -> String {
    format!("extract/{api}.json")
}

/// A key in raw for a pull's next file. The random part keeps runs apart that start in the same microsecond.
pub fn new_key(api: &str) -> String {
    format!("{api}/{}-{:08x}.jsonl", Timestamp::now().strftime("%Y%m%dT%H%M%S%6fZ"), fastrand::u32(..))
}

/// The API in whose folder of raw this key lies.
pub fn api_of<'a>(config: &'a Config, key: &str) -> Option<&'a str> {
    config.apis.get_key_value(key.split_once('/')?.0).map(|(name, _)| name.as_str())
}
