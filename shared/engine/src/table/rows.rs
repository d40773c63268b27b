//! Walks one record along a plan, and hands each row to the outputs of its table.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::TableSet;
use super::chunk::{MemberState, PushFault, Workspace};
use super::encode::{Cell, RecordNumber, Row};
use super::fault::{RowFault, RowResult};
use super::misfits::Misfits;
use super::projection::{Computed, Input, Projection, RowSource};
use super::set::{Member, Projector};
use super::tree::{ABSENT, Found, SLOT_GROUP, present_places};
use crate::parse::{Kind, Value};
use crate::path::Path;
use crate::report::Reason;
use crate::walk::Context;

/// What all ids of one record start with: thirteen characters of a hash, and a dash.
type IdPrefix = [u8; 14];

pub(super) struct RowWalk<'a, 'r> {
    pub tables: &'a TableSet<'a>,
    pub projector: &'a Projector<'a>,
    pub record: Value<'r>,
    pub context: Context<'r>,
    pub work: &'a mut Workspace,
    pub misfits: Option<Misfits>,
    pub id: Option<IdPrefix>,
    pub has_rows: bool,
}

/// One table's part of a walk: the rows of one record, or of one element in a child table.
struct Rows<'a, 'r> {
    projection: &'a Projection,
    member: &'a Member<'a>,
    state: &'a mut MemberState,
    value: Value<'r>,
    /// For a child table: the value of the parent's row, and the position of `value` if it lies in an array.
    parent: Option<(Value<'r>, Option<usize>)>,
    /// The outermost level whose values differ from the last row's.
    changed_level: usize,
}

impl<'r> RowWalk<'_, 'r> {
    #[inline(always)]
    pub fn passes_filter(&self) -> RowResult<bool> {
        let Some(filter) = &self.projector.plan.filter else { return Ok(true) };
        let fault = |obstacle: crate::path::Obstacle| {
            RowFault::at(obstacle.value().index(), format!("where = \"{filter}\" {obstacle}"))
        };
        filter.holds(self.record, self.context.key).map_err(fault)
    }

    #[inline]
    pub fn write_record(&mut self, states: &mut [MemberState]) -> RowResult {
        self.write_table(0, states, self.record, None)
    }

