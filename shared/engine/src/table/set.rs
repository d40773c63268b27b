//! The tables of one job, ready for the records of one file.

use std::io::{self, Write};
use std::sync::Arc;

use super::chunk::{ChunkRows, MemberState, ProjectorState};
use super::definition::TablePlan;
use super::encode::{Batch, Cell, FileEncoder, Heading, ParquetType, Run};
use super::fault::{Refusal, RowFault};
use super::misfits::Misfits;
use super::naming::VALUE_COLUMN;
use super::rows::RowWalk;
use super::tree::ABSENT;
use super::{
    AutomaticColumns, Captures, Column, ColumnSource, FieldRules, KEY_COLUMN, Meta, RECORD_COLUMN, Survey, Table,
    column_names,
};
use crate::conversions::Conversion;
use crate::limits::Limits;
use crate::parse::{Kind, Value};
use crate::path::Path;
use crate::walk::{Context, Records};

pub struct TableSet<'j> {
    /// Automatic ones last, so that a record which another refuses adds no column.
    pub(super) projectors: Vec<Projector<'j>>,
    pub(super) outputs: Vec<Output<'j>>,
    /// How many of `outputs` are written. The others are only checked.
    pub(super) written: usize,
    pub(super) limits: Limits,
    /// A hash of the file's key.
    pub(super) id_seed: u64,
    fields: Option<&'j FieldRules>,
}

/// Finds the rows of all outputs that share a plan: a table in each of its formats, and its children.
pub(super) struct Projector<'j> {
    pub plan: &'j TablePlan,
    pub members: Vec<Member<'j>>,
    pub automatic: Option<AutomaticColumns>,
    pub automatic_runs: Vec<Run>,
    pub is_written: bool,
    /// Where its paths start in [`TableSet::envelope_paths`].
    pub first_envelope: usize,
}

#[derive(Clone, Default)]
pub(super) struct Member<'j> {
    /// With none, the job does not have this table of the family.
    pub table: Option<&'j Table>,
    /// Whether the job has it, or one of its descendants.
    pub is_needed: bool,
    /// The outputs that its rows are encoded for.
    pub outputs: Vec<usize>,
    pub constants: Vec<Cell>,
}

pub(super) struct Output<'j> {
    pub table: &'j Table,
    pub projector: usize,
    /// An earlier output has the same rows, in another format.
    pub is_repeat: bool,
}

impl<'j> TableSet<'j> {
    /// `deferred` tables are written later, from silver, so they only get the chance to refuse a record.
    pub fn new(
        written: &[&'j Table],
        deferred: &[&'j Table],
        captures: &Captures,
        limits: Limits,
        records: &Records,
    ) -> Self {
        let tables = || written.iter().chain(deferred).copied();
        let mut plans: Vec<&Arc<TablePlan>> = Vec::new();
        for table in tables() {
            plans.extend((!plans.iter().any(|plan| Arc::ptr_eq(plan, &table.plan))).then_some(&table.plan));
        }
        plans.sort_by_key(|plan| plan.members.is_empty());
        let mut set = Self {
            projectors: Vec::new(),
            outputs: Vec::new(),
            written: written.len(),
            limits,
            id_seed: xxhash_rust::xxh3::xxh3_64(captures.key.as_deref().unwrap_or_default().as_bytes()),
            fields: plans.first().map(|plan| &*plan.fields).filter(|fields| !fields.is_empty()),
        };
        let mut first_envelope = 0;
        for plan in &plans {
            set.projectors.push(Projector::new(plan, records.is_keyed(), first_envelope));
            first_envelope += plan.members.first().map_or(0, |root| root.envelope_paths.len());
        }
        for (index, table) in tables().enumerate() {
            let projector = plans.iter().position(|plan| Arc::ptr_eq(plan, &table.plan)).expect("it was listed");
            let is_repeat = set.projectors[projector].add_output(index, table, captures, index < written.len());
            set.outputs.push(Output { table, projector, is_repeat });
        }
        set.projectors.iter_mut().for_each(Projector::mark_needed_members);
        set
    }

    /// Fails if the tables cannot be made, whatever the file holds.
    pub fn check(&self) -> io::Result<()> {
        let shares_fields = |projector: &Projector| match self.fields {
            Some(fields) => std::ptr::eq(fields, &*projector.plan.fields),
            None => projector.plan.fields.is_empty(),
        };
        if !self.projectors.iter().all(shares_fields) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the tables of one job must share their fields"));
        }
        let roots = self.projectors.iter().filter_map(|it| it.members.iter().find_map(|member| member.table));
        roots.flat_map(Table::hash_keys).try_for_each(|key| key.check().map_err(io::Error::other))
    }

    /// The paths whose values [`Context::envelope`] must have, in this order.
    pub fn envelope_paths(&self) -> Vec<&'j Path> {
        let roots = self.projectors.iter().filter_map(|projector| projector.plan.members.first());
        roots.flat_map(|root| &root.envelope_paths).collect()
    }

