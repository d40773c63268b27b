//! The columns and child tables that a schema describes.

use super::definition::names_in;
use super::naming::{self, VALUE_COLUMN};
use super::{
    Column, ColumnSource, Columns, EXTRA_COLUMN, ID_COLUMN, INDEX_COLUMN, InputForm, KEY_COLUMN, Layout, Meta,
    PARENT_ID_COLUMN, RECORD_COLUMN, SOURCE_COLUMN,
};
use crate::path::{Path, Step};
use crate::types::ColumnType;
use crate::validate::{SchemaNode, Structure};

/// Each table is a file for every upload, and `$ref`s can multiply without end.
const MOST_TABLES: usize = 2000;
/// In bytes. It leaves room for a number, within what every store takes as a folder's name.
const LONGEST_TABLE_NAME: usize = 112;
/// `load` adds this column to every table.
const FILE_COLUMN: &str = "_file";
/// The columns that may follow a table's fields.
const LAST_COLUMNS: [&str; 3] = [EXTRA_COLUMN, RECORD_COLUMN, FILE_COLUMN];

/// One table of a layout, before its projection is planned.
pub(super) struct MemberTable {
    pub name: String,
    pub parent: Option<usize>,
    /// The way from the record to the values that are its rows. It ends in a wildcard, unless this is the root.
    pub base: Vec<Step>,
    /// Their paths start at the record.
    pub columns: Vec<Column>,
}

impl MemberTable {
    pub fn root(name: &str, columns: Vec<Column>) -> Self {
        Self { name: name.to_owned(), parent: None, base: Vec::new(), columns }
    }
}

/// The root table, and its descendants in the schema's order.
pub(super) fn tables(name: &str, record: &SchemaNode, layout: &Layout) -> Result<Vec<MemberTable>, String> {
    let depth = if let Columns::Nested(depth) = layout.columns { Some(depth) } else { None };
    let mut planner = Planner { layout, depth, tables: Vec::new(), steps: Vec::new(), ancestors: Vec::new() };
    planner.table(None, record)?;
    let mut tables = planner.tables;

    let paths: Vec<_> = tables[1..].iter().map(|table| name_parts(&table.base)).collect();
    let natural = paths.iter().map(|path| table_name(name, path)).collect();
    let taken: Vec<&str> = layout.taken_names.iter().map(String::as_str).chain([name]).collect();
    // Some file systems and databases ignore case.
    let names = naming::distinct(&paths, natural, &taken, str::to_lowercase);
    for (table, name) in tables.iter_mut().zip([name.to_owned()].into_iter().chain(names)) {
        table.name = name;
    }
    Ok(tables)
}

/// The keys on the way to a child table. An array that lies directly in another has no key, and is called `value`.
fn name_parts(base: &[Step]) -> Vec<String> {
    let legs = base.split_inclusive(Step::is_wildcard).map(names_in);
    legs.flat_map(|names| if names.is_empty() { vec![VALUE_COLUMN.to_owned()] } else { names }).collect()
}

fn table_name(root: &str, path: &[String]) -> String {
    let is_safe = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-');
    let suffix = path.join("__").replace(|c| !is_safe(c), "_");
    let name = format!("{root}__{suffix}");
    if name.len() <= LONGEST_TABLE_NAME {
        return name;
    }
    // The root's name stays whole, so that every child's name starts with it.
    let kept = name.floor_char_boundary((LONGEST_TABLE_NAME - 9).max(root.len() + 2));
    format!("{}_{:08x}", &name[..kept], xxhash_rust::xxh3::xxh3_64(path.join("\0").as_bytes()) as u32)
}

struct Planner<'a, 's> {
    layout: &'a Layout<'a>,
    /// How many levels of child tables there may be, if the layout is nested.
    depth: Option<usize>,
    tables: Vec<MemberTable>,
    /// The way from the record to the field at hand.
    steps: Vec<Step>,
    /// The containers on that way, to notice where a recursive schema comes round again.
    ancestors: Vec<SchemaNode<'s>>,
}

