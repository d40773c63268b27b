//! Where a value is read from a response, and where one is put in a request.

use std::fmt;

use engine::{Path, Step};
use serde::Deserialize;

pub(super) const ONE_VALUE: &str = "names one value, so it takes no [*], .* or ~";

pub(super) fn names_one_value(path: &Path) -> bool {
    !path.steps().iter().any(|step| step.is_wildcard() || *step == Step::Key)
}

/// A value in a response: a path into the body, or the name of a header.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Field {
    Body(Path),
    Header(String),
}

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if !text.starts_with('$') {
            return Ok(Self::Header(text));
        }
        let path = text.parse::<Path>().map_err(|error| error.to_string())?;
        if names_one_value(&path) { Ok(Self::Body(path)) } else { Err(format!("this path {ONE_VALUE}")) }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body(path) => write!(f, "{path}"),
            Self::Header(name) => write!(f, "the header {name}"),
        }
    }
}

/// A place in a request: a query parameter, or with `$.` a member of the JSON body.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[serde(try_from = "String")]
pub enum Param {
    Query(String),
    Body(Vec<String>),
    /// Only for a cursor, as `paging.header`.
    Header(String),
}

impl TryFrom<String> for Param {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // OData's `$skip` and `$filter` are query parameters.
        if !text.starts_with("$.") && !text.starts_with("$[") {
            return Ok(Self::Query(text));
        }
        let path = text.parse::<Path>().map_err(|error| error.to_string())?;
        let names = path.steps().iter().map(|step| match step {
            Step::Name(name) => Ok(name.to_string()),
            _ => Err("a place in the body is a path of names, such as $.page.after".to_owned()),
        });
        names.collect::<Result<_, _>>().map(Self::Body)
    }
}
