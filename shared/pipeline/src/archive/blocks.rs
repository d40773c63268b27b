//! The bytes of an archive at any offset, from readers that can only go forward.
//!
//! Members are read nearly in order, by several workers, and a large one several times. So the latest blocks are kept,
//! and so are a few readers. Each pass over a large member then continues with the reader that made that pass over the
//! member before, and a compressed tar is unpacked a few times in all, not once for each member.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use engine::{Limits, lock};
use tokio::runtime::Handle;

use crate::store::{Object, Store};

const BLOCK_BYTES: u64 = 256 << 10;
/// What is cached of an archive that is slow to read backwards: enough for all members that can be in work at once.
pub const WINDOW_BYTES: u64 = 16 << 20;
const LOCAL_WINDOW_BYTES: u64 = 2 << 20;

pub struct Blocks {
    store: Arc<dyn Store>,
    object: Object,
    /// Set if the archive is compressed as a whole.
    unpack_within: Option<Limits>,
    runtime: Handle,
    state: Mutex<State>,
    /// Lets workers read a compressed archive in the order in which they asked.
    pub turn: tokio::sync::Mutex<()>,
}

/// The cached blocks and the idle readers, each with the most recently used last.
#[derive(Default)]
struct State {
    blocks: VecDeque<(u64, Bytes)>,
    cursors: Vec<Cursor>,
}

struct Cursor {
    next_block: u64,
    reader: Box<dyn Read + Send>,
}

impl Blocks {
    pub fn new(store: &Arc<dyn Store>, object: &Object) -> Self {
        Self::with(Arc::clone(store), object.clone(), None, Handle::current())
    }

    /// The same file with its compression taken off.
    pub fn unpacked(&self, limits: Limits) -> Self {
        Self::with(Arc::clone(&self.store), self.object.clone(), Some(limits), self.runtime.clone())
    }

    fn with(store: Arc<dyn Store>, object: Object, unpack_within: Option<Limits>, runtime: Handle) -> Self {
        Self { store, object, unpack_within, runtime, state: Mutex::default(), turn: <_>::default() }
    }

    pub fn is_remote(&self) -> bool {
        self.store.capabilities().is_remote
    }

    pub fn stored_size(&self) -> u64 {
        self.object.size
    }

    /// Frees the blocks and the readers.
    pub fn forget(&self) {
        *lock(&self.state) = State::default();
    }

    /// The block with this number, which is empty past the archive's end.
    fn block(&self, number: u64) -> io::Result<Bytes> {
        let is_compressed = self.unpack_within.is_some();
        if !is_compressed && number >= self.object.size.div_ceil(BLOCK_BYTES) {
            return Ok(Bytes::new());
        }
        let State { blocks, cursors } = &mut *lock(&self.state);
        if let Some((_, block)) = blocks.iter().rev().find(|(kept, _)| *kept == number) {
            return Ok(block.clone());
        }
        let window = if is_compressed || self.is_remote() { WINDOW_BYTES } else { LOCAL_WINDOW_BYTES } / BLOCK_BYTES;
        let (reach, most_cursors) = if is_compressed { (u64::MAX, 4) } else { (window, 2) };
        let distances = cursors.iter().enumerate().filter_map(|(at, c)| Some((number.checked_sub(c.next_block)?, at)));
        let mut cursor = match distances.min().filter(|(distance, _)| *distance <= reach) {
            Some((_, at)) => cursors.remove(at),
            None => {
                cursors.drain(..(cursors.len() + 1).saturating_sub(most_cursors));
                self.cursor_before(number)?
            }
        };
        loop {
            let mut block = Vec::with_capacity(BLOCK_BYTES as usize);
            cursor.reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)?;
            block.shrink_to_fit();
            let (block, is_wanted) = (Bytes::from(block), cursor.next_block == number);
            blocks.drain(..(blocks.len() + 1).saturating_sub(window as usize));
            blocks.push_back((cursor.next_block, block.clone()));
            cursor.next_block += 1;
            if (block.len() as u64) < BLOCK_BYTES {
                return Ok(if is_wanted { block } else { Bytes::new() });
            }
            if is_wanted {
                cursors.push(cursor);
                return Ok(block);
            }
        }
    }

    fn cursor_before(&self, number: u64) -> io::Result<Cursor> {
        let _runtime = self.runtime.enter();
        let next_block = if self.unpack_within.is_some() { 0 } else { number };
        let mut reader = self.store.open_at(&self.object, next_block * BLOCK_BYTES)?;
        if let Some(limits) = &self.unpack_within {
            reader = engine::unpack(reader, limits)?;
        }
        Ok(Cursor { next_block, reader })
    }
}

/// A position in an archive. Each member's reader has its own.
pub struct BlockReader {
    blocks: Arc<Blocks>,
    position: u64,
    /// From the position to the end of its block.
    rest: Bytes,
}

impl BlockReader {
    pub fn new(blocks: &Arc<Blocks>) -> Self {
        Self { blocks: Arc::clone(blocks), position: 0, rest: Bytes::new() }
    }
}

impl BufRead for BlockReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.rest.is_empty() {
            self.rest = self.blocks.block(self.position / BLOCK_BYTES)?;
            self.rest.advance(self.rest.len().min((self.position % BLOCK_BYTES) as usize));
        }
        Ok(&self.rest)
    }

    fn consume(&mut self, count: usize) {
        self.rest.advance(count);
        self.position += count as u64;
    }
}

impl Read for BlockReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Seek for BlockReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.blocks.stored_size().checked_add_signed(step),
        };
        let target = target.ok_or(io::ErrorKind::InvalidInput)?;
        match target.checked_sub(self.position).filter(|step| *step <= self.rest.len() as u64) {
            Some(step) => self.consume(step as usize),
            None => (self.position, self.rest) = (target, Bytes::new()),
        }
        Ok(target)
    }
}
