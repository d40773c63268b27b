//! Downloads: whole bodies that are asked for again when cut off, and a reader that keeps a few ranges ahead.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::{Buf, Bytes};
use futures::{Stream, TryStreamExt};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::block_on;
use super::buffer::{Buffer, RANGE_BYTES};
use crate::store::{Error, Result};

const RANGES_AHEAD: usize = 2;

/// For the failures that an SDK does not retry by itself.
pub fn backoff() -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(4).with_jitter()
}

/// The SDKs retry a request, but not the reading of its body.
pub enum DownloadError {
    Request(Error),
    Body(Error),
}

impl From<Error> for DownloadError {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

/// Makes `attempt` again while its body is cut off.
pub async fn download<T, F: Future<Output = Result<T, DownloadError>>>(attempt: impl FnMut() -> F) -> Result<T> {
    let downloaded = attempt.retry(backoff()).when(|error| matches!(error, DownloadError::Body(_))).await;
    downloaded.map_err(|(DownloadError::Request(error) | DownloadError::Body(error))| error)
}

/// A body of exactly `size` bytes. `failed` turns a cause into an error that names the object.
pub async fn collect(
    body: impl Stream<Item = Result<Bytes, String>>,
    size: u64,
    failed: impl Fn(String) -> Error,
) -> Result<Bytes, DownloadError> {
    let (mut body, mut content) = (std::pin::pin!(body), Buffer::default());
    content.make_room(size as usize);
    while let Some(chunk) = body.try_next().await.map_err(|cause| DownloadError::Body(failed(cause)))? {
        content.push(&chunk);
    }
    if content.len() as u64 != size {
        return Err(DownloadError::Body(failed(format!("{} bytes arrived instead of {size}", content.len()))));
    }
    Ok(content.into_bytes())
}

/// A blocking reader of a part of an object, which `fetch` downloads range by range.
pub struct RangeReader<F> {
    fetch: F,
    size: u64,
    runtime: Handle,
    current: Bytes,
    ahead: VecDeque<JoinHandle<Result<Bytes>>>,
    requested: u64,
    has_failed: bool,
}

impl<F: Fn(Range<u64>) -> R, R: Future<Output = Result<Bytes>> + Send + 'static> RangeReader<F> {
    pub fn new(part: Range<u64>, fetch: F) -> Self {
        let (runtime, requested, size) = (Handle::current(), part.start, part.end);
        Self { fetch, size, runtime, current: Bytes::new(), ahead: VecDeque::new(), requested, has_failed: false }
    }

    fn request_more(&mut self) {
        while self.ahead.len() < RANGES_AHEAD && self.requested < self.size {
            let end = self.size.min(self.requested + RANGE_BYTES as u64);
            self.ahead.push_back(self.runtime.spawn((self.fetch)(self.requested..end)));
            self.requested = end;
        }
    }
}

impl<F: Fn(Range<u64>) -> R, R: Future<Output = Result<Bytes>> + Send + 'static> Read for RangeReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_failed {
            // Going on would leave a range out.
            return Err(io::Error::other("an earlier read failed"));
        }
        if self.current.is_empty() {
            // Frees the spent range before the next is requested.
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

impl<F> Drop for RangeReader<F> {
    fn drop(&mut self) {
        self.ahead.iter().for_each(JoinHandle::abort);
    }
}
