//! What can still be learnt from an invalid configuration, so that `check` reports as much as it can at once.

use engine::Files;
use pipeline::config::{Config, ConfigProblem, Overrides};
use pipeline::config_source::ConfigSource;

/// A configuration's text, if that can be read.
pub struct Salvage<'a> {
    origin: &'a ConfigSource,
    text: String,
}

impl<'a> Salvage<'a> {
    pub fn of(origin: &'a ConfigSource) -> Option<Self> {
        let text = engine::whole_text(&origin.read(origin.file.as_ref()?).ok()?).ok()?;
        Some(Self { origin, text })
    }

    /// Reading stops at the first unknown key or value, so each is left out in turn to see what it hides.
    pub fn problems(&self) -> Vec<ConfigProblem> {
        let mut lines: Vec<&str> = self.text.lines().collect();
        let mut problems = Vec::new();
        while let Err(error) = self.parse(&lines.join("\n"), &Overrides::default()) {
            let is_first = problems.is_empty();
            let removable = match &error.problems[..] {
                [only] if only.message.starts_with("unknown ") => only.line.map(|line| line as usize - 1),
                _ => None,
            };
            // A field that is missing now is most likely the misspelt one.
            problems.extend(error.problems.into_iter().filter(|p| is_first || !p.message.starts_with("missing field")));
            match removable.and_then(|index| lines.get_mut(index)) {
                Some(line) if is_one_setting(line) => *line = "",
                _ => break,
            }
        }
        problems.sort_by_key(|problem| problem.line);
        problems
    }

    /// The defaults, with the locations that the file gives.
    pub fn storage(&self) -> Option<Config> {
        let file: toml::Table = self.text.parse().ok()?;
        let mut config = self.parse("", &Overrides::default()).ok()?;
        let storage = &mut config.storage;
        for (name, place) in [
            ("raw", &mut storage.raw),
            ("silver", &mut storage.silver),
            ("error", &mut storage.error),
            ("csv", &mut storage.csv),
            ("state", &mut storage.state),
        ] {
            if let Some(written) = file.get("storage").and_then(|section| setting(section, name)) {
                *place = written;
            }
        }
        Some(config)
    }

    /// For each dataset whose schema is valid, its name and a configuration that has only that schema.
    pub fn schemas(&self) -> Vec<(String, Config)> {
        let file: toml::Table = self.text.parse().unwrap_or_default();
        let alone = |(name, section): (&String, &toml::Value)| {
            let (schema, records) = (Some(setting(section, "schema")?), setting(section, "records"));
            Some((name.clone(), self.parse("", &Overrides { schema, records, ..Overrides::default() }).ok()?))
        };
        file.get("datasets").and_then(toml::Value::as_table).into_iter().flatten().filter_map(alone).collect()
    }

    fn parse(&self, text: &str, overrides: &Overrides) -> Result<Config, pipeline::config::ConfigError> {
        Config::parse(&self.origin.to_string(), text.as_bytes(), overrides, self)
    }
}

impl Files for Salvage<'_> {
    fn read(&self, path: &str) -> std::io::Result<Vec<u8>> {
        self.origin.read(path)
    }
}

/// Whether a line can go without changing what the others mean. A header, or half of a value, cannot.
fn is_one_setting(line: &str) -> bool {
    !line.trim_start().starts_with('[') && line.parse::<toml::Table>().is_ok_and(|table| !table.is_empty())
}

fn setting(section: &toml::Value, name: &str) -> Option<String> {
    section.get(name)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}
