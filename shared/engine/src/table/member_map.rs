//! A map from keys to anything, looked up by an object's member. The parser has already hashed the member's key.

use crate::parse::{Name, Value};

const VACANT: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub struct MemberMap<T> {
    entries: Vec<(Name, T)>,
    /// Open addressing, at most an eighth full, so that a miss usually costs one look.
    slots: Vec<u32>,
}

impl<T> Default for MemberMap<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), slots: Vec::new() }
    }
}

impl<T: Default> MemberMap<T> {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entry for the key of `member`.
    #[inline(always)]
    pub fn get(&self, member: Value<'_>) -> Option<&T> {
        let index = self.find(member.key_tag(), |name| member.has_key(name)).ok()?;
        Some(&self.entries[index].1)
    }

    pub fn entry(&mut self, key: &str) -> &mut T {
        let name = Name::new(key);
        if self.slots.len() < 8 * (self.entries.len() + 1) {
            self.slots = vec![VACANT; (2 * self.slots.len()).max(16)];
            for index in 0..self.entries.len() {
                let slot = self.find(self.entries[index].0.tag(), |_| false).expect_err("nothing matches");
                self.slots[slot] = index as u32;
            }
        }
        let index = self.find(name.tag(), |known| known.as_str() == key).unwrap_or_else(|slot| {
            self.slots[slot] = self.entries.len() as u32;
            self.entries.push((name, T::default()));
            self.entries.len() - 1
        });
        &mut self.entries[index].1
    }

    /// The index of the entry that matches, or else the vacant slot where it belongs.
    #[inline(always)]
    fn find(&self, tag: u64, matches: impl Fn(&Name) -> bool) -> Result<usize, usize> {
        let mut slot = (((tag >> 32) * self.slots.len() as u64) >> 32) as usize;
        while let Some((name, _)) = self.slots.get(slot).and_then(|&index| self.entries.get(index as usize)) {
            if matches(name) {
                return Ok(self.slots[slot] as usize);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        Err(slot)
    }
}
