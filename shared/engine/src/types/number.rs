//! Decimal numbers, read digit by digit and never through a float.

use std::cmp::Ordering;
use std::iter::{repeat, repeat_n};

use super::Misfit;

/// The exact value of a number's text. `1.50`, `1.5` and `15e-1` are equal.
///
/// ```
/// use silversmith_engine::types::Number;
///
/// let price = Number::parse("19.90").unwrap();
/// assert_eq!(price.to_scaled(2), Some(1990));
/// assert!(price.check_decimal(3, 0).is_err());
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Number<'a> {
    text: &'a str,
    negative: bool,
    /// The significant digits before and after the written point. Zero has none.
    digits: [&'a str; 2],
    /// How many places lie between the first significant digit and the point.
    point: i64,
    written_scale: i64,
    has_exponent: bool,
}

impl<'a> Number<'a> {
    /// Reads a number in JSON's grammar. `007` and `+1` are refused: they would not read back as they were written.
    #[inline]
    pub fn parse(text: &'a str) -> Result<Self, Misfit> {
        let is_padded = matches!(text.strip_prefix('-').unwrap_or(text).as_bytes(), [b'0', b'0'..=b'9', ..]);
        Self::parse_padded(text).filter(|_| !is_padded).ok_or(Misfit::NotA("a number as JSON writes one"))
    }

