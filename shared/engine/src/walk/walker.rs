//! The loop of a walk over one chunk, and its steps between documents. A step changes nothing unless it succeeds.

use std::sync::Arc;

use super::cursor::{Cursor, Next};
use super::delivery::{Consumer, Origin};
use super::envelope::Captured;
use super::layout::Layout;
use super::notes::{LateValues, Note};
use super::records::{Records, SilverForm};
use crate::limits::Limits;
use crate::parse::{Failed, Key, Kind, NamedArray, Parsed, Parser};
use crate::report::{Fault, Reason};
use crate::stats::AllowedRepairs;

#[derive(Clone, Debug, Default)]
pub enum Stop {
    /// The text is used up, or what remains of it needs more.
    #[default]
    Exhausted,
    /// The consumer asked for a pause.
    Full,
    Refused(Fault),
    /// The file was taken for JSON Lines, and is not.
    NotLines,
    /// The next records need an envelope value that comes long after them.
    NeedsLateValues,
}

impl Stop {
    /// Whether this pass over the file cannot go on.
    pub fn ends_pass(&self) -> bool {
        !matches!(self, Self::Exhausted | Self::Full)
    }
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
    /// Records lie inside arrays or envelopes, or under a header row.
    pub has_containers: bool,
    pub largest_record: usize,
}

/// What a walk is for.
pub(super) enum Mode {
    Read,
    /// Only to see whether the text can be read.
    DryRun,
    /// To find these wanted values, by their numbers.
    LookAhead(Vec<(usize, Option<Arc<Captured>>)>),
    /// To note where wanted values are needed and found, for [`LateValues`].
    Collect,
}

pub struct Walker<'a, 'w> {
    pub(super) parser: &'w mut Parser<'a>,
    pub(super) cursor: &'w mut Cursor,
    pub(super) layout: &'w Layout<'w>,
    pub(super) limits: &'w Limits,
    pub(super) late: &'w LateValues,
    /// Where the chunk starts in the file's text, if that is known.
    pub offset: Option<u64>,
    pub(super) mode: Mode,
    /// Whether records are the elements of arrays, or whole documents, and need nothing from around them.
    pub(super) is_plain: bool,
    pub(super) silver: Option<(SilverForm, &'w mut Vec<u8>)>,
    pub shape: Shape,
    pub notes: Vec<Note>,
    /// Where the innermost open containers start, as far as they opened in this chunk.
    pub(super) opened_at: Vec<usize>,
    pub(super) named: NamedArray,
    /// Why the last step failed, if the parser holds no fault.
    pub(super) interruption: Option<Stop>,
    /// Whether a walk ends at the first line break between documents.
    pub(super) stops_at_line_break: bool,
}

impl<'a, 'w> Walker<'a, 'w> {
    pub fn new(
        parser: &'w mut Parser<'a>,
        cursor: &'w mut Cursor,
        layout: &'w Layout<'w>,
        late: &'w LateValues,
    ) -> Self {
        let reading = layout.reading;
        // Waiting for more text than a record may have would count as a record that is too large.
        parser.line_reach = parser.line_reach.min(reading.limits.record_bytes);
        if reading.repairs != AllowedRepairs::ALL {
            parser.log_repairs();
        }
        let has_context = layout.counts_records || layout.has_header || reading.records.is_keyed();
        Self {
            parser,
            cursor,
            layout,
            limits: &reading.limits,
            late,
            offset: None,
            mode: Mode::Read,
            is_plain: !has_context && layout.wanted.is_empty() && layout.tail().is_empty(),
            silver: None,
            shape: Shape::default(),
            notes: Vec::new(),
            opened_at: Vec::new(),
            named: NamedArray::default(),
            interruption: None,
            stops_at_line_break: false,
        }
    }

    pub fn write_silver(&mut self, form: SilverForm, out: &'w mut Vec<u8>) {
        self.silver = Some((form, out));
    }

    /// Makes this a walk that delivers no records, and whose notes lead to the file's [`LateValues`].
    pub fn collect_late_values(&mut self) {
        self.mode = Mode::Collect;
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
        let (reason, message) = match self.cursor.wrapper.missing_end() {
            Some(end) => (Reason::Truncated, format!("the file ends {end}: it was cut off")),
            None if self.cursor.has_begun || self.layout.reading.records == Records::Lines => return Stop::Exhausted,
            None => (Reason::Empty, "the file holds no JSON: it is empty".to_owned()),
        };
        Stop::Refused(Fault { reason, offset: pos, message })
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
            match self.step(pos, consumer).and_then(|after| self.check_repairs().map(|()| after)) {
                Ok(after) => pos = after,
                Err(failed) => {
                    self.parser.repairs = repairs;
                    return (pos, self.stop_at(pos, failed));
                }
            }
        }
    }

    /// Runs `action` in another mode and undoes its steps. Returns its result, and the mode as it left it.
    pub(super) fn without_trace<T>(&mut self, mode: Mode, action: impl FnOnce(&mut Self) -> T) -> (T, Mode) {
        let before = (self.cursor.clone(), self.shape, self.parser.repairs, self.silver.take(), self.opened_at.clone());
        let (notes, own_mode) = (self.notes.len(), std::mem::replace(&mut self.mode, mode));
        let result = action(self);
        (*self.cursor, self.shape, self.parser.repairs, self.silver, self.opened_at) = before;
        self.notes.truncate(notes);
        (result, std::mem::replace(&mut self.mode, own_mode))
    }

    pub(super) fn pass_line_breaks(&mut self, count: usize) {
        self.shape.outer_line_breaks += count as u64;
        self.cursor.line_breaks = (usize::from(self.cursor.line_breaks) + count).min(2) as u8;
    }

