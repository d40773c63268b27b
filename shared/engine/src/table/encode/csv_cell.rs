//! One value as one CSV field.

use std::ops::Range;

use super::{Audience, Dialect};
use crate::parse::scan::{self, Block, SHORT, WIDTH};
use crate::parse::{Kind, Value};
use crate::table::tree::{SLOT_GROUP, present_places};

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// CSV text being written.
#[derive(Default)]
pub struct Csv {
    pub bytes: Vec<u8>,
    /// Cells that were marked as text.
    pub marked: u64,
    /// A cell's text on its way to being quoted.
    scratch: Vec<u8>,
}

pub struct CellFormat {
    pub delimiter: u8,
    null: Box<[u8]>,
    marks_formulas: bool,
    /// For each kind of value, a bit for each length (modulo 64) at which it may need quotes or rewriting: it could
    /// be empty, or equal the text for null.
    careful_lengths: [u64; 6],
    /// The first bytes with which a string may be a formula, or start with a BOM.
    careful_starts: [bool; 256],
}

impl CellFormat {
    pub fn new(dialect: &Dialect, audience: Audience) -> Self {
        let (null, marks_formulas) = (dialect.null.as_bytes(), audience == Audience::Spreadsheet);
        let (like_null, empty) = (1 << (null.len() % 64), 1);
        let mut careful_lengths = [like_null | empty; 6];
        careful_lengths[Kind::Null as usize] = (!null.is_empty()).into();
        careful_lengths[Kind::Array as usize] = u64::MAX;
        careful_lengths[Kind::Object as usize] = u64::MAX;
        let careful_starts =
            std::array::from_fn(|first| first as u8 == BOM[0] || marks_formulas && starts_formula(first as u8));
        Self { delimiter: dialect.delimiter, null: null.into(), marks_formulas, careful_lengths, careful_starts }
    }

    /// Appends the values at these places on the tape of `record`, each with a delimiter after it.
    #[inline(always)]
    pub fn write_cells(&self, record: Value<'_>, indexes: &[u32], csv: &mut Csv) {
        if indexes.len() >= 2 * record.value_count().max(SLOT_GROUP) && self.null.is_empty() {
            return self.write_sparse_cells(record, indexes, csv);
        }
        // Read once here, as the compiler cannot tell that writing leaves them unchanged.
        let (source, delimiter) = (record.source(), self.delimiter);
        for &index in indexes {
            self.write_cell(record.on_same_tape_or_null(index), source, delimiter, csv);
        }
    }

    /// For a row that is mostly empty: the delimiters between two values are written all at once.
    #[inline(never)]
    fn write_sparse_cells(&self, record: Value<'_>, indexes: &[u32], csv: &mut Csv) {
        let write_empty_cells = |count: usize, csv: &mut Csv| {
            let end = csv.bytes.len() + count;
            csv.bytes.extend_from_slice(&[self.delimiter; SLOT_GROUP]);
            csv.bytes.truncate(end);
        };
        for group in indexes.chunks(SLOT_GROUP) {
            let mut written = 0;
            for at in present_places(group) {
                write_empty_cells(at - written, csv);
                self.write_cell(record.on_same_tape(group[at]), record.source(), self.delimiter, csv);
                written = at + 1;
            }
            write_empty_cells(group.len() - written, csv);
        }
    }

    /// Most cells are short and need no quotes. They take no branch of their own, be they text, numbers or null.
    #[inline(always)]
    fn write_cell(&self, value: Value<'_>, source: &[u8], delimiter: u8, csv: &mut Csv) {
        let (kind, span) = (value.kind(), value.span());
        let length = std::hint::select_unpredictable(kind == Kind::Null, 0, span.end - span.start);
        let text = scan::window::<SHORT>(source, span.start);
        let first = source[span.start];
        let delimiters = |at| Block::at(&text, at).matches([delimiter]) << at;
        let is_whole = length <= (delimiters(0) | delimiters(WIDTH)).trailing_zeros() as usize;
        if is_whole & value.is_plain() & !self.needs_care(kind, length, first) {
            let end = csv.bytes.len() + length;
            csv.bytes.extend_from_slice(&text);
            csv.bytes.truncate(end);
        } else {
            self.write_other(value, csv);
        }
        csv.bytes.push(delimiter);
    }

    #[inline(always)]
    fn needs_care(&self, kind: Kind, length: usize, first: u8) -> bool {
        (self.careful_lengths[kind as usize] >> (length % 64) & 1 != 0)
            | (self.careful_starts[first as usize] & (kind == Kind::String))
    }

