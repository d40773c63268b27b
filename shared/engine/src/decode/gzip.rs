//! gzip in both directions.

use std::io::{self, BufReader, Read, Write};

use flate2::bufread::MultiGzDecoder;
use flate2::{Compress, Compression, Crc, FlushCompress};

use super::Broken;
use crate::limits::Limits;
use crate::report::Reason;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The stored file. It keeps its own errors apart from those of the decompressor above it.
struct Stored<R> {
    source: R,
    bytes: u64,
    failure: Option<io::Error>,
}

impl<R: Read> Read for Stored<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.source.read(buffer) {
                Ok(length) => {
                    self.bytes += length as u64;
                    return Ok(length);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.failure = Some(error);
                    return Err(io::ErrorKind::Other.into());
                }
            }
        }
    }
}

type Peeked<R> = io::Chain<io::Cursor<Vec<u8>>, BufReader<Stored<R>>>;

enum Layer<R> {
    Plain(Peeked<R>),
    Gzip(Box<MultiGzDecoder<Peeked<R>>>),
}

/// A file's bytes, decompressed if they start as gzip does.
pub(super) struct Unpacked<R> {
    layer: Layer<R>,
    expanded: u64,
    most_ratio: u64,
}

impl<R: Read> Unpacked<R> {
    pub fn open(source: R, limits: &Limits) -> io::Result<Self> {
        let mut stored = BufReader::new(Stored { source, bytes: 0, failure: None });
        let mut start = Vec::new();
        if let Err(error) = stored.by_ref().take(MAGIC.len() as u64).read_to_end(&mut start) {
            return Err(stored.into_inner().failure.unwrap_or(error));
        }
        let is_gzip = start == MAGIC;
        let peeked = io::Cursor::new(start).chain(stored);
        let layer = if is_gzip { Layer::Gzip(Box::new(MultiGzDecoder::new(peeked))) } else { Layer::Plain(peeked) };
        Ok(Self { layer, expanded: 0, most_ratio: limits.gzip_ratio })
    }

    pub fn is_gzip(&self) -> bool {
        matches!(self.layer, Layer::Gzip(_))
    }

    fn stored(&mut self) -> &mut Stored<R> {
        let peeked = match &mut self.layer {
            Layer::Plain(peeked) => peeked,
            Layer::Gzip(decoder) => decoder.get_mut(),
        };
        peeked.get_mut().1.get_mut()
    }

    pub fn stored_bytes(&mut self) -> u64 {
        self.stored().bytes
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Broken> {
        let read = match &mut self.layer {
            Layer::Plain(peeked) => peeked.read(buffer),
            Layer::Gzip(decoder) => decoder.read(buffer),
        };
        if let Some(failure) = self.stored().failure.take() {
            return Err(Broken::Source(failure));
        }
        let length = read.map_err(damaged)?;
        self.expanded += length as u64;
        if self.expanded > Limits::FREE_EXPANSION && self.expanded / self.stored_bytes() >= self.most_ratio {
            let message = format!("the gzip data expands more than {} times (limits.gzip_ratio)", self.most_ratio);
            return Err(Broken::File(Reason::Limit, message));
        }
        Ok(length)
    }
}

fn damaged(error: io::Error) -> Broken {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Broken::File(Reason::Truncated, "the gzip data ends early: it was cut off".to_owned())
        }
        _ => Broken::File(Reason::Encoding, format!("the gzip data is damaged: {error}")),
    }
}

/// One chunk, compressed by itself so that chunks can be compressed at the same time.
#[derive(Default)]
pub(crate) struct GzipPiece {
    deflate: Option<Compress>,
    packed: Vec<u8>,
    checksum: Crc,
}

impl GzipPiece {
    pub fn pack(&mut self, text: &[u8]) {
        // On Lambda time is the bill, and gzip's default level would take most of it.
        let deflate = self.deflate.get_or_insert_with(|| Compress::new(Compression::new(2), false));
        deflate.reset();
        self.checksum.reset();
        self.checksum.update(text);
        self.packed.clear();
        // A flush is complete once it leaves room unused.
        while self.packed.is_empty() || self.packed.len() == self.packed.capacity() {
            self.packed.reserve(text.len() / 2 + 64);
            let rest = &text[deflate.total_in() as usize..];
            deflate.compress_vec(rest, &mut self.packed, FlushCompress::Sync).expect("deflate takes any bytes");
        }
    }
}

/// Joins pieces into a single gzip member, since some readers stop after a file's first.
pub(crate) struct GzipFrame(Crc);

impl GzipFrame {
    pub fn begin(out: &mut impl Write) -> io::Result<Self> {
        // Deflate, no flags, no time, an unknown system: equal input gives equal bytes.
        out.write_all(&[MAGIC[0], MAGIC[1], 8, 0, 0, 0, 0, 0, 0, 255])?;
        Ok(Self(Crc::new()))
    }

    pub fn add(&mut self, piece: &GzipPiece, out: &mut impl Write) -> io::Result<()> {
        self.0.combine(&piece.checksum);
        out.write_all(&piece.packed)
    }

    pub fn end(self, out: &mut impl Write) -> io::Result<()> {
        const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];
        out.write_all(&[&EMPTY_FINAL_BLOCK[..], &self.0.sum().to_le_bytes(), &self.0.amount().to_le_bytes()].concat())
    }
}
