//! Where a string ends. This is the one place that decides whether a quote is a delimiter or text.

use super::blank::byte_set;
use super::fault::describe;
use super::parser::{Failed, Parsed, Parser};
use super::scan::{Finder, find, window};
use super::tape::{ESCAPED, Key, Kind, LOOSE};
use crate::stats::Repair;

/// After one of these, a quote certainly closed its string.
static ENDS_STRING: [bool; 256] = byte_set(b",:]})\r\n");

/// A string's text, and where its closing quote ends.
pub(super) struct Span {
    start: u32,
    end: u32,
    after: u32,
    flags: u8,
}

impl Span {
    #[inline(always)]
    pub fn into_parts(self) -> (usize, usize, u8, usize) {
        (self.start as usize, self.end as usize, self.flags, self.after as usize)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Quotes {
    Straight(u8),
    /// Python 2 printed it, and escaped every quote inside.
    Prefixed(u8),
    /// Curly ones of the same family as this straight quote.
    Typographic(u8),
}

impl Quotes {
    fn straight(self) -> u8 {
        let (Self::Straight(quote) | Self::Prefixed(quote) | Self::Typographic(quote)) = self;
        quote
    }

    fn closes(self, character: char) -> bool {
        match self {
            Self::Straight(quote) | Self::Prefixed(quote) => character == quote as char,
            Self::Typographic(b'"') => matches!(character, '”' | '“'),
            Self::Typographic(_) => matches!(character, '’' | '‘'),
        }
    }
}

impl Parser<'_> {
    /// The string that `QUOTE` opens at `open`.
    #[inline(always)]
    pub(super) fn string<const QUOTE: u8>(&mut self, open: usize) -> Parsed<Span> {
        match self.plain_string::<QUOTE>(open) {
            Ok(end) => Ok(Span { start: open as u32 + 1, end: end as u32, after: end as u32 + 1, flags: 0 }),
            Err(stop) => self.rest_of_string(Quotes::Straight(QUOTE), open, open + 1, stop),
        }
    }

    /// Puts that string on the tape, and returns where it ends.
    #[inline(always)]
    pub(super) fn string_value<const QUOTE: u8>(&mut self, open: usize, key: Key) -> Parsed<usize> {
        match self.plain_string::<QUOTE>(open) {
            Ok(end) => {
                self.push(key, Kind::String, 0, open + 1, end);
                Ok(end + 1)
            }
            Err(stop) => {
                std::hint::cold_path();
                let string = self.rest_of_string(Quotes::Straight(QUOTE), open, open + 1, stop)?;
                Ok(self.push_string(key, string))
            }
        }
    }

    #[inline(always)]
    pub(super) fn push_string(&mut self, key: Key, string: Span) -> usize {
        let (start, end, flags, after) = string.into_parts();
        self.push(key, Kind::String, flags, start, end);
        after
    }

    /// Where the closing quote is, or else the first thing that needs a closer look.
    #[inline(always)]
    fn plain_string<const QUOTE: u8>(&mut self, open: usize) -> Result<usize, usize> {
        if QUOTE == b'\'' {
            self.repair(Repair::SingleQuotes, open);
        }
        let stop = find(self.bytes, open + 1, |block| block.matches_or_control([QUOTE, b'"', b'\\']));
        let [found, next] = window(self.bytes, stop);
        if found == QUOTE && ENDS_STRING[next as usize] { Ok(stop) } else { Err(stop) }
    }

    /// The `u''` or typographic string at `open`, if one is there.
    pub(super) fn unusual_string(&mut self, open: usize) -> Parsed<Option<Span>> {
        let (repair, quotes, start) = match (self.char_at(open), self.bytes[open + 1]) {
            ('u', quote @ (b'\'' | b'"')) => (Repair::UnicodePrefix, Quotes::Prefixed(quote), open + 2),
            ('“' | '”' | '„', _) => (Repair::TypographicQuotes, Quotes::Typographic(b'"'), open + 3),
            ('‘' | '’', _) => (Repair::TypographicQuotes, Quotes::Typographic(b'\''), open + 3),
            _ => return Ok(None),
        };
        self.repair(repair, open);
        self.rest_of_string(quotes, open, start, start).map(Some)
    }

    #[inline(never)]
    fn rest_of_string(&mut self, quotes: Quotes, open: usize, start: usize, mut pos: usize) -> Parsed<Span> {
        // Every curly quote starts with this byte.
        let curly = if matches!(quotes, Quotes::Typographic(_)) { 0xe2 } else { b'"' };
        let mut flags = 0;
        let mut inner_quote = None;
        let mut has_line_break = false;
        let (bytes, wanted) = (self.bytes, [quotes.straight(), b'"', b'\\', curly]);
        let mut special = Finder::new(bytes, pos, |block| block.matches_or_control(wanted));
        loop {
            // The padding ends the search.
            pos = special.find(pos, usize::MAX);
            if bytes[pos] == b'\\' {
                let (after, is_json) = self.escape(pos, open)?;
                flags |= if is_json { ESCAPED } else { ESCAPED | LOOSE };
                pos = after;
                continue;
            }
            let character = self.char_at(pos);
            let after = pos + character.len_utf8();
            if quotes.closes(character) {
                let may_hold_quotes = !has_line_break && !matches!(quotes, Quotes::Prefixed(_));
                if ENDS_STRING[self.bytes[after] as usize]
                    || !(may_hold_quotes && self.quote_is_text(start, pos, after))
                {
                    return Ok(Span { start: start as u32, end: pos as u32, after: after as u32, flags });
                }
                self.repair(Repair::InnerQuote, pos);
                inner_quote.get_or_insert(pos);
            } else if character < ' ' {
                self.raw_control(character, pos, open, inner_quote)?;
                has_line_break |= character != '\t';
            } else if character == quotes.straight() as char && self.could_close(after) {
                return Err(
                    self.refuse(pos, "a string opens with a typographic quote, and this straight one could close it")
                );
            }
            flags |= LOOSE;
            pos = after;
        }
    }

    /// A quote inside a word, or between a word and a space and another, is an apostrophe or an inch mark.
    fn quote_is_text(&self, start: usize, quote: usize, after: usize) -> bool {
        let mut before = self.text[start..quote].chars().rev();
        let follows_word = match before.next() {
            // In `'red, u'green'` a quote was lost, and this one opens the next string.
            Some('u') => before.next().is_some_and(char::is_alphanumeric),
            previous => previous.is_some_and(char::is_alphanumeric),
        };
        follows_word && self.char_at(after + usize::from(self.bytes[after] == b' ')).is_alphabetic()
    }

    fn could_close(&self, after: usize) -> bool {
        ENDS_STRING[self.bytes[find(self.bytes, after, |block| !block.matches([b' ']) & 0xffff)] as usize]
    }

    fn raw_control(&mut self, control: char, pos: usize, open: usize, inner_quote: Option<usize>) -> Parsed<()> {
        if self.is_end(pos) {
            return Err(self.unclosed_string(open));
        }
        match (control, inner_quote) {
            ('\n' | '\r', Some(quote)) => {
                Err(self
                    .refuse(quote, "this quote could end the string or be part of it; a comma or an escape is missing"))
            }
            ('\n' | '\r' | '\t', _) => {
                self.repair(Repair::RawControl, pos);
                Ok(())
            }
            _ if let Some(cause) = self.stray_bytes(pos) => Err(self.refuse(pos, cause)),
            _ => Err(self.refuse(pos, format!("a string holds {} unescaped", describe(control)))),
        }
    }

    pub(super) fn unclosed_string(&mut self, open: usize) -> Failed {
        self.ran_out(open, "inside the string that starts here")
    }
}
