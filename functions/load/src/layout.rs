//! How a CSV's columns meet a table's: the statements that add what is missing, and then the pairing itself.

use pipeline::config::load::ColumnType;

use crate::database::{Column, Dialect, Existing};
use crate::fault::Fault;
use crate::names::{self, Claims, FILE_COLUMN};
use crate::target::Target;
use crate::value::Kind;

/// More would not fit in a MySQL index, and would hardly narrow a search.
const MAX_INDEX_COLUMNS: usize = 4;

/// The columns that one file fills, by their names on both sides.
pub struct Pairing<'a> {
    target: Target<'a>,
    dialect: &'static dyn Dialect,
    pub wanted: Vec<String>,
    pub names: Vec<String>,
}

/// A [`Pairing`] with a table that has all its columns.
#[derive(Clone)]
pub struct Layout {
    pub fields: Vec<Field>,
    /// Places in `fields`.
    pub key: Vec<usize>,
    pub version: Option<usize>,
}

#[derive(Clone)]
pub struct Field {
    /// Its name and place in the CSV, which may lack it.
    pub name: String,
    pub cell: Option<usize>,
    pub column: Column,
}

/// How rows give way to newer ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    DeleteAndInsert,
    /// For one row per key. Rows elsewhere that refer to it, and its other columns, stay as they are.
    UpdateInPlace,
}

impl<'a> Pairing<'a> {
    pub fn new(
        target: Target<'a>,
        dialect: &'static dyn Dialect,
        header: &[String],
        existing: Option<&Existing>,
        claims: &Claims,
    ) -> Result<Self, Fault> {
        if let Some(why) = existing.and_then(|existing| existing.unfit.as_ref()) {
            return Err(Fault::Setup(format!("{} {why}", dialect.qualify(&target.name_in(dialect)))));
        }
        let mut claims = if target.table.columns.is_some() { Claims::new() } else { claims.clone() };
        claims.retain(|_, column| existing.is_some_and(|existing| existing.column(column).is_some()));
        // A field that only earlier files had is null in this one, and must not keep an old value or get a default.
        let wanted = target.wanted_columns(&header.iter().chain(claims.keys()).cloned().collect::<Vec<_>>());
        let columns = existing.map_or(&[][..], |existing| &existing.columns);
        let names = names::assign(dialect, &wanted, columns, &claims)
            .map_err(|name| Fault::refused(format!("the column {name:?} would share its name with another")))?;
        Ok(Self { target, dialect, wanted, names })
    }

    /// The claims to keep once this file is loaded. Named columns need none: all their spellings are known.
    pub fn claims(&self) -> Option<Claims> {
        let pairs = self.wanted.iter().cloned().zip(self.names.iter().cloned());
        self.target.table.columns.is_none().then(|| pairs.collect())
    }

    fn table(&self) -> String {
        self.dialect.qualify(&self.target.name_in(self.dialect))
    }

    fn place_of(&self, name: &String) -> usize {
        self.wanted.iter().position(|wanted| wanted == name).expect("key and version are always wanted")
    }

    /// The columns by which a load finds the rows that it replaces.
    pub fn lookup_columns(&self) -> Vec<&str> {
        match &self.target.load.key[..] {
            [] => vec![FILE_COLUMN],
            key => key.iter().map(|name| self.names[self.place_of(name)].as_str()).collect(),
        }
    }

    /// The statements that create the table, or add the columns that it lacks. Nothing is ever dropped or altered.
    pub fn additions(&self, existing: Option<&Existing>) -> Result<Vec<String>, Fault> {
        let load = self.target.load;
        let is_new = |name: &str| existing.is_none_or(|existing| existing.columns.iter().all(|c| c.name != name));
        let mut definitions = Vec::new();
        for (wanted, name) in self.wanted.iter().zip(&self.names).filter(|(_, name)| is_new(name)) {
            use ColumnType::*;
            let column_type = self.target.column_type(wanted);
            if load.version.as_ref() == Some(wanted) && matches!(column_type, Text(_) | Boolean | Json) {
                return Err(unordered_version(wanted));
            }
            let is_key = load.key.contains(wanted);
            if is_key && existing.is_some() {
                let table = self.table();
                return Err(Fault::Setup(format!("{table} has no column for {wanted:?}, which is part of load.key")));
            }
            let declared = self.dialect.declare(column_type, if is_key { load.key.len() } else { 0 });
            definitions.push(format!(
                "{} {declared}{}",
                self.dialect.quote(name),
                if is_key { " NOT NULL" } else { "" }
            ));
        }
        if !self.target.is_keyed() && is_new(FILE_COLUMN) {
            let declared = self.dialect.declare(ColumnType::Text(None), 1);
            definitions.push(format!("{} {declared}", self.dialect.quote(FILE_COLUMN)));
        }
        Ok(match existing {
            None => vec![self.dialect.create_table(&self.table(), &definitions)],
            Some(_) if definitions.is_empty() => Vec::new(),
            // One statement, so that MySQL adds all or none: a file that is too wide must not use up the table's room.
            Some(_) => vec![self.dialect.add_columns(&self.table(), &definitions)],
        })
    }

