//! The steps of a walk inside the arrays and objects that lead to the records.

use xxhash_rust::xxh3::xxh3_128;

use super::cursor::{Frame, Next};
use super::delivery::{Consumer, Origin};
use super::notes::Note;
use super::records::SilverForm;
use super::walker::Walker;
use crate::parse::{Failed, Key, Kind, Numbers, Parsed, conflict};
use crate::path::Step;
use crate::report::Reason;
use crate::stats::Repair;

impl Walker<'_, '_> {
    #[inline(always)]
    pub(super) fn frame(&mut self) -> &mut Frame {
        self.cursor.frames.last_mut().expect("a container is open")
    }

    /// The next element or member of the innermost open container.
    #[inline(always)]
    pub(super) fn child(&mut self, start: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
        if !self.is_plain || self.cursor.frames.len() != self.layout.item_depth {
            return self.other_child(start, consumer);
        }
        let after = self.parse(start, start, Key::default())?;
        self.frame().next = Next::Separator;
        if self.deliver(Origin::Index(0), consumer) {
            self.write_child(None);
        }
        Ok(after)
    }

    /// As [`Self::child`], for all but the plain elements of an array of records.
    #[inline(never)]
    fn other_child(&mut self, start: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
        let (layout, depth) = (self.layout, self.cursor.frames.len());
        let (step, index) = (layout.step_in(depth), self.frame().index);
        let holds_records = depth == layout.item_depth || depth > layout.steps.len();
        if holds_records {
            self.fetch_later_values(start)?;
        }
        let (key, pos) = match step {
            Step::Name(_) | Step::Members => self.parser.key(start).map(|(key, pos)| (Some(key), pos))?,
            _ => (None, start),
        };
        let is_on_the_way = match (step, key) {
            (Step::Name(name), Some(key)) => self.parser.key_text(key) == *name,
            (Step::Index(wanted), _) => *wanted as u64 == index,
            _ => true,
        };
        let is_counted = key.is_none()
            && (matches!(step, Step::Index(_)) && !self.frame().found
                || layout.counts_records && depth == layout.item_depth
                || self.is_index_wanted());
        let after = if !is_on_the_way {
            self.sibling(start, key, pos)?
        } else if holds_records && !(depth == layout.item_depth && self.leads_to_array(pos)?) {
            self.item(start, key, pos, consumer)?
        } else {
            self.enter(start, key, pos)?
        };
        if let (Step::Members, Some(key)) = (step, key) {
            let hash = xxh3_128(self.parser.key_text(key).as_bytes());
            self.notes.push(Note::Key { depth, hash: [0, 32, 64].map(|shift| (hash >> shift) as u32), offset: start });
        }
        let frame = &mut self.cursor.frames[depth - 1];
        (frame.next, frame.index) = (Next::Separator, index + u64::from(is_counted));
        Ok(after)
    }

    /// Whether the steps after the last wildcard lead from the item at `pos` to an array. Its elements are then the
    /// records, and may be too many for the tape. Any other item is parsed whole.
    fn leads_to_array(&mut self, pos: usize) -> Parsed<bool> {
        let (tail, repairs) = (self.layout.tail(), self.parser.repairs);
        let mut found = Some(pos).filter(|_| !tail.is_empty());
        for (passed, step) in tail.iter().enumerate() {
            let Some(container) = found else { break };
            let depth = self.cursor.frames.len() + passed + 1;
            found = self.parser.find_child(container, depth, |name, index| match step {
                Step::Name(wanted) => name == Some(wanted),
                step => name.is_none() && *step == Step::Index(index),
            })?;
        }
        self.parser.repairs = repairs;
        Ok(found.is_some_and(|pos| matches!(self.parser.bytes[pos], b'[' | b'(')))
    }

    /// A child that is a record or holds one. It starts at `start`, and its value at `pos`.
    fn item(&mut self, start: usize, key: Option<Key>, pos: usize, consumer: &mut impl Consumer) -> Parsed<usize> {
        // The key of a record says nothing about the keys inside it, which the parser guesses from it.
        let after = self.parse(start, pos, Key::default())?;
        let index = self.frame().index;
        let is_tail = self.cursor.frames.len() > self.layout.item_depth;
        let has_own_values = !is_tail && self.layout.has_values_in_items;
        if has_own_values {
            self.capture_key(key, index, start);
            self.capture_in_item(after);
        }
        let origin = if is_tail { Origin::Tail } else { key.map_or(Origin::Index(index), Origin::Key) };
        if self.deliver(origin, consumer) {
            self.write_child(key);
        }
        if has_own_values {
            self.forget_values();
        }
        Ok(after)
    }

