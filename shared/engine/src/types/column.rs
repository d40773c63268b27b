//! The types that a column can be given.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Date;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Misfit, Moment, Number, TimeOfDay, parse_date};

/// The decimal places of a second that a time keeps: what PostgreSQL, MySQL and Parquet all hold.
const SECOND_DIGITS: usize = 6;

/// A column's type, in words that mean the same for every database and format.
///
/// ```
/// use silversmith_engine::types::ColumnType;
///
/// let money: ColumnType = "decimal(9,2)".parse()?;
/// assert!(money.read("19.90").is_ok());
/// assert_eq!(money.read("0.125").unwrap_err().to_string(), "has 3 decimal places, and the column keeps 2");
/// assert_eq!(money.rounded("0.125").unwrap(), "0.13");
/// # Ok::<(), silversmith_engine::types::UnknownType>(())
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum ColumnType {
    /// Text of any length, or of at most so many characters.
    Text(Option<u32>),
    /// A signed integer of 64 bits.
    Integer,
    /// An exact number. A size that is not given is as large as the destination allows.
    Decimal {
        /// How many digits there are in all.
        precision: Option<u32>,
        /// How many of them follow the point.
        scale: Option<u32>,
    },
    /// A 64-bit float.
    Double,
    /// True or false.
    Boolean,
    /// A day of the calendar.
    Date,
    /// An instant, to the microsecond.
    Timestamp,
    /// A day and a time of day, to the microsecond, in no stated zone.
    DateTime,
    /// Any JSON value, as JSON text.
    Json,
}

/// A value that fits a [`ColumnType`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TypedValue<'a> {
    /// Of a `text` or `json` column.
    Text(&'a str),
    /// Of an `integer` column.
    Integer(i64),
    /// Of a `decimal` column.
    Decimal(Number<'a>),
    /// Of a `double` column.
    Double(f64),
    /// Of a `boolean` column.
    Boolean(bool),
    /// Of a `date` column.
    Date(Date),
    /// Of a `timestamp` column, with its offset, or of a `datetime` column, with none.
    Moment(Moment<'a>),
}

impl ColumnType {
    /// Reads a value from its text, as a CSV cell has it, if the type holds it exactly.
    pub fn read(self, text: &str) -> Result<TypedValue<'_>, Misfit> {
        let moment = || Moment::parse(text).and_then(|moment| moment.time.check_digits(SECOND_DIGITS).map(|()| moment));
        Ok(match self {
            Self::Text(Some(kept)) if text.len() > kept as usize && text.chars().count() > kept as usize => {
                return Err(Misfit::TooLong { unit: "characters", found: text.chars().count(), kept: kept as usize });
            }
            Self::Json if serde_json::from_str::<IgnoredAny>(text).is_err() => return Err(Misfit::NotA("JSON")),
            Self::Text(_) | Self::Json => TypedValue::Text(text),
            Self::Integer => {
                TypedValue::Integer(Number::parse(text)?.to_integer(i64::MIN.into(), i64::MAX.into())? as i64)
            }
            Self::Decimal { precision, scale } => {
                let number = Number::parse(text)?;
                let whole = precision.map_or(i64::MAX, |all| i64::from(all) - i64::from(scale.unwrap_or(0)));
                number.check_decimal(whole, scale.map_or(i64::MAX, i64::from))?;
                TypedValue::Decimal(number)
            }
            Self::Double => TypedValue::Double(Number::parse(text)?.to_f64()?),
            Self::Boolean => TypedValue::Boolean(match text {
                "true" | "1" => true,
                "false" | "0" => false,
                _ => return Err(Misfit::NotA("true or false")),
            }),
            Self::Date => TypedValue::Date(parse_date(text)?),
            Self::Timestamp => TypedValue::Moment(moment()?.as_instant()?),
            Self::DateTime => TypedValue::Moment(moment()?.without_offset()?),
        })
    }

    /// The value without the digits that lie beyond the type's precision, or `None` if it has no such digits.
    /// A number goes to the nearest, with halves away from zero. A time is cut, so that it stays in its second.
    /// The result may still be too large: [`Self::read`] tells.
    pub fn rounded(self, text: &str) -> Option<String> {
        match self {
            Self::Integer => Number::parse(text).ok()?.rounded(0),
            Self::Decimal { scale, .. } => Number::parse(text).ok()?.rounded(scale?.into()),
            Self::Double => {
                Number::parse(text).ok()?.to_f64().err()?;
                let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
                Some(format!("{:?}", if float.is_normal() { float } else { 0.0 }))
            }
            Self::Timestamp | Self::DateTime => {
                let TimeOfDay { fraction, .. } = Moment::parse(text).ok()?.time;
                let (whole, rest) = text.split_once('.').filter(|_| fraction.len() > SECOND_DIGITS)?;
                let zone = rest.trim_start_matches(|c: char| c.is_ascii_digit());
                Some(format!("{whole}.{}{zone}", &fraction[..SECOND_DIGITS]))
            }
            _ => None,
        }
    }

    /// Whether JSON writes this type's values as numbers.
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal { .. } | Self::Double)
    }
}

/// The error of parsing a [`ColumnType`] from a name that is none.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "unknown column type {0:?}; expected text, text(LENGTH), integer, decimal, decimal(PRECISION,SCALE), double, \
     boolean, date, timestamp, datetime or json"
)]
pub struct UnknownType(String);

impl FromStr for ColumnType {
    type Err = UnknownType;

    fn from_str(text: &str) -> Result<Self, UnknownType> {
        let unknown = || UnknownType(text.to_owned());
        let lower = text.trim().to_ascii_lowercase();
        let (name, sizes) = match lower.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((name, sizes)) => (name.trim(), sizes.split(',').map(|size| size.trim().parse()).collect()),
            None => (lower.as_str(), Ok(Vec::<u32>::new())),
        };
        Ok(match (name, sizes.map_err(|_| unknown())?.as_slice()) {
            ("text" | "string", []) => Self::Text(None),
            ("text" | "varchar", &[length @ (1..)]) => Self::Text(Some(length)),
            ("integer" | "int" | "bigint", []) => Self::Integer,
            ("decimal" | "numeric", []) => Self::Decimal { precision: None, scale: None },
            ("decimal" | "numeric", &[precision @ (1..)]) => {
                Self::Decimal { precision: Some(precision), scale: Some(0) }
            }
            ("decimal" | "numeric", &[precision @ (1..), scale]) if scale <= precision => {
                Self::Decimal { precision: Some(precision), scale: Some(scale) }
            }
            ("double", []) => Self::Double,
            ("boolean" | "bool", []) => Self::Boolean,
            ("date", []) => Self::Date,
            ("timestamp" | "timestamptz", []) => Self::Timestamp,
            ("datetime", []) => Self::DateTime,
            ("json", []) => Self::Json,
            _ => return Err(unknown()),
        })
    }
}

impl TryFrom<String> for ColumnType {
    type Error = UnknownType;

    fn try_from(text: String) -> Result<Self, UnknownType> {
        text.parse()
    }
}

/// The type as a configuration writes it.
impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text(Some(length)) => return write!(f, "text({length})"),
            Self::Decimal { precision: Some(all), scale } => return write!(f, "decimal({all},{})", scale.unwrap_or(0)),
            Self::Text(None) => "text",
            Self::Integer => "integer",
            Self::Decimal { .. } => "decimal",
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::DateTime => "datetime",
            Self::Json => "json",
        })
    }
}
