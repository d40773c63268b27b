//! Records that shift while a list is read by position.
//!
//! When a record leaves a page that was already read, all later ones move up, and the first of the next page slips
//! back unseen. So a page counts only once it is known to join the one before: it starts with the record that ended
//! that page, or that page is read again and what slipped into it is taken.

use std::collections::{HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::page::Page;
use crate::digest::Digest;

/// How many records are remembered besides the newest page's.
const WINDOW: usize = 1000;

/// The records read last, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Recent(VecDeque<Digest>);

impl Recent {
    pub fn add(&mut self, page: &Page) {
        self.0.drain(..self.0.len().saturating_sub(WINDOW));
        self.0.extend(page.records.iter().map(|record| record.digest));
    }

    pub fn set(&self) -> HashSet<Digest> {
        self.0.iter().copied().collect()
    }
}

pub fn has_known(page: &Page, known: &HashSet<Digest>) -> bool {
    page.records.iter().any(|record| known.contains(&record.digest))
}

/// Drops the repeats at the start of a page, and counts them. Further in, an equal record is a separate record.
pub fn drop_leading_known(page: &mut Page, known: &HashSet<Digest>) -> usize {
    let count = page.records.iter().take_while(|record| known.contains(&record.digest)).count();
    page.records.drain(..count);
    count
}
