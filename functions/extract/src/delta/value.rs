//! A value of the delta field: compared exactly, and written back the way that the API writes it.

use std::fmt::Write;

use engine::types::Number;
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use jiff::fmt::temporal::{Pieces, PiecesOffset};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One second, or the number one.
pub const ONE: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub struct DeltaValue {
    /// In billionths: of a number, or of a second since 1970. A time with no zone counts as if it were UTC.
    pub value: i128,
    form: Form,
}

#[derive(Clone, Copy, Debug)]
enum Form {
    Number {
        decimals: u32,
        quoted: bool,
    },
    Date,
    /// `decimals` is None in a time without seconds.
    Time {
        separator: char,
        decimals: Option<u32>,
        zone: Zone,
    },
}

#[derive(Clone, Copy, Debug)]
enum Zone {
    Unnamed,
    Zulu,
    Numeric { offset: Offset, colon: bool },
}

/// Only values of one kind can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    Instant,
    WallClock,
}

impl DeltaValue {
    pub fn from_string(text: &str) -> Option<Self> {
        if text.as_bytes().get(4) == Some(&b'-') {
            return Self::timestamp(text).or_else(|| Self::timestamp(&format!("{}Z", text.strip_suffix(" UTC")?)));
        }
        Self::number(text, true).or_else(|| Self::serialised_instant(text))
    }

    /// What Flask's `jsonify` and OData 2 make of a time. No filter takes those forms, so it goes back as ISO 8601.
    fn serialised_instant(text: &str) -> Option<Self> {
        let instant = match text.strip_prefix("/Date(").and_then(|rest| rest.strip_suffix(")/")) {
            Some(milliseconds) => Timestamp::from_millisecond(milliseconds.trim_end_matches("+0000").parse().ok()?),
            None => rfc2822::DateTimeParser::new().parse_timestamp(text),
        };
        Self::timestamp(&instant.ok()?.to_string())
    }

    pub fn number(text: &str, quoted: bool) -> Option<Self> {
        let number = Number::parse_padded(text)?;
        let decimals = number.written_scale().clamp(0, 9) as u32;
        // Rounding down only asks for a little more.
        Some(Self { value: number.floor_scaled(9)?, form: Form::Number { decimals, quoted } })
    }

    fn timestamp(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        let zone = match pieces.offset() {
            None => Zone::Unnamed,
            Some(PiecesOffset::Zulu) => Zone::Zulu,
            Some(other) => {
                let colon = !text.as_bytes().last_chunk::<4>()?.iter().all(u8::is_ascii_digit);
                Zone::Numeric { offset: other.to_numeric_offset(), colon }
            }
        };
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let value = zone.offset().to_timestamp(civil).ok()?.as_nanosecond();
        let form = match (pieces.time(), text.as_bytes()) {
            (None, _) => Form::Date,
            (Some(_), bytes) => {
                let fraction = bytes.get(19..).and_then(|rest| rest.strip_prefix(b".")).unwrap_or_default();
                let decimals = fraction.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count() as u32;
                let decimals = (bytes.get(16) == Some(&b':')).then_some(decimals);
                Form::Time { separator: char::from(*bytes.get(10)?), decimals, zone }
            }
        };
        Some(Self { value, form })
    }

    pub fn kind(self) -> Kind {
        match self.form {
            Form::Number { .. } => Kind::Number,
            Form::Date | Form::Time { zone: Zone::Unnamed, .. } => Kind::WallClock,
            Form::Time { .. } => Kind::Instant,
        }
    }

    /// The smallest difference that this form can show.
    pub fn resolution(self) -> i128 {
        match self.form {
            Form::Number { decimals, .. } | Form::Time { decimals: Some(decimals), .. } => 10i128.pow(9 - decimals),
            Form::Time { decimals: None, .. } => 60 * ONE,
            Form::Date => 86_400 * ONE,
        }
    }

    /// Another value in this form, rounded down to what the form can show.
    pub fn at(self, value: i128) -> Self {
        Self { value: value.saturating_sub(value.rem_euclid(self.resolution())), form: self.form }
    }

