//! Hands each record to its consumer, with its names and surroundings, and writes it to silver if it is accepted.

use std::sync::Arc;

use super::envelope::Captured;
use super::records::SilverForm;
use super::walker::{Mode, Walker};
use crate::parse::{Document, Key, Kind, NamedArray, Value};
use crate::path::{Path, Selected};
use crate::report::{Fault, Reason};

pub trait Consumer {
    /// Returns whether the record goes on to silver.
    fn record(&mut self, record: Value<'_>, context: Context<'_>) -> bool;
    /// There should be a record here, but none can be read. The walk goes on.
    fn unreadable_record(&mut self, fault: Fault);
    /// Whether the walk should pause before its next step.
    fn is_full(&self) -> bool;
}

/// Takes records without acting on them.
pub(super) struct Discard;

impl Consumer for Discard {
    fn record(&mut self, _: Value<'_>, _: Context<'_>) -> bool {
        true
    }

    fn unreadable_record(&mut self, _: Fault) {}

    fn is_full(&self) -> bool {
        false
    }
}

/// What columns can ask about a record's surroundings. These values need not lie on the record's tape, so a fault in
/// one is reported at the record.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// `$~`: the name or index of the record at the last wildcard of `records`. An index is there only if asked for.
    pub key: Option<Value<'a>>,
    envelope: &'a [Option<Arc<Captured>>],
}

impl<'a> Context<'a> {
    /// The value of the job's envelope path with this number. An error says why the path has none.
    pub fn envelope(&self, number: usize) -> Result<Option<Value<'a>>, &'a str> {
        match self.envelope.get(number).and_then(Option::as_deref) {
            Some(Captured::Value(document)) => Ok(Some(document.root())),
            Some(Captured::Unusable(cause)) => Err(cause),
            Some(Captured::Absent) | None => Ok(None),
        }
    }
}

/// Where the value on the tape lies in its file.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// It is a document or an item, with this index.
    Index(u64),
    /// It is an item with this key.
    Key(Key),
    /// It is an element of the array that the steps after the last wildcard lead to.
    Tail,
}

impl Walker<'_, '_> {
    /// Delivers the record that is on the tape, or lies in the item there. Returns whether it goes on to silver, where
    /// the caller writes it if silver keeps the file's own documents.
    #[inline(always)]
    pub(super) fn deliver(&mut self, origin: Origin, consumer: &mut impl Consumer) -> bool {
        if !self.is_plain {
            return self.deliver_with_context(origin, consumer);
        }
        let record = self.parser.parsed();
        let is_accepted = consumer.record(record, Context::default());
        write_line(&mut self.silver, record, is_accepted)
    }

    #[inline(never)]
    fn deliver_with_context(&mut self, origin: Origin, consumer: &mut impl Consumer) -> bool {
        if !matches!(self.mode, Mode::Read) {
            return true;
        }
        let (layout, names) = (self.layout, self.names());
        if let Origin::Key(key) = origin {
            self.parser.push_key(key);
        }
        let item = self.parser.parsed();
        let mut refuse = |message| {
            consumer.unreadable_record(Fault { reason: Reason::Schema, offset: item.offset(), message });
            false
        };
        let tail = if matches!(origin, Origin::Tail) { &[] } else { layout.tail() };
        let record = match Path::select_by(tail, item) {
            Ok(Some(Selected::Value(record))) if tail.is_empty() || record.kind() != Kind::Null => record,
            _ => {
                return refuse(format!(
                    "there is no record at {} in the value that starts here",
                    layout.reading.records
                ));
            }
        };
        if layout.has_header && names.is_none() {
            let header = self.cursor.header.insert(Arc::new(Captured::header(record)));
            self.shape.has_containers = true;
            return if let Captured::Unusable(cause) = &**header { refuse(cause.clone()) } else { true };
        }
        let record = match names.as_deref().map_or(Ok(record), |names| named(record, names, &mut self.named)) {
            Ok(record) => record,
            Err(message) => return refuse(message),
        };
        let (mut context, index) = (Context { key: None, envelope: &self.cursor.envelope }, &mut None);
        context.key = match origin {
            Origin::Index(at) => layout.counts_records.then(|| index.insert(Document::of_index(at)).root()),
            Origin::Key(_) => Some(self.parser.last_value()),
            Origin::Tail => layout.wanted_key.and_then(|number| context.envelope(number).ok()?),
        };
        let is_accepted = consumer.record(record, context);
        write_line(&mut self.silver, record, is_accepted)
    }
}

/// `record` as an object if it is an array, and otherwise as it is.
fn named<'a>(record: Value<'a>, names: &Captured, memory: &'a mut NamedArray) -> Result<Value<'a>, String> {
    match names {
        Captured::Unusable(cause) => Err(cause.clone()),
        _ if record.kind() != Kind::Array => Ok(record),
        Captured::Absent => Err("the envelope has nothing at the path of `names`".to_owned()),
        Captured::Value(names) if names.root().len() == record.len() => Ok(memory.fill(names, record)),
        Captured::Value(names) => Err(format!(
            "the number of values here is {}, and the number of `names` is {}",
            record.len(),
            names.root().len()
        )),
    }
}

/// Returns `is_accepted`.
#[inline(always)]
fn write_line(silver: &mut Option<(SilverForm, &mut Vec<u8>)>, record: Value<'_>, is_accepted: bool) -> bool {
    if is_accepted && let Some((SilverForm::Lines, out)) = silver {
        record.write_compact(out);
        out.push(b'\n');
    }
    is_accepted
}
