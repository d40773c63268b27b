//! Column types, and the checks that a value fits one without being changed.
//!
//! Tables, Parquet and the database loader all use these checks, so they agree on what fits.

mod column;
mod misfit;
mod number;
mod time;

pub use column::{ColumnType, TypedValue, UnknownType};
pub use misfit::Misfit;
pub use number::Number;
pub use time::{Moment, TimeOfDay, parse_date};
