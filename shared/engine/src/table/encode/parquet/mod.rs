//! Rows as Parquet, compressed with zstd.
//!
//! Workers check each cell against its column's type and collect it in a `batch`. The `file` gathers batches into row
//! groups, and has each group encoded on a thread of its own.

mod batch;
mod column;
mod file;
mod types;
mod values;

pub use batch::ParquetBatch;
pub use file::ParquetFile;
pub use types::{MOST_DIGITS, ParquetType};
