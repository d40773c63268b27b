//! Stored bytes to UTF-8: decompression, then the BOM or the configured encoding. Nothing ever becomes U+FFFD.

mod compression;
mod encodings;
mod gzip;
mod pack;
mod transcode;

use std::io;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

pub use compression::{Compression, Damage, GZIP_MAGIC, unpack};
pub use encodings::Encodings;
pub(crate) use encodings::FileEncoding;
pub(crate) use pack::{PackedFile, PackedPiece};
pub(crate) use transcode::Decoder;

use crate::error::SetupError;
use crate::report::{Fault, Reason};

/// How much text around a bad byte goes into the suggestion of an encoding.
const GUESS_WINDOW: usize = 4096;

/// Why decoding cannot go on.
#[derive(Debug)]
pub(crate) enum DecodeError {
    /// The source failed, which says nothing about the file.
    Source(io::Error),
    File(Reason, String),
}

/// A configuration or schema as its editor saved it: UTF-8, or what its BOM says.
pub fn whole_text(bytes: &[u8]) -> Result<String, SetupError> {
    let (encoding, bom) = Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[bom..]);
    let invalid = || format!("the file is not valid {}; save it as UTF-8", encoding.name());
    text.map(Into::into).ok_or_else(|| SetupError::Setting(invalid()))
}

/// The valid start of `bytes`, and what is wrong after it.
#[cold]
pub(crate) fn invalid_utf8(bytes: &[u8], is_end_of_file: bool) -> (&str, Fault) {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let offset = valid.len();
    let is_cut = str::from_utf8(&bytes[offset..]).is_err_and(|error| error.error_len().is_none());
    let (reason, message) = if is_cut && is_end_of_file {
        (Reason::Truncated, "the file ends inside a character: it was cut off".to_owned())
    } else if valid.is_ascii() {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&bytes[offset.saturating_sub(GUESS_WINDOW)..bytes.len().min(offset + GUESS_WINDOW)], false);
        let guess = detector.guess(None, Utf8Detection::Deny).name().to_lowercase();
        let advice = format!("if the file is {guess}, set encoding = \"{guess}\" (--encoding {guess})");
        (Reason::Encoding, format!("the byte 0x{:02X} is not UTF-8; {advice}", bytes[offset]))
    } else {
        (
            Reason::Encoding,
            format!("the byte 0x{:02X} is not UTF-8, though text before it is: encodings are mixed", bytes[offset]),
        )
    };
    (valid, Fault { reason, offset, message })
}
