//! Named columns, planned so that one pass over a record finds all its cells.
//!
//! Level 0 is the record, and each `[*]` leads one level down. The paths of a level share one tree.

use std::ops::Range;

use super::names::NameMap;
use super::{Column, ColumnSource};
use crate::parse::{Kind, Value};
use crate::path::{Path, Step};

/// In a slot, in place of a value's index on the tape.
pub const ABSENT: u32 = u32::MAX;

#[derive(Debug)]
pub struct Projection {
    pub levels: Vec<Level>,
    /// For each column, the slot of its value; `None` for text.
    pub column_slots: Vec<Option<usize>>,
    pub runs: Vec<Run>,
}

/// Columns that are written in one go.
#[derive(Debug)]
pub enum Run {
    /// The column with this number.
    Text(usize),
    /// Neighbours from one level, which all rows under it repeat.
    Values { level: usize, slots: Range<usize> },
}

#[derive(Debug)]
pub struct Level {
    pub tree: Branch,
    pub slots: Range<usize>,
    /// The slot and path of the array whose elements make the next level.
    pub array: Option<(usize, Path)>,
}

#[derive(Debug, Default)]
pub struct Branch {
    slot: Option<usize>,
    members: NameMap<Branch>,
    elements: Vec<(i64, Branch)>,
}

impl Projection {
    pub fn new(columns: &[Column]) -> Result<Self, String> {
        let paths: Vec<Vec<&[Step]>> = columns.iter().map(legs).collect();
        let is_supported = |step: &Step| matches!(step, Step::Name(_) | Step::Index(_));
        if let Some(step) = paths.iter().flatten().flat_map(|leg| leg.iter()).find(|step| !is_supported(step)) {
            return Err(format!("a column cannot have the step {step}"));
        }
        let deepest =
            (0..columns.len()).rev().max_by_key(|&column| paths[column].len()).ok_or("a table needs a column")?;
        let arrays = &paths[deepest][..paths[deepest].len().saturating_sub(1)];
        let level_of = |column: usize| paths[column].len().saturating_sub(1);
        if let Some(stray) = (0..columns.len()).find(|&column| !arrays.starts_with(&paths[column][..level_of(column)]))
        {
            return Err(format!(
                "the columns {:?} and {:?} take rows from unrelated arrays, which would pair every element of one with \
                 every element of the other; give each array a table of its own",
                columns[deepest].name, columns[stray].name
            ));
        }
        let mut projection = Self { levels: Vec::new(), column_slots: vec![None; columns.len()], runs: Vec::new() };
        let mut slots = 0;
        for level in 0..=arrays.len() {
            let (mut tree, first_slot) = (Branch::default(), slots);
            for column in (0..columns.len()).filter(|&column| level_of(column) == level) {
                projection.column_slots[column] = paths[column].last().map(|steps| tree.slot_for(steps, &mut slots));
            }
            let array = arrays
                .get(level)
                .map(|steps| (tree.slot_for(steps, &mut slots), Path::new(arrays[..=level].join(&Step::Each))));
            projection.levels.push(Level { tree, slots: first_slot..slots, array });
        }
        for (column, &slot) in projection.column_slots.iter().enumerate() {
            match (slot, projection.runs.last_mut()) {
                (None, _) => projection.runs.push(Run::Text(column)),
                (Some(slot), Some(Run::Values { level, slots })) if (*level, slots.end) == (level_of(column), slot) => {
                    slots.end += 1;
                }
                (Some(slot), _) => projection.runs.push(Run::Values { level: level_of(column), slots: slot..slot + 1 }),
            }
        }
        Ok(projection)
    }

    pub fn slot_count(&self) -> usize {
        self.levels.last().map_or(0, |level| level.slots.end)
    }
}

/// A column's path, split at each `[*]`. Text has no legs.
fn legs(column: &Column) -> Vec<&[Step]> {
    match &column.source {
        ColumnSource::Path(path) => path.steps().split(|step| *step == Step::Each).collect(),
        ColumnSource::Text(_) => Vec::new(),
    }
}

impl Branch {
    fn slot_for(&mut self, steps: &[Step], slots: &mut usize) -> usize {
        match steps.split_first() {
            Some((Step::Name(name), rest)) => self.members.entry(name).slot_for(rest, slots),
            Some((Step::Index(index), rest)) => {
                let at = self.elements.iter().position(|(known, _)| known == index).unwrap_or_else(|| {
                    self.elements.push((*index, Self::default()));
                    self.elements.len() - 1
                });
                self.elements[at].1.slot_for(rest, slots)
            }
            Some(_) => unreachable!("paths are split at each [*], and other steps were refused"),
            None => *self.slot.get_or_insert_with(|| std::mem::replace(slots, *slots + 1)),
        }
    }

    /// Notes where on the tape each wanted value under `value` lies.
    #[inline(always)]
    pub fn collect(&self, value: Value<'_>, slots: &mut [u32]) {
        if let Some(slot) = self.slot {
            slots[slot] = value.index();
        }
        if !(self.members.is_empty() && self.elements.is_empty()) {
            self.collect_inside(value, slots);
        }
    }

    fn collect_inside(&self, value: Value<'_>, slots: &mut [u32]) {
        for member in value.children_if(Kind::Object) {
            if let Some(branch) = self.members.get(member) {
                branch.collect(member, slots);
            }
        }
        for (index, branch) in &self.elements {
            if let Some(element) = value.at(*index) {
                branch.collect(element, slots);
            }
        }
    }
}
