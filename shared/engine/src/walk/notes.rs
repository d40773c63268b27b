//! What a walk learns that matters beyond its chunk, but is too large or too changeable for the cursor.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::envelope::Captured;

/// Offsets count from the start of the chunk.
pub enum Note {
    /// An object that `.*` goes through opens at this depth.
    KeyedObject { depth: usize },
    /// That object has a key with this hash.
    Key { depth: usize, hash: [u32; 3], offset: usize },
    /// The records that start here need a wanted value that has not come yet.
    Needed { wanted: usize, offset: usize },
    /// A wanted value comes here.
    Found { wanted: usize, offset: usize, value: Arc<Captured> },
}

/// Envelope values that come too long after their records for a walk to look ahead to them. A pass of its own finds them.
#[derive(Default)]
pub struct LateValues {
    /// How many bytes a walk looks ahead.
    pub(super) reach: usize,
    /// By the number of the wanted value, and the offset in the file's text of the first record that needs it.
    pub(super) values: HashMap<(usize, u64), Arc<Captured>>,
}

impl LateValues {
    pub fn new(reach: usize) -> Self {
        Self { reach, values: HashMap::default() }
    }
}

/// Takes the notes of a file's chunks, in order.
#[derive(Default)]
pub struct Notebook {
    pub late: LateValues,
    /// For each depth, the keys of the object that is open there.
    keys: HashMap<usize, HashSet<[u32; 3]>>,
    /// For each wanted value that is still to come, where it was first needed.
    waiting: HashMap<usize, u64>,
}

impl Notebook {
    pub fn new(like: &LateValues) -> Self {
        Self { late: LateValues::new(like.reach), ..Self::default() }
    }

    /// `start` is the chunk's offset in the file's text. An error is the offset in the chunk of a repeated key.
    pub fn add(&mut self, notes: impl Iterator<Item = Note>, start: u64) -> Result<(), usize> {
        // A walk that stops for want of text may lack the byte or two that show where a value ends.
        const MARGIN: u64 = 1024;
        for note in notes {
            match note {
                Note::KeyedObject { depth } => drop(self.keys.remove(&depth)),
                Note::Key { depth, hash, offset } => {
                    if !self.keys.entry(depth).or_default().insert(hash) {
                        return Err(offset);
                    }
                }
                Note::Needed { wanted, offset } => _ = self.waiting.entry(wanted).or_insert(start + offset as u64),
                Note::Found { wanted, offset, value } => {
                    let is_far = |needed: &u64| start + offset as u64 + MARGIN >= needed + self.late.reach as u64;
                    if let Some(needed) = self.waiting.remove(&wanted).filter(is_far) {
                        self.late.values.insert((wanted, needed), value);
                    }
                }
            }
        }
        Ok(())
    }
}
