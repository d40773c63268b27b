//! The part of JSONPath that columns and `records` use: names, indexes and `[*]`.

use std::fmt::{self, Write};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::parse::{Kind, Value};

/// No value lies deeper than the nesting limit allows, and plans over paths recurse.
const MOST_STEPS: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Name(String),
    /// A negative index counts from the end.
    Index(i64),
    Each,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the path {path:?} {cause}")]
pub struct PathError {
    path: String,
    cause: &'static str,
}

impl Path {
    pub fn new(steps: Vec<Step>) -> Self {
        Self(steps)
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// The first value that the path selects.
    pub fn first<'a>(&self, root: Value<'a>) -> Option<Value<'a>> {
        first(&self.0, root)
    }

    /// The array that `$.data[*]` or `$.data` names.
    pub fn array_of_records<'a>(&self, root: Value<'a>) -> Option<Value<'a>> {
        let steps = self.0.strip_suffix(&[Step::Each]).unwrap_or(&self.0);
        first(steps, root).filter(|value| value.kind() == Kind::Array)
    }
}

fn first<'a>(steps: &[Step], value: Value<'a>) -> Option<Value<'a>> {
    match steps {
        [] => Some(value),
        [Step::Name(name), rest @ ..] => first(rest, value.get(name)?),
        [Step::Index(index), rest @ ..] => first(rest, value.at(*index)?),
        [Step::Each, rest @ ..] => value.elements().find_map(|element| first(rest, element)),
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        parse_steps(path).map(Self).map_err(|cause| PathError { path: path.to_owned(), cause })
    }
}

fn parse_steps(path: &str) -> Result<Vec<Step>, &'static str> {
    let mut rest = path.trim().strip_prefix('$').ok_or("must start with $, as in $.customer.id")?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = match (rest.strip_prefix('.'), rest.strip_prefix('[')) {
            (Some(name), _) => dotted(name)?,
            (_, Some(inside)) => bracketed(inside.trim_start())?,
            _ => return Err("must go on with .name, ['name'], [0] or [*]; write an unusual name as ['its name']"),
        };
        steps.push(step);
        rest = after;
    }
    if steps.len() > MOST_STEPS { Err("has more than 256 steps") } else { Ok(steps) }
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '@' | '$' | '#' | ':') || !(c.is_ascii() || c.is_whitespace())
}

fn dotted(text: &str) -> Result<(Step, &str), &'static str> {
    let (name, rest) = text.split_at(text.find(|c| !is_name_character(c)).unwrap_or(text.len()));
    match (name, rest.chars().next()) {
        ("", Some('.')) => Err("uses .., which is not supported: name each step"),
        ("", Some('*')) => Err("uses .*, which is not supported: [*] takes each element of an array"),
        ("", _) => Err("needs a name after the dot; write an unusual name as ['its name']"),
        _ => Ok((Step::Name(name.to_owned()), rest)),
    }
}

fn bracketed(text: &str) -> Result<(Step, &str), &'static str> {
    const EXPECTED: &str = "may hold only a quoted name, an index or * in brackets: no filters, slices or lists";
    let (step, rest) = match text.chars().next() {
        Some('*') => (Step::Each, &text[1..]),
        Some(quote @ ('\'' | '"')) => quoted(&text[1..], quote)?,
        _ => {
            let (index, rest) = text.split_at(text.find(']').ok_or("lacks a closing ]")?);
            (Step::Index(index.trim().parse().map_err(|_| EXPECTED)?), rest)
        }
    };
    Ok((step, rest.trim_start().strip_prefix(']').ok_or(EXPECTED)?))
}

/// A name in quotes takes JSON's escapes, and `\'`.
fn quoted(text: &str, quote: char) -> Result<(Step, &str), &'static str> {
    let mut json = String::from('"');
    let mut characters = text.chars();
    loop {
        match characters.next().ok_or("lacks a closing quote")? {
            c if c == quote => break,
            '"' => json.push_str("\\\""),
            '\\' => match characters.next() {
                Some('\'') => json.push('\''),
                escaped => json.extend(['\\'].into_iter().chain(escaped)),
            },
            c => json.push(c),
        }
    }
    json.push('"');
    let name = serde_json::from_str(&json).map_err(|_| "has an unknown escape or a control character in a name")?;
    Ok((Step::Name(name), characters.as_str()))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('$')?;
        self.0.iter().try_for_each(|step| match step {
            Step::Name(name) if !name.is_empty() && name.chars().all(|c| is_name_character(c) && !c.is_control()) => {
                write!(f, ".{name}")
            }
            Step::Name(name) => {
                let json = serde_json::Value::from(name.as_str()).to_string();
                write!(f, "['{}']", json[1..json.len() - 1].replace('\'', "\\'"))
            }
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Each => f.write_str("[*]"),
        })
    }
}

impl TryFrom<String> for Path {
    type Error = PathError;

    fn try_from(path: String) -> Result<Self, PathError> {
        path.parse()
    }
}

impl From<Path> for String {
    fn from(path: Path) -> Self {
        path.to_string()
    }
}
