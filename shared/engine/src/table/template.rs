//! Text with `{captures}` from a file's key.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use crate::error::SetupError;

/// What columns can tell of a file: its key, the parts of it that the dataset's `match` named, and its time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captures {
    parts: Vec<(String, String)>,
    pub(super) key: Option<String>,
    pub(super) uploaded: Option<Timestamp>,
}

impl Captures {
    /// The part of the key with this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parts.iter().find(|(known, _)| known == name).map(|(_, text)| text.as_str())
    }

    /// With the file's whole key, which also goes into each `_id`.
    pub fn with_key(self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self }
    }

    /// With the time at which the file was uploaded.
    pub fn with_uploaded(self, uploaded: Timestamp) -> Self {
        Self { uploaded: Some(uploaded), ..self }
    }
}

impl FromIterator<(String, String)> for Captures {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self { parts: pairs.into_iter().collect(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(char),
    Capture(String),
}

/// Text with `{name}` for each capture. `{{` and `}}` stand for the braces themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    source: String,
    parts: Vec<Part>,
}

impl Template {
    /// The captures that it uses.
    pub fn capture_names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Capture(name) => Some(name.as_str()),
            Part::Text(_) => None,
        })
    }

    /// The text, with nothing in place of a capture that is missing.
    pub fn fill(&self, captures: &Captures) -> String {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Text(character) => text.push(*character),
                Part::Capture(name) => text.push_str(captures.get(name).unwrap_or_default()),
            }
        }
        text
    }
}

impl FromStr for Template {
    type Err = SetupError;

    fn from_str(source: &str) -> Result<Self, SetupError> {
        let mut parts = Vec::new();
        let mut rest = source;
        while let Some(character) = rest.chars().next() {
            let (part, length) = match (character, rest.find('}')) {
                _ if rest.starts_with("{{") || rest.starts_with("}}") => (Part::Text(character), 2),
                ('{', Some(end)) => (Part::Capture(rest[1..end].to_owned()), end + 1),
                ('{' | '}', _) => {
                    let message = format!("{source:?} has a lone brace; write it twice to mean the brace itself");
                    return Err(SetupError::Setting(message));
                }
                _ => (Part::Text(character), character.len_utf8()),
            };
            parts.push(part);
            rest = &rest[length..];
        }
        Ok(Self { source: source.to_owned(), parts })
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
