//! Storage behind one interface: folders and memory here, and buckets in each cloud's crate.
//!
//! Every back end gives the same few guarantees, and the safe move needs no others: a write is atomic together with
//! its metadata, a write or delete can be made conditional on a version, and a read sees exactly one version.

mod capabilities;
mod error;
mod folder;
mod input;
mod location;
mod memory;
mod object;
mod readers;
mod stores;

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, TryStreamExt};
use xxhash_rust::xxh3::Xxh3;

pub use crate::blocking::unblock;
pub use capabilities::Capabilities;
pub use error::{BoxError, Error, Result};
pub use folder::Folder;
pub use input::Input;
pub use location::Location;
pub use memory::Memory;
pub use object::{Availability, Metadata, Object, Version};
pub use readers::Readers;
pub use stores::Stores;

/// The longest key that S3 takes, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

/// Names that start like this are a folder's own bookkeeping, never data.
const RESERVED: &str = ".silversmith-";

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

/// What a killed process can leave in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    /// Uploads that were never committed.
    Writes,
    /// Also each interrupted [`Store::take_away`], which takes a walk through the whole store to find.
    WritesAndRemovals,
}

/// Whose permissions limit who may read an output.
#[derive(Clone, Copy)]
pub enum Restriction<'a> {
    /// One object, which the folders above it may guard too.
    Like(&'a Location, &'a Object),
    To(Readers),
}

/// A new store implements the first eight methods. The others have defaults that suit a bucket.
#[async_trait]
pub trait Store: Send + Sync + fmt::Debug {
    fn location(&self) -> &Location;

    fn capabilities(&self) -> Capabilities;

    /// The objects whose keys start with `prefix`, lazily. Each store has its own order, so sort where it matters.
    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>>;

    async fn head(&self, key: &str) -> Result<Option<Object>>;

    /// Like [`Self::head`], but a view of another store also shows an upload that it would not let a worker take.
    async fn head_of_any_upload(&self, key: &str) -> Result<Option<Object>> {
        self.head(key).await
    }

    /// The object and, if it has at most `limit` bytes, its content, in one request. One that is not
    /// [`Availability::Ready`] may come without.
    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>>;

    /// A blocking reader of exactly this version. It fails with a conflict rather than mix two versions.
    fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>>;

    /// Starts a streamed write, which nobody sees before it is committed.
    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>>;

    /// With a version, it is a conflict if the object differs or is gone. Without one, an absent key is fine.
    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()>;

    /// As [`Self::open`], from `offset` on, for a caller that may not read to the end.
    fn open_at(&self, object: &Object, offset: u64) -> Result<Box<dyn Read + Send>> {
        let mut reader = self.open(object)?;
        io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
        Ok(reader)
    }

    /// Whether `key` can be written as it is.
    fn accepts(&self, key: &str) -> bool {
        is_plain_key(key)
    }

    /// Whether the store is known to hold nothing at this moment. It makes no request, so a bucket never knows.
    fn is_certainly_empty(&self) -> bool {
        false
    }

    /// A whole object in memory.
    async fn get(&self, key: &str) -> Result<Option<(Object, Bytes)>> {
        let Some((object, bytes)) = self.fetch(key, u64::MAX).await? else { return Ok(None) };
        let unavailable =
            || Error::Failed { place: self.location().describe(key), cause: "it is archived or unfinished".into() };
        Ok(Some((object, bytes.ok_or_else(unavailable)?)))
    }

    async fn put(&self, key: &str, bytes: Bytes, metadata: Metadata, condition: Condition) -> Result<Version> {
        let mut upload = self.upload(key, metadata)?;
        upload.write_all(&bytes).map_err(|error| Error::io(self.location().describe(key), error))?;
        upload.commit(condition).await
    }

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

    /// This store, but what is written through it can be read only by those who may read `source`. `None` if that
    /// changes nothing. A copy is always restricted like its source.
    fn restricted(&self, _source: Restriction<'_>) -> Option<Arc<dyn Store>> {
        None
    }

    /// Deletes an upload from raw: a conditional delete that is also safe against writers other than silversmith.
    /// It is [`Error::Busy`] while the delete would harm an upload of the same key that is under way.
    async fn take_away(&self, object: &Object) -> Result<()> {
        self.delete(&object.key, Some(&object.version)).await
    }

    /// Brings back the key's newest upload if a delete hid it, unless that is the version already `taken`.
    async fn recover_hidden(&self, _key: &str, _taken: Option<&str>) -> Result<bool> {
        Ok(false)
    }

    /// Fails if the server is found to ignore conditions. A test is made at most once, in `scratch` if that is on the
    /// same server.
    async fn check_conditions(&self, _scratch: &dyn Store) -> Result<()> {
        Ok(())
    }

    /// Waits until the content of these keys would survive a power cut, and dropped uploads are gone from the server.
    async fn sync(&self, _keys: &[String]) -> Result<()> {
        Ok(())
    }

    /// Whether a listed object may still grow. It makes no request.
    fn is_being_written(&self, _object: &Object) -> bool {
        false
    }

    async fn clean_up(&self, _leftovers: Leftovers) -> Result<()> {
        Ok(())
    }

    /// Tests, without changing any data, that the location can be used.
    async fn check_access(&self) -> Result<()> {
        self.list("").try_next().await.map(drop)
    }
}

/// A write in progress. Dropping it leaves nothing. `write` may block, and does its own buffering.
#[async_trait]
pub trait Upload: Write + Send {
    fn size(&self) -> u64;

    /// The [`digest`] of the content. It may block.
    fn digest(&mut self) -> io::Result<u128>;

    /// Makes the content visible. After a conflict it may be called again with another condition. Content of more
    /// than 4 MiB may then be lost, as on Azure, where a rival's commit discards it: that is [`Error::Discarded`].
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
