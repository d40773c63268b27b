//! One version of an object, which can be read any number of times.

use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use engine::Source;
use tokio::runtime::Handle;

use super::{Object, Result, Store};

#[derive(Clone, Debug)]
pub struct Input {
    pub object: Object,
    store: Arc<dyn Store>,
    bytes: Option<Bytes>,
    /// The engine may open the input on a thread of its own, where no runtime is current.
    runtime: Handle,
}

impl Input {
    /// Holds the content in memory if it has at most `limit` bytes, and streams it otherwise.
    pub async fn fetch(store: &Arc<dyn Store>, key: &str, limit: u64) -> Result<Option<Self>> {
        Ok(store.fetch(key, limit).await?.map(|(object, bytes)| Self { bytes, ..Self::streamed(store, object) }))
    }

    pub fn streamed(store: &Arc<dyn Store>, object: Object) -> Self {
        Self { object, store: Arc::clone(store), bytes: None, runtime: Handle::current() }
    }

    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub fn bytes(&self) -> Option<&Bytes> {
        self.bytes.as_ref()
    }

    /// A blocking reader from the first byte.
    pub fn reader(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        if let Some(bytes) = &self.bytes {
            return Ok(Box::new(&bytes[..]));
        }
        let _runtime = self.runtime.enter();
        Ok(self.store.open(&self.object)?)
    }
}

impl Source for Input {
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        self.reader()
    }
}
