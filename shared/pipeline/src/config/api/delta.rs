//! `delta`: how to ask an API for only the records that changed, and the times and durations that go with it.

use std::time::Duration;

use engine::Path;
use jiff::fmt::strtime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::Deserialize;

use super::field::Param;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Delta {
    pub field: Path,
    pub param: Param,
    pub start: Option<Scalar>,
    pub overlap: Option<Overlap>,
    /// Text around `{}`, for a parameter such as `$filter=modified ge {}`.
    pub template: Option<String>,
    /// For a parameter that takes times in another form than the records have.
    pub format: Option<TimeFormat>,
    /// The API also returns records that equal the parameter, so a pull need not ask from just before the watermark.
    #[serde(default)]
    pub inclusive: bool,
    /// The API lists records in ascending order of the field, so a record that changes moves to the end.
    #[serde(default)]
    pub sorted: bool,
    /// Makes a number a timestamp: time since 1970 in this unit.
    pub unit: Option<EpochUnit>,
    /// The zone of timestamps that name none.
    pub utc_offset: Option<UtcOffset>,
}

/// A `strftime` pattern.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeFormat {
    pub pattern: String,
    /// The smallest difference that it shows, but at least a second.
    pub resolution: SignedDuration,
}

impl TryFrom<String> for TimeFormat {
    type Error = &'static str;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        let after = |time| strtime::format(&pattern, Timestamp::UNIX_EPOCH + time).ok();
        let steps = [1, 60, 3600, 86_400].map(SignedDuration::from_secs);
        let resolution = steps.into_iter().find(|step| after(*step) != after(SignedDuration::ZERO));
        let wrong = r#"expected a strftime pattern that shows at least the day, such as "%s" or "%Y-%m-%d %H:%M""#;
        Ok(Self { resolution: resolution.ok_or(wrong)?, pattern })
    }
}

impl TimeFormat {
    pub fn names_zone(&self) -> bool {
        self.pattern.contains("%s") || self.pattern.ends_with(['z', 'Z']) || self.pattern.ends_with("GMT")
    }

    /// In UTC. A time since 1970 is a number.
    pub fn write(&self, time: Timestamp) -> serde_json::Value {
        let text = time.strftime(&self.pattern).to_string();
        text.parse::<i64>().ok().filter(|_| self.pattern.starts_with("%s")).map_or(text.into(), Into::into)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EpochUnit {
    Seconds,
    Milliseconds,
    Microseconds,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct UtcOffset(pub jiff::tz::Offset);

impl TryFrom<String> for UtcOffset {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let zone = DateTimeParser::new().parse_time_zone(text).and_then(|zone| zone.to_fixed_offset());
        zone.map(Self).map_err(|_| r#"expected an offset such as "+00:00" or "-05:00""#)
    }
}

/// A watermark as JSON would hold it: a string or a number.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Scalar(pub serde_json::Value);

impl TryFrom<toml::Value> for Scalar {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) => Ok(Self(text.into())),
            toml::Value::Datetime(time) => Ok(Self(time.to_string().into())),
            toml::Value::Integer(number) => Ok(Self(number.into())),
            _ => Err("expected a timestamp or a whole number; put a decimal in quotes"),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum Overlap {
    Time(Duration),
    /// In the watermark's own unit, which for a written timestamp is seconds.
    Count(u64),
}

impl TryFrom<toml::Value> for Overlap {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::Integer(count) => count.try_into().map(Self::Count).map_err(|_| "must not be negative"),
            value => Period::try_from(value).map(|period| Self::Time(period.0)),
        }
    }
}

/// `"90s"`, `"5m"`, `"2d"`, or a number of seconds.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Period(pub Duration);

impl TryFrom<toml::Value> for Period {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = value.as_str().map_or_else(|| format!("{value}s"), str::to_owned);
        let signed = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        signed.and_then(Duration::try_from).map(Self).map_err(|_| r#"expected a duration such as "30s", "5m" or "2d""#)
    }
}
