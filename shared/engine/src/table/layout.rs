//! The settings of a table, before they are checked.

use std::sync::Arc;

use super::definition::TablePlan;
use super::from_schema::{self, MemberTable};
use super::projection::Projection;
use super::{Column, ColumnSource, Family, FieldRules, Meta, Table};
use crate::error::SetupError;
use crate::limits::Limits;
use crate::path::{Condition, Path, Step};
use crate::types::ColumnType;
use crate::validate::{Schema, SchemaNode};
use crate::walk::Records;

/// The most characters in an `_id`.
const ID_LENGTH: u32 = 48;

/// Which columns a table has.
#[derive(Clone, Debug, Default)]
pub enum Columns {
    /// Every field of every record in the file.
    #[default]
    Automatic,
    /// The given columns, in their order.
    Named(Vec<Column>),
    /// One for each field that the schema names, and `_extra`.
    Schema,
    /// As [`Self::Schema`], with a child table for each array, down to so many levels below the record.
    Nested(usize),
}

/// How records become the rows of one table, or of a family of them.
#[derive(Default)]
pub struct Layout<'a> {
    /// Which columns there are.
    pub columns: Columns,
    /// Only records that pass it get rows.
    pub filter: Option<Condition>,
    /// Conversions that come before everything else. All tables of one job must have clones of one `Arc` here, or no
    /// rules at all.
    pub fields: Arc<FieldRules>,
    /// The records' schema, for columns and their types.
    pub schema: Option<&'a Schema>,
    /// Takes the place of `schema`, and is checked on each record that passes `filter`.
    pub own_schema: Option<Arc<Schema>>,
    /// A value that has another type or format than `own_schema` says goes into `_extra`, and rejects nothing.
    pub keeps_misfits: bool,
    /// Columns of the first table that a misfit may not leave null, such as a key. It rejects the record after all.
    pub strict_columns: Vec<String>,
    /// Columns of the first table that come before the schema's, and hold what lies outside the record.
    pub outer_columns: Vec<Column>,
    /// What joins the keys in the name of a nested field, if not a dot.
    pub separator: Option<String>,
    /// Unrelated arrays are paired by position.
    pub zip: bool,
    /// An empty or absent array gives no row, instead of one with nulls.
    pub drop_empty: bool,
    /// Rows end in [`RECORD_COLUMN`](super::RECORD_COLUMN).
    pub numbers_records: bool,
    /// Where the records lie. If they are the members of an object, columns from a schema start with `_key`.
    pub records: Records,
    /// Names that no child table may have.
    pub taken_names: &'a [String],
    /// Only [`Limits::columns`] applies here. A job takes the others from its [`Reading`](crate::Reading).
    pub limits: Limits,
}

impl Layout<'_> {
    /// The table with this name, and then its children, each after its parent. An error does not name the table.
    pub fn tables(self, name: &str) -> Result<Vec<Table>, SetupError> {
        self.plan_tables(name).map_err(SetupError::Table)
    }

    fn plan_tables(self, name: &str) -> Result<Vec<Table>, String> {
        let has_schema_columns = matches!(self.columns, Columns::Schema | Columns::Nested(_));
        if self.keeps_misfits && !(has_schema_columns && self.own_schema.is_some()) {
            return Err("mismatch = \"extra\" needs nested = true or columns = \"schema\", and a `schema` in the \
                        table; one in the dataset is always enforced"
                .into());
        }
        let record = self.own_schema.as_deref().or(self.schema).map(Schema::record);
        let mut members = match (&self.columns, &record) {
            (Columns::Automatic, _) => Vec::new(),
            (Columns::Named(columns), _) => vec![MemberTable::root(name, columns.clone())],
            (_, Some(record)) => from_schema::tables(name, record, &self)?,
            (_, None) => {
                return Err("columns from a schema need one: give the dataset a `schema`, which `init` writes".into());
            }
        };
        for (index, member) in members.iter_mut().enumerate() {
            if member.columns.len() > self.limits.columns {
                let whose = if index == 0 { "there are" } else { &format!("{:?} has", member.name) };
                return Err(format!("{whose} more than {} columns (limits.columns)", self.limits.columns));
            }
            for column in &mut member.columns {
                column.check().map_err(|cause| format!("the column {:?} {cause}", column.name))?;
                column.column_type = self.type_of(column, record.as_ref());
            }
        }
        let projections = (0..members.len()).map(|index| Projection::new(&members, index, &self));
        let plan = Arc::new(TablePlan {
            members: projections.collect::<Result<_, _>>()?,
            filter: self.filter.clone(),
            own_schema: self.own_schema.clone(),
            keeps_misfits: self.keeps_misfits,
            strict_columns: members.first().map_or_else(Vec::new, |root| self.strict_paths(&root.columns)),
            fields: self.fields.clone(),
            separator: self.separator().to_owned(),
            zip: self.zip,
            drop_empty: self.drop_empty,
            numbers_records: self.numbers_records,
        });
        let table = |member, name: &str, columns, family| {
            let (format, dialect, audience, fitting) = Default::default();
            Table {
                name: name.to_owned(),
                columns,
                family,
                format,
                dialect,
                audience,
                plan: plan.clone(),
                member,
                fitting,
            }
        };
        if members.is_empty() {
            return Ok(vec![table(0, name, None, None)]);
        }
        let tables = members.iter().enumerate().map(|(index, member)| {
            let parent = member.parent.map(|parent| members[parent].name.clone());
            let family = matches!(self.columns, Columns::Nested(_)).then(|| Family { root: name.to_owned(), parent });
            table(index, &member.name, Some(member.columns.clone()), family)
        });
        Ok(tables.collect())
    }

    fn strict_paths(&self, columns: &[Column]) -> Vec<(String, Path)> {
        let strict = columns.iter().filter(|column| self.strict_columns.contains(&column.name));
        let with_path = |column: &Column| match &column.source {
            ColumnSource::Path(path) => Some((column.name.clone(), path.clone())),
            _ => None,
        };
        strict.filter_map(with_path).collect()
    }

    pub(super) fn separator(&self) -> &str {
        self.separator.as_deref().unwrap_or(".")
    }

    fn type_of(&self, column: &Column, record: Option<&SchemaNode>) -> Option<ColumnType> {
        if column.rule.changes_type() || column.column_type.is_some() {
            return column.column_type.or(column.rule.column_type());
        }
        match &column.source {
            ColumnSource::Meta(Meta::Id | Meta::ParentId) => Some(ColumnType::Text(Some(ID_LENGTH))),
            ColumnSource::Meta(Meta::Index) => Some(ColumnType::Integer),
            ColumnSource::Meta(Meta::Uploaded) => Some(ColumnType::Timestamp),
            ColumnSource::Path(path) if matches!(self.columns, Columns::Named(_)) => match path.steps() {
                [.., Step::Each, Step::Key] => Some(ColumnType::Integer),
                [.., Step::Key] => None,
                steps => match self.fields.rule_at(steps).filter(|rule| rule.changes_type()) {
                    Some(rule) => rule.column_type(),
                    None => record?.follow(steps).column_type(),
                },
            },
            // `_extra` is text: a database's JSON type may round its numbers, or refuse some of its strings.
            _ => None,
        }
    }
}
