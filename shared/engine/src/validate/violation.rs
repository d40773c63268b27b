//! One way in which a record fails its schema, put as a problem for its report.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;

use super::documents::Documents;
use crate::parse::{Kind, Value};
use crate::report::{Problem, abridged};

const LONGEST_MESSAGE: usize = 300;
/// Keys can be as long as a record, and a report lists many pointers.
pub const LONGEST_POINTER: usize = 4096;

pub struct Violation<'a> {
    /// None for a record too large to explain.
    pub(super) error: Option<ValidationError<'a>>,
    pub(super) record: Value<'a>,
    pub(super) documents: &'a Documents,
}

impl<'a> Violation<'a> {
    /// The value inside the record, if all that is wrong with it is its `type` or `format`.
    pub fn misfit(&self) -> Option<Value<'a>> {
        let error = self.error.as_ref().filter(|error| matches!(error.kind().keyword(), "type" | "format"))?;
        self.value_at(error.instance_path().as_str()).filter(|value| value.index() != self.record.index())
    }

    fn value_at(&self, pointer: &str) -> Option<Value<'a>> {
        pointer.split('/').skip(1).try_fold(self.record, |value, token| match value.kind() {
            Kind::Array => value.at(token.parse().ok()?),
            _ => value.get(&token.replace("~1", "/").replace("~0", "~")),
        })
    }

    /// Whether a pattern gave up rather than failed. Each such record takes long, so one refuses the file.
    pub fn exhausted_pattern(&self) -> bool {
        self.error
            .as_ref()
            .is_some_and(|error| matches!(cause(error).kind(), ValidationErrorKind::BacktrackLimitExceeded { .. }))
    }

    /// The problem, and the offset in the text of the value that it is about.
    pub fn describe(&self) -> (usize, Problem) {
        let Some(error) = self.error.as_ref().map(cause) else {
            let message =
                "this record fails the schema, and is too large to say where; if it is an envelope, set `records`";
            return (self.record.offset(), Problem { pointer: Some(String::new()), ..Problem::new(message) });
        };
        let pointer = error.instance_path().as_str();
        let mut message = error.to_string();
        if self.exhausted_pattern() {
            message =
                "the schema's pattern backtracks too much on this value; write it without nested repetition".to_owned();
        } else if message.len() > LONGEST_MESSAGE {
            // The value comes first in a message, and must not crowd out the cause.
            message = error.masked_with(abridged(&error.instance().to_string(), 60)).to_string();
        }
        match error.kind() {
            ValidationErrorKind::Pattern { pattern } => message = self.documents.as_written(Some(pattern), message),
            ValidationErrorKind::Format { format } if format == "date-time" => {
                message.extend(error.instance().as_str().map(|text| format!(": {}", why_no_date_time(text))));
            }
            _ => {}
        }
        let problem = Problem {
            pointer: Some(abridged(pointer, LONGEST_POINTER)),
            keyword: Some(error.kind().keyword().to_owned()),
            ..Problem::new(abridged(&message, LONGEST_MESSAGE))
        };
        (self.value_at(pointer).unwrap_or(self.record).offset(), problem)
    }
}

/// What keeps `text` from being an RFC 3339 timestamp.
fn why_no_date_time(text: &str) -> String {
    let shape: String = text.chars().map(|c| if c.is_ascii_digit() { '0' } else { c.to_ascii_uppercase() }).collect();
    let Some(time) = shape.strip_prefix("0000-00-00") else {
        return "it must start with a date, as 2026-01-31T09:00:00Z does".to_owned();
    };
    let Some((separator, seconds)) = time.split_once("00:00") else { return "it lacks a time of day".to_owned() };
    let zone = seconds.strip_prefix(":00").unwrap_or(seconds).trim_start_matches(['.', '0']);
    let is_short_offset = matches!(zone, "+0000" | "-0000" | "+00" | "-00");
    let lacks = [
        (separator != "T", "a T between the date and the time"),
        (!seconds.starts_with(":00"), "seconds"),
        (is_short_offset, "a colon in its offset, as in +01:00"),
        (
            !is_short_offset && !matches!(zone, "Z" | "+00:00" | "-00:00"),
            "a time zone, written as Z or as an offset such as +01:00",
        ),
    ];
    match lacks.iter().filter(|(is_lacking, _)| *is_lacking).map(|(_, part)| *part).collect::<Vec<_>>().as_slice() {
        [] => "there is no such date or time".to_owned(),
        parts => format!("it lacks {}", parts.join(", and ")),
    }
}

/// Where only one branch of a choice takes the value's type, as in an optional object, that branch has the cause.
fn cause<'e, 'a>(error: &'e ValidationError<'a>) -> &'e ValidationError<'a> {
    let (ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context }) = error.kind() else {
        return error;
    };
    let is_wrong_type =
        |inner: &ValidationError| inner.kind().keyword() == "type" && inner.instance_path() == error.instance_path();
    let mut fitting = context.iter().filter(|branch| !branch.iter().any(is_wrong_type));
    match (fitting.next().and_then(|branch| branch.first()), fitting.next()) {
        (Some(inner), None) => cause(inner),
        _ => error,
    }
}
