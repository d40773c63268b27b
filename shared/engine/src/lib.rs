//! Turns messy JSON into strict JSON and table rows, exactly.
//!
//! Data flows one way: `decode`, `parse`, `validate`, `table`, driven by `process`. Nothing here is async, or knows of
//! a cloud or a configuration file.

mod conversions;
mod decode;
pub mod infer;
mod limits;
mod parse;
mod path;
mod process;
mod report;
mod stats;
mod sync;
mod table;
pub mod types;
mod validate;
mod walk;

pub use conversions::{Conversion, Conversions};
pub use decode::{Compression, Encodings, GZIP_MAGIC, whole_text};
pub use limits::{DEEPEST_NESTING, LARGEST_RECORD, Limits, STACK_BYTES};
pub use parse::{Document, Kind, Value};
pub use path::{Condition, Obstacle, Path, PathError, Selected, Step};
pub use process::{
    Accepted, Discard, Excerpt, InFolder, InMemory, Job, Merger, Outcome, Output, Silver, Sinks, Source, Tuning,
    excerpt, for_each_record, locate_records, locate_repairs, process,
};
pub use report::{LISTED_PROBLEMS, Position, Problem, Reason, Report};
pub use stats::{AllowedRepairs, Repair, Repairs, Stats};
#[doc(hidden)]
pub use sync::lock;
pub use table::{
    Audience, Captures, Column, ColumnSource, Columns, Dialect, EXTRA_COLUMN, Family, FieldRules, Format, HashKey,
    ID_COLUMN, INDEX_COLUMN, InputForm, KEY_COLUMN, Layout, Meta, Mismatch, PARENT_ID_COLUMN, ParquetType,
    RECORD_COLUMN, Rule, SOURCE_COLUMN, Table, Template, Unfilled, column_names,
};
pub use validate::{Files, Schema, SchemaNode, Structure, Tape};
pub use walk::{Names, Reading, Records, Reject, SilverForm};
