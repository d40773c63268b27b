//! A table that has `load`: what the configuration says of it.

use std::collections::HashSet;
use std::sync::Arc;

use engine::RECORD_COLUMN;
use engine::types::ColumnType;
use pipeline::config::load::{Load, Mode};
use pipeline::config::{Config, Dataset, Route, Table};
use pipeline::{Provenance, is_odd_name};

use crate::database::{Dialect, TableName};
use crate::names;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    config: &'a Config,
    pub dataset: &'a Dataset,
    pub table: &'a Table,
    pub load: &'a Load,
}

impl<'a> Target<'a> {
    pub fn all(config: &'a Config) -> impl Iterator<Item = Self> {
        config.tables().filter_map(move |(dataset, table): (&'a Arc<Dataset>, &'a Arc<Table>)| {
            Some(Self { config, dataset, table, load: table.load.as_ref()? })
        })
    }

    /// Those that are no other table's children.
    pub fn roots(config: &'a Config) -> impl Iterator<Item = Self> {
        Self::all(config).filter(|target| target.parent_name().is_none())
    }

    /// This table and its descendants, each after its parent.
    pub fn family(self) -> Vec<Self> {
        let mut family = vec![self];
        for target in Self::all(self.config) {
            if target.parent_name().is_some_and(|parent| family.iter().any(|member| member.table.name == parent)) {
                family.push(target);
            }
        }
        family
    }

    pub fn parent_name(&self) -> Option<&'a str> {
        self.table.family.as_ref()?.parent.as_deref()
    }

    pub fn has_children(&self) -> bool {
        Self::all(self.config).any(|other| other.parent_name() == Some(&self.table.name))
    }

    /// Whether an upload with this key belongs to the table's dataset.
    pub fn takes(&self, upload_key: &str) -> bool {
        matches!(self.config.route(upload_key), Route::Dataset(dataset, _) if dataset.name == self.dataset.name)
    }

    pub fn is_keyed(&self) -> bool {
        !self.load.key.is_empty()
    }

    /// Whether its rows name their CSV. Others are found by their key, or through their parent.
    pub fn has_file_column(&self) -> bool {
        !self.is_keyed() && self.parent_name().is_none()
    }

    fn wanted_name(&self) -> &'a str {
        self.load.table.as_ref().unwrap_or(&self.table.name)
    }

    pub fn name_in(&self, dialect: &dyn Dialect) -> TableName {
        let wanted = self.wanted_name();
        let is_alike = |other: &Self| {
            other.wanted_name().eq_ignore_ascii_case(wanted)
                && (&other.load.url, &other.load.schema) == (&self.load.url, &self.load.schema)
        };
        // Of `Person` and `person`, the first in the configuration gets its name.
        let is_taken = dialect.tables_ignore_case()
            && Self::all(self.config).find(is_alike).is_some_and(|first| first.wanted_name() != wanted);
        let name = if is_taken { names::hashed(wanted) } else { names::legal(dialect, wanted) };
        let name = if dialect.reserves_table_name(&name) { format!("_{}", names::hashed(wanted)) } else { name };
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

    /// The setting that decides which rows a file replaces. Ledgers store this.
    pub fn identity(&self) -> String {
        let json = |value: serde_json::Value| value.to_string();
        match &self.table.merge {
            _ if self.parent_name().is_some() => "nested = true".into(),
            _ if self.load.mode == Mode::Snapshot => "mode = \"snapshot\"".into(),
            Some(template) if !self.is_keyed() => format!("merge = {}", json(template.to_string().into())),
            _ => format!("key = {}", json(self.load.key[..].into())),
        }
    }

    /// How the keys of the table's CSVs start.
    pub fn prefixes(&self) -> Vec<String> {
        let odd = self.table.merge.is_some().then(|| "_odd/".to_owned());
        [key_ends(self.table).0].into_iter().chain(odd).collect()
    }

    /// The same of every table in the configuration that may load into the same database table.
    pub fn prefixes_sharing_the_table(&self) -> Vec<String> {
        let sharing =
            Self::all(self.config).filter(|other| other.wanted_name().eq_ignore_ascii_case(self.wanted_name()));
        sharing.map(|other| format!("{}/", other.table.name)).collect()
    }

    /// For a merged table, whose CSVs may lie anywhere else: the folders of the tables that have a CSV for each file.
    pub fn folders_of_other_tables(&self) -> HashSet<&'a str> {
        let others = self.config.tables().filter(|(_, other)| self.table.merge.is_some() && other.merge.is_none());
        others.map(|(_, other)| other.name.as_str()).collect()
    }

    /// Whether a key could be one of the table's CSVs.
    pub fn may_own(&self, key: &str) -> bool {
        has_shape_of(self.table, key) || (self.table.merge.is_some() && is_odd_name(key))
    }

    /// Whether it is. A merged CSV may lie anywhere, so it names its table, unless a copy has lost its metadata.
    pub fn owns(&self, key: &str, provenance: &Provenance) -> bool {
        match (&provenance.table, &provenance.form) {
            (Some(name), _) => self.table.merge.is_some() && *name == self.table.name,
            _ if self.table.merge.is_none() => true,
            (None, Some(_)) => false,
            (None, None) => self.config.tables().filter(|(_, table)| has_shape_of(table, key)).count() == 1,
        }
    }

    /// The key of the CSV that a relative gets from the same upload or group as this table's CSV with `key`.
    pub fn key_for(&self, relative: Self, key: &str) -> Option<String> {
        if relative.table.name == self.table.name {
            return self.may_own(key).then(|| key.to_owned());
        }
        let ((our_start, our_end), (start, end)) = (key_ends(self.table), key_ends(relative.table));
        match &self.table.merge {
            Some(template) if template.capture_names().next().is_none() => (key == our_start).then_some(start),
            _ => Some(start + key.strip_prefix(&our_start)?.strip_suffix(&our_end)? + &end),
        }
    }

    /// The type that a new column gets.
    pub fn column_type(&self, name: &String) -> ColumnType {
        let from_schema = || {
            let record = self.dataset.schema.as_ref().filter(|_| self.table.columns.is_none())?.record();
            name.split(self.table.separator()).fold(record, |node, name| node.member(name)).column_type()
        };
        match self.load.types.get(name).copied().or(self.table.column_type(name)).or_else(from_schema) {
            Some(ColumnType::Json) if self.load.key.contains(name) => ColumnType::Text(None),
            known => known.unwrap_or(ColumnType::Text(None)),
        }
    }
}

/// The keys of the family's sources that the CSV with this key may be part of.
pub fn source_keys(family: &[Target<'_>], key: &str) -> Vec<String> {
    family.iter().filter(|member| member.may_own(key)).filter_map(|member| member.key_for(family[0], key)).collect()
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
