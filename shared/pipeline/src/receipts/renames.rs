//! Recognises a file that was taken before under another key, so that its rows are not there twice.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use engine::lock;

use super::{Index, Receipt};
use crate::config::{Config, Route};
use crate::context::Pipeline;
use crate::store::{Location, Object};

#[derive(Default)]
pub struct Renames {
    /// Files that were taken through a folder above or below this input: their old keys, by their keys in this one.
    same_path: HashMap<String, String>,
    sizes: OnceLock<HashSet<u64>>,
    /// The size of the largest file that was modified in each second.
    sizes_by_time: OnceLock<HashMap<i64, u64>>,
    /// The keys that may have been renamed, by their content. Each is taken out when it is tried.
    candidates: OnceLock<Mutex<HashMap<u128, Vec<Candidate>>>>,
}

struct Candidate {
    key: String,
    captured: Vec<String>,
}

impl Renames {
    pub fn new(index: &Index) -> Self {
        let mut same_path = HashMap::new();
        let mut prefixes = HashMap::new();
        for receipt in index.receipts.values().filter(|receipt| !index.is_of_this_input(receipt)) {
            let nesting = prefixes.entry(&receipt.input.place).or_insert_with(|| {
                let (ours, theirs) = index.input.location().zip(receipt.input.location())?;
                Some((ours.prefix_of(&theirs), theirs.prefix_of(&ours)))
            });
            let key = match nesting {
                Some((Some(below), _)) => Some(format!("{below}{}", receipt.key)),
                Some((_, Some(above))) => receipt.key.strip_prefix(&*above).map(str::to_owned),
                _ => None,
            };
            same_path.extend(key.filter(|key| *key != receipt.key).map(|key| (key, receipt.key.clone())));
        }
        Self { same_path, ..Self::default() }
    }

    /// The key that the file at this very path had in another input.
    pub fn old_key_of(&self, key: &str) -> Option<&String> {
        self.same_path.get(key)
    }

    /// Whether a file of this size could have been taken before, which makes its digest worth computing at once.
    pub fn has_size(&self, index: &Index, size: u64) -> bool {
        self.sizes.get_or_init(|| index.receipts.values().map(|receipt| receipt.size).collect()).contains(&size)
    }

    /// The size of the largest earlier file that `object` may be the compressed form of: one with its name less the
    /// ending, or with its modification time, which compressors keep.
    pub fn size_before_compression(&self, index: &Index, object: &Object) -> Option<u64> {
        let name = [".gz", ".zst", ".bz2", ".xz"].iter().find_map(|ending| object.key.strip_suffix(ending))?;
        let by_time = self.sizes_by_time.get_or_init(|| {
            let mut sizes = HashMap::new();
            for receipt in index.receipts.values() {
                let size = sizes.entry(receipt.uploaded.as_second()).or_default();
                *size = receipt.size.max(*size);
            }
            sizes
        });
        index.receipts.get(name).map(|receipt| receipt.size).max(by_time.get(&object.modified.as_second()).copied())
    }

    /// The receipt of a file that had these bytes and is no longer where it was.
    ///
    /// A name may be data: equal bytes for another `{date}` are other rows. So the file must also have kept either its
    /// modification time, as in a real rename, or what `match` captures.
    pub async fn find<'a>(
        &self,
        pipeline: &Pipeline,
        index: &'a Index,
        object: &Object,
        digest: u128,
    ) -> Option<&'a Receipt> {
        let candidates = self.candidates.get_or_init(|| {
            let mut by_digest: HashMap<u128, Vec<Candidate>> = HashMap::new();
            for Receipt { key, digest, .. } in index.receipts.values() {
                let candidate = Candidate { key: key.clone(), captured: captured(&pipeline.config, key) };
                by_digest.entry(*digest).or_default().push(candidate);
            }
            Mutex::new(by_digest)
        });
        let ours = captured(&pipeline.config, &object.key);
        loop {
            let receipt = {
                let mut candidates = lock(candidates);
                let equal = candidates.get_mut(&digest)?;
                let same_time = equal.iter().position(|other| index.receipts[&other.key].uploaded == object.modified);
                let found = same_time.or_else(|| equal.iter().position(|other| other.captured == ours))?;
                &index.receipts[&equal.swap_remove(found).key]
            };
            if has_left(pipeline, index, receipt, object).await {
                return Some(receipt);
            }
        }
    }
}

fn captured(config: &Config, key: &str) -> Vec<String> {
    match config.route(key) {
        Route::Dataset(dataset, _) => dataset.pattern.captured_texts(key),
        Route::Ignored | Route::Unmatched => Vec::new(),
    }
}

/// Whether the receipt's file is gone, or has moved to `object` and left its name to another, as rotated logs do.
async fn has_left(pipeline: &Pipeline, index: &Index, receipt: &Receipt, object: &Object) -> bool {
    let store = match index.is_of_this_input(receipt) {
        true => Some(pipeline.stores.raw.clone()),
        false if lies_in_an_archive(receipt) => None,
        // Another bucket is never contacted.
        false => (receipt.input.location().filter(|input| matches!(input, Location::Folder(_))))
            .and_then(|folder| pipeline.platform.open(&folder).ok()),
    };
    let Some(store) = store else { return false };
    store.head(&receipt.key).await.is_ok_and(|present| {
        present.is_none_or(|present| receipt.uploaded == object.modified && present.modified != object.modified)
    })
}

/// Whether the receipt is for a member of an archive that is still there. Another input's archives are never opened.
fn lies_in_an_archive(receipt: &Receipt) -> bool {
    Path::new(&receipt.input.place).join(&receipt.key).ancestors().skip(1).any(Path::is_file)
}
