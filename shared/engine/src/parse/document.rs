//! One document held in memory, such as a schema or a page of an API.

use super::parser::{Parsed, Parser};
use super::scan::PADDING;
use super::tape::{Key, Kind, Tape, Value};
use super::wrapper::Wrapper;
use crate::decode::invalid_utf8;
use crate::limits::{LARGEST_RECORD, Limits};
use crate::report::{Fault, Position, Problem, Reason, Report};
use crate::stats::Repairs;

/// One parsed JSON value with its text, for small inputs such as a schema or a page of an API.
pub struct Document {
    tape: Tape<'static>,
    repairs: Repairs,
}

impl Document {
    /// Reads one value from UTF-8, with or without a BOM, and repairs what has one reading.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Report> {
        if bytes.len() > LARGEST_RECORD {
            return Err(Report::single(Reason::Limit, Problem::new("the document is larger than 1 GiB")));
        }
        let mut padded = String::from_utf8(bytes).map_err(|error| {
            let (valid, fault) = invalid_utf8(error.as_bytes(), true);
            report(valid, fault)
        })?;
        padded.extend(['\0'; PADDING]);
        let mut parser = Parser::new(&padded, false, Limits::default().depth);
        let parsed = parser.only_value().map_err(|failed| parser.take_fault(failed));
        let (repairs, nodes) = (parser.repairs, std::mem::take(&mut parser.tape.nodes));
        parser.finish();
        parsed.map_err(|fault| report(&padded, fault))?;
        Ok(Self { tape: Tape { text: padded.into(), nodes, origin: 0 }, repairs })
    }

    pub(super) fn of_tape(tape: Tape<'static>) -> Self {
        Self { tape, repairs: Repairs::default() }
    }

    /// The value.
    pub fn root(&self) -> Value<'_> {
        self.tape.value(0)
    }

    /// What was repaired to read it.
    pub fn repairs(&self) -> &Repairs {
        &self.repairs
    }
}

/// Documents are equal when they were read from the same text.
impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.root().kind() == other.root().kind() && self.tape.text == other.tape.text
    }
}

impl Eq for Document {}

fn report(text: &str, fault: Fault) -> Report {
    Report::single(fault.reason, Problem::new(fault.message).at(Position::after(&text[..fault.offset])))
}

impl Parser<'_> {
    fn only_value(&mut self) -> Parsed<()> {
        let mut wrapper = Wrapper::None;
        let start =
            self.skip_surroundings(if self.text.starts_with('\u{feff}') { 3 } else { 0 }, &mut wrapper, true)?;
        if self.is_end(start) {
            return Err(self.fail(Reason::Empty, start, "there is no JSON here: it is empty"));
        } else if !matches!(self.bytes[start], b'{' | b'[' | b'(' | b'"')
            && let Some(cause) = self.cause_of(start)?
        {
            return Err(self.refuse(start, cause));
        }
        let after = self.parse(start, Key::default(), 0)?;
        let end = self.skip_surroundings(after, &mut wrapper, false)?;
        match wrapper.missing_end() {
            _ if !self.is_end(end) => Err(self.expected(end, "the end of the document")),
            Some(missing) => Err(self.ran_out(end, missing)),
            None => Ok(()),
        }
    }

    /// The first position from `pos` that is neither blank nor a part of a wrapper.
    fn skip_surroundings(&mut self, mut pos: usize, wrapper: &mut Wrapper, is_first: bool) -> Parsed<usize> {
        loop {
            pos = self.skip_blanks(pos)?;
            match self.skip_wrapper(pos, wrapper, is_first)? {
                Some(after) => pos = after,
                None => return Ok(pos),
            }
        }
    }
}

impl Value<'_> {
    /// A copy as `serde_json` holds it, for schemas and messages. Records never take this slow way.
    pub fn to_serde(self) -> serde_json::Value {
        match self.kind() {
            Kind::Null => serde_json::Value::Null,
            Kind::Bool => self.as_bool().into(),
            Kind::Number => {
                serde_json::Value::Number(self.as_written().parse().expect("the parser checked the number"))
            }
            Kind::String => self.as_str().into(),
            Kind::Array => self.elements().map(Value::to_serde).collect(),
            Kind::Object => self.members().map(|(key, member)| (key, member.to_serde())).collect(),
        }
    }
}
