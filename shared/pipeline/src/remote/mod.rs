//! What the stores of all clouds share: reading in ranges, writing in parts, and the buffers for both.

mod buffer;
mod download;
mod parts;
mod pending;

use tokio::runtime::Handle;

pub use buffer::PART_BYTES;
pub use download::{DownloadError, RangeReader, backoff, collect, download};
pub use parts::{Parts, copy_ranges};

/// Waits on a blocking thread, or on a worker thread of a runtime that has others.
pub fn block_on<T>(runtime: &Handle, future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| runtime.block_on(future))
}
