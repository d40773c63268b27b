//! Streamed writes to S3: one PUT for a small object, and otherwise parts that go out while the next is produced.

use std::io::{self, Write};
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pipeline::store::{Condition, Error, Input, Metadata, Object, Result, Store, Upload, Version, digest};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use xxhash_rust::xxh3::Xxh3;

use super::buffer::{Buffer, PART_BYTES};
use super::client::{Answer, block_on};
use super::{S3, e_tag, headers};

const MAX_PARTS: u64 = 10_000;
const COPY_PART_BYTES: u64 = 64 << 20;
const COPIES_AT_ONCE: usize = 8;
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Bounds the memory of all uploads in the process together.
static PARTS_IN_FLIGHT: Semaphore = Semaphore::const_new(3);

/// The final size is unknown, so parts double every 500 from the 4,000th (20 GB) on, which reaches past 5 TB.
fn part_bytes(parts_before: usize) -> usize {
    PART_BYTES << (parts_before.saturating_sub(3_500) / 500).min(10)
}

pub struct S3Upload {
    store: S3,
    key: String,
    metadata: Metadata,
    runtime: Handle,
    buffer: Buffer,
    size: u64,
    hasher: Box<Xxh3>,
    copy_of: Option<Input>,
    /// The multipart upload, from its start until it is completed.
    id: Option<String>,
    started_parts: usize,
    running: JoinSet<Result<CompletedPart>>,
    finished: Vec<CompletedPart>,
}

impl S3Upload {
    pub fn new(store: &S3, key: &str, metadata: Metadata) -> Self {
        Self {
            store: store.clone(),
            key: key.to_owned(),
            metadata,
            runtime: Handle::current(),
            buffer: Buffer::default(),
            size: 0,
            hasher: Box::default(),
            copy_of: None,
            id: None,
            started_parts: 0,
            running: JoinSet::new(),
            finished: Vec::new(),
        }
    }

    async fn begin(&mut self, checksum: Option<ChecksumAlgorithm>) -> Result<String> {
        if let Some(id) = &self.id {
            return Ok(id.clone());
        }
        let (store, key) = (&self.store, &self.key);
        let request = (store.client().await.create_multipart_upload().bucket(store.bucket()).key(store.full_key(key)))
            .set_metadata(Some(self.metadata.clone().into_iter().collect()))
            .set_checksum_algorithm(checksum);
        let id = request.send().await.or_error(store, key)?.upload_id;
        Ok(self.id.insert(id.ok_or_else(|| store.failed(key, "the server sent no upload id"))?).clone())
    }

    /// Has the server copy `object`, whose bucket and full key are `source`. Parts, unlike CopyObject, run side by
    /// side, go past 5 GB, and leave the condition on the target to the commit.
    ///
    /// `None` if the server denies a condition that holds, as SeaweedFS does for most multipart sources.
    pub async fn copy_parts(mut self, source: &str, from: &Arc<dyn Store>, object: &Object) -> Result<Option<Self>> {
        let copied = self.copy_ranges(source, None, &object.version, object.size).await;
        // Servers report a changed source in different ways, and some not at all.
        if from.head(&object.key).await?.is_none_or(|present| present.version != object.version) {
            return Err(Error::conflict(from.location(), &object.key));
        }
        self.copy_of = Some(Input::streamed(from, object.clone()));
        match copied {
            Err(error) if error.is_conflict() => Ok(None),
            copied => copied.map(|()| Some(self)),
        }
    }

    pub async fn copy_ranges(&mut self, source: &str, id: Option<&str>, version: &Version, size: u64) -> Result<()> {
        let encoded = |text| utf8_percent_encode(text, ESCAPED_IN_PATH);
        let source =
            format!("{}{}", encoded(source), id.map(|id| format!("?versionId={}", encoded(id))).unwrap_or_default());
        let id = self.begin(None).await?;
        let (store, key) = (&self.store, &self.key);
        let request = (store.client().await.upload_part_copy().bucket(store.bucket()).key(store.full_key(key)))
            .upload_id(id)
            .copy_source(source)
            .copy_source_if_match(e_tag(version));
        let step = COPY_PART_BYTES.max(size.div_ceil(MAX_PARTS));
        let parts = stream::iter(0..size.div_ceil(step)).map(|index| {
            let (number, end) = (index as i32 + 1, size.min((index + 1) * step));
            let request = request.clone().part_number(number);
            async move {
                let request = request.copy_source_range(format!("bytes={}-{}", index * step, end - 1));
                let copied = request.send().await.or_conflict(store, key)?.copy_part_result;
                Ok::<_, Error>(
                    CompletedPart::builder().part_number(number).set_e_tag(copied.and_then(|part| part.e_tag)).build(),
                )
            }
        });
        self.finished = parts.buffer_unordered(COPIES_AT_ONCE).try_collect().await?;
        (self.started_parts, self.size) = (self.finished.len(), size);
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        let id = self.begin(Some(ChecksumAlgorithm::Crc32)).await?;
        let permit = PARTS_IN_FLIGHT.acquire().await;
        while let Some(part) = self.running.try_join_next() {
            self.finished.push(part.map_err(io::Error::from)??);
        }
        self.started_parts += 1;
        let (store, key, number) = (self.store.clone(), self.key.clone(), self.started_parts as i32);
        let body = std::mem::take(&mut self.buffer).into_bytes();
        let part = async move {
            let _permit = permit;
            let request = (store.client().await.upload_part().bucket(store.bucket()).key(store.full_key(&key)))
                .upload_id(id)
                .part_number(number)
                .checksum_algorithm(ChecksumAlgorithm::Crc32)
                .body(body.into());
            // The checksum guards the content; a signature over it would cost more CPU than making it did.
            let sent = request.customize().disable_payload_signing().send().await.or_error(&store, &key)?;
            let part = CompletedPart::builder().part_number(number).set_e_tag(sent.e_tag);
            Ok(part.set_checksum_crc32(sent.checksum_crc32).build())
        };
        self.running.spawn_on(part, &self.runtime);
        Ok(())
    }

