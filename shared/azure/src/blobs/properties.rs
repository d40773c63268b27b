//! What Azure says about a blob, in a listing or in headers, and what that means for the pipeline.

use std::collections::HashMap;
use std::time::Duration;

use azure_core::http::headers::Headers;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::percent_decode_str;
use pipeline::store::{Availability, Metadata, Object, Version};
use serde::Deserialize;

/// The metadata name that marks a blob as committed in one step by silversmith. Callers never see it.
const COMPLETE: &str = "silversmith_complete";

/// One page of a listing. The SDK's own model lacks `ResourceType`, which marks a Data Lake directory.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Page {
    pub blobs: Entries,
}

#[derive(Deserialize)]
pub struct Entries {
    #[serde(rename = "Blob", default)]
    pub entries: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Entry {
    name: Name,
    pub properties: Properties,
    #[serde(default)]
    metadata: Marks,
}

#[derive(Deserialize)]
struct Name {
    /// Set for a name that XML cannot carry.
    #[serde(rename = "@Encoded", default)]
    is_encoded: bool,
    #[serde(rename = "$text", default)]
    text: String,
}

#[derive(Default, Deserialize)]
struct Marks {
    /// See [`COMPLETE`].
    silversmith_complete: Option<String>,
    /// How Hadoop and AzCopy mark the empty blob that stands for a directory.
    #[serde(alias = "Hdi_isfolder")]
    hdi_isfolder: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Properties {
    #[serde(rename = "Content-Length")]
    size: String,
    #[serde(rename = "Last-Modified")]
    modified: String,
    etag: String,
    #[serde(rename = "Content-MD5")]
    md5: String,
    blob_type: String,
    access_tier: String,
    copy_status: String,
    lease_status: String,
    resource_type: String,
    sealed: String,
}

impl Entry {
    pub fn name(&self) -> String {
        let Name { is_encoded, text } = &self.name;
        if *is_encoded { percent_decode_str(text).decode_utf8_lossy().into_owned() } else { text.clone() }
    }

    pub fn is_directory(&self) -> bool {
        self.properties.is_directory(self.metadata.hdi_isfolder.as_deref())
    }

    pub fn is_marked_complete(&self) -> bool {
        self.metadata.silversmith_complete.is_some()
    }
}

impl Properties {
    pub fn of(headers: &Headers) -> Self {
        let text = |name: &'static str| headers.get_optional_str(&name.into()).unwrap_or_default().to_owned();
        Self {
            // The answer for a range has the whole size after a slash.
            size: text("content-range")
                .rsplit_once('/')
                .map_or_else(|| text("content-length"), |(_, size)| size.into()),
            modified: text("last-modified"),
            etag: text("etag"),
            // The answer for a range has the whole blob's MD5 under a name of its own.
            md5: text("x-ms-blob-content-md5") + &text("content-md5"),
            blob_type: text("x-ms-blob-type"),
            access_tier: text("x-ms-access-tier"),
            copy_status: text("x-ms-copy-status"),
            lease_status: text("x-ms-lease-status"),
            resource_type: text("x-ms-resource-type"),
            sealed: text("x-ms-blob-sealed"),
        }
    }

    pub fn is_directory(&self, folder_mark: Option<&str>) -> bool {
        let is_marked = folder_mark.is_some_and(|mark| mark.eq_ignore_ascii_case("true"));
        self.resource_type == "directory" || (is_marked && self.size == "0")
    }

    /// Headers quote an ETag, and listings do not.
    pub fn version(&self) -> Option<Version> {
        Some(self.etag.trim_matches('"')).filter(|tag| !tag.is_empty()).map(|tag| Version(tag.to_owned()))
    }

    /// `None` if the size, the date or the ETag is missing.
    pub fn object(&self, key: &str, is_marked_complete: bool, unfinished_for: Duration) -> Option<Object> {
        let (size, modified) = (self.size.parse().ok()?, DateTimeParser::new().parse_timestamp(&self.modified).ok()?);
        let is_recent = age(modified) < unfinished_for;
        // Data Lake and SFTP uploads begin as an empty blob. Deleting one, or an append blob, would break its writer.
        let may_grow = size == 0 || (self.blob_type == "AppendBlob" && self.sealed != "true");
        let availability = if self.access_tier == "Archive" {
            Availability::Archived
        } else if (may_grow && is_recent) || self.copy_status == "pending" || self.lease_status == "locked" {
            Availability::Unfinished
        } else {
            Availability::Ready
        };
        // A Data Lake file can be read after each flush, and nothing says whether more will come. But a flush clears the
        // MD5 unless its writer gives a new one, so a file that has one was written whole.
        let is_complete = !self.md5.is_empty() || self.sealed == "true" || is_marked_complete;
        let may_be_open = self.resource_type == "file" && !is_complete && is_recent;
        Some(Object { availability, may_be_open, ..Object::new(key, size, self.version()?, modified) })
    }
}

fn age(modified: Timestamp) -> Duration {
    Timestamp::now().duration_since(modified).try_into().unwrap_or_default()
}

pub fn is_marked_complete(headers: &Headers) -> bool {
    headers.iter().any(|(name, _)| name.as_str().strip_prefix("x-ms-meta-") == Some(COMPLETE))
}

pub fn metadata_of(headers: &Headers) -> Metadata {
    let own = headers.iter().filter_map(|(name, value)| Some((name.as_str().strip_prefix("x-ms-meta-")?, value)));
    let own = own.filter(|(name, _)| *name != COMPLETE);
    own.map(|(name, value)| (name.replace('_', "-"), value.as_str().to_owned())).collect()
}

/// Azure takes only C# identifiers as names, so `silversmith-format` is stored as `silversmith_format`.
pub fn for_azure(metadata: &Metadata) -> HashMap<String, String> {
    let identifier = |name: &str| {
        let start = if name.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
        start.to_owned() + &name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
    };
    metadata.iter().map(|(name, value)| (identifier(name), value.clone())).collect()
}

/// For a blob that is committed from blocks. Azure gives it no MD5, so a sweep would take it for one that may be open.
pub fn marked_complete(metadata: &Metadata) -> HashMap<String, String> {
    for_azure(metadata).into_iter().chain([(COMPLETE.to_owned(), "true".to_owned())]).collect()
}
