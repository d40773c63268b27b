//! All receipts in one file, by the input that each came from.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Receipt, TRIES};
use crate::blocking::unblock;
use crate::document::{self, Document};
use crate::error::{Error, Result};
use crate::memory_budget::IN_MEMORY;
use crate::names::RECEIPT_INDEX;
use crate::store::{Condition, Location, Object, Stores};

/// The folder or prefix that files were taken from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InputLocation {
    /// An absolute path, or a URL.
    pub place: String,
    /// The way there from `state`, by which it is still recognised after a whole project has moved.
    relative: Option<String>,
}

impl InputLocation {
    pub fn of(stores: &Stores) -> Self {
        let Some(input) = folder_path(stores.raw.location()) else {
            return Self { place: stores.raw.location().to_string(), relative: None };
        };
        let relative = folder_path(stores.state.location()).map(|state| way_between(&state, &input));
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        Self { place: text(input), relative: relative.map(text) }
    }

    pub fn location(&self) -> Option<Location> {
        Location::parse(&self.place).ok()
    }

    fn is_same(&self, other: &Self) -> bool {
        self.place == other.place || (self.relative.is_some() && self.relative == other.relative)
    }
}

/// With symbolic links followed, as far as the folder exists.
fn folder_path(location: &Location) -> Option<PathBuf> {
    Location::Folder("/".into()).prefix_of(location).map(|path| Path::new("/").join(path).components().collect())
}

fn way_between(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect()
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    format: u32,
    inputs: Vec<StoredInput<R>>,
}

#[derive(Serialize, Deserialize)]
struct StoredInput<R> {
    location: InputLocation,
    files: Vec<R>,
}

impl Document for Stored<Receipt> {}

#[derive(Default)]
pub struct Index {
    /// The input that is being worked on. Its receipts share this very value.
    pub input: Arc<InputLocation>,
    /// By their keys.
    pub receipts: HashMap<String, Receipt>,
    stored: Option<Object>,
}

impl Index {
    pub async fn read(stores: &Stores) -> Result<Self> {
        let mut index = Self { input: Arc::new(InputLocation::of(stores)), ..Self::default() };
        let inputs = match document::read::<Stored<Receipt>>(&*stores.state, RECEIPT_INDEX).await {
            Ok(None) => Vec::new(),
            Ok(Some((object, stored))) => {
                index.stored = Some(object);
                stored.inputs
            }
            Err(error @ Error::Damaged { .. }) => {
                tracing::warn!(%error, "every file will be looked at again");
                index.stored = stores.state.head(RECEIPT_INDEX).await?;
                Vec::new()
            }
            Err(error) => return Err(error),
        };
        for StoredInput { location, files } in inputs {
            let input = if location.is_same(&index.input) { Arc::clone(&index.input) } else { Arc::new(location) };
            let keyed = |receipt: Receipt| (receipt.key.clone(), Receipt { input: Arc::clone(&input), ..receipt });
            index.receipts.extend(files.into_iter().map(keyed));
        }
        Ok(index)
    }

    /// The same receipts, for work on the raw of `stores`.
    pub fn seen_from(mut self, stores: &Stores) -> Self {
        self.input = Arc::new(InputLocation::of(stores));
        for receipt in self.receipts.values_mut().filter(|receipt| receipt.input.is_same(&self.input)) {
            receipt.input = Arc::clone(&self.input);
        }
        self
    }

    pub fn is_of_this_input(&self, receipt: &Receipt) -> bool {
        Arc::ptr_eq(&receipt.input, &self.input)
    }

    /// Stores the index with `added`, which are of this input, and without `removed`. What another run has stored in
    /// the meantime is kept.
    pub async fn write(&self, stores: &Stores, added: &[Receipt], removed: &[String]) -> Result<()> {
        let mut newer = None;
        for _ in 0..TRIES {
            let index = newer.as_ref().unwrap_or(self);
            let (text, mut upload) =
                (index.to_json(added, removed)?, stores.state.upload(RECEIPT_INDEX, <_>::default())?);
            let is_small = text.len() as u64 <= IN_MEMORY;
            let write = move || upload.write_all(&text).map(|()| upload);
            // A large write to a bucket blocks.
            let mut upload = if is_small { write() } else { unblock(write).await }?;
            match upload.commit(Condition::unchanged(index.stored.as_ref())).await {
                Err(error) if error.is_conflict() => newer = Some(Self::read(stores).await?),
                written => return Ok(written.map(drop)?),
            }
        }
        Err(Error::Contended { place: stores.state.location().describe(RECEIPT_INDEX) })
    }

    fn to_json(&self, added: &[Receipt], removed: &[String]) -> std::io::Result<Vec<u8>> {
        let mut all: BTreeMap<&String, _> = self.receipts.iter().map(|(key, old)| (key, (&old.input, old))).collect();
        for key in removed {
            all.remove(key);
        }
        all.extend(added.iter().map(|new| (&new.key, (&self.input, new))));
        let mut by_input: BTreeMap<&InputLocation, Vec<&Receipt>> = BTreeMap::new();
        all.into_values().for_each(|(input, receipt)| by_input.entry(input).or_default().push(receipt));
        let inputs = by_input.into_iter().map(|(input, files)| StoredInput { location: input.clone(), files });
        Ok(serde_json::to_vec(&Stored { format: <Stored<Receipt>>::FORMAT, inputs: inputs.collect() })?)
    }
}