    pub fn has_automatic_columns(&self) -> bool {
        self.projectors.iter().any(|projector| projector.automatic.is_some() && projector.is_written)
    }

    /// Readies `rows` for a new chunk, keeping its memory.
    pub fn reset(&self, rows: &mut ChunkRows) {
        rows.work.batches.clear(self.outputs.len());
        (rows.work.conversions, rows.work.accepted, rows.untaken_records) = Default::default();
        rows.reshaper.has_reached.fill(false);
        rows.projectors.resize_with(self.projectors.len(), ProjectorState::default);
        for (projector, state) in self.projectors.iter().zip(&mut rows.projectors) {
            (state.spare, state.density) = (state.wider.take().or(state.spare.take()), Default::default());
            state.members.resize_with(projector.members.len(), MemberState::default);
            for (projection, member) in projector.plan.members.iter().zip(&mut state.members) {
                member.unfilled.clone_from(&projection.watched);
            }
            if let Some(columns) = &projector.automatic {
                // Records with no field at all still get rows, of one null cell.
                state.members[0].slots.resize(columns.len().max(1), ABSENT);
                state.members[0].computed.resize_with(2, Cell::default);
            }
        }
    }

    /// Adds the rows of the chunk's `number`th record to every table, or to none.
    /// With `only_surveys`, automatic columns are found but get no rows.
    #[inline]
    pub fn write(
        &self,
        uploaded: Value<'_>,
        context: Context<'_>,
        number: u64,
        only_surveys: bool,
        rows: &mut ChunkRows,
    ) -> Result<(), Refusal<'j>> {
        let conversions = rows.work.conversions;
        rows.work.number = number as u32;
        let written = self.write_rows(uploaded, context, only_surveys, rows);
        match written {
            Ok(is_taken) => {
                rows.work.batches.keep_record();
                rows.work.accepted += 1;
                rows.untaken_records += u64::from(!is_taken && !self.projectors.is_empty());
            }
            Err(_) => {
                rows.work.batches.take_back_record();
                rows.work.conversions = conversions;
            }
        }
        written.map(drop)
    }

    /// Returns whether the record has a row in any table.
    #[inline(always)]
    fn write_rows(
        &self,
        uploaded: Value<'_>,
        context: Context<'_>,
        only_surveys: bool,
        ChunkRows { projectors: states, reshaper, work, .. }: &mut ChunkRows,
    ) -> Result<bool, Refusal<'j>> {
        let mut record = uploaded;
        if let Some(fields) = self.fields {
            reshaper.apply_fields(fields, uploaded, &mut work.conversions).map_err(|fault| fault.refusal(uploaded))?;
            record = reshaper.result();
        }
        let refuse = |mut fault: Box<RowFault>| {
            fault.at = if self.fields.is_some() { reshaper.origin_of(fault.at) } else { fault.at };
            fault.refusal(uploaded)
        };
        let mut is_taken = false;
        for (projector, state) in self.projectors.iter().zip(states) {
            let mut walk =
                RowWalk { tables: self, projector, record, context, work, misfits: None, id: None, has_rows: false };
            if !walk.passes_filter().map_err(refuse)? {
                continue;
            }
            if let Some(schema) = projector.plan.own_schema.as_deref().filter(|schema| !schema.accepts(uploaded)) {
                if !projector.plan.keeps_misfits {
                    return Err(Refusal::Schema(schema));
                }
                let mut misfits = Misfits::find(schema, uploaded)?;
                if self.fields.is_some() {
                    misfits = misfits.after_fields(uploaded, reshaper);
                }
                if let Some((column, index)) = misfits.in_any_of(&projector.plan.strict_columns, record) {
                    let index = if self.fields.is_some() { reshaper.origin_of(index) } else { index };
                    return Err(Misfits::refusal(schema, uploaded, index, column));
                }
                walk.work.conversions.add(Conversion::Misfit, misfits.count() as u64);
                walk.misfits = Some(misfits);
            }
            match &projector.automatic {
                None => walk.write_record(&mut state.members).map_err(refuse)?,
                Some(columns) => {
                    let writes = !only_surveys && !projector.members[0].outputs.is_empty();
                    if state.find_columns(columns, record, writes, &self.limits).map_err(Refusal::File)? && writes {
                        walk.write_automatic_row(&mut state.members[0]).map_err(refuse)?;
                    }
                    walk.has_rows = true;
                }
            }
            is_taken |= walk.has_rows;
        }
        Ok(is_taken)
    }

    /// Takes over the automatic columns that `survey` found.
    pub fn adopt(&mut self, survey: &mut Survey) {
        for (projector, (wider, _)) in self.projectors.iter_mut().zip(&mut survey.0) {
            if let Some(columns) = wider.take() {
                projector.set_automatic(columns);
            }
        }
    }

    /// Gives the first table these automatic columns, which earlier files had, and returns its own.
    pub fn replace_automatic(&mut self, mut columns: AutomaticColumns) -> AutomaticColumns {
        let Some(own) = self.projectors[0].automatic.take() else { return columns };
        columns.has_key |= own.has_key;
        self.projectors[0].set_automatic(columns);
        own
    }

    /// Writes what precedes the rows of an output. Returns its encoder, and how many names were marked as text.
    pub fn start(&self, index: usize, has_rows: bool, out: &mut dyn Write) -> io::Result<(Box<dyn FileEncoder>, u64)> {
        let table = self.outputs[index].table;
        let headings = if has_rows || table.columns.is_some() { self.headings(index) } else { Vec::new() };
        let alike = self.outputs[..self.written].iter().filter(|output| output.table.format == table.format);
        table.format.start(table, &headings, alike.count(), out)
    }

    #[cold]
    pub(super) fn new_batch(&self, index: usize) -> Box<dyn Batch> {
        let table = self.outputs[index].table;
        table.format.batch(table, || self.headings(index))
    }

    pub(super) fn headings(&self, index: usize) -> Vec<Heading> {
        let Output { table, projector, .. } = self.outputs[index];
        let mut headings = Vec::new();
        let mut add = |name: &str, own_type: Option<ParquetType>| {
            let parquet_type = own_type.or(table.fitting.type_of(headings.len())).unwrap_or(ParquetType::String);
            headings.push(Heading { name: name.to_owned(), parquet_type });
        };
        let record_column = table.numbers_records().then_some(RECORD_COLUMN);
        table.columns.iter().flatten().for_each(|column| add(&column.name, table.parquet_type(column)));
        if let Some(columns) = &self.projectors[projector].automatic {
            let key_column = columns.has_key.then_some(KEY_COLUMN);
            let reserved: Vec<_> = key_column.into_iter().chain(record_column).collect();
            let mut names = column_names(&columns.paths, &reserved, &table.plan.separator);
            names.extend(names.is_empty().then(|| VALUE_COLUMN.to_owned()));
            key_column.iter().for_each(|name| add(name, None));
            names.iter().for_each(|name| add(name, table.column_type(name).map(ParquetType::declared)));
        }
        record_column.iter().for_each(|name| add(name, Some(ParquetType::Integer)));
        headings
    }
}

