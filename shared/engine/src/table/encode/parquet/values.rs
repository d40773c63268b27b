//! One column's values in memory, as Parquet will store them.

use std::ops::Range;

use jiff::civil::date;
use parquet::basic::Type as Physical;

use super::ParquetType;
use crate::parse::Kind;
use crate::table::encode::clear_and_shrink;
use crate::types::{Misfit, TypedValue};

/// Nulls take neither room nor time, since a wide table can be nearly all nulls.
#[derive(Clone)]
pub struct Values {
    pub stored_as: ParquetType,
    /// Whether the values lie in `bytes`, as text and long decimals do.
    has_bytes: bool,
    /// For each value, the number of its row.
    pub rows: Vec<u32>,
    /// For each value, its 64 bits, or where it ends in `bytes`.
    pub words: Vec<i64>,
    pub bytes: Vec<u8>,
}

impl Values {
    pub fn new(stored_as: ParquetType) -> Self {
        let has_bytes = matches!(stored_as.physical(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
        Self { stored_as, has_bytes, rows: Vec::new(), words: Vec::new(), bytes: Vec::new() }
    }

    /// In bytes.
    #[inline(always)]
    pub fn size(&self) -> usize {
        (size_of::<u32>() + size_of::<i64>()) * self.words.len() + self.bytes.len()
    }

    pub fn count(&self) -> usize {
        self.words.len()
    }

    /// Where the value with this number starts in `bytes`.
    #[inline(always)]
    fn start_of(&self, value: usize) -> usize {
        value.checked_sub(1).filter(|_| self.has_bytes).map_or(0, |before| self.words[before] as usize)
    }

    #[inline(always)]
    pub fn span_of(&self, value: usize) -> Range<usize> {
        self.start_of(value)..self.words[value] as usize
    }

    /// How many values the rows before this one have.
    fn count_before(&self, row: u32) -> usize {
        self.rows.partition_point(|&earlier| earlier < row)
    }

    #[inline(always)]
    pub fn push_word(&mut self, row: u32, word: i64) {
        self.rows.push(row);
        self.words.push(word);
    }

    #[inline(always)]
    pub fn push_bytes(&mut self, row: u32, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.push_word(row, self.bytes.len() as i64);
    }

    /// Adds a value from its text, if the column's type holds it exactly.
    #[inline]
    pub fn push_typed(&mut self, row: u32, kind: Kind, text: &str) -> Result<(), Misfit> {
        if let Some(word) = self.plain_word(kind, text) {
            self.push_word(row, word);
            return Ok(());
        }
        let column_type = self.stored_as.column_type();
        kind.check_for(column_type)?;
        match (column_type.read(text)?, self.stored_as) {
            (TypedValue::Integer(integer), _) => self.push_word(row, integer),
            (TypedValue::Decimal(number), ParquetType::Decimal { scale, .. }) => {
                let scaled = number.to_scaled(scale.into()).expect("38 digits fit into 128 bits");
                if self.has_bytes {
                    self.push_bytes(row, |bytes| bytes.extend(scaled.to_be_bytes()));
                } else {
                    self.push_word(row, scaled as i64);
                }
            }
            (TypedValue::Double(float), _) => self.push_word(row, float.to_bits() as i64),
            (TypedValue::Boolean(flag), _) => self.push_word(row, flag.into()),
            (TypedValue::Date(day), _) => self.push_word(row, day.duration_since(date(1970, 1, 1)).as_hours() / 24),
            (TypedValue::Moment(moment), _) => self.push_word(row, moment.microseconds()),
            (TypedValue::Text(_) | TypedValue::Decimal(_), _) => {
                self.push_bytes(row, |bytes| bytes.extend(text.bytes()))
            }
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

    /// Gives a new row the value of the one before, if that has one.
    #[inline(always)]
    pub fn repeat(&mut self, row: u32) {
        let Some(last) = self.words.len().checked_sub(1).filter(|&last| self.rows[last] + 1 == row) else { return };
        if self.has_bytes {
            let span = self.span_of(last);
            self.push_bytes(row, |bytes| bytes.extend_from_within(span));
        } else {
            self.push_word(row, self.words[last]);
        }
    }

    pub fn truncate(&mut self, rows: u32) {
        let values = self.count_before(rows);
        self.bytes.truncate(self.start_of(values));
        self.words.truncate(values);
        self.rows.truncate(values);
    }

    pub fn clear(&mut self) {
        clear_and_shrink(&mut self.rows);
        clear_and_shrink(&mut self.words);
        clear_and_shrink(&mut self.bytes);
    }

    /// Completes values that lack a record's number: each by its own number, the place in its text, and what goes there.
    pub fn fill_gaps(&mut self, gaps: impl Iterator<Item = (usize, usize, u64)>) {
        if !self.has_bytes {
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

    /// Appends these rows of `other`. The first of them gets the number `first` here.
    pub fn append(&mut self, other: &Self, rows: Range<u32>, first: u32) {
        let values = other.count_before(rows.start)..other.count_before(rows.end);
        if values.is_empty() {
            return;
        }
        let bytes = other.start_of(values.start)..other.start_of(values.end);
        let shift = self.bytes.len() as i64 - bytes.start as i64;
        reserve_sparingly(&mut self.rows, values.len());
        reserve_sparingly(&mut self.words, values.len());
        reserve_sparingly(&mut self.bytes, bytes.len());
        self.rows.extend(other.rows[values.clone()].iter().map(|row| row - rows.start + first));
        self.words.extend(other.words[values].iter().map(|word| word + shift));
        self.bytes.extend_from_slice(&other.bytes[bytes]);
    }
}

/// Grows by a quarter, where a `Vec` would double: thousands of columns may be waiting for their groups to fill.
fn reserve_sparingly<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        items.reserve_exact(more.max(items.len() / 4).max(256 / size_of::<T>()));
    }
}
