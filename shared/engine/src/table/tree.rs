//! Many paths merged into one tree, so that a single walk over a value finds what all of them lead to.

use std::num::NonZero;

use super::fault::RowFault;
use super::member_map::MemberMap;
use crate::conversions::{Conversion, Conversions};
use crate::parse::{Kind, Value};
use crate::path::{Obstacle, Step};

/// In a slot, in place of a value's index on the tape.
pub const ABSENT: u32 = u32::MAX;

/// So many slots are looked at together.
pub const SLOT_GROUP: usize = u32::BITS as usize;

/// The places, among up to [`SLOT_GROUP`] slots, of those that are not [`ABSENT`].
#[inline(always)]
pub fn present_places(indexes: &[u32]) -> impl Iterator<Item = usize> + use<> {
    let mut present = present_bits(indexes);
    std::iter::from_fn(move || {
        let lowest = NonZero::new(present)?.trailing_zeros();
        present &= present - 1;
        Some(lowest as usize)
    })
}

/// No index on a tape has its highest bit set.
#[inline(always)]
fn present_bits(indexes: &[u32]) -> u32 {
    // In a wide, sparse row most groups are empty, and that is quicker to see than which slots are.
    if indexes
        .first_chunk::<SLOT_GROUP>()
        .is_some_and(|all| all.iter().fold(ABSENT, |both, index| both & index) == ABSENT)
    {
        return 0;
    }
    let (fours, rest) = indexes.as_chunks::<4>();
    let absent = rest.iter().rev().fold(0, |bits, index| bits << 1 | index >> 31);
    let absent = fours.iter().rev().fold(absent, |bits, four| bits << 4 | wide::u32x4::from(*four).to_bitmask());
    !absent & u32::MAX >> (SLOT_GROUP - indexes.len())
}

#[derive(Debug, Default)]
pub struct Branch {
    /// Gets the value's index on the tape, if a column takes it.
    pub slot: Option<usize>,
    /// For `~`, the first of two slots: the value's index on the tape, and its position if it lies in an array.
    pub key_slots: Option<usize>,
    pub members: MemberMap<Branch>,
    /// The branches under an index or a filter.
    pub picked: Vec<(Step, Branch)>,
    /// Slots that get the value's index if it is of this kind, because its children make rows.
    pub containers: Vec<(Kind, usize)>,
    /// Whether any path goes on from here into an object, and into an array.
    enters_objects: bool,
    enters_arrays: bool,
    pub on_mismatch: OnMismatch,
}

/// What is done with a value that no path can go into, though some should.
#[derive(Debug, Default)]
pub enum OnMismatch {
    /// Another column has the value.
    #[default]
    Nothing,
    Count,
    /// With the words that come before and after the value's kind in the message.
    Reject(Box<(String, String)>),
}

/// What a walk has found so far.
pub struct Found<'a, 'r> {
    pub record: Value<'r>,
    pub slots: &'a mut [u32],
    pub conversions: &'a mut Conversions,
    /// False if the paths certainly took everything.
    pub may_have_leftovers: bool,
    pub fault: Option<Box<RowFault>>,
}

impl Branch {
    /// The branch under a name, an index or a filter, which is added if it is new.
    pub fn child(&mut self, step: &Step) -> &mut Self {
        self.enters_objects |= !matches!(step, Step::Index(_));
        self.enters_arrays |= !matches!(step, Step::Name(_));
        if let Step::Name(name) = step {
            return self.members.entry(name);
        }
        let at = self.picked.iter().position(|(known, _)| known == step).unwrap_or_else(|| {
            self.picked.push((step.clone(), Self::default()));
            self.picked.len() - 1
        });
        &mut self.picked[at].1
    }

    /// Asks for the value in `slot` if `wildcard` can go into it.
    pub fn add_container(&mut self, wildcard: &Step, slot: usize) {
        let is_array = *wildcard == Step::Each;
        self.enters_arrays |= is_array;
        self.enters_objects |= !is_array;
        self.containers.push((if is_array { Kind::Array } else { Kind::Object }, slot));
    }

    #[inline(always)]
    pub fn goes_on(&self) -> bool {
        self.enters_objects | self.enters_arrays
    }

    /// Notes where on the tape each wanted value under `value` lies.
    #[inline(always)]
    pub fn collect(&self, value: Value<'_>, found: &mut Found) {
        if let Some(slot) = self.slot {
            found.slots[slot] = value.index();
        }
        if self.goes_on() {
            self.collect_inside(value, found);
        }
    }

    /// As [`Self::collect`], for the child at `position` in `container`.
    #[inline(always)]
    pub fn collect_child(&self, container: Value<'_>, position: usize, child: Value<'_>, found: &mut Found) {
        if let Some(slot) = self.key_slots {
            found.slots[slot] = child.index();
            found.slots[slot + 1] = if container.kind() == Kind::Array { position as u32 } else { ABSENT };
            found.may_have_leftovers = true;
        }
        self.collect(child, found);
    }

    fn collect_inside(&self, value: Value<'_>, found: &mut Found) {
        match value.kind() {
            Kind::Object if !self.members.is_empty() => {
                for member in value.children() {
                    match self.members.get(member) {
                        Some(branch) => branch.collect(member, found),
                        None => found.may_have_leftovers = true,
                    }
                }
            }
            Kind::Object if self.enters_objects => {}
            Kind::Array if self.enters_arrays => {}
            Kind::Null => return,
            _ => return self.mismatch(value, found),
        }
        for &(kind, slot) in &self.containers {
            if value.kind() == kind {
                found.slots[slot] = value.index();
            } else {
                found.may_have_leftovers = true;
            }
        }
        if !self.picked.is_empty() {
            self.collect_picked(value, found);
        }
    }

    #[inline(never)]
    fn collect_picked(&self, value: Value<'_>, found: &mut Found) {
        found.may_have_leftovers = true;
        for (step, branch) in &self.picked {
            match pick(step, value, found.record) {
                Ok(Some((position, child))) => branch.collect_child(value, position, child, found),
                Ok(None) => {}
                Err(obstacle) => found.fail(obstacle.value(), || format!("a path with {step} {obstacle}")),
            }
        }
    }

    #[cold]
    fn mismatch(&self, value: Value<'_>, found: &mut Found) {
        found.may_have_leftovers = true;
        match &self.on_mismatch {
            _ if value.is_void() => {}
            OnMismatch::Nothing => {}
            OnMismatch::Count => found.conversions.count(Conversion::Mismatch),
            OnMismatch::Reject(words) => {
                found.fail(value, || format!("{}{}{}", words.0, value.kind().with_article(), words.1));
            }
        }
    }
}

impl Found<'_, '_> {
    fn fail(&mut self, value: Value<'_>, message: impl FnOnce() -> String) {
        self.fault.get_or_insert_with(|| RowFault::at(value.index(), message()));
    }
}

/// The child of `container` that an index or a filter picks, and its position.
pub fn pick<'a>(
    step: &Step,
    container: Value<'a>,
    record: Value<'a>,
) -> Result<Option<(usize, Value<'a>)>, Obstacle<'a>> {
    match step {
        Step::Index(index) => {
            let position = if *index < 0 { index + container.len() as i64 } else { *index };
            Ok(container.at(*index).map(|element| (position as usize, element)))
        }
        Step::Filter(condition) => condition.pick(container, record),
        _ => Ok(None),
    }
}
