//! Pairs each CSV column with a column of the database table, and writes the DDL for those that are missing.

use engine::types::ColumnType;
use engine::{ID_COLUMN, PARENT_ID_COLUMN};

use crate::database::{Column, Dialect, Existing, Spelling};
use crate::fault::Fault;
use crate::names::{self, Claims, FILE_COLUMN};
use crate::target::Target;
use crate::value::{Kind, Length, Text, Zone};

/// More would not fit in a MySQL index, and would hardly narrow a search.
const MAX_INDEX_COLUMNS: usize = 4;

/// The columns that some CSVs fill, by their names on both sides.
pub struct Pairing<'a> {
    target: Target<'a>,
    dialect: &'static dyn Dialect,
    pub wanted: Vec<String>,
    pub names: Vec<String>,
}

/// The columns that rows are sent to, once the table has them all.
#[derive(Clone)]
pub struct Layout {
    pub fields: Vec<Field>,
    /// Places in `fields`.
    pub key: Vec<usize>,
    pub version: Option<usize>,
}

#[derive(Clone)]
pub struct Field {
    /// Its name in the CSVs, which may lack it.
    pub name: String,
    pub column: Column,
    spelling: Spelling,
    /// The column is for JSON, and so is every cell: unlike in other CSV columns, a string keeps its quotes.
    takes_scalars: bool,
}

impl Field {
    /// The text to send for a cell, or why the column cannot hold it.
    #[inline]
    pub fn spell<'a>(&self, cell: Option<&'a str>, scratch: &'a mut String) -> Result<Option<&'a str>, String> {
        let spell = move |text: &'a str, scratch| match self.takes_scalars && !text.starts_with(['{', '[']) {
            true => self.column.kind.fit(&format!("[{text}]"), &mut String::new()).map(|_| text),
            false => self.spelling.spell(&self.column.kind, text, scratch),
        };
        match cell {
            Some(text) => spell(text, scratch).map(Some).map_err(|why| {
                let shown = &text[..text.floor_char_boundary(60)];
                format!("{shown:?}{} {why}", if shown.len() < text.len() { "…" } else { "" })
            }),
            // Some servers would put a default, a serial number or the time of day in its place.
            None if !self.column.nullable => Err("the value is null, and the column is NOT NULL".into()),
            None => Ok(None),
        }
    }
}

/// How a newer record replaces the rows with its key.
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

