//! One column's values in memory, as Parquet will store them.

use std::ops::Range;

use bytes::Bytes;
use jiff::civil::date;
use parquet::basic::Type as Physical;
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::Result;

use super::ParquetType;
use crate::parse::Kind;
use crate::types::{Misfit, TypedValue};

/// So many rows go to the library at a time, so that its own form of them stays in the processor's cache.
const ROWS_PER_CALL: usize = 1024;

#[derive(Clone)]
pub struct Values {
    pub stored_as: ParquetType,
    /// For each row, whether it has a value. Nulls take no room in `words`.
    is_present: Vec<bool>,
    /// For each value, its 64 bits, or where it ends in `bytes` if it is text or a long decimal.
    words: Vec<i64>,
    bytes: Vec<u8>,
}

/// A row, and how many values come before it.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    row: usize,
    value: usize,
}

impl Values {
    pub fn new(stored_as: ParquetType) -> Self {
        Self { stored_as, is_present: Vec::new(), words: Vec::new(), bytes: Vec::new() }
    }

    /// In bytes.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.is_present.len() + size_of::<i64>() * self.words.len() + self.bytes.len()
    }

    pub fn count(&self) -> usize {
        self.words.len()
    }

    fn has_bytes(&self) -> bool {
        matches!(self.stored_as.physical(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
    }

    /// Where the value with this number starts in `bytes`.
    fn start_of(&self, value: usize) -> usize {
        value.checked_sub(1).filter(|_| self.has_bytes()).map_or(0, |before| self.words[before] as usize)
    }

    #[inline(always)]
    pub fn push_null(&mut self) {
        self.is_present.push(false);
    }

    #[inline(always)]
    pub fn push_word(&mut self, word: i64) {
        self.is_present.push(true);
        self.words.push(word);
    }

    #[inline(always)]
    pub fn push_bytes(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.push_word(self.bytes.len() as i64);
    }

    /// Adds a value from its text, if the column's type holds it exactly.
    #[inline]
    pub fn push_typed(&mut self, kind: Kind, text: &str) -> std::result::Result<(), Misfit> {
        if let Some(word) = self.plain_word(kind, text) {
            self.push_word(word);
            return Ok(());
        }
        let column_type = self.stored_as.column_type();
        kind.check_for(column_type)?;
        match (column_type.read(text)?, self.stored_as) {
            (TypedValue::Integer(integer), _) => self.push_word(integer),
            (TypedValue::Decimal(number), ParquetType::Decimal { scale, .. }) => {
                let scaled = number.to_scaled(scale.into()).expect("38 digits fit into 128 bits");
                if self.has_bytes() {
                    self.push_bytes(|bytes| bytes.extend(scaled.to_be_bytes()));
                } else {
                    self.push_word(scaled as i64);
                }
            }
            (TypedValue::Double(float), _) => self.push_word(float.to_bits() as i64),
            (TypedValue::Boolean(flag), _) => self.push_word(flag.into()),
            (TypedValue::Date(day), _) => self.push_word(day.duration_since(date(1970, 1, 1)).as_hours() / 24),
            (TypedValue::Moment(moment), _) => self.push_word(moment.microseconds()),
            (TypedValue::Text(_) | TypedValue::Decimal(_), _) => self.push_bytes(|bytes| bytes.extend(text.bytes())),
        }
        Ok(())
    }

    /// Most numbers are short and have no exponent, and need no closer look: a double keeps any 15 digits.
    #[inline(always)]
    fn plain_word(&self, kind: Kind, text: &str) -> Option<i64> {
        match (kind, self.stored_as) {
            (Kind::Number, ParquetType::Integer) => text.parse().ok(),
            (Kind::Number, ParquetType::Double) if text.len() <= 15 && !text.bytes().any(|byte| byte > b'9') => {
                Some(text.parse::<f64>().ok()?.to_bits() as i64)
            }
            _ => None,
        }
    }

    /// Gives a new row the value of the last one.
    #[inline(always)]
    pub fn repeat(&mut self) {
        match (self.is_present.last(), self.words.last()) {
            (Some(true), Some(&end)) if self.has_bytes() => {
                let start = self.start_of(self.words.len() - 1);
                self.push_bytes(|bytes| bytes.extend_from_within(start..end as usize));
            }
            (Some(true), Some(&word)) => self.push_word(word),
            _ => self.push_null(),
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        let values = self.words.len() - count_present(self.is_present.get(rows..).unwrap_or_default());
        self.bytes.truncate(self.start_of(values));
        self.words.truncate(values);
        self.is_present.truncate(rows);
    }

    /// Empties it, and gives back memory that is far more than it held.
    pub fn clear(&mut self) {
        fn clear<T>(items: &mut Vec<T>) {
            let length = items.len();
            items.clear();
            items.shrink_to(4 * length);
        }
        clear(&mut self.is_present);
        clear(&mut self.words);
        clear(&mut self.bytes);
    }

    /// Completes values that lack a record's number: each by its own number, the place in its text, and what goes there.
    pub fn fill_gaps(&mut self, gaps: impl Iterator<Item = (usize, usize, u64)>) {
        if !self.has_bytes() {
            return gaps.for_each(|(value, _, number)| self.words[value] = number as i64);
        }
        let (mut gaps, mut digits) = (gaps.peekable(), itoa::Buffer::new());
        let (mut filled, mut start) = (Vec::with_capacity(self.bytes.len() + 8 * self.words.len()), 0);
        for (value, end) in self.words.iter_mut().enumerate() {
            let mut text = &self.bytes[std::mem::replace(&mut start, *end as usize)..*end as usize];
            if let Some((_, place, number)) = gaps.next_if(|gap| gap.0 == value) {
                filled.extend_from_slice(text.split_off(..place).unwrap_or_default());
                filled.extend_from_slice(digits.format(number).as_bytes());
            }
            filled.extend_from_slice(text);
            *end = filled.len() as i64;
        }
        self.bytes = filled;
    }

    /// The values of the rows from `cursor` up to `end`, to which it moves the cursor.
    fn advance(&self, cursor: &mut Cursor, end: usize) -> (&[bool], Range<usize>) {
        let is_present = &self.is_present[cursor.row..end];
        let values = cursor.value..cursor.value + count_present(is_present);
        *cursor = Cursor { row: end, value: values.end };
        (is_present, values)
    }

    /// A copy of the rows from `cursor` up to `end`, which takes no more memory than they need.
    pub fn piece(&self, cursor: &mut Cursor, end: usize) -> Self {
        let (is_present, values) = self.advance(cursor, end);
        let bytes = self.start_of(values.start)..self.start_of(values.end);
        Self {
            stored_as: self.stored_as,
            is_present: is_present.to_vec(),
            words: self.words[values].iter().map(|word| word - bytes.start as i64).collect(),
            bytes: self.bytes[bytes].to_vec(),
        }
    }

    /// Writes one column of a row group. Each piece is freed as soon as it is written.
    pub fn write(pieces: Vec<Self>, writer: &mut ColumnWriter<'_>) -> Result<()> {
        let array = |piece: &Self, bytes: &Bytes, value: usize| {
            ByteArray::from(bytes.slice(piece.start_of(value)..piece.words[value] as usize))
        };
        match writer {
            ColumnWriter::BoolColumnWriter(writer) => write_as(pieces, writer, |it, _, at| it.words[at] != 0),
            ColumnWriter::Int32ColumnWriter(writer) => write_as(pieces, writer, |it, _, at| it.words[at] as i32),
            ColumnWriter::Int64ColumnWriter(writer) => write_as(pieces, writer, |it, _, at| it.words[at]),
            ColumnWriter::DoubleColumnWriter(writer) => {
                write_as(pieces, writer, |it, _, at| f64::from_bits(it.words[at] as u64))
            }
            ColumnWriter::ByteArrayColumnWriter(writer) => write_as(pieces, writer, array),
            ColumnWriter::FixedLenByteArrayColumnWriter(writer) => {
                write_as(pieces, writer, |it, bytes, at| array(it, bytes, at).into())
            }
            ColumnWriter::Int96ColumnWriter(_) | ColumnWriter::FloatColumnWriter(_) => {
                unreachable!("no column is stored so")
            }
        }
    }
}

/// The library ends its pages between calls. Each call gets the same rows wherever the pieces were cut, so that equal
/// rows give equal bytes.
fn write_as<D: DataType>(
    pieces: Vec<Values>,
    writer: &mut ColumnWriterImpl<'_, D>,
    value: impl Fn(&Values, &Bytes, usize) -> D::T,
) -> Result<()> {
    let (mut levels, mut converted) = (Vec::new(), Vec::new());
    for mut piece in pieces {
        let (bytes, mut cursor) = (Bytes::from(std::mem::take(&mut piece.bytes)), Cursor::default());
        while cursor.row < piece.is_present.len() {
            let end = piece.is_present.len().min(cursor.row + ROWS_PER_CALL - levels.len());
            let (is_present, values) = piece.advance(&mut cursor, end);
            levels.extend(is_present.iter().map(|&is_present| i16::from(is_present)));
            converted.extend(values.map(|at| value(&piece, &bytes, at)));
            if levels.len() == ROWS_PER_CALL {
                writer.write_batch(&converted, Some(&levels), None)?;
                levels.clear();
                converted.clear();
            }
        }
    }
    if !levels.is_empty() {
        writer.write_batch(&converted, Some(&levels), None)?;
    }
    Ok(())
}

fn count_present(is_present: &[bool]) -> usize {
    is_present.iter().filter(|&&is_present| is_present).count()
}