    #[inline(never)]
    fn write_other(&self, value: Value<'_>, csv: &mut Csv) {
        let (source, span) = (value.source(), value.span());
        match value.kind() {
            Kind::Null => csv.bytes.extend_from_slice(&self.null),
            Kind::String if value.is_plain() && !self.needs_care(Kind::String, span.len(), source[span.start]) => {
                // It has no quote or line break, so only the delimiter can call for quoting.
                let text = &source[span];
                let needs_quotes = memchr::memchr(self.delimiter, text).is_some();
                csv.bytes.extend(needs_quotes.then_some(b'"'));
                csv.bytes.extend_from_slice(text);
                csv.bytes.extend(needs_quotes.then_some(b'"'));
            }
            Kind::String => {
                csv.scratch.clear();
                value.write_text_doubling_quotes(&mut csv.scratch);
                self.mark_formula(csv);
                self.write_scratch(Quotes::Doubled, csv);
            }
            _ if starts_with_text(value) => {
                csv.bytes.push(b'"');
                value.write_doubling_quotes(&mut csv.bytes);
                csv.bytes.push(b'"');
            }
            _ if value.is_plain() => self.write_field(source, span, Quotes::NotYetDoubled, &mut csv.bytes),
            _ => {
                csv.scratch.clear();
                value.write_compact(&mut csv.scratch);
                self.write_scratch(Quotes::NotYetDoubled, csv);
            }
        }
    }

    /// A value that lies on no tape. `text` is a string's characters, or else the value's JSON.
    #[inline]
    pub fn write_text(&self, kind: Kind, text: &[u8], csv: &mut Csv) {
        match kind {
            Kind::Null if self.null.is_empty() => {}
            Kind::Null => csv.bytes.extend_from_slice(&self.null),
            Kind::Number if self.null.is_empty() => csv.bytes.extend_from_slice(text),
            _ => {
                csv.scratch.clear();
                csv.scratch.extend_from_slice(text);
                if kind == Kind::String {
                    self.mark_formula(csv);
                }
                self.write_scratch(Quotes::NotYetDoubled, csv);
            }
        }
    }

    #[inline(always)]
    fn mark_formula(&self, csv: &mut Csv) {
        let is_figure = |byte: &u8| matches!(byte, b'0'..=b'9' | b' ' | b'+' | b'-' | b'.' | b',' | b'(' | b')');
        if self.marks_formulas
            && csv.scratch.first().is_some_and(|&first| starts_formula(first))
            && !csv.scratch.iter().all(is_figure)
        {
            csv.scratch.insert(0, b'\'');
            csv.marked += 1;
        }
    }

    #[inline(always)]
    fn write_scratch(&self, quotes: Quotes, csv: &mut Csv) {
        let length = csv.scratch.len();
        csv.scratch.extend_from_slice(&[0; scan::PADDING]);
        self.write_field(&csv.scratch, 0..length, quotes, &mut csv.bytes);
    }

    /// Quotes what RFC 4180 asks for, and what a reader would take for null, a BOM or the end of PostgreSQL's data.
    fn write_field(&self, padded: &[u8], Range { start, end }: Range<usize>, quotes: Quotes, out: &mut Vec<u8>) {
        let (text, field) = (&padded[start..end], out.len());
        let mut pos = start;
        // Copied until something calls for quotes.
        while pos < end {
            let block = Block::at(padded, pos);
            if (block.matches([self.delimiter, b'"', b'\n', b'\r']) | 1 << WIDTH).trailing_zeros()
                < WIDTH.min(end - pos) as u32
            {
                break;
            }
            out.extend_from_slice(&block.bytes());
            pos += WIDTH;
        }
        let is_misread = matches!(text, [] | b"\\.") || text.starts_with(BOM) || *text == *self.null;
        if pos >= end && !is_misread {
            return out.truncate(field + text.len());
        }
        out.truncate(field);
        out.push(b'"');
        match quotes {
            Quotes::Doubled => out.extend_from_slice(text),
            Quotes::NotYetDoubled => copy_doubling_quotes(padded, start..end, out),
        }
        out.push(b'"');
    }
}

/// How a text that is about to become a field has its double quotes.
#[derive(Clone, Copy)]
enum Quotes {
    NotYetDoubled,
    Doubled,
}

fn copy_doubling_quotes(padded: &[u8], span: Range<usize>, out: &mut Vec<u8>) {
    for pos in span.clone().step_by(WIDTH) {
        let (block, length) = (Block::at(padded, pos), WIDTH.min(span.end - pos));
        let quotes = block.matches([b'"']) & !(u32::MAX << length);
        let filled = out.len() + length + quotes.count_ones() as usize;
        if quotes == 0 {
            out.extend_from_slice(&block.bytes());
        } else {
            double_quotes(block.bytes(), out);
        }
        out.truncate(filled);
    }
}

/// Whether a container's JSON certainly has quotes.
fn starts_with_text(value: Value<'_>) -> bool {
    let first = value.children().next();
    first.is_some_and(|first| value.kind() == Kind::Object || first.kind() == Kind::String || starts_with_text(first))
}

/// Appends `bytes` with each quote doubled. It has no branch, as a processor cannot predict the quotes of JSON.
#[inline(always)]
fn double_quotes(bytes: [u8; WIDTH], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[b'"'; 2 * WIDTH]);
    let room = &mut out[start..start + 2 * WIDTH];
    let mut at = 0;
    for byte in bytes {
        room[at % (2 * WIDTH)] = byte;
        at += 1 + usize::from(byte == b'"');
    }
}

#[inline(always)]
fn starts_formula(first: u8) -> bool {
    matches!(first, b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r')
}