    async fn complete(&mut self, condition: &Condition) -> Result<Version> {
        if self.buffer.len() > 0 {
            self.send_part().await?;
        }
        while let Some(part) = self.running.join_next().await {
            self.finished.push(part.map_err(io::Error::from)??);
        }
        let (store, key) = (&self.store, &self.key);
        // S3 would join whatever parts it is given.
        if self.id.is_none() || self.finished.len() != self.started_parts {
            return Err(store.failed(key, "the upload is already finished, or has lost a part"));
        }
        self.finished.sort_by_key(|part| part.part_number);
        let (if_match, if_none_match) = headers(condition);
        let request = (store.client().await.complete_multipart_upload().bucket(store.bucket()))
            .key(store.full_key(key))
            .set_upload_id(self.id.clone())
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(self.finished.clone())).build())
            .set_if_match(if_match)
            .set_if_none_match(if_none_match);
        // After a 409 the parts are void, so it is a failure like any other: the whole file is tried again.
        let completed = request.send().await.or_conflict(store, key)?;
        self.id = None;
        let version = store.version(key, completed.e_tag())?;
        // S3 dates an object by the start of its upload, and reports success even if a write since then hides it.
        match store.head(key).await? {
            Some(present) if present.version == version => Ok(version),
            _ => Err(Error::Conflict { place: store.location().describe(key) }),
        }
    }
}

impl Write for S3Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == part_bytes(self.started_parts) {
            block_on(&self.runtime.clone(), self.send_part())?;
            self.buffer.make_room(part_bytes(self.started_parts));
        }
        let taken = &bytes[..bytes.len().min(part_bytes(self.started_parts) - self.buffer.len())];
        self.buffer.push(taken);
        self.hasher.update(taken);
        self.size += taken.len() as u64;
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Upload for S3Upload {
    fn size(&self) -> u64 {
        self.size
    }

    fn digest(&mut self) -> io::Result<u128> {
        self.copy_of.as_ref().map_or_else(|| Ok(self.hasher.digest128()), |source| digest(source.reader()?))
    }

    async fn commit(&mut self, condition: Condition) -> Result<Version> {
        if self.started_parts > 0 {
            return self.complete(&condition).await;
        }
        self.store.put(&self.key, Bytes::copy_from_slice(self.buffer.as_ref()), self.metadata.clone(), condition).await
    }
}

impl Drop for S3Upload {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        let (store, key, mut running) = (self.store.clone(), self.key.clone(), std::mem::take(&mut self.running));
        let abort = async move {
            // A part that lands after the abort would stay, and be billed.
            while running.join_next().await.is_some() {}
            let request = store.client().await.abort_multipart_upload().bucket(store.bucket());
            let aborted = request.key(store.full_key(&key)).upload_id(id).send().await;
            // After a 409 the server has already dropped it.
            let is_gone = aborted.as_ref().is_err_and(|error| error.code() == Some("NoSuchUpload"));
            if !is_gone && let Err(error) = aborted.or_error(&store, &key) {
                tracing::warn!(%error, "an abandoned upload is left to the bucket's lifecycle rule");
            }
        };
        let mut aborts = self.store.aborts();
        aborts.retain(|abort| !abort.is_finished());
        aborts.push(self.runtime.spawn(abort));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_legal_parts_hold_five_terabytes() {
        let sizes = (0..MAX_PARTS as usize).map(|index| part_bytes(index) as u64);
        assert!(sizes.clone().all(|size| (5 << 20..=5 << 30).contains(&size)));
        assert!(sizes.sum::<u64>() > 5 << 40);
        assert_eq!(part_bytes(3_999), PART_BYTES);
    }
}
