//! One column of a table: its name, where its values come from, and its type.

use serde::Deserialize;

use super::{Rule, Template};
use crate::path::{Path, Step};
use crate::types::ColumnType;

/// The last column of a table that is loaded by key. It tells a record's rows from those of its repeat.
pub const RECORD_COLUMN: &str = "_record";
/// Identifies a row of a nested table.
pub const ID_COLUMN: &str = "_id";
/// The [`ID_COLUMN`] of the row that a child table's row belongs to.
pub const PARENT_ID_COLUMN: &str = "_parent_id";
/// The key of the file that a nested table's record came from.
pub const SOURCE_COLUMN: &str = "_source";
/// A record's place in its file, or an element's in its array, from 0.
pub const INDEX_COLUMN: &str = "_index";
/// A member's name in an object that is keyed by id.
pub const KEY_COLUMN: &str = "_key";
/// What no other column of a table from a schema took.
pub const EXTRA_COLUMN: &str = "_extra";

/// A named column.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name in the header.
    pub name: String,
    /// Where its values come from.
    pub source: ColumnSource,
    /// What is done to its values, after the rules of the dataset's fields.
    pub rule: Rule,
    /// What happens when its path meets the wrong kind of value.
    pub mismatch: Mismatch,
    /// Its rule's type, else its field's, else the schema's. [`Layout::tables`](super::Layout::tables) fills it in.
    pub column_type: Option<ColumnType>,
    /// Whether a string is written as JSON too, with its quotes, because the column also holds other kinds of value.
    pub quotes_strings: bool,
}

/// Where a column's values come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ColumnSource {
    /// A path into the record. Each wildcard in it makes rows.
    Path(Path),
    /// Text that is the same in every row of a file.
    Text(Template),
    /// A path into the document that holds the records.
    Envelope(Path),
    /// A fact about the file or the row.
    Meta(Meta),
}

/// What a column can say about its file or row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Meta {
    /// The file's key.
    File,
    /// When the file was uploaded.
    Uploaded,
    /// A JSON object of all that no other column took.
    Extra,
    /// See [`ID_COLUMN`].
    #[serde(skip)]
    Id,
    /// See [`PARENT_ID_COLUMN`].
    #[serde(skip)]
    ParentId,
    /// The record's place among its file's accepted records, from 0.
    #[serde(skip)]
    Index,
}

/// What a column does when its path meets the wrong kind of value, and that value would reach no other column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mismatch {
    /// The record is rejected.
    #[default]
    Reject,
    /// The cell is null, and is counted.
    Null,
}

impl Column {
    /// A column that takes its values as they are.
    pub fn new(name: impl Into<String>, source: ColumnSource) -> Self {
        let (rule, mismatch) = Default::default();
        Self { name: name.into(), source, rule, mismatch, column_type: None, quotes_strings: false }
    }

    /// Whether the column lies under a wildcard, and so differs among the rows of one record.
    pub fn varies_within_record(&self) -> bool {
        self.steps().is_some_and(|steps| steps.iter().any(Step::is_wildcard))
    }

    /// An error follows "the column X ".
    pub(super) fn check(&self) -> Result<(), String> {
        let only_a_type = Rule { column_type: self.rule.column_type, ..Rule::default() };
        let holds_json = matches!(self.rule.column_type, None | Some(ColumnType::Json | ColumnType::Text(None)));
        match &self.source {
            _ if self.rule.drop => Err("cannot be dropped: leave it out, or drop its field in the dataset".into()),
            _ if self.is(Meta::Extra) && !(holds_json && self.rule.definition() == only_a_type.definition()) => {
                Err("holds JSON, so its only setting is type = \"json\" or \"text\"".into())
            }
            ColumnSource::Envelope(_) | ColumnSource::Path(_) => self.rule.check(),
            _ if self.mismatch == Mismatch::Null => Err("has no path, so mismatch means nothing there".into()),
            _ => self.rule.check(),
        }
    }

    pub(super) fn steps(&self) -> Option<&[Step]> {
        if let ColumnSource::Path(path) = &self.source { Some(path.steps()) } else { None }
    }

    pub(super) fn is(&self, meta: Meta) -> bool {
        matches!(self.source, ColumnSource::Meta(own) if own == meta)
    }

    /// All that decides its cells. Fingerprints are stored, so a setting at its default must add nothing.
    pub(super) fn definition(&self) -> Vec<String> {
        let (kind, source) = match &self.source {
            ColumnSource::Path(path) => ("path", path.to_string()),
            ColumnSource::Text(text) => ("text", text.to_string()),
            ColumnSource::Envelope(path) => ("envelope", path.to_string()),
            ColumnSource::Meta(meta) => ("meta", format!("{meta:?}")),
        };
        let mut parts = vec![self.name.clone(), kind.to_owned(), source];
        parts.extend(self.rule.definition());
        parts.extend((self.mismatch == Mismatch::Null).then(|| "mismatch null".to_owned()));
        parts.extend(self.quotes_strings.then(|| "quotes strings".to_owned()));
        parts
    }
}
