//! The text around a place in a file, to show a person what a report points at.

use std::io;

use super::{Reading, Source, open_text};
use crate::decode::DecodeError;

/// Characters shown on each side: a line can be a whole file.
const CONTEXT: u64 = 100;

/// A part of one line of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    /// For display only: bytes that are not text show as U+FFFD.
    pub text: String,
    /// The byte offset of the place in `text`.
    pub caret: usize,
}

/// `None` if the file has no such line.
pub fn excerpt(
    reading: &Reading,
    source: &(impl Source + ?Sized),
    line: u64,
    column: u64,
) -> io::Result<Option<Excerpt>> {
    let mut decoder = open_text(reading, source)?;
    let mut block = vec![0; 64 << 10];
    let (mut at_line, mut at_column) = (1, 0);
    let (mut before, mut after) = (Vec::new(), Vec::new());
    'file: loop {
        let length = match decoder.read(&mut block) {
            Ok(0) | Err(DecodeError::File(..)) => break,
            Ok(length) => length,
            Err(DecodeError::Source(error)) => return Err(error),
        };
        let mut rest = &block[..length];
        while at_line < line && !rest.is_empty() {
            let line_break = memchr::memchr(b'\n', rest);
            at_line += u64::from(line_break.is_some());
            rest = line_break.map_or(&[], |at| &rest[at + 1..]);
        }
        for &byte in rest {
            let is_continuation = byte & 0xc0 == 0x80;
            at_column += u64::from(!is_continuation);
            if byte == b'\n' || at_column > column + CONTEXT || after.len() as u64 > 4 * CONTEXT {
                break 'file;
            } else if at_column >= column {
                after.push(byte);
            } else if at_column + CONTEXT >= column {
                before.push(byte);
            }
        }
    }
    let mut text = String::from_utf8_lossy(&before).into_owned();
    let caret = text.len();
    text.push_str(String::from_utf8_lossy(&after).trim_end_matches('\r'));
    Ok((at_line == line).then_some(Excerpt { text, caret }))
}
