//! `for_each`: a child API, which is asked once for each record of its parent API.

use std::sync::LazyLock;

use engine::{Condition, Path};
use indexmap::IndexMap;
use regex::{Captures, Regex};
use serde::Deserialize;
use toml::Spanned;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForEach {
    /// The parent's name.
    pub api: Spanned<String>,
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

/// `{{name}}`, which stands for the text `{name}`, or the placeholder `{name}`. A parsed URL has the braces of its path
/// percent-encoded.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let braced = |inner: &str| format!(r"(?:\{{|%7B){inner}(?:\}}|%7D)");
    let name = "[A-Za-z_][A-Za-z0-9_-]*";
    let literal = braced(&format!("(?<literal>{})", braced(name)));
    Regex::new(&format!("{literal}|{}", braced(&format!("(?<name>{name})")))).expect("the pattern is valid")
});

/// The names of the placeholders in `text`.
pub fn placeholders(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER.captures_iter(text).filter_map(|found| Some(found.name("name")?.as_str()))
}

/// The name, if `text` is one placeholder and nothing else.
pub fn lone_placeholder(text: &str) -> Option<&str> {
    placeholders(text).next().filter(|name| text.len() == name.len() + "{}".len())
}

/// Replaces each placeholder for which `value_of` has text. A value that itself looks like a placeholder stays as it is.
pub fn fill_placeholders(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> String {
    let replacement = |found: &Captures<'_>| match found.name("name") {
        Some(name) => value_of(name.as_str()).unwrap_or_else(|| found[0].to_owned()),
        None => found["literal"].to_owned(),
    };
    PLACEHOLDER.replace_all(text, replacement).into_owned()
}
