//! A table's `load` setting: which database table its CSV goes into, and what identifies a record there.

pub use engine::types::ColumnType;
use engine::{ColumnSource, Condition, KEY_COLUMN, Step};
use indexmap::IndexMap;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::secret::{MaybeSecret, SecretRef};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Load {
    pub url: DatabaseUrl,
    #[serde(default)]
    pub mode: Mode,
    /// The table's name in the database, if it differs from its name here.
    pub table: Option<String>,
    /// The database schema, if it is not the connection's default.
    pub schema: Option<String>,
    /// The columns that identify a record. With none, a file replaces the rows that it loaded before.
    #[serde(default, deserialize_with = "one_or_more")]
    pub key: Vec<String>,
    /// The column that tells which of two records with one key is newer.
    pub version: Option<String>,
    /// Types for the columns that a load creates. They go before the JSON Schema's.
    #[serde(default)]
    pub types: IndexMap<String, ColumnType>,
    /// A PEM file of the certificate authorities to trust, relative to the configuration.
    pub ca: Option<String>,
    /// The contents of `ca`, read with the configuration.
    #[serde(skip)]
    pub ca_pem: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Each file adds its rows, and replaces its own earlier ones or those with its keys.
    #[default]
    Incremental,
    /// The table holds the newest file, or the newest complete pull, and nothing else.
    Snapshot,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DatabaseUrl {
    /// The path of a database file, relative to the configuration.
    Sqlite(String),
    /// Where a URL is kept. A server's holds a password, so it is never written in the configuration.
    Secret(SecretRef),
}

impl<'de> Deserialize<'de> for DatabaseUrl {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match MaybeSecret::deserialize(deserializer)? {
            MaybeSecret::Secret(reference) => Ok(Self::Secret(reference)),
            MaybeSecret::Plain(url) => match sqlite_path(&url) {
                Some(Ok(path)) => Ok(Self::Sqlite(path.to_owned())),
                Some(Err(why)) => Err(D::Error::custom(format!("the URL {why}"))),
                None => Err(D::Error::custom(
                    r#"a secret is not written here: use { env = "NAME" } or { secret = "ID" }, or else "sqlite:FILE""#,
                )),
            },
        }
    }
}

/// The path in a `sqlite:` URL, or why there is none: a phrase that follows "the URL". `None` for any other URL.
pub fn sqlite_path(url: &str) -> Option<Result<&str, &'static str>> {
    Some(match url.strip_prefix("sqlite:")? {
        "" | ":memory:" => Err("must name a file, as in sqlite:shop.db"),
        // Tools disagree on whether `sqlite:///a.db` is relative.
        path if path.starts_with("//") => {
            Err("has slashes that could mean two things: write sqlite:shop.db or sqlite:/srv/shop.db")
        }
        path => Ok(path),
    })
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a column's name, or a list of them")]
    enum Names {
        One(String),
        More(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::More(names) => names,
    })
}

impl Load {
    /// What is wrong with this setting for a table with these columns; `None` stands for automatic columns.
    pub fn problems(&self, columns: Option<&[String]>) -> Vec<String> {
        let mut problems = Vec::new();
        let mentions = (self.key.iter().map(|name| ("key", name)))
            .chain(self.version.iter().map(|name| ("version", name)))
            .chain(self.types.keys().map(|name| ("types", name)));
        for (setting, name) in mentions {
            if columns.is_some_and(|columns| !columns.contains(name)) {
                problems.push(format!("load.{setting} names {name:?}, which is not one of the table's columns"));
            }
        }
        for (place, name) in self.key.iter().enumerate() {
            if self.key[..place].contains(name) {
                problems.push(format!("load.key names {name:?} twice"));
            }
            if let Some(kind @ (ColumnType::Double | ColumnType::Json)) = self.types.get(name) {
                problems.push(format!("load.key names {name:?}, but a {kind} column cannot identify a record"));
            }
        }
        if let Some(version) = &self.version {
            if self.key.is_empty() {
                problems.push("load.version orders the records that share a key, so it needs load.key".into());
            }
            if self.key.contains(version) {
                problems.push(format!("load.version names {version:?}, which is part of load.key"));
            }
        }
        for (setting, name) in [("table", &self.table), ("schema", &self.schema), ("ca", &self.ca)] {
            if name.as_deref() == Some("") {
                problems.push(format!("load.{setting} is empty"));
            }
        }
        if let (None, Some((schema, table))) = (&self.schema, self.table.as_ref().and_then(|name| name.split_once('.')))
        {
            problems.push(format!(
                "load.table is one name, dot included: write schema = {schema:?}, table = {table:?}, \
                 or set load.schema if the dot is meant"
            ));
        }
        problems
    }

    /// A record that fails `where` is in no CSV, so nothing tells a load to delete the rows of its earlier version.
    /// That cannot happen if the filter reads nothing but the key.
    pub(super) fn filter_problem(&self, table: &engine::Table, filter: &Condition) -> Option<String> {
        let keeps_records = !self.key.is_empty() && self.mode == Mode::Incremental;
        (keeps_records && !filter.reads_only(|steps| self.is_in_key(table, steps))).then(|| {
            "where reads a field that is not in load.key, so a record that stopped passing would keep its old rows; \
             if that field never changes for a record, add its column to load.key, and otherwise filter in a view \
             of the database, or use load.mode = \"snapshot\""
                .to_owned()
        })
    }

    fn is_in_key(&self, table: &engine::Table, steps: &[Step]) -> bool {
        let Some(columns) = &table.columns else {
            let name = |step: &Step| match step {
                Step::Name(name) => Some(name.clone()),
                Step::Key if steps.len() == 1 => Some(KEY_COLUMN.to_owned()),
                _ => None,
            };
            let names: Option<Vec<_>> = steps.iter().map(name).collect();
            return names.is_some_and(|names| self.key.contains(&names.join(table.separator())));
        };
        let mut key = columns.iter().filter(|column| self.key.contains(&column.name) && !column.rule.round);
        key.any(|column| matches!(&column.source, ColumnSource::Path(path) if path.steps() == steps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(settings: &str) -> Result<Load, toml::de::Error> {
        toml::from_str(&format!("url = {{ env = \"DB\" }}\n{settings}"))
    }

    #[test]
    fn an_unknown_key_or_type_points_at_its_place() {
        assert_eq!(load("keys = []").unwrap_err().span(), Some(21..25));
        assert!(load("types = { a = \"decimal(2,3)\" }").unwrap_err().to_string().contains("line 2"));
    }

    #[test]
    fn a_single_key_needs_no_brackets() {
        assert_eq!(load("key = \"id\"").unwrap().key, ["id"]);
    }

    #[test]
    fn a_schema_in_the_tables_name_is_a_problem() {
        assert!(load("table = \"shop.orders\"").unwrap().problems(None)[0].contains("schema = \"shop\""));
        assert_eq!(load("table = \"v1.2\"\nschema = \"shop\"").unwrap().problems(None), Vec::<String>::new());
    }

    #[test]
    fn every_named_column_must_exist_unless_columns_are_automatic() {
        let load = load("key = [\"id\"]\nversion = \"at\"\ntypes = { n = \"DECIMAL(19, 2)\" }").unwrap();
        assert_eq!(load.types["n"], ColumnType::Decimal { precision: Some(19), scale: Some(2) });
        assert_eq!(load.problems(Some(&["other".into()])).len(), 3);
        assert_eq!(load.problems(None), Vec::<String>::new());
    }
}
