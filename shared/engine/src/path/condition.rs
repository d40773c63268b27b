//! The conditions of `where` and of filters, which compare values as RFC 9535 does.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::select::{self, Obstacle, Selected};
use super::{PathError, Step, quoted, syntax};
use crate::parse::{Kind, Numbers, Value};
use crate::types::Number;

/// A test on a record or an element, such as `$.type == 'sale' && $.sum > 0`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Condition(Arc<Test>);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Test {
    Exists(Query),
    Compare(Operand, Comparison, Operand),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Query(Query),
    Null,
    Bool(bool),
    Number(String),
    Text(String),
}

/// A path inside a condition.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Query {
    /// Whether it starts at `@`, the element that a filter is testing, rather than at `$`.
    pub is_relative: bool,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    AtMost,
    AtLeast,
    Less,
    Greater,
}

impl Comparison {
    /// No sign is the start of a later one, so they can be tried in this order.
    pub const ALL: [Self; 6] = [Self::Equal, Self::NotEqual, Self::AtMost, Self::AtLeast, Self::Less, Self::Greater];

    pub fn sign(self) -> &'static str {
        ["==", "!=", "<=", ">=", "<", ">"][self as usize]
    }

    /// `order` is `None` for values that differ and have no order.
    fn accepts(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Self::NotEqual, |order| match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::AtMost => order.is_le(),
            Self::AtLeast => order.is_ge(),
            Self::Less => order.is_lt(),
            Self::Greater => order.is_gt(),
        })
    }
}

/// What `$` and `$~` stand for.
#[derive(Clone, Copy)]
pub(super) struct Root<'a> {
    pub value: Value<'a>,
    pub key: Option<Value<'a>>,
}

/// What `@` stands for: a child of `container`, and its position there.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    container: Value<'a>,
    index: usize,
    value: Value<'a>,
}

impl Condition {
    pub(super) fn new(test: Test) -> Self {
        Self(Arc::new(test))
    }

    /// Whether `record` passes. `key` is what `$~` stands for. It fails only with [`Obstacle::Several`].
    #[inline]
    pub fn holds<'a>(&self, record: Value<'a>, key: Option<Value<'a>>) -> Result<bool, Obstacle<'a>> {
        self.0.holds(Root { value: record, key }, None)
    }

    /// As a filter: the one element or member of `container` that passes, and its position. `record` is the `$`.
    pub fn pick<'a>(
        &self,
        container: Value<'a>,
        record: Value<'a>,
    ) -> Result<Option<(usize, Value<'a>)>, Obstacle<'a>> {
        self.pick_under(container, Root { value: record, key: None })
    }

    pub(super) fn pick_under<'a>(
        &self,
        container: Value<'a>,
        root: Root<'a>,
    ) -> Result<Option<(usize, Value<'a>)>, Obstacle<'a>> {
        if !matches!(container.kind(), Kind::Array | Kind::Object) {
            return select::nothing_inside(container);
        }
        let mut picked = None;
        for (index, value) in container.children().enumerate() {
            if self.passes(root, container, index, value)? && picked.replace((index, value)).is_some() {
                return Err(Obstacle::Several(value));
            }
        }
        Ok(picked)
    }

    pub(super) fn passes<'a>(
        &self,
        root: Root<'a>,
        container: Value<'a>,
        index: usize,
        value: Value<'a>,
    ) -> Result<bool, Obstacle<'a>> {
        self.0.holds(root, Some(Candidate { container, index, value }))
    }

    /// Whether `is_allowed` holds for the steps of every path in the condition.
    pub fn reads_only(&self, is_allowed: impl Fn(&[Step]) -> bool) -> bool {
        !self.0.has_query(&|query| !is_allowed(&query.steps))
    }

    /// Whether the condition mentions `$~`.
    pub fn uses_record_key(&self) -> bool {
        self.0.has_query(&|query| !query.is_relative && query.steps == [Step::Key])
    }
}

