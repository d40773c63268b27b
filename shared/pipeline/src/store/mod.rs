//! Storage behind one interface: folders and memory here, and buckets in each cloud's crate.
//!
//! Every back end gives the same few guarantees, and the safe move needs no others: a write is atomic together with
//! its metadata, a write or delete can be made conditional on a version, and a read sees exactly one version.

mod error;
mod folder;
mod input;
mod location;
mod memory;

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

pub use error::{BoxError, Error, Result};
pub use folder::Folder;
pub use input::Input;
pub use location::Location;
pub use memory::Memory;

/// The longest key that S3 takes, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

/// Names that start like this are a folder's own bookkeeping, never data.
const RESERVED: &str = ".silversmith-";

/// Lower-case ASCII names with ASCII values, 2 KB in all.
pub type Metadata = BTreeMap<String, String>;

/// Tells one state of an object from another. On S3 it is the ETag, which equal bytes may share.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version(pub String);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// Relative to the store's location.
    pub key: String,
    pub size: u64,
    pub version: Version,
    pub modified: Timestamp,
    /// Empty in a listing.
    pub metadata: Metadata,
    /// A symbolic link that leads to no regular file. Its content is the text of the link.
    pub dead_link: bool,
}

/// What a write requires of the key's present state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Any,
    Absent,
    Is(Version),
}

impl Condition {
    /// Requires the key to be as it was seen.
    pub fn unchanged(seen: Option<&Object>) -> Self {
        seen.map_or(Self::Absent, |object| Self::Is(object.version.clone()))
    }

    fn holds_for(&self, present: Option<&Version>) -> bool {
        match self {
            Self::Any => true,
            Self::Absent => present.is_none(),
            Self::Is(version) => present == Some(version),
        }
    }
}

#[async_trait]
pub trait Store: Send + Sync + fmt::Debug {
    fn location(&self) -> &Location;

    /// Whether `key` can be written as it is.
    fn accepts(&self, key: &str) -> bool;

    /// [`Store::accepts`] without a look at what is stored. If something is in the way, the write will say so.
    fn is_legal(&self, key: &str) -> bool {
        self.accepts(key)
    }

    /// Whether it is known, at almost no cost, that the store holds nothing.
    fn is_vacant(&self) -> bool {
        false
    }

    /// The objects whose keys start with `prefix`, lazily. Each store has its own order, so sort where it matters.
    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>>;

    async fn head(&self, key: &str) -> Result<Option<Object>>;

    /// The object and, if it has at most `limit` bytes, its content, in one request.
    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>>;

    /// A whole object in memory.
    async fn get(&self, key: &str) -> Result<Option<(Object, Bytes)>> {
        Ok(self.fetch(key, u64::MAX).await?.map(|(object, bytes)| (object, bytes.unwrap_or_default())))
    }

    /// A blocking reader of exactly this version. It fails with a conflict rather than mix two versions.
    fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>>;

    async fn put(&self, key: &str, bytes: Bytes, metadata: Metadata, condition: Condition) -> Result<Version> {
        let mut upload = self.upload(key, metadata)?;
        upload.write_all(&bytes).map_err(|error| Error::io(self.location().describe(key), error))?;
        upload.commit(condition).await
    }

    /// Starts a streamed write, which nobody sees before it is committed.
    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>>;

    /// An uncommitted upload that holds a copy of `object`, made by the store itself where it can.
    async fn stage_copy(
        &self,
        from: &Arc<dyn Store>,
        object: &Object,
        key: &str,
        metadata: Metadata,
    ) -> Result<Box<dyn Upload>> {
        stream_copy(from, object, self.upload(key, metadata)?).await
    }

    /// With a version, it is a conflict if the object differs or is gone. Without one, an absent key is fine.
    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()>;

    /// A conditional delete that is also safe against writers other than silversmith.
    async fn take_away(&self, object: &Object) -> Result<()> {
        self.delete(&object.key, Some(&object.version)).await
    }

    /// Makes the committed content of these keys survive a power cut.
    async fn sync(&self, _keys: &[String]) -> Result<()> {
        Ok(())
    }

    /// Whether writes show before they are complete and last only once synced, as in a folder.
    fn is_file_system(&self) -> bool {
        false
    }