    /// As [`Self::parse`], but zeros in front are allowed.
    #[inline]
    pub fn parse_padded(text: &'a str) -> Option<Self> {
        let digits = |text: &'a str| {
            let count = text.bytes().take_while(u8::is_ascii_digit).count();
            (count > 0).then(|| text.split_at(count))
        };
        let (whole, rest) = digits(text.strip_prefix('-').unwrap_or(text))?;
        let (fraction, rest) = rest.strip_prefix('.').map_or(Some(("", rest)), digits)?;
        let exponent = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse::<i64>().ok()? };
        // This leaves room for the sums below.
        if exponent.unsigned_abs() > 1 << 62 {
            return None;
        }
        let head = whole.trim_start_matches('0');
        let tail = if head.is_empty() { fraction.trim_start_matches('0') } else { fraction };
        let point = head.len() as i64 - (fraction.len() - tail.len()) as i64 + exponent;
        let digits = match tail.trim_end_matches('0') {
            "" => [head.trim_end_matches('0'), ""],
            tail => [head, tail],
        };
        let is_zero = digits == ["", ""];
        Some(Self {
            text,
            negative: text.starts_with('-') && !is_zero,
            digits,
            point: if is_zero { 0 } else { point },
            written_scale: fraction.len() as i64 - exponent,
            has_exponent: !rest.is_empty(),
        })
    }

    /// How many significant digits there are. Zero has none.
    pub fn precision(&self) -> i64 {
        (self.digits[0].len() + self.digits[1].len()) as i64
    }

    /// The places needed before the point. Negative for 0.01.
    pub fn whole_digits(&self) -> i64 {
        self.point
    }

    /// The places needed after the point. Negative for 100.
    pub fn scale(&self) -> i64 {
        self.precision() - self.point
    }

    /// The decimal places as written, final zeros included: 2 for `1.50` and for `150e-2`.
    pub fn written_scale(&self) -> i64 {
        self.written_scale
    }

    fn significant(&self) -> impl Iterator<Item = u8> + use<'a> {
        self.digits[0].bytes().chain(self.digits[1].bytes())
    }

    /// The number times ten to the power of `scale`, if that is a whole number which 128 bits hold.
    #[inline]
    pub fn to_scaled(&self, scale: i64) -> Option<i128> {
        if self.precision() > 0 && self.scale() > scale { None } else { self.floor_scaled(scale) }
    }

    /// As [`Self::to_scaled`], but further decimal places are rounded down.
    #[inline]
    pub fn floor_scaled(&self, scale: i64) -> Option<i128> {
        let places = if self.precision() == 0 { 0 } else { (self.point + scale).clamp(0, 40) };
        let mut digits = self.significant().chain(repeat(b'0')).take(places as usize).map(|digit| digit - b'0');
        let size = match places {
            // Arithmetic on 64 bits is several times faster.
            ..=18 => digits.fold(0_u64, |sum, digit| sum * 10 + u64::from(digit)).into(),
            _ => digits.try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?,
        };
        Some(if self.negative { -size - i128::from(self.scale() > scale) } else { size })
    }

    /// The number as an integer from `min` to `max`.
    pub fn to_integer(&self, min: i128, max: i128) -> Result<i128, Misfit> {
        if self.scale() > 0 {
            return Err(Misfit::NotA("a whole number"));
        }
        self.to_scaled(0).filter(|value| (min..=max).contains(value)).ok_or(Misfit::OutOfRange { min, max })
    }

    /// Checks that so many places before and after the point hold the number.
    pub fn check_decimal(&self, whole_digits: i64, scale: i64) -> Result<(), Misfit> {
        if self.precision() == 0 {
            return Ok(());
        }
        Misfit::unless_within(self.scale(), scale, "decimal places")?;
        Misfit::unless_within(self.point, whole_digits, "digits before the point")
    }

    /// The double that prints as this number, either in its shortest form or with 17 digits as C's `%.17g` gives.
    pub fn to_f64(&self) -> Result<f64, Misfit> {
        // A double keeps any 15 digits.
        let is_short = self.precision() <= 15;
        let is_same = |float: &f64| is_short || self.is(&format!("{float:e}")) || self.is(&format!("{float:.16e}"));
        // Some databases flush subnormal floats to zero.
        let float = self.text.parse::<f64>().ok().filter(|float| float.is_normal() || self.precision() == 0);
        float.filter(is_same).ok_or(Misfit::Rounded(64))
    }

    /// The 32-bit float that prints as this number.
    pub fn to_f32(&self) -> Result<f32, Misfit> {
        let float = self.text.parse::<f32>().ok().filter(|float| float.is_normal() || self.precision() == 0);
        float.filter(|float| self.is(&format!("{float:e}"))).ok_or(Misfit::Rounded(32))
    }

    fn is(&self, text: &str) -> bool {
        Number::parse(text).is_ok_and(|other| self.cmp(&other).is_eq())
    }

    /// The number with no exponent and at most `scale` decimal places: as it was written if that will do, and otherwise
    /// its shortest such form, in `scratch`. Check its size first, with [`Self::check_decimal`].
    pub fn plain<'b>(&self, scale: i64, scratch: &'b mut String) -> &'b str
    where
        'a: 'b,
    {
        if !self.has_exponent && self.written_scale <= scale && self.text != "-0" {
            return self.text;
        }
        scratch.clear();
        self.write_plain(scratch);
        scratch
    }

    /// Appends the shortest form with no exponent. Check its size first: `1e999999999` takes a gigabyte.
    pub fn write_plain(&self, out: &mut String) {
        let mut digits = self.significant().map(char::from);
        out.extend(self.negative.then_some('-'));
        if self.point > 0 {
            out.extend(digits.by_ref().chain(repeat('0')).take(self.point as usize));
        } else {
            out.push('0');
        }
        if self.scale() > 0 {
            out.push('.');
            out.extend(repeat_n('0', (-self.point).max(0) as usize).chain(digits));
        }
    }

    /// One spelling for all equal numbers, no longer than their digits need.
    pub(crate) fn canonical(&self) -> String {
        format!("{}0.{}{}e{}", if self.negative { "-" } else { "" }, self.digits[0], self.digits[1], self.point)
    }

    /// The number rounded to `scale` places, with halves going away from zero. `None` if it has no more than those.
    pub(super) fn rounded(&self, scale: i64) -> Option<String> {
        if self.scale() <= scale {
            return None;
        }
        let Ok(kept) = usize::try_from(self.point + scale) else { return Some("0".into()) };
        // The zero in front takes the carry of 9.99.
        let mut digits: Vec<u8> = [b'0'].into_iter().chain(self.significant().take(kept + 1)).collect();
        if digits.pop() >= Some(b'5') {
            let last = digits.iter().rposition(|digit| *digit != b'9')?;
            digits[last] += 1;
            digits[last + 1..].fill(b'0');
        }
        let text = format!("{}{}e{}", if self.negative { "-" } else { "" }, str::from_utf8(&digits).ok()?, -scale);
        let mut plain = String::new();
        Number::parse_padded(&text)?.write_plain(&mut plain);
        Some(plain)
    }
}

impl Ord for Number<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let sign = |number: &Self| if number.negative { -1 } else { number.precision().signum() };
        let size = || self.point.cmp(&other.point).then_with(|| self.significant().cmp(other.significant()));
        sign(self).cmp(&sign(other)).then_with(|| if self.negative { size().reverse() } else { size() })
    }
}

impl PartialOrd for Number<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number<'_> {}
