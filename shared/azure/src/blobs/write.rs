//! Writes: one request for a small blob, and otherwise blocks that are staged and then committed together.

use std::io::{self, Write};
use std::num::NonZero;
use std::sync::Arc;

use async_trait::async_trait;
use azure_core::Uuid;
use azure_core::http::Etag;
use azure_storage_blob::models::{
    BlockBlobClientCommitBlockListOptions, BlockBlobClientStageBlockFromUrlOptions, BlockBlobClientUploadOptions,
    BlockLookupList, HttpRange,
};
use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use pipeline::remote::{Parts, block_on, copy_ranges};
use pipeline::store::{Condition, Error, Input, Metadata, Object, Result, Store, Upload, Version};
use tokio::runtime::Handle;

use super::answer::{Answer, code};
use super::properties::{for_azure, marked_complete};
use super::{Blobs, Found, e_tag};

const COPIES_AT_ONCE: usize = 8;

/// All writers of a blob share its staged blocks, so equal ids would mix their bytes. Ids must be of one length.
type BlockId = Uuid;

/// There is nothing to abort: Azure discards uncommitted blocks after a week, or when the blob is next written.
pub struct BlockUpload {
    store: Blobs,
    key: String,
    metadata: Metadata,
    runtime: Handle,
    parts: Parts<BlockId>,
}

impl BlockUpload {
    pub fn new(store: &Blobs, key: &str, metadata: Metadata) -> Self {
        Self {
            store: store.clone(),
            key: key.to_owned(),
            metadata,
            runtime: Handle::current(),
            parts: Parts::default(),
        }
    }

    /// Has the server copy `object`, the blob `name` in `container` of the same account. Copy Blob is of no use: it
    /// may finish later, and shows a partial target until then.
    pub async fn copy_blocks(
        mut self,
        container: &str,
        name: &str,
        from: &Arc<dyn Store>,
        object: &Object,
    ) -> Result<Self> {
        let (store, key) = (&self.store, &self.key);
        let (source, authorization) = store.account()?.copy_source(container, name).await.or_error(store, key)?;
        let client = &store.blob(key)?.block_blob_client();
        let blocks = stream::iter(copy_ranges(object.size)).map(|range| {
            let options = BlockBlobClientStageBlockFromUrlOptions {
                copy_source_authorization: authorization.clone(),
                source_if_match: Some(e_tag(&object.version)),
                source_range: Some(HttpRange::new(range.start, range.end - range.start)),
                ..Default::default()
            };
            let (id, source) = (BlockId::new_v4(), source.clone());
            async move { client.stage_block_from_url(id.as_bytes(), 0, source, Some(options)).await.map(|_| id) }
        });
        let blocks = blocks.buffered(COPIES_AT_ONCE).try_collect().await.or_error(store, key)?;
        self.parts = Parts::copied(object.size, blocks);
        self.parts.set_source(Input::streamed(from, object.clone()));
        Ok(self)
    }

    async fn send_block(&mut self) -> Result<()> {
        let (store, key) = (self.store.clone(), self.key.clone());
        self.parts.send(|_, bytes| async move { store.stage_block(&key, bytes).await }).await
    }
}

impl Write for BlockUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.parts.is_full() {
            block_on(&self.runtime.clone(), self.send_block())?;
        }
        self.parts.push(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Upload for BlockUpload {
    fn size(&self) -> u64 {
        self.parts.size()
    }

    fn digest(&mut self) -> io::Result<u128> {
        self.parts.digest()
    }

    async fn commit(&mut self, condition: Condition) -> Result<Version> {
        if let Some(bytes) = self.parts.whole()? {
            return self.store.put_blob(&self.key, bytes, &self.metadata, &condition).await;
        }
        self.send_block().await?;
        let blocks = self.parts.receipts().await?;
        self.store.commit_blocks(&self.key, &blocks, &self.metadata, &condition).await
    }
}

impl Blobs {
    pub(super) async fn put_blob(
        &self,
        key: &str,
        bytes: Bytes,
        metadata: &Metadata,
        condition: &Condition,
    ) -> Result<Version> {
        let (if_match, if_none_match) = headers(condition);
        let options = BlockBlobClientUploadOptions {
            metadata: Some(for_azure(metadata)),
            if_match,
            if_none_match,
            partition_size: Some(NonZero::<u64>::MAX),
            ..Default::default()
        };
        let conflict = match self.blob(key)?.upload(bytes.clone().into(), Some(options)).await.or_conflict(self, key) {
            Ok(written) => return self.version(key, written.raw_response.headers()),
            Err(error) if error.is_conflict() && *condition == Condition::Absent => error,
            Err(error) => return Err(error),
        };
        match self.look(key).await? {
            Found::Blob(_) => Err(conflict),
            Found::Directory => Err(self.failed(key, "a directory of this name is in the way")),
            // Azurite takes a dead writer's staged blocks for a blob, except in a commit of blocks.
            Found::Nothing => {
                let block = if bytes.is_empty() { None } else { Some(self.stage_block(key, bytes).await?) };
                self.commit_blocks(key, block.as_slice(), metadata, condition).await
            }
        }
    }

    async fn stage_block(&self, key: &str, bytes: Bytes) -> Result<BlockId> {
        let (client, id) = (self.blob(key)?.block_blob_client(), BlockId::new_v4());
        client.stage_block(id.as_bytes(), bytes.len() as u64, bytes.into(), None).await.or_error(self, key)?;
        Ok(id)
    }

    async fn commit_blocks(
        &self,
        key: &str,
        blocks: &[BlockId],
        metadata: &Metadata,
        condition: &Condition,
    ) -> Result<Version> {
        let (if_match, if_none_match) = headers(condition);
        let metadata = Some(marked_complete(metadata));
        let options = BlockBlobClientCommitBlockListOptions { metadata, if_match, if_none_match, ..Default::default() };
        let latest = Some(blocks.iter().map(|id| id.as_bytes().to_vec()).collect());
        let list = BlockLookupList { latest, ..Default::default() }.try_into().or_error(self, key)?;
        let committed = self.blob(key)?.block_blob_client().commit_block_list(list, Some(options)).await;
        // A rival's write discards these blocks. As a conflict, it lets the caller see whether the rival wrote the same.
        if committed.as_ref().is_err_and(|error| code(error) == Some("InvalidBlockList")) {
            let holds = [Condition::Any, Condition::unchanged(self.head(key).await?.as_ref())].contains(condition);
            let place = self.describe(key);
            return Err(if holds { Error::Discarded { place } } else { Error::Conflict { place } });
        }
        self.version(key, committed.or_conflict(self, key)?.headers())
    }
}

/// The values of `If-Match` and `If-None-Match`.
fn headers(condition: &Condition) -> (Option<Etag>, Option<Etag>) {
    match condition {
        Condition::Any => (None, None),
        Condition::Absent => (None, Some("*".into())),
        Condition::Is(version) => (Some(e_tag(version)), None),
    }
}
