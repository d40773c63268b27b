//! The rows of one chunk, for all of a job's tables, and the memory that making them needs.

use super::encode::{Batch, Cell, Row, UnfitCell};
use super::extra::Leftovers;
use super::fields::Reshaper;
use super::{AutomaticColumns, Density, TableSet};
use crate::conversions::Conversions;
use crate::parse::TapeBuilder;
use crate::stats::Stats;

#[derive(Default)]
pub struct ChunkRows {
    pub(super) projectors: Vec<ProjectorState>,
    /// Holds the record, as the dataset's fields leave it.
    pub(super) reshaper: Reshaper,
    pub(super) work: Workspace,
    pub(super) untaken_records: u64,
}

#[derive(Default)]
pub(super) struct ProjectorState {
    pub members: Vec<MemberState>,
    /// The automatic columns, once a record has needed more than the set has. The rows are then of no use.
    pub wider: Option<AutomaticColumns>,
    /// An earlier chunk's `wider`. Cutting it back to the set's columns is cheaper than copying hundreds of them.
    pub spare: Option<AutomaticColumns>,
    pub density: Density,
    /// How many records preceded the last one that had a new field.
    pub rows_before_new_field: u64,
}

/// The row of one table that is being put together.
#[derive(Default)]
pub(super) struct MemberState {
    pub slots: Vec<u32>,
    pub computed: Vec<Cell>,
    /// For each level, whether its value may hold something that no column takes.
    pub may_have_leftovers: Vec<bool>,
    /// The watched columns that no record of the chunk has filled so far.
    pub unfilled: Vec<usize>,
}

/// What the walks of all tables share.
#[derive(Default)]
pub(super) struct Workspace {
    pub batches: Batches,
    pub conversions: Conversions,
    /// The number of the record at hand in its chunk, from 1, and how many before it were accepted.
    pub number: u32,
    pub accepted: u32,
    pub leftovers: Leftovers,
    /// For a column's own rule.
    pub reshaper: Reshaper,
    pub builder: TapeBuilder,
    pub text: Vec<u8>,
}

/// One for each output. A record touches few of hundreds, so nothing here looks at all of them for each record.
#[derive(Default)]
pub(super) struct Batches {
    outputs: Vec<OutputRows>,
    /// The outputs in which the record at hand has rows.
    touched: Vec<usize>,
    total_bytes: usize,
    largest_bytes: usize,
}

#[derive(Default)]
struct OutputRows {
    batch: Option<Box<dyn Batch>>,
    rows: u64,
    bytes: usize,
    /// `rows` and `bytes` before the record at hand, once it has a row here.
    before_record: Option<(u64, usize)>,
}

impl OutputRows {
    #[inline(always)]
    fn begin_record(&mut self, tables: &TableSet, index: usize) {
        self.before_record = Some((self.rows, self.bytes));
        self.batch.get_or_insert_with(|| tables.new_batch(index));
    }
}

pub(super) enum PushFault {
    Cell(UnfitCell),
    TooManyRows,
}

impl Batches {
    pub fn clear(&mut self, outputs: usize) {
        self.outputs.resize_with(outputs, OutputRows::default);
        for output in &mut self.outputs {
            // A table that got no rows last time keeps no memory.
            let mut batch = output.batch.take().filter(|_| output.rows > 0);
            batch.iter_mut().for_each(|batch| batch.clear());
            *output = OutputRows { batch, ..OutputRows::default() };
        }
        (self.total_bytes, self.largest_bytes) = (0, 0);
    }

