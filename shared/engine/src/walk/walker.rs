//! Walks the documents of a file and the arrays and envelopes around its records, one chunk of text at a time.
//!
//! Only a record is ever on the tape. Everything around it is a [`Cursor`], so a walk can stop between any two
//! steps and go on in another chunk, on another thread. A step changes nothing unless it succeeds.

use xxhash_rust::xxh3::xxh3_128;

use super::records::{Records, SilverForm};
use crate::limits::Limits;
use crate::parse::{Failed, Key, Kind, Numbers, Parsed, Parser, Value, conflict};
use crate::path::Step;
use crate::report::{Fault, Reason};
use crate::stats::{Repair, Repairs};

pub trait Consumer {
    /// Returns whether the record goes on to silver.
    fn record(&mut self, record: Value<'_>) -> bool;
    fn damaged_line(&mut self, fault: Fault);
    /// Whether the walk should pause before its next step.
    fn is_full(&self) -> bool;
}

#[derive(Clone, Debug, Default)]
pub enum Stop {
    /// The text is used up, or what remains of it needs more.
    #[default]
    Exhausted,
    Full,
    Refused(Fault),
    /// The file was taken for JSON Lines, and is not.
    NotLines,
}

/// Where a walk stands in its file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cursor {
    pub(super) frames: Vec<Frame>,
    has_begun: bool,
    comma_allowed: bool,
    /// Since the last document, up to two.
    line_breaks: u8,
    /// The indent of a damaged line that left a document open.
    pub(super) open_line: Option<usize>,
}

/// An open container on the way to the records.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Frame {
    closer: u8,
    next: Next,
    /// Elements passed while looking for an index.
    passed: i64,
    found: bool,
    has_comma: bool,
    wrote_item: bool,
    /// Hashes of an envelope's keys and values. The member that holds the records streams by, and has none.
    members: foldhash::HashMap<u128, Option<u128>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Next {
    #[default]
    FirstItem,
    Item,
    Separator,
}

/// What a walk saw of the file's form.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    pub documents: u64,
    /// Line breaks between documents rather than inside them.
    pub outer_line_breaks: u64,
    /// Documents share a line, or a blank line lies among them.
    pub uneven_lines: bool,
    /// Commas or BOMs stand between documents.
    pub has_separators: bool,
    /// Records lie inside arrays or envelopes.
    pub has_containers: bool,
    pub largest_record: usize,
}

pub struct Walker<'a, 'w> {
    pub(super) parser: &'w mut Parser<'a>,
    pub(super) cursor: &'w mut Cursor,
    pub(super) records: &'w Records,
    pub(super) limits: &'w Limits,
    pub(super) silver: Option<(SilverForm, &'w mut Vec<u8>)>,
    pub(super) shape: Shape,
    /// Whether a walk ends at the first line break between documents.
    pub(super) stops_at_line_break: bool,
}

impl<'a, 'w> Walker<'a, 'w> {
    pub fn new(parser: &'w mut Parser<'a>, cursor: &'w mut Cursor, records: &'w Records, limits: &'w Limits) -> Self {
        Self { parser, cursor, records, limits, silver: None, shape: Shape::default(), stops_at_line_break: false }
    }

    pub fn write_silver(&mut self, form: SilverForm, out: &'w mut Vec<u8>) {
        self.silver = Some((form, out));
    }

    pub fn findings(&self) -> (Shape, Repairs) {
        (self.shape, self.parser.repairs)
    }

    /// Walks as far as the text allows. Returns where it stopped, and why.
    pub fn walk(&mut self, consumer: &mut impl Consumer) -> (usize, Stop) {
        match self.steps(0, consumer) {
            (pos, Stop::Exhausted) if !self.parser.is_partial => (pos, self.end_of_file(pos)),
            stopped => stopped,
        }
    }

    pub(super) fn end_of_file(&mut self, pos: usize) -> Stop {
        self.shape.uneven_lines |= self.cursor.line_breaks > 1;
        if self.cursor.has_begun || *self.records == Records::Lines {
            return Stop::Exhausted;
        }
        Stop::Refused(Fault {
            reason: Reason::Empty,
            offset: pos,
            message: "the file holds no JSON: it is empty".to_owned(),
        })
    }

