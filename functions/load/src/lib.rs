//! Puts CSVs into PostgreSQL, MySQL and SQL Server, exactly and once.
//!
//! `loader` takes a CSV by its key and runs a `transaction` for it. That pairs the columns (`layout`), checks each
//! value (`value`) on its way to the server (`rows`), lets newer records `replace` older ones, and notes the file in
//! the `ledger`. Only `database` knows one product from another.

mod csv;
mod database;
mod fault;
mod inspect;
mod layout;
mod ledger;
mod loader;
mod names;
mod replace;
mod rows;
mod summary;
mod target;
mod transaction;
mod value;

use futures::StreamExt;
use pipeline::config::Config;
use pipeline::invocation::{Handled, for_each_key};
use pipeline::{Deadline, Metrics, Pipeline};
use tokio::sync::Mutex;

pub use crate::database::Product;
use crate::fault::Fault;
pub use crate::inspect::{Ddl, Finding, Level, check};
use crate::loader::{Loader, Outcome};
pub use crate::summary::{Summary, Trouble};
use crate::target::Target;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is nothing to load: no table in the configuration has `load`")]
    NoTables,
    #[error("the configuration has no table {0:?} with `load`")]
    UnknownTable(String),
    #[error("table {table}: {message}")]
    Table { table: String, message: String },
}

/// Loads the CSVs that an event names, one after the other over one connection for each table.
pub async fn handle(pipeline: &Pipeline, keys: Vec<String>, deadline: Deadline) -> Handled<Summary> {
    let loader = &Mutex::new(Loader::new(pipeline));
    let results =
        for_each_key(keys, deadline, 1, |key: String| async move { loader.lock().await.load_key(&key).await }).await;
    deadline.race(async { loader.lock().await.close().await }).await;

    let mut summary = Summary::default();
    for (key, result) in &results {
        summary.add(key, result.as_ref().map_err(String::clone));
    }
    let metrics = Metrics::default()
        .count("FilesLoaded", summary.loaded)
        .count("RowsLoaded", summary.rows)
        .count("Failures", summary.failed)
        .rejections("load", summary.rejected);
    pipeline.platform.emit(metrics);
    Handled::new(summary, results, |outcome| match outcome {
        Outcome::Loaded { .. } => "loaded".to_owned(),
        Outcome::Unchanged => "unchanged".to_owned(),
        Outcome::Rejected(_) => "rejected".to_owned(),
        Outcome::Skipped => "skipped".to_owned(),
    })
}

/// Loads every CSV of the named tables, or of all if none is named. `on_file` is called after each.
pub async fn load_all(pipeline: &Pipeline, tables: &[String], on_file: impl Fn()) -> Result<Summary, Error> {
    let mut summary = Summary::default();
    for target in select(&pipeline.config, tables)? {
        let mut loader = Loader::new(pipeline);
        let prefix = target.prefix();
        let mut listing = pipeline.stores.csv.list(&prefix);
        while let Some(listed) = listing.next().await {
            let key = match listed {
                Ok(object) if target.may_own(&object.key) => object.key,
                Ok(_) => continue,
                Err(error) => {
                    summary.add_result(&prefix, &Err(Fault::storage(error)));
                    break;
                }
            };
            let result = loader.load(target, &key).await;
            summary.add_result(&key, &result);
            on_file();
            // The table's other files would fare no better.
            if matches!(result, Err(Fault::Setup(_) | Fault::Outage(_))) {
                break;
            }
        }
        loader.close().await;
    }
    Ok(summary)
}

/// Tries again the CSVs whose loads were rejected.
pub async fn load_keys(pipeline: &Pipeline, keys: &[String]) -> Summary {
    let mut summary = Summary::default();
    let mut loader = Loader::new(pipeline);
    for key in keys {
        let result = match loader.load_key(key).await {
            // With no CSV to load, or no table for it, the report speaks of nothing.
            Ok(Outcome::Skipped) => {
                pipeline.error_store().clear_load_failure(key).await.map(|()| Outcome::Skipped).map_err(Fault::storage)
            }
            other => other,
        };
        summary.add_result(key, &result);
    }
    loader.close().await;
    summary
}

/// The statements that a load would run. For a given product, no database is asked, and they create everything.
pub async fn ddl(pipeline: &Pipeline, tables: &[String], product: Option<Product>) -> Result<Vec<Ddl>, Error> {
    let mut all: Vec<Ddl> = Vec::new();
    for target in select(&pipeline.config, tables)? {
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

fn select<'a>(config: &'a Config, names: &[String]) -> Result<Vec<Target<'a>>, Error> {
    let targets: Vec<_> =
        Target::all(config).filter(|target| names.is_empty() || names.contains(&target.table.name)).collect();
    match names.iter().find(|name| targets.iter().all(|target| target.table.name != **name)) {
        Some(unknown) => Err(Error::UnknownTable(unknown.clone())),
        None if targets.is_empty() => Err(Error::NoTables),
        None => Ok(targets),
    }
}
