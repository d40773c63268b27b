//! What a store says about one stored file.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use engine::Report;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Readers;

/// Lower-case ASCII names with ASCII values, 2 KB in all.
pub type Metadata = BTreeMap<String, String>;

/// Tells one state of an object from another. Equal bytes share one on S3, and get a new one elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version(pub String);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// An object that is not ready is counted and left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    Ready,
    /// It cannot be read until someone restores it.
    Archived,
    /// Its upload may still be under way, as when it begins as an empty object.
    Unfinished,
}

#[derive(Clone, Debug)]
pub struct Object {
    /// Relative to the store's location.
    pub key: String,
    pub size: u64,
    pub version: Version,
    pub modified: Timestamp,
    /// In a folder, the file's change time, which no program can set back. Elsewhere it is `modified`.
    pub changed: Timestamp,
    /// Empty in a listing.
    pub metadata: Metadata,
    pub readers: Readers,
    pub availability: Availability,
    /// Set for a file that can be read, but whose writer may add to it. Only an event tells that it closed.
    pub may_be_open: bool,
    /// A symbolic link that leads to no regular file. Its content is the text of the link.
    pub dead_link: bool,
    /// It lies inside an archive, and has that one's times and readers.
    pub is_member: bool,
    /// Why it is rejected unread, as a damaged archive is.
    pub refusal: Option<Arc<Report>>,
}

impl Object {
    pub fn new(key: &str, size: u64, version: Version, modified: Timestamp) -> Self {
        Self {
            key: key.to_owned(),
            size,
            version,
            modified,
            changed: modified,
            metadata: Metadata::new(),
            readers: Readers::Anyone,
            availability: Availability::Ready,
            may_be_open: false,
            dead_link: false,
            is_member: false,
            refusal: None,
        }
    }
}

/// Equal objects come from the same write, whatever has happened to their permissions or storage class since.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, self.size, &self.version, self.modified, &self.metadata)
            == (&other.key, other.size, &other.version, other.modified, &other.metadata)
    }
}

impl Eq for Object {}
