//! Loads one family's sources: keeps the connection, tries again after an outage, narrows a refused batch down to
//! the file at fault, and writes or clears that file's report.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use engine::{Problem, Reason, Report};
use futures::TryStreamExt;
use pipeline::config::load::Mode;
use pipeline::{Pipeline, Rejection};

use crate::database::{self, Access, Connection};
use crate::fault::Fault;
use crate::ledger::Ledger;
use crate::listing::{self, Listed};
use crate::source::Source;
use crate::summary::{Counts, LoadSummary, Outcome, Tally};
use crate::target::Target;
use crate::transaction::{Committed, Ending, FirstFile, Transaction};
use crate::{retire, snapshot};

const LOAD_REPORTS: &str = "_load/";

/// The work of one transaction.
#[derive(Clone, Copy)]
enum Job<'a> {
    /// Removes the rows of retired files, and finds the listed sources that the ledger already has.
    Survey(&'a [Listed]),
    Batch(&'a [String]),
    Snapshot,
}

pub struct FamilyLoad<'a, 'b> {
    pipeline: &'a Pipeline,
    family: Vec<Target<'a>>,
    tally: &'a mut Tally<'b>,
    /// Taken out while in use, so that a load that is dropped takes its transaction with it.
    idle_connection: Option<Box<dyn Connection>>,
    /// The reports of earlier loads, by CSV, if they were listed.
    reports: Option<HashMap<String, Rejection>>,
    /// See [`Committed::has_expired_files`].
    has_expired_files: bool,
}

impl<'a, 'b> FamilyLoad<'a, 'b> {
    pub fn new(pipeline: &'a Pipeline, root: Target<'a>, tally: &'a mut Tally<'b>) -> Self {
        Self { pipeline, family: root.family(), tally, idle_connection: None, reports: None, has_expired_files: false }
    }

    pub async fn load_all(mut self) {
        let mut left = Vec::new();
        if let Err(fault) = self.list_and_load(&mut left).await {
            // The other files would fare no better, so one failure stands for them all.
            let key = left.pop().and_then(|batch| batch.into_iter().next());
            let key = key.unwrap_or_else(|| self.family[0].prefixes().swap_remove(0));
            self.record(&key, Outcome::Failed(fault.to_string()));
        }
        self.close().await;
    }

    pub async fn load_keys(mut self, keys: Vec<String>) {
        let mut left = listing::batches(keys.iter().map(|key| Listed::unseen(key.clone(), &self.family)));
        let result = match self.family[0].load.mode {
            Mode::Snapshot => self.load_snapshot().await,
            Mode::Incremental => self.load_batches(&mut left).await,
        };
        let outcome = result.map_or_else(|fault| Outcome::Failed(fault.to_string()), |()| Outcome::Skipped);
        for key in left.into_iter().flatten() {
            if !self.tally.has_outcome(&self.family[0].table.name, &key) {
                self.record(&key, outcome.clone());
            }
        }
        self.close().await;
    }

    async fn list_and_load(&mut self, left: &mut Vec<Vec<String>>) -> Result<(), Fault> {
        let listed = listing::list(&*self.pipeline.stores.csv, &self.family).await?;
        let reported = self.list_reports(&listed).await?;
        let is_snapshot = self.family[0].load.mode == Mode::Snapshot;
        let may_have_work = !listed.is_empty() || is_snapshot || retire::may_lose_files(self.pipeline, self.family[0]);
        if !may_have_work && retire::retired(self.pipeline).await?.is_empty() {
            return Ok(());
        }
        left.extend(listed.first().map(|first| vec![first.key.clone()]));
        let unchanged = self.run(Job::Survey(if is_snapshot { &[] } else { &listed })).await?;
        if is_snapshot {
            return self.load_snapshot().await;
        }
        let changed = listed.iter().filter(|source| !unchanged.contains(&source.key)).cloned();
        // A file that was rejected before is likely to be again, and would take a whole batch down with it.
        let (suspect, fresh): (Vec<_>, Vec<_>) = changed.partition(|source| reported.contains(&source.key));
        *left = listing::batches(fresh);
        left.extend(suspect.into_iter().map(|source| vec![source.key]));
        self.load_batches(left).await?;
        if self.has_expired_files {
            // Older records come back for the keys that were deleted. The files have been counted once already.
            let LoadSummary { loaded, unchanged, counts, .. } = self.tally.summary;
            *left = listing::batches(listed.into_iter().filter(|source| !reported.contains(&source.key)));
            self.load_batches(left).await?;
            let summary = &mut self.tally.summary;
            (summary.loaded, summary.unchanged) = (loaded, unchanged);
            summary.counts = Counts { removed: summary.counts.removed, ..counts };
        }
        Ok(())
    }

    /// Reads this family's reports, and deletes those whose CSVs are gone. Returns the keys of the others.
    async fn list_reports(&mut self, listed: &[Listed]) -> Result<HashSet<String>, Fault> {
        let error = &self.pipeline.stores.error;
        let mut reports = HashMap::new();
        let mut listing = error.list(LOAD_REPORTS);
        while let Some(object) = listing.try_next().await.map_err(Fault::storage)? {
            let Some((_, bytes)) = error.get(&object.key).await.map_err(Fault::storage)? else { continue };
            let Ok(report) = serde_json::from_slice::<Rejection>(&bytes) else { continue };
            let Some(key) = report.csv.clone().filter(|key| self.family[0].may_own(key)) else { continue };
            if listed.binary_search_by(|source| source.key.cmp(&key)).is_ok() {
                reports.insert(key, report);
            } else {
                self.clear_report(&key).await?;
            }
        }
        Ok(self.reports.insert(reports).keys().cloned().collect())
    }

    async fn load_snapshot(&mut self) -> Result<(), Fault> {
        if !self.run(Job::Snapshot).await?.is_empty() {
            // A newer snapshot is in, so no older one will be tried again.
            for key in self.reports.take().unwrap_or_default().into_keys() {
                self.clear_report(&key).await?;
            }
        }
        Ok(())
    }

    /// After an error, `left` holds the batches that were not loaded, with the one that failed last.
    async fn load_batches(&mut self, left: &mut Vec<Vec<String>>) -> Result<(), Fault> {
        left.reverse();
        while let Some(mut batch) = left.pop() {
            match self.run(Job::Batch(&batch)).await {
                Ok(_) => {}
                Err(Fault::Refused(_) | Fault::Storage(_)) if batch.len() > 1 => {
                    let second_half = batch.split_off(batch.len() / 2);
                    left.extend([second_half, batch]);
                }
                Err(Fault::Storage(why)) => self.record(&batch[0], Outcome::Failed(why)),
                Err(fault) => {
                    left.push(batch);
                    return Err(fault);
                }
            }
        }
        Ok(())
    }

    /// Runs a job until it is committed or its file is rejected. Returns the keys that it settled.
    async fn run(&mut self, job: Job<'_>) -> Result<HashSet<String>, Fault> {
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_times(4)
            .with_jitter()
            .build();
        let can_split = matches!(job, Job::Batch([_, _, ..]));
        let mut first_file = FirstFile::Direct;
        loop {
            let mut suspect = None;
            let fault = match self.attempt(job, first_file, &mut suspect).await {
                Ok(Ending::Committed(committed)) => return self.account_for(committed).await,
                Ok(Ending::NeedsStaging) => {
                    first_file = FirstFile::Staged;
                    continue;
                }
                Err(fault @ (Fault::Refused(_) | Fault::Storage(_))) if can_split => return Err(fault),
                Err(Fault::Refused(problem)) => match suspect {
                    Some(source) if self.reject(&source, *problem.clone()).await? => return Ok(HashSet::new()),
                    Some(_) => continue,
                    // The server's words may quote a record, and failures are logged.
                    None => return Err(Fault::Setup("a constraint or trigger keeps rows from being deleted".into())),
                },
                // After a commit whose answer was lost, the ledger tells the next attempt that the files are in.
                Err(fault @ (Fault::Outage(_) | Fault::Storage(_))) => fault,
                Err(fault) => return Err(fault),
            };
            let Some(pause) = pauses.next() else { return Err(fault) };
            tracing::info!(table = self.family[0].table.name, cause = %fault, "trying again");
            tokio::time::sleep(pause).await;
        }
    }

    /// After a refusal, `suspect` is the source that gets the report.
    async fn attempt(&mut self, job: Job<'_>, first: FirstFile, suspect: &mut Option<Source>) -> Result<Ending, Fault> {
        let mut db = match self.idle_connection.take() {
            Some(db) => db,
            None => self.connect().await.map_err(Fault::during_setup)?,
        };
        let ending = async {
            let begun = Transaction::begin(self.pipeline, &mut *db, &self.family, first, suspect).await;
            let transaction = begun.map_err(Fault::during_setup)?;
            match job {
                Job::Survey(listed) => transaction.survey(listed).await,
                Job::Batch(keys) => transaction.load(keys).await,
                Job::Snapshot => snapshot::load(transaction).await,
            }
        }
        .await;
        match ending {
            Ok(Ending::Committed(_)) => self.idle_connection = Some(db),
            Ok(Ending::NeedsStaging) | Err(_) => db.close().await,
        }
        ending
    }

    async fn connect(&mut self) -> Result<Box<dyn Connection>, Fault> {
        let root = self.family[0];
        let mut db = database::connect(self.pipeline, root.load, Access::Write).await?;
        Ledger::new(db.dialect(), root.name_in(db.dialect())).create(&mut *db).await?;
        Ok(db)
    }

    async fn account_for(&mut self, committed: Committed) -> Result<HashSet<String>, Fault> {
        self.tally.summary.counts += committed.counts;
        self.has_expired_files |= committed.has_expired_files;
        committed.notes.into_iter().for_each(|note| self.tally.add_note(note));
        let mut settled = HashSet::new();
        for (key, mut outcome) in committed.outcomes {
            let may_have_report = self.reports.as_ref().is_none_or(|reports| reports.contains_key(&key));
            if matches!(outcome, Outcome::Loaded | Outcome::Unchanged)
                && may_have_report
                && let Err(fault) = self.clear_report(&key).await
            {
                outcome = Outcome::Failed(fault.to_string());
            }
            self.record(&key, outcome);
            settled.insert(key);
        }
        Ok(settled)
    }

    /// False if the CSV was replaced meanwhile. The new one must then be loaded, which clears or replaces the report.
    async fn reject(&mut self, source: &Source, problem: Problem) -> Result<bool, Fault> {
        let (key, message) = (source.key(), problem.message.clone());
        let report = Report::single(Reason::Load, problem);
        let earlier = self.reports.as_ref().and_then(|reports| reports.get(key));
        let is_new =
            earlier.is_none_or(|earlier| (earlier.uploaded, &earlier.report) != (source.provenance.uploaded, &report));
        if is_new {
            let errors = self.pipeline.error_store();
            errors.report_load_failure(key, &source.provenance, report).await.map_err(Fault::storage)?;
        }
        let now = self.pipeline.stores.csv.head(key).await.map_err(Fault::storage)?;
        if now.is_some_and(|now| now.version != source.csvs[0].object.version) {
            self.reports = None;
            return Ok(false);
        }
        self.record(key, Outcome::Rejected { message, is_new });
        Ok(true)
    }

    fn clear_report(&self, key: &str) -> impl Future<Output = Result<(), Fault>> + use<'a> {
        let (pipeline, key) = (self.pipeline, key.to_owned());
        async move { pipeline.error_store().clear_load_failure(&key).await.map_err(Fault::storage) }
    }

    fn record(&mut self, key: &str, outcome: Outcome) {
        let table = self.family[0].table;
        // An upload's CSVs differ only in their first folder, which is their table's.
        let upload = key.split_once('/').filter(|_| table.merge.is_none()).map_or(key, |(_, upload)| upload);
        self.tally.summary.uploads.add(upload, &outcome);
        self.tally.add(&table.name, key, outcome);
    }

    async fn close(self) {
        if let Some(db) = self.idle_connection {
            db.close().await;
        }
    }
}
