//! Puts CSVs into SQLite, PostgreSQL, MySQL and SQL Server, exactly and once.
//!
//! A *family* is a table with `load` and its child tables, if it is nested. A *source* is what one upload, or one
//! merged group, gives that family: a CSV for each of its tables.
//!
//! `family_load` finds the sources (`listing`, `source`) and hands them to a `transaction` in batches. That makes each
//! `table` ready (`layout`), checks every value on its way to the server (`rows`, `value`), lets newer rows replace
//! older ones (`by_key`, `by_file`, `snapshot`, `retire`), and notes the sources in the `ledger`. Only `database` knows
//! one product from another.

// What several databases share stays in a build that has only some of them.
#![cfg_attr(not(feature = "all-databases"), allow(dead_code, unused_imports, unused_variables))]

mod by_file;
mod by_key;
mod csv;
mod database;
mod family;
mod family_load;
mod fault;
mod inspect;
mod layout;
mod ledger;
mod listing;
mod names;
mod origin;
mod retire;
mod rows;
mod snapshot;
mod source;
mod summary;
mod table;
mod target;
mod transaction;
mod value;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use pipeline::config::Config;
use pipeline::invocation::{Handled, Results};
use pipeline::{Deadline, Metrics, Pipeline};

pub use crate::database::Product;
use crate::family_load::FamilyLoad;
use crate::fault::Fault;
pub use crate::inspect::{Ddl, Finding, Level, Loaded, check, loaded};
pub use crate::summary::{Counts, LoadSummary, Note, Trouble};
use crate::summary::{Outcome, Tally};
use crate::target::Target;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is nothing to load: no table in the configuration has `load`")]
    NoTables,
    #[error("the configuration has no table {0:?} with `load`")]
    UnknownTable(String),
    #[error("table {table}: {message}")]
    Table { table: String, message: String },
    #[error("{failed} CSVs could not be loaded; the first is {key:?}: {message}")]
    Incomplete { failed: u64, key: String, message: String },
}

/// Loads the CSVs that an event names. A key that fails is for the sender to deliver again.
pub async fn handle(pipeline: &Pipeline, keys: Vec<String>, deadline: Deadline) -> Handled<LoadSummary> {
    let mut tally = Tally::by_key();
    let unfinished = match deadline.race(AssertUnwindSafe(load_named(pipeline, &keys, &mut tally)).catch_unwind()).await
    {
        Some(Ok(())) => "the file was left undone, which is a bug; please report it",
        Some(Err(_)) => "silversmith panicked on this batch of files, which is a bug; please report it",
        None => "the invocation ran out of time",
    };
    let mut results = Results::default();
    for key in keys {
        let outcome = outcome_of(&pipeline.config, &key, &tally.outcomes).unwrap_or_else(|| {
            tally.summary.add(&key, &Outcome::Failed(unfinished.into()));
            Outcome::Failed(unfinished.into())
        });
        results.insert(
            key.clone(),
            match outcome {
                Outcome::Failed(error) => {
                    tracing::error!(key, error, "not done; it will be tried again");
                    Err(error)
                }
                done => Ok(done.label().to_owned()),
            },
        );
    }
    emit_metrics(pipeline, &tally.summary);
    Handled { summary: tally.summary, results }
}

/// Loads every new or changed CSV, for a timer: it picks up the CSVs whose events were lost. Whatever is left at the
/// deadline waits for the next call.
pub async fn handle_timer(pipeline: &Pipeline, deadline: Deadline) -> Result<LoadSummary, Error> {
    let mut tally = Tally::default();
    let work = async {
        for root in Target::roots(&pipeline.config) {
            FamilyLoad::new(pipeline, root, &mut tally).load_all().await;
        }
    };
    let stopped = deadline.race(work).await.is_none();
    let summary = LoadSummary { stopped, ..tally.summary };
    emit_metrics(pipeline, &summary);
    match summary.failures.first() {
        Some(Trouble { key, message }) => {
            Err(Error::Incomplete { failed: summary.failed, key: key.clone(), message: message.clone() })
        }
        None => Ok(summary),
    }
}

