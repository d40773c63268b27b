//! Compresses what another encoder writes, on all cores.

use std::io::{self, Write};

use super::background::Background;
use super::{Batch, FileEncoder, RecordsBefore};
use crate::decode::{Compression, PackedFile, PackedPiece};

/// The tables of one file share this many bytes for the blocks that they are filling.
const GATHERED_BYTES: usize = 4 << 20;
const SMALLEST_BLOCK: usize = 32 << 10;
const LARGEST_BLOCK: usize = 512 << 10;

pub struct Gzipped {
    inner: Box<dyn FileEncoder>,
    text: Vec<u8>,
    /// Blocks are cut by size alone, so equal rows give equal bytes.
    block_bytes: usize,
    /// `None` once it has been ended.
    file: Option<PackedFile>,
    packing: Background<PackedPiece>,
}

impl Gzipped {
    /// `header` is what `inner` has written so far. `tables` is the number of such files that are written at once.
    pub fn new(
        inner: Box<dyn FileEncoder>,
        header: Vec<u8>,
        tables: usize,
        mut out: &mut dyn Write,
    ) -> io::Result<Self> {
        let file = Some(PackedFile::begin(Compression::Gzip, &mut out)?);
        let block_bytes = (GATHERED_BYTES / tables).clamp(SMALLEST_BLOCK, LARGEST_BLOCK);
        Ok(Self { inner, text: header, block_bytes, file, packing: Background::new() })
    }

    fn add(&mut self, piece: &PackedPiece, mut out: &mut dyn Write) -> io::Result<()> {
        self.file.iter_mut().try_for_each(|file| file.add(piece, &mut out))
    }
}

fn pack(text: &[u8]) -> PackedPiece {
    let mut piece = PackedPiece::default();
    piece.pack(Compression::Gzip, text);
    piece
}

impl FileEncoder for Gzipped {
    fn append(&mut self, batch: &mut dyn Batch, before: RecordsBefore, out: &mut dyn Write) -> io::Result<()> {
        self.inner.append(batch, before, &mut self.text)?;
        let whole_blocks = self.text.len() - self.text.len() % self.block_bytes;
        for block in self.text[..whole_blocks].chunks(self.block_bytes).map(<[u8]>::to_vec) {
            self.packing.start(move || pack(&block))?;
        }
        self.text.drain(..whole_blocks);
        while let Some(piece) = self.packing.next_if_done() {
            self.add(&piece, out)?;
        }
        Ok(())
    }

    fn finish(&mut self, mut out: &mut dyn Write) -> io::Result<()> {
        self.inner.finish(&mut self.text)?;
        let last: Vec<_> = self.text.chunks(self.block_bytes).map(pack).collect();
        while let Some(piece) = self.packing.wait_for_next() {
            self.add(&piece, out)?;
        }
        last.iter().try_for_each(|piece| self.add(piece, out))?;
        self.file.take().map_or(Ok(()), |file| file.end(&mut out))
    }
}
