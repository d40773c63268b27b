//! Values, objects and arrays onto the tape. Positions are byte offsets, passed in and returned.

use std::cell::Cell;

use super::guess::KeyGuesses;
use super::scan::{PADDING, window};
use super::tape::{Key, Kind, LOOSE, Node, TRUE, Tape, Value};
use crate::report::{Fault, Reason};
use crate::stats::{AllowedRepairs, Repair, Repairs};

/// The parser refused, and holds the [`Fault`]. Being empty keeps results in registers.
pub(crate) struct Failed;
pub(crate) type Parsed<T> = Result<T, Failed>;

/// Memory that one parser leaves to the next on its thread.
#[derive(Default)]
pub(crate) struct Scratch {
    nodes: Vec<Node>,
    pub tags: foldhash::HashSet<u64>,
    pub guesses: KeyGuesses,
}

thread_local! {
    static SPARE: Cell<Option<Scratch>> = const { Cell::new(None) };
}

pub struct Parser<'a> {
    pub(crate) text: &'a str,
    pub(crate) bytes: &'a [u8],
    /// Where the padding starts.
    pub(crate) end: usize,
    /// Whether more text may follow `end`.
    pub(crate) is_partial: bool,
    /// Whether a line break ends the text, so that a damaged line cannot reach into the next.
    pub(crate) within_line: bool,
    pub(crate) max_depth: usize,
    /// How many bytes of a line are searched for a wrapper's start, or for JSON after a prefix.
    pub(crate) line_reach: usize,
    pub(crate) tape: Tape<'a>,
    pub(crate) scratch: Scratch,
    pub(crate) repairs: Repairs,
    /// Each repair and its offset, if asked for. Restoring `repairs` takes repairs back, so entries past its total are void.
    log: Option<Vec<(Repair, usize)>>,
    /// Just past the last blank or repair. A container that starts here or later is compact JSON.
    pub(crate) tidy_from: usize,
    /// A stretch of text that has no `*/` before its last position.
    pub(crate) searched_comment: std::ops::Range<usize>,
    pub(crate) fault: Option<Fault>,
}

impl<'a> Parser<'a> {
    /// `padded` ends in [`PADDING`] NUL bytes, and is shorter than 4 GiB.
    pub fn new(padded: &'a str, is_partial: bool, max_depth: usize) -> Self {
        assert!(u32::try_from(padded.len()).is_ok(), "spans are 32 bits wide");
        let mut scratch = SPARE.take().unwrap_or_default();
        Self {
            text: padded,
            bytes: padded.as_bytes(),
            end: padded.len() - PADDING,
            is_partial,
            within_line: false,
            max_depth,
            line_reach: 512,
            tape: Tape { text: padded.into(), nodes: std::mem::take(&mut scratch.nodes), origin: 0 },
            scratch,
            repairs: Repairs::default(),
            log: None,
            tidy_from: 0,
            searched_comment: 0..0,
            fault: None,
        }
    }

    /// Leaves this parser's memory to the next.
    pub fn finish(self) {
        // The next text is probably like this one, but a huge record's memory is not kept.
        let values = (self.end / 8).clamp(1 << 10, 1 << 17);
        let mut scratch = Scratch { nodes: self.tape.nodes, ..self.scratch };
        scratch.nodes.clear();
        scratch.nodes.shrink_to(values);
        scratch.tags.clear();
        scratch.tags.shrink_to(values);
        SPARE.set(Some(scratch));
    }

    /// Replaces the tape with the value at `pos`, inside `depth` containers. Returns where it ends.
    pub(crate) fn parse(&mut self, pos: usize, key: Key, depth: usize) -> Parsed<usize> {
        self.tape.nodes.clear();
        self.value(pos, key, depth)
    }

