//! The rows of many files under one header.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use super::outputs::{Outputs, SharedEncoder};
use super::pass::{self, Plan};
use super::tally::Tally;
use super::{Job, Reading, Reject, Source, changed_meanwhile};
use crate::report::{Problem, Reason, Report};
use crate::stats::Stats;
use crate::sync::lock;
use crate::table::{AutomaticColumns, Captures, Density, Table, TableSet};

/// Writes one table for many files: [`survey`](Self::survey) each if [needed](Self::needs_survey), then
/// [`write_header`](Self::write_header), [`append`](Self::append) each, and [`finish`](Self::finish).
///
/// ```
/// use silversmith_engine::{Captures, Merger, Reading, Table};
///
/// let files = [r#"{"a": 1}"#, r#"{"b": 2}"#];
/// let (reading, mut csv) = (Reading::default(), Vec::new());
/// let mut merger = Merger::new(Table::new("all", None)?.into());
/// for file in files {
///     // The outer error is one of input or output, and the inner one a rejection.
///     merger.survey(&reading, file.as_bytes())??;
/// }
/// merger.write_header(&mut csv)?;
/// for file in files {
///     merger.append(&reading, &Captures::default(), file.as_bytes(), &mut csv)??;
/// }
/// merger.finish(&mut csv)?;
/// assert_eq!(csv, b"a,b\n1,\n,2\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Merger {
    table: Arc<Table>,
    automatic: AutomaticColumns,
    /// How full the table of the surveyed files would be.
    density: Density,
    encoder: Option<SharedEncoder>,
    records: u64,
    filled: Vec<bool>,
}

impl Merger {
    /// Starts with no file.
    pub fn new(table: Arc<Table>) -> Self {
        let (automatic, density) = Default::default();
        Self { table, automatic, density, encoder: None, records: 0, filled: Vec::new() }
    }

    /// Whether the header depends on the records, so that every file must go through [`Self::survey`] first.
    pub fn needs_survey(&self) -> bool {
        self.table.columns.is_none()
    }

    /// Adds the file's fields to the automatic columns. A file that is rejected adds none, so others can follow it.
    pub fn survey(&mut self, reading: &Reading, source: &(impl Source + ?Sized)) -> io::Result<Result<Stats, Report>> {
        let (columns, mut density) = (self.automatic.len(), self.density);
        let surveyed = self.read(reading, &Captures::default(), source, None::<Outputs<io::Sink>>)?.and_then(|tally| {
            density.add(tally.density);
            let checked = density.check(&self.automatic, &reading.limits);
            checked.map(|()| tally.stats).map_err(|message| Report::single(Reason::Limit, Problem::new(message)))
        });
        match surveyed {
            Ok(_) => self.density = density,
            Err(_) => self.automatic.truncate(columns),
        }
        Ok(surveyed)
    }

    /// Starts the table. Returns how many column names got a leading `'`, as they looked like formulas.
    pub fn write_header(&mut self, out: &mut dyn Write) -> io::Result<u64> {
        let Reading { limits, records, .. } = &Reading::default();
        let mut tables = TableSet::new(&[&self.table], &[], &Captures::default(), *limits, records);
        tables.replace_automatic(self.automatic.clone());
        let (encoder, marked_names) = tables.start(0, self.density.rows > 0, out)?;
        self.encoder = Some(Arc::new(Mutex::new(encoder)));
        Ok(marked_names)
    }

    /// Writes one file's rows. After a rejection or an error, `out` may hold a part of the file's rows.
    pub fn append(
        &mut self,
        reading: &Reading,
        captures: &Captures,
        source: &(impl Source + ?Sized),
        out: &mut (dyn Write + Send),
    ) -> io::Result<Result<Stats, Report>> {
        let (columns, outputs) = (self.automatic.len(), Outputs::continuing(out, self.encoder()?, self.records));
        let stats = self.read(reading, captures, source, Some(outputs))?.map(|tally| tally.stats);
        self.records += stats.as_ref().map_or(0, |stats| stats.records);
        if self.automatic.len() == columns { Ok(stats) } else { Err(changed_meanwhile()) }
    }

    /// Writes what the format has after the last row. CSV has nothing there.
    pub fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let encoder = self.encoder()?;
        lock(&encoder).finish(out)
    }

    /// The named columns that no record has had so far.
    pub fn unfilled(&self) -> Vec<String> {
        self.table.unfilled(&self.filled)
    }

    fn encoder(&self) -> io::Result<SharedEncoder> {
        self.encoder.clone().ok_or_else(|| io::Error::other("the header must be written first"))
    }

    fn read(
        &mut self,
        reading: &Reading,
        captures: &Captures,
        source: &(impl Source + ?Sized),
        outputs: Option<Outputs<impl Write + Send>>,
    ) -> io::Result<Result<Tally, Report>> {
        // Silver is whole: leaving a record out here would lose it without a report.
        let reading = Reading { reject: Reject::File, ..reading.clone() };
        let job = Job { tables: vec![&self.table], ..Job::new().reading(&reading).captures(captures) };
        let mut plan = Plan::new(&job);
        // What counts is how empty the table of all files is, which `survey` checks.
        plan.checks_density = false;
        plan.tables.replace_automatic(std::mem::take(&mut self.automatic));
        let end = pass::run_once(&mut plan, source, outputs, None);
        self.automatic = plan.tables.replace_automatic(AutomaticColumns::default());
        Ok(end?.map(|mut tally| {
            let filled = tally.filled.concat();
            self.filled.resize(self.filled.len().max(filled.len()), false);
            self.filled.iter_mut().zip(filled).for_each(|(so_far, now)| *so_far |= now);
            // Other tables may take those records, and the root of a family counts the conversions for all of it.
            tally.stats.untaken_records = 0;
            if self.table.family.as_ref().is_some_and(|family| family.parent.is_some()) {
                tally.stats.conversions = Default::default();
            }
            tally
        }))
    }
}