impl<'j> Projector<'j> {
    fn new(plan: &'j TablePlan, has_keyed_records: bool, first_envelope: usize) -> Self {
        let members = vec![Member::default(); plan.members.len().max(1)];
        let mut projector =
            Self { plan, members, automatic: None, automatic_runs: Vec::new(), is_written: false, first_envelope };
        if plan.members.is_empty() {
            let mut columns = AutomaticColumns::default();
            columns.has_key = has_keyed_records;
            projector.set_automatic(columns);
        }
        projector
    }

    /// Returns whether the table had an output already.
    fn add_output(&mut self, index: usize, table: &'j Table, captures: &Captures, is_written: bool) -> bool {
        let member = &mut self.members[table.member];
        // Only rows that repeat a record's values can pass the limit on their size.
        let is_checked = self.automatic.is_none() && (table.cross_applies() || table.format.checks_values());
        member.outputs.extend((is_written || is_checked).then_some(index));
        member.constants = table.columns.iter().flatten().filter_map(|column| constant(column, captures)).collect();
        self.is_written |= is_written;
        member.table.replace(table).is_some()
    }

    fn mark_needed_members(&mut self) {
        for (index, projection) in self.plan.members.iter().enumerate().rev() {
            let for_child = projection.children.iter().any(|child| self.members[child.member].is_needed);
            self.members[index].is_needed = for_child || self.members[index].table.is_some();
        }
    }

