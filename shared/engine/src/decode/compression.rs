//! Recognises compressed data by its first bytes and unpacks it, within limits on expansion and memory.

use std::io::{self, BufReader, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::DecodeError;
use super::gzip::GzipStreams;
use crate::limits::Limits;
use crate::report::Reason;
use crate::sync::lock;

/// The first two bytes of gzip data.
pub const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Firehose puts gzip inside gzip. No known writer goes deeper, and a file could hold itself.
const MOST_LAYERS: usize = 3;
/// The largest zstd window or xz dictionary, as a power of two: what `zstd --long` and `xz -9` need.
const LARGEST_WINDOW_LOG: u32 = 27;
const INPUT_BUFFER: usize = 32 << 10;

/// A compression that files are read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.xz`
    Xz,
}

type Reader<'a> = Box<dyn Read + Send + 'a>;

impl Compression {
    /// How many bytes [`Self::of`] needs.
    pub const MAGIC_BYTES: usize = 6;

    /// The compression of data that starts with these bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // Parallel compressors begin with a frame that readers skip.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        ["gzip", "zstd", "bzip2", "xz"][self as usize]
    }

    /// Takes off this one layer, with no limit on expansion. It reads on through streams that were joined end to end.
    pub fn unpack(self, packed: Reader<'_>) -> io::Result<Reader<'_>> {
        let packed = BufReader::with_capacity(INPUT_BUFFER, packed);
        Ok(match self {
            Self::Gzip => Box::new(GzipStreams::new(packed)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, 1 << (LARGEST_WINDOW_LOG - 10))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(LARGEST_WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }

    fn explain(self, error: &io::Error) -> DecodeError {
        let name = self.name();
        let (reason, message) = match error.kind() {
            io::ErrorKind::UnexpectedEof => (Reason::Truncated, format!("the {name} data ends early: it was cut off")),
            // zstd's errors have no kinds.
            kind if kind == io::ErrorKind::OutOfMemory || error.to_string().contains("too much memory") => (
                Reason::Limit,
                format!("unpacking the {name} data takes more than 128 MiB; compress it with a smaller window"),
            ),
            _ => (Reason::Encoding, format!("the {name} data is damaged: {error}")),
        };
        DecodeError::File(reason, message)
    }
}

/// What all the layers of one file share.
#[derive(Default)]
struct Progress {
    stored_bytes: AtomicU64,
    /// The first error. The decompressors above its layer see only that reading failed, and would blame the data.
    error: Mutex<Option<DecodeError>>,
}

/// The stored file, or the output of one decompressor.
struct Layer<'a> {
    reader: Reader<'a>,
    compression: Option<Compression>,
    bytes: u64,
    most_ratio: u64,
    progress: Arc<Progress>,
}

impl Layer<'_> {
    fn read_counted(&mut self, buffer: &mut [u8]) -> Result<usize, DecodeError> {
        let length = loop {
            match (self.reader.read(buffer), self.compression) {
                (Ok(length), _) => break length,
                (Err(error), _) if error.kind() == io::ErrorKind::Interrupted => {}
                (Err(error), None) => return Err(DecodeError::Source(error)),
                (Err(error), Some(compression)) => return Err(compression.explain(&error)),
            }
        };
        self.bytes += length as u64;
        let stored = &self.progress.stored_bytes;
        match self.compression {
            None => stored.store(self.bytes, Ordering::Relaxed),
            Some(compression)
                if self.bytes > Limits::FREE_EXPANSION
                    && self.bytes / stored.load(Ordering::Relaxed) >= self.most_ratio =>
            {
                let (name, most) = (compression.name(), self.most_ratio);
                let message = format!("the {name} data expands more than {most} times (limits.gzip_ratio)");
                return Err(DecodeError::File(Reason::Limit, message));
            }
            Some(_) => {}
        }
        Ok(length)
    }
}

impl Read for Layer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_counted(buffer).map_err(|error| {
            lock(&self.progress.error).get_or_insert(error);
            io::ErrorKind::Other.into()
        })
    }
}

/// A file's bytes, with every layer of compression taken off.
pub(super) struct Unpacked<'a> {
    reader: Reader<'a>,
    /// From the outermost inwards.
    pub layers: Vec<Compression>,
    progress: Arc<Progress>,
}

impl<'a> Unpacked<'a> {
    /// An error in the first bytes is kept for [`Self::read`] to return.
    pub fn open(mut reader: Reader<'a>, limits: &Limits) -> io::Result<Self> {
        let (progress, mut layers) = (Arc::<Progress>::default(), Vec::new());
        loop {
            let (compression, most_ratio) = (layers.last().copied(), limits.gzip_ratio);
            let mut layer = Layer { reader, compression, bytes: 0, most_ratio, progress: Arc::clone(&progress) };
            let mut start = Vec::new();
            let is_read = layer.by_ref().take(Compression::MAGIC_BYTES as u64).read_to_end(&mut start).is_ok();
            let inner = Compression::of(&start).filter(|_| is_read);
            reader = Box::new(io::Cursor::new(start).chain(layer));
            match inner {
                Some(_) if layers.len() == MOST_LAYERS => {
                    let message = format!("the file is compressed more than {MOST_LAYERS} times over; unpack it");
                    *lock(&progress.error) = Some(DecodeError::File(Reason::Limit, message));
                }
                Some(inner) => {
                    reader = inner.unpack(reader)?;
                    layers.push(inner);
                    continue;
                }
                None => {}
            }
            if lock(&progress.error).is_some() {
                reader = Box::new(io::empty());
            }
            return Ok(Self { reader, layers, progress });
        }
    }

    /// How much of the stored file has been read.
    pub fn stored_bytes(&self) -> u64 {
        self.progress.stored_bytes.load(Ordering::Relaxed)
    }

    /// Returns 0 at the end of the file.
    pub fn read(&mut self, buffer: &mut [u8]) -> Result<usize, DecodeError> {
        match self.reader.read(buffer) {
            Ok(length @ 1..) => Ok(length),
            ended => lock(&self.progress.error).take().map_or(ended.map_err(DecodeError::Source), Err),
        }
    }
}

/// What is wrong with the data itself, as opposed to a failure to read it. It travels inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Damage {
    /// The kind of rejection that it calls for.
    pub reason: Reason,
    /// The cause, for a report.
    pub message: String,
}

/// The bytes of `stored` with every layer of compression taken off. A read fails with [`Damage`] if the data is cut
/// off, damaged or past the limits.
pub fn unpack<'a>(stored: Reader<'a>, limits: &Limits) -> io::Result<Reader<'a>> {
    struct UnpackedReader<'a>(Unpacked<'a>);
    impl Read for UnpackedReader<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).map_err(|error| match error {
                DecodeError::Source(error) => error,
                DecodeError::File(reason, message) => io::Error::other(Damage { reason, message }),
            })
        }
    }
    Ok(Box::new(UnpackedReader(Unpacked::open(stored, limits)?)))
}