    /// The claims to keep once the CSVs are loaded.
    pub fn claims(&self) -> impl Iterator<Item = (String, String)> {
        self.wanted.iter().cloned().zip(self.names.iter().cloned())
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
            [] if self.target.has_file_column() => vec![FILE_COLUMN],
            [] => vec![PARENT_ID_COLUMN],
            key => key.iter().map(|name| self.names[self.place_of(name)].as_str()).collect(),
        }
    }

    /// The statements that create the table, or add the columns that it lacks. Nothing is ever dropped or altered.
    pub fn additions(&self, existing: Option<&Existing>) -> Result<Vec<String>, Fault> {
        let load = self.target.load;
        let is_new = |name: &str| existing.is_none_or(|existing| existing.columns.iter().all(|c| c.name != name));
        let mut definitions = Vec::new();
        for (wanted, name) in self.wanted.iter().zip(&self.names).filter(|(_, name)| is_new(name)) {
            let column_type = self.target.column_type(wanted);
            if load.version.as_ref() == Some(wanted)
                && matches!(column_type, ColumnType::Text(_) | ColumnType::Boolean | ColumnType::Json)
            {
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
        if self.target.has_file_column() && is_new(FILE_COLUMN) {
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

    /// The statements that create the indexes which are missing. Those that join a family are always wanted.
    pub fn missing_indexes(&self, existing: Option<&Existing>, looks_up_rows: bool) -> Vec<String> {
        let lookup = (looks_up_rows || self.target.parent_name().is_some()).then(|| self.lookup_columns());
        let mut wanted: Vec<_> =
            lookup.into_iter().chain(self.target.has_children().then(|| vec![ID_COLUMN])).collect();
        wanted.dedup();
        wanted.retain(|columns| !existing.is_some_and(|existing| existing.has_index_on(columns)));
        wanted.iter().filter_map(|columns| self.index(existing, columns)).collect()
    }

    /// The statement that indexes these columns, if any of them can be.
    fn index(&self, existing: Option<&Existing>, columns: &[&str]) -> Option<String> {
        let kind_of = |name: &str| match existing.and_then(|existing| existing.column(name)) {
            Some(column) => column.kind.clone(),
            None => {
                let wanted = self.names.iter().position(|assigned| assigned == name).map(|place| &self.wanted[place]);
                let column_type = wanted.map_or(ColumnType::Text(None), |wanted| self.target.column_type(wanted));
                self.dialect.indexed_kind(column_type)
            }
        };
        let parts = index_parts(self.dialect, columns.iter().map(|&name| (name, kind_of(name))));
        let name = names::hashed(&format!("{}_{}", self.target.name_in(self.dialect).name, columns.join("_")));
        (!parts.is_empty())
            .then(|| format!("CREATE INDEX {} ON {} ({})", self.dialect.quote(&name), self.table(), parts.join(", ")))
    }

    pub fn method(&self, existing: &Existing) -> Method {
        let key = self.lookup_columns();
        let is_in_key = |name: &String| key.contains(&name.as_str());
        let key_is_unique = existing.indexes.iter().any(|index| index.unique && index.columns.iter().all(is_in_key));
        let has_one_row_per_key = self.target.is_keyed() && key_is_unique && !self.target.table.cross_applies();
        if has_one_row_per_key { Method::UpdateInPlace } else { Method::DeleteAndInsert }
    }

    /// Why a column that the table already has cannot be loaded into, or cannot serve as key or version.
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

    pub fn layout(&self, existing: &Existing) -> Result<Layout, Fault> {
        let field = |(wanted, name): (&String, &String)| {
            let column = existing.column(name).ok_or_else(|| {
                Fault::Setup(format!("{} does not show the column {name:?} that was added to it", self.table()))
            })?;
            if let Some(fault) = self.objection(wanted, column) {
                return Err(fault);
            }
            let (load, mut column) = (self.target.load, column.clone());
            // Where the database has no type for so long a limit, the column was created without one.
            if let Kind::Text(Text { length: length @ Length::Any, .. }) = &mut column.kind
                && let limited @ ColumnType::Text(Some(most)) = self.target.column_type(wanted)
                && self.dialect.declare(limited, 0) == self.dialect.declare(ColumnType::Text(None), 0)
            {
                *length = Length::Characters(most as usize);
            }
            let spelling =
                self.dialect.spelling(&column, load.key.contains(wanted), load.version.as_ref() == Some(wanted));
            let takes_scalars =
                matches!(column.kind, Kind::Json(_)) && self.target.table.column_type(wanted) == Some(ColumnType::Json);
            Ok(Field { name: wanted.clone(), column, spelling, takes_scalars })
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

    pub fn definitions(&self, dialect: &dyn Dialect) -> Vec<String> {
        self.columns().map(|column| definition(dialect, column)).collect()
    }

    pub fn column_list(&self, dialect: &dyn Dialect, prefix: &str) -> String {
        column_list(dialect, prefix, self.columns())
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|&place| &self.fields[place].column)
    }
}

/// SQL for a column like this one in a temporary table.
pub fn definition(dialect: &dyn Dialect, column: &Column) -> String {
    format!("{} {}", dialect.quote(&column.name), column.declared)
}

pub fn column_list<'a>(dialect: &dyn Dialect, prefix: &str, columns: impl Iterator<Item = &'a Column>) -> String {
    columns.map(|column| format!("{prefix}{}", dialect.quote(&column.name))).collect::<Vec<_>>().join(", ")
}

/// A sentence for each of `load.types` that the table's column does not have.
pub fn type_conflicts(target: Target<'_>, existing: &Existing) -> Vec<String> {
    let conflict = |(name, wanted): (&String, &ColumnType)| {
        let in_other_case = || existing.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
        let column =
            existing.column(name).or_else(in_other_case).filter(|column| !is_of_type(&column.kind, *wanted))?;
        Some(format!(
            "load.types makes {name:?} {wanted}, but its column is {}, and a load alters no column; \
             alter it, or drop the table to load it afresh",
            column.declared.split(" CHARACTER SET").next().unwrap_or_default()
        ))
    };
    target.load.types.iter().filter_map(conflict).collect()
}

/// Whether some database would have created a column of this kind for that type.
fn is_of_type(kind: &Kind, wanted: ColumnType) -> bool {
    match (wanted, kind) {
        (ColumnType::Text(Some(most)), Kind::Text(Text { length, .. })) => match *length {
            Length::Characters(kept) | Length::Utf16Units(kept) => kept == most as usize,
            Length::Any | Length::Bytes(_) => most > 4000,
        },
        (ColumnType::Text(None), Kind::Text(Text { length, .. })) => !matches!(length, Length::Characters(_)),
        (ColumnType::Decimal { precision: Some(precision), scale }, _) => {
            *kind == Kind::decimal(precision.into(), scale.unwrap_or(0).into())
        }
        (ColumnType::Timestamp, Kind::Timestamp { zone, .. }) => *zone != Zone::Absent,
        (ColumnType::DateTime, Kind::Timestamp { zone, .. }) => matches!(zone, Zone::Absent | Zone::Utc),
        (ColumnType::Decimal { .. }, Kind::Decimal { .. })
        | (ColumnType::Integer, Kind::Integer { .. })
        | (ColumnType::Double, Kind::Float64)
        | (ColumnType::Boolean, Kind::Boolean | Kind::Flag)
        | (ColumnType::Date, Kind::Date)
        | (ColumnType::Json, Kind::Json(_) | Kind::Text(_) | Kind::Array(_)) => true,
        _ => false,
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
