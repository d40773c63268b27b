//! Chooses a file's encoding by the rule, and streams it as UTF-8.

use std::io::{self, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use super::gzip::Unpacked;
use super::{Broken, GZIP_MAGIC};
use crate::limits::Limits;
use crate::report::Reason;

const BLOCK: usize = 64 << 10;
/// How much of the first run of bytes beyond ASCII is asked whether it is UTF-8.
const RUN_SAMPLE: usize = 1024;

const ARCHIVES: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a zip archive"),
    (b"\x28\xb5\x2f\xfd", "zstd data"),
    (b"BZh", "bzip2 data"),
    (b"\xfd7zX", "xz data"),
    (&GZIP_MAGIC, "gzip inside gzip"),
];

enum Mode {
    /// The first bytes have not been seen.
    Start(Option<&'static Encoding>),
    /// Only ASCII so far, which this single-byte encoding and UTF-8 read alike.
    Undecided(&'static Encoding),
    /// Passed on unchecked: the workers check it, in parallel.
    Utf8,
    Other(encoding_rs::Decoder),
    Finished,
    /// The text before the damage has been handed out, and this is next.
    Damaged(Reason, String),
}

pub(crate) struct Decoder<R> {
    bytes: Unpacked<R>,
    mode: Mode,
    /// Read but not yet decoded: `held[taken..]`.
    held: Vec<u8>,
    taken: usize,
    is_verbatim: bool,
}

impl<R: Read> Decoder<R> {
    /// The smallest buffer that [`Self::read`] takes.
    pub const LEAST_ROOM: usize = 8;

    pub fn open(source: R, encoding: Option<&'static Encoding>, limits: &Limits) -> io::Result<Self> {
        let bytes = Unpacked::open(source, limits)?;
        Ok(Self { bytes, mode: Mode::Start(encoding), held: Vec::new(), taken: 0, is_verbatim: true })
    }

    pub fn is_gzip(&self) -> bool {
        self.bytes.is_gzip()
    }

    /// Whether the text so far is the file's own bytes.
    pub fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    pub fn stored_bytes(&mut self) -> u64 {
        self.bytes.stored_bytes()
    }

    /// Returns 0 at the end of the file.
    pub fn read(&mut self, out: &mut [u8]) -> Result<usize, Broken> {
        loop {
            let is_drained = self.taken == self.held.len();
            match self.mode {
                Mode::Start(declared) => self.mode = self.choose(declared)?,
                Mode::Finished => return Ok(0),
                Mode::Damaged(reason, ref message) => return Err(Broken::File(reason, message.clone())),
                Mode::Utf8 if is_drained => return self.bytes.read(out),
                Mode::Utf8 => return Ok(self.pass_on(usize::MAX, out)),
                Mode::Undecided(_) if is_drained => {
                    if !self.hold_more(BLOCK)? {
                        return Ok(0);
                    }
                }
                Mode::Undecided(declared) => match Encoding::ascii_valid_up_to(&self.held[self.taken..]) {
                    0 if self.first_run_is_utf8()? => self.mode = Mode::Utf8,
                    0 => self.mode = self.transcode(declared),
                    ascii => return Ok(self.pass_on(ascii, out)),
                },
                Mode::Other(_) => {
                    let is_last = is_drained && !self.hold_more(BLOCK)?;
                    if let written @ 1.. = self.decode(out, is_last) {
                        return Ok(written);
                    }
                }
            }
        }
    }

    fn choose(&mut self, declared: Option<&'static Encoding>) -> Result<Mode, Broken> {
        while self.held.len() < 4 && self.hold_more(4)? {}
        let refusal = |message: &str| Ok(Mode::Damaged(Reason::Encoding, message.to_owned()));
        let encoding = match (self.held.as_slice(), Encoding::for_bom(&self.held), declared) {
            ([0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..], ..) => {
                return refusal("the file is UTF-32; save it as UTF-8");
            }
            (start, ..) if let Some((_, name)) = ARCHIVES.iter().find(|(magic, _)| start.starts_with(magic)) => {
                return refusal(&format!("this is {name}; unpack it, since only one layer of gzip is read"));
            }
            (_, Some((encoding, bom)), _) => {
                (self.taken, self.is_verbatim) = (bom, false);
                encoding
            }
            (_, _, Some(encoding)) if encoding.is_single_byte() => return Ok(Mode::Undecided(encoding)),
            (_, _, Some(encoding)) => encoding,
            ([1..0x80, 0, 1..=255, 0, ..], ..) => {
                return refusal("this looks like UTF-16 with no BOM; set encoding = \"utf-16le\"");
            }
            ([0, 1..0x80, 0, 1..=255, ..], ..) => {
                return refusal("this looks like UTF-16 with no BOM; set encoding = \"utf-16be\"");
            }
            _ => UTF_8,
        };
        Ok(if encoding == UTF_8 { Mode::Utf8 } else { self.transcode(encoding) })
    }

    fn transcode(&mut self, encoding: &'static Encoding) -> Mode {
        self.is_verbatim = false;
        Mode::Other(encoding.new_decoder_without_bom_handling())
    }

    fn first_run_is_utf8(&mut self) -> Result<bool, Broken> {
        while self.held.len() - self.taken < RUN_SAMPLE && self.hold_more(BLOCK)? {}
        let sample = &self.held[self.taken..self.held.len().min(self.taken + RUN_SAMPLE)];
        let run = sample.split(u8::is_ascii).next().unwrap_or_default();
        let is_sample_cut = |error: std::str::Utf8Error| run.len() == RUN_SAMPLE && error.error_len().is_none();
        Ok(str::from_utf8(run).err().is_none_or(is_sample_cut))
    }

    fn decode(&mut self, out: &mut [u8], is_last: bool) -> usize {
        let Mode::Other(decoder) = &mut self.mode else { return 0 };
        let (result, read, written) =
            decoder.decode_to_utf8_without_replacement(&self.held[self.taken..], out, is_last);
        self.taken += read;
        let name = decoder.encoding().name();
        match (result, is_last) {
            (DecoderResult::Malformed(..), true) => {
                self.mode = Mode::Damaged(
                    Reason::Truncated,
                    format!("the file ends inside a {name} character: it was cut off"),
                );
            }
            (DecoderResult::Malformed(..), false) => {
                self.mode = Mode::Damaged(Reason::Encoding, format!("the bytes here are not valid {name}"));
            }
            (DecoderResult::InputEmpty, true) => self.mode = Mode::Finished,
            _ => {}
        }
        written
    }

    /// Reads up to `most` more bytes. Returns false at the end of the file.
    fn hold_more(&mut self, most: usize) -> Result<bool, Broken> {
        self.held.drain(..std::mem::take(&mut self.taken));
        let kept = self.held.len();
        self.held.resize(kept + most, 0);
        let read = self.bytes.read(&mut self.held[kept..]);
        self.held.truncate(kept + read.as_ref().map_or(0, |length| *length));
        Ok(read? > 0)
    }

    fn pass_on(&mut self, most: usize, out: &mut [u8]) -> usize {
        let length = most.min(out.len()).min(self.held.len() - self.taken);
        out[..length].copy_from_slice(&self.held[self.taken..][..length]);
        self.taken += length;
        length
    }
}
