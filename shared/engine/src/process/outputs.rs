//! The writers of one pass.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use super::pass::Plan;
use super::worker::Slot;
use super::{Output, Sinks};
use crate::decode::PackedFile;
use crate::stats::Stats;
use crate::sync::lock;
use crate::table::{FileEncoder, RecordsBefore};

/// A merged table's encoder outlives the passes over its files, also one that fails.
pub type SharedEncoder = Arc<Mutex<Box<dyn FileEncoder>>>;

pub struct Outputs<W> {
    silver: Option<W>,
    packed: Option<PackedFile>,
    /// Each table's writer, and its encoder once the header is written.
    tables: Vec<(W, Option<SharedEncoder>)>,
    /// Records that earlier files have put into the same output.
    earlier_records: u64,
}

impl<W: Write> Outputs<W> {
    pub fn create(plan: &Plan, sinks: &impl Sinks<Writer = W>) -> io::Result<Self> {
        let mut silver = plan.rewritten_silver().map(|_| sinks.create(Output::Silver)).transpose()?;
        let packed =
            plan.compression.zip(silver.as_mut()).map(|(kind, out)| PackedFile::begin(kind, out)).transpose()?;
        let tables = (0..plan.job.tables.len()).map(|index| Ok((sinks.create(Output::Table(index))?, None)));
        Ok(Self { silver, packed, tables: tables.collect::<io::Result<_>>()?, earlier_records: 0 })
    }

    /// One table that has its header already.
    pub fn continuing(table: W, encoder: SharedEncoder, earlier_records: u64) -> Self {
        Self { silver: None, packed: None, tables: vec![(table, Some(encoder))], earlier_records }
    }

    /// `before` counts the records of this file that precede the chunk.
    pub fn write(&mut self, plan: &Plan, slot: &mut Slot, before: RecordsBefore, stats: &mut Stats) -> io::Result<()> {
        match (self.silver.as_mut().filter(|_| !slot.silver.is_empty()), &mut self.packed) {
            (Some(out), Some(packed)) => packed.add(&slot.packed_silver, out)?,
            (Some(out), None) => out.write_all(&slot.silver)?,
            (None, _) => {}
        }
        let before = RecordsBefore { read: self.earlier_records + before.read, ..before };
        for index in 0..self.tables.len() {
            if let Some(batch) = slot.rows.batch(index) {
                let (out, encoder) = self.started(plan, index, true, stats)?;
                lock(encoder).append(batch, before, out)?;
            }
        }
        Ok(())
    }

    /// Returns the writers of silver and of the tables.
    pub fn finish(mut self, plan: &Plan, stats: &mut Stats) -> io::Result<(Option<W>, Vec<W>)> {
        if let (Some(out), Some(packed)) = (&mut self.silver, self.packed.take()) {
            packed.end(out)?;
        }
        for index in 0..self.tables.len() {
            let (out, encoder) = self.started(plan, index, false, stats)?;
            lock(encoder).finish(out)?;
        }
        Ok((self.silver, self.tables.into_iter().map(|(out, _)| out).collect()))
    }

    /// A table's writer and encoder, after writing its header if that is still to come.
    fn started(
        &mut self,
        plan: &Plan,
        index: usize,
        has_rows: bool,
        stats: &mut Stats,
    ) -> io::Result<(&mut W, &SharedEncoder)> {
        let (out, slot) = &mut self.tables[index];
        let encoder = match slot.take() {
            Some(encoder) => encoder,
            None => {
                let (encoder, marked_names) = plan.tables.start(index, has_rows, out)?;
                stats.marked_cells += marked_names;
                Arc::new(Mutex::new(encoder))
            }
        };
        Ok((out, slot.insert(encoder)))
    }
}
