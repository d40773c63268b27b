//! Why a column cannot hold a value.

/// Why a column cannot hold a value exactly. It prints as a phrase that follows the value: `"1.7" is not a whole number`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Misfit {
    /// The value is of another sort altogether. The text names the sort that was expected.
    #[error("is not {0}")]
    NotA(&'static str),
    /// An integer is too large or too small.
    #[error("is outside the column's range, {min} to {max}")]
    OutOfRange {
        /// The smallest that fits.
        min: i128,
        /// The largest that fits.
        max: i128,
    },
    /// The value has more of something than the column keeps.
    #[error("has {found} {unit}, and the column keeps {kept}")]
    TooMany {
        /// What was counted, such as "decimal places".
        unit: &'static str,
        /// How many the value has.
        found: i64,
        /// How many the column keeps.
        kept: i64,
    },
    /// Text is longer than the column allows.
    #[error("is too long: {found} {unit}, and the column keeps {kept}")]
    TooLong {
        /// What was counted, such as "characters".
        unit: &'static str,
        /// The text's length.
        found: usize,
        /// The greatest length that fits.
        kept: usize,
    },
    /// A float of this many bits would not read back as the same number.
    #[error("would be rounded by a {0}-bit float")]
    Rounded(u8),
    /// A time with no zone was given for an instant.
    #[error("has no offset from UTC, so its instant would be a guess; a `datetime` column takes it")]
    NoOffset,
    /// A time in another zone than UTC was given for a column that keeps no zone.
    #[error("has an offset from UTC, which the column would drop")]
    HasOffset,
    /// An instant leaves the calendar when it is moved to UTC.
    #[error("is outside the years 1 to 9999 in UTC")]
    OutsideCalendar,
}

impl Misfit {
    /// Passes if the column keeps as many of `unit` as were found.
    pub(super) fn unless_within(found: i64, kept: i64, unit: &'static str) -> Result<(), Self> {
        if found > kept { Err(Self::TooMany { unit, found, kept }) } else { Ok(()) }
    }
}
