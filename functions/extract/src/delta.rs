//! The watermark: what to ask for, and how far it may move once a pull is complete.
//!
//! Every doubt is settled by asking for more. Records that come again unchanged are recognised and not written twice.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use pipeline::config::api::{Delta, EpochUnit, Overlap};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;
use crate::fault::Fault;
use crate::mark::{Kind, Mark, ONE};
use crate::page::Page;
use crate::request::{Request, text_of};

/// A record is stamped before its transaction commits, and reaches a replica later still.
const SETTLING: SignedDuration = SignedDuration::from_secs(60);
/// The zone in which a time with no zone reads earliest.
const WESTERNMOST: SignedDuration = SignedDuration::from_hours(-12);
/// How far a time is off at most if it is read in the wrong zone.
const WIDEST_OFFSET: SignedDuration = SignedDuration::from_hours(14);
/// An API that compares only dates, in a zone of its own, rightly returns records this much older than was asked for.
const COARSEST_FILTER: SignedDuration = SignedDuration::from_hours(48);
/// Of a pull's records, the newest are remembered, since any may come again. The others would be written twice.
const MAX_REMEMBERED: usize = 20_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Watermark {
    /// Everything up to this is in raw.
    pub value: Mark,
    /// The highest value that any pull has seen.
    highest: Mark,
    /// The newest records of the last pull, which the next one may be given again.
    pub delivered: Vec<Digest>,
}

/// What one pull has seen of the delta field.
#[derive(Serialize, Deserialize)]
pub struct Tracker {
    /// By the server's clock. A page from a cache or a slow clock moves it back.
    began: Timestamp,
    highest: Option<Mark>,
    /// The highest value known to have been given out when the pull began.
    certain: Option<Mark>,
    last: Option<Mark>,
    ascending: bool,
    pages: u64,
    /// What is left of `Watermark::delivered`. Counted, since equal records may be several records.
    delivered: HashMap<Digest, u64>,
    newest: Vec<(Mark, Digest)>,
    /// Records stamped after the pull began.
    pub changed: u64,
    pub unmarked: u64,
    /// Records from well before what was asked for.
    pub stale: u64,
}

impl Tracker {
    pub fn new(watermark: Option<&Watermark>) -> Self {
        let mut delivered = HashMap::new();
        for digest in watermark.iter().flat_map(|watermark| &watermark.delivered) {
            *delivered.entry(*digest).or_default() += 1;
        }
        let highest = watermark.map(|watermark| watermark.highest);
        Self {
            began: Timestamp::MAX,
            highest,
            certain: highest,
            last: None,
            ascending: true,
            pages: 0,
            delivered,
            newest: Vec::new(),
            changed: 0,
            unmarked: 0,
            stale: 0,
        }
    }

    /// Notes a page's values, and takes out the records that the last pull delivered. `since` is what was asked for.
    pub fn observe(&mut self, delta: &Delta, since: Option<Mark>, page: &mut Page) -> Result<(), Fault> {
        self.began = self.began.min(page.clock);
        let oldest = since.map(|since| {
            since.at(since
                .value
                .saturating_sub(COARSEST_FILTER.as_nanos() * units_per_second(delta, since).unwrap_or(0)))
        });
        for record in &page.records {
            let Some(mark) = record.mark else {
                self.unmarked += 1;
                continue;
            };
            if self.highest.is_some_and(|highest| highest.kind() != mark.kind()) {
                let cause = "mixes numbers, timestamps with a zone and timestamps without, which have no common order";
                return Err(Fault::unproven(&page.request.url, format!("{} {cause}", delta.field)));
            }
            self.highest = higher(self.highest, mark);
            self.ascending &= self.last.is_none_or(|last| last.value <= mark.value);
            self.last = Some(mark);
            self.changed += u64::from(clock_reading(delta, mark, self.began).is_some_and(|now| mark.value >= now));
            self.stale +=
                u64::from(oldest.is_some_and(|oldest| oldest.kind() == mark.kind() && mark.value < oldest.value));
            self.newest.push((mark, record.digest));
        }
        if self.pages == 0 {
            self.certain = self.highest;
        }
        self.pages += 1;
        if self.newest.len() > 2 * MAX_REMEMBERED {
            self.forget_oldest();
        }
        if !self.delivered.is_empty() {
            page.records.retain(|record| match self.delivered.get_mut(&record.digest) {
                Some(left @ 1..) => {
                    *left -= 1;
                    false
                }
                _ => true,
            });
        }
        Ok(())
    }

    fn forget_oldest(&mut self) {
        if self.newest.len() > MAX_REMEMBERED {
            self.newest.select_nth_unstable_by_key(MAX_REMEMBERED, |(mark, _)| Reverse(mark.value));
            self.newest.truncate(MAX_REMEMBERED);
        }
    }

