//! From the tape back to text: compact strict JSON, or a string's own characters.

use std::ops::Range;

use super::escape::decode_escape;
use super::scan::{Block, SHORT, WIDTH, append, window};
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
    pub(crate) fn write_text(self, out: &mut Vec<u8>) {
        copy_except(out, self.source(), self.span(), |block| block.matches([b'\\']), write_unescaped);
    }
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
        let (character, length) = if rest[0] == b'\\' { decode_escape(rest) } else { (rest[0] as char, 1) };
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
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    let end = start + character.encode_utf8(&mut out[start..]).len();
    out.truncate(end);
    length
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
    let mut pos = span.start;
    while pos < span.end {
        let block = Block::at(padded, pos);
        let available = WIDTH.min(span.end - pos);
        let ordinary = available.min(special(block).trailing_zeros() as usize);
        let end = out.len() + ordinary;
        out.extend_from_slice(&block.bytes());
        out.truncate(end);
        pos += ordinary;
        let mut is_special = ordinary < available;
        while is_special {
            pos += replace(out, &padded[pos..]);
            is_special = pos < span.end && padded[pos] == b'\\';
        }
    }
}
