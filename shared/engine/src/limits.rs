//! The sizes past which a file is refused, so that no input can exhaust time or memory.

use serde::Deserialize;

/// The most that `record_bytes` can be set to: spans on the tape are 32 bits wide.
pub const LARGEST_RECORD: usize = 1 << 30;
/// The most that `depth` can be set to: parsing and validation recurse.
pub const DEEPEST_NESTING: usize = 512;
/// Enough for a thread to go that deep, in unoptimised builds too.
pub const STACK_BYTES: usize = 16 << 20;

/// The sizes past which a file is rejected, so that no input can exhaust time or memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How deeply arrays and objects may be nested.
    pub depth: usize,
    /// One record, as UTF-8 text.
    pub record_bytes: usize,
    /// The columns of one table.
    pub columns: usize,
    /// How many cells automatic columns may give for each value in a file, once there are millions of cells.
    pub sparsity: u64,
    /// The rows that one record may give in one table.
    pub rows_per_record: usize,
    /// How many times its stored size a compressed file may expand to, once it is past [`Self::FREE_EXPANSION`].
    pub gzip_ratio: u64,
    /// The entries of one zip or tar archive.
    pub archive_members: usize,
}

impl Limits {
    /// Small files compress without bound, and cost little.
    pub const FREE_EXPANSION: u64 = 64 << 20;

    /// The CSV that one record may become in one table. Each row repeats the outer values, so few rows can be large.
    pub fn row_bytes_per_record(&self) -> usize {
        (4 * self.record_bytes).max(64 << 20)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            depth: 256,
            record_bytes: 16 << 20,
            columns: 10_000,
            sparsity: 200,
            rows_per_record: 1_000_000,
            gzip_ratio: 250,
            archive_members: 250_000,
        }
    }
}
