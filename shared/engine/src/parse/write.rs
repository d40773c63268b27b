//! From the tape back to text: compact strict JSON, or a string's own characters.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::escape::decode_escape;
use super::scan::{Block, Finder, SHORT, append, window};
use super::tape::{ESCAPED, Key, Kind, LOOSE, TRUE, Value};

impl Value<'_> {
    /// Appends the value as JSON with no blanks. Whatever was valid keeps its spelling, escapes included.
    pub fn write_compact(self, out: &mut Vec<u8>) {
        self.write_inline::<1>(out);
    }

    /// As [`Self::write_compact`], with each double quote doubled, as a quoted CSV field has them.
    pub(crate) fn write_doubling_quotes(self, out: &mut Vec<u8>) {
        self.write_inline::<2>(out);
    }

    #[inline(always)]
    fn write_inline<const QUOTES: usize>(self, out: &mut Vec<u8>) {
        let (node, span) = (self.node(), self.span());
        match node.kind {
            Kind::String => write_string::<QUOTES>(out, self.source(), span, node.flags),
            Kind::Null => out.extend_from_slice(b"null"),
            Kind::Bool => out.extend_from_slice(if node.flags & TRUE != 0 { b"true" } else { b"false" }),
            Kind::Array | Kind::Object if QUOTES > 1 || node.flags & LOOSE != 0 => self.write_items::<QUOTES>(out),
            _ => append(out, self.source(), span.start, span.end),
        }
    }

    fn write_items<const QUOTES: usize>(self, out: &mut Vec<u8>) {
        let is_object = self.kind() == Kind::Object;
        let mut before = if is_object { b'{' } else { b'[' };
        if self.is_empty() {
            out.push(before);
        }
        for child in self.children() {
            out.push(before);
            before = b',';
            if is_object {
                child.node().key.write::<QUOTES>(self.source(), out);
            }
            child.write_inline::<QUOTES>(out);
        }
        out.push(if is_object { b'}' } else { b']' });
    }

    /// Appends a string's characters, unescaped.
    #[inline(always)]
    pub(crate) fn write_text(self, out: &mut Vec<u8>) {
        match self.node().flags & ESCAPED {
            0 => append(out, self.source(), self.span().start, self.span().end),
            _ => write_escaped_text(out, self.source(), self.span()),
        }
    }

    /// As [`Self::write_text`], with each double quote doubled.
    pub(crate) fn write_text_doubling_quotes(self, out: &mut Vec<u8>) {
        let special = |block: Block| block.matches([b'\\', b'"']);
        copy_except(out, self.source(), self.span(), special, |out, rest| {
            let (character, length) = decode_special(rest);
            let (bytes, width) = select_unpredictable(character == '"', ([b'"'; 4], 2), utf8(character));
            push_bytes(out, bytes, width);
            length
        });
    }
}

/// The character that an escape or an ASCII byte stands for, and its length.
#[inline(always)]
fn decode_special(text: &[u8]) -> (char, usize) {
    if text[0] == b'\\' { decode_escape(text) } else { (text[0] as char, 1) }
}

#[inline(never)]
fn write_escaped_text(out: &mut Vec<u8>, padded: &[u8], span: Range<usize>) {
    copy_except(out, padded, span, |block| block.matches([b'\\']), write_unescaped);
}

impl Key {
    #[inline(always)]
    pub(crate) fn write<const QUOTES: usize>(self, padded: &[u8], out: &mut Vec<u8>) {
        write_string::<QUOTES>(out, padded, self.span(), self.flags());
        out.push(b':');
    }
}

