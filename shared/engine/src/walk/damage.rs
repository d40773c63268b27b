//! Tells a damaged line of JSON Lines from a damaged document that spans lines.
//!
//! A line that is whole in itself may be a value nested in such a document, and must not pass for a record. Where the
//! lines show that, the file is not read line by line, and so is refused as a whole.

use super::walker::Stop;

/// What the damaged lines so far mean for the lines after them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct DamagedLines {
    /// The indent of a damaged line that left brackets open, until a line comes that is not indented under it.
    open_indent: Option<usize>,
    /// Brackets that damaged lines have left open since the last record.
    depth: usize,
    /// Whether one of those lines began with a key, as the inner lines of a document do.
    spans_lines: bool,
    /// Whether any record was taken while brackets were open.
    may_enclose_records: bool,
    /// Documents since the last damaged line, up to two.
    whole_documents: u8,
    /// The indent of the last line, if it began a whole document.
    whole_indent: Option<usize>,
}

impl DamagedLines {
    /// Notes a line with this indent. Returns whether a document that starts there can be a record.
    #[inline]
    pub fn allows_record(&mut self, indent: usize) -> bool {
        self.open_indent.take_if(|open| indent <= *open);
        self.open_indent.is_none() && !self.spans_lines
    }

    /// Notes a whole document. `text` is its last line.
    #[inline]
    pub fn add_whole(&mut self, indent: usize, text: &str) -> Result<(), Stop> {
        let is_element = self.depth > 0 && text.trim_end().ends_with(',');
        if is_element || !self.allows_record(indent) {
            return Err(Stop::NotLines);
        }
        self.may_enclose_records |= std::mem::take(&mut self.depth) > 0;
        (self.whole_documents, self.whole_indent) = (2.min(self.whole_documents + 1), Some(indent));
        Ok(())
    }

    /// Notes a line that cannot be read. `is_cut` says that it ends inside a document.
    pub fn add_damaged(&mut self, indent: usize, text: &str, is_cut: bool) -> Result<(), Stop> {
        let (text, opened) = (text.trim(), opened_brackets(text));
        let (closes, starts_with_key) = (text.starts_with([']', '}', ')']), text.starts_with(['"', '\'']));
        let continues = closes || starts_with_key || text.starts_with(',') || opened < 0;
        // Two documents in a row would need a comma to be nested. Only a closing bracket then outweighs that.
        let follows_nested = self.may_enclose_records && (closes || continues && self.whole_documents == 1);
        if follows_nested || continues && self.whole_indent.is_some_and(|whole| whole > indent) {
            return Err(Stop::NotLines);
        }
        self.depth = self.depth.saturating_add_signed(opened);
        if opened > 0 || is_cut || starts_with_key && text.ends_with(':') {
            self.depth = self.depth.max(1);
            self.open_indent.get_or_insert(indent);
        }
        self.spans_lines = self.depth > 0 && (self.spans_lines || starts_with_key);
        (self.whole_documents, self.whole_indent) = (0, None);
        Ok(())
    }
}

/// How many more brackets `line` opens than it closes, outside what look like strings.
fn opened_brackets(line: &str) -> isize {
    let (mut opened, mut quote, mut bytes) = (0, None, line.bytes());
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', Some(_)) => _ = bytes.next(),
            (b'"' | b'\'', None) => quote = Some(byte),
            (_, Some(open)) => quote = Some(open).filter(|&open| open != byte),
            (b'{' | b'[' | b'(', None) => opened += 1,
            (b'}' | b']' | b')', None) => opened -= 1,
            _ => {}
        }
    }
    opened
}
