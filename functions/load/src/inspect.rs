//! Looks at a database and changes nothing: what `check` finds, and the statements that a load would run.

use futures::TryStreamExt;
use pipeline::{Pipeline, Provenance};
use serde::Serialize;

use crate::database::{self, Address, Connection, Dialect, Existing, Product};
use crate::fault::Fault;
use crate::layout::{Method, Pairing};
use crate::ledger::{Ledger, has_rows};
use crate::names::FILE_COLUMN;
use crate::rows::Csv;
use crate::target::Target;
use crate::transaction::identity_changed;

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
    let mut db = database::connect(&Address::resolve(target.load, &pipeline.platform).await?).await?;
    let name = target.name_in(db.dialect());
    let table = db.dialect().qualify(&name);
    let existing = db.describe(&name).await?;
    if let (None, Some(schema)) = (&existing, &name.schema) {
        let named = format!("INFORMATION_SCHEMA.SCHEMATA WHERE SCHEMA_NAME = {}", db.dialect().literal(schema));
        if !has_rows(&mut *db, &named).await? {
            return Err(Fault::Setup(format!("the schema {schema:?} does not exist, or this account may not use it")));
        }
    }
    let entry = Ledger::new(db.dialect(), name).table_if_any(&mut *db).await?;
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
                return Err(identity_changed(&table, &entry.identified_by));
            }
            if target.is_keyed() && !pairing.is_indexed(existing) && !entry.is_some_and(|entry| entry.may_index) {
                found.push((
                    Level::Note,
                    format!("no index starts with a key column, so each load reads all of {table}"),
                ));
            }
            found.extend(pairing.method(existing).err().map(|fault| (Level::Problem, fault.explanation())));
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
        } else if target.is_keyed() && matches!(pairing.method(existing), Ok(Method::DeleteAndInsert)) {
            let message = format!(
                "the column {:?} is not in the CSV, and loses its value when a record is replaced; it keeps it if \
                 load.key has a unique index and no column lies under [*]",
                column.name
            );
            found.extend((!column.generated).then_some((Level::Note, message)));
        }
    }
    matched
}

/// The statements that loading this table's CSVs would run. For a given product, no database is asked, and the
/// statements create everything.
pub(crate) async fn ddl(pipeline: &Pipeline, target: Target<'_>, product: Option<Product>) -> Result<Ddl, Fault> {
    let (dialect, mut db): (&'static dyn Dialect, Option<Box<dyn Connection>>) = match product {
        Some(product) => (product.dialect(), None),
        None => {
            let db = database::connect(&Address::resolve(target.load, &pipeline.platform).await?).await?;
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
    if existing.as_ref().is_none_or(|existing| !pairing.is_indexed(existing)) {
        statements.extend(pairing.index(existing.as_ref()));
    }
    statements.extend(ledger.additions(db.as_deref_mut()).await?);
    if let Some(db) = db {
        db.close().await;
    }
    Ok(Ddl { table: target.table.name.clone(), statements })
}

/// Every name in the header of any of the table's CSVs.
async fn automatic_columns(pipeline: &Pipeline, target: Target<'_>) -> Result<Vec<String>, Fault> {
    let mut names = Vec::new();
    let store = &*pipeline.stores.csv;
    let mut listing = store.list(&target.prefix());
    while target.table.columns.is_none()
        && let Some(listed) = listing.try_next().await.map_err(Fault::storage)?
    {
        let Some(object) = store.head(&listed.key).await.map_err(Fault::storage)? else { continue };
        let provenance = Provenance::of_csv(&object).map_err(Fault::storage)?;
        if target.may_own(&object.key) && target.owns(&pipeline.config, &object.key, &provenance) {
            let new: Vec<_> = Csv::open(target, store, &object)
                .await?
                .header
                .into_iter()
                .filter(|name| !names.contains(name))
                .collect();
            names.extend(new);
        }
    }
    Ok(names)
}
