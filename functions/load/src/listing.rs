//! Finds a family's sources by listing their folders, without a request for each file.

use std::collections::HashMap;

use futures::TryStreamExt;
use pipeline::store::{Object, Store};

use crate::fault::Fault;
use crate::source::{PREFETCH_BYTES, listing_digest};
use crate::target::Target;

/// A batch's small files are held in memory together.
const BATCH_MEMORY_BYTES: u64 = 16 << 20;

/// Beyond this, one transaction saves nothing more, and a bad file makes more work to do again.
const BATCH_BYTES: u64 = 64 << 20;
const BATCH_FILES: usize = 5000;

/// A key that may be a source's.
#[derive(Clone)]
pub struct Listed {
    pub key: String,
    /// See [`listing_digest`]. It is empty if no listing showed all of the source's CSVs.
    pub digest: String,
    bytes: u64,
    memory_bytes: u64,
}

impl Listed {
    /// For a key from an event, whose CSVs may be of any size.
    pub fn unseen(key: String, family: &[Target<'_>]) -> Self {
        let most = PREFETCH_BYTES * family.len() as u64;
        Self { key, digest: String::new(), bytes: most, memory_bytes: most }
    }
}

pub async fn list(store: &dyn Store, family: &[Target<'_>]) -> Result<Vec<Listed>, Fault> {
    let mut prefixes: Vec<String> = family.iter().flat_map(Target::prefixes).collect();
    prefixes.sort();
    prefixes.dedup_by(|later, earlier| later.starts_with(earlier.as_str()));
    let root = family[0];
    let other_tables = root.folders_of_other_tables();
    let mut objects: HashMap<String, Object> = HashMap::new();
    for prefix in prefixes {
        let is_below = |member: &&Target| member.prefixes().iter().any(|own| own.starts_with(&prefix));
        let members: Vec<_> = family.iter().filter(is_below).collect();
        let mut listing = store.list(&prefix);
        while let Some(object) = listing.try_next().await.map_err(Fault::storage)? {
            let is_anothers = object.key.split_once('/').is_some_and(|(folder, _)| other_tables.contains(folder));
            if !is_anothers && members.iter().any(|member| member.may_own(&object.key)) {
                objects.insert(object.key.clone(), object);
            }
        }
    }
    let listed = |key: &String| {
        let members = family.iter().map(|member| objects.get(&root.key_for(*member, key)?));
        let Some(members) = members.collect::<Option<Vec<_>>>() else { return Listed::unseen(key.clone(), family) };
        let sizes = members.iter().map(|object| object.size);
        Listed {
            key: key.clone(),
            bytes: sizes.clone().sum(),
            memory_bytes: sizes.filter(|&size| size <= PREFETCH_BYTES).sum(),
            digest: listing_digest(members),
        }
    };
    let mut sources: Vec<_> = objects.keys().filter(|key| root.may_own(key)).map(listed).collect();
    sources.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    Ok(sources)
}

/// Divides sources among transactions.
pub fn batches(sources: impl IntoIterator<Item = Listed>) -> Vec<Vec<String>> {
    let mut batches: Vec<Vec<String>> = Vec::new();
    let (mut bytes, mut memory_bytes) = (0, 0);
    for source in sources {
        bytes += source.bytes;
        memory_bytes += source.memory_bytes;
        match batches.last_mut() {
            Some(batch) if batch.len() < BATCH_FILES && bytes <= BATCH_BYTES && memory_bytes <= BATCH_MEMORY_BYTES => {
                batch.push(source.key);
            }
            _ => {
                (bytes, memory_bytes) = (source.bytes, source.memory_bytes);
                batches.push(vec![source.key]);
            }
        }
    }
    batches
}
