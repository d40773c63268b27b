//! Globs over keys, with `{captures}`.

use std::fmt;
use std::str::FromStr;

use engine::Captures;
use regex::Regex;

use super::reused_key::matched_name;

/// `*` and `?` stay within a segment, `**` crosses them, `{a,b}` is a choice, and `{name}` captures within a segment.
#[derive(Clone, Debug)]
pub struct KeyPattern {
    source: String,
    /// None for `**`, the default, which then costs no start-up time.
    regex: Option<Regex>,
}

impl KeyPattern {
    /// `None` if the key does not match.
    pub fn captures(&self, key: &str) -> Option<Captures> {
        let Some(regex) = &self.regex else { return Some(Captures::default().with_key(key)) };
        let found = regex.captures(matched_name(key))?;
        let parts =
            self.capture_names().filter_map(|name| Some((name.to_owned(), found.name(name)?.as_str().to_owned())));
        Some(parts.collect::<Captures>().with_key(key))
    }

    /// The parts of the key that the pattern captures, in order.
    pub fn captured_texts(&self, key: &str) -> Vec<String> {
        let found = self.regex.as_ref().and_then(|regex| regex.captures(key));
        found.iter().flat_map(|found| found.iter().skip(1).flatten()).map(|part| part.as_str().to_owned()).collect()
    }

    pub fn capture_names(&self) -> impl Iterator<Item = &str> {
        self.regex.iter().flat_map(|regex| regex.capture_names().flatten())
    }

    /// What every matching key starts with.
    pub fn literal_prefix(&self) -> &str {
        self.source.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default()
    }
}

impl Default for KeyPattern {
    fn default() -> Self {
        Self { source: "**".to_owned(), regex: None }
    }
}

impl FromStr for KeyPattern {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        if source == "**" {
            return Ok(Self::default());
        }
        let invalid = |cause: &str| format!("the pattern {source:?} {cause}");
        if source.starts_with("./") || source.starts_with('/') || source.ends_with('/') || source.is_empty() {
            return Err(invalid(
                "can match no file; keys look like orders/2031.json, and orders/** takes a whole folder",
            ));
        }
        let regex = Regex::new(&format!("(?s)^{}$", translate(source).map_err(invalid)?));
        let regex = regex.map_err(|_| invalid("repeats a {name}, or has an invalid [range]"))?;
        Ok(Self { source: source.to_owned(), regex: Some(regex) })
    }
}

impl fmt::Display for KeyPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

fn translate(mut glob: &str) -> Result<String, &'static str> {
    let mut regex = String::new();
    while let Some(first) = glob.chars().next() {
        let (piece, length) = match first {
            '*' if glob.starts_with("**/") => ("(?:.*/)?".to_owned(), 3),
            '*' if glob.starts_with("**") => (".*".to_owned(), 2),
            '*' => ("[^/]*".to_owned(), 1),
            '?' => ("[^/]".to_owned(), 1),
            '[' => {
                let (set, _) = glob[1..].split_once(']').ok_or("has a [ with no ]")?;
                let (negation, members) = set.strip_prefix(['!', '^']).map_or(("", set), |members| ("^/", members));
                (
                    format!("[{negation}{}]", members.split('-').map(regex::escape).collect::<Vec<_>>().join("-")),
                    set.len() + 2,
                )
            }
            '{' => {
                let (inside, _) = glob[1..].split_once('}').ok_or("has a { with no }")?;
                (braces(inside)?, inside.len() + 2)
            }
            '\\' => {
                let escaped = glob[1..].chars().next().filter(|next| "*?[]{}\\,".contains(*next));
                let escaped =
                    escaped.ok_or("has a backslash before an ordinary character; folders are separated by /")?;
                (regex::escape(&escaped.to_string()), 2)
            }
            '}' => return Err("has a } with no {"),
            _ => (regex::escape(&glob[..first.len_utf8()]), first.len_utf8()),
        };
        regex.push_str(&piece);
        glob = &glob[length..];
    }
    Ok(regex)
}

fn braces(inside: &str) -> Result<String, &'static str> {
    if inside.contains(',') {
        return Ok(format!("(?:{})", inside.split(',').map(translate).collect::<Result<Vec<_>, _>>()?.join("|")));
    }
    if !inside.starts_with(|c: char| c.is_alphabetic() || c == '_')
        || !inside.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        return Err("has braces that hold neither a name, as in {thread}, nor a choice, as in {json,jsonl}");
    }
    Ok(format!("(?<{inside}>[^/]+?)"))
}
