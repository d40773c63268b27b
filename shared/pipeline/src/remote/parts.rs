//! Cuts a streamed write into parts, which go out while the next is produced.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use xxhash_rust::xxh3::Xxh3;

use super::buffer::PART_BYTES;
use super::pending::PendingPart;
use crate::store::{Input, Result, digest};

/// S3's limit. Azure takes five times as many.
const MAX_PARTS: u64 = 10_000;
const COPY_PART_BYTES: u64 = 64 << 20;

/// Bounds the memory of all uploads in the process together.
static PARTS_IN_FLIGHT: Semaphore = Semaphore::const_new(3);

/// The final size is unknown, so parts double every 500 from the 4,000th (20 GB) on, which reaches past 5 TB.
fn part_bytes(parts_before: usize) -> usize {
    PART_BYTES << (parts_before.saturating_sub(3_500) / 500).min(10)
}

/// The parts in which a server copies an object of `size` bytes.
pub fn copy_ranges(size: u64) -> Vec<Range<u64>> {
    let step = COPY_PART_BYTES.max(size.div_ceil(MAX_PARTS));
    (0..size.div_ceil(step)).map(|index| index * step..size.min((index + 1) * step)).collect()
}

/// The content of one upload. `R` is the receipt by which the final request names a part.
pub struct Parts<R> {
    pending: PendingPart,
    size: u64,
    hasher: Box<Xxh3>,
    copy_of: Option<Input>,
    started: usize,
    running: JoinSet<Result<(usize, R)>>,
    receipts: BTreeMap<usize, R>,
}

impl<R> Default for Parts<R> {
    fn default() -> Self {
        let (pending, hasher, running, receipts) = Default::default();
        Self { pending, size: 0, hasher, copy_of: None, started: 0, running, receipts }
    }
}

impl<R: Clone + Send + 'static> Parts<R> {
    /// For parts that the server has copied, in order.
    pub fn copied(size: u64, receipts: Vec<R>) -> Self {
        Self { size, started: receipts.len(), receipts: (1..).zip(receipts).collect(), ..Self::default() }
    }

    /// Says what the parts were copied from, which [`Self::digest`] then reads.
    pub fn set_source(&mut self, source: Input) {
        self.copy_of = Some(source);
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn digest(&self) -> io::Result<u128> {
        self.copy_of.as_ref().map_or_else(|| Ok(self.hasher.digest128()), |source| digest(source.reader()?))
    }

    /// The whole content, if it is so small that no part was sent.
    pub fn whole(&self) -> io::Result<Option<Bytes>> {
        (self.started == 0).then(|| Ok(self.pending.to_buffer()?.into_bytes())).transpose()
    }

    /// Whether a part must be sent before [`Self::push`] takes more.
    pub fn is_full(&self) -> bool {
        self.pending.len() == part_bytes(self.started)
    }

    /// Takes as much as fits into the current part, and says how much that was.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = part_bytes(self.started);
        let taken = &bytes[..bytes.len().min(room - self.pending.len())];
        self.pending.push(taken, if self.started > 0 { room } else { 0 })?;
        self.hasher.update(taken);
        self.size += taken.len() as u64;
        Ok(taken.len())
    }

    /// Starts `send` on the current part and its number, from 1, unless the part is empty.
    pub async fn send<F>(&mut self, send: impl FnOnce(usize, Bytes) -> F) -> Result<()>
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        if self.pending.len() == 0 {
            return Ok(());
        }
        let permit = PARTS_IN_FLIGHT.acquire().await;
        while let Some(part) = self.running.try_join_next() {
            self.receipts.extend([part.map_err(io::Error::from)??]);
        }
        self.started += 1;
        let content = std::mem::take(&mut self.pending).into_buffer()?;
        let (number, sending) = (self.started, send(self.started, content.into_bytes()));
        self.running.spawn(async move {
            let _permit = permit;
            Ok((number, sending.await?))
        });
        Ok(())
    }

    /// Waits for every part that was sent, and gives their receipts in order.
    pub async fn receipts(&mut self) -> Result<Vec<R>> {
        while let Some(part) = self.running.join_next().await {
            self.receipts.extend([part.map_err(io::Error::from)??]);
        }
        // A server would join whatever parts it is given.
        if self.receipts.len() != self.started {
            return Err(io::Error::other("the upload has lost a part").into());
        }
        Ok(self.receipts.values().cloned().collect())
    }

    /// Ends once no part is on its way, whether or not it arrived.
    pub async fn drain(mut self) {
        while self.running.join_next().await.is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_thousand_legal_parts_hold_five_terabytes() {
        let sizes = (0..MAX_PARTS as usize).map(|index| part_bytes(index) as u64);
        assert!(sizes.clone().all(|size| (5 << 20..=5 << 30).contains(&size)));
        assert!(sizes.sum::<u64>() > 5 << 40);
        assert_eq!(part_bytes(3_999), PART_BYTES);
    }
}
