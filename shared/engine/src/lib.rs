//! Turns messy JSON into strict JSON and table rows, exactly.
//!
//! Every value arrives as it was written, or the file is rejected with the place and the reason. Numbers never pass
//! through a float. Mistakes that have only one reading, such as single quotes, are repaired and counted. Files of any
//! size are streamed, on all cores. Nothing here is async, or knows of a cloud or a configuration file.
//!
//! # From JSON to CSV
//!
//! A [`Job`] says what to make of a file. It reads a [`Source`], such as bytes or a [`std::path::Path`], and writes to
//! [`Sinks`]: [`InMemory`], [`InFolder`], [`Discard`] or your own.
//!
//! ```
//! use silversmith_engine::{InMemory, Job, Table};
//!
//! let lines = Table::from_paths("lines", [("order", "$.id"), ("price", "$.lines[*].price")])?;
//! let input = "{'id': 7, 'lines': [{'price': 19.90}, {'price': 5}]}";
//!
//! let accepted = Job::new().table(&lines).run(input.as_bytes(), &InMemory)?.into_result()?;
//! assert_eq!(accepted.tables[0], b"order,price\n7,19.90\n7,5\n");
//! assert_eq!(accepted.stats.repairs.total(), 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Rejections and errors
//!
//! A bad file is no error: it gives an [`Outcome::Rejected`] with a [`Report`], and trying again would change nothing.
//! An [`std::io::Error`] means that the source or a sink failed. A mistake in a schema, path or table is a
//! [`SetupError`], and shows before any file is read.
//!
//! ```
//! use serde_json::json;
//! use silversmith_engine::{Discard, Job, Outcome, Reason, Schema};
//!
//! let schema = Schema::from_value(&json!({"properties": {"id": {"type": "integer"}}}))?;
//! let input = "{\"id\": 1}\n{\"id\": \"two\"}";
//!
//! let Outcome::Rejected(report) = Job::new().schema(&schema).run(input.as_bytes(), &Discard)? else { panic!() };
//! assert_eq!((report.reason, report.errors[0].line), (Reason::Schema, Some(2)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # From any JSON to joinable tables
//!
//! One job [infers](infer) a schema. A [`Layout`] makes a table of it, with a child table for each array, and a second
//! job fills them.
//!
//! ```
//! use silversmith_engine::infer::{Observe, SchemaOptions};
//! use silversmith_engine::{Captures, Columns, Discard, InFolder, Job, Layout, Schema};
//!
//! # let folder = tempfile::tempdir()?;
//! # let folder = folder.path();
//! let input = folder.join("orders.json");
//! std::fs::write(&input, r#"[{"id": 7, "lines": [{"sku": "A"}, {"sku": "B"}]}]"#)?;
//!
//! let mut shape = Job::new().observe(Observe::Values).run(&*input, &Discard)?.into_result()?.shapes.records;
//! shape.settle();
//! let schema = Schema::from_value(&shape.schema(SchemaOptions::default()).into())?;
//! let layout = Layout { columns: Columns::Nested(usize::MAX), schema: Some(&schema), ..Layout::default() };
//! let tables = layout.tables("orders")?;
//!
//! // The file's key fills `_source`, and keeps the ids of different files apart.
//! let captures = Captures::default().with_key("orders.json");
//! let job = Job::new().schema(&schema).tables(&tables).captures(&captures);
//! let accepted = job.run(&*input, &InFolder(folder.into()))?.into_result()?;
//! for (table, file) in tables.iter().zip(accepted.tables) {
//!     file.persist(folder.join(format!("{}.csv", table.name)))?;
//! }
//! assert!(std::fs::read_to_string(folder.join("orders__lines.csv"))?.starts_with("_id,_parent_id,_index,sku,_extra\n"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Where to look next
//!
//! | To | See |
//! |---|---|
//! | Read an envelope or another encoding, or reject single records | [`Reading`] |
//! | Get the repaired JSON, which is called *silver* | [`Job::silver`], [`Silver`] |
//! | Filter records, convert values, or choose the CSV's punctuation | [`Layout`], [`FieldRules`], [`Dialect`] |
//! | Write Parquet or compressed CSV | [`Table::format`], [`Job::fit_types`] |
//! | Put many files under one header | [`Merger`] |
//! | Look at the records yourself | [`for_each_record`], [`Value`], [`Path`] |
//! | Check a value against a column type | [`types`] |
//!
//! Inside, data flows one way: `decode`, `parse`, `walk`, `validate`, `table`, driven by `process`.

#![deny(missing_docs)]

mod conversions;
mod decode;
mod error;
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
pub use decode::{Compression, Encodings, whole_text};
pub use decode::{Damage, unpack};
pub use error::SetupError;
pub use limits::{DEEPEST_NESTING, LARGEST_RECORD, Limits, STACK_BYTES};
pub use parse::{Document, Kind, Value};
pub use path::{Condition, Obstacle, Path, PathError, Selected, Step};
pub use process::{
    Accepted, Discard, Excerpt, InFolder, InMemory, Job, Merger, Outcome, Output, Silver, Sinks, Source, Tuning,
    excerpt, for_each_record, locate_records, locate_repairs,
};
pub use report::{LISTED_PROBLEMS, Position, Problem, Reason, Report};
pub use stats::{AllowedRepairs, Repair, Repairs, Stats};
pub use table::{
    Audience, Captures, Column, ColumnSource, Columns, Dialect, EXTRA_COLUMN, Family, FieldRules, Format, HashKey,
    ID_COLUMN, INDEX_COLUMN, InputForm, KEY_COLUMN, Layout, Meta, Mismatch, PARENT_ID_COLUMN, ParquetType,
    RECORD_COLUMN, Rule, SOURCE_COLUMN, Table, Template, Unfilled, column_names,
};
pub use validate::{Files, Schema, SchemaNode, Structure, SuspiciousKeyword};
pub use walk::{Names, Reading, Records, Reject, SilverForm};

// For the other crates of this workspace, and no part of the library's interface.
#[doc(hidden)]
pub use {decode::GZIP_MAGIC, sync::lock, validate::Tape};
