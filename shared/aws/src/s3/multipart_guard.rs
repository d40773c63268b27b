//! Keeps a delete in raw from swallowing a multipart upload of the same key.
//!
//! S3 dates a multipart upload by its start. If the key is deleted meanwhile, the upload completes with success and
//! is never seen. So a delete first looks for such uploads. One can still begin just after the look; in a versioned
//! bucket its bytes then lie under the delete marker, and its event leads to [`S3::restore_hidden_upload`].

use std::collections::HashSet;
use std::time::{Duration, Instant};

use aws_sdk_s3::types::EncodingType;
use pipeline::store::{Condition, Error, Metadata, Result, Upload, Version};

use super::client::{Answer, is_unsupported};
use super::write::S3Upload;
use super::{S3, decoded};

/// The keys that had multipart uploads under way.
#[derive(Debug)]
pub struct OpenUploads {
    asked: Instant,
    /// `None` if there were more than one answer holds.
    keys: Option<HashSet<String>>,
}

impl S3 {
    /// Deletes that wait at the same time share one listing. Its "no" may be as old as `max_age`; a "yes" is always
    /// fresh, or the event of an upload that has just completed would be put off.
    pub(super) async fn is_being_uploaded(&self, key: &str, max_age: Duration) -> Result<bool> {
        let (now, full_key) = (Instant::now(), self.full_key(key));
        let is_open = |uploads: &OpenUploads| uploads.keys.as_ref().map(|keys| keys.contains(&full_key));
        let mut shared = self.0.open_uploads.lock().await;
        let is_usable =
            |last: &OpenUploads| last.asked + if is_open(last) == Some(true) { Duration::ZERO } else { max_age } >= now;
        if !shared.as_ref().is_some_and(is_usable) {
            *shared = Some(self.list_open_uploads("").await?);
        }
        let answer = shared.as_ref().and_then(is_open);
        drop(shared);
        match answer {
            Some(answer) => Ok(answer),
            None => Ok(is_open(&self.list_open_uploads(key).await?).unwrap_or(true)),
        }
    }

    async fn list_open_uploads(&self, prefix: &str) -> Result<OpenUploads> {
        let request = self.client().await.list_multipart_uploads().bucket(self.bucket()).prefix(self.full_key(prefix));
        let asked = Instant::now();
        let page = match request.encoding_type(EncodingType::Url).send().await {
            Err(error) if is_unsupported(&error) => return Ok(OpenUploads { asked, keys: Some(HashSet::new()) }),
            page => page.or_error(self, prefix).map_err(|error| needing("s3:ListBucketMultipartUploads", error))?,
        };
        let keys = page.uploads().iter().map(|upload| decoded(upload.key(), page.encoding_type()));
        Ok(OpenUploads { asked, keys: (page.is_truncated != Some(true)).then(|| keys.collect()) })
    }

    /// Copies the key's hidden upload, if it has one, back to the key. Says whether the key is worth reading again.
    pub(super) async fn restore_hidden_upload(&self, key: &str, taken: Option<&str>) -> Result<bool> {
        let Some(hidden) = self.hidden_upload(key).await?.filter(|hidden| taken != Some(&hidden.version.0)) else {
            return Ok(false);
        };
        let mut copy = S3Upload::new(self, key, Metadata::new());
        copy.copy_ranges(&self.path_of(key), Some(&hidden.id), &hidden.version, hidden.size).await?;
        // The copy is dated by its start, so it cannot displace an upload that comes after this second look.
        if self.hidden_upload(key).await?.is_some_and(|now| now.id == hidden.id) {
            match copy.commit(Condition::Absent).await {
                Err(error) if error.is_conflict() => {}
                committed => drop(committed?),
            }
            tracing::warn!(key, version = hidden.id, "brought back an upload that a delete had hidden");
        }
        Ok(true)
    }

    /// The key's newest version, if that is a multipart upload under a delete marker. No other kind can be swallowed,
    /// so any other was deleted on purpose.
    async fn hidden_upload(&self, key: &str) -> Result<Option<Hidden>> {
        let full_key = self.full_key(key);
        // The key itself sorts before the others with this prefix, and its newest entries come first.
        let request = self.client().await.list_object_versions().bucket(self.bucket()).prefix(&full_key).max_keys(20);
        let page = match request.encoding_type(EncodingType::Url).send().await {
            Err(error) if is_unsupported(&error) => return Ok(None),
            page => page.or_error(self, key).map_err(|error| needing("s3:ListBucketVersions", error))?,
        };
        let newest = page.versions().iter().find(|entry| decoded(entry.key(), page.encoding_type()) == full_key);
        let Some(newest) = newest.filter(|entry| entry.is_latest != Some(true)) else { return Ok(None) };
        let (version, id) = (self.version(key, newest.e_tag())?, newest.version_id.clone().unwrap_or_default());
        // The ETag of a multipart upload ends in a dash and its number of parts.
        Ok(version.0.contains('-').then(|| Hidden { id, version, size: newest.size.unwrap_or(0) as u64 }))
    }
}

struct Hidden {
    id: String,
    version: Version,
    size: u64,
}

fn needing(permission: &str, error: Error) -> Error {
    match error {
        Error::Denied { place, cause } => {
            let cause = format!("{cause}; {permission} is needed, to make sure that a delete loses no upload");
            Error::Denied { place, cause: cause.into() }
        }
        other => other,
    }
}