    /// The first computed cell is the record's key, and the second its number.
    fn set_automatic(&mut self, columns: AutomaticColumns) {
        let values = Run::Values { level: 0, slots: 0..columns.len().max(1) };
        let key = columns.has_key.then_some(Run::Computed(0));
        let number = self.plan.numbers_records.then_some(Run::Computed(1));
        self.automatic_runs = key.into_iter().chain([values]).chain(number).collect();
        self.automatic = Some(columns);
    }
}

impl ProjectorState {
    /// Finds the record's values, and learns its new fields. Returns whether `known` suffices for the chunk so far.
    #[inline]
    fn find_columns(
        &mut self,
        known: &AutomaticColumns,
        record: Value<'_>,
        writes: bool,
        limits: &Limits,
    ) -> Result<bool, String> {
        let slots = &mut self.members[0].slots;
        if writes && self.wider.is_none() {
            slots.fill(ABSENT);
        }
        if !self.wider.as_ref().unwrap_or(known).collect(record, slots) {
            let wider = self.wider.get_or_insert_with(|| {
                let mut columns = self.spare.take().unwrap_or_else(|| known.clone());
                columns.truncate(known.len());
                columns
            });
            wider.learn(record, limits)?;
            slots.resize(wider.len(), ABSENT);
            self.rows_before_new_field = self.density.rows;
        }
        self.density.rows += 1;
        self.density.values += record.value_count() as u64;
        Ok(self.wider.is_none())
    }
}

/// The cell of a column that is the same throughout a file.
fn constant(column: &Column, captures: &Captures) -> Option<Cell> {
    let text = match &column.source {
        ColumnSource::Text(template) => Some(template.fill(captures)),
        ColumnSource::Meta(Meta::File) => captures.key.clone(),
        // A timestamp column keeps no more digits than these.
        ColumnSource::Meta(Meta::Uploaded) => captures.uploaded.map(|time| format!("{time:.6}")),
        _ => return None,
    };
    Some(text.map_or_else(Cell::default, |text| Cell { kind: Kind::String, text: text.into_bytes(), gap: None }))
}
