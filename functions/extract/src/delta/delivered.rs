//! Records that are already in raw and may be fetched again, remembered by their digests.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::DeltaValue;
use crate::digest::Digest;

/// How many records are remembered as a rule. Any others that come again are written twice.
pub const MAX_REMEMBERED: usize = 20_000;

/// Counted, since equal records may be several records.
#[derive(Default, Serialize, Deserialize)]
pub struct Delivered(HashMap<Digest, u64>);

impl Delivered {
    pub fn new(digests: &[Digest]) -> Self {
        let mut counts = HashMap::new();
        digests.iter().for_each(|digest| *counts.entry(*digest).or_default() += 1);
        Self(counts)
    }

    /// Whether this record is one of them. Each is recognised as often as it was delivered.
    pub fn recognises(&mut self, digest: Digest) -> bool {
        self.0.get_mut(&digest).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}

/// The records of this pull with the highest delta values, which are those that the next pull may be given again.
#[derive(Default, Serialize, Deserialize)]
pub struct Newest(Vec<(DeltaValue, Digest)>);

impl Newest {
    /// Keeps at least the `most` newest. If it has to forget some, it gives the highest value among them.
    pub fn push(&mut self, value: DeltaValue, digest: Digest, most: usize) -> Option<DeltaValue> {
        self.0.push((value, digest));
        if self.0.len() <= 2 * most {
            return None;
        }
        let (_, &mut (forgotten, _), _) = self.0.select_nth_unstable_by_key(most, |(value, _)| Reverse(value.value));
        self.0.truncate(most);
        Some(forgotten)
    }

    /// Those with a value of `lowest` or more, and further ones until there are `least`.
    pub fn digests(&mut self, lowest: i128, least: usize) -> Vec<Digest> {
        self.0.sort_unstable_by_key(|(value, _)| Reverse(value.value));
        let count = self.0.partition_point(|(value, _)| value.value >= lowest).max(least);
        self.0.iter().take(count).map(|(_, digest)| *digest).collect()
    }
}
