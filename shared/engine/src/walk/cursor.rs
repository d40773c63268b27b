//! Where a walk stands in its file.

use std::sync::Arc;

use super::damage::DamagedLines;
use super::envelope::Captured;
use crate::parse::Wrapper;

/// All that a walk carries from one chunk to the next. A chunk that was walked from a guessed cursor counts only if
/// the guess was equal to the real one, so it holds nothing that changes from record to record without need.
#[derive(Clone, Default, PartialEq)]
pub struct Cursor {
    pub(super) frames: Vec<Frame>,
    pub(super) has_begun: bool,
    pub(super) comma_allowed: bool,
    /// Since the last document, up to two.
    pub(super) line_breaks: u8,
    /// Whether the last document was an array of scalars. `None` if that was not plain to see.
    pub(super) was_scalars: Option<bool>,
    /// Documents that were records themselves, if records are told their index.
    pub(super) documents: u64,
    pub(super) wrapper: Wrapper,
    pub(super) damage: DamagedLines,
    /// For each wanted value, `None` until it is known. Missing entries count as `None`.
    pub(super) envelope: Vec<Option<Arc<Captured>>>,
    /// The names that the header row gave, once it has been read.
    pub(super) header: Option<Arc<Captured>>,
}

/// An open container on the way to the records.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Frame {
    pub closer: u8,
    pub next: Next,
    /// The index of the next element, where anything depends on it.
    pub index: u64,
    /// Whether the child that leads to the records has come.
    pub found: bool,
    pub has_comma: bool,
    pub wrote_child: bool,
    /// Hashes of an envelope's keys and values. The member that holds the records streams by, and has none.
    pub members: foldhash::HashMap<u128, Option<u128>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Next {
    #[default]
    FirstChild,
    Child,
    Separator,
}
