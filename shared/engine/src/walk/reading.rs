//! The settings that say how a dataset's files are read.

use std::str::FromStr;

use serde::Deserialize;

use super::records::Records;
use crate::decode::Encodings;
use crate::limits::Limits;
use crate::path::{Path, PathError, Step};
use crate::stats::AllowedRepairs;

/// How a dataset's files are read.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// For files with no byte order mark. With none, they are UTF-8.
    pub encoding: Option<Encodings>,
    /// Where in a file its records are.
    pub records: Records,
    /// Where the names are that turn records which are arrays into objects.
    pub names: Option<Names>,
    /// Text that needs any other repair is a syntax error.
    pub repairs: AllowedRepairs,
    /// What one bad record rejects.
    pub reject: Reject,
    /// The sizes past which a file is refused.
    pub limits: Limits,
}

/// What one bad record rejects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reject {
    /// Its whole file.
    #[default]
    File,
    /// Only itself.
    Record,
}

/// Where a file names the elements of its records. It parses from `first`, or from a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Names {
    /// The first element of each array of records is a header row.
    First,
    /// An array of names in the envelope, or with a wildcard, each of the names.
    At(Path),
}

impl FromStr for Names {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        let objection = |step: &Step| (*step == Step::Key).then_some("must lead to the names themselves");
        if text == "first" { Ok(Self::First) } else { Path::parse_restricted(text, objection).map(Self::At) }
    }
}
