//! The writers of one pass.

use std::io::{self, Write};

use super::pass::Plan;
use super::worker::Slot;
use super::{Output, Sinks};
use crate::decode::GzipFrame;
use crate::stats::Stats;

pub struct Outputs<W> {
    silver: Option<W>,
    gzip: Option<GzipFrame>,
    /// Each table's writer, and whether its header is still to come.
    tables: Vec<(W, bool)>,
    /// Records that earlier files have put into the same CSV.
    records_before: u64,
}

impl<W: Write> Outputs<W> {
    pub fn create(plan: &Plan, sinks: &impl Sinks<Writer = W>) -> io::Result<Self> {
        let mut silver = plan.rewritten_silver().map(|_| sinks.create(Output::Silver)).transpose()?;
        let gzip = silver.as_mut().filter(|_| plan.is_gzip).map(GzipFrame::begin).transpose()?;
        let tables = (0..plan.job.tables.len()).map(|index| Ok((sinks.create(Output::Table(index))?, true)));
        Ok(Self { silver, gzip, tables: tables.collect::<io::Result<_>>()?, records_before: 0 })
    }

    /// One table that has its header already.
    pub fn continuing(table: W, records_before: u64) -> Self {
        Self { silver: None, gzip: None, tables: vec![(table, false)], records_before }
    }

    pub fn write(&mut self, plan: &Plan, slot: &Slot, records_read: u64, stats: &mut Stats) -> io::Result<()> {
        match (self.silver.as_mut().filter(|_| !slot.silver.is_empty()), &mut self.gzip) {
            (Some(out), Some(gzip)) => gzip.add(&slot.packed_silver, out)?,
            (Some(out), None) => out.write_all(&slot.silver)?,
            (None, _) => {}
        }
        for (((out, needs_header), table), rows) in self.tables.iter_mut().zip(&plan.tables).zip(&slot.tables) {
            if rows.count > 0 {
                if std::mem::take(needs_header) {
                    stats.marked_cells += table.write_header(out)?;
                }
                rows.write_to(out, self.records_before + records_read)?;
            }
        }
        Ok(())
    }

    /// Returns the writers of silver and of the tables.
    pub fn finish(mut self, plan: &Plan, stats: &mut Stats) -> io::Result<(Option<W>, Vec<W>)> {
        if let (Some(out), Some(gzip)) = (&mut self.silver, self.gzip) {
            gzip.end(out)?;
        }
        // With no records, automatic columns are none at all, and the file stays empty.
        for ((out, needs_header), table) in self.tables.iter_mut().zip(&plan.tables) {
            if *needs_header && !table.is_automatic() {
                stats.marked_cells += table.write_header(out)?;
            }
        }
        Ok((self.silver, self.tables.into_iter().map(|(out, _)| out).collect()))
    }
}
