//! Takes CSVs by their keys: finds the table, keeps its connection, tries again, and writes or clears the report.

use std::collections::HashMap;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use engine::{Problem, Reason, Report};
use pipeline::store::{Object, Version};
use pipeline::{Pipeline, Platform, Provenance};

use crate::database::{self, Address, Connection};
use crate::fault::Fault;
use crate::ledger::Ledger;
use crate::target::Target;
use crate::transaction::{Ending, FirstFile, Transaction};

#[derive(Debug)]
pub enum Outcome {
    Loaded {
        rows: u64,
    },
    /// This very version was loaded before.
    Unchanged,
    /// It has a report in error, and none of it is in the table.
    Rejected(Box<Problem>),
    /// It is gone, or belongs to no table with `load`.
    Skipped,
}

pub struct Loader<'a> {
    pipeline: &'a Pipeline,
    /// Idle connections, by table. One in use is taken out, so a load that is dropped takes its transaction with it.
    connections: HashMap<&'a str, Box<dyn Connection>>,
}

impl<'a> Loader<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Self {
        Self { pipeline, connections: HashMap::new() }
    }

    pub async fn load_key(&mut self, key: &str) -> Result<Outcome, Fault> {
        let targets: Vec<_> = Target::all(&self.pipeline.config).filter(|target| target.may_own(key)).collect();
        for target in targets {
            match self.load(target, key).await? {
                Outcome::Skipped => {}
                outcome => return Ok(outcome),
            }
        }
        Ok(Outcome::Skipped)
    }

    pub async fn load(&mut self, target: Target<'a>, key: &str) -> Result<Outcome, Fault> {
        let table = target.table.name.as_str();
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_times(4)
            .with_jitter()
            .build();
        let mut first_file = FirstFile::Direct;
        loop {
            match self.attempt(target, key, first_file).await {
                Ok(Some(outcome)) => {
                    match &outcome {
                        Outcome::Loaded { rows } => tracing::info!(table, key, rows, "loaded"),
                        Outcome::Rejected(problem) => tracing::info!(table, key, row = problem.record, "rejected"),
                        Outcome::Unchanged | Outcome::Skipped => {}
                    }
                    return Ok(outcome);
                }
                Ok(None) => first_file = FirstFile::Staged,
                // After a commit whose answer was lost, the ledger tells the next attempt that the file is in.
                Err(fault @ (Fault::Outage(_) | Fault::Storage(_))) => {
                    let Some(pause) = pauses.next() else { return Err(fault) };
                    tracing::info!(table, key, cause = %fault, "trying again");
                    tokio::time::sleep(pause).await;
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    /// `None` asks for another attempt, by way of staging.
    async fn attempt(&mut self, target: Target<'a>, key: &str, first: FirstFile) -> Result<Option<Outcome>, Fault> {
        let mut db = match self.connections.remove(target.table.name.as_str()) {
            Some(db) => db,
            None => connect(target, &self.pipeline.platform).await?,
        };
        let mut read = None;
        let ending = async {
            let transaction = Transaction::begin(&mut *db, target).await?;
            read = self.look_up(target, key).await?;
            match &read {
                Some((object, from)) => transaction.load(&*self.pipeline.stores.csv, object, from, first).await,
                None => transaction.commit().await.map(|()| Ending::Unchanged),
            }
        }
        .await;
        match ending {
            Ok(Ending::Loaded { .. } | Ending::Unchanged) => drop(self.connections.insert(&target.table.name, db)),
            Ok(Ending::NeedsStaging) | Err(_) => db.close().await,
        }
        let outcome = match (ending, read) {
            (Err(Fault::Refused(problem)), Some((object, from))) => {
                return self.reject(key, &object.version, &from, problem).await;
            }
            (Err(fault), _) => return Err(fault),
            (Ok(Ending::NeedsStaging), _) => return Ok(None),
            (Ok(_), None) => return Ok(Some(Outcome::Skipped)),
            (Ok(Ending::Loaded { rows }), _) => Outcome::Loaded { rows },
            (Ok(Ending::Unchanged), _) => Outcome::Unchanged,
        };
        self.pipeline.error_store().clear_load_failure(key).await.map_err(Fault::storage)?;
        Ok(Some(outcome))
    }

    async fn look_up(&self, target: Target<'_>, key: &str) -> Result<Option<(Object, Provenance)>, Fault> {
        let Some(object) = self.pipeline.stores.csv.head(key).await.map_err(Fault::storage)? else { return Ok(None) };
        let provenance = Provenance::of_csv(&object).map_err(Fault::storage)?;
        Ok(target.owns(&self.pipeline.config, key, &provenance).then_some((object, provenance)))
    }

    async fn reject(
        &self,
        key: &str,
        version: &Version,
        from: &Provenance,
        problem: Box<Problem>,
    ) -> Result<Option<Outcome>, Fault> {
        let report = Report::single(Reason::Load, (*problem).clone());
        self.pipeline.error_store().report_load_failure(key, from, report).await.map_err(Fault::storage)?;
        // A newer CSV may have loaded in the meantime, and this report must not outlive it.
        let now = self.pipeline.stores.csv.head(key).await.map_err(Fault::storage)?;
        Ok(now.is_none_or(|now| now.version == *version).then_some(Outcome::Rejected(problem)))
    }

    pub async fn close(&mut self) {
        for (_, db) in self.connections.drain() {
            db.close().await;
        }
    }
}

async fn connect(target: Target<'_>, platform: &Platform) -> Result<Box<dyn Connection>, Fault> {
    let mut db = database::connect(&Address::resolve(target.load, platform).await?).await?;
    Ledger::new(db.dialect(), target.name_in(db.dialect())).create(&mut *db).await?;
    Ok(db)
}
