//! Named columns, planned so that one walk over a record finds all their cells.
//!
//! Level 0 is the record, or a child table's element. Each wildcard in a column's path leads one level down. The walk
//! leaves the tape index of each wanted value in a numbered slot, and a row is written from the slots.

use std::ops::Range;

use foldhash::HashSet;

use super::encode::Run;
use super::from_schema::MemberTable;
use super::tree::{Branch, OnMismatch};
use super::{Column, ColumnSource, Columns, Layout, Meta, Mismatch, Rule};
use crate::path::{Path, Step};

#[derive(Debug, Default)]
pub struct Projection {
    pub levels: Vec<Level>,
    pub runs: Vec<Run>,
    /// The cells that are not simply a value on the record's tape, in the order of their [`Run::Computed`].
    pub computed: Vec<Computed>,
    /// For each column, the slot of its value, if it has one.
    pub column_slots: Vec<Option<usize>>,
    /// The columns that are reported if no record fills them.
    pub watched: Vec<usize>,
    pub children: Vec<Child>,
    pub envelope_paths: Vec<Path>,
    /// Whether a column has the key of the level-0 value.
    pub uses_own_key: bool,
}

#[derive(Debug)]
pub struct Level {
    /// There are several only where `zip` pairs them.
    pub sources: Vec<RowSource>,
    pub slots: Range<usize>,
}

/// A value that paths go on from: the record, or in turn each child of a container.
#[derive(Debug, Default)]
pub struct RowSource {
    pub tree: Branch,
    /// From level 0 to the wildcard.
    pub steps: Vec<Step>,
    /// The slots of the container, and of its child that the row is for. Level 0 uses only the latter.
    pub container_slot: usize,
    pub current_slot: usize,
}

/// A container whose children are the rows of another table.
#[derive(Debug)]
pub struct Child {
    pub member: usize,
    pub slot: usize,
    pub path: Path,
}

#[derive(Debug)]
pub struct Computed {
    pub column: usize,
    /// It changes only when the value at this level does.
    pub level: usize,
    pub input: Input,
    pub rule: Option<Rule>,
    /// Whether the wrong kind of value in an envelope gives null.
    pub is_lenient: bool,
}

#[derive(Debug)]
pub enum Input {
    Slot(usize),
    /// The value in the slot, with a string as JSON too.
    Json(usize),
    /// `~`, from the two slots that start here.
    Key(usize),
    OwnKey,
    /// By its place among the table's constants.
    Constant(usize),
    /// By its place in `envelope_paths`.
    Envelope(usize),
    Extra,
    Id,
    ParentId,
    Index,
    RecordNumber,
}

impl Projection {
    /// Plans the table at `index` in `tables`.
    pub fn new(tables: &[MemberTable], index: usize, layout: &Layout) -> Result<Self, String> {
        let table = &tables[index];
        if table.columns.is_empty() {
            return Err("a table needs a column".into());
        }
        let paths: Vec<_> = table.columns.iter().map(|column| Some(&column.steps()?[table.base.len()..])).collect();
        let has_extra = table.columns.iter().any(|column| column.is(Meta::Extra));
        let taken = paths.iter().flatten().copied().collect();
        let mut planner = Planner { plan: Self::default(), table, layout, has_extra, taken, slots: 0 };
        planner.add_sources(&paths)?;
        planner.plan.column_slots = vec![None; paths.len()];
        for level in 0..planner.plan.levels.len() {
            let first_slot = planner.slots;
            // Columns first, so that neighbours get neighbouring slots and are written in one go.
            for (column, steps) in paths.iter().enumerate() {
                if let Some(steps) = steps.filter(|steps| level_of(steps) == level) {
                    planner.add_column(column, steps)?;
                }
            }
            planner.add_containers(level);
            if level == 0 {
                let children = tables.iter().enumerate().filter(|(_, child)| child.parent == Some(index));
                children.for_each(|(member, child)| planner.add_child(member, child));
            }
            planner.plan.levels[level].slots = first_slot..planner.slots;
        }
        planner.add_runs(&paths, layout.numbers_records && index == 0);
        Ok(planner.plan)
    }

    pub fn slot_count(&self) -> usize {
        self.levels.last().map_or(0, |level| level.slots.end)
    }
}

fn level_of(steps: &[Step]) -> usize {
    steps.iter().filter(|step| step.is_wildcard()).count()
}

