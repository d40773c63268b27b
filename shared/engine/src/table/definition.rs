//! A checked table, and the plan that it shares with the rest of its family.

use std::sync::Arc;

use super::encode::{Fitting, ParquetType};
use super::projection::Projection;
use super::{Audience, Column, ColumnSource, Columns, Dialect, FieldRules, Format, HashKey, Layout, Rule};
use crate::error::SetupError;
use crate::path::{Condition, Path, Step};
use crate::types::ColumnType;
use crate::validate::Schema;

/// One output of rows. A clone with another [`Format`] is a second output, for which a job finds the rows only once.
#[derive(Clone, Debug)]
pub struct Table {
    /// Its name, which a child table derives from its parent's.
    pub name: String,
    /// With none, the table has every field of every record.
    pub columns: Option<Vec<Column>>,
    /// Set on every table of a nested layout.
    pub family: Option<Family>,
    /// How its rows are written.
    pub format: Format,
    /// How its CSV is punctuated.
    pub dialect: Dialect,
    /// Who reads its CSV.
    pub audience: Audience,
    pub(super) plan: Arc<TablePlan>,
    /// Its place in the plan's `members`.
    pub(super) member: usize,
    pub(crate) fitting: Fitting,
}

/// Where a table stands among those of one nested layout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Family {
    /// The table that has a row for each record.
    pub root: String,
    /// The table that this one's `_parent_id` points into. The root has none.
    pub parent: Option<String>,
}

/// How the rows of a table, and of its children, are found in a record.
#[derive(Debug)]
pub(super) struct TablePlan {
    /// Parents before their children. Automatic columns have none.
    pub members: Vec<Projection>,
    pub filter: Option<Condition>,
    pub own_schema: Option<Arc<Schema>>,
    pub keeps_misfits: bool,
    /// The name and path of each of [`Layout::strict_columns`].
    pub strict_columns: Vec<(String, Path)>,
    pub fields: Arc<FieldRules>,
    pub separator: String,
    pub zip: bool,
    pub drop_empty: bool,
    pub numbers_records: bool,
}

impl Table {
    /// A table with the default options, and automatic columns unless some are given. [`Layout`] has all options.
    pub fn new(name: &str, columns: Option<Vec<Column>>) -> Result<Self, SetupError> {
        let layout = Layout { columns: columns.map_or(Columns::Automatic, Columns::Named), ..Layout::default() };
        Ok(layout.tables(name)?.swap_remove(0))
    }

    /// A table with the default options, whose columns are given by name and path, as in `("sku", "$.lines[*].sku")`.
    pub fn from_paths<'a>(
        name: &str,
        columns: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, SetupError> {
        let column = |(name, path): (&str, &str)| path.parse().map(|path| Column::new(name, ColumnSource::Path(path)));
        Self::new(name, Some(columns.into_iter().map(column).collect::<Result<_, _>>()?))
    }

    /// Whether rows end in [`RECORD_COLUMN`](super::RECORD_COLUMN).
    pub fn numbers_records(&self) -> bool {
        self.plan.numbers_records && self.member == 0
    }

    /// Whether a record can have more rows than one.
    pub fn cross_applies(&self) -> bool {
        self.columns.iter().flatten().any(Column::varies_within_record)
    }

    /// The type of the column with this name, if it has one. An automatic column has only its field's.
    pub fn column_type(&self, name: &str) -> Option<ColumnType> {
        match &self.columns {
            Some(columns) => columns.iter().find(|column| column.name == name)?.column_type,
            None => self.plan.fields.type_of_automatic(name, &self.plan.separator),
        }
    }

    /// How one of its columns is stored in Parquet, if the column has a type. One with none is a string.
    pub fn parquet_type(&self, column: &Column) -> Option<ParquetType> {
        let field = column.steps().and_then(|steps| self.plan.fields.rule_at(steps));
        let is_declared = field.into_iter().chain([&column.rule]).any(Rule::changes_type);
        column.column_type.map(if is_declared { ParquetType::declared } else { ParquetType::from_schema })
    }

