//! A store under a prefix of an S3 bucket, on AWS or at any other endpoint.

mod client;
mod conditions;
mod multipart_guard;
mod write;

use std::collections::HashMap;
use std::io::Read;
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use aws_sdk_s3::primitives::{ByteStream, DateTime};
use aws_sdk_s3::types::{EncodingType, ObjectStorageClass, OptionalObjectAttributes, StorageClass};
use backon::Retryable;
use bytes::Bytes;
use engine::lock;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use pipeline::describe;
use pipeline::platform::Connector;
use pipeline::remote::{DownloadError, PART_BYTES, RangeReader, backoff, collect, download};
use pipeline::store::{
    Availability, BoxError, Capabilities, Condition, Error, Location, MAX_KEY_BYTES, Metadata, Object, Result, Store,
    Upload, Version, is_plain_key, stream_copy,
};
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;

use client::Answer;
use multipart_guard::OpenUploads;
use write::S3Upload;

/// How old a look for multipart uploads may be, where one that it misses is brought back by its own event.
const RECOVERABLE_LOOK_AGE: Duration = Duration::from_secs(5);

/// Opens `s3://` locations.
pub struct Buckets {
    /// Whether uploads are announced to this deployment, as they are on Lambda.
    pub gets_events: bool,
}

impl Connector for Buckets {
    fn open(&self, location: &Location) -> Option<Arc<dyn Store>> {
        let Location::S3 { bucket, prefix } = location else { return None };
        Some(Arc::new(S3::build(None, bucket, prefix, self.gets_events)))
    }
}

#[derive(Clone, Debug)]
pub struct S3(Arc<Bucket>);

#[derive(Debug)]
struct Bucket {
    location: Location,
    name: String,
    prefix: String,
    /// `None` stands for the process's own client.
    client: Option<Client>,
    gets_events: bool,
    /// Learnt from the objects that are read.
    is_versioned: AtomicBool,
    /// The condition that the server ignores, once it has been tested.
    ignored_condition: OnceCell<Option<&'static str>>,
    open_uploads: tokio::sync::Mutex<Option<OpenUploads>>,
    /// Multipart uploads that were dropped and are being aborted.
    aborts: Mutex<Vec<JoinHandle<()>>>,
}

impl S3 {
    /// `prefix` is empty or ends in a slash.
    pub fn with_client(client: Client, bucket: &str, prefix: &str) -> Self {
        Self::build(Some(client), bucket, prefix, false)
    }

    fn build(client: Option<Client>, bucket: &str, prefix: &str, gets_events: bool) -> Self {
        let location = Location::S3 { bucket: bucket.to_owned(), prefix: prefix.to_owned() };
        let (name, prefix) = (bucket.to_owned(), prefix.to_owned());
        let (is_versioned, ignored_condition, open_uploads, aborts) = Default::default();
        Self(Arc::new(Bucket {
            location,
            name,
            prefix,
            client,
            gets_events,
            is_versioned,
            ignored_condition,
            open_uploads,
            aborts,
        }))
    }

