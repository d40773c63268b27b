//! Finds, for each column, a Parquet type that holds all of a file's values exactly.
//!
//! It takes the place of a format, and so sees the very cells that will be written, on all cores.

use std::any::Any;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use super::parquet::{MOST_DIGITS, ParquetType};
use super::{Batch, Cell, FileEncoder, RecordsBefore, Row, RowCell, UnfitCell};
use crate::parse::Kind;
use crate::sync::lock;
use crate::types::Number;

/// What the values of a column so far have in common.
#[derive(Clone, Copy, Debug, Default)]
pub enum Fit {
    #[default]
    OnlyNulls,
    Booleans,
    Numbers {
        are_integers: bool,
        are_doubles: bool,
        whole_digits: i64,
        scale: i64,
    },
    /// Strings, containers, or a mixture of kinds.
    Other,
}

impl Fit {
    pub fn of(kind: Kind, text: &str) -> Self {
        match (kind, Number::parse(text)) {
            (Kind::Null, _) => Self::OnlyNulls,
            (Kind::Bool, _) => Self::Booleans,
            (Kind::Number, Ok(number)) => Self::Numbers {
                are_integers: text.parse::<i64>().is_ok(),
                are_doubles: number.to_f64().is_ok(),
                whole_digits: number.whole_digits().max(0),
                scale: number.scale().max(0),
            },
            _ => Self::Other,
        }
    }

    fn add(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::OnlyNulls) | (Self::Booleans, Self::Booleans) => {}
            (Self::OnlyNulls, _) => *self = other,
            (
                Self::Numbers { are_integers, are_doubles, whole_digits, scale },
                Self::Numbers { are_integers: integers, are_doubles: doubles, whole_digits: whole, scale: places },
            ) => {
                (*are_integers, *are_doubles) = (*are_integers && integers, *are_doubles && doubles);
                (*whole_digits, *scale) = (whole.max(*whole_digits), places.max(*scale));
            }
            _ => *self = Self::Other,
        }
    }

    /// The first of integer, double, decimal and string that holds them all.
    pub fn usual_type(self) -> ParquetType {
        match self {
            Self::Numbers { are_integers: true, .. } => ParquetType::Integer,
            Self::Numbers { are_doubles: true, .. } => ParquetType::Double,
            _ => self.roomiest_type(),
        }
    }

    /// The type that is likeliest to hold their neighbours too.
    pub fn roomiest_type(self) -> ParquetType {
        match self {
            Self::Booleans => ParquetType::Boolean,
            Self::Numbers { whole_digits, scale, .. } if whole_digits.saturating_add(scale) <= MOST_DIGITS.into() => {
                ParquetType::Decimal { precision: MOST_DIGITS, scale: scale as u32 }
            }
            Self::Numbers { are_doubles: true, .. } => ParquetType::Double,
            _ => ParquetType::String,
        }
    }
}

/// The fit of each column.
type Fits = Arc<Mutex<Vec<Fit>>>;

/// Whether a table's columns that have no type get one from a file's values.
#[derive(Clone, Debug, Default)]
pub enum Fitting {
    #[default]
    Off,
    /// The table writes nothing, and leaves here what it saw.
    UnderWay(Fits),
    Done(Vec<Fit>),
}

impl Fitting {
    pub fn finish(&mut self) {
        if let Self::UnderWay(fits) = self {
            let fits = std::mem::take(&mut *lock(fits));
            *self = Self::Done(fits);
        }
    }

    pub fn type_of(&self, column: usize) -> Option<ParquetType> {
        if let Self::Done(fits) = self { fits.get(column).map(|fit| fit.usual_type()) } else { None }
    }
}

pub struct FittingBatch {
    kept: Vec<Fit>,
    /// The cells of the last record, which may yet be taken back, each with its column.
    last_record: Vec<(usize, Fit)>,
    scratch: Cell,
}

impl FittingBatch {
    pub fn new(columns: usize) -> Self {
        Self { kept: vec![Fit::OnlyNulls; columns], last_record: Vec::new(), scratch: Cell::default() }
    }

    fn keep_record(&mut self) {
        self.last_record.drain(..).for_each(|(column, fit)| self.kept[column].add(fit));
    }
}

impl Batch for FittingBatch {
    fn clear(&mut self) {
        self.kept.fill(Fit::OnlyNulls);
        self.take_back_record();
    }

    fn push(&mut self, row: &Row<'_>, is_first_of_record: bool) -> Result<usize, UnfitCell> {
        if is_first_of_record {
            self.keep_record();
        }
        let of_cell = |cell: &Cell| Fit::of(cell.kind, &String::from_utf8_lossy(&cell.text));
        row.try_for_each_present_cell(|column, cell| {
            let fit = match cell {
                RowCell::Value(value) if value.kind() == Kind::Number => {
                    self.scratch.set_value(value);
                    of_cell(&self.scratch)
                }
                RowCell::Value(value) => Fit::of(value.kind(), ""),
                RowCell::Computed(cell) => of_cell(cell),
                RowCell::Repeated => return Ok(()),
            };
            self.last_record.push((column, fit));
            Ok(())
        })?;
        Ok(0)
    }

    fn take_back_record(&mut self) {
        self.last_record.clear();
    }

    fn seal(&mut self) {
        self.keep_record();
    }
}

/// Writes nothing, and leaves its result in `fits`.
pub struct FittingFile(Fits);

impl FittingFile {
    pub fn new(fits: &Fits, columns: usize) -> Self {
        // An earlier pass over the file may have had other columns.
        *lock(fits) = vec![Fit::OnlyNulls; columns];
        Self(fits.clone())
    }
}

impl FileEncoder for FittingFile {
    fn append(&mut self, batch: &mut dyn Batch, _: RecordsBefore, _: &mut dyn Write) -> io::Result<()> {
        let FittingBatch { kept, .. } = (batch as &dyn Any).downcast_ref().expect("the table has one format");
        lock(&self.0).iter_mut().zip(kept).for_each(|(fit, kept)| fit.add(*kept));
        Ok(())
    }
}
