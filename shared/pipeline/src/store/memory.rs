//! A store in memory, for tests. As on S3, equal bytes have equal versions.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use engine::lock;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Capabilities, Condition, Error, Location, Metadata, Object, Result, Store, Upload, Version};

#[derive(Clone, Debug)]
pub struct Memory(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    location: Location,
    objects: Mutex<BTreeMap<String, (Object, Bytes)>>,
    clock: fn() -> Timestamp,
    /// If writes are counted, the count is the version.
    writes: Option<AtomicU64>,
}

impl Memory {
    pub fn new(name: &str) -> Self {
        Self::with_clock(name, Timestamp::now)
    }

    /// `clock` dates each write.
    pub fn with_clock(name: &str, clock: fn() -> Timestamp) -> Self {
        let location = Location::Folder(format!("/memory/{name}").into());
        Self(Arc::new(Contents { location, objects: Mutex::default(), clock, writes: None }))
    }

    /// As [`Self::with_clock`], but as on Azure, every write has a new version.
    pub fn with_new_versions(name: &str, clock: fn() -> Timestamp) -> Self {
        let location = Self::new(name).location().clone();
        Self(Arc::new(Contents { location, objects: Mutex::default(), clock, writes: Some(AtomicU64::new(0)) }))
    }

    pub fn version_of(content: &[u8]) -> Version {
        Version(format!("{:016x}", xxh3_64(content)))
    }

    /// Every object with its content, in key order.
    pub fn snapshot(&self) -> Vec<(Object, Bytes)> {
        self.objects().values().cloned().collect()
    }

    fn objects(&self) -> MutexGuard<'_, BTreeMap<String, (Object, Bytes)>> {
        lock(&self.0.objects)
    }

    fn conflict(&self, key: &str) -> Error {
        Error::Conflict { place: self.location().describe(key) }
    }
}

#[async_trait]
impl Store for Memory {
    fn location(&self) -> &Location {
        &self.0.location
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { is_remote: false, ..Capabilities::BUCKET }
    }

    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>> {
        let listed: Vec<_> = (self.objects().iter())
            .filter(|(key, _)| key.starts_with(prefix))
            .map(|(_, (object, _))| Ok(Object { metadata: Metadata::new(), ..object.clone() }))
            .collect();
        stream::iter(listed).boxed()
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        Ok(self.objects().get(key).map(|(object, _)| object.clone()))
    }

    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>> {
        let objects = self.objects();
        Ok(objects.get(key).map(|(object, bytes)| (object.clone(), (object.size <= limit).then(|| bytes.clone()))))
    }

    fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>> {
        match self.objects().get(&object.key) {
            Some((present, bytes)) if present.version == object.version => Ok(Box::new(bytes.clone().reader())),
            _ => Err(self.conflict(&object.key)),
        }
    }

    async fn put(&self, key: &str, bytes: Bytes, metadata: Metadata, condition: Condition) -> Result<Version> {
        let mut objects = self.objects();
        if !condition.holds_for(objects.get(key).map(|(object, _)| &object.version)) {
            return Err(self.conflict(key));
        }
        let count = self.0.writes.as_ref().map(|writes| writes.fetch_add(1, Ordering::Relaxed));
        let version = count.map_or_else(|| Self::version_of(&bytes), |count| Version(count.to_string()));
        let (size, modified) = (bytes.len() as u64, (self.0.clock)());
        let object = Object { metadata, ..Object::new(key, size, version.clone(), modified) };
        objects.insert(key.to_owned(), (object, bytes));
        Ok(version)
    }

    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>> {
        Ok(Box::new(MemoryUpload { store: self.clone(), key: key.to_owned(), metadata, content: Vec::new() }))
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()> {
        let mut objects = self.objects();
        if version.is_some() && objects.get(key).map(|(object, _)| &object.version) != version {
            return Err(self.conflict(key));
        }
        objects.remove(key);
        Ok(())
    }
}

struct MemoryUpload {
    store: Memory,
    key: String,
    metadata: Metadata,
    content: Vec<u8>,
}

impl Write for MemoryUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.content.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Upload for MemoryUpload {
    fn size(&self) -> u64 {
        self.content.len() as u64
    }

    fn digest(&mut self) -> io::Result<u128> {
        Ok(xxh3_128(&self.content))
    }

    async fn commit(&mut self, condition: Condition) -> Result<Version> {
        self.store.put(&self.key, Bytes::copy_from_slice(&self.content), self.metadata.clone(), condition).await
    }
}
