//! A store under a prefix of a container, over the Blob API, which Data Lake accounts serve too.

mod answer;
mod properties;
mod write;

use std::collections::HashMap;
use std::io::Read;
use std::num::NonZero;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncResponseBody, Etag};
use azure_storage_blob::BlobClient;
use azure_storage_blob::models::{
    BlobClientDeleteOptions, BlobClientDownloadOptions, BlobClientDownloadResult, BlobContainerClientListBlobsOptions,
    HttpRange, ListBlobsIncludeItem,
};
use bytes::Bytes;
use engine::lock;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use pipeline::platform::Connector;
use pipeline::remote::{DownloadError, PART_BYTES, RangeReader, collect, download};
use pipeline::store::{
    BoxError, Capabilities, Condition, Error, Location, MAX_KEY_BYTES, Metadata, Object, Result, Store, Upload,
    Version, is_plain_key, stream_copy,
};

use crate::account::{Account, Settings};
use answer::{Answer, code, unanswered};
use properties::{Entry, Page, Properties, is_marked_complete, metadata_of};
use write::BlockUpload;

/// A Data Lake account takes 63 segments, the account and the container included.
const MAX_SEGMENTS: usize = 61;
/// A range for "all of it". The SDK's downloads always name one.
const LARGEST_RANGE: u64 = 1 << 40;

/// An account, or why it cannot be used.
type Connection = Arc<Result<Account, String>>;

/// Opens Azure locations. Those of one account share its connections and its token.
pub struct Containers {
    settings: Settings,
    accounts: Mutex<HashMap<Option<String>, Connection>>,
}

impl Containers {
    pub fn new(settings: Settings) -> Self {
        Self { settings, accounts: Mutex::default() }
    }
}

impl Connector for Containers {
    fn open(&self, location: &Location) -> Option<Arc<dyn Store>> {
        let Location::Azure { host, container, prefix } = location.clone() else { return None };
        let connect = |host: &Option<String>| Arc::new(Account::new(&self.settings, host.as_deref()));
        let account = Arc::clone(lock(&self.accounts).entry(host.clone()).or_insert_with_key(connect));
        Some(Arc::new(Blobs(Arc::new(Container {
            location: location.clone(),
            host,
            name: container,
            prefix,
            account,
        }))))
    }
}

#[derive(Clone, Debug)]
struct Blobs(Arc<Container>);

#[derive(Debug)]
struct Container {
    location: Location,
    host: Option<String>,
    name: String,
    prefix: String,
    account: Connection,
}

enum Found {
    Blob(Object),
    Directory,
    Nothing,
}

impl Found {
    fn blob(self) -> Option<Object> {
        if let Self::Blob(object) = self { Some(object) } else { None }
    }
}

impl Blobs {
    fn account(&self) -> Result<&Account> {
        // Not `Unusable`, which would say that one key is at fault.
        (*self.0.account).as_ref().map_err(|why| self.failed("", why.as_str()))
    }

    fn blob(&self, key: &str) -> Result<BlobClient> {
        let name = [&self.0.prefix, key].concat();
        if matches!(name.as_str(), "" | "." | "..") {
            return Err(Error::Unusable { place: self.describe(key), why: "no URL leads to this name".to_owned() });
        }
        self.account()?.blob(&self.0.name, &name).or_error(self, key)
    }

    fn describe(&self, key: &str) -> String {
        self.0.location.describe(key)
    }

    fn failed(&self, key: &str, cause: impl Into<BoxError>) -> Error {
        Error::Failed { place: self.describe(key), cause: cause.into() }
    }

    fn version(&self, key: &str, headers: &Headers) -> Result<Version> {
        Properties::of(headers).version().ok_or_else(|| self.failed(key, "the server sent no ETag"))
    }

    fn object(&self, key: &str, properties: &Properties, is_marked_complete: bool) -> Result<Object> {
        let object = properties.object(key, is_marked_complete, self.account()?.unfinished_for);
        object.ok_or_else(|| self.failed(key, "the server sent no size, date or ETag"))
    }

    fn listed(&self, key: &str, entry: &Entry) -> Result<Object> {
        self.object(key, &entry.properties, entry.is_marked_complete())
    }

    fn found(&self, key: &str, headers: &Headers) -> Result<Found> {
        let (properties, metadata) = (Properties::of(headers), metadata_of(headers));
        if properties.is_directory(metadata.get("hdi-isfolder").map(String::as_str)) {
            return Ok(Found::Directory);
        }
        Ok(Found::Blob(Object { metadata, ..self.object(key, &properties, is_marked_complete(headers))? }))
    }

    async fn look(&self, key: &str) -> Result<Found> {
        let response = self.blob(key)?.get_properties(None).await.or_absent(self, key)?;
        response.map_or(Ok(Found::Nothing), |response| self.found(key, response.headers()))
    }