    pub(crate) fn parsed(&self) -> Value<'_> {
        self.tape.value(0)
    }

    /// Puts a key on the tape as a string, after the value that was parsed, where [`Self::last_value`] finds it.
    pub(crate) fn push_key(&mut self, key: Key) {
        self.push(Key::default(), Kind::String, key.flags(), key.span().start, key.span().end);
    }

    pub(crate) fn last_value(&self) -> Value<'_> {
        self.tape.value(self.tape.nodes.len() - 1)
    }

    /// Where the first child that `is_wanted` picks by its name and index starts, if a container at `depth` starts at
    /// `pos`. It reads no further than that, and spoils the tape.
    pub(crate) fn find_child(
        &mut self,
        pos: usize,
        depth: usize,
        is_wanted: impl Fn(Option<&str>, i64) -> bool,
    ) -> Parsed<Option<usize>> {
        let Some(kind) = b"{[(".iter().position(|&opener| opener == self.bytes[pos]) else { return Ok(None) };
        let (closer, mut index) = (b"}])"[kind], 0);
        let (mut pos, mut more) = self.first_item(pos, closer)?;
        while more {
            let (key, value) = if closer == b'}' { self.key(pos)? } else { (Key::default(), pos) };
            if is_wanted((closer == b'}').then(|| self.key_text(key)).as_deref(), index) {
                return Ok(Some(value));
            }
            let after = self.parse(value, key, depth)?;
            (pos, more) = self.separator(after, closer)?;
            index += 1;
        }
        Ok(None)
    }

    pub(crate) fn take_fault(&mut self, _: Failed) -> Fault {
        self.fault.take().expect("every failure records its fault")
    }

    pub(crate) fn is_end(&self, pos: usize) -> bool {
        pos >= self.end || self.within_line && matches!(self.bytes[pos..], [b'\n', ..] | [b'\r', b'\n', ..])
    }

    pub(crate) fn char_at(&self, pos: usize) -> char {
        self.text[pos..].chars().next().unwrap_or('\0')
    }

    #[inline(always)]
    pub(crate) fn repair(&mut self, repair: Repair, pos: usize) {
        if self.log.is_some() {
            self.add_to_log(repair, pos);
        }
        self.repairs.add(repair, 1);
        self.tidy_from = self.tidy_from.max(pos + 1);
    }

    /// From here on, keeps the offset of each repair.
    pub fn log_repairs(&mut self) {
        self.log.get_or_insert_default();
    }

    #[cold]
    fn add_to_log(&mut self, repair: Repair, pos: usize) {
        let log = self.log.get_or_insert_default();
        log.truncate(self.repairs.total() as usize);
        log.push((repair, pos));
    }

    /// The repairs so far and their offsets, if [`Self::log_repairs`] was called before them.
    pub fn logged_repairs(&self) -> &[(Repair, usize)] {
        self.log.as_deref().map_or(&[], |log| &log[..self.repairs.total() as usize])
    }

    /// Fails at the first repair that is not allowed. The repairs must be logged.
    #[inline(never)]
    pub(crate) fn refuse_other_repairs(&mut self, allowed: AllowedRepairs) -> Parsed<()> {
        if self.repairs.iter().all(|(repair, _)| allowed.contains(repair)) {
            return Ok(());
        }
        let others = self.logged_repairs().iter().filter(|(repair, _)| !allowed.contains(*repair));
        let &(repair, pos) = others.min_by_key(|(_, pos)| pos).expect("each repair is logged");
        let name = repair.name();
        Err(self.refuse(pos, format!("this is not JSON ({repair}), and `repairs` does not allow {name:?}")))
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, key: Key, kind: Kind, flags: u8, start: usize, end: usize) {
        self.tape.nodes.push(Node::new(key, kind, flags, start, end));
    }

    #[inline(always)]
    pub(crate) fn value(&mut self, pos: usize, key: Key, depth: usize) -> Parsed<usize> {
        let first = self.bytes[pos];
        if first == b'"' {
            self.string_value::<b'"'>(pos, key)
        } else if first.is_ascii_digit() || first == b'-' {
            let (end, flags, after) = self.number(pos)?;
            self.push(key, Kind::Number, flags, pos, end);
            Ok(after)
        } else if first == b'{' {
            self.object(pos, key, depth + 1)
        } else if first == b'[' {
            self.array(pos, b']', key, depth + 1)
        } else if first == b'\'' {
            self.string_value::<b'\''>(pos, key)
        } else {
            const NULL: u32 = u32::from_ne_bytes(*b"null");
            const YES: u32 = u32::from_ne_bytes(*b"true");
            const NO: u32 = u32::from_ne_bytes(*b"fals");
            let (kind, flags, end) = match u32::from_ne_bytes(window(self.bytes, pos)) {
                NULL => (Kind::Null, 0, pos + 4),
                YES => (Kind::Bool, TRUE, pos + 4),
                NO if self.bytes[pos + 4] == b'e' => (Kind::Bool, 0, pos + 5),
                _ => return self.unusual_value(pos, key, depth),
            };
            self.push(key, kind, flags, pos, end);
            Ok(end)
        }
    }

    fn object(&mut self, start: usize, own_key: Key, depth: usize) -> Parsed<usize> {
        let index = self.open(own_key, Kind::Object, start, depth)?;
        let mut state = self.scratch.guesses.begin(own_key.tag, depth);
        let mut count = 0;
        let mut pos = start;
        loop {
            let (key, value) = match self.guessed_key(pos, state.slot) {
                Some(member) => member,
                None if self.bytes[pos] == b'}' => break,
                None if let closer = self.skip_white_space(pos)
                    && self.bytes[closer] == b'}' =>
                {
                    (self.tidy_from, pos) = (closer, closer);
                    break;
                }
                None => match self.next_key(pos, state.slot, count == 0)? {
                    (Some(key), value) => (key, value),
                    (None, closer) => {
                        pos = closer;
                        break;
                    }
                },
            };
            self.scratch.guesses.pass(&mut state, key);
            count += 1;
            pos = self.value(value, key, depth)?;
        }
        self.close(index, count, pos + 1);
        if state.may_repeat {
            self.check_repeated_keys(index)?;
        }
        Ok(pos + 1)
    }

    /// From an object's brace or the end of a value: the next key and where its value starts, or else the closer.
    #[inline(never)]
    #[cold]
    fn next_key(&mut self, from: usize, slot: usize, is_first: bool) -> Parsed<(Option<Key>, usize)> {
        let repairs = self.repairs.total();
        let (pos, more) = if is_first { self.first_item(from, b'}')? } else { self.separator(from, b'}')? };
        if !more {
            return Ok((None, pos));
        }
        let (key, value) = self.key(pos)?;
        self.learn_key(slot, from..value, pos, key, self.repairs.total() - repairs);
        Ok((Some(key), value))
    }

    /// An array, or with a parenthesis for `closer`, a tuple.
    pub(crate) fn array(&mut self, start: usize, closer: u8, own_key: Key, depth: usize) -> Parsed<usize> {
        let index = self.open(own_key, Kind::Array, start, depth)?;
        let mut count = 0;
        let (mut pos, mut more) = self.first_item(start, closer)?;
        while more {
            count += 1;
            let after = self.value(pos, Key::of_element(own_key), depth)?;
            if closer == b')' && count == 1 {
                self.require_tuple_comma(after)?;
            }
            (pos, more) = self.separator(after, closer)?;
        }
        self.close(index, count, pos + 1);
        Ok(pos + 1)
    }

    /// As [`Self::separator`], from the opening bracket.
    #[inline(always)]
    fn first_item(&mut self, opener: usize, closer: u8) -> Parsed<(usize, bool)> {
        let pos = self.skip_blanks(opener + 1)?;
        Ok((pos, self.bytes[pos] != closer))
    }

    /// After a member or element: the start of the next and `true`, or the closer and `false`.
    #[inline(always)]
    fn separator(&mut self, after_value: usize, closer: u8) -> Parsed<(usize, bool)> {
        let mut pos = after_value;
        if self.bytes[pos] != b',' {
            pos = self.skip_blanks(pos)?;
            if self.bytes[pos] == closer {
                return Ok((pos, false));
            } else if self.bytes[pos] != b',' {
                return Err(self.expected_separator(after_value, pos, closer));
            }
        }
        pos = self.skip_blanks(pos + 1)?;
        if self.bytes[pos] == closer {
            self.trailing_comma(pos, closer);
            return Ok((pos, false));
        }
        Ok((pos, true))
    }

    #[cold]
    pub(crate) fn trailing_comma(&mut self, pos: usize, closer: u8) {
        // In a tuple it is part of the syntax, which is counted already.
        if closer != b')' {
            self.repair(Repair::TrailingComma, pos);
        }
    }

    #[cold]
    pub(crate) fn require_tuple_comma(&mut self, after_first: usize) -> Parsed<()> {
        let repairs = self.repairs;
        let next = self.skip_blanks(after_first)?;
        self.repairs = repairs;
        match self.bytes[next] {
            b')' => {
                Err(self.refuse(next, "one value in parentheses could be a value or a list; a tuple needs a comma"))
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn open(&mut self, key: Key, kind: Kind, start: usize, depth: usize) -> Parsed<usize> {
        if depth > self.max_depth {
            return Err(self.too_deep(start));
        }
        self.push(key, kind, 0, start, start);
        Ok(self.tape.nodes.len() - 1)
    }

    #[cold]
    fn too_deep(&mut self, pos: usize) -> Failed {
        self.fail(Reason::Limit, pos, format!("values are nested more than {} deep (limits.depth)", self.max_depth))
    }

    #[inline(always)]
    pub(crate) fn close(&mut self, index: usize, count: usize, end: usize) {
        let size = self.tape.nodes.len() - index;
        let node = &mut self.tape.nodes[index];
        node.end = end as u32;
        node.size = size as u32;
        node.count = count.try_into().unwrap_or(u16::MAX);
        node.flags |= if self.tidy_from > node.start as usize { LOOSE } else { 0 };
    }
}
