//! Numbers, and the words and calls that Python prints for values.

use super::parser::{Failed, Parsed, Parser};
use super::scan::skip_digits;
use super::tape::{Key, Kind, LOOSE, TRUE, WHOLE};
use crate::report::abridged;
use crate::stats::Repair;

impl<'a> Parser<'a> {
    /// Where the digits of the number at `start` end, its flags, and where its token ends: an `L` may lie between.
    #[inline(always)]
    pub(super) fn number(&mut self, start: usize) -> Parsed<(usize, u8, usize)> {
        let digits = start + usize::from(self.bytes[start] == b'-');
        let whole_end = skip_digits(self.bytes, digits);
        if whole_end == digits || self.bytes[digits] == b'0' && whole_end > digits + 1 {
            return Err(self.bad_whole_part(start, digits));
        }
        let mut end = whole_end;
        if self.bytes[end] == b'.' {
            end = self.digits(end + 1)?;
        }
        match self.bytes[end] {
            b'e' | b'E' => end = self.digits(end + 1 + usize::from(matches!(self.bytes[end + 1], b'+' | b'-')))?,
            b'L' if end == whole_end => {
                self.repair(Repair::LongSuffix, end);
                return Ok((end, WHOLE, end + 1));
            }
            _ => {}
        }
        Ok((end, if end == whole_end { WHOLE } else { 0 }, end))
    }

    #[inline(always)]
    fn digits(&mut self, start: usize) -> Parsed<usize> {
        let end = skip_digits(self.bytes, start);
        if end > start { Ok(end) } else { Err(self.expected(start, "a digit")) }
    }

    #[cold]
    fn bad_whole_part(&mut self, start: usize, digits: usize) -> Failed {
        if self.bytes[digits] == b'0' {
            return self.refuse(start, "a number has a leading zero, so it could be a code or octal; put it in quotes");
        }
        match self.word(digits) {
            Ok("Infinity" | "inf") => self.infinity(start),
            Ok(_) => self.expected(digits, "a digit"),
            Err(failed) => failed,
        }
    }

    fn infinity(&mut self, start: usize) -> Failed {
        self.refuse(start, "JSON has no Infinity, and null or a large number would change its meaning")
    }

    /// The identifier at `start`, which may be empty.
    pub(super) fn word(&mut self, start: usize) -> Parsed<&'a str> {
        let rest = &self.text[start..];
        let word = &rest[..rest.find(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$')).unwrap_or(rest.len())];
        if !word.is_empty() && self.is_end(start + word.len()) {
            return Err(self.ran_out(start + word.len(), "in the middle of a document"));
        }
        Ok(word)
    }

    /// A value that JSON would not start this way.
    #[inline(never)]
    pub(super) fn unusual_value(&mut self, pos: usize, key: Key, depth: usize) -> Parsed<usize> {
        // A guessed key may have had fewer blanks after it.
        let after_blanks = self.skip_blanks(pos)?;
        if after_blanks > pos {
            return self.value(after_blanks, key, depth);
        }
        if self.bytes[pos] == b'(' {
            self.repair(Repair::Tuple, pos);
            return self.array(pos, b')', key, depth + 1);
        }
        if let Some(string) = self.unusual_string(pos)? {
            return Ok(self.push_string(key, string));
        }
        let word = self.word(pos)?;
        let after = pos + word.len();
        let (repair, kind, flags) = match word {
            "True" => (Repair::PythonConstant, Kind::Bool, TRUE | LOOSE),
            "False" => (Repair::PythonConstant, Kind::Bool, LOOSE),
            "None" => (Repair::PythonConstant, Kind::Null, 0),
            "NaN" | "nan" => (Repair::Nan, Kind::Null, 0),
            "Decimal" if self.bytes[after] == b'(' => return self.decimal(pos, after + 1, key),
            "Infinity" | "inf" => return Err(self.infinity(pos)),
            "" => return Err(self.expected(pos, "a value")),
            _ => return Err(self.unknown_word(pos, word)),
        };
        self.repair(repair, pos);
        self.push(key, kind, flags, pos, after);
        Ok(after)
    }

    fn unknown_word(&mut self, pos: usize, word: &str) -> Failed {
        let cause = match self.bytes[pos + word.len()] {
            b'(' | b'.' => "starts a call or a name in code, whose value cannot be known; export it as text",
            b'\'' | b'"' if word == "b" => "marks Python bytes, whose encoding cannot be known; export them as text",
            _ => "is not a value; text needs quotes",
        };
        self.refuse(pos, format!("the word {:?} {cause}", abridged(word, 40)))
    }

    /// `Decimal('1.50')`, from the quote at `pos`.
    fn decimal(&mut self, call: usize, pos: usize, key: Key) -> Parsed<usize> {
        let quote = self.bytes[pos];
        if !matches!(quote, b'\'' | b'"') {
            return Err(self.expected(pos, "a quoted number in Decimal()"));
        }
        let (kind, repair, (end, flags, _)) = if self.word(pos + 1)? == "NaN" {
            (Kind::Null, Repair::Nan, (pos + 4, 0, 0))
        } else {
            (Kind::Number, Repair::Decimal, self.number(pos + 1)?)
        };
        for (at, wanted) in [(end, quote), (end + 1, b')')] {
            if self.bytes[at] != wanted {
                return Err(self.expected(at, "the end of Decimal()"));
            }
        }
        self.repair(repair, call);
        self.push(key, kind, flags, pos + 1, end);
        Ok(end + 2)
    }
}
