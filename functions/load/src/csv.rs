//! Reads the CSV that the engine writes. General readers drop blank lines and forget which fields were quoted, and
//! both carry meaning here: a bare null text is null, and the same text in quotes is text.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use crate::fault::Fault;

/// Without a limit, a quote that never closes would pull the rest of the file into memory.
const MAX_ROW_BYTES: usize = 256 << 20;

pub struct Reader {
    input: BufReader<Box<dyn Read + Send>>,
    delimiter: u8,
    null: String,
    bytes: Vec<u8>,
    unescaped: String,
    fields: Vec<Field>,
    lines_read: u64,
}

enum Field {
    Bare(Range<usize>),
    Quoted(Range<usize>),
    Unescaped(Range<usize>),
}

pub struct Row<'a> {
    text: &'a str,
    unescaped: &'a str,
    fields: &'a [Field],
    null: &'a str,
    /// Where the row starts in the file.
    pub line: u64,
}

impl<'a> Row<'a> {
    pub fn width(&self) -> usize {
        self.fields.len()
    }

    pub fn is_blank(&self) -> bool {
        self.text.is_empty()
    }

    pub fn text(&self, index: usize) -> &'a str {
        match &self.fields[index] {
            Field::Bare(span) | Field::Quoted(span) => &self.text[span.clone()],
            Field::Unescaped(span) => &self.unescaped[span.clone()],
        }
    }

    pub fn cell(&self, index: usize) -> Option<&'a str> {
        let text = self.text(index);
        // Comparing two empty texts is very slow with AVX-512, since one's address points at no memory.
        let is_like_null = if self.null.is_empty() { text.is_empty() } else { text == self.null };
        (!is_like_null || !matches!(self.fields[index], Field::Bare(_))).then_some(text)
    }
}

impl Reader {
    pub fn new(input: Box<dyn Read + Send>, size: u64, delimiter: u8, null: &str) -> Self {
        Self {
            input: BufReader::with_capacity(size.clamp(4, 128 << 10) as usize, input),
            delimiter,
            null: null.to_owned(),
            bytes: Vec::new(),
            unescaped: String::new(),
            fields: Vec::new(),
            lines_read: 0,
        }
    }

    pub fn skip_bom(&mut self) -> Result<(), Fault> {
        if self.input.fill_buf().map_err(Fault::storage)?.starts_with(b"\xEF\xBB\xBF") {
            self.input.consume(3);
        }
        Ok(())
    }

    pub fn next_row(&mut self) -> Result<Option<Row<'_>>, Fault> {
        let line = self.lines_read + 1;
        let damaged = |why: &str| Fault::refused(format!("line {line} of the CSV {why}"));
        self.bytes.clear();
        let mut quotes = 0;
        loop {
            let start = self.bytes.len();
            let mut input = self.input.by_ref().take((MAX_ROW_BYTES + 1 - start) as u64);
            let read = input.read_until(b'\n', &mut self.bytes).map_err(Fault::storage)?;
            match read {
                0 if start == 0 => return Ok(None),
                0 => return Err(damaged("opens a quote that never closes")),
                _ if self.bytes.len() > MAX_ROW_BYTES => return Err(damaged("starts a row of more than 256 MiB")),
                _ => self.lines_read += 1,
            }
            quotes += memchr::memchr_iter(b'"', &self.bytes[start..]).count();
            if quotes % 2 == 0 {
                break;
            }
        }
        let text = simdutf8::basic::from_utf8(&self.bytes).map_err(|_| damaged("is not UTF-8"))?;
        let text = text.strip_suffix('\n').map_or(text, |text| text.strip_suffix('\r').unwrap_or(text));
        split(text, self.delimiter, &mut self.fields, &mut self.unescaped)
            .ok_or_else(|| damaged("has a quote in the middle of a field"))?;
        Ok(Some(Row { text, unescaped: &self.unescaped, fields: &self.fields, null: &self.null, line }))
    }
}

fn split(text: &str, delimiter: u8, fields: &mut Vec<Field>, unescaped: &mut String) -> Option<()> {
    fields.clear();
    unescaped.clear();
    let bytes = text.as_bytes();
    let mut start = 0;
    loop {
        let end = if bytes.get(start) == Some(&b'"') {
            let copied_from = unescaped.len();
            let mut piece = start + 1;
            let mut quote = piece + memchr::memchr(b'"', &bytes[piece..])?;
            while bytes.get(quote + 1) == Some(&b'"') {
                unescaped.push_str(&text[piece..=quote]);
                piece = quote + 2;
                quote = piece + memchr::memchr(b'"', &bytes[piece..])?;
            }
            if piece == start + 1 {
                fields.push(Field::Quoted(piece..quote));
            } else {
                unescaped.push_str(&text[piece..quote]);
                fields.push(Field::Unescaped(copied_from..unescaped.len()));
            }
            quote + 1
        } else if bytes.get(start) == Some(&delimiter) {
            fields.push(Field::Bare(start..start));
            start
        } else {
            let end = memchr::memchr2(delimiter, b'"', &bytes[start..]).map_or(bytes.len(), |found| start + found);
            fields.push(Field::Bare(start..end));
            end
        };
        match bytes.get(end) {
            None => return Some(()),
            Some(&next) if next == delimiter => start = end + 1,
            Some(_) => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(csv: &'static [u8], null: &str) -> Result<String, String> {
        let mut reader = Reader::new(Box::new(csv), 64, b',', null);
        let mut rows = Vec::new();
        while let Some(row) = reader.next_row().map_err(|fault| fault.explanation())? {
            rows.push(format!("{:?}", (0..row.width()).map(|index| row.cell(index)).collect::<Vec<_>>()));
        }
        Ok(rows.join(" "))
    }

    #[test]
    fn null_and_empty_text_stay_apart() {
        assert_eq!(read(b",\"\",NULL\n", "").unwrap(), r#"[None, Some(""), Some("NULL")]"#);
        assert_eq!(read(b",\"NULL\",NULL\n", "NULL").unwrap(), r#"[Some(""), Some("NULL"), None]"#);
        assert_eq!(read(b"a\n\n\r\nb", "").unwrap(), r#"[Some("a")] [None] [None] [Some("b")]"#);
    }

    #[test]
    fn quoted_fields_keep_their_quotes_and_line_breaks() {
        let rows = read(b"\"a\"\"\r\n,\"\"\",\"\"\"\",\"\r\"\r\n", "").unwrap();
        assert_eq!(rows, r#"[Some("a\"\r\n,\""), Some("\""), Some("\r")]"#);
    }

    #[test]
    fn damage_is_refused_with_its_line() {
        assert_eq!(read(b"a\n\"b\nc\n", "").unwrap_err(), "line 2 of the CSV opens a quote that never closes");
        assert_eq!(read(b"\"a\"b\n", "").unwrap_err(), "line 1 of the CSV has a quote in the middle of a field");
        assert_eq!(read(b"a\"\"b\n", "").unwrap_err(), "line 1 of the CSV has a quote in the middle of a field");
        assert_eq!(read(b"\"\n\"\n\xFF\n", "").unwrap_err(), "line 3 of the CSV is not UTF-8");
    }
}