    /// Whether the object changed within the last second, or a program has it open for writing.
    fn is_in_flux(&self, _object: &Object) -> bool {
        false
    }

    /// Waits until the uploads that were dropped are gone from the server, for a process that may stop at once.
    async fn finish_aborts(&self) {}

    /// Removes the uncommitted uploads of processes that died.
    async fn remove_leftovers(&self) -> Result<()> {
        Ok(())
    }

    /// Finishes every [`Store::take_away`] that a crash interrupted.
    async fn settle_claims(&self) -> Result<()> {
        Ok(())
    }

    /// Tests, without changing anything, that the location can be used.
    async fn check_access(&self) -> Result<()>;
}

/// A write in progress. Dropping it leaves nothing. `write` may block, and does its own buffering.
#[async_trait]
pub trait Upload: Write + Send {
    fn size(&self) -> u64;

    /// The [`digest`] of the content. It may block.
    fn digest(&mut self) -> io::Result<u128>;

    /// Publishes the content. After a conflict it may be called again with another condition.
    async fn commit(&mut self, condition: Condition) -> Result<Version>;
}

/// A hash by which equal content is recognised.
pub fn digest(mut content: impl Read) -> io::Result<u128> {
    let mut hasher = Xxh3::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match content.read(&mut buffer) {
            Ok(0) => return Ok(hasher.digest128()),
            Ok(count) => hasher.update(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// Whether `key` means the same as a path as it does in a bucket, so that it can lead nowhere else.
pub fn is_plain_key(key: &str) -> bool {
    key.len() <= MAX_KEY_BYTES && !key.contains(char::is_control) && key.split('/').all(is_plain_segment)
}

fn is_plain_segment(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..") && !segment.starts_with(RESERVED)
}

/// Runs blocking work off the runtime's threads. A panic carries on in the caller.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work)).await {
        Ok(value) => value,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this future.
        Err(_) => std::future::pending().await,
    }
}

/// Copies `object` into `upload` through this process.
pub async fn stream_copy(
    from: &Arc<dyn Store>,
    object: &Object,
    mut upload: Box<dyn Upload>,
) -> Result<Box<dyn Upload>> {
    let (from, object) = (Arc::clone(from), object.clone());
    unblock(move || {
        io::copy(&mut io::BufReader::with_capacity(256 << 10, from.open(&object)?), &mut upload)?;
        Ok(upload)
    })
    .await
}

/// The five locations of a pipeline.
#[derive(Clone, Debug)]
pub struct Stores {
    pub raw: Arc<dyn Store>,
    pub silver: Arc<dyn Store>,
    pub error: Arc<dyn Store>,
    pub csv: Arc<dyn Store>,
    pub state: Arc<dyn Store>,
}

impl Stores {
    pub const NAMES: [&'static str; 5] = ["raw", "silver", "error", "csv", "state"];

    pub fn in_memory() -> Self {
        Self::NAMES.map(|name| Arc::new(Memory::new(name)) as Arc<dyn Store>).into()
    }

    pub fn named(&self) -> [(&'static str, &Arc<dyn Store>); 5] {
        let stores = [&self.raw, &self.silver, &self.error, &self.csv, &self.state];
        std::array::from_fn(|index| (Self::NAMES[index], stores[index]))
    }

    /// One sentence for each location that lies inside another. Inside raw, outputs would be ingested again for
    /// ever; anywhere else, one location's files would be taken for the other's.
    pub fn overlaps(&self) -> Vec<String> {
        let named = self.named().map(|(name, store)| (name, store.location()));
        let mut problems = Vec::new();
        for (index, &first) in named.iter().enumerate() {
            for &second in &named[index + 1..] {
                let nested = [(first, second), (second, first)].into_iter().find(|(a, b)| a.1.contains(b.1));
                if let Some(((outer, outer_place), (inner, inner_place))) = nested {
                    problems.push(format!(
                        "{inner} ({inner_place}) lies inside {outer} ({outer_place}); give each a place of its own"
                    ));
                }
            }
        }
        problems
    }
}

impl From<[Arc<dyn Store>; 5]> for Stores {
    fn from([raw, silver, error, csv, state]: [Arc<dyn Store>; 5]) -> Self {
        Self { raw, silver, error, csv, state }
    }
}
