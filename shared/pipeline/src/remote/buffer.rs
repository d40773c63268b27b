//! Buffers for parts and ranges, used again and again.
//!
//! They are filled on one thread and freed on another, so an allocator would hold on to several for each thread.

use std::sync::{Mutex, MutexGuard};

use bytes::Bytes;
use engine::lock;

/// The smallest part that S3 takes.
pub const PART_BYTES: usize = 5 << 20;
/// The part size of the AWS command line and SDKs. A range is read fastest when it does not straddle two parts.
pub const RANGE_BYTES: usize = 8 << 20;
const SIZES: [usize; 2] = [PART_BYTES, RANGE_BYTES];
const MOST_SPARES: usize = 12;
/// Content up to this size gets an allocation that fits it.
const SMALL_BYTES: usize = 1 << 20;

fn spares() -> MutexGuard<'static, Vec<Vec<u8>>> {
    static SPARES: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
    lock(&SPARES)
}

fn take_spare(size: usize) -> Option<Vec<u8>> {
    let mut spares = spares();
    spares.iter().position(|spare| spare.capacity() == size).map(|index| spares.swap_remove(index))
}

#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// How much memory it is worth taking for content that has grown to `total` bytes.
    pub(super) fn capacity_for(total: usize) -> usize {
        let doubled = total.next_power_of_two();
        if doubled < SMALL_BYTES { doubled } else { total.max(PART_BYTES) }
    }

    /// Makes room for `total` bytes in all.
    pub fn make_room(&mut self, total: usize) {
        let size = SIZES.into_iter().find(|&size| (SMALL_BYTES..=size).contains(&total));
        if let Some(size) = size.filter(|_| self.0.capacity() < total) {
            let mut spare = take_spare(size).unwrap_or_else(|| Vec::with_capacity(size));
            spare.append(&mut self.0);
            self.0 = spare;
        }
        self.0.reserve(total.saturating_sub(self.0.len()));
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.make_room(self.0.len() + bytes.len());
        self.0.extend_from_slice(bytes);
    }

    /// Adds `count` bytes for the caller to fill.
    pub(super) fn extend_by(&mut self, count: usize) -> &mut [u8] {
        let start = self.0.len();
        self.0.resize(start + count, 0);
        &mut self.0[start..]
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub fn into_bytes(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if SIZES.contains(&self.0.capacity()) {
            let mut spares = spares();
            if spares.len() < MOST_SPARES {
                self.0.clear();
                spares.push(std::mem::take(&mut self.0));
            }
        }
    }
}