#[inline(always)]
fn write_string<const QUOTES: usize>(out: &mut Vec<u8>, padded: &[u8], span: Range<usize>, flags: u8) {
    let needs_rewriting = flags & if QUOTES > 1 { LOOSE | ESCAPED } else { LOOSE } != 0;
    if !needs_rewriting && span.len() <= SHORT {
        // One check for room instead of three.
        let (start, end) = (out.len(), out.len() + QUOTES + span.len());
        out.extend_from_slice(&[b'"'; SHORT + 4]);
        let room = &mut out[start..start + SHORT + 4];
        room[QUOTES..][..SHORT].copy_from_slice(&window::<SHORT>(padded, span.start));
        room[QUOTES + span.len()..][..QUOTES].fill(b'"');
        return out.truncate(end + QUOTES);
    }
    out.extend_from_slice(&[b'"'; QUOTES]);
    if needs_rewriting {
        rewrite_string::<QUOTES>(out, padded, span);
    } else {
        out.extend_from_slice(&padded[span]);
    }
    out.extend_from_slice(&[b'"'; QUOTES]);
}

#[inline(never)]
fn rewrite_string<const QUOTES: usize>(out: &mut Vec<u8>, padded: &[u8], span: Range<usize>) {
    let special = |block: Block| block.matches_or_control([b'\\', b'"']);
    copy_except(out, padded, span, special, |out, rest| {
        let (character, length) = decode_special(rest);
        match character {
            _ if length > 1 && !matches!(rest[1], b'"' | b'\'' | b'x' | b'U') => out.extend_from_slice(&rest[..length]),
            '"' => out.extend_from_slice(&b"\\\"\""[..1 + QUOTES]),
            '\\' => out.extend_from_slice(br"\\"),
            '\n' => out.extend_from_slice(b"\\n"),
            '\r' => out.extend_from_slice(b"\\r"),
            '\t' => out.extend_from_slice(b"\\t"),
            '\0'..' ' => out.extend_from_slice(format!("\\u{:04x}", character as u32).as_bytes()),
            _ => return write_unescaped(out, rest),
        }
        length
    });
}

#[inline(always)]
fn write_unescaped(out: &mut Vec<u8>, escape: &[u8]) -> usize {
    let (character, length) = decode_escape(escape);
    let (bytes, width) = utf8(character);
    push_bytes(out, bytes, width);
    length
}

#[inline(always)]
fn push_bytes(out: &mut Vec<u8>, bytes: [u8; 4], width: usize) {
    let end = out.len() + width;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

/// As [`char::encode_utf8`], which branches on the width. Escapes mix the widths unpredictably.
#[inline(always)]
fn utf8(character: char) -> ([u8; 4], usize) {
    let code = u32::from(character);
    if code > 0xffff {
        let mut bytes = [0; 4];
        character.encode_utf8(&mut bytes);
        return (bytes, 4);
    }
    let two = 0x80c0 | code >> 6 | (code & 0x3f) << 8;
    let three = 0x80_80e0 | code >> 12 | (code >> 6 & 0x3f) << 8 | (code & 0x3f) << 16;
    let bytes = select_unpredictable(code < 0x80, code, select_unpredictable(code < 0x800, two, three));
    (bytes.to_le_bytes(), 1 + usize::from(code >= 0x80) + usize::from(code >= 0x800))
}

/// Copies `span`, but lets `replace` write for each byte that `special` marks, and say how many bytes it took.
#[inline(always)]
fn copy_except(
    out: &mut Vec<u8>,
    padded: &[u8],
    span: Range<usize>,
    special: impl Fn(Block) -> u32,
    replace: impl Fn(&mut Vec<u8>, &[u8]) -> usize,
) {
    let (mut copied, mut special) = (span.start, Finder::new(padded, span.start, special));
    loop {
        let next = special.find(copied, span.end);
        if next >= span.end {
            return append(out, padded, copied, span.end);
        }
        append(out, padded, copied, next);
        copied = next + replace(out, &padded[next..]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_is_encoded_as_the_standard_library_does() {
        for character in '\0'..=char::MAX {
            let (bytes, width) = utf8(character);
            assert_eq!(&bytes[..width], character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}
