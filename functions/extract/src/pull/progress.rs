//! How far an unfinished pull has come: the lists that are still to be read, and what the others yielded.

use std::collections::{HashMap, HashSet, VecDeque};

use jiff::Timestamp;
use pipeline::document::pulls::PulledFile;
use pipeline::secret::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::family::Family;
use crate::delta::{Delivered, DeltaTracker, DeltaValue, Newest, Watermark};
use crate::digest::Digest;
use crate::error::PullError;
use crate::http::ParentValues;
use crate::paging::Pager;
use crate::seal;

#[derive(Serialize, Deserialize)]
pub struct Progress {
    family: Digest,
    pub began: Timestamp,
    /// In the order of the family's members.
    pub members: Vec<MemberProgress>,
    /// The members' `files` hold all of this pull's records, and none twice.
    pub is_exact: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct MemberProgress {
    pub waiting: VecDeque<List>,
    pub files: Vec<PulledFile>,
    /// The parents that have been queued, since several records may have the same values.
    pub queued: HashSet<Digest>,
    /// Of lists that have ended, by [`Parent::key`]. They move into the state once all that they cover is in raw.
    pub watermarks: HashMap<Digest, Watermark>,
    /// What is left of `ChildState::delivered`, and what will replace it.
    pub delivered: Delivered,
    pub newest: Newest,
    pub gone: Vec<Parent>,
    /// Lists that have ended.
    pub lists: u64,
    /// Parents that lack a value for the request.
    pub skipped: u64,
    pub suspects_typo: bool,
    /// Some list had records, and none of them had the delta field.
    #[serde(default)]
    pub lacks_delta_field: bool,
    /// Some page had a list at `records`.
    pub has_list: bool,
}

/// One list to read: an API's own, or a child's for one parent.
#[derive(Default, Serialize, Deserialize)]
pub struct List {
    pub parent: Option<Parent>,
    /// None until its turn comes, which keeps a long queue small.
    pub reading: Option<Box<Reading>>,
    /// The first records that it wrote in this pull, and after a restart those of them that have not come again yet.
    pub written: Vec<Digest>,
    pub rewritten: Delivered,
    /// The number of runs in which it failed.
    pub failures: u8,
    #[serde(skip)]
    pub restarts: u8,
}

/// In format 1 as first released, one of these was all the progress there was.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    #[serde(rename = "walk")]
    pub pager: Pager,
    pub tracker: DeltaTracker,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parent {
    pub values: ParentValues,
    /// That of the parent record, or else of its nearest ancestor that has one.
    pub delta_value: Option<DeltaValue>,
    /// The last pull had this very record, and it has been listed again near the watermark.
    pub is_unchanged: bool,
    /// It lies before the watermark, and has been listed only for a child that is new.
    pub is_old: bool,
    /// It seemed to be gone in an earlier pull.
    pub is_retry: bool,
}

impl Parent {
    pub fn key(&self) -> Digest {
        Digest::of_json(&self.values)
    }
}

impl List {
    pub fn key(&self) -> Digest {
        self.parent.as_ref().map_or(Digest::of(&[]), Parent::key)
    }
}

impl Progress {
    /// With only the first member's list waiting.
    pub fn new(family: &Family) -> Self {
        let mut members: Vec<_> = family.members.iter().map(|_| MemberProgress::default()).collect();
        members[0].waiting.push_back(List::default());
        Self { family: family.digest(), began: Timestamp::now(), members, is_exact: true }
    }

    /// Links and cursors may hold a credential, so they are sealed with the family's `secrets`, if it has any.
    pub fn save(&self, secrets: &SecretString) -> Result<Box<RawValue>, PullError> {
        let has_secrets = !secrets.expose_secret().is_empty();
        let saved = if has_secrets { to_raw_value(&seal::seal(secrets, self)?) } else { to_raw_value(self) };
        saved.map_err(|error| PullError::Setup(error.to_string()))
    }

    /// None if it was saved with other secrets or members. Starting again is always safe.
    pub fn load(saved: &RawValue, secrets: &SecretString, family: &Family) -> Option<Self> {
        if let Some(reading) = Reading::saved_alone(saved).filter(|_| !family.has_children()) {
            let mut progress = Self { is_exact: false, ..Self::new(family) };
            progress.members[0].waiting[0].reading = Some(reading);
            return Some(progress);
        }
        let progress: Self = match serde_json::from_str::<String>(saved.get()) {
            Ok(sealed) => seal::open(secrets, &sealed)?,
            Err(_) => serde_json::from_str(saved.get()).ok()?,
        };
        (progress.family == family.digest()).then_some(progress)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &List> {
        self.members.iter().flat_map(|member| &member.waiting)
    }
}

impl Reading {
    pub fn saved_alone(saved: &RawValue) -> Option<Box<Self>> {
        serde_json::from_str(saved.get()).ok()
    }
}
