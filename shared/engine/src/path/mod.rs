//! The one path language of `records`, columns, fields, `where` and APIs: a subset of JSONPath (RFC 9535), and `~`.

mod condition;
mod select;
mod syntax;

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use condition::Condition;
pub use select::{Obstacle, Selected};

pub use crate::error::PathError;

/// One step from a value to the values inside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// `.name` or `['name']`: an object's member.
    Name(String),
    /// `[0]`: an array's element. A negative index counts from the end.
    Index(i64),
    /// `[*]`: each element of an array.
    Each,
    /// `.*`: each member of an object.
    Members,
    /// `[?@.id == 1]`: the one element or member that passes.
    Filter(Condition),
    /// `~`: the value's index or name instead of the value. Only ever the last step.
    Key,
}

impl Step {
    /// Whether this is `[*]` or `.*`.
    pub fn is_wildcard(&self) -> bool {
        matches!(self, Self::Each | Self::Members)
    }
}

/// A parsed path, such as `$.lines[*].sku`. It prints in a form that parses back to the same steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Path(Vec<Step>);

impl Path {
    /// The path with these steps after its `$`.
    pub fn new(steps: Vec<Step>) -> Self {
        Self(steps)
    }

    /// The steps after the `$`.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// As [`str::parse`], for a setting that takes only some steps. `objection` says why a step is not allowed, in
    /// words that can follow "the path ...", and the error points at that step.
    pub fn parse_restricted(text: &str, objection: impl Fn(&Step) -> Option<&'static str>) -> Result<Self, PathError> {
        syntax::path(text, &objection).map(Self)
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        Self::parse_restricted(text, |_| None)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('$')?;
        self.0.iter().try_for_each(|step| step.fmt(f))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |c: char| syntax::is_name_character(c) && !c.is_control();
        match self {
            Self::Name(name) if !name.is_empty() && name.chars().all(is_plain) => write!(f, ".{name}"),
            Self::Name(name) => write!(f, "[{}]", quoted(name)),
            Self::Index(index) => write!(f, "[{index}]"),
            Self::Each => f.write_str("[*]"),
            Self::Members => f.write_str(".*"),
            Self::Filter(condition) => write!(f, "[?{condition}]"),
            Self::Key => f.write_char('~'),
        }
    }
}

/// `text` in single quotes, as a path spells a name or a string.
fn quoted(text: &str) -> String {
    let json = serde_json::Value::from(text).to_string();
    format!("'{}'", json[1..json.len() - 1].replace('\'', "\\'"))
}

impl TryFrom<String> for Path {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        text.parse()
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.to_string()
    }
}
