//! Streams a file as UTF-8, from the encoding that its byte order mark or the settings give.

use std::io::{self, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use super::DecodeError;
use super::compression::{Compression, Unpacked};
use super::encodings::{FileEncoding, Utf8Check};
use crate::limits::Limits;
use crate::report::Reason;

const BLOCK: usize = 64 << 10;
/// Enough for a byte order mark, and for each of [`OTHER_FORMATS`].
const START_BYTES: usize = 10;
/// Where a tar has its mark, after its first member's name.
const TAR_MARK: std::ops::Range<usize> = 257..262;

/// The first bytes of files that lie among JSON files in exports, and their names.
const ATTACHMENTS: [(&[u8], &str); 4] =
    [(b"\x89PNG\r\n", "a PNG image"), (b"\xff\xd8\xff", "a JPEG image"), (b"GIF8", "a GIF image"), (b"%PDF-", "a PDF")];

/// The first bytes of formats that are mistaken for JSON files, and their names.
const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (b"7z\xbc\xaf", "a 7z archive"),
    (b"Rar!\x1a", "a RAR archive"),
    (b"\xff\x06\0\0sNaPpY", "Snappy data"),
    (b"\x82SNAPPY", "Snappy data"),
    (b"\x04\x22\x4d\x18", "LZ4 data"),
    (b"PAR1\x15", "a Parquet file"),
    (b"Obj\x01", "an Avro file"),
];

enum Mode {
    /// The first bytes have not been seen.
    Start(FileEncoding),
    /// Passed on unchecked: the workers check it, in parallel.
    Utf8,
    Other(encoding_rs::Decoder),
    Finished,
    /// The text before the damage has been handed out, and this is next.
    Damaged(Reason, String),
}

pub(crate) struct Decoder<'a> {
    bytes: Unpacked<'a>,
    mode: Mode,
    /// Read but not yet decoded: `held[taken..]`.
    held: Vec<u8>,
    taken: usize,
    is_verbatim: bool,
    /// Under a sole single-byte encoding: whether the bytes would be valid UTF-8 too.
    as_utf8: Option<Utf8Check>,
}

impl<'a> Decoder<'a> {
    /// The smallest buffer that [`Self::read`] takes.
    pub const LEAST_ROOM: usize = 8;

    pub fn open(source: Box<dyn Read + Send + 'a>, encoding: FileEncoding, limits: &Limits) -> io::Result<Self> {
        let bytes = Unpacked::open(source, limits)?;
        // Other tools take off one layer of compression, so silver must not be a copy with two.
        let is_verbatim = bytes.layers.len() <= 1;
        Ok(Self { bytes, mode: Mode::Start(encoding), held: Vec::new(), taken: 0, is_verbatim, as_utf8: None })
    }

    /// The outermost compression, which the file's name stands for.
    pub fn compression(&self) -> Option<Compression> {
        self.bytes.layers.first().copied()
    }

    /// Whether a copy of the file, up to here, would be UTF-8 with no byte order mark.
    pub fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    pub fn stored_bytes(&self) -> u64 {
        self.bytes.stored_bytes()
    }

    /// Returns 0 at the end of the file.
    pub fn read(&mut self, out: &mut [u8]) -> Result<usize, DecodeError> {
        loop {
            let is_drained = self.taken == self.held.len();
            match self.mode {
                Mode::Start(declared) => self.mode = self.first_mode(declared)?,
                Mode::Finished => return Ok(0),
                Mode::Damaged(reason, ref message) => return Err(DecodeError::File(reason, message.clone())),
                Mode::Utf8 if is_drained => return self.bytes.read(out),
                Mode::Utf8 => {
                    let length = (&self.held[self.taken..]).read(out).expect("memory can be read");
                    self.taken += length;
                    return Ok(length);
                }
                Mode::Other(_) => {
                    let is_last = is_drained && !self.hold_more(BLOCK)?;
                    if let written @ 1.. = self.decode(out, is_last) {
                        return Ok(written);
                    }
                }
            }
        }
    }

    fn first_mode(&mut self, declared: FileEncoding) -> Result<Mode, DecodeError> {
        while self.held.len() < START_BYTES && self.hold_more(TAR_MARK.end)? {}
        let bom = Encoding::for_bom(&self.held);
        let encoding = match (bom, declared) {
            (Some((encoding, _)), _) | (_, FileEncoding::Sole(encoding) | FileEncoding::Listed(encoding)) => encoding,
            (None, FileEncoding::Undeclared) => UTF_8,
        };
        if let Some(cause) = why_no_text(&self.held, encoding) {
            return Ok(Mode::Damaged(Reason::Encoding, cause));
        }
        self.taken = bom.map_or(0, |(_, length)| length);
        // A single-byte encoding leaves ASCII as it is, which `decode` watches for.
        self.is_verbatim &= bom.is_none() && (encoding == UTF_8 || encoding.is_single_byte());
        if encoding.is_single_byte() && matches!(declared, FileEncoding::Sole(_)) {
            self.as_utf8 = Some(Utf8Check::default());
        }
        Ok(if encoding == UTF_8 { Mode::Utf8 } else { Mode::Other(encoding.new_decoder_without_bom_handling()) })
    }

