//! Rows to bytes. This is all that a format has to implement.
//!
//! Each worker thread pushes the [`Row`]s of its chunk into a [`Batch`], so converting and checking cells runs on all
//! cores. The batches then reach one [`FileEncoder`] in the file's order. To add a format, add a variant to
//! [`Format`], and implement the two traits in a module beside `csv`.

mod background;
mod csv;
mod csv_cell;
mod fitting;
mod gzip;
mod parquet;

use std::any::Any;
use std::io::{self, Write};
use std::ops::Range;

pub use self::parquet::ParquetType;
pub use csv::{Audience, Dialect};
pub use fitting::Fitting;

use super::Table;
use super::tree::{SLOT_GROUP, present_places};
use crate::parse::{Kind, Value};

/// How a table's rows are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// As the table's [`Dialect`] and [`Audience`] say.
    #[default]
    Csv,
    /// The same, compressed with gzip.
    CsvGzip,
    /// With typed columns, compressed with zstd. A value that its column's type would change rejects its record.
    Parquet,
}

/// A column, as a format sees it.
pub struct Heading {
    pub name: String,
    pub parquet_type: ParquetType,
}

impl Format {
    /// What the names of its files end in, dot included.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => ".csv",
            Self::CsvGzip => ".csv.gz",
            Self::Parquet => ".parquet",
        }
    }

    /// `headings` takes time for automatic columns, so it is called only if needed.
    pub(super) fn batch(self, table: &Table, headings: impl FnOnce() -> Vec<Heading>) -> Box<dyn Batch> {
        match (self, &table.fitting) {
            (_, Fitting::UnderWay(_)) => Box::new(fitting::FittingBatch::new(headings().len())),
            (Self::Csv | Self::CsvGzip, _) => Box::new(csv::CsvBatch::new(table)),
            (Self::Parquet, _) => Box::new(parquet::ParquetBatch::new(&headings())),
        }
    }

    /// Writes what precedes the rows. Returns the encoder for them, and how many names were marked as text.
    /// Automatic columns of no records have no `headings`. `tables` counts the outputs that have this format.
    pub(super) fn start(
        self,
        table: &Table,
        headings: &[Heading],
        tables: usize,
        out: &mut dyn Write,
    ) -> io::Result<(Box<dyn FileEncoder>, u64)> {
        match (self, &table.fitting) {
            (_, Fitting::UnderWay(fits)) => Ok((Box::new(fitting::FittingFile::new(fits, headings.len())), 0)),
            (Self::Csv, _) => csv::start(table, headings, out),
            (Self::CsvGzip, _) => {
                let mut header = Vec::new();
                let (csv, marked_names) = csv::start(table, headings, &mut header)?;
                Ok((Box::new(gzip::Gzipped::new(csv, header, tables, out)?), marked_names))
            }
            (Self::Parquet, _) => Ok((Box::new(parquet::ParquetFile::new(headings, tables)?), 0)),
        }
    }

    /// Whether [`Batch::push`] can refuse a value. Then even a table that is written later is encoded at once.
    pub(super) fn checks_values(self) -> bool {
        match self {
            Self::Csv | Self::CsvGzip => false,
            Self::Parquet => true,
        }
    }
}

/// The encoded rows of one table for one chunk. It is reused for later chunks of the same file.
pub trait Batch: Any + Send {
    fn clear(&mut self);

    /// Adds a row, and returns how many bytes the batch holds now.
    fn push(&mut self, row: &Row<'_>, is_first_of_record: bool) -> Result<usize, UnfitCell>;

    /// Removes the last record's rows, and any part of a row that `push` refused.
    fn take_back_record(&mut self);

    /// Is called on the worker's thread after the chunk's last row, for work such as compression.
    fn seal(&mut self) {}

    /// How many cells were marked so that a spreadsheet does not run them.
    fn marked_cells(&self) -> u64 {
        0
    }
}

/// Empties a part of a batch. With hundreds of tables or columns, each must not keep the memory of its largest chunk,
/// but giving back a small buffer would only mean asking for it again.
fn clear_and_shrink<T>(items: &mut Vec<T>) {
    let (length, small) = (items.len(), 512 / size_of::<T>());
    items.clear();
    if items.capacity() > 4 * length + small {
        items.shrink_to(2 * length + small);
    }
}

/// Writes one output. A merged table's encoder gets the batches of many files.
pub trait FileEncoder: Send {
    /// `batch` is of the format's own type, and has rows.
    fn append(&mut self, batch: &mut dyn Batch, before: RecordsBefore, out: &mut dyn Write) -> io::Result<()>;