    /// A child that is the next container on the way to the records.
    fn enter(&mut self, start: usize, key: Option<Key>, pos: usize) -> Parsed<usize> {
        let inner = self.frame_at(pos)?;
        if self.layout.step_in(self.cursor.frames.len()).is_wildcard() {
            let index = self.frame().index;
            self.capture_key(key, index, start);
        } else {
            self.note_member(start, key, None)?;
        }
        self.frame().found = true;
        self.begin_silver_child(key);
        Ok(self.open(inner, pos))
    }

    /// A child beside the way to the records, which only silver and envelope columns keep.
    fn sibling(&mut self, start: usize, key: Option<Key>, pos: usize) -> Parsed<usize> {
        let after = self.parse(start, pos, key.unwrap_or_default())?;
        let hash = xxh3_128(&self.parser.parsed().canonical(Numbers::AsWritten));
        if self.note_member(start, key, Some(hash))? {
            let index = self.frame().index;
            self.capture_sibling(key, index, after);
            self.write_child(key);
        }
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

    /// The container at `pos`, if it is of the kind that the next step needs.
    pub(super) fn frame_at(&mut self, pos: usize) -> Parsed<Frame> {
        let needs_object = matches!(self.layout.step_in(self.cursor.frames.len() + 1), Step::Name(_) | Step::Members);
        let found = match (self.parser.bytes[pos], needs_object) {
            (b'{', true) => return Ok(Frame { closer: b'}', ..Frame::default() }),
            (b'[', false) => return Ok(Frame { closer: b']', ..Frame::default() }),
            (b'(', false) => return Ok(Frame { closer: b')', ..Frame::default() }),
            (b'{', _) => {
                return Err(self.no_records(pos, "this is an object, not an array; .* takes an object's members"));
            }
            (b'[' | b'(', _) => Kind::Array,
            _ => self.parse(pos, pos, Key::default()).map(|_| self.parser.parsed().kind())?,
        };
        let needed = if needs_object { Kind::Object } else { Kind::Array };
        Err(self.no_records(pos, &format!("this is {}, not {}", found.with_article(), needed.with_article())))
    }

    fn no_records(&mut self, pos: usize, cause: &str) -> Failed {
        let records = &self.layout.reading.records;
        let container = if records.is_keyed() { "object" } else { "array" };
        self.parser.fail(Reason::Schema, pos, format!("there is no {container} of records at {records}: {cause}"))
    }

    pub(super) fn open(&mut self, frame: Frame, pos: usize) -> usize {
        if frame.closer == b')' {
            self.parser.repair(Repair::Tuple, pos);
        }
        self.write_punctuation(if frame.closer == b'}' { b"{" } else { b"[" });
        self.shape.has_containers = true;
        self.cursor.frames.push(frame);
        self.cursor.header = None;
        self.opened_at.push(pos);
        let depth = self.cursor.frames.len();
        if *self.layout.step_in(depth) == Step::Members {
            self.notes.push(Note::KeyedObject { depth });
        }
        pos + 1
    }

    pub(super) fn close(&mut self, pos: usize) -> Parsed<usize> {
        let &mut Frame { closer, next, found, has_comma, .. } = self.frame();
        let depth = self.cursor.frames.len();
        match self.layout.step_in(depth) {
            Step::Name(name) if !found => {
                return Err(self.no_records(pos, &format!("the object that ends here has no {name:?}")));
            }
            Step::Index(_) if !found => return Err(self.no_records(pos, "the array that ends here is too short")),
            _ if next == Next::Child => self.parser.trailing_comma(pos, closer),
            _ if next == Next::Separator && closer == b')' && !has_comma => self.parser.require_tuple_comma(pos)?,
            _ => {}
        }
        self.write_punctuation(if closer == b'}' { b"}" } else { b"]" });
        self.capture_absent(pos);
        self.cursor.frames.pop();
        self.cursor.header = None;
        self.forget_values();
        let size = self.opened_at.pop().map_or(0, |start| pos - start);
        if depth == 1 {
            self.write_punctuation(b"\n");
        } else if self.layout.step_in(depth - 1).is_wildcard() {
            // The cursor is the same between any two children of a wildcard, so chunks are best cut there.
            self.shape.largest_record = self.shape.largest_record.max(size);
        }
        Ok(pos + 1)
    }

    /// Writes the value on the tape to silver as a child of the innermost container.
    #[inline(always)]
    fn write_child(&mut self, key: Option<Key>) {
        self.begin_silver_child(key);
        if let Some((SilverForm::Documents, out)) = &mut self.silver {
            self.parser.parsed().write_compact(out);
        }
    }

    #[inline(always)]
    fn begin_silver_child(&mut self, key: Option<Key>) {
        if std::mem::replace(&mut self.frame().wrote_child, true) {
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
