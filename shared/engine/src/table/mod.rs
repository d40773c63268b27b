//! Records to rows of CSV. Cells are copied straight from the text that was parsed.

mod cell;
mod fields;
mod names;
mod projection;
mod rows;
mod template;

use serde::Deserialize;

pub(crate) use fields::Fields;
pub(crate) use rows::{Checkpoint, RowFault, Rows, TableWriter};
pub use template::{Captures, Template};

use crate::path::{Path, Step};
use projection::Projection;

/// The last column of a table that is loaded by key. It tells a record's rows from those of its repeat.
pub const RECORD_COLUMN: &str = "_record";

#[derive(Debug)]
pub struct Table {
    pub name: String,
    /// With none, the table has every field of every record.
    pub columns: Option<Vec<Column>>,
    pub dialect: Dialect,
    pub audience: Audience,
    pub drop_empty: bool,
    /// Whether rows end in [`RECORD_COLUMN`].
    pub numbers_records: bool,
    projection: Option<Projection>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub source: ColumnSource,
}

#[derive(Clone, Debug)]
pub enum ColumnSource {
    Path(Path),
    Text(Template),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub crlf: bool,
    pub bom: bool,
    pub header: bool,
    /// What null and absent are written as. Text that equals it is quoted.
    pub null: String,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { delimiter: b',', crlf: false, bom: false, header: true, null: String::new() }
    }
}

/// Who reads the CSV.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    /// Text that would run as a formula is marked as text.
    #[default]
    Spreadsheet,
    Database,
}

impl Audience {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Spreadsheet => "spreadsheet",
            Self::Database => "database",
        }
    }
}

impl std::str::FromStr for Audience {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = [Self::Spreadsheet, Self::Database].into_iter().find(|audience| audience.as_str() == name);
        known.ok_or_else(|| format!("expected spreadsheet or database, not {name:?}"))
    }
}

impl Column {
    /// Whether the column lies under `[*]`, and so differs among the rows of one record.
    pub fn varies_within_record(&self) -> bool {
        matches!(&self.source, ColumnSource::Path(path) if path.steps().contains(&Step::Each))
    }
}

impl Table {
    /// A table with the default options. Fails if the columns take rows from unrelated arrays.
    pub fn new(name: &str, columns: Option<Vec<Column>>) -> Result<Self, String> {
        Ok(Self {
            name: name.to_owned(),
            projection: columns.as_deref().map(Projection::new).transpose()?,
            columns,
            dialect: Dialect::default(),
            audience: Audience::default(),
            drop_empty: false,
            numbers_records: false,
        })
    }

    /// Whether a record can have more rows than one.
    pub fn cross_applies(&self) -> bool {
        self.columns.iter().flatten().any(Column::varies_within_record)
    }

    /// All that decides how a cell is written, as short ASCII. It is stored with each CSV, so it must stay stable.
    pub fn form(&self) -> String {
        let Dialect { delimiter, header, null, .. } = &self.dialect;
        format!("{}-{delimiter:02x}-{}-{}", self.audience.as_str(), u8::from(*header), hex::encode(null))
    }

    /// Changes whenever the same records would give another CSV.
    pub fn fingerprint(&self) -> String {
        let columns = self.columns.iter().flatten().map(|column| match &column.source {
            ColumnSource::Path(path) => [column.name.clone(), "path".to_owned(), path.to_string()],
            ColumnSource::Text(text) => [column.name.clone(), "text".to_owned(), text.to_string()],
        });
        let options = [self.dialect.crlf, self.dialect.bom, self.drop_empty, self.numbers_records];
        let definition = serde_json::json!([self.form(), options, columns.collect::<Vec<_>>()]);
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(definition.to_string().as_bytes()))
    }
}