    /// Writes what follows the rows.
    fn finish(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// A cell that the format cannot hold. It rejects its record, which is reported at the value's place in the upload.
pub struct UnfitCell {
    pub column: usize,
    /// Follows "the column X of the table Y ".
    pub why: String,
}

/// One row. Its cells are those of its runs, in order.
pub struct Row<'a> {
    pub record: Value<'a>,
    pub runs: &'a [Run],
    /// Indexes on the tape of `record`, for [`Value::on_same_tape_or_null`].
    pub slots: &'a [u32],
    pub computed: &'a [Cell],
    pub constants: &'a [Cell],
    /// Runs of values at lower levels than this are the same as in the row before.
    pub changed_level: usize,
}

/// One cell of a [`Row`].
pub enum RowCell<'a> {
    Value(Value<'a>),
    Computed(&'a Cell),
    /// The same as in the row before.
    Repeated,
}

impl<'a> Row<'a> {
    /// Visits the cells, with the number of each one's column. It passes over those that the record lacks.
    #[inline(always)]
    pub fn try_for_each_present_cell<E>(
        &self,
        mut visit: impl FnMut(usize, RowCell<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut column = 0;
        for run in self.runs {
            let computed = match run {
                Run::Computed(cell) => &self.computed[*cell],
                Run::Constant(cell) => &self.constants[*cell],
                Run::Values { level, slots } => {
                    for group in self.slots[slots.clone()].chunks(SLOT_GROUP) {
                        for at in present_places(group) {
                            let value = || RowCell::Value(self.record.on_same_tape(group[at]));
                            visit(column + at, if *level < self.changed_level { RowCell::Repeated } else { value() })?;
                        }
                        column += group.len();
                    }
                    continue;
                }
            };
            visit(column, RowCell::Computed(computed))?;
            column += 1;
        }
        Ok(())
    }
}

/// Neighbouring cells of one kind.
#[derive(Clone, Debug)]
pub enum Run {
    /// Values on the record's tape, by their slots.
    Values { level: usize, slots: Range<usize> },
    /// One cell, by its place in [`Row::computed`].
    Computed(usize),
    /// One cell that is the same throughout a file, by its place in [`Row::constants`].
    Constant(usize),
}

/// A cell that lies on no tape.
#[derive(Clone, Default)]
pub struct Cell {
    pub kind: Kind,
    /// UTF-8: a string's characters, or else the value's JSON. It means nothing for a null.
    pub text: Vec<u8>,
    /// A number that belongs at this place in `text`. Such a cell has only letters, digits and dashes.
    pub gap: Option<(usize, RecordNumber)>,
}

impl Cell {
    #[inline]
    pub(super) fn set(&mut self, kind: Kind, text: &[u8]) {
        self.text.clear();
        self.text.extend_from_slice(text);
        (self.kind, self.gap) = (kind, None);
    }

    #[inline]
    pub(super) fn set_number(&mut self, number: RecordNumber) {
        self.text.clear();
        (self.kind, self.gap) = (Kind::Number, Some((0, number)));
    }

    pub(super) fn set_value(&mut self, value: Value<'_>) {
        self.set(value.kind(), b"");
        if value.kind() == Kind::String {
            value.write_text(&mut self.text)
        } else {
            value.write_compact(&mut self.text)
        }
    }
}

/// A record's number within its chunk. Chunks are done out of order, so its number in the file is known only later.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordNumber {
    /// Among all records of the output's files, rejected ones too.
    Read(u32),
    /// Among the accepted records of its file, which are those that silver has.
    Accepted(u32),
}

/// How many records came before a chunk.
#[derive(Clone, Copy)]
pub struct RecordsBefore {
    pub read: u64,
    pub accepted: u64,
}

impl RecordNumber {
    pub fn resolve(self, before: RecordsBefore) -> u64 {
        match self {
            Self::Read(number) => before.read + u64::from(number),
            Self::Accepted(number) => before.accepted + u64::from(number),
        }
    }
}
