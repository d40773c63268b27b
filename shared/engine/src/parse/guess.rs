//! Records repeat their keys in the same order and layout, so one key predicts all the text up to the next value.
//!
//! Checking a guess is one comparison, and unlike a search for the closing quote, the processor need not wait for its
//! result before it reads on. A guess is only ever text that a parser has read before, between the same tokens.

use std::ops::Range;

use super::key::SPREAD;
use super::parser::Parser;
use super::scan::{Block, WIDTH, window};
use super::tape::Key;
use crate::stats::Repair;

const LONGEST: usize = 3 * WIDTH;
const LATER_SLOTS: usize = 2048;
const FIRST_SLOTS: usize = 128;

/// The text that leads to a member's value: from the opening brace, or from the end of the value before.
#[derive(Clone, Copy)]
struct Guess {
    text: [u8; LONGEST],
    /// Counted from the start of `text`.
    key: Key,
    /// The latest object that came to this guess.
    visitor: u64,
    /// A bit for each byte of the first block that lies past the text.
    unused: u16,
    length: u8,
    /// It fits one block, and is what compact JSON would have.
    is_simple: bool,
    is_tidy: bool,
    has_single_quotes: bool,
    has_line_break: bool,
}

pub struct KeyGuesses {
    slots: Box<[Guess; LATER_SLOTS + FIRST_SLOTS]>,
    objects: u64,
}

impl Default for KeyGuesses {
    fn default() -> Self {
        let wrong = Guess {
            // No UTF-8 text holds this byte.
            text: [0xff; LONGEST],
            key: Key::default(),
            visitor: 0,
            unused: 0,
            length: 0,
            is_simple: true,
            is_tidy: true,
            has_single_quotes: false,
            has_line_break: false,
        };
        let slots = vec![wrong; LATER_SLOTS + FIRST_SLOTS].try_into().ok().expect("it has that length");
        Self { slots, objects: 0 }
    }
}

/// How far the parser has come through the guesses for one object.
pub(super) struct ObjectState {
    pub slot: usize,
    /// A key such as `id` has other neighbours in each kind of object.
    salt: u64,
    /// Higher than that of every object that began earlier.
    number: u64,
    /// If not, no key is repeated: a repeated one leads to the same slot twice.
    pub may_repeat: bool,
}

impl KeyGuesses {
    /// First members have slots of their own, because a brace must not pass for a comma.
    #[inline(always)]
    pub(super) fn begin(&mut self, object_tag: u64, depth: usize) -> ObjectState {
        self.objects += 1;
        // In a tree, objects of one kind lie inside one another, and each level has its own indent.
        let kind = object_tag ^ (depth as u64).wrapping_mul(SPREAD);
        let slot = LATER_SLOTS + (kind >> (64 - FIRST_SLOTS.ilog2())) as usize;
        ObjectState { slot, salt: kind.rotate_left(16), number: self.objects, may_repeat: false }
    }

    #[inline(always)]
    pub(super) fn pass(&mut self, object: &mut ObjectState, key: Key) {
        object.slot = ((key.tag ^ object.salt) >> (64 - LATER_SLOTS.ilog2())) as usize;
        // An object inside this one may have come since, and hidden this one's own visit.
        if std::mem::replace(&mut self.slots[object.slot].visitor, object.number) >= object.number {
            std::hint::cold_path();
            object.may_repeat = true;
        }
    }
}

impl Parser<'_> {
    /// The next member's key and where its value or more blanks start, if the text at `pos` is as it was last time.
    #[inline(always)]
    pub(super) fn guessed_key(&mut self, pos: usize, slot: usize) -> Option<(Key, usize)> {
        let (guess, text) = (&self.scratch.guesses.slots[slot], window::<LONGEST>(self.bytes, pos));
        let agreeing = |at| Block::at(&text, at).agrees(Block::at(&guess.text, at));
        if agreeing(0) as u16 | guess.unused != u16::MAX {
            return None;
        }
        let (key, value) = (guess.key.moved_by(pos), pos + usize::from(guess.length));
        if !guess.is_simple {
            let rest = agreeing(WIDTH) | agreeing(2 * WIDTH) << WIDTH;
            if WIDTH + (rest.trailing_ones() as usize) < guess.length.into() || guess.has_line_break & self.within_line
            {
                return None;
            }
            self.tidy_from = if guess.is_tidy { self.tidy_from } else { value };
            if guess.has_single_quotes {
                self.repair(Repair::SingleQuotes, key.span().start - 1);
            }
        }
        Some((key, value))
    }

    /// Remembers the text that led to a value, unless its `repairs` were more than the quotes of the key at `quote`.
    #[inline(always)]
    pub(super) fn learn_key(&mut self, slot: usize, lead: Range<usize>, quote: usize, key: Key, repairs: u64) {
        let (length, has_single_quotes) = (lead.len(), self.bytes[quote] == b'\'');
        if length > LONGEST || key.flags() != 0 || repairs != u64::from(has_single_quotes) {
            return;
        }
        let text = window(self.bytes, lead.start);
        let has_blanks = length > key.span().len() + r#","":"#.len();
        let is_tidy = !has_blanks && !has_single_quotes;
        let guess = &mut self.scratch.guesses.slots[slot];
        *guess = Guess {
            text,
            key: key.moved_by(lead.start.wrapping_neg()),
            visitor: guess.visitor,
            unused: (u64::MAX << length) as u16,
            length: length as u8,
            is_simple: is_tidy && length <= WIDTH,
            is_tidy,
            has_single_quotes,
            has_line_break: has_blanks && text[..length].contains(&b'\n'),
        };
    }
}
