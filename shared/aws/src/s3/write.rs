//! Streamed writes to S3: one PUT for a small object, and otherwise parts that go out while the next is produced.

use std::io::{self, Write};
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pipeline::remote::{Parts, block_on, copy_ranges};
use pipeline::store::{Condition, Error, Input, Metadata, Object, Result, Store, Upload, Version};
use tokio::runtime::Handle;

use super::client::Answer;
use super::{S3, e_tag, headers};

const COPIES_AT_ONCE: usize = 8;
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct S3Upload {
    store: S3,
    key: String,
    metadata: Metadata,
    runtime: Handle,
    parts: Parts<CompletedPart>,
    /// The multipart upload, from its start until it is completed.
    id: Option<String>,
}

impl S3Upload {
    pub fn new(store: &S3, key: &str, metadata: Metadata) -> Self {
        let (store, key, runtime) = (store.clone(), key.to_owned(), Handle::current());
        Self { store, key, metadata, runtime, parts: Parts::default(), id: None }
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
        self.parts.set_source(Input::streamed(from, object.clone()));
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
        let parts = stream::iter(copy_ranges(size).into_iter().zip(1..)).map(|(range, number)| {
            let request = request.clone().part_number(number);
            async move {
                let request = request.copy_source_range(format!("bytes={}-{}", range.start, range.end - 1));
                let copied = request.send().await.or_conflict(store, key)?.copy_part_result;
                Ok::<_, Error>(
                    CompletedPart::builder().part_number(number).set_e_tag(copied.and_then(|part| part.e_tag)).build(),
                )
            }
        });
        self.parts = Parts::copied(size, parts.buffered(COPIES_AT_ONCE).try_collect().await?);
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        let id = self.begin(Some(ChecksumAlgorithm::Crc32)).await?;
        let (store, key) = (self.store.clone(), self.key.clone());
        let send = |number, body: Bytes| async move {
            let number = number as i32;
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
        self.parts.send(send).await
    }

    async fn complete(&mut self, condition: &Condition) -> Result<Version> {
        if self.id.is_none() {
            return Err(self.store.failed(&self.key, "the upload is already finished"));
        }
        self.send_part().await?;
        let parts = self.parts.receipts().await?;
        let (store, key) = (&self.store, &self.key);
        let (if_match, if_none_match) = headers(condition);
        let request = (store.client().await.complete_multipart_upload().bucket(store.bucket()))
            .key(store.full_key(key))
            .set_upload_id(self.id.clone())
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts)).build())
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
        if self.parts.is_full() {
            block_on(&self.runtime.clone(), self.send_part())?;
        }
        self.parts.push(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Upload for S3Upload {
    fn size(&self) -> u64 {
        self.parts.size()
    }

    fn digest(&mut self) -> io::Result<u128> {
        self.parts.digest()
    }

    async fn commit(&mut self, condition: Condition) -> Result<Version> {
        match self.parts.whole()? {
            Some(bytes) => self.store.put(&self.key, bytes, self.metadata.clone(), condition).await,
            None => self.complete(&condition).await,
        }
    }
}

impl Drop for S3Upload {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        let (store, key, parts) = (self.store.clone(), self.key.clone(), std::mem::take(&mut self.parts));
        let abort = async move {
            // A part that lands after the abort would stay, and be billed.
            parts.drain().await;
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
