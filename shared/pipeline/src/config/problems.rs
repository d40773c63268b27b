//! What is wrong with a configuration: all of it at once, each with its line.

use std::fmt;
use std::ops::Range;

use engine::{Condition, Excerpt, Path, PathError, Position};

use super::file::Text;

const SENSITIVE_WORDS: [&str; 8] = ["://", "auth", "bearer", "password", "secret", "token", "header", "key"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigProblem {
    pub message: String,
    pub line: Option<u64>,
    pub column: Option<u64>,
    /// The text to show, with the place of the mistake: the line, or a path alone. `None` if it might hold a secret.
    pub excerpt: Option<Excerpt>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    /// What the configuration file is called.
    pub name: String,
    pub problems: Vec<ConfigProblem>,
}

impl std::error::Error for ConfigError {}

impl fmt::Display for ConfigError {
    /// It ends up in logs, so it leaves out the lines themselves: one might hold a secret by mistake.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.problems.iter().map(|ConfigProblem { message, line, column, .. }| match line.zip(*column) {
            Some((line, column)) => format!("{}:{line}:{column}: {message}", self.name),
            None => message.clone(),
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

/// What is wrong with a setting: a message about all of it, or a path's error at one of its characters.
pub(super) trait Mistake {
    fn add_to(self, problems: &mut Problems, span: Range<usize>);
}

impl Mistake for String {
    fn add_to(self, problems: &mut Problems, span: Range<usize>) {
        problems.add(span, self);
    }
}

impl Mistake for engine::SetupError {
    fn add_to(self, problems: &mut Problems, span: Range<usize>) {
        problems.add(span, self);
    }
}

impl Mistake for PathError {
    fn add_to(self, problems: &mut Problems, span: Range<usize>) {
        problems.add_path_error(span, &self);
    }
}

pub(super) struct Problems<'a> {
    pub text: &'a str,
    pub found: Vec<ConfigProblem>,
}

impl Problems<'_> {
    pub fn add(&mut self, span: Range<usize>, message: impl Into<String>) {
        let problem = self.problem_at(span, message.into());
        self.push(problem);
    }

    fn push(&mut self, problem: ConfigProblem) {
        // A flag applies to every dataset or table, and is wrong only once.
        if !self.found.contains(&problem) {
            self.found.push(problem);
        }
    }

    fn problem_at(&self, span: Range<usize>, message: String) -> ConfigProblem {
        let Some(before) = self.text.get(..span.start).filter(|_| span != (0..0)) else {
            return ConfigProblem { message, line: None, column: None, excerpt: None };
        };
        let (line, caret) = self.line_at(span.start);
        // A line that sets a credential by mistake must not reach a terminal or a CI log.
        let is_sensitive = SENSITIVE_WORDS.iter().any(|word| line.to_ascii_lowercase().contains(word));
        let excerpt = (!is_sensitive).then(|| Excerpt { text: line.to_owned(), caret });
        let position = Position::after(before);
        ConfigProblem { message, line: Some(position.line), column: Some(position.column), excerpt }
    }

    /// The line that holds `offset`, and where that lies in it.
    fn line_at(&self, offset: usize) -> (&str, usize) {
        let start = self.text[..offset].rfind('\n').map_or(0, |at| at + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        (line, line.len().min(offset - start))
    }

    /// Points at the very character, in the string at `span` or in a flag.
    pub fn add_path_error(&mut self, span: Range<usize>, error: &PathError) {
        let (text, caret) = (error.text(), error.offset());
        let within = self.text.get(span.clone()).and_then(|string| offset_in_string(string, &text[..caret]));
        let mut problem = self.problem_at(span.start + within.unwrap_or(0)..span.end, error.to_string());
        problem.excerpt.get_or_insert_with(|| Excerpt { text: text.replace('\n', " "), caret });
        self.push(problem);
    }

    pub fn add_toml_error(&mut self, error: &toml::de::Error) {
        let span = error.span().map_or(0..0, |span| span.start..span.end.max(1));
        if let Some(error) = self.path_error_at(span.clone(), error.message()) {
            return self.add_path_error(span, &error);
        }
        // Editors and web pages bring in characters that look like TOML's own, which its parser does not name.
        let line = self.text.get(..span.start).map_or("", |before| self.line_at(before.len()).0);
        let hint = if line.contains('\u{a0}') {
            "; this line has a no-break space, where TOML takes only a plain one"
        } else if line.contains(['“', '”', '‘', '’']) {
            "; this line has typographic quotes, where TOML takes only straight ones"
        } else {
            ""
        };
        self.add(span, format!("{}{hint}", error.message()));
    }

    /// serde keeps only the message of a path's error. Parsing the string again gives back its offset.
    fn path_error_at(&self, span: Range<usize>, message: &str) -> Option<PathError> {
        let value = self.text.get(span)?.parse::<toml::Value>().ok()?;
        let errors = [value.as_str()?.parse::<Path>().err(), value.as_str()?.parse::<Condition>().err()];
        errors.into_iter().flatten().find(|error| error.to_string() == message)
    }

    /// What `read` makes of a setting, if it is there and valid.
    pub fn check<T, E: Mistake>(
        &mut self,
        setting: Option<&Text>,
        read: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        let setting = setting?;
        read(setting.get_ref()).map_err(|mistake| mistake.add_to(self, setting.span())).ok()
    }
}

/// Where `start`, the start of a TOML string's value, ends in `string`, which is spelled with its quotes and escapes.
fn offset_in_string(string: &str, start: &str) -> Option<usize> {
    let quotes = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quotes| string.starts_with(quotes))?;
    let mut rest = &string[quotes.len()..];
    rest = rest.strip_prefix("\r\n").or(rest.strip_prefix('\n')).unwrap_or(rest);
    for character in start.chars() {
        let length = match rest.as_bytes() {
            [b'\\', letter, ..] if quotes.starts_with('"') => match letter {
                b'x' => 4,
                b'u' => 6,
                b'U' => 10,
                _ => 2,
            },
            _ => rest.starts_with(character).then_some(character.len_utf8())?,
        };
        rest = rest.get(length..)?;
    }
    Some(string.len() - rest.len())
}
