//! Which text stands for a value that fits its column.

use engine::types::Number;

use crate::value::{Kind, Zone};

/// A server parses the text and keeps the value. SQLite may keep the text itself, so there its spelling matters.
///
/// With `only_exact`, a number is refused unless SQLite can hold it as an integer or a float.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// A form that the server can read in only one way.
    Fitted,
    /// As in the upload, as far as SQLite's functions understand that.
    Written { only_exact: bool },
    /// One spelling for all that mean the same, so that equal keys are equal text.
    Canonical { only_exact: bool },
}

impl Spelling {
    /// The text to send, or why the column cannot hold the value: a phrase that follows the value.
    #[inline]
    pub fn spell<'a>(self, kind: &Kind, written: &'a str, scratch: &'a mut String) -> Result<&'a str, String> {
        let (Self::Written { only_exact } | Self::Canonical { only_exact }) = self else {
            return kind.fit(written, scratch);
        };
        let text = match self {
            Self::Canonical { .. } => {
                let mut fitted = String::new();
                let mut canonical = kind.identity(kind.fit(written, &mut fitted)?, scratch).to_owned();
                canonical.extend(matches!(kind, Kind::Timestamp { zone: Zone::Required, .. }).then_some('Z'));
                *scratch = canonical;
                scratch
            }
            _ => match kind.fit(written, scratch)? {
                fitted if matches!(kind, Kind::Timestamp { .. }) && !is_rfc_3339(written) => fitted,
                _ => written,
            },
        };
        if only_exact && matches!(kind, Kind::Decimal { .. }) && exact_number(text).is_none() {
            return Err("is neither a 64-bit integer nor exactly a float, and this SQLite column needs one".into());
        }
        Ok(text)
    }
}

/// A number as SQLite holds it.
pub enum Exact {
    Integer(i64),
    Real(f64),
}

/// The integer or float that reads back as this number, if there is one.
pub fn exact_number(text: &str) -> Option<Exact> {
    if text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit()) {
        return text.parse().ok().map(Exact::Integer);
    }
    let number = Number::parse(text).ok()?;
    let reads_back =
        |float: &f64| number.precision() <= 15 || Number::parse(&format!("{float:e}")).is_ok_and(|read| read == number);
    let whole = || number.to_scaled(0).and_then(|whole| whole.try_into().ok()).map(Exact::Integer);
    number.to_f64().ok().filter(reads_back).map(Exact::Real).or_else(whole)
}

/// For a timestamp that is known to be valid: whether it has seconds, and no offset or one as in `+02:00` or `Z`.
fn is_rfc_3339(timestamp: &str) -> bool {
    let Some((start, rest)) = timestamp.split_at_checked(19) else { return false };
    let offset = rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
    matches!((start.as_bytes()[10], start.as_bytes()[16]), (b'T' | b' ', b':'))
        && matches!(offset.as_bytes(), [] | [b'Z'] | [b'+' | b'-', _, _, b':', _, _])
}