    pub(super) fn steps(&mut self, mut pos: usize, consumer: &mut impl Consumer) -> (usize, Stop) {
        loop {
            let blanks = pos;
            pos = self.parser.skip_white_space(pos);
            if self.cursor.frames.is_empty() {
                let line_breaks = self.parser.bytes[blanks..pos].iter().filter(|&&byte| byte == b'\n').count();
                if line_breaks > 0 && self.stops_at_line_break {
                    return (blanks, Stop::Full);
                }
                self.pass_line_breaks(line_breaks);
            }
            if self.parser.is_end(pos) && (self.parser.is_partial || self.cursor.frames.is_empty()) {
                return (pos, Stop::Exhausted);
            }
            if consumer.is_full() && !self.parser.within_line && !self.stops_at_line_break {
                return (pos, Stop::Full);
            }
            let repairs = self.parser.repairs;
            match self.step(pos, consumer) {
                Ok(after) => pos = after,
                Err(failed) => {
                    self.parser.repairs = repairs;
                    return (pos, self.stop_at(pos, failed));
                }
            }
        }
    }

    pub(super) fn pass_line_breaks(&mut self, count: usize) {
        self.shape.outer_line_breaks += count as u64;
        self.cursor.line_breaks = (usize::from(self.cursor.line_breaks) + count).min(2) as u8;
    }

    #[cold]
    fn stop_at(&mut self, pos: usize, failed: Failed) -> Stop {
        let fault = self.parser.take_fault(failed);
        let ran_out = fault.reason == Reason::Truncated;
        let reach = if ran_out && !self.parser.within_line { self.parser.end } else { fault.offset };
        match self.check_size(pos, reach) {
            Err(failed) => Stop::Refused(self.parser.take_fault(failed)),
            Ok(()) if ran_out && self.parser.is_partial => Stop::Exhausted,
            Ok(()) => Stop::Refused(fault),
        }
    }

    #[inline(always)]
    fn check_size(&mut self, start: usize, end: usize) -> Parsed<()> {
        if end <= start + self.limits.record_bytes { Ok(()) } else { Err(self.too_large(start)) }
    }

    #[cold]
    fn too_large(&mut self, start: usize) -> Failed {
        let advice = match self.records {
            Records::Elements if self.cursor.frames.is_empty() => "if it is an envelope, name its array with `records`",
            _ => "a quote or bracket may be unclosed",
        };
        let limit = self.limits.record_bytes;
        let message =
            format!("the record that starts here is larger than {limit} bytes (limits.record_bytes); {advice}");
        self.parser.fail(Reason::Limit, start, message)
    }

    #[inline(always)]
    fn step(&mut self, pos: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
        let byte = self.parser.bytes[pos];
        if matches!(byte, b'/' | b'#' | 0x80..)
            && let Some(after) = self.parser.skip_repaired_blank(pos)?
        {
            self.check_size(pos, after)?;
            return Ok(after);
        }
        let Some(frame) = self.cursor.frames.last_mut() else {
            return self.document(pos, consumer);
        };
        match frame.next {
            _ if byte == frame.closer => self.close(pos),
            Next::Separator if byte == b',' => {
                (frame.next, frame.has_comma) = (Next::Item, true);
                Ok(pos + 1)
            }
            Next::Separator => Err(self.parser.expected_separator(usize::MAX, pos, frame.closer)),
            Next::FirstItem | Next::Item => self.item(pos, consumer),
        }
    }

    #[inline(always)]
    fn document(&mut self, pos: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
        let is_record = match (self.parser.bytes[pos], self.records) {
            (b'{', Records::Elements) => true,
            (b'{' | b'[' | b'(', records) => records.steps().is_empty(),
            (_, Records::Lines) => true,
            _ => return self.between_documents(pos),
        };
        if is_record {
            let after = self.parse(pos, pos, Key::default())?;
            self.deliver_document(consumer);
            Ok(after)
        } else {
            let frame = self.frame_at(pos)?;
            self.begin_document();
            Ok(self.open(frame, pos))
        }
    }

    /// The document on the tape is itself a record.
    #[inline(always)]
    pub(super) fn deliver_document(&mut self, consumer: &mut impl Consumer) {
        self.begin_document();
        let record = self.parser.parsed();
        if consumer.record(record)
            && let Some((_, out)) = &mut self.silver
        {
            record.write_compact(out);
            out.push(b'\n');
        }
    }

