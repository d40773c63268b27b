//! Keywords such as `"minimum": 0.5` and `"multipleOf": 0.01`, for which the library takes a microsecond to build exact
//! fractions. A shortcut passes the numbers that plainly fit, and leaves the others and every message to the library.

use std::cmp::Ordering::{self, Greater, Less};

use jsonschema::json::{JsonNumber, Node};
use jsonschema::{Keyword, ValidationError, Validator};
use serde_json::json;

use super::Tape;
use super::keywords::Options;
use crate::parse::Value;
use crate::types::Number;

/// With the side of its limit on which a number passes.
const KEYWORDS: [(&str, Option<Ordering>); 5] = [
    ("minimum", Some(Greater)),
    ("exclusiveMinimum", Some(Greater)),
    ("maximum", Some(Less)),
    ("exclusiveMaximum", Some(Less)),
    ("multipleOf", None),
];

type Check = fn(&serde_json::Value) -> bool;

enum Test {
    Beyond(f64, Ordering),
    MultipleOf(Divisor),
}

struct Shortcut {
    test: Option<Test>,
    exact: Validator<Tape>,
}

/// The library is quick with whole limits, so only a keyword that has a fraction somewhere is taken from it.
/// `has` says whether the schema has a member by a key, anywhere, that passes a test.
pub(super) fn with_shortcuts<'a>(mut options: Options<'a>, has: impl Fn(&str, Check) -> bool) -> Options<'a> {
    if has_boolean_limits(&has) {
        return options;
    }
    for (keyword, side) in KEYWORDS.into_iter().filter(|(keyword, _)| has(keyword, serde_json::Value::is_f64)) {
        options = options.with_keyword(keyword, move |_, operand, _| {
            let exact = jsonschema::options_for::<Tape>().build(&json!({keyword: operand}))?;
            let test = match side {
                Some(side) => operand.as_f64().map(|limit| Test::Beyond(limit, side)),
                None => Divisor::new(&operand.to_string()).map(Test::MultipleOf),
            };
            Ok(Box::new(Shortcut { test, exact }))
        });
    }
    options
}

/// In draft 4 a boolean makes a limit exclusive, and the library reads the two together. That draft's own schema has
/// one, and is built in rather than among the documents.
fn has_boolean_limits(has: impl Fn(&str, Check) -> bool) -> bool {
    KEYWORDS.iter().any(|(keyword, _)| has(keyword, serde_json::Value::is_boolean))
        || has("$ref", |target| target.as_str().is_some_and(|url| url.contains("json-schema.org/draft-04/")))
}

impl<'i> Keyword<'i, Tape> for Shortcut {
    fn is_valid(&self, value: Value<'i>) -> bool {
        let fits_plainly = self.test.as_ref().zip(Node::as_number(&value)).is_some_and(|(test, number)| match test {
            // Rounding can make two numbers equal, but cannot turn their order round.
            Test::Beyond(limit, side) => number.as_f64().and_then(|number| number.partial_cmp(limit)) == Some(*side),
            Test::MultipleOf(divisor) => divisor.divides(value.as_written()),
        });
        fits_plainly || self.exact.is_valid(value)
    }

    fn validate(&self, value: Value<'i>) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { self.exact.validate(value) }
    }
}

/// The operand of `multipleOf`, as `units` of ten to the power of minus `scale`.
struct Divisor {
    units: i128,
    scale: i64,
}

impl Divisor {
    fn new(text: &str) -> Option<Self> {
        let number = Number::parse(text).ok()?;
        Some(Self { units: number.to_scaled(number.scale())?, scale: number.scale() })
    }

    /// False also where the number is too long to tell.
    fn divides(&self, text: &str) -> bool {
        let units = Number::parse(text).ok().and_then(|number| number.to_scaled(self.scale));
        units.is_some_and(|units| self.units == 1 || units.checked_rem(self.units) == Some(0))
    }
}
