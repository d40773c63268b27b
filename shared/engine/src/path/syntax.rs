//! Reads paths and conditions, and says at which character one goes wrong.

use super::Step;
use super::condition::{Comparison, Condition, Operand, Query, Test};
use crate::error::PathError;

/// No value lies deeper than the nesting limit allows, and code that follows a path recurses.
const MOST_STEPS: usize = 256;
/// How deep parentheses and filters may lie inside one another, since reading and testing them recurses.
const DEEPEST_CONDITION: usize = 32;

type Objection<'a> = &'a dyn Fn(&Step) -> Option<&'static str>;

pub fn path(text: &str, objection: Objection) -> Result<Vec<Step>, PathError> {
    let mut reader = Reader::new("path", text);
    reader.expect("$", "must start with $, as in $.customer.id")?;
    let steps = reader.steps(objection)?;
    reader.end("must go on with .name, ['name'], [0], [*] or .*; write an unusual name as ['its name']")?;
    Ok(steps)
}

pub fn condition(text: &str) -> Result<Condition, PathError> {
    let mut reader = Reader::new("condition", text);
    let test = reader.alternatives()?;
    reader.end(NEEDS_OPERATOR)?;
    Ok(Condition::new(test))
}

pub fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '@' | '$' | '#' | ':') || !(c.is_ascii() || c.is_whitespace())
}

const NEEDS_OPERATOR: &str = "must go on with one of ==, !=, <, <=, >, >=, && and ||";

struct Reader<'a> {
    subject: &'static str,
    text: &'a str,
    /// The end of `text` that has not been read.
    rest: &'a str,
    /// Open parentheses and filters.
    depth: usize,
    /// Whether `@` has a meaning here.
    is_in_filter: bool,
}

impl<'a> Reader<'a> {
    fn new(subject: &'static str, text: &'a str) -> Self {
        Self { subject, text, rest: text, depth: 0, is_in_filter: false }
    }

    /// A mistake at the start of `rest`, which is an end of the text.
    fn error_at(&self, rest: &str, cause: &'static str) -> PathError {
        PathError { subject: self.subject, text: self.text.to_owned(), offset: self.text.len() - rest.len(), cause }
    }

    fn error(&self, cause: &'static str) -> PathError {
        self.error_at(self.rest, cause)
    }

    fn skip_blanks(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        self.rest
    }