    fn aborts(&self) -> MutexGuard<'_, Vec<JoinHandle<()>>> {
        lock(&self.0.aborts)
    }

    async fn client(&self) -> &Client {
        match &self.0.client {
            Some(client) => client,
            None => client::shared().await,
        }
    }

    fn bucket(&self) -> &str {
        &self.0.name
    }

    fn full_key(&self, key: &str) -> String {
        [&self.0.prefix, key].concat()
    }

    fn path_of(&self, key: &str) -> String {
        [self.bucket(), "/", &self.0.prefix, key].concat()
    }

    async fn is_aws(&self) -> bool {
        self.0.client.is_none() && !client::has_custom_endpoint().await
    }

    fn failed(&self, key: &str, cause: impl Into<BoxError>) -> Error {
        Error::Failed { place: self.location().describe(key), cause: cause.into() }
    }

    fn version(&self, key: &str, e_tag: Option<&str>) -> Result<Version> {
        let e_tag = e_tag.ok_or_else(|| self.failed(key, "the server sent no ETag"))?;
        Ok(Version(e_tag.trim_matches('"').to_owned()))
    }

    fn object(&self, key: &str, size: Option<i64>, e_tag: Option<&str>, time: Option<DateTime>) -> Result<Object> {
        let size = size.and_then(|size| u64::try_from(size).ok());
        // Whole seconds, since some servers list more digits than their headers can carry.
        let modified = time.and_then(|time| Timestamp::from_second(time.secs()).ok());
        let (size, modified) = size.zip(modified).ok_or_else(|| self.failed(key, "the server sent no size or date"))?;
        let version = self.version(key, e_tag)?;
        Ok(Object::new(key, size, version, modified))
    }

    async fn list_page(&self, prefix: &str, token: Option<String>) -> Result<(Vec<Object>, Option<String>)> {
        let request = self.client().await.list_objects_v2().bucket(self.bucket()).prefix(self.full_key(prefix));
        // XML cannot carry every character that a key can.
        let request = request.encoding_type(EncodingType::Url);
        let request = request.optional_object_attributes(OptionalObjectAttributes::RestoreStatus);
        let page = request.set_continuation_token(token).send().await.or_error(self, prefix)?;
        let mut objects = Vec::with_capacity(page.contents().len());
        for entry in page.contents() {
            let key = decoded(entry.key(), page.encoding_type());
            let Some(key) = key.strip_prefix(&self.0.prefix) else { continue };
            let mut object = self.object(key, entry.size, entry.e_tag(), entry.last_modified)?;
            if matches!(entry.storage_class, Some(ObjectStorageClass::Glacier | ObjectStorageClass::DeepArchive)) {
                object.availability = match entry.restore_status() {
                    Some(restore) if restore.is_restore_in_progress == Some(false) => Availability::Ready,
                    // Other servers do not list whether an object is restored.
                    None if !self.is_aws().await => {
                        self.head(key).await?.map_or(Availability::Ready, |now| now.availability)
                    }
                    _ => Availability::Archived,
                };
            }
            objects.push(object);
        }
        Ok((objects, page.next_continuation_token.filter(|token| !token.is_empty())))
    }

    async fn read_range(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let key = &object.key;
        download(|| async {
            let request = self.client().await.get_object().bucket(self.bucket()).key(self.full_key(key));
            let request = request.range(format!("bytes={}-{}", range.start, range.end - 1));
            let found = request.if_match(e_tag(&object.version)).send().await.or_conflict(self, key)?;
            // Some servers ignore the condition.
            if self.version(key, found.e_tag())? != object.version {
                return Err(Error::conflict(self.location(), key).into());
            }
            self.collect(key, found.body, range.end - range.start).await
        })
        .await
    }

    async fn collect(&self, key: &str, mut body: ByteStream, size: u64) -> Result<Bytes, DownloadError> {
        let chunks = stream::poll_fn(|context| Pin::new(&mut body).poll_next(context));
        collect(chunks.map_err(|error| describe(&error)), size, |cause| self.failed(key, cause)).await
    }
}

/// A key from a listing.
fn decoded(key: Option<&str>, encoding: Option<&EncodingType>) -> String {
    match (key.unwrap_or_default(), encoding) {
        (key, Some(EncodingType::Url)) => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
        (key, _) => key.to_owned(),
    }
}

fn e_tag(version: &Version) -> String {
    format!("\"{version}\"")
}

/// The values of `If-Match` and `If-None-Match`.
fn headers(condition: &Condition) -> (Option<String>, Option<String>) {
    match condition {
        Condition::Any => (None, None),
        Condition::Absent => (None, Some("*".to_owned())),
        Condition::Is(version) => (Some(e_tag(version)), None),
    }
}

fn with_metadata(object: Object, metadata: Option<HashMap<String, String>>) -> Object {
    Object { metadata: metadata.into_iter().flatten().collect(), ..object }
}

#[async_trait]
impl Store for S3 {
    fn location(&self) -> &Location {
        &self.0.location
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { deletes_hide_uploads: true, ..Capabilities::BUCKET }
    }

