//! A table that has `load`: what the configuration says of it.

use std::sync::Arc;

use engine::{ColumnSource, RECORD_COLUMN};
use pipeline::Provenance;
use pipeline::config::load::{ColumnType, Load};
use pipeline::config::{Config, Dataset, Table};

use crate::database::{Dialect, TableName};
use crate::names;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub dataset: &'a Dataset,
    pub table: &'a Table,
    pub load: &'a Load,
}

impl<'a> Target<'a> {
    pub fn all(config: &'a Config) -> impl Iterator<Item = Self> {
        let target = |(dataset, table): (&'a Arc<Dataset>, &'a Arc<Table>)| {
            Some(Self { dataset, table, load: table.load.as_ref()? })
        };
        config.tables().filter_map(target)
    }

    pub fn is_keyed(&self) -> bool {
        !self.load.key.is_empty()
    }

    pub fn name_in(&self, dialect: &dyn Dialect) -> TableName {
        let name = names::legal(dialect, self.load.table.as_ref().unwrap_or(&self.table.name));
        TableName { schema: self.load.schema.clone(), name }
    }

    /// The columns that the configuration lists. With automatic columns there are none.
    pub fn named_columns(&self) -> Vec<String> {
        self.table.columns.iter().flatten().map(|column| column.name.clone()).collect()
    }

    /// The columns to fill from a CSV with this header. One that the file lacks is null in each of its rows.
    pub fn wanted_columns(&self, header: &[String]) -> Vec<String> {
        let mut wanted = self.named_columns();
        let in_file = header.iter().filter(|name| !(self.is_keyed() && *name == RECORD_COLUMN));
        for name in in_file.chain(&self.load.key).chain(&self.load.version) {
            if !wanted.contains(name) {
                wanted.push(name.clone());
            }
        }
        wanted
    }

    /// What the rows that a file replaces are found by. Ledgers store this.
    pub fn identity(&self) -> String {
        match &self.table.merge {
            Some(template) if !self.is_keyed() => format!("merge = {}", serde_json::Value::from(template.to_string())),
            _ => format!("key = {}", serde_json::Value::from(&self.load.key[..])),
        }
    }

    /// How the keys of the table's CSVs start.
    pub fn prefix(&self) -> String {
        key_ends(self.table).0
    }

    /// Whether a key could be one of the table's CSVs.
    pub fn may_own(&self, key: &str) -> bool {
        has_shape_of(self.table, key)
    }

    /// Whether it is. A merged CSV may lie anywhere, so it names its table, unless a copy has lost its metadata.
    pub fn owns(&self, config: &Config, key: &str, provenance: &Provenance) -> bool {
        match (&provenance.table, &provenance.form) {
            (Some(name), _) => self.table.merge.is_some() && *name == self.table.name,
            _ if self.table.merge.is_none() => true,
            (None, Some(_)) => false,
            (None, None) => config.tables().filter(|(_, table)| has_shape_of(table, key)).count() == 1,
        }
    }

    /// The type that a new column gets.
    pub fn column_type(&self, name: &String) -> ColumnType {
        let from_schema = || {
            let record = self.dataset.schema.as_ref()?.record();
            let Some(columns) = &self.table.columns else {
                return name.split('.').fold(record, |node, name| node.member(name)).column_type();
            };
            match &columns.iter().find(|column| column.name == *name)?.source {
                ColumnSource::Path(path) => record.follow(path.steps()).column_type(),
                ColumnSource::Text(_) => None,
            }
        };
        match self.load.types.get(name).copied().or_else(from_schema) {
            Some(ColumnType::Json) if self.load.key.contains(name) => ColumnType::Text(None),
            known => known.unwrap_or(ColumnType::Text(None)),
        }
    }
}

/// The text before the first part that varies, and after the last.
fn key_ends(table: &Table) -> (String, String) {
    let Some(template) = &table.merge else { return (format!("{}/", table.name), ".csv".into()) };
    let marked = template.fill(&template.capture_names().map(|name| (name.to_owned(), "\0".to_owned())).collect());
    let [start, end] =
        [marked.split('\0').next(), marked.rsplit('\0').next()].map(|end| end.unwrap_or_default().into());
    (start, end)
}

fn has_shape_of(table: &Table, key: &str) -> bool {
    let (start, end) = key_ends(table);
    key.starts_with(&start) && key.ends_with(&end)
}