    /// Passes `token` if it comes next, with no blank before it.
    fn take_adjacent(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, token: &str) -> bool {
        self.skip_blanks();
        self.take_adjacent(token)
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|c| !is_wanted(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn expect(&mut self, token: &str, cause: &'static str) -> Result<(), PathError> {
        if self.take(token) { Ok(()) } else { Err(self.error(cause)) }
    }

    fn end(&mut self, cause: &'static str) -> Result<(), PathError> {
        if self.skip_blanks().is_empty() { Ok(()) } else { Err(self.error(cause)) }
    }

    fn steps(&mut self, objection: Objection) -> Result<Vec<Step>, PathError> {
        let mut steps = Vec::new();
        loop {
            let start = self.rest;
            let step = if self.take_adjacent(".") {
                self.dotted()?
            } else if self.take_adjacent("[") {
                self.bracketed()?
            } else if self.take_adjacent("~") {
                Step::Key
            } else {
                return Ok(steps);
            };
            let cause = match steps.last() {
                Some(Step::Key) => Some("goes on after ~, which can only be the last step"),
                _ if steps.len() == MOST_STEPS => Some("has more than 256 steps"),
                _ => objection(&step),
            };
            if let Some(cause) = cause {
                return Err(self.error_at(start, cause));
            }
            steps.push(step);
        }
    }

    fn dotted(&mut self) -> Result<Step, PathError> {
        match self.take_while(is_name_character) {
            "" if self.take_adjacent("*") => Ok(Step::Members),
            "" if self.rest.starts_with('.') => Err(self.error("uses .., which is not supported: name each step")),
            "" => Err(self.error("needs a name after the dot; write an unusual name as ['its name']")),
            name => Ok(Step::Name(name.to_owned())),
        }
    }

    fn bracketed(&mut self) -> Result<Step, PathError> {
        let mut unclosed = "may hold only a quoted name, an index, * or a filter in brackets: no slices or lists";
        let start = self.skip_blanks();
        let step = if self.take("*") {
            Step::Each
        } else if self.take("?") {
            unclosed = NEEDS_OPERATOR;
            let was_in_filter = std::mem::replace(&mut self.is_in_filter, true);
            let test = self.nested()?;
            self.is_in_filter = was_in_filter;
            Step::Filter(Condition::new(test))
        } else if start.starts_with(['\'', '"']) {
            Step::Name(self.string()?)
        } else {
            let index = self.take_while(|c| c.is_ascii_digit() || matches!(c, '-' | '+'));
            Step::Index(index.parse().map_err(|_| self.error_at(start, unclosed))?)
        };
        self.expect("]", if self.rest.trim().is_empty() { "lacks a closing ]" } else { unclosed })?;
        Ok(step)
    }

    /// Text in single or double quotes, with JSON's escapes and `\'`.
    fn string(&mut self) -> Result<String, PathError> {
        let mut characters = self.rest.chars();
        let quote = characters.next();
        let mut json = String::from('"');
        loop {
            match characters.next().ok_or_else(|| self.error("lacks a closing quote"))? {
                c if Some(c) == quote => break,
                '"' => json.push_str("\\\""),
                '\\' => match characters.next() {
                    Some('\'') => json.push('\''),
                    escaped => json.extend(['\\'].into_iter().chain(escaped)),
                },
                c => json.push(c),
            }
        }
        json.push('"');
        let text = serde_json::from_str(&json)
            .map_err(|_| self.error("has an unknown escape or a control character between these quotes"))?;
        self.rest = characters.as_str();
        Ok(text)
    }

    /// The condition inside parentheses or a filter.
    fn nested(&mut self) -> Result<Test, PathError> {
        if self.depth == DEEPEST_CONDITION {
            return Err(self.error("has parentheses or filters more than 32 deep"));
        }
        self.depth += 1;
        let test = self.alternatives()?;
        self.depth -= 1;
        Ok(test)
    }

    fn alternatives(&mut self) -> Result<Test, PathError> {
        self.joined("||", Test::Any, |reader| reader.joined("&&", Test::All, Self::test))
    }

    fn joined(
        &mut self,
        operator: &str,
        join: fn(Vec<Test>) -> Test,
        read: fn(&mut Self) -> Result<Test, PathError>,
    ) -> Result<Test, PathError> {
        let mut tests = vec![read(self)?];
        while self.take(operator) {
            tests.push(read(self)?);
        }
        Ok(if tests.len() == 1 { tests.remove(0) } else { join(tests) })
    }

    /// A comparison, a test of existence, or a condition in parentheses.
    fn test(&mut self) -> Result<Test, PathError> {
        let negation = self.skip_blanks();
        let is_negated = self.take("!");
        let test = if self.take("(") {
            let test = self.nested()?;
            self.expect(")", if self.rest.trim().is_empty() { "lacks a closing )" } else { NEEDS_OPERATOR })?;
            test
        } else {
            self.comparison_or_existence()?
        };
        match test {
            Test::Compare(..) if is_negated && !negation[1..].trim_start().starts_with('(') => {
                Err(self.error_at(negation, "has ! before a comparison, which then needs parentheses: !($.a == 1)"))
            }
            test if is_negated => Ok(Test::Not(Box::new(test))),
            test => Ok(test),
        }
    }

    fn comparison_or_existence(&mut self) -> Result<Test, PathError> {
        let start = self.skip_blanks();
        let left = self.operand()?;
        let comparison = Comparison::ALL.into_iter().find(|comparison| self.take(comparison.sign()));
        match (left, comparison) {
            (_, None) if self.rest.starts_with('=') => Err(self.error("has =, but equality is written ==")),
            (Operand::Query(query), None) => Ok(Test::Exists(query)),
            (_, None) => Err(self.error_at(start, "has a value that is compared with nothing")),
            (left, Some(comparison)) => {
                let left = self.single(left, start)?;
                let start = self.skip_blanks();
                let right = self.operand()?;
                Ok(Test::Compare(left, comparison, self.single(right, start)?))
            }
        }
    }

    /// Refuses a side of a comparison that could be many values.
    fn single(&self, operand: Operand, start: &str) -> Result<Operand, PathError> {
        if matches!(&operand, Operand::Query(query) if query.steps.iter().any(Step::is_wildcard)) {
            let cause = "compares many values at once; to ask whether one of them fits, write $.tags[?@ == 'x']";
            return Err(self.error_at(start, cause));
        }
        Ok(operand)
    }

    fn operand(&mut self) -> Result<Operand, PathError> {
        let start = self.rest;
        match start.chars().next() {
            Some('@') if !self.is_in_filter => Err(self.error("has @ outside a filter; the record is $")),
            Some(root @ ('$' | '@')) => {
                self.rest = &start[1..];
                Ok(Operand::Query(Query { is_relative: root == '@', steps: self.steps(&|_| None)? }))
            }
            Some('\'' | '"') => self.string().map(Operand::Text),
            Some('-' | '0'..='9') => {
                let number = self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '+' | '.'));
                match number.parse::<serde_json::Number>() {
                    Ok(_) => Ok(Operand::Number(number.to_owned())),
                    Err(_) => Err(self.error_at(start, "has a number that JSON does not allow; text needs quotes")),
                }
            }
            _ => match self.take_while(char::is_alphanumeric) {
                "null" => Ok(Operand::Null),
                "true" => Ok(Operand::Bool(true)),
                "false" => Ok(Operand::Bool(false)),
                "" => Err(self.error("needs a path, a number, text in quotes, true, false or null here")),
                _ if self.rest.starts_with('(') => Err(self.error_at(start, "calls a function, and there are none")),
                _ => Err(self.error_at(start, "has a bare word; a path starts with $, and text needs quotes")),
            },
        }
    }
}
