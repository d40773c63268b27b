//! What the parser says when it refuses.

use super::parser::{Failed, Parser};
use crate::report::{Fault, Reason};

impl Parser<'_> {
    #[cold]
    pub(crate) fn fail(&mut self, reason: Reason, offset: usize, message: impl Into<String>) -> Failed {
        self.fault = Some(Fault { reason, offset, message: message.into() });
        Failed
    }

    #[cold]
    pub(crate) fn refuse(&mut self, offset: usize, message: impl Into<String>) -> Failed {
        self.fail(Reason::Syntax, offset, message)
    }

    #[cold]
    pub(crate) fn ran_out(&mut self, offset: usize, situation: &str) -> Failed {
        let unit = if self.within_line { "line" } else { "file" };
        self.fail(Reason::Truncated, offset, format!("the {unit} ends {situation}: it was cut off"))
    }

    /// Something else stands where `wanted` belongs.
    #[cold]
    pub(crate) fn expected(&mut self, pos: usize, wanted: &str) -> Failed {
        if self.is_end(pos) {
            return self.ran_out(pos, &format!("where {wanted} should follow"));
        }
        if self.bytes[pos] == b'\\' && self.is_partial && pos + 1 == self.end {
            return self.ran_out(pos, "after a backslash");
        } else if let Some(cause) = self.stray_bytes(pos) {
            return self.refuse(pos, cause);
        }
        let found = self.char_at(pos);
        self.refuse(pos, format!("expected {wanted}, found {}", describe(found)))
    }

    /// Names the cause of bytes at `pos` that are wrong both in a string and outside one.
    pub(super) fn stray_bytes(&self, pos: usize) -> Option<&'static str> {
        match self.bytes[pos..] {
            [0, ..] => Some(
                "there are NUL bytes (zero bytes) here. A crash or a sparse copy leaves them in place of data, which \
                 may then be missing",
            ),
            [b'\\', b'\n' | b'\r', ..] => Some(
                "this line ends in a backslash, which could join it to the next line, stand for a line break, or be text",
            ),
            _ => None,
        }
    }

    /// No comma or `closer` follows a value that ended at `after_value`.
    #[cold]
    pub(crate) fn expected_separator(&mut self, after_value: usize, pos: usize, closer: u8) -> Failed {
        let failed = self.expected(pos, &format!("a comma or '{}'", closer as char));
        let follows_quote = self.text.get(..after_value).is_some_and(|text| text.ends_with(['"', '\'', '”', '’']));
        if let Some(fault) = self.fault.as_mut().filter(|fault| follows_quote && fault.reason == Reason::Syntax) {
            if pos == after_value {
                fault.message.push_str("; a quote before this place may be missing or unescaped");
            } else if matches!(self.bytes[pos], b'"' | b'\'') {
                fault.message.push_str("; a comma is missing, or one string was split in two, as Python's pprint does");
            }
        }
        failed
    }
}

pub(crate) fn describe(character: char) -> String {
    match character {
        '\'' => "a single quote".to_owned(),
        '"' => "a double quote".to_owned(),
        c if c.is_ascii_graphic() || c.is_alphanumeric() => format!("'{c}'"),
        c => format!("the character U+{:04X}", c as u32),
    }
}
