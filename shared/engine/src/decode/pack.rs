//! Compresses output in pieces, so that the pieces can be compressed on all cores and then joined.

use std::io::{self, Write};

use flate2::{Compress, Crc, FlushCompress};

use super::compression::{Compression, GZIP_MAGIC};

/// One piece, compressed by itself. Its memory serves the next.
#[derive(Default)]
pub(crate) struct PackedPiece {
    deflate: Option<Compress>,
    packed: Vec<u8>,
    checksum: Crc,
}

impl PackedPiece {
    /// Uses fast levels: on Lambda time is the bill, and the default levels would take most of it.
    pub fn pack(&mut self, compression: Compression, text: &[u8]) {
        self.packed.clear();
        let out = &mut self.packed;
        let written = match compression {
            Compression::Gzip => return self.deflate(text),
            Compression::Zstd => zstd::Encoder::new(out, 1).and_then(|mut encoder| {
                encoder.include_checksum(true)?;
                encoder.set_pledged_src_size(Some(text.len() as u64))?;
                encoder.write_all(text).and_then(|()| encoder.finish())
            }),
            Compression::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::new(3));
                encoder.write_all(text).and_then(|()| encoder.finish())
            }
            Compression::Xz => lzma_rust2::XzWriter::new(out, lzma_rust2::XzOptions::with_preset(0))
                .and_then(|mut encoder| encoder.write_all(text).and_then(|()| encoder.finish())),
        };
        written.expect("a compressor takes any bytes, and memory takes any output");
    }

    fn deflate(&mut self, text: &[u8]) {
        let deflate = self.deflate.get_or_insert_with(|| Compress::new(flate2::Compression::new(2), false));
        deflate.reset();
        self.checksum.reset();
        self.checksum.update(text);
        // A flush is complete once it leaves room unused.
        while self.packed.is_empty() || self.packed.len() == self.packed.capacity() {
            self.packed.reserve(text.len() / 2 + 64);
            let rest = &text[deflate.total_in() as usize..];
            deflate.compress_vec(rest, &mut self.packed, FlushCompress::Sync).expect("deflate takes any bytes");
        }
    }
}

/// Joins pieces into one file. gzip pieces become a single member, since some readers stop after the first. In the
/// other formats each piece is a stream of its own, as their parallel compressors write them.
pub(crate) struct PackedFile {
    compression: Compression,
    checksum: Crc,
    is_empty: bool,
}

impl PackedFile {
    pub fn begin(compression: Compression, out: &mut impl Write) -> io::Result<Self> {
        if compression == Compression::Gzip {
            // Deflate, no flags, no time, an unknown system: equal input gives equal bytes.
            out.write_all(&[GZIP_MAGIC[0], GZIP_MAGIC[1], 8, 0, 0, 0, 0, 0, 0, 255])?;
        }
        Ok(Self { compression, checksum: Crc::new(), is_empty: true })
    }

    pub fn add(&mut self, piece: &PackedPiece, out: &mut impl Write) -> io::Result<()> {
        self.checksum.combine(&piece.checksum);
        self.is_empty = false;
        out.write_all(&piece.packed)
    }

    pub fn end(self, out: &mut impl Write) -> io::Result<()> {
        const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];
        let (sum, length) = (self.checksum.sum().to_le_bytes(), self.checksum.amount().to_le_bytes());
        match self.compression {
            Compression::Gzip => out.write_all(&[&EMPTY_FINAL_BLOCK[..], &sum, &length].concat()),
            // Other tools refuse a compressed file of no bytes.
            compression if self.is_empty => {
                let mut piece = PackedPiece::default();
                piece.pack(compression, &[]);
                out.write_all(&piece.packed)
            }
            _ => Ok(()),
        }
    }
}