    fn text(self) -> String {
        let civil =
            |offset: Offset| offset.to_datetime(Timestamp::from_nanosecond(self.value).unwrap_or(Timestamp::MIN));
        let fraction = |billionths: u128, decimals: u32| match decimals {
            0 => String::new(),
            _ => format!(".{:09}", billionths % ONE.unsigned_abs())[..=decimals as usize].to_owned(),
        };
        match self.form {
            Form::Number { decimals, .. } => {
                let (sign, size) = (if self.value < 0 { "-" } else { "" }, self.value.unsigned_abs());
                format!("{sign}{}{}", size / ONE.unsigned_abs(), fraction(size, decimals))
            }
            Form::Date => civil(Offset::UTC).date().to_string(),
            Form::Time { separator, decimals, zone } => {
                let time = civil(zone.offset());
                let mut text = format!("{}{separator}{:02}:{:02}", time.date(), time.hour(), time.minute());
                if let Some(decimals) = decimals {
                    let billionths = self.value.rem_euclid(ONE).unsigned_abs();
                    let _ = write!(text, ":{:02}{}", time.second(), fraction(billionths, decimals));
                }
                text + &zone.text()
            }
        }
    }
}

impl Zone {
    fn offset(self) -> Offset {
        match self {
            Self::Numeric { offset, .. } => offset,
            Self::Unnamed | Self::Zulu => Offset::UTC,
        }
    }

    fn text(self) -> String {
        match self {
            Self::Unnamed => String::new(),
            Self::Zulu => "Z".to_owned(),
            Self::Numeric { offset, colon } => {
                let (sign, minutes) = (if offset.is_negative() { '-' } else { '+' }, offset.seconds().abs() / 60);
                format!("{sign}{:02}{}{:02}", minutes / 60, if colon { ":" } else { "" }, minutes % 60)
            }
        }
    }
}

impl From<DeltaValue> for Value {
    fn from(value: DeltaValue) -> Self {
        let text = value.text();
        match value.form {
            Form::Number { quoted: false, .. } => text.parse().map_or(Self::String(text), Self::Number),
            _ => Self::String(text),
        }
    }
}

impl TryFrom<Value> for DeltaValue {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let parsed = match &value {
            Value::String(text) => Self::from_string(text),
            Value::Number(number) => Self::number(number.as_str(), false),
            _ => None,
        };
        parsed.ok_or("neither an ISO 8601 timestamp nor a number")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(json: &str) -> DeltaValue {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn is_written_back_as_it_came() {
        for json in [
            r#""2024-02-29T23:59:59Z""#,
            r#""2024-03-01T00:30:00.120+05:30""#,
            r#""2024-03-01T00:30:00.000000-0800""#,
            r#""2024-03-01 00:30:00""#,
            r#""2024-03-01T00:30""#,
            r#""2024-03-01""#,
            r#""1549312452.000200""#,
            "12345678901234567890123",
            "-0.50",
        ] {
            assert_eq!(serde_json::to_string(&parsed(json)).unwrap(), json);
        }
    }

    #[test]
    fn compares_by_value_not_by_text() {
        for (lower, higher) in [
            (r#""2024-01-01T10:00:00+02:00""#, r#""2024-01-01T09:00:00Z""#),
            (r#""2024-01-01T10:00:00Z""#, r#""2024-01-01T10:00:00.1Z""#),
            (r#""9""#, r#""10""#),
            ("9007199254740992", "9007199254740993"),
            ("999", "1e3"),
            ("-2", "-1.5"),
        ] {
            assert!(parsed(lower).value < parsed(higher).value, "{lower} < {higher}");
        }
    }

    #[test]
    fn refuses_what_has_no_order() {
        for text in ["", "yesterday", "03/04/2024", "2024-13-01", "1e999999999", "1.2.3", "-", &"9".repeat(40)] {
            assert!(DeltaValue::from_string(text).is_none(), "{text}");
        }
    }
}
