//! Where a file keeps its records, and the form that they take in silver.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::path::{Path, PathError, Step};

/// Where a file keeps its records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Records {
    /// A top-level object is a record, and so is each element of a top-level array.
    #[default]
    Elements,
    /// The path has a wildcard, or is `$` for documents that are one record each even when they are arrays. Where
    /// steps after the last wildcard lead to an array, its elements are the records.
    At(Path),
    /// Every top-level value is a record, scalars too, and there may be none: silver in [`SilverForm::Lines`].
    Lines,
}

impl Records {
    /// What `records = "..."` says: `$.data` means `$.data[*]`.
    pub fn at(path: &str) -> Result<Self, PathError> {
        let objection = |step: &Step| match step {
            Step::Index(..0) => Some("counts from the end of an array, which a streamed file does not allow"),
            Step::Filter(_) => {
                Some("has a filter, which `records` does not take; choose records with a table's `where`")
            }
            Step::Key => Some("must lead to the records themselves"),
            _ => None,
        };
        let steps = Path::parse_restricted(path, objection)?.steps().to_vec();
        if !steps.is_empty() && !steps.iter().any(Step::is_wildcard) {
            // Through its text, which silver's metadata keeps and must be able to read back.
            return Self::at(&format!("{}[*]", Path::new(steps)));
        }
        Ok(Self::At(Path::new(steps)))
    }

    /// Whether the last wildcard is `.*`, so that each record has a name.
    pub fn is_keyed(&self) -> bool {
        self.steps().iter().rfind(|step| step.is_wildcard()) == Some(&Step::Members)
    }

    /// The way from a document that is a container of records down to each of them.
    pub(super) fn steps(&self) -> &[Step] {
        match self {
            Self::Elements => &[Step::Each],
            Self::At(path) => path.steps(),
            Self::Lines => &[],
        }
    }
}

impl fmt::Display for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elements => f.write_str("elements"),
            Self::At(path) => path.fmt(f),
            Self::Lines => f.write_str("lines"),
        }
    }
}

impl FromStr for Records {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        match text {
            "elements" => Ok(Self::Elements),
            "lines" => Ok(Self::Lines),
            path => Self::at(path),
        }
    }
}

/// How the accepted records are laid out as strict JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SilverForm {
    /// The file's own documents: one stays one, and several become JSON Lines.
    #[default]
    Documents,
    /// One record a line, without any array or envelope around them.
    Lines,
}
