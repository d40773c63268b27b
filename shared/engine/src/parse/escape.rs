//! Backslash escapes: which ones have a single reading, and what they mean.

use std::hint::select_unpredictable;

use super::parser::{Failed, Parsed, Parser};
use super::scan::window;
use crate::report::Reason;
use crate::stats::Repair;

const HIGH_SURROGATES: std::ops::Range<u32> = 0xd800..0xdc00;
const LOW_SURROGATES: std::ops::Range<u32> = 0xdc00..0xe000;

/// A table's entry for a byte that it does not list. All its bits are set, so a code that includes it is negative.
const INVALID: i8 = -1;

/// For each character after a backslash, what the two stand for in JSON.
static SIMPLE: [i8; 256] = table(br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t");
static HEX_VALUES: [i8; 256] =
    table(b"0123456789abcdefABCDEF", &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 10, 11, 12, 13, 14, 15]);

const fn table<const N: usize>(bytes: &[u8; N], meanings: &[u8; N]) -> [i8; 256] {
    let (mut table, mut at) = ([INVALID; 256], 0);
    while at < N {
        table[bytes[at] as usize] = meanings[at] as i8;
        at += 1;
    }
    table
}

/// The value of hex digits, or a negative number if one of the bytes is no hex digit.
#[inline(always)]
fn hex_or_invalid(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |code, &digit| code << 4 | i64::from(HEX_VALUES[digit as usize]))
}

#[inline(always)]
fn hex(digits: &[u8]) -> Option<u32> {
    hex_or_invalid(digits).try_into().ok()
}

/// The character and the length of a JSON escape that is no half of a surrogate pair. It does not branch on the kind
/// of escape, which a processor cannot predict.
#[inline(always)]
fn usual_escape([_, letter, digits @ ..]: [u8; 6]) -> Option<(char, usize)> {
    let is_unit = letter == b'u';
    let code = select_unpredictable(is_unit, hex_or_invalid(&digits), SIMPLE[letter as usize].into());
    Some((char::from_u32(code as u32)?, select_unpredictable(is_unit, 6, 2)))
}

impl Parser<'_> {
    /// Checks the escape at `pos`, in the string that starts at `open`. Returns its end, and whether JSON has it.
    #[inline(always)]
    pub(super) fn escape(&mut self, pos: usize, open: usize) -> Parsed<(usize, bool)> {
        match usual_escape(window(self.bytes, pos)) {
            Some((_, length)) => Ok((pos + length, true)),
            None if self.bytes[pos + 1] == b'u' => Ok((self.surrogate_pair(pos, open)?, true)),
            None => Ok((self.python_escape(pos, open)?, false)),
        }
    }

    #[inline(always)]
    fn code<const DIGITS: usize>(&mut self, pos: usize, open: usize) -> Parsed<u32> {
        hex(&window::<DIGITS>(self.bytes, pos + 2)).ok_or_else(|| self.bad_code(pos, DIGITS, open))
    }

    #[cold]
    fn bad_code(&mut self, pos: usize, digits: usize, open: usize) -> Failed {
        let good = self.bytes[pos + 2..].iter().take_while(|digit| digit.is_ascii_hexdigit()).count();
        if self.is_end(pos + 2 + good) {
            return self.unclosed_string(open);
        }
        let letter = self.bytes[pos + 1] as char;
        self.refuse(
            pos,
            format!("the escape \\{letter} needs {digits} hex digits; a backslash in text is written \\\\"),
        )
    }

    #[inline(always)]
    fn surrogate_pair(&mut self, pos: usize, open: usize) -> Parsed<usize> {
        let unit = self.code::<4>(pos, open)?;
        if HIGH_SURROGATES.contains(&unit) {
            let next = pos + 6;
            if self.is_end(next) || self.bytes[next] == b'\\' && self.is_end(next + 1) {
                return Err(self.unclosed_string(open));
            }
            if self.bytes[next..].starts_with(b"\\u") && LOW_SURROGATES.contains(&self.code::<4>(next, open)?) {
                return Ok(next + 6);
            }
        }
        let message = format!("\\u{unit:04x} is half of a surrogate pair: a character was cut in two");
        Err(self.fail(Reason::Encoding, pos, message))
    }

    #[inline(never)]
    fn python_escape(&mut self, pos: usize, open: usize) -> Parsed<usize> {
        let after = match self.bytes[pos + 1] {
            b'\'' => pos + 2,
            b'x' => {
                self.code::<2>(pos, open)?;
                if self.spells_utf8(pos) {
                    return Err(self.refuse(
                        pos,
                        "these \\x escapes could be the bytes of one UTF-8 character, or several characters",
                    ));
                }
                pos + 4
            }
            b'U' => match char::from_u32(self.code::<8>(pos, open)?) {
                Some(_) => pos + 10,
                None => return Err(self.fail(Reason::Encoding, pos, "this \\U escape is not a Unicode character")),
            },
            _ if let Some(cause) = self.stray_bytes(pos) => return Err(self.refuse(pos, cause)),
            _ if self.is_end(pos + 1) => return Err(self.unclosed_string(open)),
            _ => {
                let escaped = self.char_at(pos + 1).escape_debug();
                return Err(
                    self.refuse(pos, format!("\\{escaped} is not an escape; a backslash in text is written \\\\"))
                );
            }
        };
        if matches!(self.bytes[open + 1..], [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\', b'a'..=b'z' | b'U', ..]) {
            return Err(self.refuse(pos, "this looks like a Windows path, whose backslashes must be written \\\\"));
        }
        self.repair(Repair::Escape, pos);
        Ok(after)
    }

    /// Whether the `\x` escapes from `pos` on begin with the bytes of a UTF-8 character beyond ASCII.
    fn spells_utf8(&self, pos: usize) -> bool {
        let escapes = self.bytes[pos..].chunks_exact(4).take(4);
        let bytes: Vec<u8> = escapes.map_while(|escape| Some(hex(escape.strip_prefix(b"\\x")?)? as u8)).collect();
        bytes.utf8_chunks().next().is_some_and(|chunk| chunk.valid().starts_with(|c: char| !c.is_ascii()))
    }
}

/// The character for the checked escape with which `escape` starts, and the escape's length.
#[inline(always)]
pub(super) fn decode_escape(escape: &[u8]) -> (char, usize) {
    // A text that is not padded may end in a short escape.
    let start = escape.first_chunk().copied().unwrap_or_else(|| [escape[0], escape[1], 0, 0, 0, 0]);
    if let Some(usual) = usual_escape(start) {
        return usual;
    }
    let code = |range| hex(&escape[range]).expect("the parser checked the digits");
    let (code, length) = match escape[1] {
        b'u' => (0x10000 + ((code(2..6) & 0x3ff) << 10 | code(8..12) & 0x3ff), 12),
        b'x' => (code(2..4), 4),
        b'U' => (code(2..10), 10),
        quote => (quote.into(), 2),
    };
    (char::from_u32(code).expect("the parser checked the code"), length)
}

/// The text of a string's span.
#[inline(never)]
pub(super) fn unescape(mut span: &str) -> String {
    let mut text = String::with_capacity(span.len());
    while let Some(at) = memchr::memchr(b'\\', span.as_bytes()) {
        let (character, length) = decode_escape(&span.as_bytes()[at..]);
        text.push_str(&span[..at]);
        text.push(character);
        span = &span[at + length..];
    }
    text + span
}
