//! A table's `columns` and a dataset's `fields`, which take the same settings.

use std::fmt;
use std::marker::PhantomData;

use engine::types::ColumnType;
use engine::{Column, ColumnSource, Columns, FieldRules, HashKey, Meta, Mismatch, Path, Rule, Step, Template};
use indexmap::IndexMap;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::KeyPattern;
use super::file::{Text, unplaced};
use super::problems::Problems;
use crate::secret::SecretRef;

/// `"schema"`, or the columns by name.
pub type ColumnsSetting = Spanned<TextOr<IndexMap<String, Spanned<TextOr<Settings>>>>>;

/// The key for each secret that a `hash` names. They get their secrets once the configuration is read.
pub type HashKeys = IndexMap<SecretRef, HashKey>;

/// The long form of a column, or the settings of a field.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    path: Option<Text>,
    text: Option<Text>,
    envelope: Option<Text>,
    meta: Option<Meta>,
    mismatch: Option<Mismatch>,
    #[serde(rename = "type")]
    column_type: Option<ColumnType>,
    from: Option<Text>,
    round: bool,
    null_if: Vec<toml::Value>,
    hash: Option<SecretRef>,
    drop: bool,
}

/// A setting with a short and a long form. serde's untagged enums would lose the spans inside the long one.
pub enum TextOr<T> {
    Text(String),
    Table(Box<T>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Either<T> {
            type Value = TextOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or a table")
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(TextOr::Text(text.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(map)).map(TextOr::Table)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

/// The columns that `--column NAME=SOURCE` gives. A source can be an inline table, as in the configuration.
pub(super) fn from_flags(flags: &[(String, String)], problems: &mut Problems) -> Option<ColumnsSetting> {
    let mut columns = IndexMap::new();
    for (name, source) in flags {
        let mut setting = TextOr::Text(source.clone());
        if let Ok(toml::Value::Table(_)) = source.parse() {
            let parsed = toml::de::ValueDeserializer::parse(source).and_then(Settings::deserialize);
            let mut settings = parsed.map_err(|error| problems.add(0..0, error.message())).ok()?;
            // Their spans are in the flag, and would be taken for places in the file.
            for text in [&mut settings.path, &mut settings.text, &mut settings.envelope, &mut settings.from] {
                *text = text.as_ref().map(|text| unplaced(text.get_ref()));
            }
            setting = TextOr::Table(Box::new(settings));
        }
        if columns.insert(name.clone(), Spanned::new(0..0, setting)).is_some() {
            problems.add(0..0, format!("the column {name:?} is given twice"));
        }
    }
    (!columns.is_empty()).then(|| Spanned::new(0..0, TextOr::Table(Box::new(columns))))
}

pub(super) fn fields(
    section: &IndexMap<Text, Settings>,
    hash_keys: &mut HashKeys,
    problems: &mut Problems,
) -> FieldRules {
    let mut fields = FieldRules::default();
    for (written, settings) in section {
        let Some(path) = problems.check(Some(written), str::parse::<Path>) else { continue };
        let Some(rule) = settings.rule(hash_keys, problems) else { continue };
        let added = match settings.source_count() + usize::from(settings.mismatch.is_some()) {
            0 => fields.add(path, rule).map_err(String::from),
            _ => Err("takes no path, text, envelope, meta or mismatch: those are settings of a column".into()),
        };
        problems.check(Some(written), |path| added.map_err(|cause| format!("the field {path} {cause}")));
    }
    fields
}

pub(super) fn columns(
    setting: &ColumnsSetting,
    pattern: &KeyPattern,
    hash_keys: &mut HashKeys,
    problems: &mut Problems,
) -> Option<Columns> {
    let named = match setting.get_ref() {
        TextOr::Text(text) if text == "schema" => return Some(Columns::Schema),
        TextOr::Text(_) => {
            problems.add(setting.span(), "columns is \"schema\", or a table such as { id = \"$.id\" }");
            return None;
        }
        TextOr::Table(named) => named,
    };
    let column = |(name, setting): (&String, &Spanned<TextOr<Settings>>)| match setting.get_ref() {
        TextOr::Text(text) => {
            let source = short_source(name, &Spanned::new(setting.span(), text.clone()), pattern, problems)?;
            Some(Column::new(name, source))
        }
        TextOr::Table(settings) if settings.source_count() == 1 => {
            let (source, rule) = (settings.source(pattern, problems), settings.rule(hash_keys, problems));
            Some(Column { rule: rule?, mismatch: settings.mismatch.unwrap_or_default(), ..Column::new(name, source?) })
        }
        TextOr::Table(_) => {
            problems.add(setting.span(), format!("the column {name:?} needs one of path, text, envelope and meta"));
            None
        }
    };
    // Collected first, so that one bad column does not hide the next.
    named.iter().map(column).collect::<Vec<_>>().into_iter().collect::<Option<_>>().map(Columns::Named)
}

/// A path, or text with a capture. Other text is far more often a path that lacks its `$`.
fn short_source(name: &str, source: &Text, pattern: &KeyPattern, problems: &mut Problems) -> Option<ColumnSource> {
    if source.get_ref().trim_start().starts_with('$') {
        return problems.check(Some(source), str::parse).map(ColumnSource::Path);
    }
    problems.check(Some(source), |text| {
        let template = template(text, pattern)?;
        if template.capture_names().next().is_some() {
            return Ok(ColumnSource::Text(template));
        }
        let dotted = format!("${}{text}", if text.starts_with(['.', '[']) { "" } else { "." });
        let path = dotted.parse().unwrap_or_else(|_| Path::new(vec![Step::Name(text.to_owned())]));
        Err(format!(
            "the column {name:?} would hold the text {text:?} in every row; a path starts with $, as in {path}, and \
             fixed text is written {{ text = {text:?} }}"
        ))
    })
}

pub(super) fn template(text: &str, pattern: &KeyPattern) -> Result<Template, String> {
    let template: Template = text.parse()?;
    if let Some(name) = template.capture_names().find(|name| !pattern.capture_names().any(|known| known == *name)) {
        return Err(format!("{{{name}}} is not captured by the dataset's match, \"{pattern}\""));
    }
    Ok(template)
}

impl Settings {
    fn source_count(&self) -> usize {
        [&self.path, &self.text, &self.envelope].into_iter().flatten().count() + usize::from(self.meta.is_some())
    }

    fn source(&self, pattern: &KeyPattern, problems: &mut Problems) -> Option<ColumnSource> {
        let path = problems.check(self.path.as_ref(), str::parse).map(ColumnSource::Path);
        let envelope = problems.check(self.envelope.as_ref(), str::parse).map(ColumnSource::Envelope);
        let text = problems.check(self.text.as_ref(), |text| template(text, pattern)).map(ColumnSource::Text);
        path.or(envelope).or(text).or(self.meta.map(ColumnSource::Meta))
    }

    fn rule(&self, hash_keys: &mut HashKeys, problems: &mut Problems) -> Option<Rule> {
        let from = match &self.from {
            Some(form) => Some(problems.check(Some(form), str::parse)?),
            None => None,
        };
        let json = |value: &toml::Value| match value {
            toml::Value::Datetime(time) => time.to_string().into(),
            _ => serde_json::to_value(value).unwrap_or_default(),
        };
        Some(Rule {
            drop: self.drop,
            null_if: self.null_if.iter().map(json).collect(),
            from,
            round: self.round,
            column_type: self.column_type,
            hash: self.hash.clone().map(|secret| hash_keys.entry(secret).or_default().clone()),
        })
    }
}
