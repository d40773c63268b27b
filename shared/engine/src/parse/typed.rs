//! Which kinds of JSON value each column type takes.

use super::Kind;
use crate::types::{ColumnType, Misfit};

impl Kind {
    /// Checks that a column of this type takes such values: the string `"12"` is no integer. Null fits every type.
    /// [`ColumnType::read`] then checks the value's text.
    pub fn check_for(self, column: ColumnType) -> Result<(), Misfit> {
        let (kind, name) = match column {
            ColumnType::Text(_) | ColumnType::Json => return Ok(()),
            ColumnType::Integer | ColumnType::Decimal { .. } | ColumnType::Double => (Self::Number, "a number"),
            ColumnType::Boolean => (Self::Bool, "true or false"),
            ColumnType::Date | ColumnType::Timestamp | ColumnType::DateTime => (Self::String, "a time in a string"),
        };
        if self == kind || self == Self::Null { Ok(()) } else { Err(Misfit::NotA(name)) }
    }
}
