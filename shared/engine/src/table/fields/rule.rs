//! What is done to one field or column, and how that changes a single value.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use super::{HashKey, time};
use crate::conversions::{Conversion, Conversions};
use crate::error::SetupError;
use crate::parse::{Kind, Value};
use crate::report::abridged;
use crate::types::{ColumnType, Misfit, Number};

/// The settings of a field or column, which apply in the order in which they stand here. Null passes unchanged.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// The field reaches no table.
    pub drop: bool,
    /// Strings, numbers and booleans that stand for null.
    pub null_if: Vec<serde_json::Value>,
    /// The form that values arrive in.
    pub from: Option<InputForm>,
    /// Digits beyond the type's precision are let go.
    pub round: bool,
    /// A value that does not fit it rejects its record.
    pub column_type: Option<ColumnType>,
    /// Values are replaced by their HMAC-SHA-256 under this key.
    pub hash: Option<HashKey>,
}

/// A form that a value is converted from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputForm {
    /// Seconds since 1970, as a number or in a string.
    Seconds,
    /// Milliseconds since 1970.
    Milliseconds,
    /// Microseconds since 1970.
    Microseconds,
    /// A time in a string, laid out as this `strftime` pattern says.
    Pattern(String),
    /// A number or boolean in a string.
    Text,
    /// JSON in a string.
    Json,
    /// An array, or a lone value that counts as an array of one.
    OneOrMany,
}

const FORMS: [(&str, InputForm); 6] = [
    ("seconds", InputForm::Seconds),
    ("milliseconds", InputForm::Milliseconds),
    ("microseconds", InputForm::Microseconds),
    ("text", InputForm::Text),
    ("json", InputForm::Json),
    ("one-or-many", InputForm::OneOrMany),
];

impl FromStr for InputForm {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        match FORMS.into_iter().find(|(name, _)| *name == text) {
            Some((_, form)) => Ok(form),
            None if text.contains('%') => Ok(Self::Pattern(text.to_owned())),
            None => Err(SetupError::Setting(format!(
                "from is {}, or a pattern such as \"%d/%m/%Y\", and {text:?} is none of them",
                FORMS.map(|(name, _)| name).join(", ")
            ))),
        }
    }
}

impl fmt::Display for InputForm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pattern(pattern) => f.write_str(pattern),
            _ => f.write_str(FORMS.iter().find(|(_, form)| form == self).map_or("", |(name, _)| name)),
        }
    }
}

impl InputForm {
    /// For a count since 1970: how many decimal places of a second its unit is.
    fn unit_places(&self) -> Option<u32> {
        match self {
            Self::Seconds => Some(0),
            Self::Milliseconds => Some(3),
            Self::Microseconds => Some(6),
            _ => None,
        }
    }
}

impl Rule {
    pub(in crate::table) fn is_empty(&self) -> bool {
        self.definition().is_empty()
    }

    /// Whether the value that was uploaded must reach no table.
    pub(super) fn hides(&self) -> bool {
        self.drop || self.hash.is_some()
    }

    /// Whether the schema's type no longer describes the values.
    pub(in crate::table) fn changes_type(&self) -> bool {
        self.from.is_some() || self.column_type().is_some()
    }

    /// The type of the values that it gives.
    pub(in crate::table) fn column_type(&self) -> Option<ColumnType> {
        if self.hash.is_some() { Some(ColumnType::Text(Some(64))) } else { self.checked_type() }
    }

    /// The type that values are checked against, before any hashing.
    fn checked_type(&self) -> Option<ColumnType> {
        self.column_type.or_else(|| self.from.as_ref()?.unit_places().map(|_| ColumnType::Timestamp))
    }

    /// For fingerprints. A secret shows only through the hash of a fixed text.
    pub(in crate::table) fn definition(&self) -> Vec<String> {
        let parts = [
            self.drop.then(|| "drop".to_owned()),
            (!self.null_if.is_empty()).then(|| format!("null_if {}", serde_json::Value::from(&self.null_if[..]))),
            self.from.as_ref().map(|form| format!("from {form}")),
            self.round.then(|| "round".to_owned()),
            self.column_type.map(|column_type| format!("type {column_type}")),
            self.hash.as_ref().map(|key| format!("hash {}", key.hash("silversmith fingerprint").unwrap_or_default())),
        ];
        parts.into_iter().flatten().collect()
    }

    /// Whether the settings go together. An error follows "the field X " or "the column X ".
    pub(in crate::table) fn check(&self) -> Result<(), String> {
        use ColumnType::*;
        let need = |what: &str| Err(format!("has from = {:?}, which needs {what}", self.form()));
        if self.drop && self.definition().len() > 1 {
            return Err("is dropped, so its other settings would do nothing".into());
        } else if self.null_if.iter().any(|value| value.is_array() || value.is_object()) {
            return Err("can list only strings, numbers and booleans in null_if".into());
        }
        match (&self.from, self.checked_type()) {
            (Some(InputForm::Pattern(pattern)), Some(to @ (Date | Timestamp | DateTime))) => {
                time::check_pattern(pattern, to).map_err(|why| format!("has from = {pattern:?}, which {why}"))?;
            }
            (Some(InputForm::Pattern(_)), _) => return need("type = \"date\", \"timestamp\" or \"datetime\""),
            (Some(InputForm::Text), Some(Integer | Decimal { .. } | Double | Boolean)) => {}
            (Some(InputForm::Text), _) => return need("type = \"integer\", \"decimal\", \"double\" or \"boolean\""),
            (Some(InputForm::OneOrMany), None | Some(Json | Text(_))) | (Some(InputForm::Json) | None, _) => {}
            (Some(InputForm::OneOrMany), _) => return need("no type: give one to its elements, under [*]"),
            (Some(_), Some(Date | Timestamp | DateTime)) => {}
            (Some(_), _) => return need("type = \"timestamp\", \"datetime\" or \"date\""),
        }
        match self.checked_type() {
            Some(Integer | Decimal { scale: Some(_), .. } | Double | Timestamp | DateTime) => Ok(()),
            Some(Date) if self.from.is_some() => Ok(()),
            _ if self.round => Err("has round, which needs a type with a precision, such as \"decimal(9,2)\"".into()),
            _ => Ok(()),
        }
    }