    fn decode(&mut self, out: &mut [u8], is_last: bool) -> usize {
        let Mode::Other(decoder) = &mut self.mode else { return 0 };
        let input = &self.held[self.taken..];
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(input, out, is_last);
        self.as_utf8.iter_mut().for_each(|check| check.feed(&input[..read]));
        self.is_verbatim &= read == written;
        self.taken += read;
        let (encoding, name) = (decoder.encoding(), decoder.encoding().name());
        let twofold = self.as_utf8.as_ref().filter(|check| check.is_valid).and_then(|check| check.first_non_ascii);
        self.mode = match (result, is_last, twofold) {
            (DecoderResult::Malformed(..), true, _) => {
                Mode::Damaged(Reason::Truncated, format!("the file ends inside a {name} character: it was cut off"))
            }
            (DecoderResult::Malformed(..), false, _) => {
                Mode::Damaged(Reason::Encoding, format!("the bytes here are not valid {name}"))
            }
            (DecoderResult::InputEmpty, true, Some(sample)) => {
                Mode::Damaged(Reason::Encoding, ambiguity(encoding, sample))
            }
            (DecoderResult::InputEmpty, true, None) => Mode::Finished,
            _ => return written,
        };
        written
    }

    /// Reads up to `most` more bytes. Returns false at the end of the file.
    fn hold_more(&mut self, most: usize) -> Result<bool, DecodeError> {
        self.held.drain(..std::mem::take(&mut self.taken));
        let kept = self.held.len();
        self.held.resize(kept + most, 0);
        let read = self.bytes.read(&mut self.held[kept..]);
        self.held.truncate(kept + read.as_ref().map_or(0, |length| *length));
        Ok(read? > 0)
    }
}

/// What a file that starts with these bytes is, if it is plainly no text in `encoding`.
fn why_no_text(start: &[u8], encoding: &'static Encoding) -> Option<String> {
    let other_format = |name| format!("this is {name}, not JSON; unpack it. Only gzip, zstd, bzip2 and xz are read");
    let archive = |kind| {
        format!(
            "this is a {kind} archive, which holds many files; use `silversmith run` or upload it, under a name that \
             ends in .{kind}"
        )
    };
    let utf16 = |label| format!("this looks like UTF-16 with no BOM; set encoding = \"{label}\"");
    let utf32 = "the file is UTF-32; save it as UTF-8".to_owned();
    Some(match start {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => utf32,
        [b'P', b'K', 3, 4, ..] => archive("zip"),
        _ if start.get(TAR_MARK) == Some(b"ustar") && start[..TAR_MARK.start].contains(&0) => archive("tar"),
        _ if let Some((_, name)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) => {
            other_format(*name)
        }
        _ if let Some((_, name)) = ATTACHMENTS.iter().find(|(magic, _)| start.starts_with(magic)) => {
            format!("this is {name}, not JSON; to pass over such files, list them in `ignore` under [storage]")
        }
        [0, 0, 0, b'{' | b'[', 0, 0, 0, _, 0, 0, ..] | [b'{' | b'[', 0, 0, 0, ..] => utf32,
        // Hadoop's framing has no mark. It starts with a block's size and its packed size, in four bytes each.
        [0, 0..=4, _, _, 0, 0..=4, _, _, 1..=255, ..] if start[..4] != [0; 4] && start[4..8] != [0; 4] => {
            other_format("probably Snappy or LZ4 data in Hadoop's framing")
        }
        [1..0x80, 0, 1..=255, 0, ..] if encoding.is_ascii_compatible() => utf16("utf-16le"),
        [0, 1..0x80, 0, 1..=255, ..] if encoding.is_ascii_compatible() => utf16("utf-16be"),
        _ => return None,
    })
}

/// For a file that is valid in `encoding` and in UTF-8, where it has the character `sample`.
fn ambiguity(encoding: &'static Encoding, sample: char) -> String {
    let (name, sample) = (encoding.name().to_lowercase(), sample.to_string());
    let (other, _) = encoding.decode_without_bom_handling(sample.as_bytes());
    format!(
        "the whole file is valid both as {name} and as UTF-8, where {other:?} would be {sample:?}; say which comes first, \
         as in encoding = [\"utf-8\", \"{name}\"] (--encoding utf-8,{name})"
    )
}
