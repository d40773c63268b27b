//! The part of an upload that is still being filled.
//!
//! A part cannot be sent before it has 5 MiB, and one file may fill hundreds of tables at once. So all uploads share a
//! little memory, and the other parts wait in one temporary file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use engine::lock;

use super::buffer::{Buffer, PART_BYTES};

const MOST_IN_MEMORY: usize = 4 * PART_BYTES;
static IN_MEMORY: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
pub struct PendingPart {
    buffer: Buffer,
    /// This part's share of [`IN_MEMORY`].
    counted: usize,
    /// The part's slot in the temporary file. Once there is one, all of the content is there.
    on_disk: Option<BufWriter<Slot>>,
    len: usize,
}

impl PendingPart {
    pub fn len(&self) -> usize {
        self.len
    }

    /// `expected` is the size that the part will at least reach.
    pub fn push(&mut self, bytes: &[u8], expected: usize) -> io::Result<()> {
        let total = expected.max(self.len + bytes.len());
        if self.on_disk.is_none() && total > self.counted {
            self.grow(total)?;
        }
        match &mut self.on_disk {
            Some(slot) => slot.write_all(bytes)?,
            None => self.buffer.push(bytes),
        }
        self.len += bytes.len();
        Ok(())
    }

    fn grow(&mut self, total: usize) -> io::Result<()> {
        let capacity = Buffer::capacity_for(total);
        let more = capacity - std::mem::replace(&mut self.counted, capacity);
        let is_crowded = IN_MEMORY.fetch_add(more, Relaxed) + more > MOST_IN_MEMORY;
        // The growing parts of an enormous upload fit no slot. With no temporary folder, memory has to do.
        if is_crowded
            && total <= PART_BYTES
            && let Ok(slot) = Slot::take()
        {
            let mut slot = BufWriter::new(slot);
            slot.write_all(self.buffer.as_ref())?;
            IN_MEMORY.fetch_sub(std::mem::take(&mut self.counted), Relaxed);
            (self.buffer, self.on_disk) = (Buffer::default(), Some(slot));
        } else {
            self.buffer.make_room(capacity);
        }
        Ok(())
    }

    pub fn to_buffer(&self) -> io::Result<Buffer> {
        let mut content = Buffer::default();
        content.make_room(self.len);
        match &self.on_disk {
            Some(writer) => {
                writer.get_ref().read_into(&mut content)?;
                content.push(writer.buffer());
            }
            None => content.push(self.buffer.as_ref()),
        }
        Ok(content)
    }

    pub fn into_buffer(mut self) -> io::Result<Buffer> {
        if self.on_disk.is_some() { self.to_buffer() } else { Ok(std::mem::take(&mut self.buffer)) }
    }
}

impl Drop for PendingPart {
    fn drop(&mut self) {
        IN_MEMORY.fetch_sub(self.counted, Relaxed);
    }
}

/// A nameless, sparse file, which is gone once no part waits in it.
struct Scratch {
    file: File,
    end: AtomicU64,
    free: Mutex<Vec<u64>>,
}

/// Room for one part in the [`Scratch`].
struct Slot {
    scratch: Arc<Scratch>,
    start: u64,
    len: usize,
}

impl Slot {
    fn take() -> io::Result<Self> {
        static SCRATCH: Mutex<Weak<Scratch>> = Mutex::new(Weak::new());
        let mut shared = lock(&SCRATCH);
        let scratch = match shared.upgrade() {
            Some(scratch) => scratch,
            None => Arc::new(Scratch { file: tempfile::tempfile()?, end: AtomicU64::new(0), free: Mutex::default() }),
        };
        *shared = Arc::downgrade(&scratch);
        let start = lock(&scratch.free).pop().unwrap_or_else(|| scratch.end.fetch_add(PART_BYTES as u64, Relaxed));
        Ok(Self { scratch, start, len: 0 })
    }

    fn read_into(&self, content: &mut Buffer) -> io::Result<()> {
        self.scratch.file.read_exact_at(content.extend_by(self.len), self.start)
    }
}

impl Write for Slot {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Never past the slot's end, where another part begins.
        let bytes = &bytes[..bytes.len().min(PART_BYTES - self.len)];
        let count = self.scratch.file.write_at(bytes, self.start + self.len as u64).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write in {}: {error}", std::env::temp_dir().display()))
        })?;
        self.len += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.scratch.free).push(self.start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_parts_at_once_keep_their_own_bytes_in_bounded_memory() {
        let piece = |part: usize, round: usize| vec![(part * 31 + round) as u8; [100_003, 7][round % 2]];
        // The second time, slots are used again.
        let mut parts: Vec<PendingPart> = Vec::new();
        for _ in 0..2 {
            let (first, rounds) = (parts.len(), 0..24);
            parts.extend((0..12).map(|_| PendingPart::default()));
            for round in rounds.clone() {
                for (number, part) in parts[first..].iter_mut().enumerate() {
                    part.push(&piece(number, round), 0).unwrap();
                }
            }
            assert!(parts.iter().map(|part| part.counted).sum::<usize>() <= MOST_IN_MEMORY);
            for (number, part) in parts[first..].iter().enumerate() {
                let expected: Vec<u8> = rounds.clone().flat_map(|round| piece(number, round)).collect();
                assert!(part.to_buffer().unwrap().as_ref() == expected, "part {number}");
            }
            parts.drain(..parts.len() - 1);
        }
    }
}
