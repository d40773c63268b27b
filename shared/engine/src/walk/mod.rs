//! Finds the records in a file: its documents, and the arrays and envelopes around the records in each.
//!
//! Only a record is ever on the tape. Everything around it is a [`Cursor`], so a walk can stop between any two
//! steps and go on in another chunk, on another thread.

mod containers;
mod cursor;
mod damage;
mod delivery;
mod envelope;
mod layout;
mod lines;
mod notes;
mod reading;
mod records;
mod walker;

pub(crate) use cursor::Cursor;
pub(crate) use delivery::{Consumer, Context};
pub(crate) use layout::Layout;
pub(crate) use notes::{LateValues, Note, Notebook};
pub use reading::{Names, Reading, Reject};
pub use records::{Records, SilverForm};
pub(crate) use walker::{Shape, Stop, Walker};
