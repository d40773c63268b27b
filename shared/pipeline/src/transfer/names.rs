//! The keys under which a raw key's outputs are stored. No two raw keys share one.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_64;

use super::{Pipeline, Result};
use crate::store::{self, Object, Store, is_plain_key};

pub const REPORT_SUFFIX: &str = ".error.json";
pub const LOAD_REPORTS: &str = "_load/";
pub const ODD: &str = "_odd/";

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
fn is_ordinary(key: &str) -> bool {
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

/// In a folder, `a` can be in the way of `a/b`. Looking costs more than trying again in that rare case.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Naming {
    #[default]
    Careful,
    Hopeful,
}

/// `usual` if the store takes it, and `odd` otherwise.
fn either(store: &dyn Store, naming: Naming, key: &str, usual: String, odd: impl FnOnce(String) -> String) -> String {
    let fits = if naming == Naming::Hopeful { store.is_legal(&usual) } else { store.accepts(&usual) };
    if is_ordinary(key) && fits { usual } else { odd(odd_name(key)) }
}

impl Pipeline {
    pub(super) fn silver_name(&self, key: &str, naming: Naming) -> String {
        either(&*self.stores.silver, naming, key, key.to_owned(), |odd| odd)
    }

    pub(super) fn csv_name(&self, table: &str, key: &str, naming: Naming) -> String {
        let name = |key: &str| [table, "/", key, ".csv"].concat();
        either(&*self.stores.csv, naming, key, name(key), |odd| name(&odd))
    }

    /// The original's name, to which the report's adds a suffix.
    pub(super) async fn error_name(&self, key: &str) -> Result<String> {
        let error = &self.stores.error;
        let odd = odd_name(key);
        // In a folder, the file that once stood in this key's way may since have left error.
        let was_odd = error.is_file_system() && error.head(&odd).await?.is_some();
        let fits = is_ordinary(key) && error.accepts(key) && error.accepts(&report_name(key));
        Ok(if fits && !was_odd { key.to_owned() } else { odd })
    }

    /// A short cut for folders, where [`Pipeline::error_name`] takes several looks of its own.
    pub(super) async fn is_plainly_without_error(&self, key: &str) -> bool {
        let error = &self.stores.error;
        if !error.is_file_system() || !is_ordinary(key) || !error.is_legal(&report_name(key)) {
            return false;
        }
        for name in [key, &report_name(key), &odd_name(key)] {
            if !matches!(error.head(name).await, Ok(None)) {
                return false;
            }
        }
        true
    }

    pub(super) fn load_report_name(&self, csv_key: &str) -> String {
        let name = |key: &str| [LOAD_REPORTS, key, REPORT_SUFFIX].concat();
        either(&*self.stores.error, Naming::Careful, csv_key, name(csv_key), |odd| name(&odd))
    }

    /// Where a displaced object of `area` is kept. Keeping it twice gives one copy.
    pub(super) fn replaced_name(&self, area: &str, object: &Object) -> String {
        let time = object.modified.strftime("%Y%m%dT%H%M%SZ");
        let version = xxh3_64(object.version.0.as_bytes());
        let name = |key: &str| format!("replaced/{area}/{key}/{time}-{version:016x}");
        let usual = name(&object.key);
        if is_plain_key(&object.key) && self.stores.state.accepts(&usual) {
            usual
        } else {
            name(&odd_name(&object.key))
        }
    }
}
