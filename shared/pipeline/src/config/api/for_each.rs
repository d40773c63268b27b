//! `for_each`: a child API, which is asked once for each record of its parent API.

use std::sync::LazyLock;

use engine::{Condition, Path};
use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForEach {
    /// The parent's name.
    pub api: String,
    /// Paths into a parent record, by the names that placeholders use.
    pub values: IndexMap<String, Path>,
    /// Only parent records that pass have children.
    #[serde(rename = "where")]
    pub condition: Option<Condition>,
    /// The member of each child record that gets the values.
    #[serde(default = "default_under")]
    pub under: String,
    /// The statuses that say that a parent no longer exists.
    #[serde(default = "default_gone")]
    pub gone: Vec<u16>,
    /// How many parents' children are fetched at once.
    #[serde(default = "default_concurrency")]
    pub concurrency: usize,
}

fn default_under() -> String {
    "_parent".to_owned()
}

fn default_gone() -> Vec<u16> {
    vec![404, 410]
}

fn default_concurrency() -> usize {
    32
}

/// `{name}`. A parsed URL has the braces of its path percent-encoded.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{([A-Za-z_][A-Za-z0-9_-]*)\}|%7B([A-Za-z_][A-Za-z0-9_-]*)%7D").expect("the pattern is valid")
});

fn name_in<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().skip(1).flatten().next().map_or("", |name| name.as_str())
}

/// The names of the placeholders in `text`.
pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).map(|found| name_in(&found))
}

/// Replaces each placeholder for which `value_of` has text. A value that itself looks like a placeholder stays as it is.
pub fn fill_placeholders(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let replacement = |found: &Captures<'_>| value_of(name_in(found)).unwrap_or_else(|| found[0].to_owned());
    PLACEHOLDER.replace_all(text, replacement).into_owned()
}
