//! Runs the engine over one input, into uploads that nobody sees yet.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use engine::infer::Observe;
use engine::{Captures, Format, Job, Outcome, Output, Problem, Reason, Report, Silver, Sinks};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::attempt::{Attempt, FileOptions, ReadFrom};
use super::commit::{Draft, OutputKind};
use super::monitor::MonitoredInput;
use crate::config::{Dataset, Route};
use crate::drift::SeenByDataset;
use crate::error::{Error, Result};
use crate::memory_budget::{IN_MEMORY, working_size};
use crate::names::is_odd_name;
use crate::outcome::{FileOutcome, Status};
use crate::provenance::{Provenance, mark_as_exact_copy};
use crate::store::{Metadata, Store, Upload};

/// Up to here the engine needs about a millisecond.
const SMALL_BYTES: u64 = 256 << 10;

/// The engine's verdict, and the outputs that go with it.
pub struct Converted {
    pub outcome: FileOutcome,
    pub silver: Option<Draft>,
    pub tables: Vec<Draft>,
    /// Silver is not the same bytes as the source.
    pub is_rewritten: bool,
    /// It is rejected for the time that it takes here, which says nothing against its content.
    pub is_too_slow: bool,
}

impl Converted {
    pub fn rejected(key: &str, size: u64, report: Report) -> Self {
        let mut outcome = FileOutcome { report: Some(report), ..FileOutcome::new(key, size, Status::Rejected) };
        outcome.stats.bytes = size;
        Self { outcome, silver: None, tables: Vec::new(), is_rewritten: false, is_too_slow: false }
    }

    pub fn output_bytes(&self) -> u64 {
        self.silver.iter().chain(&self.tables).map(|draft| draft.upload.size()).sum()
    }
}

#[derive(Clone)]
struct Target {
    store: Arc<dyn Store>,
    key: String,
    metadata: Metadata,
}

impl Target {
    fn draft(self, kind: OutputKind, upload: Box<dyn Upload>) -> Draft {
        Draft { kind, key: self.key, metadata: self.metadata, upload }
    }
}

struct Targets {
    silver: Option<Target>,
    tables: Vec<Target>,
    runtime: Handle,
    dry_run: bool,
    /// Learns which output the engine creates first. That is a table only if silver is so far a copy of the input.
    listener: Mutex<Option<oneshot::Sender<Output>>>,
}

/// An upload, or nothing in a dry run.
struct Writer(Option<Box<dyn Upload>>);

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(bytes.len()), |upload| upload.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sinks for Targets {
    type Writer = Writer;

    fn create(&self, output: Output) -> io::Result<Writer> {
        if let Some(listener) = self.listener.lock().ok().and_then(|mut listener| listener.take()) {
            listener.send(output).ok();
        }
        let target = match output {
            Output::Silver => self.silver.as_ref(),
            Output::Table(index) => self.tables.get(index),
        };
        let _runtime = self.runtime.enter();
        let upload = target.filter(|_| !self.dry_run).map(|to| to.store.upload(&to.key, to.metadata.clone()));
        Ok(Writer(upload.transpose()?))
    }
}

impl Attempt {
    /// Converts the source as its route says. `Route::Ignored` is the caller's business.
    pub async fn convert(&self, route: Route, options: &FileOptions) -> Result<Converted> {
        let refuse = |message: &str| {
            let report = Report::single(Reason::Unmatched, Problem::new(message));
            Ok(Converted::rejected(&self.provenance.key, self.source.object.size, report))
        };
        match route {
            _ if let Some(report) = &self.source.object.refusal => {
                Ok(Converted::rejected(&self.provenance.key, self.source.object.size, Report::clone(report)))
            }
            _ if self.source.object.dead_link => refuse(
                "this is a symbolic link that leads to no regular file, and links to folders are not followed; \
                 the original holds the text of the link",
            ),
            Route::Dataset(dataset, captures) => self.run_engine(dataset, captures, options).await,
            _ => refuse("no dataset's `match` fits this key; widen one, or add the key to `ignore` under [storage]"),
        }
    }

    fn targets(&self, dataset: &Dataset, options: &FileOptions) -> Targets {
        let (pipeline, key) = (&self.pipeline, &self.provenance.key);
        let made_from = self.adopted.as_ref().unwrap_or(&self.provenance);
        let silver = (self.read_from != ReadFrom::Silver).then(|| {
            let name = pipeline.names().silver(key);
            let provenance = Provenance { records: Some(dataset.silver_records()), ..self.provenance.clone() };
            let metadata = provenance.metadata(is_odd_name(&name));
            Target { store: Arc::clone(&pipeline.stores.silver), key: name, metadata }
        });
        let tables = dataset.per_file_tables().map(|table| {
            let name = pipeline.stores.table_key(&table.name, table.format, key);
            let provenance = Provenance { records: None, form: Some(table.form()), ..made_from.clone() };
            let metadata =
                provenance.metadata(table.format != Format::Csv || is_odd_name(&name[table.name.len() + 1..]));
            Target { store: Arc::clone(pipeline.stores.holding_table(&name)), key: name, metadata }
        });
        let (tables, runtime) = (tables.collect(), Handle::current());
        Targets { silver, tables, runtime, dry_run: options.dry_run, listener: Mutex::default() }
    }

