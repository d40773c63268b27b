//! Writes the rows of one table, for the records of one file.

use std::io::{self, Write};
use std::ops::Range;

use super::cell::{BOM, CellFormat, Csv};
use super::fields::Fields;
use super::projection::{ABSENT, Projection, Run};
use super::{Audience, Captures, ColumnSource, RECORD_COLUMN, Table};
use crate::limits::Limits;
use crate::parse::{Kind, Value};
use crate::report::Reason;

/// Why a record has no rows.
pub enum RowFault {
    /// Something about this record alone, at this offset in its text.
    Record(Reason, usize, String),
    /// The table has outgrown a limit.
    Table(String),
}

/// The rows of one chunk.
#[derive(Default)]
pub struct Rows {
    csv: Csv,
    pub count: u64,
    /// Where a record's number belongs, and the number within the chunk: the file's is not known yet.
    numbers: Vec<(usize, u64)>,
    /// For each named column, whether any record had it.
    pub filled: Vec<bool>,
    /// The automatic columns, once a record has needed more than the writer has. The rows are then of no use.
    pub wider: Option<Fields>,
    slots: Vec<u32>,
    /// The columns that are not yet `filled`.
    awaited: Vec<usize>,
    /// For each run of columns, its last text and how many of its cells were marked.
    runs: Vec<(Range<usize>, u64)>,
}

/// A state of [`Rows`] to go back to.
#[derive(Clone, Copy)]
pub struct Checkpoint {
    bytes: usize,
    marked: u64,
    count: u64,
    numbers: usize,
}

impl Rows {
    pub fn bytes(&self) -> usize {
        self.csv.bytes.len()
    }

    pub fn marked(&self) -> u64 {
        self.csv.marked
    }

    #[inline]
    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint { bytes: self.bytes(), marked: self.csv.marked, count: self.count, numbers: self.numbers.len() }
    }

    pub fn restore(&mut self, checkpoint: Checkpoint) {
        self.csv.bytes.truncate(checkpoint.bytes);
        self.numbers.truncate(checkpoint.numbers);
        (self.csv.marked, self.count) = (checkpoint.marked, checkpoint.count);
    }

    pub fn write_to(&self, out: &mut impl Write, records_before: u64) -> io::Result<()> {
        if self.numbers.is_empty() {
            return out.write_all(&self.csv.bytes);
        }
        let mut text = Vec::with_capacity(self.bytes() + 8 * self.numbers.len());
        let mut copied = 0;
        for &(place, number) in &self.numbers {
            text.extend_from_slice(&self.csv.bytes[copied..place]);
            text.extend_from_slice(itoa::Buffer::new().format(records_before + number).as_bytes());
            copied = place;
        }
        text.extend_from_slice(&self.csv.bytes[copied..]);
        out.write_all(&text)
    }
}

pub struct TableWriter<'t> {
    pub table: &'t Table,
    /// The columns of a table that names none.
    pub fields: Fields,
    format: CellFormat,
    numbers_records: bool,
    limits: Limits,
    /// For each named column that is text, its finished cell.
    texts: Vec<Csv>,
}

impl<'t> TableWriter<'t> {
    pub fn new(table: &'t Table, captures: &Captures, limits: Limits) -> Self {
        let format = CellFormat::of(table);
        let texts = table.columns.iter().flatten().map(|column| {
            let mut cell = Csv::default();
            if let ColumnSource::Text(template) = &column.source {
                format.write_text(&template.fill(captures), &mut cell);
            }
            cell
        });
        Self {
            table,
            fields: Fields::default(),
            texts: texts.collect(),
            format,
            numbers_records: table.numbers_records,
            limits,
        }
    }

    pub fn is_automatic(&self) -> bool {
        self.table.projection.is_none()
    }

    /// Writes what precedes the rows. Returns how many names were marked as text.
    pub fn write_header(&self, out: &mut (impl Write + ?Sized)) -> io::Result<u64> {
        let mut csv = Csv::default();
        if self.table.dialect.bom {
            csv.bytes.extend_from_slice(BOM);
        }
        if self.table.dialect.header {
            let record_column = self.numbers_records.then_some(RECORD_COLUMN);
            let names = match &self.table.columns {
                Some(columns) => columns.iter().map(|column| column.name.clone()).collect(),
                None => self.fields.names(record_column),
            };
            for name in names.iter().map(String::as_str).chain(record_column) {
                self.format.write_text(name, &mut csv);
                csv.bytes.push(self.format.delimiter);
            }
            csv.bytes.pop();
            self.end_line(&mut csv.bytes);
        }
        out.write_all(&csv.bytes).map(|()| csv.marked)
    }

    /// Readies `rows` for a new chunk, keeping its memory.
    pub fn reset(&self, rows: &mut Rows) {
        rows.restore(Checkpoint { bytes: 0, marked: 0, count: 0, numbers: 0 });
        rows.wider = None;
        rows.filled.clear();
        rows.filled.resize(self.texts.len(), false);
        rows.awaited.clear();
        rows.awaited.extend(0..self.texts.len());
        let projection = self.table.projection.as_ref();
        // Records with no field at all still get rows, of one null cell.
        rows.slots.resize(projection.map_or(self.fields.len().max(1), Projection::slot_count), ABSENT);
        rows.runs.resize(projection.map_or(0, |projection| projection.runs.len()), (0..0, 0));
    }

    /// Appends the rows of the chunk's `number`th record. After a fault, the caller restores a checkpoint.
    #[inline]
    pub fn write(&self, record: Value<'_>, number: u64, rows: &mut Rows) -> Result<(), RowFault> {
        match &self.table.projection {
            Some(projection) => {
                let start = rows.checkpoint();
                CrossApply { writer: self, projection, record, number, rows, start, changed_level: 0 }
                    .level(0, Some(record))
            }
            None => {
                if self.survey(record, rows)? {
                    self.write_automatic_row(record, number, rows);
                }
                Ok(())
            }
        }
    }