/// Loads every CSV of the named tables, or of all if none is named. `on_file` is called after each.
pub async fn load_all(
    pipeline: &Pipeline,
    tables: &[String],
    on_file: impl Fn() + Send + Sync,
) -> Result<LoadSummary, Error> {
    let mut tally = Tally { on_file: Some(&on_file), ..Tally::default() };
    for root in select(&pipeline.config, tables)? {
        FamilyLoad::new(pipeline, root, &mut tally).load_all().await;
    }
    Ok(tally.summary)
}

/// Tries again the CSVs whose loads were rejected.
pub async fn load_keys(pipeline: &Pipeline, keys: &[String]) -> LoadSummary {
    let mut tally = Tally::by_key();
    load_named(pipeline, keys, &mut tally).await;
    for key in keys {
        // With no CSV to load, or no table for it, the report is about nothing.
        if matches!(outcome_of(&pipeline.config, key, &tally.outcomes), Some(Outcome::Skipped))
            && let Err(error) = pipeline.error_store().clear_load_failure(key).await
        {
            tally.summary.add(key, &Outcome::Failed(Fault::storage(error).to_string()));
        }
    }
    tally.summary
}

async fn load_named(pipeline: &Pipeline, keys: &[String], tally: &mut Tally<'_>) {
    for root in Target::roots(&pipeline.config) {
        let family = root.family();
        let mut sources: Vec<String> = keys.iter().flat_map(|key| target::source_keys(&family, key)).collect();
        sources.sort();
        sources.dedup();
        if !sources.is_empty() {
            FamilyLoad::new(pipeline, root, tally).load_keys(sources).await;
        }
    }
}

/// What became of the source that a CSV is part of, or `None` if the work did not get that far. A merged CSV's key may
/// fit several tables, and all but one of them skip it.
fn outcome_of(config: &Config, key: &str, outcomes: &Option<HashMap<(String, String), Outcome>>) -> Option<Outcome> {
    let mut found = Outcome::Skipped;
    for root in Target::roots(config) {
        for source in target::source_keys(&root.family(), key) {
            match outcomes.as_ref()?.get(&(root.table.name.clone(), source))? {
                Outcome::Skipped => {}
                failed @ Outcome::Failed(_) => return Some(failed.clone()),
                outcome => found = outcome.clone(),
            }
        }
    }
    Some(found)
}

fn emit_metrics(pipeline: &Pipeline, summary: &LoadSummary) {
    let metrics = Metrics::default()
        .count("FilesLoaded", summary.loaded)
        .count("RowsLoaded", summary.counts.rows)
        .count("Failures", summary.failed)
        .rejections("load", summary.rejected - summary.rejected_before);
    pipeline.platform.emit(metrics);
}

/// The statements that a load would run. For a given product, no database is asked, and they create everything.
pub async fn ddl(pipeline: &Pipeline, tables: &[String], product: Option<Product>) -> Result<Vec<Ddl>, Error> {
    let mut all: Vec<Ddl> = Vec::new();
    for target in select(&pipeline.config, tables)?.into_iter().flat_map(Target::family) {
        let failed = |fault: Fault| Error::Table {
            table: target.table.name.clone(),
            message: match fault {
                Fault::Outage(why) => format!("{why}; with --dialect, no connection is needed"),
                other => other.explanation(),
            },
        };
        let mut ddl = inspect::ddl(pipeline, target, product).await.map_err(failed)?;
        // Tables in one database share a ledger.
        let same_url = |other: &&Ddl| {
            Target::all(&pipeline.config).any(|t| t.table.name == other.table && t.load.url == target.load.url)
        };
        ddl.statements
            .retain(|statement| !all.iter().filter(same_url).any(|other| other.statements.contains(statement)));
        all.push(ddl);
    }
    Ok(all)
}

/// The first table of each family that has one of these names, or of every family if there are none.
fn select<'a>(config: &'a Config, names: &[String]) -> Result<Vec<Target<'a>>, Error> {
    if let Some(unknown) = names.iter().find(|name| Target::all(config).all(|target| target.table.name != **name)) {
        return Err(Error::UnknownTable(unknown.clone()));
    }
    let is_named = |root: &Target| root.family().iter().any(|member| names.contains(&member.table.name));
    let roots: Vec<_> = Target::roots(config).filter(|root| names.is_empty() || is_named(root)).collect();
    if roots.is_empty() { Err(Error::NoTables) } else { Ok(roots) }
}
