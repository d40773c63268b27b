//! Numbers as the validator reads them from the tape.

use std::borrow::Cow;

use jsonschema::json::JsonNumber;

use crate::parse::Value;
use crate::parse::scan::{EACH_BYTE, window};

const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// The usual number: up to eight characters, with no sign or exponent.
struct Short {
    digits: u32,
    /// How many of the digits follow the point.
    decimals: usize,
}

/// A number as it was written.
pub struct Digits<'a>(pub(super) Value<'a>);

impl Digits<'_> {
    #[inline(always)]
    fn as_integer<T: std::str::FromStr + From<u32>>(&self) -> Option<T> {
        if !self.0.is_written_whole() {
            return None;
        }
        match self.short() {
            Some(short) => Some(short.digits.into()),
            None => self.0.as_written().parse().ok(),
        }
    }

    /// Reads all the digits at once, because a loop would end at a place that the processor cannot predict.
    #[inline(always)]
    fn short(&self) -> Option<Short> {
        let span = self.0.span();
        let unused = 8 * 8_usize.checked_sub(span.len())?;
        let text = u64::from_le_bytes(window(self.0.source(), span.start));
        // Of a number's characters, only the digits have this bit.
        let others = (!text & (0x10 * EACH_BYTE)) << unused;
        let (text, point) = (text << unused, others.trailing_zeros() & !7);
        if others != 0 && (!others.is_power_of_two() || (text >> point) as u8 != b'.') {
            return None;
        }
        let whole_part = if others == 0 { 0 } else { (1 << point << 8) - 1 };
        let digits = ((text & !whole_part) | (text << 8 & whole_part)) & (0x0f * EACH_BYTE);
        let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
        let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
        let value = (fours & 0xffff) * 10_000 + (fours >> 32);
        Some(Short { digits: value as u32, decimals: 7_usize.saturating_sub(point as usize / 8) })
    }
}

impl JsonNumber for Digits<'_> {
    #[inline(always)]
    fn as_u64(&self) -> Option<u64> {
        self.as_integer()
    }

    #[inline(always)]
    fn as_i64(&self) -> Option<i64> {
        self.as_integer()
    }

    /// Only a first opinion: the validator goes back to the digits wherever rounding could matter.
    #[inline(always)]
    fn as_f64(&self) -> Option<f64> {
        match self.short() {
            // Both are exact as floats, so their quotient is rounded only once.
            Some(Short { digits, decimals }) => Some(f64::from(digits) / POWERS_OF_TEN[decimals]),
            None => self.0.as_written().parse().ok().filter(|number: &f64| number.is_finite()),
        }
    }

    #[inline]
    fn as_str(&self) -> Cow<'_, str> {
        Cow::Borrowed(self.0.as_written())
    }

    fn to_number(&self) -> Cow<'_, serde_json::Number> {
        Cow::Owned(self.0.as_written().parse().expect("the parser checked the number"))
    }

    #[inline]
    fn is_integer(&self) -> bool {
        self.0.is_written_whole() || JsonNumber::is_integer(&*self.to_number())
    }

    #[inline]
    fn is_written_as_integer(&self) -> bool {
        self.0.is_written_whole()
    }
}
