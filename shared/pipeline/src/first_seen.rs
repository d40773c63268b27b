//! When a file was first seen, which orders the uploads of a folder.
//!
//! A folder has no clock that dates arrivals: a copy keeps its old modification time. So a file counts as seen when the
//! sweep that finds it began, and modification times only order the files of one sweep. Sweeps that overlap, or that go
//! on after one was cut off, must agree on that. Each therefore notes its start until a sweep has finished everything,
//! and a file belongs to the first noted start at which it was already there.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::document::{self, Document};
use crate::error::{Error, Result};
use crate::store::{Condition, Object, Stores};

const KEY: &str = "unfinished-sweeps.json";
const MOST_STARTS: usize = 100;
const TRIES: usize = 50;

#[derive(Default, Serialize, Deserialize)]
struct Unfinished {
    /// When each unfinished sweep began, earliest first.
    starts: Vec<Timestamp>,
}

impl Document for Unfinished {}

/// One sweep's view of the starts, its own last. It is noted at the first file, so an idle sweep writes nothing.
pub struct SweepStarts {
    stores: Stores,
    starts: OnceCell<Vec<Timestamp>>,
}

impl SweepStarts {
    pub fn new(stores: &Stores) -> Self {
        Self { stores: stores.clone(), starts: OnceCell::new() }
    }

    pub async fn first_seen(&self, object: &Object) -> Result<Option<Timestamp>> {
        let note_start = || {
            update(&self.stores, |starts| {
                let after_last = starts.last().and_then(|last| last.checked_add(SignedDuration::from_nanos(1)).ok());
                starts.push(Timestamp::now().max(after_last.unwrap_or_default()));
                starts.drain(..starts.len().saturating_sub(MOST_STARTS));
            })
        };
        let starts = self.starts.get_or_try_init(note_start).await?;
        Ok(starts.iter().find(|start| **start >= object.changed).or(starts.last()).copied())
    }

    /// Called when every file that the sweep found is done.
    pub async fn finish(&self) -> Result<()> {
        let Some(own) = self.starts.get().and_then(|starts| starts.last()) else { return Ok(()) };
        update(&self.stores, |starts| starts.retain(|start| start > own)).await.map(drop)
    }
}

async fn update(stores: &Stores, change: impl Fn(&mut Vec<Timestamp>)) -> Result<Vec<Timestamp>> {
    let state = &*stores.state;
    for _ in 0..TRIES {
        let (seen, mut unfinished) = match document::read::<Unfinished>(state, KEY).await {
            Err(Error::Damaged { .. }) => (state.head(KEY).await?, Unfinished::default()),
            Err(error) if error.is_conflict() => continue,
            found => found?.map_or_else(Default::default, |(object, unfinished)| (Some(object), unfinished)),
        };
        change(&mut unfinished.starts);
        let written = match (&seen, unfinished.starts.is_empty()) {
            (None, true) => Ok(()),
            (Some(seen), true) => state.delete(KEY, Some(&seen.version)).await.map_err(Error::from),
            (_, false) => document::write(state, KEY, &unfinished, Condition::unchanged(seen.as_ref())).await.map(drop),
        };
        match written {
            Err(error) if error.is_conflict() => {}
            written => return written.map(|()| unfinished.starts),
        }
    }
    Err(Error::Contended { place: state.location().describe(KEY) })
}
