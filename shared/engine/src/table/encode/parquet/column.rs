//! One column of a row group, and how the library gets it.

use std::ops::Range;

use bytes::Bytes;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result;

use super::values::Values;

/// So many rows go to the library at a time, so that its own form of them stays in the processor's cache.
const ROWS_PER_CALL: u32 = 1024;
/// The allocator reuses pieces of about this size, where it would map one large buffer afresh for each group.
const PIECE_BYTES: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Column(Vec<Values>);

impl Column {
    /// Appends these rows of a batch. The first of them gets the number `first` in the group.
    pub fn append(&mut self, values: &Values, rows: Range<u32>, first: u32) {
        if self.0.last().is_none_or(|piece| piece.size() >= PIECE_BYTES) {
            self.0.push(Values::new(values.stored_as));
        }
        self.0.last_mut().expect("there is a piece").append(values, rows, first);
    }

    /// `rows` is the length of the group. Each piece is freed as soon as it is written.
    pub fn write(self, rows: u32, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let array = |piece: &Values, bytes: &Bytes, at: usize| ByteArray::from(bytes.slice(piece.span_of(at)));
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => self.write_as(rows, writer, |it, _, at| it.words[at] != 0),
            ColumnWriter::Int32ColumnWriter(writer) => self.write_as(rows, writer, |it, _, at| it.words[at] as i32),
            ColumnWriter::Int64ColumnWriter(writer) => self.write_as(rows, writer, |it, _, at| it.words[at]),
            ColumnWriter::DoubleColumnWriter(writer) => {
                self.write_as(rows, writer, |it, _, at| f64::from_bits(it.words[at] as u64))
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => self.write_as(rows, writer, array),
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                self.write_as(rows, writer, |it, bytes, at| array(it, bytes, at).into())
            }
            ColumnWriter::Int96ColumnWriter(_) | ColumnWriter::FloatColumnWriter(_) => {
                unreachable!("no column is stored so")
            }
        }
    }

    /// The library ends its pages between calls. Each call gets the same rows wherever the pieces were cut, so that
    /// equal rows give equal bytes.
    fn write_as<D: DataType>(
        self,
        rows: u32,
        writer: &mut ColumnWriterImpl<'_, D>,
        value: impl Fn(&Values, &Bytes, usize) -> D::T,
    ) -> Result<()> {
        let mut pending = PendingRows { first_row: 0, levels: [0; ROWS_PER_CALL as usize], values: Vec::new() };
        for mut piece in self.0 {
            let bytes = Bytes::from(std::mem::take(&mut piece.bytes));
            for (at, &row) in piece.rows.iter().enumerate() {
                while row - pending.first_row >= ROWS_PER_CALL {
                    pending.flush(writer, rows)?;
                }
                pending.levels[(row - pending.first_row) as usize] = 1;
                pending.values.push(value(&piece, &bytes, at));
            }
        }
        while pending.first_row < rows {
            pending.flush(writer, rows)?;
        }
        Ok(())
    }
}

/// The rows for the next call of the library.
struct PendingRows<D: DataType> {
    first_row: u32,
    /// 1 for a row that has a value, and 0 for a null.
    levels: [i16; ROWS_PER_CALL as usize],
    values: Vec<D::T>,
}

impl<D: DataType> PendingRows<D> {
    fn flush(&mut self, writer: &mut ColumnWriterImpl<'_, D>, rows: u32) -> Result<()> {
        let length = ROWS_PER_CALL.min(rows - self.first_row);
        writer.write_batch(&self.values, Some(&self.levels[..length as usize]), None)?;
        self.first_row += length;
        self.levels.fill(0);
        self.values.clear();
        Ok(())
    }
}
