//! Values outside the records that the records need: envelope columns, and names for their elements.
//!
//! A value that comes before its records is kept as the walk passes it. For one that comes after them, the walk looks
//! ahead in the text at hand. If that is too far, the file gets a pass that only collects such [`LateValues`].
//!
//! [`LateValues`]: super::LateValues

use std::sync::Arc;

use super::cursor::Next;
use super::delivery::Discard;
use super::layout::Wanted;
use super::notes::Note;
use super::walker::{Mode, Stop, Walker};
use crate::parse::{Document, Failed, Key, Kind, Parsed, Value};
use crate::path::{Path, Selected, Step};
use crate::report::abridged;

/// A wanted value, copied out of its chunk.
#[derive(PartialEq, Eq)]
pub enum Captured {
    Absent,
    /// For names, an object that has them as its keys.
    Value(Document),
    /// Why there is no usable value.
    Unusable(String),
}

impl Captured {
    /// What `steps`, the end of `path`, lead to from `value`.
    fn select(path: &Path, steps: &[Step], value: Value<'_>) -> Self {
        match Path::select_by(steps, value) {
            Ok(Some(selected)) => Self::of(selected),
            Ok(None) => Self::Absent,
            Err(obstacle) => Self::Unusable(format!("the envelope path {path} {obstacle}")),
        }
    }

    fn of(selected: Selected<'_>) -> Self {
        Self::Value(match selected {
            Selected::Value(value) => Document::copy_of(value),
            Selected::Index(index) => Document::of_index(index as u64),
            Selected::Name(_) => {
                let mut json = Vec::new();
                selected.write_compact(&mut json);
                Document::parse(json).expect("a name is written as JSON")
            }
        })
    }

    fn select_names(steps: &[Step], value: Value<'_>) -> Self {
        match Path::new(steps.to_vec()).all(value).as_slice() {
            names if steps.iter().any(Step::is_wildcard) => Self::names(names.iter().copied()),
            &[row] => Self::header(row),
            _ => Self::Absent,
        }
    }

    /// The names in an array of them.
    pub(super) fn header(row: Value<'_>) -> Self {
        if row.kind() == Kind::Array {
            return Self::names(row.elements());
        }
        Self::Unusable(format!(
            "`names` leads to {}, not to an array of names; if each line is a row, set records = \"$\"",
            row.kind().with_article()
        ))
    }

    fn names<'a>(names: impl Iterator<Item = Value<'a>>) -> Self {
        let mut object = serde_json::Map::new();
        for name in names {
            // A data frame with no header numbers its columns.
            let Some(text) = name.as_str().or(name.as_number().map(Into::into)) else {
                let kind = name.kind().with_article();
                return Self::Unusable(format!(
                    "one of the `names` is {kind}, not text; a path can go on, as in $.columns[*].name"
                ));
            };
            if object.insert(text.to_string(), 0.into()).is_some() {
                return Self::Unusable(format!("`names` has {:?} twice", abridged(&text, 60)));
            }
        }
        let json = serde_json::Value::Object(object).to_string();
        Document::parse(json.into_bytes())
            .map_or_else(|report| Self::Unusable(report.errors[0].message.clone()), Self::Value)
    }
}

impl Walker<'_, '_> {
    fn is_known(&self, number: usize) -> bool {
        self.cursor.envelope.get(number).is_some_and(Option::is_some)
    }

    /// Keeps `value_of` for each wanted value that `is_here` picks, unless looking ahead has found it already.
    fn capture(
        &mut self,
        offset: usize,
        is_here: impl Fn(&Wanted) -> bool,
        value_of: impl Fn(&Self, usize, &Wanted) -> Captured,
    ) {
        for (number, wanted) in self.layout.wanted.iter().enumerate() {
            if is_here(wanted) && !self.is_known(number) {
                let value = Arc::new(value_of(self, number, wanted));
                match &mut self.mode {
                    Mode::Collect => self.notes.push(Note::Found { wanted: number, offset, value: value.clone() }),
                    Mode::LookAhead(sought) => {
                        let waiting = sought.iter_mut().find(|(sought, found)| *sought == number && found.is_none());
                        waiting.into_iter().for_each(|(_, found)| *found = Some(value.clone()));
                    }
                    Mode::Read | Mode::DryRun => {}
                }
                self.keep(number, value);
            }
        }
    }

    fn keep(&mut self, number: usize, value: Arc<Captured>) {
        self.cursor.envelope.resize(self.layout.wanted.len(), None);
        self.cursor.envelope[number] = Some(value);
    }

    /// Captures from the value on the tape, to which the first `depth` steps of the picked paths lead.
    fn capture_from_tape(&mut self, end: usize, depth: usize, is_here: impl Fn(&Wanted) -> bool) {
        self.capture(end, is_here, |walker, number, Wanted { path, .. }| {
            let (steps, value) = (&path.steps()[depth..], walker.parser.parsed());
            if walker.layout.wanted_names == Some(number) {
                Captured::select_names(steps, value)
            } else {
                Captured::select(path, steps, value)
            }
        });
    }