    #[inline(always)]
    pub fn push(&mut self, tables: &TableSet, index: usize, row: &Row<'_>) -> Result<(), PushFault> {
        let output = &mut self.outputs[index];
        let is_first = output.before_record.is_none();
        if is_first {
            output.begin_record(tables, index);
            self.touched.push(index);
        }
        let (Some(batch), Some((rows_before, bytes_before))) = (&mut output.batch, output.before_record) else {
            unreachable!("the record has begun")
        };
        let bytes = batch.push(row, is_first).map_err(PushFault::Cell)?;
        (output.rows, output.bytes) = (output.rows + 1, bytes);
        let limits = &tables.limits;
        if output.rows - rows_before > limits.rows_per_record as u64
            || bytes > bytes_before + limits.row_bytes_per_record()
        {
            return Err(PushFault::TooManyRows);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn keep_record(&mut self) {
        while let Some(index) = self.touched.pop() {
            let output = &mut self.outputs[index];
            let (_, bytes_before) = output.before_record.take().expect("it was touched");
            self.total_bytes = self.total_bytes + output.bytes - bytes_before;
            self.largest_bytes = self.largest_bytes.max(output.bytes);
        }
    }

    #[cold]
    pub fn take_back_record(&mut self) {
        for index in self.touched.drain(..) {
            let output = &mut self.outputs[index];
            let (rows, bytes) = output.before_record.take().expect("it was touched");
            output.batch.iter_mut().for_each(|batch| batch.take_back_record());
            (output.rows, output.bytes) = (rows, bytes);
        }
    }
}

impl ChunkRows {
    /// Whether the rows of one table are more than `bytes`, or those of all tables a few times that.
    #[inline]
    pub fn exceeds(&self, bytes: usize) -> bool {
        self.work.batches.largest_bytes > bytes || self.work.batches.total_bytes > 4 * bytes
    }

    /// Whether the chunk's second half still brought new automatic columns to a table that is written.
    pub fn is_still_widening(&self, tables: &TableSet) -> bool {
        let is_widening = |it: &ProjectorState| it.wider.is_some() && 2 * it.rows_before_new_field > it.density.rows;
        tables
            .projectors
            .iter()
            .zip(&self.projectors)
            .any(|(projector, state)| projector.is_written && is_widening(state))
    }

    /// Lets the formats finish their work on the chunk, on this thread.
    pub fn seal(&mut self) {
        let outputs = self.work.batches.outputs.iter_mut().filter(|output| output.rows > 0);
        outputs.filter_map(|output| output.batch.as_mut()).for_each(|batch| batch.seal());
    }

    /// The rows of an output, if it has any.
    pub fn batch(&mut self, index: usize) -> Option<&mut dyn Batch> {
        let output = &mut self.work.batches.outputs[index];
        output.batch.as_deref_mut().filter(|_| output.rows > 0)
    }

    /// Adds the chunk to the file's `stats`, and to `filled`, which has a flag for each column of each output.
    /// The first output's go on with one for each of the dataset's fields.
    pub fn add_to(&self, tables: &TableSet, stats: &mut Stats, filled: &mut Vec<Vec<bool>>) {
        stats.conversions += self.work.conversions;
        stats.untaken_records += self.untaken_records;
        filled.resize(tables.written, Vec::new());
        if let (Some(filled), Some(first)) = (filled.first_mut(), tables.outputs.first()) {
            let (columns, fields) = (first.table.columns.as_ref().map_or(0, Vec::len), &self.reshaper.has_reached);
            filled.resize(filled.len().max(columns + fields.len()), false);
            filled[columns..].iter_mut().zip(fields).for_each(|(so_far, now)| *so_far |= now);
        }
        for ((output, rows), filled) in tables.outputs.iter().zip(&self.work.batches.outputs).zip(filled) {
            stats.rows += if output.is_repeat { 0 } else { rows.rows };
            stats.marked_cells += rows.batch.as_ref().map_or(0, |batch| batch.marked_cells());
            let Some(projection) = output.table.plan.members.get(output.table.member) else { continue };
            let unfilled = &self.projectors[output.projector].members[output.table.member].unfilled;
            for column in projection.watched.iter().filter(|column| unfilled.binary_search(column).is_err()) {
                filled.resize(filled.len().max(projection.column_slots.len()), false);
                filled[*column] = true;
            }
        }
    }
}
