//! The rows of one chunk, column by column.

use super::ParquetType;
use super::values::Values;
use crate::parse::{Kind, Value};
use crate::report::abridged;
use crate::table::encode::fitting::Fit;
use crate::table::encode::{Batch, Cell, Heading, RecordNumber, RecordsBefore, Row, RowCell, UnfitCell};
use crate::types::Misfit;

pub struct ParquetBatch {
    pub(super) columns: Vec<Values>,
    /// For each column, the values that lack a record's number: which one, the place in its text, and the number.
    gaps: Vec<Vec<(usize, usize, RecordNumber)>>,
    /// For each row, the size of the batch up to its end.
    pub(super) row_ends: Vec<usize>,
    rows_before_record: usize,
    scratch: Cell,
}

impl ParquetBatch {
    pub fn new(headings: &[Heading]) -> Self {
        Self {
            columns: headings.iter().map(|heading| Values::new(heading.parquet_type)).collect(),
            gaps: vec![Vec::new(); headings.len()],
            row_ends: Vec::new(),
            rows_before_record: 0,
            scratch: Cell::default(),
        }
    }

    pub(super) fn fill_gaps(&mut self, before: RecordsBefore) {
        for (values, gaps) in self.columns.iter_mut().zip(&mut self.gaps).filter(|(_, gaps)| !gaps.is_empty()) {
            values.fill_gaps(gaps.drain(..).map(|(value, place, number)| (value, place, number.resolve(before))));
        }
    }
}

impl Batch for ParquetBatch {
    fn clear(&mut self) {
        self.columns.iter_mut().for_each(Values::clear);
        self.gaps.iter_mut().for_each(Vec::clear);
        self.row_ends.clear();
    }

    fn push(&mut self, row: &Row<'_>, is_first_of_record: bool) -> Result<usize, UnfitCell> {
        if is_first_of_record {
            self.rows_before_record = self.row_ends.len();
        }
        // A row of nulls counts for one byte, so that such rows too fill a group.
        let (number, mut size) = (self.row_ends.len() as u32, self.row_ends.last().unwrap_or(&0) + 1);
        row.try_for_each_present_cell(|column, cell| {
            let values = &mut self.columns[column];
            let before = values.size();
            let pushed = match cell {
                RowCell::Value(value) => push_value(values, number, value, &mut self.scratch),
                RowCell::Computed(cell) => push_cell(values, number, cell, &mut self.gaps[column]),
                RowCell::Repeated => {
                    values.repeat(number);
                    Ok(())
                }
            };
            size += values.size() - before;
            pushed.map_err(|why| UnfitCell { column, why })
        })?;
        self.row_ends.push(size);
        Ok(size)
    }

    fn take_back_record(&mut self) {
        self.row_ends.truncate(self.rows_before_record);
        for (values, gaps) in self.columns.iter_mut().zip(&mut self.gaps) {
            values.truncate(self.rows_before_record as u32);
            gaps.truncate(gaps.partition_point(|gap| gap.0 < values.count()));
        }
    }
}

#[inline(always)]
fn push_value(values: &mut Values, row: u32, value: Value<'_>, scratch: &mut Cell) -> Result<(), String> {
    match (value.kind(), values.stored_as) {
        (Kind::Null, _) => {}
        (Kind::String, ParquetType::String) => values.push_bytes(row, |bytes| value.write_text(bytes)),
        (_, ParquetType::String) => values.push_bytes(row, |bytes| value.write_compact(bytes)),
        (kind, _) if value.is_plain() => return push_typed(values, row, kind, value.as_written()),
        _ => {
            scratch.set_value(value);
            return push_cell(values, row, scratch, &mut Vec::new());
        }
    }
    Ok(())
}

fn push_cell(
    values: &mut Values,
    row: u32,
    cell: &Cell,
    gaps: &mut Vec<(usize, usize, RecordNumber)>,
) -> Result<(), String> {
    if cell.kind == Kind::Null {
        return Ok(());
    }
    gaps.extend(cell.gap.map(|(place, number)| (values.count(), place, number)));
    match (values.stored_as, cell.gap) {
        (ParquetType::String, _) => values.push_bytes(row, |bytes| bytes.extend_from_slice(&cell.text)),
        (_, Some(_)) => values.push_word(row, 0),
        (_, None) => return push_typed(values, row, cell.kind, &String::from_utf8_lossy(&cell.text)),
    }
    Ok(())
}

#[inline(always)]
fn push_typed(values: &mut Values, row: u32, kind: Kind, text: &str) -> Result<(), String> {
    values.push_typed(row, kind, text).map_err(|misfit| explain(values.stored_as, kind, text, &misfit))
}

/// Follows "the column X of the table Y ".
#[cold]
fn explain(stored_as: ParquetType, kind: Kind, text: &str, misfit: &Misfit) -> String {
    let shown = if kind == Kind::String { format!("{:?}", abridged(text, 60)) } else { abridged(text, 60) };
    let remedy = match misfit {
        Misfit::NoOffset => ParquetType::Timestamp { is_utc: false },
        _ => Fit::of(kind, text).roomiest_type(),
    };
    // Go and .NET write times with more places than a timestamp keeps, and few users want those as text.
    let or_cut = match (stored_as, misfit) {
        (ParquetType::Timestamp { .. }, Misfit::TooMany { .. }) => {
            format!(", or type = \"{}\" and round = true to cut it", stored_as.column_type())
        }
        _ => String::new(),
    };
    format!(
        "is {stored_as} in Parquet, but {shown} {misfit}; declare type = \"{}\" for it{or_cut}",
        remedy.column_type()
    )
}
