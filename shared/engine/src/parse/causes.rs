//! Recognises what stands where a document should start, so that a refusal can name its cause.

use super::parser::{Failed, Parsed, Parser};

const LOG_PREFIX: &str = "there is text before the JSON on this line, such as a log's prefix. It may be data, so it is \
    not dropped; remove it, or have the logger write it into the JSON";

/// Whether an object with a quoted key starts somewhere in `text`.
fn holds_object(text: &str) -> bool {
    text.split('{').skip(1).any(|inside| inside.trim_start().starts_with(['"', '\'']))
}

impl Parser<'_> {
    /// Refuses the text at `pos`, where `wanted` should start.
    #[cold]
    pub(crate) fn no_document(&mut self, pos: usize, wanted: &str) -> Failed {
        match self.cause_of(pos) {
            Ok(Some(cause)) => self.refuse(pos, cause),
            Ok(None) => self.expected(pos, wanted),
            Err(failed) => failed,
        }
    }

    /// What the text at `pos` is, if it is something that is often saved in place of JSON.
    pub(super) fn cause_of(&mut self, pos: usize) -> Parsed<Option<&'static str>> {
        let line = self.rest_of_line(pos)?;
        // A line of syslog starts with a number in angle brackets.
        let is_markup = line.strip_prefix('<').is_some_and(|tag| !tag.starts_with(|c: char| c.is_ascii_digit()));
        Ok(match line.as_bytes() {
            _ if is_markup => {
                Some("this is HTML or XML, not JSON: probably an error page was saved instead of the data")
            }
            [b'`', ..] => Some("this Markdown fence is not one around the whole file; keep only the JSON"),
            [b'"', ..] if self.is_json_in_string(pos)? => Some(
                "this document was encoded twice, so it is one string with JSON inside. To read it, set records = \"$\", \
                 and \"$\" = { from = \"json\" } in the dataset's fields",
            ),
            [b'\0' | b'"' | b'\'' | b',' | b':' | b']' | b'}', ..] => None,
            _ => holds_object(line).then_some(LOG_PREFIX),
        })
    }

    /// Whether the string at `pos` starts as an object or array does.
    pub(crate) fn is_json_in_string(&mut self, pos: usize) -> Parsed<bool> {
        Ok(self.rest_of_line(pos)?[1..].starts_with(['{', '[']))
    }

    /// Whether the document that opens with the bracket at `pos` starts with a scalar, if its first line shows that.
    /// Refuses brackets that are the prefix of a log's line, as in `[INFO] {"id": 1}`.
    pub(crate) fn is_array_of_scalars(&mut self, pos: usize) -> Parsed<Option<bool>> {
        let inside = self.rest_of_line(pos)?[1..].trim_start();
        let is_prefix = |(inside, after): (&str, &str)| {
            let has_comment = |text: &str| ["//", "/*", "#"].iter().any(|mark| text.contains(mark));
            let before_object = after.split('{').next().unwrap_or_default();
            holds_object(after)
                && !inside.contains(['[', '{', '"', '\''])
                && !has_comment(inside)
                && !has_comment(before_object)
        };
        match inside.as_bytes() {
            [] | [b']' | b')' | b'/' | b'#', ..] => Ok(None),
            [b'{' | b'[' | b'(', ..] => Ok(Some(false)),
            _ if inside.split_once(']').is_some_and(is_prefix) => Err(self.refuse(pos, LOG_PREFIX)),
            _ => Ok(Some(true)),
        }
    }

    #[cold]
    pub(crate) fn after_wrapper(&mut self, pos: usize) -> Failed {
        let cause = "more follows here, but a JavaScript assignment or call, a Markdown fence or a Ctrl-Z is read only \
            where it ends the file";
        self.refuse(pos, cause)
    }
}