    /// `states` starts with that of `member`. Its descendants come later.
    fn write_table(
        &mut self,
        member: usize,
        states: &mut [MemberState],
        value: Value<'r>,
        parent: Option<(Value<'r>, Option<usize>)>,
    ) -> RowResult {
        let (projector, (state, later)) = (self.projector, states.split_first_mut().expect("each member has a state"));
        let projection = &projector.plan.members[member];
        if state.slots.is_empty() {
            state.slots.resize(projection.slot_count(), ABSENT);
            state.computed.resize_with(projection.computed.len(), Cell::default);
            state.may_have_leftovers.resize(projection.levels.len(), false);
        }
        let mut rows = Rows { projection, member: &projector.members[member], state, value, parent, changed_level: 0 };
        rows.begin_level(0);
        self.collect(&mut rows, 0, &projection.levels[0].sources[0], (value, 0), value)?;
        if let Some(misfits) = &self.misfits {
            misfits.clear_slots(projection, &mut rows.state.slots, self.record);
            rows.state.may_have_leftovers[0] = true;
        }
        if rows.member.table.is_some() {
            self.write_level(&mut rows, 1)?;
        }
        let Some(first) = projection.children.first() else { return Ok(()) };
        // A record has few of hundreds of arrays. Their slots are neighbours, and are looked at many at a time.
        let slots = &rows.state.slots[first.slot..][..projection.children.len()];
        for (children, slots) in projection.children.chunks(SLOT_GROUP).zip(slots.chunks(SLOT_GROUP)) {
            for at in present_places(slots) {
                let child = children[at].member;
                if projector.members[child].is_needed {
                    self.write_children(child, &mut later[child - member - 1..], value, value.on_same_tape(slots[at]))?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write_children(
        &mut self,
        member: usize,
        states: &mut [MemberState],
        parent: Value<'r>,
        container: Value<'r>,
    ) -> RowResult {
        container.children().enumerate().try_for_each(|(position, child)| {
            let position = (container.kind() == Kind::Array).then_some(position);
            self.write_table(member, states, child, Some((parent, position)))
        })
    }

    /// Fills the slots of `source` from `value`, which has a position in a container.
    #[inline(always)]
    fn collect(
        &mut self,
        rows: &mut Rows,
        depth: usize,
        source: &RowSource,
        (container, position): (Value<'r>, usize),
        value: Value<'r>,
    ) -> RowResult {
        let (slots, conversions) = (&mut rows.state.slots, &mut self.work.conversions);
        slots[source.current_slot] = value.index();
        let may_have_leftovers = source.tree.slot.is_none() && !source.tree.goes_on();
        let mut found = Found { record: self.record, slots, conversions, may_have_leftovers, fault: None };
        source.tree.collect_child(container, position, value, &mut found);
        rows.state.may_have_leftovers[depth] |= found.may_have_leftovers;
        found.fault.map_or(Ok(()), Err)
    }

    /// Writes the rows that the levels from `depth` on give, under the current values of those above.
    #[inline(always)]
    fn write_level(&mut self, rows: &mut Rows<'_, 'r>, depth: usize) -> RowResult {
        match rows.projection.levels.get(depth).map(|level| &level.sources[..]) {
            None => self.write_row(rows),
            Some([source]) => self.write_each(rows, depth, source),
            Some(sources) => self.write_zipped(rows, depth, sources),
        }
    }

    fn write_each(&mut self, rows: &mut Rows<'_, 'r>, depth: usize, source: &RowSource) -> RowResult {
        let container = self.record.on_same_tape_or_null(rows.state.slots[source.container_slot]);
        if container.is_empty() {
            return self.write_none(rows, depth);
        }
        for (position, child) in container.children().enumerate() {
            rows.begin_level(depth);
            self.collect(rows, depth, source, (container, position), child)?;
            self.write_level(rows, depth + 1)?;
        }
        Ok(())
    }

    /// An array that is null or absent gives nulls beside the others.
    fn write_zipped(&mut self, rows: &mut Rows<'_, 'r>, depth: usize, sources: &[RowSource]) -> RowResult {
        let present = sources.iter().map(|source| (source, rows.state.slots[source.container_slot]));
        let present =
            present.filter(|(_, slot)| *slot != ABSENT).map(|(it, slot)| (it, self.record.on_same_tape(slot)));
        let mut zipped: Vec<_> = present.map(|(source, container)| (source, container, container.children())).collect();
        let length = zipped.first().map_or(0, |(_, container, _)| container.len());
        if let Some((source, container, _)) = zipped.iter().find(|(_, container, _)| container.len() != length) {
            let (first, other) = (Path::new(zipped[0].0.steps.clone()), Path::new(source.steps.clone()));
            let message =
                format!("zip pairs {first} with {other}, but they have {length} and {} values", container.len());
            return Err(RowFault::at(container.index(), message));
        }
        if length == 0 {
            return self.write_none(rows, depth);
        }
        for position in 0..length {
            rows.begin_level(depth);
            for (source, container, children) in &mut zipped {
                self.collect(rows, depth, source, (*container, position), children.next().expect("it is that long"))?;
            }
            self.write_level(rows, depth + 1)?;
        }
        Ok(())
    }

    /// For a level with no values: one row with nulls from there on, or none.
    fn write_none(&mut self, rows: &mut Rows<'_, 'r>, depth: usize) -> RowResult {
        if self.projector.plan.drop_empty {
            return Ok(());
        }
        (depth..rows.projection.levels.len()).for_each(|depth| rows.begin_level(depth));
        self.write_row(rows)
    }

    #[inline(always)]
    fn write_row(&mut self, rows: &mut Rows<'_, 'r>) -> RowResult {
        let projection = rows.projection;
        if !projection.computed.is_empty() {
            self.compute_changed(rows)?;
        }
        let MemberState { slots, computed, unfilled, .. } = &mut *rows.state;
        if !unfilled.is_empty() {
            unfilled.retain(|&column| projection.column_slots[column].is_some_and(|slot| slots[slot] == ABSENT));
        }
        let (runs, constants) = (&projection.runs, &rows.member.constants);
        let changed_level = std::mem::replace(&mut rows.changed_level, usize::MAX);
        let row = Row { record: self.record, runs, slots, computed, constants, changed_level };
        self.push(rows.member, &row, |column| projection.column_slots.get(column).copied().flatten())
    }

    #[inline(never)]
    pub fn write_automatic_row(&mut self, state: &mut MemberState) -> RowResult {
        let (projector, runs) = (self.projector, &self.projector.automatic_runs);
        if runs.len() > 1 {
            state.computed[0].set_value(self.context.key.unwrap_or(self.record.on_same_tape_or_null(ABSENT)));
            state.computed[1].set_number(RecordNumber::Read(self.work.number));
        }
        let MemberState { slots, computed, .. } = state;
        let row = Row { record: self.record, runs, slots, computed, constants: &[], changed_level: 0 };
        let has_key = || projector.automatic.as_ref().is_some_and(|columns| columns.has_key);
        self.push(&projector.members[0], &row, |column| column.checked_sub(has_key().into()))
    }

    /// `slot_of` gives the slot of a column's value, for the place of a problem.
    #[inline(always)]
    fn push(&mut self, member: &Member, row: &Row<'_>, slot_of: impl Fn(usize) -> Option<usize>) -> RowResult {
        self.has_rows = true;
        for &output in &member.outputs {
            if let Err(fault) = self.work.batches.push(self.tables, output, row) {
                return Err(self.explain(fault, output, |column| row.slots.get(slot_of(column)?).copied()));
            }
        }
        Ok(())
    }

    #[cold]
    fn explain(&self, fault: PushFault, output: usize, value_of: impl Fn(usize) -> Option<u32>) -> Box<RowFault> {
        let (limits, table) = (&self.tables.limits, &self.tables.outputs[output].table.name);
        match fault {
            PushFault::Cell(cell) => {
                let name = &self.tables.headings(output)[cell.column].name;
                let at = value_of(cell.column).filter(|&index| index != ABSENT).unwrap_or(self.record.index());
                RowFault::at(at, format!("the column {name:?} of the table {table:?} {}", cell.why))
            }
            PushFault::TooManyRows => {
                let message = format!(
                    "this record makes more than {} rows (limits.rows_per_record) or {} bytes of them in the table {table:?}",
                    limits.rows_per_record,
                    limits.row_bytes_per_record()
                );
                Box::new(RowFault { reason: Reason::Limit, at: self.record.index(), message })
            }
        }
    }

    #[inline(never)]
    fn compute_changed(&mut self, rows: &mut Rows<'_, 'r>) -> RowResult {
        for (index, computed) in rows.projection.computed.iter().enumerate() {
            if computed.level >= rows.changed_level {
                self.compute(rows, index, computed)?;
            }
        }
        Ok(())
    }

    /// Fills in the row's `index`th computed cell.
    #[inline(always)]
    fn compute(&mut self, rows: &mut Rows<'_, 'r>, index: usize, computed: &Computed) -> RowResult {
        let MemberState { slots, computed: cells, may_have_leftovers, .. } = &mut *rows.state;
        let (cell, record) = (&mut cells[index], self.record);
        let fault = |at: u32, why: &str| {
            let table = rows.member.table.expect("only a table of the job gets rows");
            let column = &table.columns.as_ref().expect("only named columns are computed")[computed.column].name;
            RowFault::at(at, format!("the column {column:?} of the table {:?} {why}", table.name))
        };
        let (mut value, mut at) = (None, record.index());
        match computed.input {
            Input::Slot(slot) | Input::Json(slot) | Input::Key(slot) if slots[slot] == ABSENT => {
                cell.kind = Kind::Null;
                return Ok(());
            }
            Input::Json(slot) if record.on_same_tape(slots[slot]).kind() == Kind::String => {
                cell.set(Kind::String, b"");
                record.on_same_tape(slots[slot]).write_compact(&mut cell.text);
            }
            Input::Slot(slot) | Input::Json(slot) => {
                (value, at) = (Some(record.on_same_tape(slots[slot])), slots[slot])
            }
            Input::Key(slot) => {
                at = slots[slot];
                set_key(
                    cell,
                    record.on_same_tape(at),
                    Some(slots[slot + 1]).filter(|&it| it != ABSENT).map(|it| it as usize),
                );
            }
            Input::OwnKey => match rows.parent {
                Some((_, position)) => set_key(cell, rows.value, position),
                None => (value, cell.kind) = (self.context.key, Kind::Null),
            },
            Input::Constant(constant) => cell.clone_from(&rows.member.constants[constant]),
            Input::Envelope(path) => {
                let found = self.context.envelope(self.projector.first_envelope + path);
                cell.kind = Kind::Null;
                value = match found {
                    Ok(value) => value,
                    Err(_) if computed.is_lenient => {
                        self.work.conversions.count(crate::conversions::Conversion::Mismatch);
                        None
                    }
                    Err(why) => return Err(fault(at, &format!("cannot be filled: {why}"))),
                };
            }
            Input::Extra => {
                cell.text.clear();
                if may_have_leftovers.contains(&true) {
                    self.work.leftovers.write(rows.projection, slots, record, &mut cell.text);
                }
                cell.kind = if cell.text.is_empty() { Kind::Null } else { Kind::Object };
            }
            Input::Id => self.set_id(cell, rows.value),
            Input::ParentId => self.set_id(cell, rows.parent.map_or(record, |(parent, _)| parent)),
            Input::Index => cell.set_number(RecordNumber::Accepted(self.work.accepted)),
            Input::RecordNumber => cell.set_number(RecordNumber::Read(self.work.number)),
        }
        let Some(rule) = &computed.rule else {
            value.into_iter().for_each(|value| cell.set_value(value));
            return Ok(());
        };
        let Workspace { builder, reshaper, conversions, .. } = &mut *self.work;
        let value = value.unwrap_or_else(|| {
            builder.clear();
            builder.scalar(None, cell.kind, &String::from_utf8_lossy(&cell.text));
            builder.finish();
            builder.root()
        });
        reshaper.apply_rule(rule, value, conversions).map_err(|why| fault(at, &why))?;
        cell.set_value(reshaper.result());
        Ok(())
    }

    /// A row's id is its record's, and in a child table also the place of the row's value on the record's tape.
    #[inline(always)]
    fn set_id(&mut self, cell: &mut Cell, value: Value<'r>) {
        let prefix = self.id.get_or_insert_with(|| id_prefix(self.record, self.tables.id_seed, &mut self.work.text));
        cell.set(Kind::String, prefix);
        cell.gap = Some((prefix.len(), RecordNumber::Accepted(self.work.accepted)));
        let place = value.index() - self.record.index();
        if place > 0 {
            cell.text.push(b'-');
            cell.text.extend(itoa::Buffer::new().format(place).bytes());
        }
    }
}

impl Rows<'_, '_> {
    /// Forgets the values of a level, before its next ones are collected.
    #[inline(always)]
    fn begin_level(&mut self, depth: usize) {
        self.state.slots[self.projection.levels[depth].slots.clone()].fill(ABSENT);
        self.state.may_have_leftovers[depth] = false;
        self.changed_level = self.changed_level.min(depth);
    }
}

/// `~`: an element's position, or else a member's name.
#[inline(always)]
fn set_key(cell: &mut Cell, child: Value<'_>, position: Option<usize>) {
    match position {
        Some(position) => cell.set(Kind::Number, itoa::Buffer::new().format(position).as_bytes()),
        None => cell.set(Kind::String, child.key().as_bytes()),
    }
}

/// The hash covers the record too, because a keyed database table keeps rows from earlier uploads of the same key.
/// It is taken of the compact JSON, which is the same in the upload and in silver, and has no dropped field.
#[inline(never)]
fn id_prefix(record: Value<'_>, seed: u64, scratch: &mut Vec<u8>) -> IdPrefix {
    // One case only, since some databases compare text without regard to it.
    const DIGITS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
    let json = if record.kind() == Kind::Object && record.is_plain() {
        &record.source()[record.span()]
    } else {
        scratch.clear();
        record.write_compact(scratch);
        scratch
    };
    let hash = xxh3_64_with_seed(json, seed);
    let mut prefix = [b'-'; 14];
    // The first has only four bits, so it is a letter, and no reader takes an id for a number.
    for (place, digit) in prefix[..13].iter_mut().enumerate() {
        *digit = DIGITS[(hash >> (60 - 5 * place)) as usize % 32];
    }
    prefix
}
