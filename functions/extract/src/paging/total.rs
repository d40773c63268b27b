//! Holds a pull to the total that the API announced.

use serde::{Deserialize, Serialize};

/// The list may grow and shrink while it is read, so one pull can be told several totals.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Totals {
    first: u64,
    lowest: u64,
    highest: u64,
}

impl Totals {
    pub fn with(known: Option<Self>, total: u64) -> Self {
        let Self { first, lowest, highest } = known.unwrap_or(Self { first: total, lowest: total, highest: total });
        Self { first, lowest: lowest.min(total), highest: highest.max(total) }
    }

    pub fn reached_by(self, read: u64) -> bool {
        read >= self.highest
    }

    /// `rechecked`: no record can have slipped between pages, so a total that fell is no sign of one that did.
    /// `changed`: how many records may rightly have come twice or on top, since they changed during the pull.
    pub fn check(self, read: u64, rechecked: bool, changed: u64) -> Result<(), String> {
        let least = if rechecked { self.lowest } else { self.first };
        if (least..=self.highest.saturating_add(changed)).contains(&read) {
            return Ok(());
        }
        Err(format!("the API announced a total of {} records, but its pages held {read}", self.first))
    }
}
