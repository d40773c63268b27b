//! Keys: reading them, comparing them in one instruction, and finding the repeated ones.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use super::canonical::Numbers;
use super::parser::{Parsed, Parser};
use super::scan::window;
use super::tape::{ESCAPED, Key, LOOSE, WHOLE, text_of};
use crate::report::{Reason, abridged};
use crate::stats::Repair;

pub(super) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
/// Up to this length, the bytes of a key and their number fit into its tag.
const EXACT_LENGTH: usize = 7;

/// A tag for the key at `start`, which at least eight bytes follow. Equal keys have equal tags.
#[inline(always)]
fn tag_at(bytes: &[u8], start: usize, length: usize) -> u64 {
    let word = |at: usize| u64::from_le_bytes(window(bytes, start + at));
    let absorb = |hash: u64, at: usize| hash.wrapping_mul(SPREAD).rotate_left(29) ^ word(at);
    let short = word(0) & !(u64::MAX << (8 * length.min(EXACT_LENGTH))) | (length as u64) << 56;
    let mut long = absorb(word(0), length.saturating_sub(8)).wrapping_add(length as u64);
    let mut middle = 8;
    while middle + 8 < length {
        long = absorb(long, middle);
        middle += 8;
    }
    long = long.rotate_left(32).wrapping_mul(SPREAD) | 1 << 63;
    // Multiplying by an odd number loses nothing, and mixes every byte into the high bits that tables index by.
    std::hint::select_unpredictable(length <= EXACT_LENGTH, short, long).wrapping_mul(SPREAD)
}

pub(super) fn tag_of(key: &str) -> u64 {
    let mut padded = [0; 8];
    match padded.get_mut(..key.len()) {
        Some(start) => {
            start.copy_from_slice(key.as_bytes());
            tag_at(&padded, 0, key.len())
        }
        None => tag_at(key.as_bytes(), 0, key.len()),
    }
}

/// A key that is looked up again and again.
#[derive(Clone, Debug)]
pub struct Name {
    text: Box<str>,
    tag: u64,
}

impl Name {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), tag: tag_of(text) }
    }

    #[inline(always)]
    pub fn as_str(&self) -> &str {
        &self.text
    }

    #[inline(always)]
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// Whether no other key has this tag.
    #[inline(always)]
    pub fn tag_is_exact(&self) -> bool {
        self.text.len() <= EXACT_LENGTH
    }
}

impl<'a> Parser<'a> {
    /// The text of a key that this parser has read.
    pub(crate) fn key_text(&self, key: Key) -> Cow<'a, str> {
        text_of(&self.text[key.span()], key.flags())
    }

    /// A member's key and its colon. Returns where the value starts.
    #[inline(always)]
    pub(crate) fn key(&mut self, pos: usize) -> Parsed<(Key, usize)> {
        let (start, end, flags, after) = match self.bytes[pos] {
            b'"' => self.string::<b'"'>(pos)?.into_parts(),
            b'\'' => self.string::<b'\''>(pos)?.into_parts(),
            _ => self.unusual_key(pos)?,
        };
        if flags & LOOSE != 0 && self.text[start..end].contains(['\n', '\r']) {
            return Err(self.refuse(pos, "this key runs past the end of its line, so a quote is probably missing"));
        }
        let tag =
            if flags & ESCAPED == 0 { tag_at(self.bytes, start, end - start) } else { self.escaped_tag(start, end) };
        let colon = if self.bytes[after] == b':' { after } else { self.distant_colon(after)? };
        let key =
            Key::new(tag, start..end, flags).ok_or_else(|| self.fail(Reason::Limit, pos, "this key is 1 GiB long"))?;
        Ok((key, self.skip_blanks(colon + 1)?))
    }

    #[cold]
    fn escaped_tag(&self, start: usize, end: usize) -> u64 {
        tag_of(&text_of(&self.text[start..end], ESCAPED))
    }

    #[inline(never)]
    fn distant_colon(&mut self, pos: usize) -> Parsed<usize> {
        let pos = self.skip_blanks(pos)?;
        if self.bytes[pos] == b':' { Ok(pos) } else { Err(self.expected(pos, "a colon after the key")) }
    }

    #[inline(never)]
    fn unusual_key(&mut self, pos: usize) -> Parsed<(usize, usize, u8, usize)> {
        if let Some(string) = self.unusual_string(pos)? {
            return Ok(string.into_parts());
        }
        let (end, after) = if matches!(self.bytes[pos], b'-' | b'0'..=b'9') {
            let (end, flags, after) = self.number(pos)?;
            if flags & WHOLE == 0 {
                return Err(self.refuse(pos, "a key that is a number must be a whole one; put it in quotes"));
            }
            (end, after)
        } else {
            match self.word(pos)? {
                "" => return Err(self.expected(pos, "a key")),
                word @ ("True" | "False" | "None") => {
                    return Err(self
                        .refuse(pos, format!("the key {word} could be text or Python's constant; put it in quotes")));
                }
                word => (pos + word.len(), pos + word.len()),
            }
        };
        self.repair(Repair::BareKey, pos);
        Ok((pos, end, 0, after))
    }

    /// Looks for repeats in the finished object at `index`, and drops those that repeat the value too.
    #[inline(never)]
    pub(super) fn check_repeated_keys(&mut self, index: usize) -> Parsed<()> {
        let object = self.tape.value(index);
        let tags = &mut self.scratch.tags;
        tags.clear();
        // Clearing costs the capacity, which one huge object must not leave behind for all the others.
        tags.shrink_to(16 * object.len());
        if object.children().all(|member| tags.insert(member.key_tag())) { Ok(()) } else { self.drop_repeats(index) }
    }

    #[cold]
    fn drop_repeats(&mut self, index: usize) -> Parsed<()> {
        let object = self.tape.value(index);
        let mut firsts = foldhash::HashMap::default();
        let mut kept = Vec::new();
        let mut repeats = Vec::new();
        for member in object.children() {
            match firsts.entry(member.key()) {
                Entry::Vacant(entry) => {
                    entry.insert((member, None));
                    kept.extend_from_slice(member.nodes());
                }
                Entry::Occupied(mut entry) => {
                    let (first, canonical) = entry.get_mut();
                    let canonical = canonical.get_or_insert_with(|| first.canonical(Numbers::AsWritten));
                    if *canonical != member.canonical(Numbers::AsWritten) {
                        let (at, message) = (member.node().key.span().start, conflict(entry.key()));
                        return Err(self.refuse(self.key_offset(at), message));
                    }
                    repeats.push(self.key_offset(member.node().key.span().start));
                }
            }
        }
        let count = firsts.len();
        drop(firsts);
        self.tape.nodes.truncate(index + 1);
        self.tape.nodes.append(&mut kept);
        repeats.into_iter().for_each(|offset| self.repair(Repair::RepeatedKey, offset));
        self.close(index, count, self.tape.nodes[index].end as usize);
        Ok(())
    }

    /// Where the key whose text is at `start` begins, its quote included.
    fn key_offset(&self, start: usize) -> usize {
        if matches!(self.bytes[start - 1], b'"' | b'\'') { start - 1 } else { start }
    }
}

pub fn conflict(key: &str) -> String {
    format!("the key {:?} is repeated with another value, and nothing says which one is right", abridged(key, 60))
}
