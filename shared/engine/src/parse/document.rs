//! One document held in memory, such as a schema or a page of an API.

use super::parser::{Parsed, Parser};
use super::scan::PADDING;
use super::tape::{Key, Kind, Tape, Value};
use crate::decode::invalid_utf8;
use crate::limits::{LARGEST_RECORD, Limits};
use crate::report::{Fault, Position, Problem, Reason, Report};
use crate::stats::Repairs;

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
        Ok(Self { tape: Tape { text: padded.into(), nodes }, repairs })
    }

    pub fn root(&self) -> Value<'_> {
        self.tape.value(0)
    }

    pub fn repairs(&self) -> &Repairs {
        &self.repairs
    }
}

fn report(text: &str, fault: Fault) -> Report {
    Report::single(fault.reason, Problem::new(fault.message).at(Position::after(&text[..fault.offset])))
}

impl Parser<'_> {
    fn only_value(&mut self) -> Parsed<()> {
        let start = self.skip_blanks(if self.text.starts_with('\u{feff}') { 3 } else { 0 })?;
        if self.is_end(start) {
            return Err(self.fail(Reason::Empty, start, "there is no JSON here: it is empty"));
        }
        self.refuse_markup(start)?;
        let after = self.parse(start, Key::default(), 0)?;
        let end = self.skip_blanks(after)?;
        if self.is_end(end) { Ok(()) } else { Err(self.expected(end, "the end of the document")) }
    }

    /// A gateway's error page is the commonest thing that is saved in place of JSON, and pasted text the next.
    pub(crate) fn refuse_markup(&mut self, pos: usize) -> Parsed<()> {
        match self.bytes[pos] {
            b'<' => {
                Err(self
                    .refuse(pos, "this is HTML or XML, not JSON: probably an error page was saved instead of the data"))
            }
            b'`' => Err(self.refuse(pos, "this is a Markdown code fence, not JSON: remove the ``` lines")),
            _ => Ok(()),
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
