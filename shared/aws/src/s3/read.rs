//! A blocking reader that keeps a few ranges of an object downloading ahead of its caller.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use pipeline::store::{Error, Object, Result, Store};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::buffer::RANGE_BYTES;
use super::client::{Answer, block_on};
use super::{S3, download, e_tag};

const RANGES_AHEAD: usize = 2;

pub struct RangeReader {
    store: S3,
    object: Arc<Object>,
    runtime: Handle,
    current: Bytes,
    ahead: VecDeque<JoinHandle<Result<Bytes>>>,
    requested: u64,
    has_failed: bool,
}

impl RangeReader {
    pub fn new(store: &S3, object: &Object) -> Self {
        let (store, object, runtime) = (store.clone(), Arc::new(object.clone()), Handle::current());
        Self { store, object, runtime, current: Bytes::new(), ahead: VecDeque::new(), requested: 0, has_failed: false }
    }

    fn request_more(&mut self) {
        while self.ahead.len() < RANGES_AHEAD && self.requested < self.object.size {
            let length = (RANGE_BYTES as u64).min(self.object.size - self.requested);
            let range = read_range(self.store.clone(), Arc::clone(&self.object), self.requested, length);
            self.ahead.push_back(self.runtime.spawn(range));
            self.requested += length;
        }
    }
}

async fn read_range(store: S3, object: Arc<Object>, start: u64, length: u64) -> Result<Bytes> {
    let key = &object.key;
    download(|| async {
        let request = store.client().await.get_object().bucket(store.bucket()).key(store.full_key(key));
        let request = request.range(format!("bytes={start}-{}", start + length - 1)).if_match(e_tag(&object.version));
        let found = request.send().await.or_conflict(&store, key)?;
        // Some servers ignore the condition.
        if store.version(key, found.e_tag())? != object.version {
            return Err(Error::Conflict { place: store.location().describe(key) }.into());
        }
        store.collect(key, found.body, length).await
    })
    .await
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_failed {
            // Going on would leave a range out.
            return Err(self.store.failed(&self.object.key, "an earlier read failed").into());
        }
        if self.current.is_empty() {
            self.current = Bytes::new();
            self.request_more();
            let Some(next) = self.ahead.pop_front() else { return Ok(0) };
            self.has_failed = true;
            self.current = block_on(&self.runtime, next)??;
            self.has_failed = false;
            self.request_more();
        }
        let count = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}

impl Drop for RangeReader {
    fn drop(&mut self) {
        self.ahead.iter().for_each(JoinHandle::abort);
    }
}
