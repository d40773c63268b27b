//! Rows as CSV. Cells are copied straight from the text that was parsed.

use std::any::Any;
use std::io::{self, Write};
use std::ops::Range;

use serde::Deserialize;

use super::csv_cell::{BOM, CellFormat, Csv};
use super::{Batch, Cell, FileEncoder, Heading, RecordNumber, RecordsBefore, Row, Run, Table, UnfitCell};
use crate::parse::Kind;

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
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = [Self::Spreadsheet, Self::Database].into_iter().find(|audience| audience.as_str() == name);
        known.ok_or_else(|| format!("expected spreadsheet or database, not {name:?}"))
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

    #[inline(always)]
    fn write_cell(&mut self, cell: &Cell) {
        let bytes = &mut self.csv.bytes;
        match cell.gap {
            Some((place, number)) => {
                bytes.extend(self.quotes_gaps.then_some(b'"'));
                self.gaps.push((bytes.len() + place, number));
                bytes.extend_from_slice(&cell.text);
                bytes.extend(self.quotes_gaps.then_some(b'"'));
            }
            None => self.format.write_text(cell.kind, &cell.text, &mut self.csv),
        }
        self.csv.bytes.push(self.format.delimiter);
    }
}

impl Batch for CsvBatch {
    fn clear(&mut self) {
        // With hundreds of tables, each must not keep the memory of its largest chunk.
        let (length, gaps) = (self.csv.bytes.len(), self.gaps.len());
        self.before_record = (0, 0, 0);
        self.take_back_record();
        self.csv.bytes.shrink_to(4 * length);
        self.gaps.shrink_to(4 * gaps);
    }

    fn push(&mut self, row: &Row<'_>, is_first_of_record: bool) -> Result<usize, UnfitCell> {
        let (start, gaps) = (self.csv.bytes.len(), self.gaps.len());
        if is_first_of_record {
            self.before_record = (start, gaps, self.csv.marked);
        }
        if self.last_runs.len() < row.runs.len() {
            self.last_runs.resize(row.runs.len(), (0..0, 0));
        }
        for (index, run) in row.runs.iter().enumerate() {
            let before = (self.csv.bytes.len(), self.csv.marked);
            let is_repeated = match run {
                Run::Values { level, .. } => *level < row.changed_level,
                Run::Constant(_) => start > 0,
                Run::Computed(_) => false,
            };
            match run {
                _ if is_repeated => {
                    let (text, marked) = self.last_runs[index].clone();
                    self.csv.bytes.extend_from_within(text);
                    self.csv.bytes.push(self.format.delimiter);
                    self.csv.marked += marked;
                    continue;
                }
                Run::Values { slots, .. } => {
                    self.format.write_cells(row.record, &row.slots[slots.clone()], &mut self.csv)
                }
                Run::Computed(cell) => self.write_cell(&row.computed[*cell]),
                Run::Constant(cell) => self.write_cell(&row.constants[*cell]),
            }
            self.last_runs[index] = (before.0..self.csv.bytes.len() - 1, self.csv.marked - before.1);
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

struct CsvFile;

impl FileEncoder for CsvFile {
    fn append(&mut self, batch: &mut dyn Batch, before: RecordsBefore, out: &mut dyn Write) -> io::Result<()> {
        let CsvBatch { csv, gaps, .. } = (batch as &dyn Any).downcast_ref().expect("the table has one format");
        if gaps.is_empty() {
            return out.write_all(&csv.bytes);
        }
        let mut text = Vec::with_capacity(csv.bytes.len() + 8 * gaps.len());
        let (mut copied, mut buffer) = (0, itoa::Buffer::new());
        // A record's rows all have its number, which is formatted once.
        for same_record in gaps.chunk_by(|one, next| one.1 == next.1) {
            let digits = buffer.format(same_record[0].1.resolve(before)).as_bytes();
            for &(place, _) in same_record {
                text.extend_from_slice(&csv.bytes[copied..place]);
                text.extend_from_slice(digits);
                copied = place;
            }
        }
        text.extend_from_slice(&csv.bytes[copied..]);
        out.write_all(&text)
    }
}
