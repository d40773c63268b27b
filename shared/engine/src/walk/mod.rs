//! Finds the records in a file: its documents, and the arrays and envelopes around the records in each.

mod context;
mod lines;
mod records;
mod walker;

#[allow(unused_imports)]
pub(crate) use context::Context;
pub use records::{Records, SilverForm};
pub(crate) use walker::{Consumer, Cursor, Shape, Stop, Walker};