    #[inline(always)]
    fn begin_document(&mut self) {
        self.shape.documents += 1;
        self.shape.uneven_lines |= self.cursor.line_breaks != u8::from(self.cursor.has_begun);
        (self.cursor.has_begun, self.cursor.comma_allowed, self.cursor.line_breaks) = (true, true, 0);
    }

    #[cold]
    fn between_documents(&mut self, pos: usize) -> Parsed<usize> {
        let separator = self.parser.char_at(pos);
        match separator {
            ',' if self.cursor.comma_allowed => self.cursor.comma_allowed = false,
            '\u{feff}' => {}
            _ => {
                self.parser.refuse_markup(pos)?;
                let wanted = if self.cursor.has_begun { "another object or array" } else { "a JSON object or array" };
                return Err(self.parser.expected(pos, wanted));
            }
        }
        self.shape.has_separators = true;
        Ok(pos + separator.len_utf8())
    }

    /// Puts the value at `pos` on the tape, for an item that began at `start`.
    #[inline(always)]
    pub(super) fn parse(&mut self, start: usize, pos: usize, key: Key) -> Parsed<usize> {
        let after = self.parser.parse(pos, key, self.cursor.frames.len())?;
        self.check_size(start, after)?;
        self.shape.largest_record = self.shape.largest_record.max(after - start);
        if !matches!(self.parser.parsed().kind(), Kind::Array | Kind::Object) {
            self.check_after_scalar(after)?;
        }
        Ok(after)
    }

    /// What follows a scalar can change it: more digits, a letter that makes its quote an apostrophe, or a comment
    /// that is really its rest. The next step could not tell, since its chunk may start there.
    fn check_after_scalar(&mut self, after: usize) -> Parsed<()> {
        let parser = &mut *self.parser;
        if parser.is_partial && after + usize::from(parser.bytes[after] == b' ') >= parser.end {
            return Err(parser.ran_out(after, "after a value"));
        }
        if matches!(parser.bytes[after], b'#' | b'/') {
            let repairs = parser.repairs;
            parser.skip_repaired_blank(after)?;
            parser.repairs = repairs;
        }
        Ok(())
    }

    /// The next element or member of the innermost open container.
    #[inline(always)]
    fn item(&mut self, start: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
        if self.cursor.frames.len() < self.records.steps().len() {
            return self.envelope_item(start);
        }
        let after = self.parse(start, start, Key::default())?;
        self.frame().next = Next::Separator;
        if consumer.record(self.parser.parsed()) {
            self.begin_silver_item(None);
            if let Some((form, out)) = &mut self.silver {
                self.parser.parsed().write_compact(out);
                out.extend((*form == SilverForm::Lines).then_some(b'\n'));
            }
        }
        Ok(after)
    }

    /// An item above the records: either the way down to them, or a value that only silver keeps.
    fn envelope_item(&mut self, start: usize) -> Parsed<usize> {
        let step = &self.records.steps()[self.cursor.frames.len() - 1];
        let (key, pos, leads_to_records) = match step {
            Step::Name(name) => {
                let (key, pos) = self.parser.key(start)?;
                (Some(key), pos, self.parser.key_text(key) == *name)
            }
            Step::Index(index) => (None, start, !self.frame().found && self.frame().passed == *index),
            _ => (None, start, true),
        };
        let after = if leads_to_records {
            let inner = self.frame_at(pos)?;
            self.note_member(start, key, None)?;
            (self.frame().found, self.frame().next) = (true, Next::Separator);
            self.begin_silver_item(key);
            self.open(inner, pos)
        } else {
            let after = self.parse(start, pos, key.unwrap_or_default())?;
            let is_new =
                self.note_member(start, key, Some(xxh3_128(&self.parser.parsed().canonical(Numbers::AsWritten))))?;
            let frame = self.frame();
            frame.next = Next::Separator;
            frame.passed += i64::from(key.is_none() && !frame.found);
            if is_new {
                self.begin_silver_item(key);
                if let Some((SilverForm::Documents, out)) = &mut self.silver {
                    self.parser.parsed().write_compact(out);
                }
            }
            after
        };
        Ok(after)
    }

