//! The Parquet type of each column type.

use std::fmt;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::schema::types::Type;

use crate::types::ColumnType;

/// The most digits that Spark, Athena and DuckDB take in a decimal.
pub const MOST_DIGITS: u32 = 38;
/// A decimal of up to so many digits is stored in 64 bits, and a longer one in 128.
const DIGITS_IN_64_BITS: u32 = 18;
/// The decimal places of a column that is declared `decimal`, with no sizes.
const DEFAULT_SCALE: u32 = 18;

/// How a column is stored in Parquet. It prints as Athena and Spark name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParquetType {
    /// Text, and the JSON of any other value.
    String,
    /// `INT64`.
    Integer,
    /// `DECIMAL`.
    Decimal {
        /// How many digits there are in all.
        precision: u32,
        /// How many of them follow the point.
        scale: u32,
    },
    /// `DOUBLE`.
    Double,
    /// `BOOLEAN`.
    Boolean,
    /// `DATE`.
    Date,
    /// `TIMESTAMP` in microseconds.
    Timestamp {
        /// Whether it is an instant, as opposed to a reading of a clock in no stated zone.
        is_utc: bool,
    },
}

impl ParquetType {
    /// For a type that a user wrote.
    pub(crate) fn declared(column_type: ColumnType) -> Self {
        match column_type {
            ColumnType::Decimal { precision, scale } => {
                let (precision, scale) = (precision.unwrap_or(MOST_DIGITS), scale.unwrap_or(DEFAULT_SCALE));
                if precision.max(scale) > MOST_DIGITS { Self::String } else { Self::Decimal { precision, scale } }
            }
            ColumnType::Integer => Self::Integer,
            ColumnType::Double => Self::Double,
            ColumnType::Boolean => Self::Boolean,
            ColumnType::Date => Self::Date,
            ColumnType::Timestamp => Self::Timestamp { is_utc: true },
            ColumnType::DateTime => Self::Timestamp { is_utc: false },
            ColumnType::Text(_) | ColumnType::Json => Self::String,
        }
    }

    /// A schema's `integer` and `number` have no bounds, so they get the types that lakes use for them. A value that
    /// those would change is refused.
    pub(crate) fn from_schema(column_type: ColumnType) -> Self {
        match column_type {
            ColumnType::Decimal { precision: None, scale: Some(0) } => Self::Integer,
            ColumnType::Decimal { precision: None, scale: None } => Self::Double,
            _ => Self::declared(column_type),
        }
    }

    /// The column type that holds exactly the same values.
    pub(super) fn column_type(self) -> ColumnType {
        match self {
            Self::String => ColumnType::Text(None),
            Self::Integer => ColumnType::Integer,
            Self::Decimal { precision, scale } => {
                ColumnType::Decimal { precision: Some(precision), scale: Some(scale) }
            }
            Self::Double => ColumnType::Double,
            Self::Boolean => ColumnType::Boolean,
            Self::Date => ColumnType::Date,
            Self::Timestamp { is_utc: true } => ColumnType::Timestamp,
            Self::Timestamp { is_utc: false } => ColumnType::DateTime,
        }
    }

    pub(super) fn physical(self) -> Physical {
        match self {
            Self::String => Physical::BYTE_ARRAY,
            Self::Decimal { precision, .. } if precision > DIGITS_IN_64_BITS => Physical::FIXED_LEN_BYTE_ARRAY,
            Self::Integer | Self::Decimal { .. } | Self::Timestamp { .. } => Physical::INT64,
            Self::Double => Physical::DOUBLE,
            Self::Boolean => Physical::BOOLEAN,
            Self::Date => Physical::INT32,
        }
    }

    pub(super) fn field(self, name: &str) -> Result<Type> {
        let field = Type::primitive_type_builder(name, self.physical()).with_repetition(Repetition::OPTIONAL);
        let field = match self {
            Self::String => field.with_logical_type(Some(LogicalType::String)),
            Self::Decimal { precision, scale } => field
                .with_logical_type(Some(LogicalType::decimal(scale as i32, precision as i32)))
                .with_precision(precision as i32)
                .with_scale(scale as i32)
                .with_length(if precision > DIGITS_IN_64_BITS { size_of::<i128>() as i32 } else { -1 }),
            Self::Date => field.with_logical_type(Some(LogicalType::Date)),
            Self::Timestamp { is_utc } => {
                field.with_logical_type(Some(LogicalType::timestamp(is_utc, TimeUnit::MICROS)))
            }
            Self::Integer | Self::Double | Self::Boolean => field,
        };
        field.build()
    }
}

impl fmt::Display for ParquetType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::String => "string",
            Self::Integer => "bigint",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Double => "double",
            Self::Boolean => "boolean",
            Self::Date => "date",
            Self::Timestamp { .. } => "timestamp",
        })
    }
}
