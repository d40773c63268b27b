//! Records to rows.
//!
//! A [`Layout`] is checked once and becomes [`Table`]s. For each file, a `TableSet` then takes every record through
//! three stages:
//!
//! 1. `fields` applies the dataset's conversions, and gives a changed copy of the record if there are any.
//! 2. `projection` and `rows`, or `automatic`, find each row's cells. A cell is a place on the record's tape.
//! 3. `encode` writes the rows in each table's format.

mod automatic;
mod chunk;
mod column;
mod definition;
mod encode;
mod extra;
mod fault;
mod fields;
mod from_schema;
mod layout;
mod member_map;
mod misfits;
mod naming;
mod projection;
mod rows;
mod set;
mod survey;
mod template;
mod tree;
mod unfilled;

pub(crate) use automatic::AutomaticColumns;
pub(crate) use chunk::ChunkRows;
pub use column::{
    Column, ColumnSource, EXTRA_COLUMN, ID_COLUMN, INDEX_COLUMN, KEY_COLUMN, Meta, Mismatch, PARENT_ID_COLUMN,
    RECORD_COLUMN, SOURCE_COLUMN,
};
pub use definition::{Family, Table};
pub use encode::{Audience, Dialect, Format, ParquetType};
pub(crate) use encode::{FileEncoder, Fitting, RecordsBefore};
pub(crate) use fault::Refusal;
pub use fields::{FieldRules, HashKey, InputForm, Rule};
pub use layout::{Columns, Layout};
pub use naming::column_names;
pub(crate) use set::TableSet;
pub(crate) use survey::{Density, Survey};
pub use template::{Captures, Template};
pub use unfilled::Unfilled;