    /// The watermark after a complete pull.
    pub fn finish(mut self, delta: &Delta, before: Option<Mark>) -> Result<Option<Watermark>, Fault> {
        let Some(highest) = self.highest else {
            let typo = Fault::Setup(format!("no record has a value at {}: is `delta.field` a typo?", delta.field));
            return if self.unmarked > 0 { Err(typo) } else { Ok(None) };
        };
        // A record on a page already read may have changed since, and taken a value below one seen on a later page.
        let reached = match clock_reading(delta, highest, self.began.checked_sub(SETTLING).unwrap_or(Timestamp::MIN)) {
            Some(limit) => highest.at(highest.value.min(limit)),
            // In a list sorted by the field, it would have moved to the end and been read there.
            None if self.ascending => highest,
            // No clock tells which numbers are that new, so they must stand through one more pull.
            None => self.certain.unwrap_or(highest.at(0)),
        };
        let value = higher(before, reached).unwrap_or(reached);
        // A setting that does not suit the field fails this pull, not every later one.
        since(delta, Some(value))?;
        self.forget_oldest();
        Ok(Some(Watermark { value, highest, delivered: self.newest.into_iter().map(|(_, digest)| digest).collect() }))
    }
}

fn higher(known: Option<Mark>, mark: Mark) -> Option<Mark> {
    known.filter(|known| known.value >= mark.value).or(Some(mark))
}

/// How many of the field's own units make a second, if it is a time at all.
fn units_per_second(delta: &Delta, like: Mark) -> Option<i128> {
    match (like.kind(), delta.unit) {
        (Kind::Number, None) => None,
        (Kind::Number, Some(EpochUnit::Milliseconds)) => Some(1000),
        (Kind::Number, Some(EpochUnit::Microseconds)) => Some(1_000_000),
        _ => Some(1),
    }
}

/// The lowest value with which the server can have stamped a record at that moment.
fn clock_reading(delta: &Delta, like: Mark, moment: Timestamp) -> Option<i128> {
    let offset = match like.kind() {
        Kind::WallClock => {
            delta.utc_offset.map_or(WESTERNMOST, |zone| SignedDuration::from_secs(zone.0.seconds().into()))
        }
        Kind::Instant | Kind::Number => SignedDuration::ZERO,
    };
    Some((moment.as_nanosecond() + offset.as_nanos()) * units_per_second(delta, like)?)
}

/// The value to ask from: the watermark, less the overlap, less one step, since an API that returns only what is
/// strictly newer would never give a record that arrives later with the watermark's own value.
pub fn since(delta: &Delta, watermark: Option<Mark>) -> Result<Option<Mark>, Fault> {
    let start = delta.start.as_ref().map(|start| Mark::try_from(start.0.clone())).transpose();
    let start = start.map_err(|cause| Fault::Setup(format!("`delta.start` is {cause}")))?;
    if delta.format.is_some() && watermark.or(start).is_some_and(|mark| units_per_second(delta, mark).is_none()) {
        return Err(Fault::Setup(format!(
            "`delta.format` writes a time, but {} is a number: set `delta.unit`",
            delta.field
        )));
    }
    let Some(watermark) = watermark else { return Ok(start) };
    if start.is_some_and(|start| (start.kind() == Kind::Number) != (watermark.kind() == Kind::Number)) {
        return Err(Fault::Setup(format!("one of `delta.start` and {} is a number, and one is not", delta.field)));
    }

    let per_second = units_per_second(delta, watermark);
    let overlap = match (delta.overlap, per_second) {
        (None, _) => 0,
        (Some(Overlap::Count(count)), _) => i128::from(count) * ONE,
        (Some(Overlap::Time(time)), Some(per_second)) => time.as_nanos().cast_signed() * per_second,
        (Some(Overlap::Time(_)), None) => {
            let advice = "set `delta.unit` if it counts time, or give the overlap as a number";
            return Err(Fault::Setup(format!(
                "`delta.overlap` is a duration, but {} is a number: {advice}",
                delta.field
            )));
        }
    };
    let in_units = |time: SignedDuration| time.as_nanos() * per_second.unwrap_or(0);
    // APIs often compare whole seconds, whatever they show.
    let sent_resolution = delta.format.as_ref().map_or(SignedDuration::from_secs(1), |format| format.resolution);
    let step = if delta.inclusive { 0 } else { watermark.resolution().max(in_units(sent_resolution)) };
    // If only one of the field and the format names a zone, nothing says how the API reads the other.
    let has_zone = watermark.kind() != Kind::WallClock;
    let zone_is_open = delta.format.as_ref().is_some_and(|format| format.names_zone() != has_zone);
    let doubt = if zone_is_open { in_units(WIDEST_OFFSET) } else { 0 };
    let since = watermark.at(watermark.value.saturating_sub(overlap + step + doubt));
    Ok(match start {
        Some(start) if start.value > since.value => Some(start),
        // Few APIs take a negative id, and asking for everything is as safe.
        None if since.value < 0 && watermark.value >= 0 => None,
        _ => Some(since),
    })
}

/// The parameter's value as it is sent.
pub fn parameter(delta: &Delta, since: Mark) -> Value {
    let value = match delta.format.as_ref().zip(units_per_second(delta, since)) {
        Some((format, per_second)) => {
            format.write(Timestamp::from_nanosecond(since.value / per_second).unwrap_or(Timestamp::UNIX_EPOCH))
        }
        None => since.into(),
    };
    delta.template.as_ref().map(|template| template.replace("{}", &text_of(&value)).into()).unwrap_or(value)
}

pub fn first_request(base: Request, delta: Option<&Delta>, since: Option<Mark>) -> Result<Request, Fault> {
    match delta.zip(since) {
        Some((delta, since)) => base.with(&delta.param, parameter(delta, since)),
        None => Ok(base),
    }
}
