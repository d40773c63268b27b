//! What was read, repaired and written.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::conversions::Conversions;

/// A departure from JSON that has only one reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Repair {
    /// `'text'`.
    SingleQuotes,
    /// `“text”`.
    TypographicQuotes,
    /// A quote inside a string that was not escaped.
    InnerQuote,
    /// An escape that only Python has, such as `\x41`.
    Escape,
    /// A raw line break or tab in a string.
    RawControl,
    /// `u'text'`.
    UnicodePrefix,
    /// `12L`.
    LongSuffix,
    /// `Decimal('1.50')`.
    Decimal,
    /// `(1, 2)` for an array.
    Tuple,
    /// `True`, `False` or `None`.
    PythonConstant,
    /// `NaN`, which becomes null.
    Nan,
    /// A key with no quotes.
    BareKey,
    /// A comma before a closing bracket.
    TrailingComma,
    /// A comment.
    Comment,
    /// A no-break space between values.
    NoBreakSpace,
    /// A key that is repeated with the same value.
    RepeatedKey,
    /// Code around the JSON, such as a JavaScript assignment or a Markdown fence.
    Wrapper,
    /// The separator of RFC 7464.
    RecordSeparator,
    /// A Ctrl-Z at the end of the file.
    CtrlZ,
}

/// Every kind in declaration order, with its name for a person.
const KINDS: [(Repair, &str); 19] = [
    (Repair::SingleQuotes, "single quotes"),
    (Repair::TypographicQuotes, "typographic quotes"),
    (Repair::InnerQuote, "unescaped quote"),
    (Repair::Escape, "Python escape"),
    (Repair::RawControl, "raw line break or tab"),
    (Repair::UnicodePrefix, "u prefix"),
    (Repair::LongSuffix, "L suffix"),
    (Repair::Decimal, "Decimal()"),
    (Repair::Tuple, "tuple"),
    (Repair::PythonConstant, "True/False/None"),
    (Repair::Nan, "NaN to null"),
    (Repair::BareKey, "unquoted key"),
    (Repair::TrailingComma, "trailing comma"),
    (Repair::Comment, "comment"),
    (Repair::NoBreakSpace, "no-break space"),
    (Repair::RepeatedKey, "repeated key"),
    (Repair::Wrapper, "wrapper"),
    (Repair::RecordSeparator, "record separator"),
    (Repair::CtrlZ, "Ctrl-Z"),
];

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(KINDS[*self as usize].1)
    }
}

impl Repair {
    /// Its name in settings and summaries, such as `single_quotes`.
    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
    }
}

/// The kinds of repair that may be made. By default, all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllowedRepairs(u32);

impl AllowedRepairs {
    /// Every kind.
    pub const ALL: Self = Self((1 << KINDS.len()) - 1);
    /// Only strict JSON is read.
    pub const NONE: Self = Self(0);

    /// Whether this kind may be made.
    pub fn contains(self, repair: Repair) -> bool {
        self.0 >> repair as u32 & 1 != 0
    }
}

impl Default for AllowedRepairs {
    fn default() -> Self {
        Self::ALL
    }
}

impl FromIterator<Repair> for AllowedRepairs {
    fn from_iter<I: IntoIterator<Item = Repair>>(repairs: I) -> Self {
        Self(repairs.into_iter().fold(0, |bits, repair| bits | 1 << repair as u32))
    }
}

/// Repairs, counted by kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Repair, u64>", into = "BTreeMap<Repair, u64>")]
pub struct Repairs([u64; KINDS.len()]);

impl Repairs {
    #[inline]
    pub(crate) fn add(&mut self, repair: Repair, count: u64) {
        self.0[repair as usize] += count;
    }

    pub(crate) fn count(&self, repair: Repair) -> u64 {
        self.0[repair as usize]
    }

    /// The kinds that occurred.
    pub fn iter(&self) -> impl Iterator<Item = (Repair, u64)> + use<> {
        KINDS.into_iter().map(|(repair, _)| repair).zip(self.0).filter(|&(_, count)| count > 0)
    }

    /// How many repairs there were, of all kinds.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

impl AddAssign for Repairs {
    fn add_assign(&mut self, other: Self) {
        for (count, more) in self.0.iter_mut().zip(other.0) {
            *count += more;
        }
    }
}

impl From<Repairs> for BTreeMap<Repair, u64> {
    fn from(repairs: Repairs) -> Self {
        repairs.iter().collect()
    }
}

impl From<BTreeMap<Repair, u64>> for Repairs {
    fn from(counts: BTreeMap<Repair, u64>) -> Self {
        Self(KINDS.map(|(repair, _)| counts.get(&repair).copied().unwrap_or(0)))
    }
}

/// What was read, repaired and written. Those of several files add up with `+=`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// Bytes of input, as stored.
    pub bytes: u64,
    /// Records that were accepted.
    pub records: u64,
    /// Records that were left out under [`Reject::Record`](crate::Reject::Record).
    pub rejected_records: u64,
    /// Rows of all tables together.
    pub rows: u64,
    /// Cells that were marked as text, so that a spreadsheet does not run them.
    pub marked_cells: u64,
    /// Departures from JSON that were repaired.
    pub repairs: Repairs,
    /// Values that the settings of fields and columns changed.
    #[serde(default)]
    pub conversions: Conversions,
    /// Accepted records that have no row in any table.
    #[serde(default)]
    pub untaken_records: u64,
}

impl AddAssign for Stats {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.records += other.records;
        self.rejected_records += other.rejected_records;
        self.rows += other.rows;
        self.marked_cells += other.marked_cells;
        self.repairs += other.repairs;
        self.conversions += other.conversions;
        self.untaken_records += other.untaken_records;
    }
}

impl AddAssign<&Stats> for Stats {
    fn add_assign(&mut self, other: &Self) {
        *self += *other;
    }
}