    /// Remembers an envelope's member, and returns whether it is new.
    fn note_member(&mut self, start: usize, key: Option<Key>, value: Option<u128>) -> Parsed<bool> {
        let Some(key) = key else { return Ok(true) };
        let (key, most) = (self.parser.key_text(key), self.limits.columns);
        let hash = xxh3_128(key.as_bytes());
        match self.frame().members.get(&hash).copied() {
            Some(earlier) if earlier.is_some() && earlier == value => {
                self.parser.repair(Repair::RepeatedKey, start);
                Ok(false)
            }
            Some(None) => {
                Err(self.parser.refuse(start, format!("the key {key:?}, which holds the records, is repeated")))
            }
            Some(_) => Err(self.parser.refuse(start, conflict(&key))),
            None if self.frame().members.len() >= most => Err(self.parser.fail(
                Reason::Limit,
                start,
                format!("the envelope has more than {most} keys (limits.columns)"),
            )),
            None => Ok(self.frame().members.insert(hash, value).is_none()),
        }
    }

    #[inline(always)]
    fn frame(&mut self) -> &mut Frame {
        self.cursor.frames.last_mut().expect("a container is open")
    }

    /// The container at `pos`, if it is of the kind that the next step needs.
    fn frame_at(&mut self, pos: usize) -> Parsed<Frame> {
        let needs_object = matches!(self.records.steps()[self.cursor.frames.len()], Step::Name(_));
        let closer = match (self.parser.bytes[pos], needs_object) {
            (b'{', true) => b'}',
            (b'[', false) => b']',
            (b'(', false) => b')',
            (opener, _) => {
                let found = match opener {
                    b'{' => Kind::Object,
                    b'[' | b'(' => Kind::Array,
                    _ => self.parse(pos, pos, Key::default()).map(|_| self.parser.parsed().kind())?,
                };
                let needed = if needs_object { Kind::Object } else { Kind::Array };
                return Err(
                    self.no_records(pos, &format!("this is {}, not {}", found.with_article(), needed.with_article()))
                );
            }
        };
        Ok(Frame { closer, ..Frame::default() })
    }

    fn no_records(&mut self, pos: usize, cause: &str) -> Failed {
        self.parser.fail(Reason::Schema, pos, format!("there is no array of records at {}: {cause}", self.records))
    }

    fn open(&mut self, frame: Frame, pos: usize) -> usize {
        if frame.closer == b')' {
            self.parser.repair(Repair::Tuple, pos);
        }
        self.write_punctuation(if frame.closer == b'}' { b"{" } else { b"[" });
        self.shape.has_containers = true;
        self.cursor.frames.push(frame);
        pos + 1
    }

    fn close(&mut self, pos: usize) -> Parsed<usize> {
        let &mut Frame { closer, next, found, has_comma, .. } = self.frame();
        match &self.records.steps()[self.cursor.frames.len() - 1] {
            Step::Name(name) if !found => {
                return Err(self.no_records(pos, &format!("the object that ends here has no {name:?}")));
            }
            Step::Index(_) if !found => return Err(self.no_records(pos, "the array that ends here is too short")),
            _ if next == Next::Item => self.parser.trailing_comma(pos, closer),
            _ if next == Next::Separator && closer == b')' && !has_comma => self.parser.require_tuple_comma(pos)?,
            _ => {}
        }
        self.write_punctuation(if closer == b'}' { b"}" } else { b"]" });
        self.cursor.frames.pop();
        if self.cursor.frames.is_empty() {
            self.write_punctuation(b"\n");
        }
        Ok(pos + 1)
    }

    #[inline(always)]
    fn begin_silver_item(&mut self, key: Option<Key>) {
        if std::mem::replace(&mut self.frame().wrote_item, true) {
            self.write_punctuation(b",");
        }
        if let (Some(key), Some((SilverForm::Documents, out))) = (key, &mut self.silver) {
            key.write::<1>(self.parser.bytes, out);
        }
    }

    #[inline(always)]
    fn write_punctuation(&mut self, punctuation: &[u8; 1]) {
        if let Some((SilverForm::Documents, out)) = &mut self.silver {
            out.extend_from_slice(punctuation);
        }
    }
}
