//! Keywords such as `"minimum": 0.5` and `"multipleOf": 0.01`, for which the library takes a microsecond to build exact
//! fractions. A shortcut passes the numbers that plainly fit, and leaves the others and every message to the library.

use std::cmp::Ordering::{self, Greater, Less};

use jsonschema::json::{JsonNumber, Node};
use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::json;

use super::Tape;
use super::keywords::Options;
use crate::parse::Value;

/// With the side of its limit on which a number passes.
const KEYWORDS: [(&str, Option<Ordering>); 5] = [
    ("minimum", Some(Greater)),
    ("exclusiveMinimum", Some(Greater)),
    ("maximum", Some(Less)),
    ("exclusiveMaximum", Some(Less)),
    ("multipleOf", None),
];

enum Test {
    Beyond(f64, Ordering),
    MultipleOf(Decimal),
}

struct Shortcut {
    test: Option<Test>,
    exact: Validator<Tape>,
}

/// The library is quick with whole limits, so only a keyword that has a fraction somewhere is taken from it.
pub(super) fn with_shortcuts<'a>(mut options: Options<'a>, documents: &[&serde_json::Value]) -> Options<'a> {
    let is_ever = |keyword: &str, test: fn(&serde_json::Value) -> bool| {
        documents.iter().any(|document| has_member(document, keyword, test))
    };
    // In draft 4 a boolean makes a limit exclusive, and the library reads the two together.
    if KEYWORDS.iter().any(|(keyword, _)| is_ever(keyword, serde_json::Value::is_boolean)) {
        return options;
    }
    for (keyword, side) in KEYWORDS.into_iter().filter(|(keyword, _)| is_ever(keyword, serde_json::Value::is_f64)) {
        options = options.with_keyword(keyword, move |_, operand, _| {
            let exact = jsonschema::options_for::<Tape>().build(&json!({keyword: operand}))?;
            let test = match side {
                Some(side) => operand.as_f64().map(|limit| Test::Beyond(limit, side)),
                None => Decimal::of(&operand.to_string()).map(Test::MultipleOf),
            };
            Ok(Box::new(Shortcut { test, exact }))
        });
    }
    options
}

fn has_member(value: &serde_json::Value, key: &str, test: fn(&serde_json::Value) -> bool) -> bool {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    let mut inner = members.chain(value.as_array().into_iter().flatten());
    value.get(key).is_some_and(test) || inner.any(|inner| has_member(inner, key, test))
}

impl<'i> Keyword<'i, Tape> for Shortcut {
    fn is_valid(&self, value: Value<'i>) -> bool {
        let fits_plainly = self.test.as_ref().zip(Node::as_number(&value)).is_some_and(|(test, number)| match test {
            // Rounding can make two numbers equal, but cannot turn their order round.
            Test::Beyond(limit, side) => number.as_f64().and_then(|number| number.partial_cmp(limit)) == Some(*side),
            Test::MultipleOf(divisor) => Decimal::of(value.as_written()).is_some_and(|it| it.is_multiple_of(divisor)),
        });
        fits_plainly || self.exact.is_valid(value)
    }

    fn validate(&self, value: Value<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { self.exact.validate(value) }
    }
}

/// A number's magnitude, as `digits / scale`.
struct Decimal {
    digits: u64,
    scale: u64,
}

impl Decimal {
    /// `None` if it is long or has an exponent.
    fn of(number: &str) -> Option<Self> {
        let magnitude = number.trim_start_matches('-');
        let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
        let scale = 10_u64.checked_pow(fraction.len().try_into().ok()?)?;
        let fraction = if fraction.is_empty() { 0 } else { fraction.parse().ok()? };
        Some(Self { digits: whole.parse::<u64>().ok()?.checked_mul(scale)?.checked_add(fraction)?, scale })
    }

    fn is_multiple_of(&self, divisor: &Self) -> bool {
        let times = |digits, scale| u128::from(digits) * u128::from(scale);
        times(self.digits, divisor.scale).is_multiple_of(times(divisor.digits, self.scale))
    }
}