    fn accepts(&self, key: &str) -> bool {
        is_plain_key(key) && self.0.prefix.len() + key.len() <= MAX_KEY_BYTES
    }

    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>> {
        let start = (self.clone(), prefix.to_owned(), None);
        let pages = stream::try_unfold(Some(start), |state| async move {
            let Some((store, prefix, token)) = state else { return Ok(None) };
            let (objects, token) = store.list_page(&prefix, token).await?;
            let next = token.is_some().then_some((store, prefix, token));
            Ok::<_, Error>(Some((stream::iter(objects).map(Ok), next)))
        });
        pages.try_flatten().boxed()
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        let request = self.client().await.head_object().bucket(self.bucket()).key(self.full_key(key));
        let Some(found) = request.send().await.or_absent(self, key)? else { return Ok(None) };
        let object = self.object(key, found.content_length, found.e_tag(), found.last_modified)?;
        let is_cold = found.archive_status.is_some()
            || matches!(found.storage_class, Some(StorageClass::Glacier | StorageClass::DeepArchive));
        let is_restored = found.restore().is_some_and(|restore| restore.contains(r#"ongoing-request="false""#));
        let availability = if is_cold && !is_restored { Availability::Archived } else { Availability::Ready };
        Ok(Some(with_metadata(Object { availability, ..object }, found.metadata)))
    }

    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>> {
        download(|| async {
            let request = self.client().await.get_object().bucket(self.bucket()).key(self.full_key(key));
            let found = request.send().await;
            if found.as_ref().is_err_and(|error| error.code() == Some("InvalidObjectState")) {
                let archived = |object| (Object { availability: Availability::Archived, ..object }, None);
                return Ok(self.head(key).await?.map(archived));
            }
            let Some(found) = found.or_absent(self, key)? else { return Ok(None) };
            self.0.is_versioned.store(found.version_id().is_some_and(|id| id != "null"), Relaxed);
            let object = self.object(key, found.content_length, found.e_tag(), found.last_modified)?;
            let bytes =
                if object.size <= limit { Some(self.collect(key, found.body, object.size).await?) } else { None };
            Ok(Some((with_metadata(object, found.metadata), bytes)))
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
        let (if_match, if_none_match) = headers(&condition);
        let client = self.client().await;
        let attempt = || {
            (client.put_object().bucket(self.bucket()).key(self.full_key(key)))
                .set_metadata(Some(metadata.clone().into_iter().collect()))
                .set_if_match(if_match.clone())
                .set_if_none_match(if_none_match.clone())
                .body(bytes.clone().into())
                .send()
        };
        let written = attempt.retry(backoff()).when(client::is_collision).await.or_conflict(self, key)?;
        self.version(key, written.e_tag())
    }

    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>> {
        Ok(Box::new(S3Upload::new(self, key, metadata)))
    }

    async fn stage_copy(
        &self,
        from: &Arc<dyn Store>,
        object: &Object,
        key: &str,
        metadata: Metadata,
    ) -> Result<Box<dyn Upload>> {
        if let Location::S3 { bucket, prefix } = from.location()
            && object.size > PART_BYTES as u64
        {
            let source = [bucket, "/", prefix, &object.key].concat();
            if let Some(copy) = S3Upload::new(self, key, metadata.clone()).copy_parts(&source, from, object).await? {
                return Ok(Box::new(copy));
            }
        }
        stream_copy(from, object, self.upload(key, metadata)?).await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()> {
        let request = self.client().await.delete_object().bucket(self.bucket()).key(self.full_key(key));
        let request = request.set_if_match(version.map(e_tag));
        let deleted = (|| request.clone().send()).retry(backoff()).when(client::is_collision).await;
        match version {
            Some(_) => deleted.or_conflict(self, key).map(drop),
            None => deleted.or_absent(self, key).map(drop),
        }
    }

    async fn take_away(&self, object: &Object) -> Result<()> {
        let is_recoverable = self.0.gets_events && self.0.is_versioned.load(Relaxed);
        if self
            .is_being_uploaded(&object.key, if is_recoverable { RECOVERABLE_LOOK_AGE } else { Duration::ZERO })
            .await?
        {
            return Err(Error::Busy { place: self.location().describe(&object.key) });
        }
        self.delete(&object.key, Some(&object.version)).await
    }

    async fn recover_hidden(&self, key: &str, taken: Option<&str>) -> Result<bool> {
        self.restore_hidden_upload(key, taken).await
    }

    async fn check_conditions(&self, scratch: &dyn Store) -> Result<()> {
        // An object that is written to raw raises an event, and may not be allowed.
        let scratch = if matches!(scratch.location(), Location::S3 { .. }) { scratch } else { self };
        let test = || async { if self.is_aws().await { Ok(None) } else { conditions::first_ignored(scratch).await } };
        let Some(ignored) = self.0.ignored_condition.get_or_try_init(test).await? else { return Ok(()) };
        let why = format!(
            "its server ignores {ignored}, so moving files out of it could destroy a newer upload; \
             set `keep_raw = true` under [storage] to leave them in place"
        );
        Err(Error::Unusable { place: self.location().to_string(), why })
    }

    async fn sync(&self, _keys: &[String]) -> Result<()> {
        let aborts = std::mem::take(&mut *self.aborts());
        futures::future::join_all(aborts).await;
        Ok(())
    }

    async fn check_access(&self) -> Result<()> {
        let request = self.client().await.list_objects_v2().bucket(self.bucket()).prefix(&self.0.prefix);
        request.max_keys(1).send().await.or_error(self, "").map(drop)
    }
}