/// The steps up to and including the last wildcard, and those after it.
fn split_at_last_wildcard(steps: &[Step]) -> (&[Step], &[Step]) {
    steps.split_at(steps.iter().rposition(Step::is_wildcard).map_or(0, |at| at + 1))
}

struct Planner<'a> {
    plan: Projection,
    table: &'a MemberTable,
    layout: &'a Layout<'a>,
    has_extra: bool,
    /// The paths of all columns, from level 0.
    taken: HashSet<&'a [Step]>,
    slots: usize,
}

impl Planner<'_> {
    fn new_slots(&mut self, count: usize) -> usize {
        self.slots += count;
        self.slots - count
    }

    /// Gives each distinct way to a wildcard a source on its level.
    fn add_sources(&mut self, paths: &[Option<&[Step]>]) -> Result<(), String> {
        let levels = &mut self.plan.levels;
        levels.push(Level { sources: vec![RowSource::default()], slots: 0..0 });
        for (column, steps) in paths.iter().enumerate().filter_map(|(column, steps)| Some((column, (*steps)?))) {
            let ways = (0..steps.len()).filter(|&at| steps[at].is_wildcard()).map(|at| &steps[..=at]);
            for (level, way) in (1..).zip(ways) {
                if level == levels.len() {
                    levels.push(Level { sources: Vec::new(), slots: 0..0 });
                }
                let sources = &mut levels[level].sources;
                if sources.iter().any(|source| source.steps == way) {
                    continue;
                }
                if let Some(other) = sources.first().filter(|_| !self.layout.zip) {
                    let first = paths.iter().position(|path| path.is_some_and(|path| path.starts_with(&other.steps)));
                    let name = |column: usize| &self.table.columns[column].name;
                    return Err(format!(
                        "the columns {:?} and {:?} take rows from unrelated arrays, which would pair every element of \
                         one with every element of the other; give each array a table of its own, or pair them by \
                         position with zip = true",
                        name(first.unwrap_or(column)),
                        name(column)
                    ));
                }
                sources.push(RowSource { steps: way.to_vec(), ..RowSource::default() });
            }
        }
        Ok(())
    }

    /// The branch that `steps` lead to from level 0.
    fn branch(&mut self, steps: &[Step]) -> &mut Branch {
        let (way, rest) = split_at_last_wildcard(steps);
        let mut sources = self.plan.levels[level_of(way)].sources.iter_mut();
        let source = sources.find(|source| source.steps == way).expect("every wildcard has a source");
        rest.iter().fold(&mut source.tree, Branch::child)
    }

    fn add_column(&mut self, index: usize, steps: &[Step]) -> Result<(), String> {
        let (table, next) = (self.table, self.slots);
        let column = &table.columns[index];
        let (slot, count) = match steps {
            [Step::Key] => {
                self.plan.uses_own_key = true;
                return Ok(());
            }
            [.., Step::Name(_) | Step::Index(_), Step::Key] => {
                let name = &column.name;
                return Err(format!(
                    "the column {name:?} would be the same in every row: ~ follows [*], .* or a filter"
                ));
            }
            [way @ .., Step::Key] => (*self.branch(way).key_slots.get_or_insert(next), 2),
            _ => (*self.branch(steps).slot.get_or_insert(next), 1),
        };
        if slot == next {
            self.new_slots(count);
        }
        self.plan.column_slots[index] = Some(slot);
        if matches!(self.layout.columns, Columns::Named(_)) {
            self.plan.watched.push(index);
            self.guard_against_mismatch(column, steps.strip_suffix(&[Step::Key]).unwrap_or(steps));
        }
        Ok(())
    }

    /// Sets what happens when the column's path cannot go into a value that no other column takes.
    fn guard_against_mismatch(&mut self, column: &Column, steps: &[Step]) {
        let mut is_taken = self.has_extra;
        for (depth, step) in steps.iter().enumerate() {
            is_taken |= self.taken.contains(&steps[..depth]);
            // Without a row, the other columns cannot keep the value either.
            let loses_row = self.layout.drop_empty && steps[depth..].iter().any(Step::is_wildcard);
            if is_taken && !loses_row {
                continue;
            }
            let (table, path) = (&self.table.name, |steps: &[Step]| Path::new(steps.to_vec()));
            let before = if step.is_wildcard() {
                format!("the table {table:?} takes its rows from {}, but that is ", path(&steps[..=depth]))
            } else {
                let (name, whole, here) = (&column.name, path(steps), path(&steps[..depth]));
                format!("the column {name:?} of the table {table:?} is {whole}, but {here} is ")
            };
            let expected = if matches!(step, Step::Name(_) | Step::Members) { "an object" } else { "an array" };
            let after = format!(", not {expected}; give that value a column too, or this one mismatch = \"null\"");
            let action = &mut self.branch(&steps[..depth]).on_mismatch;
            match (&action, column.mismatch) {
                (OnMismatch::Reject(_), _) => {}
                (_, Mismatch::Reject) => *action = OnMismatch::Reject(Box::new((before, after))),
                (_, Mismatch::Null) => *action = OnMismatch::Count,
            }
        }
    }

    /// Adds the slots of the level's current values, and of the containers whose children make the next level.
    fn add_containers(&mut self, level: usize) {
        for source in 0..self.plan.levels[level].sources.len() {
            self.plan.levels[level].sources[source].current_slot = self.new_slots(1);
        }
        for source in 0..self.plan.levels.get(level + 1).map_or(0, |next| next.sources.len()) {
            let steps = self.plan.levels[level + 1].sources[source].steps.clone();
            self.plan.levels[level + 1].sources[source].container_slot = self.add_container(&steps);
        }
    }

    fn add_container(&mut self, steps: &[Step]) -> usize {
        let (slot, (wildcard, way)) = (self.new_slots(1), steps.split_last().expect("it ends in a wildcard"));
        self.branch(way).add_container(wildcard, slot);
        slot
    }

    fn add_child(&mut self, member: usize, child: &MemberTable) {
        let slot = self.add_container(&child.base[self.table.base.len()..]);
        self.plan.children.push(Child { member, slot, path: Path::new(child.base.clone()) });
    }

    fn add_runs(&mut self, paths: &[Option<&[Step]>], numbers_records: bool) {
        let (plan, mut constants) = (&mut self.plan, 0);
        plan.watched.sort_unstable();
        for (index, column) in self.table.columns.iter().enumerate() {
            let (steps, slot) = (paths[index].unwrap_or_default(), plan.column_slots[index]);
            let (mut level, mut rule) = (level_of(steps), Some(&column.rule).filter(|rule| !rule.is_empty()).cloned());
            let input = match (&column.source, slot) {
                (ColumnSource::Path(_), None) => Input::OwnKey,
                (ColumnSource::Path(_), Some(slot)) if steps.last() == Some(&Step::Key) => Input::Key(slot),
                (ColumnSource::Path(_), Some(slot)) if column.quotes_strings => Input::Json(slot),
                (ColumnSource::Path(_), Some(slot)) if rule.is_some() => Input::Slot(slot),
                (ColumnSource::Path(_), Some(slot)) => {
                    match plan.runs.last_mut() {
                        Some(Run::Values { level: last, slots }) if (*last, slots.end) == (level, slot) => {
                            slots.end += 1
                        }
                        _ => plan.runs.push(Run::Values { level, slots: slot..slot + 1 }),
                    }
                    continue;
                }
                (ColumnSource::Text(_) | ColumnSource::Meta(Meta::File | Meta::Uploaded), _) => {
                    constants += 1;
                    if rule.is_none() {
                        plan.runs.push(Run::Constant(constants - 1));
                        continue;
                    }
                    Input::Constant(constants - 1)
                }
                (ColumnSource::Envelope(path), _) => {
                    plan.envelope_paths.push(path.clone());
                    Input::Envelope(plan.envelope_paths.len() - 1)
                }
                (ColumnSource::Meta(Meta::Extra), _) => {
                    // Its rule can only name a type, which it always has.
                    (level, rule) = (plan.levels.len() - 1, None);
                    Input::Extra
                }
                (ColumnSource::Meta(Meta::Id), _) => Input::Id,
                (ColumnSource::Meta(Meta::ParentId), _) => Input::ParentId,
                (ColumnSource::Meta(Meta::Index), _) => Input::Index,
            };
            plan.add_computed(Computed {
                column: index,
                level,
                input,
                rule,
                is_lenient: column.mismatch == Mismatch::Null,
            });
        }
        if numbers_records {
            plan.add_computed(Computed {
                column: paths.len(),
                level: 0,
                input: Input::RecordNumber,
                rule: None,
                is_lenient: false,
            });
        }
    }
}

impl Projection {
    fn add_computed(&mut self, computed: Computed) {
        self.runs.push(Run::Computed(self.computed.len()));
        self.computed.push(computed);
    }
}