    /// What joins the keys in the name of a nested field.
    pub fn separator(&self) -> &str {
        &self.plan.separator
    }

    /// The paths of its envelope columns.
    pub fn envelope_paths(&self) -> Vec<&Path> {
        self.plan.members.iter().flat_map(|member| &member.envelope_paths).collect()
    }

    /// Whether a column or `where` has `$~`.
    pub fn uses_record_key(&self) -> bool {
        let in_column = self.plan.members.first().is_some_and(|root| root.uses_own_key);
        in_column || self.plan.filter.as_ref().is_some_and(Condition::uses_record_key)
    }

    /// The secrets that its values are hashed with.
    pub fn hash_keys(&self) -> impl Iterator<Item = &HashKey> {
        let rules = self.columns.iter().flatten().map(|column| &column.rule).chain(self.plan.fields.rules());
        rules.filter_map(|rule| rule.hash.as_ref())
    }

    /// All that decides how a cell is written, as short ASCII. It is stored with each CSV, so it must stay stable.
    pub fn form(&self) -> String {
        let Dialect { delimiter, header, null, .. } = &self.dialect;
        format!("{}-{delimiter:02x}-{}-{}", self.audience.as_str(), u8::from(*header), hex::encode(null))
    }

    /// Changes whenever the same records would give another output. It is stored, so it must otherwise stay stable.
    pub fn fingerprint(&self) -> String {
        let plan = &*self.plan;
        let columns: Vec<_> = self.columns.iter().flatten().map(Column::definition).collect();
        let options = [self.dialect.crlf, self.dialect.bom, plan.drop_empty, self.numbers_records()];
        let mut parts = vec![self.form().into(), options.as_slice().into(), serde_json::Value::from(columns)];

        // Each of these adds nothing while it is at its default.
        let mut settings = plan.fields.definition();
        settings.extend(plan.filter.iter().map(|filter| format!("where {filter}")));
        settings.extend(plan.zip.then(|| "zip".to_owned()));
        settings.extend((plan.separator != ".").then(|| format!("separator {}", plan.separator)));
        let children = plan.members.get(self.member).into_iter().flat_map(|projection| &projection.children);
        settings.extend(children.map(|child| format!("child {}", child.path)));
        settings.extend((self.format == Format::CsvGzip).then(|| "gzip".to_owned()));
        if plan.keeps_misfits {
            // A column's type decides whether a value goes there or into `_extra`.
            let name = |column: &Column| column.column_type.map(|it| it.to_string()).unwrap_or_default();
            let types: Vec<_> = self.columns.iter().flatten().map(name).collect();
            settings.push(format!("keeps misfits {}", types.join(" ")));
            settings.extend(plan.strict_columns.iter().map(|(name, _)| format!("strict {name}")));
        }
        if self.format == Format::Parquet {
            let types: Vec<_> = self.columns.iter().flatten().map(|column| self.parquet_type(column)).collect();
            settings.push(format!("parquet {types:?}"));
        }
        parts.extend(settings.into_iter().map(Into::into));

        let definition = serde_json::Value::Array(parts).to_string();
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(definition.as_bytes()))
    }

    /// The named columns whose flags in `filled` are not set. Flags after theirs are for the dataset's fields, and a
    /// misspelt one is listed too, because it would let through a value that should be dropped.
    pub(crate) fn unfilled(&self, filled: &[bool]) -> Vec<String> {
        let columns = self.columns.as_deref().unwrap_or_default();
        let watched = self.plan.members.get(self.member).into_iter().flat_map(|projection| &projection.watched);
        let unfilled = watched.filter(|&&column| filled.get(column) != Some(&true));
        let fields = self.plan.fields.paths().zip(filled.iter().skip(columns.len())).filter(|(_, filled)| !**filled);
        let fields = fields.map(|(path, _)| format!("the field {path}"));
        unfilled.map(|&column| columns[column].name.clone()).chain(fields).collect()
    }
}

/// The names among `steps`.
pub(super) fn names_in(steps: &[Step]) -> Vec<String> {
    steps.iter().filter_map(|step| if let Step::Name(name) = step { Some(name.clone()) } else { None }).collect()
}
