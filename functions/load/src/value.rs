//! Whether a column can hold a value exactly. Servers round, cut and reinterpret without a word, so every value is
//! judged here, and is sent in a form that has one reading.

use std::fmt::Write;

use encoding_rs::Encoding;
use engine::types::{ColumnType, Misfit, Moment, Number, TimeOfDay, TypedValue};
use serde_json::Value;
use serde_json::value::RawValue;

/// What a column can hold, as its database's catalog tells.
#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    Text(Text),
    /// MySQL's ENUM, which would also take another case, or a label's number.
    Choice(Vec<String>),
    Integer {
        min: i128,
        max: i128,
    },
    /// MySQL's BOOLEAN, which is a small integer.
    Flag,
    Boolean,
    Decimal {
        whole_digits: i64,
        scale: i64,
    },
    Float32,
    Float64,
    Date,
    Time {
        digits: usize,
    },
    Timestamp {
        digits: usize,
        zone: Zone,
    },
    Uuid,
    IpAddress,
    Json(JsonNumbers),
    /// PostgreSQL's array of one dimension, filled from a JSON array.
    Array(Box<Kind>),
    /// A type whose conversions are not known here. Nothing is loaded into it.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Text {
    pub length: Length,
    pub repertoire: Repertoire,
    /// CHAR(n), which cannot tell a final space from its own padding.
    pub padded: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Length {
    Any,
    Characters(usize),
    Bytes(usize),
    Utf16Units(usize),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Repertoire {
    Unicode,
    WithoutNul,
    /// MySQL's three-byte `utf8`.
    BasicPlane,
    CodePage(&'static Encoding),
    Ascii,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum JsonNumbers {
    Exact,
    /// MySQL keeps 64-bit integers, and makes a double of every other number.
    Doubles,
}

/// What a timestamp column does with an offset from UTC.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Zone {
    /// The column holds instants, so a value must have an offset.
    Required,
    /// The same, but the session reads every value as UTC.
    RequiredAsUtc,
    /// The column would drop an offset, so only UTC is taken.
    Absent,
    /// The column keeps no offset, but the database has nothing better for an instant, so the value is moved to UTC.
    Utc,
}

impl Zone {
    fn fit(self, text: &str, digits: usize) -> Result<Moment<'_>, Misfit> {
        let moment = Moment::parse(text)?;
        moment.time.check_digits(digits)?;
        match self {
            Self::Required => moment.as_instant(),
            Self::RequiredAsUtc => moment.as_instant()?.in_utc(),
            Self::Absent => moment.without_offset(),
            Self::Utc => moment.in_utc(),
        }
    }
}

fn written(value: impl std::fmt::Display, scratch: &mut String) -> &str {
    write!(scratch, "{value}").expect("a String takes any text");
    scratch
}

impl Kind {
    pub fn signed(bits: u32) -> Self {
        Self::Integer { min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1 }
    }

    pub fn unsigned(bits: u32) -> Self {
        Self::Integer { min: 0, max: (1 << bits) - 1 }
    }

    pub fn decimal(precision: i64, scale: i64) -> Self {
        Self::Decimal { whole_digits: precision - scale, scale }
    }

    /// Whether the server's `<` on this column tells older from newer. On text, "10" comes before "9".
    pub fn is_ordered(&self) -> bool {
        use Kind::*;
        matches!(self, Integer { .. } | Decimal { .. } | Float32 | Float64 | Date | Timestamp { .. })
    }

    /// Whether the column is likely to refuse values of the `expected` type, as an integer column refuses decimals.
    pub fn is_narrower_sort_than(&self, expected: ColumnType) -> bool {
        use ColumnType::*;
        match (expected, self) {
            // `Text` is also the expected type when nothing is known about the values.
            (Text(_), _) | (_, Self::Text(_) | Self::Unknown) => false,
            (Integer | Decimal { scale: Some(0), .. }, Self::Integer { .. }) => false,
            (Integer | Decimal { .. } | Double, Self::Decimal { .. } | Self::Float32 | Self::Float64) => false,
            (Boolean, Self::Boolean | Self::Flag) | (Date, Self::Date) | (Json, Self::Array(_)) => false,
            (Date | Timestamp | DateTime, Self::Timestamp { .. }) => false,
            (_, kind) => !matches!(kind, Self::Json(_)) || !matches!(expected, Json),
        }
    }

    pub fn can_be_key(&self) -> bool {
        !matches!(self, Self::Float32 | Self::Float64 | Self::IpAddress | Self::Json(_) | Self::Array(_))
    }

    /// The text to send for this value, or why the column cannot hold it: a phrase that follows the value.
    pub fn fit<'a>(&self, text: &'a str, scratch: &'a mut String) -> Result<&'a str, String> {
        scratch.clear();
        let require = |holds: bool, why: &str| if holds { Ok(text) } else { Err(why.to_owned()) };
        match self {
            Self::Text(column) => column.check(text).map(|()| text),
            Self::Choice(labels) => require(labels.iter().any(|label| label == text), "is not a label of the column"),
            Self::Uuid => require(is_uuid(text), "is not a UUID"),
            Self::IpAddress => require(is_ip_address(text), "is not an IP address"),
            Self::Array(element) => element.fit_elements(text, scratch).map(|()| &**scratch),
            // A CSV writes the number 12 and the text "12" alike.
            Self::Json(_) if !text.trim_start().starts_with(['{', '[']) => {
                Err("is not a JSON object or array; other values need a text column".into())
            }
            Self::Json(JsonNumbers::Doubles) => {
                let value = serde_json::from_str(text).map_err(|_| "is not JSON")?;
                require(survives_doubles(&value), "holds a number that a MySQL JSON column may round")
            }
            Self::Unknown => Err("cannot be checked against the column's type".into()),
            _ => self.fit_common(text, scratch).map_err(|misfit| misfit.to_string()),
        }
    }

    /// [`Self::fit`] for the kinds that the engine checks, as it does for tables.
    fn fit_common<'a>(&self, text: &'a str, scratch: &'a mut String) -> Result<&'a str, Misfit> {
        match *self {
            Self::Flag if !matches!(text, "true" | "false") => Self::signed(8).fit_common(text, scratch),
            Self::Boolean | Self::Flag => {
                Ok(if ColumnType::Boolean.read(text)? == TypedValue::Boolean(true) { "1" } else { "0" })
            }
            Self::Integer { min, max } => {
                let number = Number::parse(text)?;
                number.to_integer(min, max).map(|_| number.plain(0, scratch))
            }
            Self::Decimal { whole_digits, scale } => {
                let number = Number::parse(text)?;
                number.check_decimal(whole_digits, scale).map(|()| number.plain(scale, scratch))
            }
            Self::Float32 => Number::parse(text)?.to_f32().map(|_| text),
            Self::Float64 => ColumnType::Double.read(text).map(|_| text),
            Self::Date => ColumnType::Date.read(text).map(|_| text),
            Self::Time { digits } => {
                let time = TimeOfDay::parse(text)?;
                time.check_digits(digits).map(|()| written(time, scratch))
            }
            Self::Timestamp { digits, zone } => zone.fit(text, digits).map(|moment| written(moment, scratch)),
            Self::Json(_) => ColumnType::Json.read(text).map(|_| text),
            _ => unreachable!("`fit` takes the other kinds"),
        }
    }

    /// Writes a JSON array of values of this kind as PostgreSQL reads an array.
    fn fit_elements(&self, text: &str, out: &mut String) -> Result<(), String> {
        let elements: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| "is not a JSON array")?;
        let mut scratch = String::new();
        out.push('{');
        for (place, json) in (1..).zip(elements.iter().map(|element| element.get())) {
            out.extend((place > 1).then_some(','));
            let refuse = |why: &str| format!("has an element, number {place}, that {why}");
            let value = match json.as_bytes()[0] {
                b'n' => {
                    out.push_str("NULL");
                    continue;
                }
                b'[' | b'{' => return Err(refuse("is itself an array or an object")),
                b'"' => serde_json::from_str(json).map_err(|_| refuse("is not Unicode text"))?,
                _ => json.to_owned(),
            };
            let fitted = self.fit(&value, &mut scratch).map_err(|why| refuse(&why))?;
            out.extend(["\"", &fitted.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
        }
        out.push('}');
        Ok(())
    }

    /// One spelling for all the texts from [`Kind::fit`] that the column stores as one value.
    pub fn identity<'a>(&self, fitted: &'a str, scratch: &'a mut String) -> &'a str {
        scratch.clear();
        match self {
            Self::Decimal { .. } => Number::parse(fitted).expect("it was fitted").write_plain(scratch),
            Self::Uuid => scratch.push_str(&fitted.to_ascii_lowercase()),
            &Self::Timestamp { digits, .. } => {
                return Zone::Utc.fit(fitted, digits).map_or(fitted, |utc| written(utc, scratch));
            }
            _ => return fitted,
        }
        scratch
    }
}

impl Text {
    fn check(&self, text: &str) -> Result<(), String> {
        let unstorable = match self.repertoire {
            Repertoire::Unicode => None,
            Repertoire::WithoutNul => memchr::memchr(0, text.as_bytes()).map(|_| '\0'),
            _ if text.is_ascii() => None,
            Repertoire::BasicPlane => text.chars().find(|c| c.len_utf8() == 4),
            Repertoire::CodePage(page) => text.chars().find(|c| page.encode(c.encode_utf8(&mut [0; 4])).2),
            Repertoire::Ascii => text.chars().find(|c| !c.is_ascii()),
        };
        match unstorable {
            Some('\0') => return Err("holds a NUL character, which the database cannot store in text".into()),
            Some(c) => return Err(format!("holds U+{:04X}, which the column's character set may lack", c as u32)),
            None => {}
        }
        let (length, most, unit) = match self.length {
            Length::Characters(most) if text.len() > most => (text.chars().count(), most, "characters"),
            Length::Utf16Units(most) if text.len() > most => (text.encode_utf16().count(), most, "UTF-16 units"),
            Length::Bytes(most) => (text.len(), most, "bytes"),
            _ => (0, 0, ""),
        };
        if length > most {
            return Err(Misfit::TooLong { unit, found: length, kept: most }.to_string());
        }
        if self.padded && text.ends_with(' ') {
            return Err("ends in a space, which a fixed-width column would lose".into());
        }
        Ok(())
    }
}

/// Checks only the address. The server checks a prefix length after the slash.
fn is_ip_address(text: &str) -> bool {
    text.split_once('/').map_or(text, |(address, _)| address).parse::<std::net::IpAddr>().is_ok()
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit())
}

/// Within 15 digits and 22 powers of ten, every way of parsing a double gives the same, and it prints back alike.
fn survives_doubles(value: &Value) -> bool {
    match value {
        Value::Number(number) if number.is_i64() || number.is_u64() => true,
        Value::Number(number) => Number::parse(number.as_str())
            .is_ok_and(|number| number.precision() <= 15 && number.scale().abs() <= 22 && number.written_scale() <= 22),
        Value::Array(elements) => elements.iter().all(survives_doubles),
        Value::Object(members) => members.values().all(survives_doubles),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_fits(kind: &Kind, taken: &[(&str, &str)], refused: &[&str]) {
        let scratch = &mut String::new();
        for (text, sent) in taken {
            assert_eq!(kind.fit(text, scratch), Ok(*sent), "{text}");
        }
        for text in refused {
            assert!(kind.fit(text, scratch).is_err(), "{text} was taken");
        }
    }

    #[test]
    fn integers_are_whole_and_in_range() {
        let taken = [("-32768", "-32768"), ("1.0", "1"), ("1.2e3", "1200"), ("-0", "0"), ("0e999999999", "0")];
        let refused = ["1.7", "32768", "007", "+1", " 1", "1 ", "", "1.", ".5", "1e", "1e999999999", "true", "١"];
        assert_fits(&Kind::signed(16), &taken, &refused);
    }

    #[test]
    fn decimals_keep_every_digit() {
        let exact = "12345678901234567.89";
        let taken = [(exact, exact), ("1.50", "1.50"), ("1.500", "1.5"), ("-5e-2", "-0.05"), ("0.012E+2", "1.2")];
        assert_fits(&Kind::decimal(19, 2), &taken, &["0.001", "1e17", "1e-999999999", "NaN"]);
        assert_fits(&Kind::decimal(2, -2), &[("1200", "1200"), ("0", "0")], &["1250", "12000"]);
    }

    #[test]
    fn floats_must_read_back_as_written() {
        let refused = ["12345678901234567.89", "9007199254740993", "1e400", "1e-400", "5e-324"];
        assert_fits(&Kind::Float64, &[("0.1", "0.1"), ("1e300", "1e300"), ("0.0", "0.0")], &refused);
        assert_fits(&Kind::Float32, &[("0.1", "0.1")], &["16777217", "0.123456789"]);
    }

    #[test]
    fn timestamps_lose_neither_digits_nor_offsets() {
        let timestamp = |zone| Kind::Timestamp { digits: 3, zone };
        let east = "2024-03-01T01:00:00.120000+02:00";
        let never = ["2024-02-30T00:00:00Z", "2016-12-31T23:59:60Z", "2024-01-01T00:00:00.0001Z", "now", "01/02/2024"];
        assert_fits(&timestamp(Zone::Required), &[(east, "2024-03-01T01:00:00.12+02:00")], &["2024-03-01T01:00:00"]);
        assert_fits(&timestamp(Zone::Utc), &[(east, "2024-02-29T23:00:00.12")], &never);
        assert_fits(&timestamp(Zone::Absent), &[("2024-03-01 01:00:10.0z", "2024-03-01T01:00:10")], &[east]);
        assert_fits(&Kind::Date, &[("2024-02-29", "2024-02-29")], &["2024-02-29T10:00:00Z", "0000-01-01", "2024-2-9"]);
        assert_fits(
            &Kind::Time { digits: 0 },
            &[("10:00:00.0", "10:00:00"), ("10:30", "10:30:00")],
            &["10:00:00.5", "10:00:00Z"],
        );
    }

    #[test]
    fn an_offset_is_read_in_each_usual_spelling() {
        let spellings = [("-0330", "-03:30"), ("+02", "+02:00"), (" +0100", "+01:00"), (" UTC", "+00:00")];
        let kind = Kind::Timestamp { digits: 0, zone: Zone::Required };
        let at = |offset| format!("2024-03-01T01:00:00{offset}");
        for (written, sent) in spellings {
            assert_fits(&kind, &[(&at(written), &at(sent))], &[]);
        }
        assert_fits(&kind, &[], &[&at("+2"), &at("+020"), &at("+0260"), &at(" CET"), &at(" ")]);
    }

    #[test]
    fn text_is_measured_in_the_columns_own_unit() {
        let text = |length, repertoire| Kind::Text(Text { length, repertoire, padded: false });
        assert_fits(&text(Length::Characters(2), Repertoire::WithoutNul), &[("😀😀", "😀😀")], &["ab ", "\0"]);
        assert_fits(&text(Length::Utf16Units(2), Repertoire::Unicode), &[("😀", "😀")], &["😀a"]);
        assert_fits(&text(Length::Bytes(4), Repertoire::BasicPlane), &[("éé", "éé")], &["ééa", "😀"]);
        assert_fits(&text(Length::Any, Repertoire::CodePage(encoding_rs::WINDOWS_1252)), &[("é€", "é€")], &["ā"]);
    }

    #[test]
    fn spellings_of_one_value_are_one_key() {
        let identity = |kind: &Kind, text| kind.identity(text, &mut String::new()).to_owned();
        let instant = Kind::Timestamp { digits: 6, zone: Zone::Required };
        assert_eq!(identity(&Kind::decimal(9, 2), "1.50"), "1.5");
        assert_eq!(identity(&instant, "2024-01-01T02:00:00+02:00"), identity(&instant, "2024-01-01T00:00:00+00:00"));
    }
}
