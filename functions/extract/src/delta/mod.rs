//! The watermark: how far it may move once a list has been read to its end.

mod delivered;
mod since;
mod value;

use jiff::{SignedDuration, Timestamp};
use pipeline::config::api::Delta;
use serde::{Deserialize, Serialize};

pub use delivered::{Delivered, MAX_REMEMBERED, Newest};
use since::units_per_second;
pub use since::{parameter, since};
pub use value::DeltaValue;
use value::Kind;

use crate::digest::Digest;
use crate::error::PullError;

/// A record is stamped before its transaction commits, and reaches a replica later still.
const SETTLING: SignedDuration = SignedDuration::from_secs(60);
/// The zone in which a time with no zone reads earliest.
const WESTERNMOST: SignedDuration = SignedDuration::from_hours(-12);
/// An API that compares only dates, in a zone of its own, rightly returns records this much older than was asked for.
const COARSEST_FILTER: SignedDuration = SignedDuration::from_hours(48);
/// With a plain number in no declared order, most of a pull may come once more, so more records are remembered.
const MAX_REMEMBERED_UNSORTED: usize = 200_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Watermark {
    /// Everything up to this is in raw.
    pub value: DeltaValue,
    /// The highest value that any pull has seen.
    highest: DeltaValue,
    /// The newest records of the last pull, which the next one may be given again.
    pub delivered: Vec<Digest>,
}

/// What one reading of a list has seen of the delta field.
#[derive(Serialize, Deserialize)]
pub struct DeltaTracker {
    /// By the server's clock. A page from a cache or a slow clock moves it back.
    began: Timestamp,
    highest: Option<DeltaValue>,
    /// The highest value known to have been given out when the pull began.
    certain: Option<DeltaValue>,
    last: Option<DeltaValue>,
    ascending: bool,
    pages: u64,
    /// What is left of [`Watermark::delivered`].
    delivered: Delivered,
    newest: Newest,
    /// The highest value of a record that `newest` had no room for.
    #[serde(default)]
    forgotten: Option<DeltaValue>,
    /// Records stamped after the pull began.
    pub changed: u64,
    /// Records without the field.
    #[serde(rename = "unmarked")]
    pub lacking: u64,
    /// Records from well before what was asked for.
    pub stale: u64,
}

impl DeltaTracker {
    pub fn new(watermark: Option<&Watermark>) -> Self {
        let highest = watermark.map(|watermark| watermark.highest);
        Self {
            began: Timestamp::MAX,
            highest,
            certain: highest,
            last: None,
            ascending: true,
            pages: 0,
            delivered: Delivered::new(watermark.map_or(&[], |watermark| &watermark.delivered)),
            newest: Newest::default(),
            forgotten: None,
            changed: 0,
            lacking: 0,
            stale: 0,
        }
    }

    /// For reading the list again. It keeps the first reading's start, since children fetched then are not fetched again.
    pub fn restarted(&self, watermark: Option<&Watermark>) -> Self {
        Self { began: self.began, certain: self.certain, pages: self.pages, ..Self::new(watermark) }
    }

    /// Notes the records of a page that the server read at `clock`. `since` is what was asked for.
    pub fn observe(
        &mut self,
        delta: &Delta,
        since: Option<DeltaValue>,
        clock: Timestamp,
        records: impl Iterator<Item = (Option<DeltaValue>, Digest)>,
    ) -> Result<(), PullError> {
        self.began = self.began.min(clock);
        let oldest = since.map(|since| oldest_expected(delta, since));
        for (value, digest) in records {
            let Some(value) = value else {
                self.lacking += 1;
                continue;
            };
            if self.highest.is_some_and(|highest| highest.kind() != value.kind()) {
                let cause = "mixes numbers, timestamps with a zone and timestamps without, which have no common order";
                return Err(PullError::Unproven(format!("{} {cause}", delta.field)));
            }
            self.highest = higher(self.highest, value);
            self.ascending &= self.last.is_none_or(|last| last.value <= value.value);
            self.last = Some(value);
            let start = clock_reading(delta, value, self.began);
            self.changed += u64::from(start.is_some_and(|start| value.value >= start));
            self.stale +=
                u64::from(oldest.is_some_and(|oldest| oldest.kind() == value.kind() && value.value < oldest.value));
            let most = if start.is_none() && !delta.sorted { MAX_REMEMBERED_UNSORTED } else { MAX_REMEMBERED };
            if let Some(forgotten) = self.newest.push(value, digest, most) {
                self.forgotten = higher(self.forgotten, forgotten);
            }
        }
        if self.pages == 0 {
            self.certain = self.highest;
        }
        self.pages += 1;
        Ok(())
    }