impl Test {
    fn holds<'a>(&self, root: Root<'a>, candidate: Option<Candidate<'a>>) -> Result<bool, Obstacle<'a>> {
        match self {
            Self::Exists(query) => select::exists(&query.steps, query.start(root, candidate), root),
            Self::Compare(left, comparison, right) => {
                Ok(comparison.accepts(left.side(root, candidate)?.compare(&right.side(root, candidate)?)))
            }
            Self::Not(test) => Ok(!test.holds(root, candidate)?),
            Self::All(tests) | Self::Any(tests) => {
                let decisive = matches!(self, Self::Any(_));
                for test in tests {
                    if test.holds(root, candidate)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
        }
    }

    fn has_query(&self, is_wanted: &dyn Fn(&Query) -> bool) -> bool {
        let in_filter = |step: &Step| matches!(step, Step::Filter(inner) if inner.0.has_query(is_wanted));
        let in_query = |query: &Query| is_wanted(query) || query.steps.iter().any(in_filter);
        match self {
            Self::Exists(query) => in_query(query),
            Self::Compare(left, _, right) => {
                [left, right].iter().any(|operand| matches!(operand, Operand::Query(query) if in_query(query)))
            }
            Self::Not(test) => test.has_query(is_wanted),
            Self::All(tests) | Self::Any(tests) => tests.iter().any(|test| test.has_query(is_wanted)),
        }
    }
}

impl Query {
    #[inline]
    fn start<'a>(&self, root: Root<'a>, candidate: Option<Candidate<'a>>) -> Value<'a> {
        candidate.filter(|_| self.is_relative).map_or(root.value, |candidate| candidate.value)
    }

    /// A comparison drops no value, so a path through the wrong kind of value just finds nothing.
    #[inline]
    fn select<'a>(
        &self,
        root: Root<'a>,
        candidate: Option<Candidate<'a>>,
    ) -> Result<Option<Selected<'a>>, Obstacle<'a>> {
        match (self.steps.as_slice(), candidate.filter(|_| self.is_relative)) {
            ([Step::Key], Some(Candidate { container, index, value })) => {
                Ok(Some(Selected::key_of(container, index, value)))
            }
            ([Step::Key], None) => Ok(root.key.map(Selected::Value)),
            (steps, _) => match select::one(steps, self.start(root, candidate), root) {
                Err(Obstacle::WrongKind(_)) => Ok(None),
                selected => selected,
            },
        }
    }
}

/// One side of a comparison.
enum Side<'a> {
    Absent,
    Null,
    Bool(bool),
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    Container(Value<'a>),
}

impl Operand {
    #[inline]
    fn side<'s, 'a: 's>(&'s self, root: Root<'a>, candidate: Option<Candidate<'a>>) -> Result<Side<'s>, Obstacle<'a>> {
        Ok(match self {
            Self::Null => Side::Null,
            Self::Bool(value) => Side::Bool(*value),
            Self::Number(digits) => Side::Number(digits.into()),
            Self::Text(text) => Side::Text(text.into()),
            Self::Query(query) => match query.select(root, candidate)? {
                None => Side::Absent,
                Some(Selected::Name(name)) => Side::Text(name),
                Some(Selected::Index(index)) => Side::Number(index.to_string().into()),
                Some(Selected::Value(value)) => match value.kind() {
                    Kind::Null => Side::Null,
                    Kind::Bool => Side::Bool(value.as_bool() == Some(true)),
                    Kind::Number => Side::Number(value.as_written().into()),
                    Kind::String => Side::Text(value.as_str().unwrap_or_default()),
                    Kind::Array | Kind::Object => Side::Container(value),
                },
            },
        })
    }
}

impl Side<'_> {
    /// Only numbers and strings have an order. Other values are equal, or else `None`.
    #[inline]
    fn compare(&self, other: &Self) -> Option<Ordering> {
        let is_equal = match (self, other) {
            (Self::Text(left), Self::Text(right)) => return Some(left.cmp(right)),
            (Self::Number(left), Self::Number(right)) => {
                return Some(Number::parse(left).ok()?.cmp(&Number::parse(right).ok()?));
            }
            (Self::Absent, Self::Absent) | (Self::Null, Self::Null) => true,
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Container(left), Self::Container(right)) => {
                left.canonical(Numbers::ByValue) == right.canonical(Numbers::ByValue)
            }
            _ => false,
        };
        is_equal.then_some(Ordering::Equal)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tests, operator) = match self {
            Self::Exists(query) => return query.fmt(f),
            Self::Compare(left, comparison, right) => return write!(f, "{left} {} {right}", comparison.sign()),
            Self::Not(test) if matches!(**test, Self::Exists(_)) => return write!(f, "!{test}"),
            Self::Not(test) => return write!(f, "!({test})"),
            Self::All(tests) => (tests, " && "),
            Self::Any(tests) => (tests, " || "),
        };
        let spelled = |test: &Self| match (self, test) {
            (_, Self::Any(_)) | (Self::All(_), Self::All(_)) => format!("({test})"),
            _ => test.to_string(),
        };
        f.write_str(&tests.iter().map(spelled).collect::<Vec<_>>().join(operator))
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Query(query) => query.fmt(f),
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(digits) => f.write_str(digits),
            Self::Text(text) => f.write_str(&quoted(text)),
        }
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_relative { "@" } else { "$" })?;
        self.steps.iter().try_for_each(|step| step.fmt(f))
    }
}

impl FromStr for Condition {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        syntax::condition(text)
    }
}

impl TryFrom<String> for Condition {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        text.parse()
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.to_string()
    }
}
