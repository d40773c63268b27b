//! Puts a [`Job`] together, one setting at a time.

use std::io;
use std::sync::LazyLock;

use super::{Discard, Job, Outcome, Reading, Sinks, Source, Tuning, process};
use crate::infer::Observe;
use crate::table::{Captures, Fitting, Table};
use crate::validate::Schema;
use crate::walk::SilverForm;

impl Default for Job<'_> {
    fn default() -> Self {
        static DEFAULTS: LazyLock<(Reading, Captures)> = LazyLock::new(Default::default);
        Self {
            reading: &DEFAULTS.0,
            schema: None,
            silver: None,
            tables: Vec::new(),
            deferred_tables: Vec::new(),
            captures: &DEFAULTS.1,
            observe: Observe::Nothing,
            tuning: Tuning::default(),
        }
    }
}

impl<'a> Job<'a> {
    /// A job that reads and repairs the records, and writes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the file's encoding, where its records are, and its limits.
    pub fn reading(self, reading: &'a Reading) -> Self {
        Self { reading, ..self }
    }

    /// Rejects records that do not meet this schema.
    pub fn schema(self, schema: &'a Schema) -> Self {
        Self { schema: Some(schema), ..self }
    }

    /// Also writes the accepted records as strict JSON.
    pub fn silver(self, form: SilverForm) -> Self {
        Self { silver: Some(form), ..self }
    }

    /// Adds a table. The outputs come in the order in which their tables were added.
    pub fn table(mut self, table: &'a Table) -> Self {
        self.tables.push(table);
        self
    }

    /// Adds several tables, such as the family that a nested [`Layout`](crate::Layout) gives.
    pub fn tables(mut self, tables: impl IntoIterator<Item = &'a Table>) -> Self {
        self.tables.extend(tables);
        self
    }

    /// Gives the file's key, and the values of the `{captures}` that columns of text name.
    pub fn captures(self, captures: &'a Captures) -> Self {
        Self { captures, ..self }
    }

    /// Learns the shape of the accepted records, for [`Accepted::shapes`](super::Accepted::shapes).
    pub fn observe(self, observe: Observe<'a>) -> Self {
        Self { observe, ..self }
    }

    /// Sets the number of threads, and the size of their pieces of work.
    pub fn tuning(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// Does the job on one file. An error is one of input or output, and says nothing about the file's content.
    pub fn run<S: Sinks>(&self, source: &(impl Source + ?Sized), sinks: &S) -> io::Result<Outcome<S::Writer>> {
        process(self, source, sinks)
    }

    /// Reads the file for a copy of `table` in which each column that has no type has a Parquet type that holds all
    /// of this file's values exactly: boolean, integer, double or decimal, and otherwise string. The job's own tables
    /// and silver play no part. If the file is rejected, a job that writes the copy will say why.
    pub fn fit_types(&self, table: &Table, source: &(impl Source + ?Sized)) -> io::Result<Table> {
        let mut fitted = table.clone();
        fitted.fitting = Fitting::UnderWay(Default::default());
        let Self { reading, schema, captures, tuning, .. } = *self;
        Job { schema, tuning, tables: vec![&fitted], ..Job::new().reading(reading).captures(captures) }
            .run(source, &Discard)?;
        fitted.fitting.finish();
        Ok(fitted)
    }
}
