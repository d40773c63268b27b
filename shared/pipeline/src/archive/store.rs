//! Raw, with the members of some of its archives as further objects.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::io::Read;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use engine::lock;
use futures::future::OptionFuture;
use futures::stream::BoxStream;

use super::Archive;
use super::blocks::{BlockReader, Blocks, WINDOW_BYTES};
use super::member::Member;
use crate::blocking::unblock;
use crate::memory_budget::archive_share;
use crate::store::{Capabilities, Error, Leftovers, Location, Metadata, Object, Result, Store, Upload, Version};

/// A member exists for as long as its archive is the newest upload, so the safe move's checks on a member are checks
/// on its archive. Taking a member away does nothing: the archive is taken away once all of them are done.
pub struct WithMembers {
    raw: Arc<dyn Store>,
    /// Set if one archive is the whole input. Nothing else of raw is then seen.
    own_location: Option<Location>,
    archives: Vec<Arc<Archive>>,
    /// By key, the archive and the member's place in it.
    members: HashMap<String, (usize, usize)>,
    /// By key, the archives that are taken as one file, to be rejected or because they are none.
    whole: HashMap<String, usize>,
    /// The archives that were read last, the latest first.
    in_use: Mutex<VecDeque<(usize, Arc<Blocks>)>>,
}

impl fmt::Debug for WithMembers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("WithMembers").field("raw", &self.raw).finish_non_exhaustive()
    }
}

impl WithMembers {
    pub fn new(raw: &Arc<dyn Store>, archives: Vec<Arc<Archive>>, own_location: Option<Location>) -> Self {
        let (mut members, mut whole) = (HashMap::new(), HashMap::new());
        for (number, archive) in archives.iter().enumerate() {
            members.extend(archive.manifest.keys().enumerate().map(|(place, key)| (key, (number, place))));
            whole.extend((!archive.has_members()).then(|| (archive.object.key.clone(), number)));
        }
        Self { raw: Arc::clone(raw), own_location, archives, members, whole, in_use: Mutex::default() }
    }

    pub fn has_member(&self, key: &str) -> bool {
        self.members.contains_key(key)
    }

    fn member(&self, key: &str) -> Option<(usize, &Archive, &Member)> {
        let &(number, place) = self.members.get(key)?;
        let archive = &self.archives[number];
        Some((number, archive, &archive.manifest.members()[place]))
    }

    /// Adds the verdict on an archive that is taken whole. A newer upload has not been judged, and is not seen.
    fn judged(&self, object: Object) -> Option<Object> {
        let Some(archive) = self.whole.get(&object.key).map(|&number| &self.archives[number]) else {
            return Some(object);
        };
        archive.is_same_file(&object).then(|| Object { refusal: archive.refusal(), ..object })
    }

    fn blocks(&self, number: usize) -> Arc<Blocks> {
        let mut in_use = lock(&self.in_use);
        if let Some((_, blocks)) = in_use.iter().find(|(used, _)| *used == number) {
            return Arc::clone(blocks);
        }
        let archive = &self.archives[number];
        let stored = Blocks::new(&archive.store, &archive.object);
        let blocks = Arc::new(if archive.manifest.is_compressed() { stored.unpacked(archive.limits) } else { stored });
        in_use.push_front((number, Arc::clone(&blocks)));
        let mut bytes = 0;
        in_use.retain(|(_, blocks)| {
            bytes += archive_share(blocks.stored_size());
            bytes <= 2 * WINDOW_BYTES
        });
        blocks
    }

    async fn content(&self, number: usize, archive: &Archive, member: &Member) -> std::io::Result<Bytes> {
        if let Some(content) = member.content_at_hand() {
            return Ok(content);
        }
        let (blocks, member) = (self.blocks(number), member.clone());
        let _turn = OptionFuture::from(archive.manifest.is_compressed().then(|| blocks.turn.lock())).await;
        let reader = BlockReader::new(&blocks);
        let read = move || {
            let mut content = vec![0; member.size as usize];
            member.reader(reader)?.read_exact(&mut content).map(|()| content.into())
        };
        if blocks.is_remote() { unblock(read).await } else { read() }
    }
}

#[async_trait]
impl Store for WithMembers {
    fn location(&self) -> &Location {
        self.own_location.as_ref().unwrap_or(self.raw.location())
    }

    fn capabilities(&self) -> Capabilities {
        let raw = self.raw.capabilities();
        // An archive that is replayed lies in another store.
        let is_remote = self.archives.first().is_some_and(|archive| archive.store.capabilities().is_remote);
        Capabilities { is_remote: raw.is_remote || is_remote, ..raw }
    }

    /// Without the members, which [`Archive::members`] gives in their order.
    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>> {
        self.raw.list(prefix)
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        match self.member(key) {
            Some((_, archive, member)) => Ok(archive.is_newest().await?.then(|| archive.object_of(member))),
            None if self.own_location.is_some() => Ok(None),
            None => Ok(self.raw.head(key).await?.and_then(|object| self.judged(object))),
        }
    }

    async fn head_of_any_upload(&self, key: &str) -> Result<Option<Object>> {
        if self.whole.contains_key(key) { self.raw.head_of_any_upload(key).await } else { self.head(key).await }
    }

    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>> {
        let Some((number, archive, member)) = self.member(key) else {
            let Some((object, bytes)) = self.raw.fetch(key, limit).await? else { return Ok(None) };
            return Ok(Some((self.judged(object).ok_or_else(|| Error::conflict(self.location(), key))?, bytes)));
        };
        let content = OptionFuture::from((member.size <= limit).then(|| self.content(number, archive, member))).await;
        let content = content.transpose().map_err(|error| Error::io(self.location().describe(key), error))?;
        Ok(Some((archive.object_of(member), content)))
    }

    fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>> {
        let Some((number, _, member)) = self.member(&object.key) else { return self.raw.open(object) };
        match member.content_at_hand() {
            Some(content) => Ok(Box::new(content.reader())),
            None => Ok(member.reader(BlockReader::new(&self.blocks(number)))?),
        }
    }

    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>> {
        self.raw.upload(key, metadata)
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()> {
        self.raw.delete(key, version).await
    }

    async fn take_away(&self, object: &Object) -> Result<()> {
        if object.is_member { Ok(()) } else { self.raw.take_away(object).await }
    }

    fn is_being_written(&self, object: &Object) -> bool {
        !object.is_member && self.raw.is_being_written(object)
    }

    async fn clean_up(&self, leftovers: Leftovers) -> Result<()> {
        self.raw.clean_up(leftovers).await
    }
}