    /// The tape holds a child of the innermost container, beside the way to the records. It ends at `end`.
    pub(super) fn capture_sibling(&mut self, key: Option<Key>, index: u64, end: usize) {
        let (depth, name) = (self.cursor.frames.len(), key.map(|key| self.parser.key_text(key)));
        self.capture_from_tape(end, depth, |wanted| {
            wanted.fork + 1 == depth
                && match wanted.turn() {
                    Some(Step::Name(wanted)) => name.as_deref() == Some(wanted),
                    Some(Step::Index(wanted)) => name.is_none() && *wanted as u64 == index,
                    _ => false,
                }
        });
    }

    /// The tape holds a whole item, with its record and whatever lies beside that.
    pub(super) fn capture_in_item(&mut self, end: usize) {
        let depth = self.layout.item_depth;
        self.capture_from_tape(end, depth, |wanted| wanted.fork >= depth);
    }

    /// A child of a wildcard's container begins at `start`.
    pub(super) fn capture_key(&mut self, key: Option<Key>, index: u64, start: usize) {
        let depth = self.cursor.frames.len();
        let is_here = |wanted: &Wanted| wanted.fork == depth && wanted.turn() == Some(&Step::Key);
        self.capture(start, is_here, |walker, _, _| {
            Captured::of(key.map_or(Selected::Index(index as usize), |key| Selected::Name(walker.parser.key_text(key))))
        });
    }

    /// The innermost container closes at `end`, so what it has not had is absent.
    pub(super) fn capture_absent(&mut self, end: usize) {
        let depth = self.cursor.frames.len();
        self.capture(end, |wanted| wanted.fork + 1 == depth, |_, _, _| Captured::Absent);
    }

    /// A document or a child of the innermost container has ended, and its values with it.
    pub(super) fn forget_values(&mut self) {
        let depth = self.cursor.frames.len();
        for (value, wanted) in self.cursor.envelope.iter_mut().zip(&self.layout.wanted) {
            value.take_if(|_| wanted.scope == depth);
        }
    }

    /// Whether anything depends on the index of an element in the innermost container.
    pub(super) fn is_index_wanted(&self) -> bool {
        let depth = self.cursor.frames.len();
        self.layout.wanted.iter().any(|wanted| match wanted.turn() {
            Some(Step::Key) => wanted.fork == depth,
            Some(Step::Index(_)) => wanted.fork + 1 == depth,
            _ => false,
        })
    }

    /// Before the first record of a container, at `start`: gets the values that come only after the container.
    pub(super) fn fetch_later_values(&mut self, start: usize) -> Parsed<()> {
        if self.frame().next != Next::FirstChild {
            return Ok(());
        }
        let depth = self.cursor.frames.len();
        let mut sought = Vec::new();
        for (number, wanted) in self.layout.wanted.iter().enumerate() {
            if wanted.fork >= depth || self.is_known(number) {
                continue;
            }
            let late = self.offset.and_then(|offset| self.late.values.get(&(number, offset + start as u64)));
            match (&self.mode, late) {
                (Mode::Read, Some(value)) => self.keep(number, value.clone()),
                (Mode::Read, None) => sought.push((number, None)),
                (Mode::Collect, _) => self.notes.push(Note::Needed { wanted: number, offset: start }),
                (Mode::DryRun | Mode::LookAhead(_), _) => {}
            }
        }
        if sought.is_empty() { Ok(()) } else { self.look_ahead(start, sought) }
    }

    fn look_ahead(&mut self, start: usize, sought: Vec<(usize, Option<Arc<Captured>>)>) -> Parsed<()> {
        let (found, mode) = self.without_trace(Mode::LookAhead(sought), |walker| {
            let mut pos = start;
            while matches!(&walker.mode, Mode::LookAhead(sought) if sought.iter().any(|(_, found)| found.is_none())) {
                pos = walker.parser.skip_white_space(pos);
                pos = walker.step(pos, &mut Discard).map_err(|failed| walker.stop_at(pos, failed))?;
            }
            Ok(())
        });
        let is_far = self.parser.end - start >= self.late.reach && self.offset.is_some();
        self.interruption = match (found, mode) {
            (Ok(()), Mode::LookAhead(found)) => {
                found.into_iter().for_each(|(number, value)| self.keep(number, value.expect("the loop waited for it")));
                return Ok(());
            }
            (Err(Stop::Exhausted), _) if is_far => Some(Stop::NeedsLateValues),
            (stop, _) => stop.err(),
        };
        Err(Failed)
    }

    /// The names for the elements of the next record, if it has any.
    pub(super) fn names(&self) -> Option<Arc<Captured>> {
        self.layout
            .wanted_names
            .map_or(self.cursor.header.as_ref(), |number| self.cursor.envelope.get(number)?.as_ref())
            .cloned()
    }
}
