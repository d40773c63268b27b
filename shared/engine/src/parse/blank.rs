//! What may stand between tokens: white space and, as repairs, comments and no-break spaces.

use super::parser::{Parsed, Parser};
use super::scan::{find, window};
use crate::stats::Repair;

const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

/// The bytes with which a blank can start.
static MAY_BE_BLANK: [bool; 256] = byte_set(b" \t\r\n/#\xc2\xe2");

pub(crate) const fn byte_set(mut members: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    while let [member, rest @ ..] = members {
        set[*member as usize] = true;
        members = rest;
    }
    set
}

impl Parser<'_> {
    /// The first position from `pos` that is not blank.
    #[inline(always)]
    pub(crate) fn skip_blanks(&mut self, pos: usize) -> Parsed<usize> {
        let [first, second] = window(self.bytes, pos);
        if !MAY_BE_BLANK[first as usize] {
            return Ok(pos);
        }
        if first == b' ' && !MAY_BE_BLANK[second as usize] {
            self.tidy_from = pos + 1;
            return Ok(pos + 1);
        }
        self.skip_many_blanks(pos)
    }

    #[inline(never)]
    fn skip_many_blanks(&mut self, mut pos: usize) -> Parsed<usize> {
        self.tidy_from = pos + 1;
        loop {
            pos = self.skip_white_space(pos);
            if !MAY_BE_BLANK[self.bytes[pos] as usize] {
                return Ok(pos);
            }
            match self.skip_repaired_blank(pos)? {
                Some(after) => pos = after,
                None => return Ok(pos),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn skip_white_space(&self, pos: usize) -> usize {
        let line_break = if self.within_line { b' ' } else { b'\n' };
        find(self.bytes, pos, |block| !block.matches([b' ', b'\t', b'\r', line_break]) & 0xffff)
    }

    /// The end of the comment or no-break space at `pos`, if one is there.
    #[cold]
    pub(crate) fn skip_repaired_blank(&mut self, pos: usize) -> Parsed<Option<usize>> {
        let character = self.char_at(pos);
        let (repair, after) = match (character, self.bytes[pos + 1]) {
            ('#', _) | ('/', b'/') => (Repair::Comment, self.line_comment(pos)?),
            ('/', b'*') => (Repair::Comment, self.block_comment(pos)?),
            ('/', _) if self.is_end(pos + 1) => return Err(self.ran_out(pos, "after a slash")),
            _ if NO_BREAK_SPACES.contains(&character) => (Repair::NoBreakSpace, pos + character.len_utf8()),
            _ => return Ok(None),
        };
        self.repair(repair, pos);
        Ok(Some(after))
    }

    fn line_comment(&mut self, start: usize) -> Parsed<usize> {
        let end = match memchr::memchr2(b'\n', b'\r', &self.bytes[start..self.end]) {
            Some(length) => start + length,
            None if self.is_partial => return Err(self.ran_out(start, "inside this comment")),
            None => self.end,
        };
        let comment = &self.bytes[start..end];
        let is_part_of_value = match self.bytes[..start].last() {
            Some(quote @ (b'"' | b'\'')) => comment[0] == b'#' || comment.contains(quote),
            previous => comment[0] == b'#' && previous.is_some_and(u8::is_ascii_alphanumeric),
        };
        if is_part_of_value || ends_a_string(comment) {
            return Err(self.refuse(start, "this could be a comment, or data after a missing or unescaped quote"));
        }
        Ok(end)
    }

    fn block_comment(&mut self, start: usize) -> Parsed<usize> {
        let body = start + 2;
        // Many lines that each leave a comment open must not each search the rest of the text.
        if !self.searched_comment.contains(&body) {
            let length = memchr::memmem::find(&self.bytes[body..self.end], b"*/");
            self.searched_comment = body..length.map_or(self.end, |length| body + length) + 1;
        }
        let close = self.searched_comment.end - 1;
        if close == self.end || self.within_line && memchr::memchr(b'\n', &self.bytes[body..close]).is_some() {
            return Err(self.ran_out(start, "inside this comment"));
        }
        Ok(close + 2)
    }
}

/// Whether a comment has a quote that it did not open, placed as a string's last would be: `#random",` or `//cdn/x"`.
fn ends_a_string(comment: &[u8]) -> bool {
    let mut open = None;
    for (at, &quote) in comment.iter().enumerate().skip(1).filter(|(_, byte)| matches!(byte, b'"' | b'\'')) {
        let (before, after) = (comment[at - 1], comment[at + 1..].trim_ascii_start().first());
        let could_close = after.is_none_or(|next| b",:]})".contains(next));
        match open {
            Some(opener) => open = (opener != quote).then_some(opener),
            None if could_close && before != b' ' => return true,
            None => open = (!before.is_ascii_alphanumeric()).then_some(quote),
        }
    }
    false
}