    fn form(&self) -> String {
        self.from.as_ref().map(InputForm::to_string).unwrap_or_default()
    }

    pub(super) fn is_listed_as_null(&self, value: Value<'_>) -> bool {
        self.null_if.iter().any(|listed| match (listed, value.as_number()) {
            (serde_json::Value::String(listed), _) => value.as_str().is_some_and(|text| text == *listed),
            (serde_json::Value::Number(listed), Some(number)) => {
                Number::parse(number) == Number::parse(listed.as_str())
            }
            (serde_json::Value::Bool(listed), _) => value.as_bool() == Some(*listed),
            _ => false,
        })
    }

    /// Converts, rounds, checks and hashes a value that is not null. Returns its new kind and text, if it changed.
    /// An error follows the value.
    pub(super) fn convert(&self, value: Value<'_>, counts: &mut Conversions) -> Result<Option<(Kind, String)>, String> {
        let to = self.checked_type();
        let is_any_value = matches!(to, None | Some(ColumnType::Text(None) | ColumnType::Json));
        if is_any_value && self.hash.is_none() {
            // In a column of JSON, a string keeps its quotes.
            let is_quoted = to == Some(ColumnType::Json) && value.kind() == Kind::String;
            return Ok(is_quoted.then(|| (Kind::String, compact(value))));
        }
        let (mut kind, mut is_changed) = (value.kind(), false);
        let mut text = value.as_str().or(value.as_number().map(Cow::from)).unwrap_or_else(|| compact(value).into());
        if let Some(to) = to.filter(|_| !is_any_value) {
            if let Some((conversion, new_kind, new_text)) = self.read_form(kind, &text, to, counts)? {
                counts.count(conversion);
                (kind, text, is_changed) = (new_kind, new_text.into(), true);
            }
            check_kind(kind, to)?;
            if let Some(rounded) = self.round.then(|| to.rounded(&text)).flatten() {
                counts.count(Conversion::Rounded);
                (text, is_changed) = (rounded.into(), true);
            }
            to.read(&text).map_err(|misfit| match to.rounded(&text) {
                Some(_) => format!("{misfit}; round = true lets the further digits go"),
                None => misfit.to_string(),
            })?;
        }
        if let Some(key) = &self.hash {
            counts.count(Conversion::Hashed);
            return Ok(Some((Kind::String, key.hash(&text).expect("a job checks its keys first"))));
        }
        Ok(is_changed.then(|| (kind, text.into_owned())))
    }

    /// What `from` makes of a scalar, if anything.
    fn read_form(
        &self,
        kind: Kind,
        text: &str,
        to: ColumnType,
        counts: &mut Conversions,
    ) -> Result<Option<(Conversion, Kind, String)>, String> {
        let time = match (&self.from, self.from.as_ref().and_then(InputForm::unit_places)) {
            (Some(InputForm::Text), _) if kind == Kind::String => {
                let kind = match text {
                    "true" | "false" if to == ColumnType::Boolean => Kind::Bool,
                    _ if to == ColumnType::Boolean => return Err(Misfit::NotA("true or false").to_string()),
                    _ => Kind::Number,
                };
                return Ok(Some((Conversion::FromText, kind, text.to_owned())));
            }
            (Some(InputForm::Pattern(pattern)), _) => time::from_pattern(text, pattern, to)?,
            (Some(form), Some(places)) => time::from_count(text, places)
                .ok_or_else(|| format!("is not a number of {form} since 1970 that lies in the years 1 to 9999"))?,
            _ => return Ok(None),
        };
        if to == ColumnType::Date && !time.is_midnight() {
            if !self.round {
                return Err("has a time of day, which a date would lose; round = true lets it go".into());
            }
            counts.count(Conversion::Rounded);
        }
        Ok(Some((Conversion::Time, Kind::String, time.written_as(to))))
    }
}

fn check_kind(kind: Kind, to: ColumnType) -> Result<(), String> {
    let advice = match (kind, to) {
        (Kind::String, _) => "; from = \"text\" reads a value in a string",
        (Kind::Number, ColumnType::Date | ColumnType::Timestamp | ColumnType::DateTime) => {
            "; from = \"seconds\" or \"milliseconds\" reads a number as a time"
        }
        _ => "",
    };
    kind.check_for(to).map_err(|misfit| format!("{misfit}{advice}"))
}

pub(super) fn compact(value: Value<'_>) -> String {
    let mut json = Vec::new();
    value.write_compact(&mut json);
    String::from_utf8(json).expect("the tape's text is UTF-8")
}

/// Says that `value` does not suit `rule`, in words that follow "the field X " or "the column X ".
pub(super) fn misfit(rule: &Rule, value: Value<'_>, why: &str) -> String {
    let wanted = rule.checked_type().map_or_else(|| format!("has from = {:?}", rule.form()), |to| format!("is {to}"));
    format!("{wanted}, but {} {why}", abridged(&compact(value), 60))
}
