//! What is kept between pulls, in `state/extract/NAME.json`: one file for an API and all its children.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use pipeline::document::Document;
use pipeline::document::pulls::{CompletePull, state_key};
use pipeline::store::Store;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::family::{Family, Member, account};
use super::progress::Parent;
use crate::delta::Watermark;
use crate::digest::Digest;
use crate::error::PullError;
use crate::state_file::{Nonce, StateFile};

#[derive(Serialize, Deserialize)]
pub struct State {
    #[serde(skip_deserializing)]
    nonce: Nonce,
    /// Which records the watermark speaks of.
    selection: Digest,
    account: Option<Digest>,
    pub finished: Option<Timestamp>,
    pub watermark: Option<Watermark>,
    /// The API has been seen to use the configured next link or cursor.
    paging_confirmed: bool,
    #[serde(default)]
    pub children: BTreeMap<String, ChildState>,
    /// Newest first. `pipeline::document::pulls` reads them from here.
    #[serde(default)]
    pub pulls: Vec<CompletePull>,
    /// The `Progress` of an unfinished pull, as it was when its last files were written.
    #[serde(rename = "place")]
    pub progress: Option<Box<RawValue>>,
    /// How many records of the first member that pull has read, for those who cannot open sealed progress.
    pub unfinished_records: Option<u64>,
    /// The saved state was for another request, and had a watermark, which has been dropped.
    #[serde(skip)]
    pub has_started_over: bool,
}

impl Document for State {}

#[derive(Serialize, Deserialize)]
pub struct ChildState {
    selection: Digest,
    /// A pull has asked it for every parent. Until then, its ancestors list everything, whatever their watermarks.
    pub has_all_parents: bool,
    /// It has answered for some parent, so its URL is no typo.
    pub has_answered: bool,
    paging_confirmed: bool,
    /// By [`Parent::key`].
    pub watermarks: HashMap<Digest, Watermark>,
    /// With no delta of its own: its records for the parents that the next pull may list again, unchanged.
    pub delivered: Vec<Digest>,
    /// Parents that seemed to be gone, and that a delta will not list again. The next pull asks once more.
    pub gone: Vec<Parent>,
}

impl ChildState {
    fn new(member: &Member) -> Self {
        Self {
            selection: member.selection,
            has_all_parents: false,
            has_answered: false,
            paging_confirmed: false,
            watermarks: HashMap::new(),
            delivered: Vec::new(),
            gone: Vec::new(),
        }
    }
}

impl State {
    pub fn file(store: &Arc<dyn Store>, family: &Family) -> StateFile {
        StateFile::new(store, state_key(&family.root().name), "`extract --reset` starts again")
    }

    pub fn new(family: &Family) -> Self {
        Self {
            nonce: Nonce,
            selection: family.root().selection,
            account: account(&family.root().api),
            finished: None,
            watermark: None,
            paging_confirmed: false,
            children: family.members[1..].iter().map(|child| (child.name.clone(), ChildState::new(child))).collect(),
            pulls: Vec::new(),
            progress: None,
            unfinished_records: None,
            has_started_over: false,
        }
    }

    /// The saved state, less whatever was saved for other settings than today's.
    pub async fn read(file: &mut StateFile, family: &Family) -> Result<Self, PullError> {
        let mut fresh = Self::new(family);
        let Some(mut saved) = file.read::<Self>().await? else { return Ok(fresh) };
        let is_other_account = saved.account.zip(fresh.account).is_some_and(|(then, now)| then != now);
        if saved.selection != fresh.selection || is_other_account {
            return Ok(Self { has_started_over: saved.watermark.is_some(), ..fresh });
        }
        for (name, child) in &mut fresh.children {
            if let Some(known) = saved.children.remove(name).filter(|known| known.selection == child.selection) {
                *child = known;
            }
        }
        Ok(Self { children: fresh.children, account: fresh.account, ..saved })
    }

    /// None for the member that has no parent.
    pub fn child(&self, member: &Member) -> Option<&ChildState> {
        self.children.get(&member.name)
    }

    /// `list` is the [`Parent::key`] of a child's list, and is ignored for the member that has no parent.
    pub fn watermark(&self, member: &Member, list: Digest) -> Option<&Watermark> {
        self.child(member).map_or(self.watermark.as_ref(), |child| child.watermarks.get(&list))
    }

    pub fn set_watermark(&mut self, member: &Member, list: Digest, watermark: Watermark) {
        match self.children.get_mut(&member.name) {
            Some(child) => drop(child.watermarks.insert(list, watermark)),
            None => self.watermark = Some(watermark),
        }
    }

    /// Once newer records of a list are in raw, those that the last pull delivered may no longer be the latest, and
    /// must not be passed over if they come again.
    pub fn forget_delivered(&mut self, member: &Member, list: Digest) {
        let watermark = match self.children.get_mut(&member.name) {
            Some(child) => {
                child.delivered.clear();
                child.watermarks.get_mut(&list)
            }
            None => self.watermark.as_mut(),
        };
        watermark.into_iter().for_each(|watermark| watermark.delivered.clear());
    }

    pub fn paging_confirmed(&mut self, member: &Member) -> &mut bool {
        self.children.get_mut(&member.name).map_or(&mut self.paging_confirmed, |child| &mut child.paging_confirmed)
    }

    pub fn drop_progress(&mut self) {
        (self.progress, self.unfinished_records) = (None, None);
    }
}
