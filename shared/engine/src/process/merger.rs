//! The rows of many files under one header.

use std::io::{self, Write};
use std::sync::Arc;

use super::outputs::Outputs;
use super::pass::{self, Plan};
use super::{Job, Reading, Reject, Source, changed_meanwhile, unfilled};
use crate::limits::Limits;
use crate::report::Report;
use crate::stats::Stats;
use crate::table::{Captures, Fields, Table, TableWriter};

pub struct Merger {
    table: Arc<Table>,
    fields: Fields,
    has_surveyed_records: bool,
    records: u64,
    filled: Vec<bool>,
}

impl Merger {
    pub fn new(table: Arc<Table>) -> Self {
        let filled = vec![false; table.columns.as_ref().map_or(0, Vec::len)];
        Self { table, fields: Fields::default(), has_surveyed_records: false, records: 0, filled }
    }

    /// Whether the header depends on the records, so that every file must go through [`Self::survey`] first.
    pub fn needs_survey(&self) -> bool {
        self.table.columns.is_none()
    }

    pub fn survey(&mut self, reading: &Reading, source: &(impl Source + ?Sized)) -> io::Result<Result<Stats, Report>> {
        let stats = self.read(reading, &Captures::default(), source, None::<io::Sink>)?;
        self.has_surveyed_records |= stats.as_ref().is_ok_and(|stats| stats.records > 0);
        Ok(stats)
    }

    /// Returns how many names were marked as text.
    pub fn write_header(&self, out: &mut dyn Write) -> io::Result<u64> {
        if self.needs_survey() && !self.has_surveyed_records {
            return Ok(0);
        }
        let mut writer = TableWriter::new(&self.table, &Captures::default(), Limits::default());
        writer.fields = self.fields.clone();
        writer.write_header(out)
    }

    /// After a rejection or an error, `out` may hold a part of the file's rows.
    pub fn append(
        &mut self,
        reading: &Reading,
        captures: &Captures,
        source: &(impl Source + ?Sized),
        out: &mut (dyn Write + Send),
    ) -> io::Result<Result<Stats, Report>> {
        let columns = self.fields.len();
        let stats = self.read(reading, captures, source, Some(out))?;
        self.records += stats.as_ref().map_or(0, |stats| stats.records);
        if self.fields.len() == columns { Ok(stats) } else { Err(changed_meanwhile()) }
    }

    /// The named columns that no record has had so far.
    pub fn unfilled(&self) -> Vec<String> {
        unfilled(&self.table, &self.filled)
    }

    fn read(
        &mut self,
        reading: &Reading,
        captures: &Captures,
        source: &(impl Source + ?Sized),
        out: Option<impl Write + Send>,
    ) -> io::Result<Result<Stats, Report>> {
        // Silver is whole: leaving a record out here would lose it without a report.
        let reading = Reading { reject: Reject::File, ..reading.clone() };
        let job = Job { tables: vec![&self.table], ..Job::bare(&reading, captures) };
        let (input, mut plan) = (source.open()?, Plan::new(&job));
        std::mem::swap(&mut plan.tables[0].fields, &mut self.fields);
        let end = pass::run(&mut plan, input, |_| Ok(out.map(|out| Outputs::continuing(out, self.records))), None);
        std::mem::swap(&mut plan.tables[0].fields, &mut self.fields);
        Ok(end?.single()?.map(|(_, tally)| {
            self.filled.iter_mut().zip(tally.filled.iter().flatten()).for_each(|(filled, now)| *filled |= now);
            tally.stats
        }))
    }
}
