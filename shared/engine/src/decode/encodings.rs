//! The `encoding` setting: one encoding, or several of which the first that fits a file is taken.

use std::io::{self, Read};
use std::str::FromStr;

use encoding_rs::Encoding;

use super::{DecodeError, Decoder};
use crate::error::SetupError;
use crate::limits::Limits;
use crate::report::Reason;

/// The encodings of files that have no byte order mark, in order of preference. It parses from WHATWG labels with
/// commas between them, such as `utf-8,windows-1252`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Encodings(Vec<&'static Encoding>);

/// The encoding that one file is read in, unless it has a byte order mark.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum FileEncoding {
    /// None is set, so it is UTF-8.
    #[default]
    Undeclared,
    /// The only one that is set. If it has one byte a character, it would read UTF-8 too, wrongly and with no error.
    Sole(&'static Encoding),
    /// One from a list, whose order has settled any doubt.
    Listed(&'static Encoding),
}

impl Encodings {
    /// Reads the file once for each encoding but the last, as far as it is valid in that encoding.
    pub(crate) fn choose<'a>(
        &self,
        open: impl Fn() -> io::Result<Box<dyn Read + Send + 'a>>,
        limits: &Limits,
    ) -> io::Result<FileEncoding> {
        let (&last, earlier) = self.0.split_last().expect("parsing gives at least one");
        for &encoding in earlier {
            if Decoder::open(open()?, FileEncoding::Listed(encoding), limits)?.reads_to_end()? {
                return Ok(FileEncoding::Listed(encoding));
            }
        }
        Ok(if earlier.is_empty() { FileEncoding::Sole(last) } else { FileEncoding::Listed(last) })
    }
}

impl Decoder<'_> {
    fn reads_to_end(mut self) -> io::Result<bool> {
        let (mut block, mut check) = (vec![0; 64 << 10], Utf8Check::default());
        while check.is_valid {
            match self.read(&mut block) {
                Ok(0) => break,
                Ok(length) => check.feed(&block[..length]),
                Err(DecodeError::Source(error)) => return Err(error),
                // A file that is cut off or too large is so in any encoding, and must not pass for another one.
                Err(DecodeError::File(reason, _)) => return Ok(reason != Reason::Encoding),
            }
        }
        Ok(check.is_valid)
    }
}

/// Finds out whether bytes that come in blocks are UTF-8. A last character may be incomplete.
pub(super) struct Utf8Check {
    pub is_valid: bool,
    pub first_non_ascii: Option<char>,
    /// The start of a character that the next block completes, and then that block.
    unchecked: Vec<u8>,
}

impl Default for Utf8Check {
    fn default() -> Self {
        Self { is_valid: true, first_non_ascii: None, unchecked: Vec::new() }
    }
}

impl Utf8Check {
    pub fn feed(&mut self, block: &[u8]) {
        if !self.is_valid || self.unchecked.is_empty() && block.is_ascii() {
            return;
        }
        self.unchecked.extend_from_slice(block);
        let error = simdutf8::compat::from_utf8(&self.unchecked).err();
        self.is_valid = error.is_none_or(|error| error.error_len().is_none());
        let valid = self.unchecked.drain(..error.map_or(self.unchecked.len(), |error| error.valid_up_to()));
        let find = || str::from_utf8(valid.as_slice()).ok()?.chars().find(|character| !character.is_ascii());
        self.first_non_ascii = self.first_non_ascii.or_else(find);
    }
}

impl FromStr for Encodings {
    type Err = SetupError;

    fn from_str(labels: &str) -> Result<Self, SetupError> {
        labels
            .split(',')
            .map(|label| by_label(label.trim()))
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(SetupError::Setting)
    }
}

fn by_label(label: &str) -> Result<&'static Encoding, String> {
    // The web reads these as windows-1252, which would be a guess for any byte that is not ASCII.
    if ["ascii", "us-ascii", "ansi_x3.4-1968"].iter().any(|ascii| label.eq_ignore_ascii_case(ascii)) {
        return Ok(encoding_rs::UTF_8);
    }
    // Python writes latin-1, utf_8 and utf-16-le, where the web's labels are latin1, utf-8 and utf-16le.
    let label_with = |dash| label.replace(['-', '_'], dash).replace("-sig", "").replace("16-", "16");
    [label.replace("cp932", "shift_jis"), label_with("-"), label_with("")]
        .iter()
        .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
        .ok_or_else(|| {
            format!("{label:?} is not a known encoding; some that are: utf-8, utf-16le, windows-1252, shift_jis")
        })
}
