//! Times that arrive as a count since 1970, or in a layout of their own.

use jiff::civil::{DateTime, Time, date};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::types::{ColumnType, Number};

/// More decimal places of a second than any clock gives, and few enough for 128 bits.
const MOST_PLACES: i64 = 24;

pub struct Converted {
    /// To the whole second. It is in UTC if the value named an instant.
    clock: DateTime,
    /// The digits after the point, as many as the value came with.
    fraction: String,
}

impl Converted {
    pub fn is_midnight(&self) -> bool {
        self.clock.time() == Time::midnight() && self.fraction.bytes().all(|digit| digit == b'0')
    }

    /// As RFC 3339.
    pub fn written_as(&self, to: ColumnType) -> String {
        let Self { clock, fraction } = self;
        let (point, zone) =
            (if fraction.is_empty() { "" } else { "." }, if to == ColumnType::Timestamp { "Z" } else { "" });
        if to == ColumnType::Date { clock.date().to_string() } else { format!("{clock}{point}{fraction}{zone}") }
    }
}

/// Reads a count since 1970, in a unit that is `unit_places` decimal places of a second.
pub fn from_count(text: &str, unit_places: u32) -> Option<Converted> {
    let number = Number::parse(text).ok()?;
    let own_places = number.written_scale().clamp(0, MOST_PLACES - i64::from(unit_places));
    let places = own_places as u32 + unit_places;
    let (count, per_second) = (number.to_scaled(own_places)?, 10_i128.pow(places));
    let seconds = SignedDuration::from_secs(count.div_euclid(per_second).try_into().ok()?);
    let clock = date(1970, 1, 1).at(0, 0, 0, 0).checked_add(seconds).ok().filter(|clock| clock.year() > 0)?;
    let fraction = format!("{:01$}", count.rem_euclid(per_second), places as usize);
    Some(Converted { clock, fraction: if places == 0 { String::new() } else { fraction } })
}

/// An error follows the value.
pub fn from_pattern(text: &str, pattern: &str, to: ColumnType) -> Result<Converted, String> {
    let read = |text: &str| clock(&strtime::parse(pattern, text)?, pattern, to);
    let clock = read(text).map_err(|cause| format!("is no time in the form {pattern:?}: {cause}"))?;
    // The parser reads a leap second as the second before it.
    let is_leap = |(at, _)| read(&format!("{}59{}", &text[..at], &text[at + 2..])).is_ok_and(|other| other == clock);
    if clock.second() == 59 && text.match_indices("60").any(is_leap) {
        return Err("is a leap second, which no type holds".into());
    }
    let nanoseconds = format!("{:09}", clock.subsec_nanosecond());
    let significant = nanoseconds.trim_end_matches('0');
    let has_fraction = strtime::parse(pattern, text).is_ok_and(|parts| parts.subsec_nanosecond().is_some());
    // Final zeros are not in the parsed time, so the fraction is looked up in the text.
    let mut numbers = text.rsplit(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let after_point = |digits: &str| text[..digits.as_ptr().addr() - text.as_ptr().addr()].ends_with(['.', ',']);
    let written =
        numbers.find(|digits| has_fraction && after_point(digits) && digits.trim_end_matches('0') == significant);
    let clock = clock.with().subsec_nanosecond(0).build().map_err(|cause| cause.to_string())?;
    Ok(Converted { clock, fraction: written.unwrap_or(significant).to_owned() })
}

fn clock(parts: &BrokenDownTime, pattern: &str, to: ColumnType) -> Result<DateTime, jiff::Error> {
    let names_instant = parts.offset().is_some() || pattern.contains("%s");
    if names_instant && to != ColumnType::Date {
        Ok(Offset::UTC.to_datetime(parts.to_timestamp()?))
    } else {
        parts.to_datetime()
    }
}

/// Tries the pattern on a time of our own. An error follows "which ".
pub fn check_pattern(pattern: &str, to: ColumnType) -> Result<(), String> {
    let sample = Timestamp::constant(981_173_106, 123_000_000).to_zoned(jiff::tz::TimeZone::UTC);
    let parts = strtime::format(pattern, &sample).and_then(|text| strtime::parse(pattern, text));
    let parts = parts.map_err(|cause| format!("cannot be used: {cause}"))?;
    clock(&parts, pattern, to).map_err(|cause| format!("does not give a whole date or time: {cause}"))?;
    let directives = ["%I", "%l", "%-I"];
    if directives.iter().any(|hour| pattern.contains(hour)) && parts.meridiem().is_none() {
        return Err("has an hour from 1 to 12, but no %p to tell morning from afternoon".into());
    }
    let has_offset = parts.offset().is_some() || pattern.contains("%s");
    let says_utc = ["Z", "UTC", "GMT"].iter().any(|zone| pattern.contains(zone));
    match to {
        ColumnType::Timestamp if !(has_offset || says_utc) => {
            Err("has no offset from UTC (%z), so its instant would be a guess; type = \"datetime\" takes it".into())
        }
        ColumnType::DateTime if has_offset => Err("has an offset from UTC, so it needs type = \"timestamp\"".into()),
        _ => Ok(()),
    }
}
