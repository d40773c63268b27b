//! What is wrong with a configuration: all of it at once, each with its line.

use std::fmt;
use std::ops::Range;

use engine::Place;

use super::file::Text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigProblem {
    pub message: String,
    pub line: Option<u64>,
    pub column: Option<u64>,
    /// The text of that line.
    pub excerpt: Option<String>,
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

pub(super) struct Problems<'a> {
    pub text: &'a str,
    pub found: Vec<ConfigProblem>,
}

impl Problems<'_> {
    pub fn add(&mut self, span: Range<usize>, message: impl Into<String>) {
        let place = self.text.get(..span.start).filter(|_| span != (0..0)).map(Place::after);
        let excerpt = place.and_then(|place| self.text.lines().nth(place.line as usize - 1)).map(str::to_owned);
        let (line, column) = place.map(|place| (place.line, place.column)).unzip();
        let problem = ConfigProblem { message: message.into(), line, column, excerpt };
        // A flag applies to every dataset or table, and is wrong only once.
        if !self.found.contains(&problem) {
            self.found.push(problem);
        }
    }

    /// Editors and web pages bring in characters that look like TOML's own, which its parser does not name.
    pub fn add_toml_error(&mut self, error: &toml::de::Error) {
        self.add(error.span().map_or(0..0, |span| span.start..span.end.max(1)), error.message());
        let Some(ConfigProblem { message, excerpt: Some(line), .. }) = self.found.last_mut() else { return };
        if line.contains('\u{a0}') {
            message.push_str("; this line has a no-break space, where TOML takes only a plain one");
        } else if line.contains(['“', '”', '‘', '’']) {
            message.push_str("; this line has typographic quotes, where TOML takes only straight ones");
        }
    }

    /// What `read` makes of a setting, if it is there and valid.
    pub fn check<T>(&mut self, setting: Option<&Text>, read: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let setting = setting?;
        read(setting.get_ref()).map_err(|message| self.add(setting.span(), message)).ok()
    }
}