    pub fn is_indexed(&self, existing: &Existing) -> bool {
        let lookup = self.lookup_columns();
        existing.indexes.iter().any(|index| lookup.contains(&index.columns[0].as_str()))
    }

    /// The statement that indexes the lookup columns, if any of them can be.
    pub fn index(&self, existing: Option<&Existing>) -> Option<String> {
        let kind_of = |name: &str| match existing.and_then(|existing| existing.column(name)) {
            Some(column) => column.kind.clone(),
            None => {
                let wanted = self.names.iter().position(|assigned| assigned == name).map(|place| &self.wanted[place]);
                let column_type = wanted.map_or(ColumnType::Text(None), |wanted| self.target.column_type(wanted));
                self.dialect.indexed_kind(column_type)
            }
        };
        let parts = index_parts(self.dialect, self.lookup_columns().into_iter().map(|name| (name, kind_of(name))));
        let name =
            names::hashed(&format!("{}_{}", self.target.name_in(self.dialect).name, self.lookup_columns().join("_")));
        (!parts.is_empty())
            .then(|| format!("CREATE INDEX {} ON {} ({})", self.dialect.quote(&name), self.table(), parts.join(", ")))
    }

    pub fn method(&self, existing: &Existing) -> Result<Method, Fault> {
        let key = self.lookup_columns();
        let is_in_key = |name: &String| key.contains(&name.as_str());
        let key_is_unique = existing.indexes.iter().any(|index| index.unique && index.columns.iter().all(is_in_key));
        if self.target.is_keyed() && key_is_unique && !self.target.table.cross_applies() {
            Ok(Method::UpdateInPlace)
        } else if existing.cascades {
            let how = "through a foreign key's ON DELETE; rows are updated in place instead if load.key has a unique \
                       index and no column lies under [*]";
            Err(Fault::Setup(format!("replacing rows of {} would delete or change other rows, {how}", self.table())))
        } else {
            Ok(Method::DeleteAndInsert)
        }
    }

    /// Why a column that the table already has cannot take its part, if it cannot.
    pub fn objection(&self, wanted: &String, column: &Column) -> Option<Fault> {
        let load = self.target.load;
        let why = match column.kind {
            _ if column.generated => {
                "is filled by the database itself; leave it out of `columns`, or make it a column that takes values"
            }
            Kind::Unknown => {
                "has a type whose values cannot be checked for exactness; load into a text column, and convert from there"
            }
            _ if load.key.contains(wanted) && !column.kind.can_be_key() => "has a type that cannot identify a record",
            _ if load.version.as_ref() == Some(wanted) && !column.kind.is_ordered() => {
                return Some(unordered_version(wanted));
            }
            _ => return None,
        };
        let message = format!("the column {:?} ({}) of {} {why}", column.name, column.declared, self.table());
        // An automatic column may be in this one file alone, and must not hold up the others.
        Some(if self.target.wanted_columns(&[]).contains(wanted) {
            Fault::Setup(message)
        } else {
            Fault::refused(message)
        })
    }

    pub fn layout(&self, header: &[String], existing: &Existing) -> Result<Layout, Fault> {
        let field = |(wanted, name): (&String, &String)| {
            let column = existing.column(name).ok_or_else(|| {
                Fault::Setup(format!("{} does not show the column {name:?} that was added to it", self.table()))
            })?;
            let cell = header.iter().position(|name| name == wanted);
            self.objection(wanted, column).map_or(Ok(Field { name: wanted.clone(), cell, column: column.clone() }), Err)
        };
        Ok(Layout {
            fields: self.wanted.iter().zip(&self.names).map(field).collect::<Result<_, _>>()?,
            key: self.target.load.key.iter().map(|name| self.place_of(name)).collect(),
            version: self.target.load.version.as_ref().map(|name| self.place_of(name)),
        })
    }
}

impl Layout {
    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.fields.iter().map(|field| &field.column)
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|&place| &self.fields[place].column)
    }
}

pub fn index_parts<'a>(dialect: &dyn Dialect, columns: impl Iterator<Item = (&'a str, Kind)>) -> Vec<String> {
    columns.filter_map(|(name, kind)| dialect.index_part(&dialect.quote(name), &kind)).take(MAX_INDEX_COLUMNS).collect()
}

fn unordered_version(name: &str) -> Fault {
    Fault::Setup(format!(
        "the version column {name:?} must be a number, a date or a timestamp, since text puts \"10\" before \"9\"; \
         for a new column, say which in load, as in types = {{ {name:?} = \"timestamp\" }}"
    ))
}