    fn listing(&self, prefix: &str) -> Result<BoxStream<'static, Result<Object>>> {
        let options = BlobContainerClientListBlobsOptions {
            prefix: Some([&self.0.prefix, prefix].concat()).filter(|prefix| !prefix.is_empty()),
            // Metadata marks directories, and the copy status marks blobs that are not yet whole.
            include: Some(vec![ListBlobsIncludeItem::Metadata, ListBlobsIncludeItem::Copy]),
            ..Default::default()
        };
        let pages = self.account()?.container(&self.0.name).and_then(|client| client.list_blobs(Some(options)));
        let (pages, store, prefix) = (pages.or_error(self, prefix)?.into_pages(), self.clone(), prefix.to_owned());
        let pages = pages.map(move |page| {
            let page: Page = page.and_then(|page| page.into_body().xml()).or_error(&store, &prefix)?;
            let files = page.blobs.entries.iter().filter(|entry| !entry.is_directory());
            let objects = files.filter_map(|it| Some(store.listed(it.name().strip_prefix(&store.0.prefix)?, it)));
            Ok::<_, Error>(stream::iter(objects.collect::<Vec<_>>()))
        });
        Ok(pages.try_flatten().boxed())
    }

    async fn read_range(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let key = &object.key;
        download(|| async {
            let found = request_range(&self.blob(key)?, range.clone(), Some(&object.version)).await;
            self.collect(key, found.or_conflict(self, key)?.body, range.end - range.start).await
        })
        .await
    }

    async fn collect(&self, key: &str, body: AsyncResponseBody, size: u64) -> Result<Bytes, DownloadError> {
        collect(body.map_err(|error| unanswered(&error)), size, |cause| self.failed(key, cause)).await
    }
}

/// One request, with a body that is read as it arrives. By default the SDK would make many, and buffer them.
async fn request_range(
    blob: &BlobClient,
    range: Range<u64>,
    version: Option<&Version>,
) -> azure_core::Result<BlobClientDownloadResult> {
    let length = range.end - range.start;
    let options = BlobClientDownloadOptions {
        range: Some(HttpRange::new(range.start, length)),
        partition_size: NonZero::new(length as usize),
        if_match: version.map(e_tag),
        ..Default::default()
    };
    blob.download(Some(options)).await
}

fn e_tag(version: &Version) -> Etag {
    format!("\"{version}\"").into()
}

#[async_trait]
impl Store for Blobs {
    fn location(&self) -> &Location {
        &self.0.location
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::BUCKET
    }

    /// Azure turns a backslash into a slash, and may drop the dot that ends a segment.
    fn accepts(&self, key: &str) -> bool {
        let name = [&self.0.prefix, key].concat();
        is_plain_key(key)
            && name.len() <= MAX_KEY_BYTES
            && name.split('/').count() <= MAX_SEGMENTS
            && !key.contains('\\')
            && !key.split('/').any(|segment| segment.ends_with('.'))
    }

    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>> {
        self.listing(prefix).unwrap_or_else(|error| stream::iter([Err(error)]).boxed())
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        Ok(self.look(key).await?.blob())
    }

    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>> {
        download(|| async {
            let found = request_range(&self.blob(key)?, 0..limit.clamp(1, LARGEST_RANGE), None).await;
            let is_archived = |error| matches!(code(error), Some("BlobArchived" | "BlobBeingRehydrated"));
            // Without a limit, the caller cannot do without the content.
            if limit < u64::MAX && found.as_ref().is_err_and(is_archived) {
                return Ok(self.head(key).await?.map(|object| (object, None)));
            }
            let Some(found) = found.or_absent(self, key)? else { return Ok(None) };
            let Some(object) = self.found(key, &found.headers)?.blob() else { return Ok(None) };
            let bytes =
                if object.size <= limit { Some(self.collect(key, found.body, object.size).await?) } else { None };
            Ok(Some((object, bytes)))
        })
        .await
    }

    fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>> {
        self.open_at(object, 0)
    }

    fn open_at(&self, object: &Object, offset: u64) -> Result<Box<dyn Read + Send>> {
        let source = Arc::new((self.clone(), object.clone()));
        Ok(Box::new(RangeReader::new(offset..object.size, move |range| {
            let source = Arc::clone(&source);
            async move { source.0.read_range(&source.1, range).await }
        })))
    }

    async fn put(&self, key: &str, bytes: Bytes, metadata: Metadata, condition: Condition) -> Result<Version> {
        self.put_blob(key, bytes, &metadata, &condition).await
    }

    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>> {
        Ok(Box::new(BlockUpload::new(self, key, metadata)))
    }

    async fn stage_copy(
        &self,
        from: &Arc<dyn Store>,
        object: &Object,
        key: &str,
        metadata: Metadata,
    ) -> Result<Box<dyn Upload>> {
        if let Location::Azure { host, container, prefix } = from.location()
            && *host == self.0.host
            && object.size > PART_BYTES as u64
        {
            let (upload, name) = (BlockUpload::new(self, key, metadata.clone()), [prefix, &*object.key].concat());
            match upload.copy_blocks(container, &name, from, object).await {
                Ok(copy) => return Ok(Box::new(copy)),
                // A firewall may keep the server from its own blobs. If the source has changed, reading it will say so.
                Err(error) => tracing::debug!(%error, "the server did not copy the blob, so it is streamed"),
            }
        }
        stream_copy(from, object, self.upload(key, metadata)?).await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()> {
        let options = BlobClientDeleteOptions { if_match: version.map(e_tag), ..Default::default() };
        let deleted = self.blob(key)?.delete(Some(options)).await;
        match version {
            Some(_) => deleted.or_conflict(self, key).map(drop),
            None => deleted.or_absent(self, key).map(drop),
        }
    }
}