    /// What it means that the step at `pos` failed.
    #[cold]
    pub(super) fn stop_at(&mut self, pos: usize, failed: Failed) -> Stop {
        if let Some(stop) = self.interruption.take() {
            return stop;
        }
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
    fn check_repairs(&mut self) -> Parsed<()> {
        let allowed = self.layout.reading.repairs;
        if allowed == AllowedRepairs::ALL { Ok(()) } else { self.parser.refuse_other_repairs(allowed) }
    }

    #[inline(always)]
    fn check_size(&mut self, start: usize, end: usize) -> Parsed<()> {
        if end <= start + self.limits.record_bytes { Ok(()) } else { Err(self.too_large(start)) }
    }

    #[cold]
    fn too_large(&mut self, start: usize) -> Failed {
        let advice = match self.layout.reading.records {
            Records::Elements if self.cursor.frames.is_empty() => {
                "if it is an envelope or is keyed by id, say where its records are with `records`"
            }
            _ => "a quote or bracket may be unclosed",
        };
        let limit = self.limits.record_bytes;
        let message =
            format!("the record that starts here is larger than {limit} bytes (limits.record_bytes); {advice}");
        self.parser.fail(Reason::Limit, start, message)
    }

    #[inline(always)]
    pub(super) fn step(&mut self, pos: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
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
                (frame.next, frame.has_comma) = (Next::Child, true);
                Ok(pos + 1)
            }
            Next::Separator => Err(self.parser.expected_separator(usize::MAX, pos, frame.closer)),
            Next::FirstChild | Next::Child => self.child(pos, consumer),
        }
    }

    #[inline(always)]
    fn document(&mut self, pos: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
        let (first, records) = (self.parser.bytes[pos], &self.layout.reading.records);
        let is_record = match (first, records) {
            (b'{', Records::Elements) => true,
            (b'{' | b'[' | b'(', _) => self.layout.steps.is_empty(),
            (_, Records::Lines) => true,
            (b'"', _) if self.layout.steps.is_empty() && self.parser.is_json_in_string(pos)? => true,
            _ => return self.between_documents(pos),
        };
        let is_scalars = if matches!(first, b'[' | b'(') { self.parser.is_array_of_scalars(pos)? } else { Some(false) };
        self.check_neighbours(pos, is_scalars)?;
        if is_record {
            let after = self.parse(pos, pos, Key::default())?;
            self.deliver_document(is_scalars, consumer);
            Ok(after)
        } else {
            let frame = self.frame_at(pos)?;
            self.begin_document(is_scalars);
            Ok(self.open(frame, pos))
        }
    }

    /// Refuses a document that cannot follow what came before it.
    #[inline(always)]
    fn check_neighbours(&mut self, pos: usize, is_scalars: Option<bool>) -> Parsed<()> {
        let Cursor { has_begun, line_breaks, was_scalars, wrapper, .. } = *self.cursor;
        if !wrapper.allows_document(!has_begun) {
            Err(self.parser.after_wrapper(pos))
        } else if line_breaks == 0 && was_scalars.zip(is_scalars).is_some_and(|(was, is)| was != is) {
            let cause = "a list in brackets shares this line with another kind of document, so it is probably a \
                log's prefix or suffix, and no record; remove it";
            Err(self.parser.refuse(pos, cause))
        } else {
            Ok(())
        }
    }

    /// The document on the tape is itself a record.
    #[inline(always)]
    pub(super) fn deliver_document(&mut self, is_scalars: Option<bool>, consumer: &mut impl Consumer) {
        self.begin_document(is_scalars);
        let index = self.cursor.documents;
        self.cursor.documents += u64::from(self.layout.counts_records);
        if self.deliver(Origin::Index(index), consumer)
            && let Some((SilverForm::Documents, out)) = &mut self.silver
        {
            self.parser.parsed().write_compact(out);
            out.push(b'\n');
        }
    }

    #[inline(always)]
    fn begin_document(&mut self, is_scalars: Option<bool>) {
        self.shape.documents += 1;
        let cursor = &mut *self.cursor;
        self.shape.uneven_lines |= cursor.line_breaks != u8::from(cursor.has_begun);
        (cursor.has_begun, cursor.comma_allowed, cursor.line_breaks, cursor.was_scalars) = (true, true, 0, is_scalars);
    }

    #[cold]
    fn between_documents(&mut self, pos: usize) -> Parsed<usize> {
        let (separator, cursor) = (self.parser.char_at(pos), &mut *self.cursor);
        match separator {
            ',' if cursor.comma_allowed && !cursor.wrapper.holds_one() => cursor.comma_allowed = false,
            '\u{feff}' => {}
            _ => {
                let wanted = if cursor.has_begun { "another object or array" } else { "a JSON object or array" };
                return match self.parser.skip_wrapper(pos, &mut cursor.wrapper, !cursor.has_begun)? {
                    Some(after) => Ok(after),
                    None if !cursor.wrapper.allows_document(!cursor.has_begun) => Err(self.parser.after_wrapper(pos)),
                    None => Err(self.parser.no_document(pos, wanted)),
                };
            }
        }
        self.shape.has_separators = true;
        Ok(pos + separator.len_utf8())
    }

    /// Puts the value at `pos` on the tape, for a child that began at `start`.
    #[inline(always)]
    pub(super) fn parse(&mut self, start: usize, pos: usize, key: Key) -> Parsed<usize> {
        let after = self.parser.parse(pos, key, self.cursor.frames.len())?;
        self.check_size(start, after)?;
        self.shape.largest_record = self.shape.largest_record.max(after - start);
        if !matches!(self.parser.parsed().kind(), Kind::Array | Kind::Object) {
            self.check_after_scalar(after)?;
        }
        self.check_repairs()?;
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
}
