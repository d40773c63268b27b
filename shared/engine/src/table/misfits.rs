//! Values of another type or format than a table's schema gives them. With [`Layout::keeps_misfits`] they go into
//! `_extra`, so that a column holds one type and the record is not rejected.
//!
//! [`Layout::keeps_misfits`]: super::Layout::keeps_misfits

use super::fault::Refusal;
use super::fields::Reshaper;
use super::projection::{Input, Projection};
use super::tree::ABSENT;
use crate::parse::{Kind, Value};
use crate::path::{Path, Selected};
use crate::report::Reason;
use crate::validate::Schema;

/// The misfits of one record, as sorted indexes on its tape. A null is none, since every column can hold it.
#[derive(Default)]
pub(super) struct Misfits(Vec<u32>);

impl Misfits {
    /// Finds them in a record that `schema` does not accept. Any other kind of violation refuses the record.
    #[cold]
    pub fn find<'j>(schema: &'j Schema, record: Value<'_>) -> Result<Self, Refusal<'j>> {
        if !Schema::lists_all_violations(record) {
            return Err(Refusal::Schema(schema));
        }
        let mut indexes = Vec::new();
        for violation in schema.violations(record) {
            match violation.misfit() {
                Some(value) => indexes.extend((value.kind() != Kind::Null).then(|| value.index())),
                None if violation.exhausted_pattern() => return Err(Refusal::Schema(schema)),
                None => {
                    let (offset, problem) = violation.describe();
                    return Err(Refusal::Record(Reason::Schema, offset, Box::new(problem)));
                }
            }
        }
        indexes.sort_unstable();
        indexes.dedup();
        Ok(Self(indexes))
    }

    /// The same values in the copy of `uploaded` that `reshaper` made, without those that it converted to another kind.
    #[cold]
    pub fn after_fields(&self, uploaded: Value<'_>, reshaper: &Reshaper) -> Self {
        let copy = reshaper.result();
        let is_misfit = |&index: &u32| {
            let origin = reshaper.origin_of(index);
            self.has(origin) && uploaded.on_same_tape(origin).kind() == copy.on_same_tape(index).kind()
        };
        Self((copy.index()..copy.index() + copy.value_count() as u32).filter(is_misfit).collect())
    }

    /// The first of these columns that a misfit would leave null, and that misfit. It may lie on the way to the value.
    #[cold]
    pub fn in_any_of<'c>(&self, columns: &'c [(String, Path)], record: Value<'_>) -> Option<(&'c str, u32)> {
        columns.iter().find_map(|(name, path)| {
            (1..=path.steps().len()).find_map(|length| match Path::select_by(&path.steps()[..length], record) {
                Ok(Some(Selected::Value(value))) if self.has(value.index()) => Some((&**name, value.index())),
                _ => None,
            })
        })
    }

    /// Rejects the record for the misfit at `index`, which would leave `column` null.
    #[cold]
    pub fn refusal<'j>(schema: &'j Schema, record: Value<'_>, index: u32, column: &str) -> Refusal<'j> {
        let violations = schema.violations(record);
        let own = violations.iter().find(|violation| violation.misfit().is_some_and(|value| value.index() == index));
        let Some((offset, mut problem)) = own.map(|violation| violation.describe()) else {
            return Refusal::Schema(schema);
        };
        problem.message += &format!("; the column {column:?} decides which record is kept, so it cannot be left null");
        Refusal::Record(Reason::Schema, offset, Box::new(problem))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    fn has(&self, index: u32) -> bool {
        self.0.binary_search(&index).is_ok()
    }

    /// Empties the slots that hold a misfit, which leaves their values to `_extra`. An array with a misfit for an
    /// element is left whole, since a table of scalars has no `_extra` of its own.
    #[cold]
    pub fn clear_slots(&self, projection: &Projection, slots: &mut [u32], record: Value<'_>) {
        let holds_any_json =
            |slot: usize| projection.computed.iter().any(|cell| matches!(cell.input, Input::Json(own) if own == slot));
        for &slot in projection.column_slots.iter().flatten() {
            if self.has(slots[slot]) && !holds_any_json(slot) {
                slots[slot] = ABSENT;
            }
        }
        for child in &projection.children {
            let container = slots[child.slot];
            if container != ABSENT && record.on_same_tape(container).children().any(|it| self.has(it.index())) {
                slots[child.slot] = ABSENT;
            }
        }
    }
}