    /// Finds the automatic columns of `record`. Returns whether the writer's own suffice for the chunk so far.
    pub fn survey(&self, record: Value<'_>, rows: &mut Rows) -> Result<bool, RowFault> {
        rows.slots.fill(ABSENT);
        if !rows.wider.as_ref().unwrap_or(&self.fields).collect(record, &mut rows.slots) {
            let wider = rows.wider.get_or_insert_with(|| self.fields.clone());
            wider.learn(record, &self.limits).map_err(RowFault::Table)?;
            rows.slots.resize(wider.len(), ABSENT);
        }
        Ok(rows.wider.is_none())
    }

    #[inline(never)]
    fn write_automatic_row(&self, record: Value<'_>, number: u64, rows: &mut Rows) {
        let start = rows.bytes();
        self.format.write_cells(record, &rows.slots, &mut rows.csv);
        self.end_row(start, number, rows);
    }

    /// Every cell is followed by a delimiter, and this takes the last one back.
    #[inline(always)]
    fn end_row(&self, start: usize, number: u64, rows: &mut Rows) {
        let bytes = &mut rows.csv.bytes;
        if self.numbers_records {
            rows.numbers.push((bytes.len(), number));
        } else {
            bytes.pop();
        }
        // Spreadsheets and data frames skip a blank line. To a database it is a null, and `""` is not.
        if bytes.len() == start && self.table.audience == Audience::Spreadsheet {
            bytes.extend_from_slice(b"\"\"");
        }
        self.end_line(bytes);
        rows.count += 1;
    }

    #[inline(always)]
    fn end_line(&self, bytes: &mut Vec<u8>) {
        if self.table.dialect.crlf {
            bytes.push(b'\r');
        }
        bytes.push(b'\n');
    }
}

/// The rows of one record in a table with named columns.
struct CrossApply<'a, 'r> {
    writer: &'a TableWriter<'a>,
    projection: &'a Projection,
    record: Value<'r>,
    number: u64,
    rows: &'a mut Rows,
    start: Checkpoint,
    /// The outermost level whose values differ from the last row's.
    changed_level: usize,
}

impl<'r> CrossApply<'_, 'r> {
    fn level(&mut self, depth: usize, value: Option<Value<'r>>) -> Result<(), RowFault> {
        let level = &self.projection.levels[depth];
        self.rows.slots[level.slots.clone()].fill(ABSENT);
        if let Some(value) = value {
            level.tree.collect(value, &mut self.rows.slots);
        }
        self.changed_level = self.changed_level.min(depth);
        let Some((slot, path)) = &level.array else {
            return self.row();
        };
        let array =
            Some(self.rows.slots[*slot]).filter(|&index| index != ABSENT).map(|index| self.record.on_same_tape(index));
        match array.map(|array| (array, array.kind())) {
            Some((array, Kind::Array)) if !array.is_empty() => {
                array.children().try_for_each(|element| self.level(depth + 1, Some(element)))
            }
            Some((_, Kind::Array | Kind::Null)) | None if self.writer.table.drop_empty => Ok(()),
            Some((_, Kind::Array | Kind::Null)) | None => self.level(depth + 1, None),
            Some((other, kind)) => {
                let (table, found) = (&self.writer.table.name, kind.with_article());
                let message =
                    format!("the table {table:?} takes its rows from {path}[*], but that is {found}, not an array");
                Err(RowFault::Record(Reason::Schema, other.offset(), message))
            }
        }
    }

    #[inline(always)]
    fn row(&mut self) -> Result<(), RowFault> {
        let Self { writer, projection, record, .. } = *self;
        let Rows { csv, slots, runs, filled, awaited, .. } = &mut *self.rows;
        let row_start = csv.bytes.len();
        for (run, (text, marked)) in projection.runs.iter().zip(runs) {
            match run {
                Run::Values { level, .. } if *level < self.changed_level => {
                    csv.bytes.extend_from_within(text.clone());
                    csv.bytes.push(writer.format.delimiter);
                    csv.marked += *marked;
                }
                Run::Values { slots: wanted, .. } => {
                    let before = (csv.bytes.len(), csv.marked);
                    writer.format.write_cells(record, &slots[wanted.clone()], csv);
                    (*text, *marked) = (before.0..csv.bytes.len() - 1, csv.marked - before.1);
                }
                Run::Text(column) => {
                    csv.bytes.extend_from_slice(&writer.texts[*column].bytes);
                    csv.bytes.push(writer.format.delimiter);
                    csv.marked += writer.texts[*column].marked;
                }
            }
        }
        if !awaited.is_empty() {
            awaited.retain(|&column| {
                filled[column] = projection.column_slots[column].is_none_or(|slot| slots[slot] != ABSENT);
                !filled[column]
            });
        }
        self.changed_level = usize::MAX;
        writer.end_row(row_start, self.number, self.rows);
        let (rows, bytes) = (self.rows.count - self.start.count, self.rows.bytes() - self.start.bytes);
        if rows > writer.limits.rows_per_record as u64 || bytes > writer.limits.row_bytes_per_record() {
            return Err(self.too_many_rows());
        }
        Ok(())
    }

    #[cold]
    fn too_many_rows(&self) -> RowFault {
        let (limits, table) = (&self.writer.limits, &self.writer.table.name);
        let message = format!(
            "this record makes more than {} rows (limits.rows_per_record) or {} bytes of them in the table {table:?}",
            limits.rows_per_record,
            limits.row_bytes_per_record()
        );
        RowFault::Record(Reason::Limit, self.record.offset(), message)
    }
}
