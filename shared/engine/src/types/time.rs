//! Dates and times as RFC 3339 writes them, with ISO 8601's shorter offsets and optional seconds.
//! Other forms have several readings, so none is guessed at.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

use super::Misfit;

/// Reads `text` against a picture in which `9` is a digit, and gives each run of digits.
fn numbers<const N: usize>(text: &str, picture: &str) -> Option<[i16; N]> {
    let mut numbers = [0; N];
    let mut place = 0;
    for (byte, expected) in text.bytes().zip(picture.bytes()) {
        match expected {
            b'9' if byte.is_ascii_digit() => numbers[place] = numbers[place] * 10 + i16::from(byte - b'0'),
            _ if byte == expected => place += 1,
            _ => return None,
        }
    }
    (text.len() == picture.len()).then_some(numbers)
}

/// Reads a date such as `2024-01-31`, in the years 1 to 9999.
pub fn parse_date(text: &str) -> Result<Date, Misfit> {
    let date = numbers(text, "9999-99-99").and_then(|[year, month, day]| Date::new(year, month as i8, day as i8).ok());
    date.filter(|date| date.year() > 0).ok_or(Misfit::NotA("a date such as 2024-01-31"))
}

/// A time such as `09:30` or `09:30:00.125`. It prints with seconds, and without a fraction's final zeros.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct TimeOfDay<'a> {
    /// The time to the whole second.
    pub whole: Time,
    /// The digits after the point, without final zeros.
    pub fraction: &'a str,
}

impl<'a> TimeOfDay<'a> {
    /// Reads a time that has no offset from UTC.
    pub fn parse(text: &'a str) -> Result<Self, Misfit> {
        let time = Self::parse_start(text).filter(|(_, rest)| rest.is_empty());
        time.map(|(time, _)| time).ok_or(Misfit::NotA("a time such as 09:30:00"))
    }

    /// The time at the start of `text`, and what follows it.
    fn parse_start(text: &'a str) -> Option<(Self, &'a str)> {
        let has_seconds = text.as_bytes().get(5) == Some(&b':');
        let picture = if has_seconds { "99:99:99" } else { "99:99" };
        let (clock, rest) = text.split_at_checked(picture.len())?;
        let [hour, minute, second] = numbers(clock, picture)?;
        let whole = Time::new(hour as i8, minute as i8, second as i8, 0).ok()?;
        let Some(rest) = rest.strip_prefix('.').filter(|_| has_seconds) else {
            return Some((Self { whole, fraction: "" }, rest));
        };
        let (fraction, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        (!fraction.is_empty()).then(|| (Self { whole, fraction: fraction.trim_end_matches('0') }, rest))
    }

    /// Checks that so many decimal places of a second hold the time.
    pub fn check_digits(&self, digits: usize) -> Result<(), Misfit> {
        Misfit::unless_within(self.fraction.len() as i64, digits as i64, "decimal places of a second")
    }
}

impl fmt::Display for TimeOfDay<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.whole, if self.fraction.is_empty() { "" } else { "." }, self.fraction)
    }
}

/// A day and a time of day, with or without an offset from UTC. It prints as RFC 3339, with a numeric offset or none.
///
/// ```
/// use silversmith_engine::types::Moment;
///
/// let moment = Moment::parse("2024-03-01 01:00+02")?;
/// assert_eq!(moment.to_string(), "2024-03-01T01:00:00+02:00");
/// assert_eq!(moment.in_utc()?.to_string(), "2024-02-29T23:00:00");
/// # Ok::<(), silversmith_engine::types::Misfit>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment<'a> {
    /// The day, where the time was taken.
    pub date: Date,
    /// Midnight, if only a date was written.
    pub time: TimeOfDay<'a>,
    /// Minutes east of UTC.
    pub offset: Option<i16>,
}

impl<'a> Moment<'a> {
    /// Reads a date, or a date and a time with a `T` or a space between them.
    pub fn parse(text: &'a str) -> Result<Self, Misfit> {
        let read = || {
            let (date, rest) = text.split_at_checked(10)?;
            let (time, zone) = match rest {
                "" => Default::default(),
                _ => TimeOfDay::parse_start(rest.strip_prefix(['T', 't', ' '])?)?,
            };
            let offset = match zone {
                "" => None,
                "Z" | "z" | " UTC" => Some(0),
                _ => Some(minutes_east(zone.strip_prefix(' ').unwrap_or(zone))?),
            };
            Some(Self { date: parse_date(date).ok()?, time, offset })
        };
        read().ok_or(Misfit::NotA("a timestamp such as 2024-01-31T09:30:00Z"))
    }

    /// The same moment, if it has an offset and so names one instant.
    pub fn as_instant(self) -> Result<Self, Misfit> {
        self.offset.map(|_| self).ok_or(Misfit::NoOffset)
    }

    /// The same reading of the clock with no offset, if that drops nothing but a mention of UTC.
    pub fn without_offset(self) -> Result<Self, Misfit> {
        if self.offset.unwrap_or(0) == 0 { Ok(Self { offset: None, ..self }) } else { Err(Misfit::HasOffset) }
    }

    /// What a clock in UTC shows at this moment, with no offset. A moment that has none stays as it is.
    pub fn in_utc(self) -> Result<Self, Misfit> {
        let shift = SignedDuration::from_mins(self.offset.unwrap_or(0).into());
        let utc = self.date.to_datetime(self.time.whole).checked_sub(shift);
        let utc = utc.ok().filter(|utc| utc.year() > 0).ok_or(Misfit::OutsideCalendar)?;
        Ok(Self { date: utc.date(), time: TimeOfDay { whole: utc.time(), ..self.time }, offset: None })
    }

    /// Microseconds since 1970 began in UTC. A moment with no offset counts as UTC, and further digits are left out.
    pub fn microseconds(&self) -> i64 {
        let since = self.date.to_datetime(self.time.whole).duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
        let seconds = since.as_secs() - 60 * i64::from(self.offset.unwrap_or(0));
        let digits = self.time.fraction.bytes().chain(std::iter::repeat(b'0')).take(6);
        digits.fold(seconds, |sum, digit| sum * 10 + i64::from(digit - b'0'))
    }
}

impl fmt::Display for Moment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}T{}", self.date, self.time)?;
        let Some(minutes) = self.offset else { return Ok(()) };
        write!(f, "{}{:02}:{:02}", if minutes < 0 { '-' } else { '+' }, minutes.abs() / 60, minutes.abs() % 60)
    }
}

/// Reads `+02:00`, `+0200` or `+02`.
fn minutes_east(offset: &str) -> Option<i16> {
    let size = offset.strip_prefix(['+', '-'])?;
    let compact = || numbers(size, "9999").map(|[both]| [both / 100, both % 100]);
    let whole = || numbers(size, "99").map(|[hours]| [hours, 0]);
    let [hours @ 0..24, minutes @ 0..60] = numbers(size, "99:99").or_else(compact).or_else(whole)? else { return None };
    Some((hours * 60 + minutes) * if offset.starts_with('-') { -1 } else { 1 })
}
