//! A bound on memory: many small files may be worked on at once, or one large one.

use std::sync::Arc;

use engine::Compression;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::error::Result;
use crate::store::{Input, Store};

/// In bytes of input. A file in work takes about three times its size: itself, its silver and its tables.
const TOTAL: u64 = 12 << 20;
const SMALLEST_SHARE: u64 = 128 << 10;
const UNKNOWN_SIZE: u64 = 512 << 10;
const USUAL_EXPANSION: u64 = 16;
/// For what is kept of the archives that are being read, beside their members in work.
const OPEN_ARCHIVES: u64 = 16 << 20;

/// Larger files are streamed.
pub const IN_MEMORY: u64 = 4 << 20;

pub struct MemoryBudget {
    bytes: Arc<Semaphore>,
    side_job: Semaphore,
    archives: Semaphore,
    cores: Semaphore,
}

/// Held while a file and its outputs take up memory.
pub type Share = Option<OwnedSemaphorePermit>;

impl Default for MemoryBudget {
    fn default() -> Self {
        let cores = Semaphore::new(std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2)));
        let archives = Semaphore::new(OPEN_ARCHIVES as usize);
        Self { cores, archives, bytes: Arc::new(Semaphore::new(TOTAL as usize)), side_job: Semaphore::new(1) }
    }
}

impl MemoryBudget {
    async fn share(&self, bytes: u64) -> Share {
        Arc::clone(&self.bytes).acquire_many_owned(bytes.clamp(SMALLEST_SHARE, TOTAL) as u32).await.ok()
    }

    /// A turn to convert a file that is in memory. Its rows can be far larger than it is, and converting more files at
    /// once than there are cores would hold all their rows without being quicker.
    pub async fn core(&self) -> Option<SemaphorePermit<'_>> {
        self.cores.acquire().await.ok()
    }

    /// Room for work on a second file, for a caller that may hold the whole budget.
    pub async fn side_job(&self, size: u64) -> Option<SemaphorePermit<'_>> {
        if size <= SMALLEST_SHARE { None } else { self.side_job.acquire().await.ok() }
    }

    /// Room to read an archive of this size: many small ones at once, or one large one.
    pub async fn archive(&self, size: u64) -> Option<SemaphorePermit<'_>> {
        self.archives.acquire_many(archive_share(size) as u32).await.ok()
    }

    /// Waits for room, then fetches. A share is never enlarged but given back first, so waiters cannot deadlock.
    pub async fn fetch(&self, store: &Arc<dyn Store>, key: &str, size: Option<u64>) -> Result<Option<(Input, Share)>> {
        let mut held = size.unwrap_or(UNKNOWN_SIZE).max(SMALLEST_SHARE);
        loop {
            let mut share = self.share(held).await;
            let input = match held {
                ..=IN_MEMORY => Input::fetch(store, key, held).await?,
                _ => store.head(key).await?.map(|object| Input::streamed(store, object)),
            };
            let Some(input) = input else { return Ok(None) };
            let needed = working_size(&input);
            if needed > held {
                drop(share);
                if input.bytes().is_none() && input.object.size <= IN_MEMORY {
                    held = needed;
                    continue;
                }
                share = self.share(needed).await;
            }
            return Ok(Some((input, share)));
        }
    }
}

/// About how much of an archive of this size is in memory while it is read.
pub fn archive_share(size: u64) -> u64 {
    size.saturating_mul(USUAL_EXPANSION).clamp(UNKNOWN_SIZE, OPEN_ARCHIVES)
}

/// About how many bytes the engine will see.
pub fn working_size(input: &Input) -> u64 {
    input.bytes().map_or(input.object.size, |bytes| unpacked_size(bytes))
}

/// Gzip ends with the size of its last member, which need not be its only one.
fn unpacked_size(bytes: &[u8]) -> u64 {
    let size = bytes.len() as u64;
    match (Compression::of(bytes), bytes.last_chunk()) {
        (Some(Compression::Gzip), Some(&end)) => (size * USUAL_EXPANSION).max(u32::from_le_bytes(end).into()),
        (Some(_), _) => size * USUAL_EXPANSION,
        (None, _) => size,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_counts_for_its_stated_size_or_the_usual_expansion_whichever_is_more() {
        let gzip = |stated: u32| [&engine::GZIP_MAGIC[..], &[0; 94], &stated.to_le_bytes()].concat();
        assert_eq!(unpacked_size(&gzip(25_000)), 25_000);
        assert_eq!(unpacked_size(&gzip(7)), 1_600);
        assert_eq!(unpacked_size(b"BZh9......"), 160);
        assert_eq!(unpacked_size(b"[1, 2, 3]"), 9);
    }
}