    async fn run_engine(&self, dataset: Arc<Dataset>, captures: Captures, options: &FileOptions) -> Result<Converted> {
        let (key, object) = (&self.provenance.key, &self.source.object);
        let mut targets = self.targets(&dataset, options);
        let captures = captures.with_uploaded(self.adopted.as_ref().unwrap_or(&self.provenance).uploaded);
        let (listener, first_output) = oneshot::channel();
        let early_target = targets.silver.as_ref().filter(|_| object.size > IN_MEMORY && !options.dry_run).cloned();
        targets.listener = Mutex::new(early_target.is_some().then_some(listener));
        let silver_reading = (self.read_from == ReadFrom::Silver).then(|| self.provenance.silver_reading(&dataset));
        let core = if self.source.bytes().is_some() { self.pipeline.budget.core().await } else { None };
        let (source, _cancel) = MonitoredInput::new(&self.source, options, self.digest_to_fill());
        let validates_silver = options.validates_silver;
        let work = move || {
            let mut job = dataset.job(&captures);
            if let Some(reading) = &silver_reading {
                job = Job { reading, silver: None, ..job };
                if !validates_silver {
                    // Silver passed the schema of its day, and stays good.
                    job = Job { schema: None, deferred_tables: Vec::new(), ..job };
                }
            } else if dataset.watches_fields {
                job = job.observe(Observe::Fields);
            }
            let verdict = job.run(&source, &targets);
            drop(job);
            targets.listener = Mutex::default();
            Ok::<_, Error>((verdict?, targets, dataset))
        };
        // A large file that starts clean is copied while the engine reads on. The copy may yet be dropped.
        let early_copy = async {
            let (Some(target), Ok(Output::Table(_))) = (early_target, first_output.await) else { return Ok(None) };
            Ok(Some(
                Box::pin(self.copy_of_source(OutputKind::Silver, target.key, mark_as_exact_copy(target.metadata)))
                    .await,
            ))
        };
        let engine = self.pipeline.compute(working_size(&self.source) <= SMALL_BYTES, work);
        let ((verdict, targets, dataset), early_copy) = futures::future::try_join(engine, early_copy).await?;
        drop(core);
        let accepted = match verdict {
            Outcome::Accepted(accepted) => accepted,
            Outcome::Rejected(report) => return Ok(Converted::rejected(key, object.size, report)),
        };

        let status = if accepted.set_aside.is_some() { Status::Partial } else { Status::Accepted };
        let mut outcome = FileOutcome::new(key, object.size, status);
        (outcome.stats, outcome.report) = (accepted.stats, accepted.set_aside);
        if self.read_from == ReadFrom::Silver && !validates_silver && dataset.tables.iter().any(|it| it.merge.is_some())
        {
            // The merged tables were not asked, and may well take those records.
            outcome.stats.untaken_records = 0;
        }
        if outcome.stats.records > 0 {
            let names = dataset.per_file_tables().map(|table| table.name.clone());
            outcome.unfilled = names.zip(accepted.unfilled).collect();
        }
        outcome.seen_fields = SeenByDataset::of_file(&dataset.name, key, accepted.shapes, object.readers);
        let is_rewritten = matches!(accepted.silver, Some(Silver::Written(_)));
        let silver = match (accepted.silver, targets.silver) {
            (Some(Silver::Written(Writer(Some(upload)))), Some(target)) => {
                Some(target.draft(OutputKind::Silver, upload))
            }
            (Some(Silver::SameAsInput), Some(target)) if !options.dry_run => Some(match early_copy {
                Some(copy) => copy?,
                None => {
                    self.copy_of_source(OutputKind::Silver, target.key, mark_as_exact_copy(target.metadata)).await?
                }
            }),
            _ => None,
        };
        let tables = targets.tables.into_iter().zip(accepted.tables);
        let tables = tables.filter_map(|(target, writer)| Some(target.draft(OutputKind::Table, writer.0?))).collect();
        Ok(Converted { outcome, silver, tables, is_rewritten, is_too_slow: false })
    }

    /// A streamed file that will need a receipt is hashed while the engine reads it.
    fn digest_to_fill(&self) -> Option<Arc<OnceLock<u128>>> {
        let is_needed = self.pipeline.keeps_input() && self.read_from == ReadFrom::Raw && self.source.bytes().is_none();
        is_needed.then(|| Arc::clone(&self.digest))
    }
}