impl<'s> Planner<'_, 's> {
    /// Adds the table whose rows are the values at `self.steps`, and its descendants.
    fn table(&mut self, parent: Option<usize>, node: &SchemaNode<'s>) -> Result<(), String> {
        let index = self.tables.len();
        if index >= MOST_TABLES {
            return Err(format!("the schema gives more than {MOST_TABLES} tables; set a depth, as in nested = 2"));
        }
        self.tables.push(MemberTable { name: String::new(), parent, base: self.steps.clone(), columns: Vec::new() });
        self.field(index, node)?;

        let mut columns = self.first_columns();
        if parent.is_none() {
            self.add_outer_columns(&mut columns)?;
        }
        let mut fields = std::mem::take(&mut self.tables[index].columns);
        let paths: Vec<_> =
            fields.iter().map(|field| names_in(&field.steps().unwrap_or_default()[self.steps.len()..])).collect();
        let natural = paths.iter().map(|path| naming::joined(path, self.layout.separator()));
        let natural = natural.map(|name| if name.is_empty() { "_".to_owned() } else { name }).collect();
        let own = columns.iter().map(|column| column.name.as_str());
        let reserved: Vec<_> = own.chain(LAST_COLUMNS).collect();
        for (field, name) in fields.iter_mut().zip(naming::distinct(&paths, natural, &reserved, str::to_lowercase)) {
            field.name = name;
        }
        columns.append(&mut fields);
        // A column that takes the whole value leaves nothing over.
        if paths.iter().all(|path| !path.is_empty()) {
            columns.push(Column::new(EXTRA_COLUMN, ColumnSource::Meta(Meta::Extra)));
        }
        self.tables[index].columns = columns;
        Ok(())
    }

    fn add_outer_columns(&self, columns: &mut Vec<Column>) -> Result<(), String> {
        for column in &self.layout.outer_columns {
            let name = &column.name;
            if column.steps().is_some() || column.is(Meta::Extra) {
                return Err(format!(
                    "nested takes the record's columns from the schema, so {name:?} can only be a capture, text, an \
                     envelope value, or the meta value \"file\" or \"uploaded\""
                ));
            }
            if columns.iter().map(|own| own.name.as_str()).chain(LAST_COLUMNS).any(|own| own.eq_ignore_ascii_case(name))
            {
                return Err(format!("the column name {name:?} is taken"));
            }
            columns.push(column.clone());
        }
        Ok(())
    }

    /// The columns that say which row this is.
    fn first_columns(&self) -> Vec<Column> {
        let meta = |name, meta| Column::new(name, ColumnSource::Meta(meta));
        let key = |name| Column::new(name, ColumnSource::Path(Path::new([&self.steps[..], &[Step::Key]].concat())));
        let mut columns = Vec::from_iter(self.depth.map(|_| meta(ID_COLUMN, Meta::Id)));
        match self.steps.last() {
            Some(Step::Each) => {
                let index = Column { column_type: Some(ColumnType::Integer), ..key(INDEX_COLUMN) };
                columns.extend([meta(PARENT_ID_COLUMN, Meta::ParentId), index]);
            }
            Some(_) => columns.extend([meta(PARENT_ID_COLUMN, Meta::ParentId), key(KEY_COLUMN)]),
            None => {
                if self.depth.is_some() {
                    columns.extend([meta(SOURCE_COLUMN, Meta::File), meta(INDEX_COLUMN, Meta::Index)]);
                }
                columns.extend(self.layout.records.is_keyed().then(|| key(KEY_COLUMN)));
            }
        }
        columns
    }

    /// Gives the field at `self.steps` its columns or its child table, as the dataset's field rules leave it.
    fn field(&mut self, table: usize, node: &SchemaNode<'s>) -> Result<(), String> {
        let Some(rule) = self.layout.fields.rule_at(&self.steps) else { return self.by_structure(table, node) };
        match (&rule.from, rule.column_type()) {
            _ if rule.drop => Ok(()),
            (_, column_type @ Some(_)) => self.column(table, column_type, false),
            (Some(InputForm::Json), _) => self.by_structure(table, &node.content()),
            (Some(InputForm::OneOrMany), _) if self.may_nest(node) => {
                self.child(table, Step::Each, &node.one_of_many())
            }
            (Some(_), _) => self.column(table, None, false),
            (None, _) => self.by_structure(table, node),
        }
    }

    fn by_structure(&mut self, table: usize, node: &SchemaNode<'s>) -> Result<(), String> {
        let is_record = self.steps.is_empty();
        match node.structure() {
            Structure::Object if !self.recurs(node) => {
                // The record itself is left out, so that a field of the record's own kind is still taken apart once.
                self.ancestors.extend((!is_record).then(|| node.clone()));
                for (name, member) in node.properties() {
                    self.steps.push(Step::Name(name.to_owned()));
                    self.field(table, &member)?;
                    self.steps.pop();
                }
                self.ancestors.truncate(self.ancestors.len() - usize::from(!is_record));
                Ok(())
            }
            structure @ (Structure::Array | Structure::Map) if self.may_nest(node) => {
                let (step, inner) = if structure == Structure::Array {
                    (Step::Each, node.items())
                } else {
                    (Step::Members, node.values())
                };
                if self.recurs(&inner) {
                    return self.column(table, node.column_type(), true);
                }
                self.ancestors.push(node.clone());
                self.child(table, step, &inner)?;
                self.ancestors.pop();
                Ok(())
            }
            // No field is named, so all of them go into `_extra`.
            Structure::Unknown | Structure::Map if is_record => Ok(()),
            Structure::Scalar => self.column(table, node.column_type(), node.mixes_strings_with_other_scalars()),
            _ => self.column(table, node.column_type(), true),
        }
    }

    fn recurs(&self, node: &SchemaNode<'s>) -> bool {
        self.ancestors.iter().any(|ancestor| node.repeats(ancestor))
    }

    fn may_nest(&self, node: &SchemaNode<'s>) -> bool {
        let level = self.steps.iter().filter(|step| step.is_wildcard()).count();
        self.depth.is_some_and(|depth| level < depth) && !self.recurs(node)
    }

    fn child(&mut self, parent: usize, wildcard: Step, node: &SchemaNode<'s>) -> Result<(), String> {
        self.steps.push(wildcard);
        self.table(Some(parent), node)?;
        self.steps.pop();
        Ok(())
    }

    fn column(&mut self, table: usize, column_type: Option<ColumnType>, is_json: bool) -> Result<(), String> {
        let (columns, most) = (&mut self.tables[table].columns, self.layout.limits.columns);
        if columns.len() >= most {
            return Err(format!("the schema gives more than {most} columns (limits.columns)"));
        }
        // The schema's type for JSON says that no string is valid here, so there is none to quote.
        let quotes_strings = is_json && column_type.is_none();
        let source = ColumnSource::Path(Path::new(self.steps.clone()));
        columns.push(Column { column_type, quotes_strings, ..Column::new("", source) });
        Ok(())
    }
}
