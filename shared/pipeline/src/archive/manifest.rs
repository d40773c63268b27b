//! What state remembers of an archive: its members, and how far the work on them has come.

use std::sync::Arc;

use engine::Report;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Recorded;
use super::member::Member;
use crate::context::Pipeline;
use crate::document::{self, Document};
use crate::error::{Error, Result};
use crate::names::hash;
use crate::store::{Condition, Object, Stores};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Contents {
    /// Text under an archive's name, which is taken as an ordinary file.
    #[default]
    NoArchive,
    Refused(Arc<Report>),
    Members {
        /// Whether the archive is compressed as a whole, like a `.tar.gz`.
        is_compressed: bool,
        members: Arc<[Member]>,
    },
}

/// Tells one upload of a key from the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Upload {
    pub version: String,
    pub modified: Timestamp,
    pub changed: Timestamp,
}

impl Upload {
    pub fn of(object: &Object) -> Self {
        Self { version: object.version.0.clone(), modified: object.modified, changed: object.changed }
    }
}

/// The contents of a key's newest upload. It outlives the archive, so that the next upload knows what it replaces.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub key: String,
    /// For `run`, the folder or prefix that holds the archive.
    pub input: Option<String>,
    /// How the keys of the members start.
    pub prefix: String,
    pub upload: Upload,
    /// The limits on members and on expansion that it was judged by.
    pub limits: (usize, u64),
    pub was_too_slow: bool,
    /// Ties a [`Checkpoint`] to this very manifest.
    pub stamp: String,
    pub contents: Contents,
    /// The keys of members that earlier uploads had and this one has not, while they may still have outputs.
    pub former: Vec<String>,
}

impl Document for Manifest {}

impl Manifest {
    /// The stored object, and the manifest unless a power cut has left that short.
    pub async fn read(stores: &Stores, key: &str) -> Result<(Option<Object>, Option<Self>)> {
        match document::read(&*stores.state, &name_of(key)).await {
            Err(Error::Damaged { .. }) => Ok((stores.state.head(&name_of(key)).await?, None)),
            found => Ok(found?.unzip()),
        }
    }

    /// A conflict if the stored manifest is no longer the one that was `seen`.
    pub async fn write(&self, pipeline: &Pipeline, seen: Option<&Object>) -> Result<()> {
        let (state, name) = (&pipeline.stores.state, name_of(&self.key));
        document::write(&**state, &name, self, Condition::unchanged(seen)).await?;
        if !pipeline.is_run() {
            state.sync(&[name]).await?;
        }
        Ok(())
    }

    pub(super) fn is_of_same_upload(&self, other: &Self) -> bool {
        (&self.input, &self.prefix, &self.upload, self.limits)
            == (&other.input, &other.prefix, &other.upload, other.limits)
    }

    pub(super) fn members(&self) -> &[Member] {
        match &self.contents {
            Contents::Members { members, .. } => members,
            _ => &[],
        }
    }

    pub(super) fn is_compressed(&self) -> bool {
        matches!(self.contents, Contents::Members { is_compressed: true, .. })
    }

    pub(super) fn key_of(&self, member: &Member) -> String {
        [&*self.prefix, &member.path].concat()
    }

    /// The keys of the members.
    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.members().iter().map(|member| self.key_of(member))
    }

    pub(super) fn recorded(&self) -> Recorded {
        Recorded { stamp: self.stamp.clone(), former: self.former.clone() }
    }
}

fn name_of(key: &str) -> String {
    format!("archives/{}.json", hash(key))
}

/// Lets the next invocation go on where this one ran out of time. A lost one costs only time.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The stamp of the manifest whose members are counted here.
    pub stamp: String,
    /// [`crate::config::Config::rules`] at the time.
    pub rules: u64,
    /// So many members, from the first on, have durable outputs.
    pub members_done: usize,
    /// Under `keep_raw`: the upload, once nothing is left to do for it.
    pub finished: Option<Upload>,
}

impl Document for Checkpoint {}

impl Checkpoint {
    pub async fn read(stores: &Stores, key: &str) -> Result<Self> {
        match document::read(&*stores.state, &Self::name_of(key)).await {
            Err(Error::Damaged { .. }) => Ok(Self::default()),
            found => Ok(found?.map(|(_, checkpoint)| checkpoint).unwrap_or_default()),
        }
    }

    pub async fn write(&self, stores: &Stores, key: &str) -> Result<()> {
        document::write(&*stores.state, &Self::name_of(key), self, Condition::Any).await.map(drop)
    }

    pub fn has_finished(&self, archive: &Object) -> bool {
        self.finished.as_ref().is_some_and(|upload| *upload == Upload::of(archive))
    }

    fn name_of(key: &str) -> String {
        format!("archives/{}.checkpoint.json", hash(key))
    }
}
