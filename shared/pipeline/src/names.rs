//! The keys under which a raw key's outputs are stored. No two raw keys share one.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use crate::store::{self, Object, Store, Stores, is_plain_key};

pub const REPORT_SUFFIX: &str = ".error.json";
pub const LOAD_REPORTS: &str = "_load/";
pub const RECEIPT_INDEX: &str = "receipts/index.json";
pub const ODD: &str = "_odd/";
/// Follows a name that an archive has more than once, before its number. The empty segment makes the key odd.
pub const REPEAT_MARK: &str = "//repeat-";

/// Where a key goes that cannot be used as it is.
pub fn odd_name(key: &str) -> String {
    [ODD, &hash(key)].concat()
}

pub fn is_odd_name(stored_key: &str) -> bool {
    stored_key.starts_with(ODD)
}

/// The note in `state` that holds the true key of an odd name in silver.
pub fn true_key_note(odd_name: &str) -> String {
    format!("odd/{}.json", odd_name.trim_start_matches(ODD))
}

pub fn hash(key: &str) -> String {
    hex::encode(&Sha256::digest(key)[..16])
}

/// Whether the key is a safe path, and could not be taken for a name that silversmith makes up.
pub fn is_ordinary(key: &str) -> bool {
    is_plain_key(key)
        && !matches!(key.split('/').next(), Some("_odd" | "_load"))
        && !key.split('/').any(|segment| segment.ends_with(REPORT_SUFFIX))
}

pub fn report_name(original: &str) -> String {
    [original, REPORT_SUFFIX].concat()
}

/// Lists `prefix` and, once each, the `folders` whose names say nothing about their keys.
pub fn list_with(
    store: &Arc<dyn Store>,
    prefix: &str,
    folders: &'static [&str],
) -> BoxStream<'static, store::Result<Object>> {
    if prefix.is_empty() {
        return store.list("");
    }
    let is_outside = move |object: &Object| !folders.iter().any(|folder| object.key.starts_with(folder));
    let usual =
        store.list(prefix).filter(move |listed| std::future::ready(listed.as_ref().ok().is_none_or(is_outside)));
    let others: Vec<_> = folders.iter().map(|folder| store.list(folder)).collect();
    usual.chain(stream::iter(others).flatten()).boxed()
}

/// `usual` if the key is ordinary and the store takes that name. Otherwise `odd` makes one from the key's odd name.
fn usual_or_odd(store: &dyn Store, key: &str, usual: String, odd: impl Fn(String) -> String) -> String {
    if is_ordinary(key) && store.accepts(&usual) && !has_odd_name(store, key, &odd) {
        usual
    } else {
        odd(odd_name(key))
    }
}

/// In a folder, a file `a` may have forced `a/b` to take its odd name, and be gone since. The key keeps that name, or
/// it would have two outputs. A folder refuses a key that is a folder, or that lies below a file.
fn has_odd_name(store: &dyn Store, key: &str, odd: impl Fn(String) -> String) -> bool {
    let has_odd_folder = || odd(ODD.to_owned()).rsplit_once('/').is_some_and(|(folder, _)| !store.accepts(folder));
    store.capabilities().keys_are_paths && has_odd_folder() && !store.accepts(&(odd(odd_name(key)) + "/x"))
}

/// Names depend on the stores, since each refuses other keys.
#[derive(Clone, Copy)]
pub struct Names<'a>(pub &'a Stores);

impl Names<'_> {
    pub fn silver(self, key: &str) -> String {
        usual_or_odd(&*self.0.silver, key, key.to_owned(), |odd| odd)
    }

    /// The name of a rejected original, to which its report's name adds a suffix.
    pub async fn error(self, key: &str) -> store::Result<String> {
        let (error, odd) = (&self.0.error, odd_name(key));
        // A file `a` may have forced `a/b` to take its odd name, and have left error since.
        let was_odd = error.capabilities().keys_are_paths && error.head(&odd).await?.is_some();
        let fits = is_ordinary(key) && error.accepts(key) && error.accepts(&report_name(key));
        Ok(if fits && !was_odd { key.to_owned() } else { odd })
    }

    pub fn load_report(self, csv_key: &str) -> String {
        let name = |key: &str| [LOAD_REPORTS, key, REPORT_SUFFIX].concat();
        usual_or_odd(&*self.0.error, csv_key, name(csv_key), |odd| name(&odd))
    }

    /// Where a displaced object of `area` is kept. Keeping it twice gives one copy.
    pub fn replaced(self, area: &str, object: &Object) -> String {
        self.copy(&format!("replaced/{area}"), &object.key, object.modified, &object.version.0)
    }

    /// Where the bytes of an upload are kept if its silver file differs from them.
    pub fn original(self, key: &str, uploaded: Timestamp, source_version: &str) -> String {
        self.copy("originals", key, uploaded, source_version)
    }

    fn copy(self, folder: &str, key: &str, time: Timestamp, version: &str) -> String {
        let (time, version) = (time.strftime("%Y%m%dT%H%M%SZ"), xxh3_64(version.as_bytes()));
        let name = |key: &str| format!("{folder}/{key}/{time}-{version:016x}");
        let usual = name(key);
        if is_plain_key(key) && self.0.state.accepts(&usual) { usual } else { name(&odd_name(key)) }
    }
}
