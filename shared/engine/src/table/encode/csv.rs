//! Rows as CSV. Cells are copied straight from the text that was parsed.

use std::any::Any;
use std::io::{self, Write};
use std::ops::Range;

use serde::Deserialize;

use super::csv_cell::{BOM, CellFormat, Csv};
use super::{
    Batch, Cell, FileEncoder, Heading, RecordNumber, RecordsBefore, Row, Run, Table, UnfitCell, clear_and_shrink,
};
use crate::error::SetupError;
use crate::parse::Kind;
use crate::parse::scan::SHORT;

/// How a CSV is punctuated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// An ASCII sign that no number holds.
    pub delimiter: u8,
    /// Whether lines end in CR LF.
    pub crlf: bool,
    /// Whether the file starts with a byte order mark.
    pub bom: bool,
    /// Whether the first line names the columns.
    pub header: bool,
    /// What null and absent are written as. Text that equals it is quoted.
    pub null: String,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { delimiter: b',', crlf: false, bom: false, header: true, null: String::new() }
    }
}

/// Who reads the CSV.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    /// Text that would run as a formula is marked as text.
    #[default]
    Spreadsheet,
    /// No value is changed.
    Database,
}

impl Audience {
    /// Its name in a configuration.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Spreadsheet => "spreadsheet",
            Self::Database => "database",
        }
    }
}

impl std::str::FromStr for Audience {
    type Err = SetupError;

    fn from_str(name: &str) -> Result<Self, SetupError> {
        let known = [Self::Spreadsheet, Self::Database].into_iter().find(|audience| audience.as_str() == name);
        known.ok_or_else(|| SetupError::Setting(format!("expected spreadsheet or database, not {name:?}")))
    }
}

pub struct CsvBatch {
    csv: Csv,
    /// Where in the text a record's number is still missing.
    gaps: Vec<(usize, RecordNumber)>,
    /// The lengths of the text and of `gaps`, and the count of marked cells, before the last record.
    before_record: (usize, usize, u64),
    /// For each run, where its text last went and how many of its cells were marked. Rows that repeat it copy that.
    last_runs: Vec<(Range<usize>, u64)>,
    format: CellFormat,
    crlf: bool,
    audience: Audience,
    /// Whether a record's number could equal the text for null.
    quotes_gaps: bool,
}

impl CsvBatch {
    pub fn new(table: &Table) -> Self {
        Self {
            csv: Csv::default(),
            gaps: Vec::new(),
            before_record: (0, 0, 0),
            last_runs: Vec::new(),
            format: CellFormat::new(&table.dialect, table.audience),
            crlf: table.dialect.crlf,
            audience: table.audience,
            quotes_gaps: table.dialect.null.parse::<u64>().is_ok(),
        }
    }
}

impl Batch for CsvBatch {
    fn clear(&mut self) {
        clear_and_shrink(&mut self.csv.bytes);
        clear_and_shrink(&mut self.gaps);
        (self.before_record, self.csv.marked) = ((0, 0, 0), 0);
    }

    fn push(&mut self, row: &Row<'_>, is_first_of_record: bool) -> Result<usize, UnfitCell> {
        let (start, gaps) = (self.csv.bytes.len(), self.gaps.len());
        if is_first_of_record {
            self.before_record = (start, gaps, self.csv.marked);
        }
        if self.last_runs.len() < row.runs.len() {
            self.last_runs.resize(row.runs.len(), (0..0, 0));
        }
        let Self { csv, format, last_runs, .. } = self;
        for (run, (last_text, last_marked)) in row.runs.iter().zip(last_runs) {
            let (run_start, marked) = (csv.bytes.len(), csv.marked);
            match run {
                Run::Values { level, slots } if *level >= row.changed_level => {
                    format.write_cells(row.record, &row.slots[slots.clone()], csv);
                }
                Run::Constant(cell) if start == 0 => write_cell(&row.constants[*cell], format, csv),
                Run::Values { .. } | Run::Constant(_) => {
                    csv.bytes.extend_from_within(last_text.clone());
                    csv.bytes.push(format.delimiter);
                    csv.marked += *last_marked;
                    continue;
                }
                Run::Computed(cell) => {
                    match &row.computed[*cell] {
                        Cell { text, gap: Some((place, number)), .. } => {
                            self.gaps.push((run_start + place + usize::from(self.quotes_gaps), *number));
                            write_with_gap(text, self.quotes_gaps, format.delimiter, &mut csv.bytes);
                        }
                        cell => write_cell(cell, format, csv),
                    }
                    continue;
                }
            }
            (*last_text, *last_marked) = (run_start..csv.bytes.len() - 1, csv.marked - marked);
        }
        let bytes = &mut self.csv.bytes;
        // Every cell is followed by a delimiter, which the last one does not need.
        bytes.pop();
        // Spreadsheets and data frames skip a blank line. To a database it is a null, and `""` is not.
        if bytes.len() == start && self.gaps.len() == gaps && self.audience == Audience::Spreadsheet {
            bytes.extend_from_slice(b"\"\"");
        }
        end_line(self.crlf, bytes);
        Ok(bytes.len())
    }

