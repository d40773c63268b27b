//! Why a file was set aside. A rejection is an ordinary value, not an error: trying again would not change it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::SetupError;

/// How many problems a report lists. It counts all of them.
pub const LISTED_PROBLEMS: usize = 100;

/// The kinds of cause for a rejection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reason {
    /// The bytes are not text in the file's encoding.
    Encoding,
    /// The text is not JSON, and no repair has only one reading.
    Syntax,
    /// The file ends too soon.
    Truncated,
    /// The file holds no JSON value.
    Empty,
    /// One of the [`Limits`](crate::Limits) was passed.
    Limit,
    /// A record does not meet its schema, or does not fit a table.
    Schema,
    /// No dataset takes the file's key. The engine itself never gives this.
    Unmatched,
    /// A database refused the rows. The engine itself never gives this.
    Load,
}

impl Reason {
    /// Every reason.
    pub const ALL: [Self; 8] = [
        Self::Encoding,
        Self::Syntax,
        Self::Truncated,
        Self::Empty,
        Self::Limit,
        Self::Schema,
        Self::Unmatched,
        Self::Load,
    ];

    /// Its name in reports and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Encoding => "encoding",
            Self::Syntax => "syntax",
            Self::Truncated => "truncated",
            Self::Empty => "empty",
            Self::Limit => "limit",
            Self::Schema => "schema",
            Self::Unmatched => "unmatched",
            Self::Load => "load",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Reason {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        Self::ALL.into_iter().find(|reason| reason.as_str() == name).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            SetupError::Setting(format!("{name:?} is not a reason; the reasons are {known}"))
        })
    }
}

/// One thing that is wrong, and where. Lines, columns (in characters) and records count from 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// May quote the record, so it belongs in reports and never in logs.
    pub message: String,
    /// The line in the decoded text.
    pub line: Option<u64>,
    /// The column in that line.
    pub column: Option<u64>,
    /// The record's number in the file.
    pub record: Option<u64>,
    /// A JSON Pointer into the record.
    pub pointer: Option<String>,
    /// The schema keyword that failed.
    pub keyword: Option<String>,
}

impl Problem {
    /// A problem with no place.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub(crate) fn at(self, place: Position) -> Self {
        Self { line: Some(place.line), column: Some(place.column), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Some(line), Some(column)) = (self.line, self.column) {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// Why a file, or some of its records, were rejected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The kind of the first problem.
    pub reason: Reason,
    /// The first [`LISTED_PROBLEMS`] problems.
    pub errors: Vec<Problem>,
    /// How many problems there are, listed or not.
    pub total_errors: u64,
}

/// The first problem, and how many more there are.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.errors.first().map_or(Ok(()), |first| first.fmt(f))?;
        if self.total_errors > 1 { write!(f, " (and {} more)", self.total_errors - 1) } else { Ok(()) }
    }
}

impl std::error::Error for Report {}

impl Report {
    /// A report of one problem.
    pub fn single(reason: Reason, problem: Problem) -> Self {
        Self { reason, errors: vec![problem], total_errors: 1 }
    }
}

/// Why text could not be read. [`Reason::Truncated`] means only that the text ran out: the caller knows if more follows.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub reason: Reason,
    /// In bytes, from the start of the text that was being read.
    pub offset: usize,
    pub message: String,
}

/// A line and column in decoded text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// From 1.
    pub line: u64,
    /// In characters, from 1.
    pub column: u64,
}

impl Default for Position {
    fn default() -> Self {
        Self { line: 1, column: 1 }
    }
}

impl Position {
    /// The place just after `text`, counted from its start.
    pub fn after(text: &str) -> Self {
        let line_breaks = memchr::memchr_iter(b'\n', text.as_bytes()).count();
        let last_line = memchr::memrchr(b'\n', text.as_bytes()).map_or(text, |at| &text[at + 1..]);
        Self { line: 1 + line_breaks as u64, column: 1 + last_line.chars().count() as u64 }
    }

    /// Where `inner` lies in the file, when it was counted in a text that starts at `self`.
    pub fn then(self, inner: Self) -> Self {
        let column = if inner.line == 1 { self.column + inner.column - 1 } else { inner.column };
        Self { line: self.line + inner.line - 1, column }
    }
}

/// The start of `text`, so that a huge value makes no huge message.
pub(crate) fn abridged(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}
