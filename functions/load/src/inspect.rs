//! Looks at a database and changes nothing: what `check` finds, and the statements that a load would run, and
//! where a CSV was loaded.

use pipeline::Pipeline;
use pipeline::config::load::Mode;
use serde::Serialize;

use crate::database::{self, Access, Connection, Dialect, Existing, Product};
use crate::fault::Fault;
use crate::layout::{Method, Pairing, type_conflicts};
use crate::ledger::{FileEntry, Ledger, has_rows};
use crate::names::FILE_COLUMN;
use crate::rows::Csvs;
use crate::summary::Outcome;
use crate::table::identity_changed;
use crate::target::{Target, source_keys};
use crate::{listing, source};

#[derive(Debug, Serialize)]
pub struct Finding {
    pub table: String,
    pub level: Level,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Note,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Ddl {
    pub table: String,
    pub statements: Vec<String>,
}

/// Connects to each table's database, and compares the columns.
pub async fn check(pipeline: &Pipeline) -> Vec<Finding> {
    let mut findings = Vec::new();
    for target in Target::all(&pipeline.config).collect::<Vec<_>>() {
        let mut found = Vec::new();
        if let Err(fault) = compare(pipeline, target, &mut found).await {
            found.push((Level::Problem, fault.explanation()));
        }
        findings.extend(found.into_iter().map(|(level, message)| Finding {
            table: target.table.name.clone(),
            level,
            message,
        }));
    }
    findings
}

async fn compare(pipeline: &Pipeline, target: Target<'_>, found: &mut Vec<(Level, String)>) -> Result<(), Fault> {
    let mut db = database::connect(pipeline, target.load, Access::Read).await?;
    let name = target.name_in(db.dialect());
    let table = db.dialect().qualify(&name);
    let existing = db.describe(&name).await?;
    if let (None, Some(schema)) = (&existing, &name.schema) {
        let named = format!("INFORMATION_SCHEMA.SCHEMATA WHERE SCHEMA_NAME = {}", db.dialect().literal(schema));
        if !has_rows(&mut *db, &named).await? {
            return Err(Fault::Setup(format!("the schema {schema:?} does not exist, or this account may not use it")));
        }
    }
    let entry = Ledger::new(db.dialect(), name.clone()).table_if_any(&mut *db).await?;
    let claims = entry.as_ref().map(|entry| entry.claims.clone()).unwrap_or_default();
    let pairing = Pairing::new(target, db.dialect(), &[], existing.as_ref(), &claims)?;
    found.extend(pairing.additions(existing.as_ref()).err().map(|fault| (Level::Problem, fault.explanation())));
    for (wanted, name) in pairing.wanted.iter().zip(&pairing.names).filter(|(wanted, name)| wanted != name) {
        found.push((Level::Ok, format!("the column {wanted:?} goes into {name:?}")));
    }
    match &existing {
        None => found.push((Level::Ok, format!("connected; the first load will create {table}"))),
        Some(existing) => {
            let matched = compare_columns(target, &pairing, existing, found);
            found.push((
                Level::Ok,
                match target.table.columns {
                    Some(_) => format!("connected; {table} has {matched} of the {} columns", pairing.names.len()),
                    None => format!("connected; {table} exists, and automatic columns are compared as each file loads"),
                },
            ));
            if let Some(entry) = entry.as_ref().filter(|entry| entry.identified_by != target.identity())
                && has_rows(&mut *db, &table).await?
            {
                return Err(identity_changed(&table, &entry.identified_by, target));
            }
            if target.is_keyed()
                && !existing.has_index_on(&pairing.lookup_columns())
                && !entry.is_some_and(|entry| entry.may_index)
            {
                found.push((
                    Level::Note,
                    format!("no index starts with a key column, so each load reads all of {table}"),
                ));
            }
            found.extend(type_conflicts(target, existing).into_iter().map(|message| (Level::Note, message)));
            if pairing.method(existing) == Method::DeleteAndInsert
                && let Some(hazard) = db.delete_hazard(&name, existing).await?
            {
                found.push((Level::Problem, hazard.fault(&table).explanation()));
            }
        }
    }
    db.close().await;
    Ok(())
}

/// Counts the columns that the table has.
fn compare_columns(
    target: Target<'_>,
    pairing: &Pairing<'_>,
    existing: &Existing,
    found: &mut Vec<(Level, String)>,
) -> usize {
    let mut matched = 0;
    for (wanted, name) in pairing.wanted.iter().zip(&pairing.names) {
        let Some(column) = existing.column(name) else {
            found.push((Level::Note, format!("the next load will add the column {name:?}")));
            continue;
        };
        matched += 1;
        found.extend(pairing.objection(wanted, column).map(|fault| (Level::Problem, fault.explanation())));
        let expected = target.column_type(wanted);
        if column.kind.is_narrower_sort_than(expected) {
            let declared = &column.declared;
            found.push((
                Level::Note,
                format!("the column {name:?} is {declared}, so not every {expected} value will load"),
            ));
        }
    }
    let is_unfilled =
        |name: &String| target.table.columns.is_some() && name != FILE_COLUMN && !pairing.names.contains(name);
    for column in existing.columns.iter().filter(|column| is_unfilled(&column.name)) {
        if !(column.nullable || column.has_default || column.generated) {
            let message = format!("the column {:?} is NOT NULL, has no default, and is not in the CSV", column.name);
            found.push((Level::Problem, message));
        } else if target.is_keyed() && pairing.method(existing) == Method::DeleteAndInsert {
            let message = format!(
                "the column {:?} is not in the CSV, and cannot keep its value when a record is replaced; it can if \
                 load.key has a unique index and no column lies under [*]",
                column.name
            );
            found.extend(
                (!column.generated && !column.name.starts_with("_silversmith_")).then_some((Level::Note, message)),
            );
        }
    }
    matched
}

/// The statements that loading this table's CSVs would run. For a given product, no database is asked, and the
/// statements create everything.
pub(crate) async fn ddl(pipeline: &Pipeline, target: Target<'_>, product: Option<Product>) -> Result<Ddl, Fault> {
    let (dialect, mut db): (&'static dyn Dialect, Option<Box<dyn Connection>>) = match product {
        Some(product) => (product.dialect()?, None),
        None => {
            let db = database::connect(pipeline, target.load, Access::Read).await?;
            (db.dialect(), Some(db))
        }
    };
    let name = target.name_in(dialect);
    let ledger = Ledger::new(dialect, name.clone());
    let (existing, entry) = match &mut db {
        Some(db) => (db.describe(&name).await?, ledger.table_if_any(&mut **db).await?),
        None => (None, None),
    };
    let header = automatic_columns(pipeline, target).await?;
    let pairing = Pairing::new(target, dialect, &header, existing.as_ref(), &entry.unwrap_or_default().claims)?;
    let mut statements = pairing.additions(existing.as_ref())?;
    statements.extend(pairing.missing_indexes(existing.as_ref(), true));
    statements.extend(ledger.additions(db.as_deref_mut()).await?);
    if let Some(db) = db {
        db.close().await;
    }
    Ok(Ddl { table: target.table.name.clone(), statements })
}

/// Every name in the header of any of the table's CSVs.
async fn automatic_columns(pipeline: &Pipeline, target: Target<'_>) -> Result<Vec<String>, Fault> {
    let (family, mut names) = ([target], Vec::new());
    if target.table.columns.is_some() {
        return Ok(names);
    }
    for keys in listing::batches(listing::list(&*pipeline.stores.csv, &family).await?) {
        let sources = source::fetch_all(pipeline, &family, &keys).await;
        let csvs = sources.into_iter().flatten().map(|mut source| (source.csvs.remove(0), Vec::new()));
        let mut found = Csvs::read_headers(target, csvs.collect()).await?.column_names();
        found.retain(|name| !names.contains(name));
        names.append(&mut found);
    }
    Ok(names)
}

/// What a database's ledger says of one CSV.
#[derive(Debug, Serialize)]
pub struct Loaded {
    pub csv: String,
    /// The table's name in the database.
    pub table: String,
    /// The rows in the CSV when it was loaded. `None` if it never was.
    pub rows: Option<u64>,
    /// The CSV has not changed since.
    pub is_current: bool,
    /// The table holds only its newest snapshot.
    pub is_snapshot: bool,
    /// Why the last load refused the CSV.
    pub rejection: Option<String>,
    /// Why the ledger could not be read.
    pub error: Option<String>,
}

/// Looks up those of the CSVs that belong to a table with `load`. A nested table is listed once, by its first CSV.
pub async fn loaded(pipeline: &Pipeline, csv_keys: &[String]) -> Vec<Loaded> {
    let mut all = Vec::new();
    for root in Target::roots(&pipeline.config).collect::<Vec<_>>() {
        let family = root.family();
        let keys: Vec<_> =
            csv_keys.iter().filter(|key| source_keys(&family[..1], key).contains(key)).cloned().collect();
        for (key, source) in keys.iter().zip(source::fetch_all(pipeline, &family, &keys).await) {
            if matches!(source, Err(Outcome::Skipped)) {
                continue;
            }
            let report = pipeline.error_store().rejection(key).await.ok().flatten();
            let mut found = Loaded {
                csv: key.clone(),
                table: root.table.name.clone(),
                rows: None,
                is_current: false,
                is_snapshot: root.load.mode == Mode::Snapshot,
                rejection: report.and_then(|report| Some(report.report.errors.first()?.message.clone())),
                error: None,
            };
            match entry_of(pipeline, root, key).await {
                Ok((table, entry)) => {
                    found.table = table;
                    found.rows = entry.as_ref().map(|entry| entry.rows);
                    found.is_current =
                        entry.zip(source.ok()).is_some_and(|(entry, csv)| entry.version == csv.version());
                }
                Err(fault) => found.error = Some(fault.explanation()),
            }
            all.push(found);
        }
    }
    all
}

async fn entry_of(pipeline: &Pipeline, target: Target<'_>, key: &String) -> Result<(String, Option<FileEntry>), Fault> {
    let mut db = database::connect(pipeline, target.load, Access::Read).await?;
    let name = target.name_in(db.dialect());
    let ledger = Ledger::new(db.dialect(), name.clone());
    let mut entry = None;
    if db.describe(&name).await?.is_some() && ledger.table_if_any(&mut *db).await?.is_some() {
        entry = ledger.files(&mut *db, std::slice::from_ref(key)).await?.remove(key);
    }
    db.close().await;
    Ok((name.name, entry))
}