    /// Whether the last pull wrote this very record.
    pub fn was_delivered(&mut self, digest: Digest) -> bool {
        self.delivered.recognises(digest)
    }

    /// The watermark once the list has ended, if any record has ever had the field. Besides the records that are due
    /// to come again, it remembers further ones up to `spare`, in case the API returns more than it is asked for.
    pub fn finish(
        &mut self,
        delta: &Delta,
        before: Option<DeltaValue>,
        spare: usize,
        mut warn: impl FnMut(String),
    ) -> Result<Option<Watermark>, PullError> {
        let Some(highest) = self.highest else { return Ok(None) };
        // A record on a page already read may have changed since, and taken a value below one seen on a later page.
        let reached = match clock_reading(delta, highest, self.began.checked_sub(SETTLING).unwrap_or(Timestamp::MIN)) {
            Some(limit) => highest.at(highest.value.min(limit)),
            // In a list that is sorted by the field, it would have moved to the end and been read there.
            None if delta.sorted && self.ascending => highest,
            // No clock tells which numbers are that new, so the next pull asks for them once more.
            None => self.certain.unwrap_or(highest.at(0)),
        };
        if delta.sorted && !self.ascending {
            warn(format!("`delta.sorted` is not relied on, since {} did not ascend", delta.field));
        }
        let value = higher(before, reached).unwrap_or(reached);
        // A setting that does not suit the field fails here, before it is stored and fails every later pull.
        let next = since(delta, Some(value))?;
        if self.forgotten.is_some_and(|forgotten| next.is_none_or(|next| forgotten.value >= next.value)) {
            warn(
                "the next pull will be given more records again than can be remembered, and will write some twice. \
                 Set `delta.sorted` or `delta.unit` if one holds, or shorten `delta.overlap`"
                    .to_owned(),
            );
        }
        let lowest = next.map_or(i128::MIN, |next| oldest_expected(delta, next).value);
        Ok(Some(Watermark { value, highest, delivered: self.newest.digests(lowest, spare) }))
    }
}

/// What to say when no record has ever had the delta field.
pub fn never_found(delta: &Delta) -> String {
    format!("no record has a value at {}: is `delta.field` a typo?", delta.field)
}

fn higher(known: Option<DeltaValue>, value: DeltaValue) -> Option<DeltaValue> {
    known.filter(|known| known.value >= value.value).or(Some(value))
}

/// The lowest value that an API may rightly return when it is asked from `since`.
fn oldest_expected(delta: &Delta, since: DeltaValue) -> DeltaValue {
    since.at(since.value.saturating_sub(COARSEST_FILTER.as_nanos() * units_per_second(delta, since).unwrap_or(0)))
}

/// The lowest value with which the server can have stamped a record at that moment.
fn clock_reading(delta: &Delta, like: DeltaValue, moment: Timestamp) -> Option<i128> {
    let offset = match like.kind() {
        Kind::WallClock => {
            delta.utc_offset.map_or(WESTERNMOST, |zone| SignedDuration::from_secs(zone.0.seconds().into()))
        }
        Kind::Instant | Kind::Number => SignedDuration::ZERO,
    };
    Some((moment.as_nanosecond() + offset.as_nanos()) * units_per_second(delta, like)?)
}