    fn take_back_record(&mut self) {
        let (length, gaps, marked) = self.before_record;
        self.csv.bytes.truncate(length);
        self.gaps.truncate(gaps);
        self.csv.marked = marked;
    }

    fn marked_cells(&self) -> u64 {
        self.csv.marked
    }
}

#[inline(always)]
fn write_cell(cell: &Cell, format: &CellFormat, csv: &mut Csv) {
    format.write_text(cell.kind, &cell.text, csv);
    csv.bytes.push(format.delimiter);
}

#[inline(always)]
fn write_with_gap(text: &[u8], is_quoted: bool, delimiter: u8, bytes: &mut Vec<u8>) {
    if is_quoted {
        bytes.extend([b"\"", text, b"\""].concat());
    } else {
        bytes.extend_from_slice(text);
    }
    bytes.push(delimiter);
}

#[inline(always)]
fn end_line(crlf: bool, bytes: &mut Vec<u8>) {
    if crlf {
        bytes.push(b'\r');
    }
    bytes.push(b'\n');
}

pub fn start(table: &Table, headings: &[Heading], out: &mut dyn Write) -> io::Result<(Box<dyn FileEncoder>, u64)> {
    let (format, mut csv) = (CellFormat::new(&table.dialect, table.audience), Csv::default());
    if table.dialect.bom && !headings.is_empty() {
        csv.bytes.extend_from_slice(BOM);
    }
    if table.dialect.header && !headings.is_empty() {
        for heading in headings {
            format.write_text(Kind::String, heading.name.as_bytes(), &mut csv);
            csv.bytes.push(format.delimiter);
        }
        csv.bytes.pop();
        end_line(table.dialect.crlf, &mut csv.bytes);
    }
    out.write_all(&csv.bytes)?;
    Ok((Box::new(CsvFile), csv.marked))
}

/// Appends the first `length` bytes of `from`. A copy of fixed size needs no call, so short ones are made that way.
#[inline(always)]
fn append(out: &mut Vec<u8>, from: &[u8], length: usize) {
    match from.first_chunk::<SHORT>().filter(|_| length <= SHORT) {
        Some(window) => {
            out.extend_from_slice(window);
            out.truncate(out.len() - SHORT + length);
        }
        None => out.extend_from_slice(&from[..length]),
    }
}

struct CsvFile;

impl FileEncoder for CsvFile {
    fn append(&mut self, batch: &mut dyn Batch, before: RecordsBefore, out: &mut dyn Write) -> io::Result<()> {
        let CsvBatch { csv, gaps, .. } = (batch as &dyn Any).downcast_ref().expect("the table has one format");
        if gaps.is_empty() {
            return out.write_all(&csv.bytes);
        }
        let mut text = Vec::with_capacity(csv.bytes.len() + 8 * gaps.len() + SHORT);
        let (mut copied, mut number, mut digits, mut length) = (0, None, [0; SHORT], 0);
        for &(place, wanted) in gaps {
            // A record's rows all have its number, which is formatted once.
            if number.replace(wanted) != Some(wanted) {
                let mut buffer = itoa::Buffer::new();
                let written = buffer.format(wanted.resolve(before)).as_bytes();
                length = written.len();
                digits[..length].copy_from_slice(written);
            }
            append(&mut text, &csv.bytes[copied..], place - copied);
            append(&mut text, &digits, length);
            copied = place;
        }
        text.extend_from_slice(&csv.bytes[copied..]);
        out.write_all(&text)
    }
}
