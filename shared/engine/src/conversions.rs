//! The changes that a table's settings made to values, counted by kind.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// A way in which a table's value differs from the record's, because a setting asked for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Conversion {
    /// A count of seconds or a formatted time became RFC 3339.
    Time,
    /// A string became a number or boolean.
    FromText,
    /// A string became the JSON that it held.
    FromJson,
    /// Such JSON needed repairs.
    RepairedJson,
    /// A lone value became an array of one.
    OneOrMany,
    /// A listed value became null.
    NullIf,
    /// Digits beyond the type's precision were let go.
    Rounded,
    /// A value was replaced by its hash.
    Hashed,
    /// A field was left out.
    Dropped,
    /// A path met the wrong kind of value, and gave null.
    Mismatch,
    /// A value of another type than the schema's went into `_extra`, or lay inside a cell of JSON.
    Misfit,
}

/// In declaration order.
const NAMES: [(Conversion, &str); 11] = [
    (Conversion::Time, "to a time"),
    (Conversion::FromText, "from text"),
    (Conversion::FromJson, "JSON in a string"),
    (Conversion::RepairedJson, "repaired JSON in a string"),
    (Conversion::OneOrMany, "one to a list"),
    (Conversion::NullIf, "listed value to null"),
    (Conversion::Rounded, "rounded"),
    (Conversion::Hashed, "hashed"),
    (Conversion::Dropped, "dropped"),
    (Conversion::Mismatch, "wrong kind to null"),
    (Conversion::Misfit, "unexpected type kept as JSON"),
];

impl fmt::Display for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(NAMES[*self as usize].1)
    }
}

/// How many values had each [`Conversion`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Conversion, u64>", into = "BTreeMap<Conversion, u64>")]
pub struct Conversions([u64; NAMES.len()]);

impl Conversions {
    pub(crate) fn count(&mut self, conversion: Conversion) {
        self.add(conversion, 1);
    }

    pub(crate) fn add(&mut self, conversion: Conversion, times: u64) {
        self.0[conversion as usize] += times;
    }

    /// The kinds that occurred, with their counts.
    pub fn iter(&self) -> impl Iterator<Item = (Conversion, u64)> + use<> {
        NAMES.map(|(conversion, _)| conversion).into_iter().zip(self.0).filter(|(_, times)| *times > 0)
    }

    /// Whether no value was changed.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl AddAssign for Conversions {
    fn add_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|kind| self.0[kind] + other.0[kind]);
    }
}

impl From<Conversions> for BTreeMap<Conversion, u64> {
    fn from(conversions: Conversions) -> Self {
        conversions.iter().collect()
    }
}

impl From<BTreeMap<Conversion, u64>> for Conversions {
    fn from(counts: BTreeMap<Conversion, u64>) -> Self {
        Self(NAMES.map(|(conversion, _)| counts.get(&conversion).copied().unwrap_or(0)))
    }
}
