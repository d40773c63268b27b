//! In a table without a key, a file replaces the rows that it loaded before. Each row names its CSV.

use std::collections::HashSet;

use crate::database::{Connection, Dialect};
use crate::family::{Family, Selection};
use crate::fault::Fault;
use crate::ledger::{FileEntry, count_rows};
use crate::names::FILE_COLUMN;
use crate::rows::{Csvs, Extra, all_stored};
use crate::table::Table;
use crate::value::{Kind, Text};

const FILES_PER_STATEMENT: usize = 100;

/// The names in [`FILE_COLUMN`] of the rows that these CSVs replace. Each comes with its entry in the ledger, if any.
pub async fn replaced(
    db: &mut dyn Connection,
    table: &mut Table<'_>,
    csvs: &[(&String, Option<&FileEntry>)],
) -> Result<Vec<String>, Fault> {
    if table.is_empty {
        return Ok(Vec::new());
    }
    let had_rows = |earlier: Option<&FileEntry>| table.entry.has_unlisted_files || earlier.is_some_and(|e| e.rows > 0);
    let mut files: Vec<_> =
        csvs.iter().filter(|(_, earlier)| had_rows(*earlier)).map(|(key, _)| (*key).clone()).collect();
    if table.target.table.merge.is_none() {
        // A CSV's key starts with its table's name in the configuration, so a renamed table brings each upload again.
        let uploads: HashSet<_> = csvs.iter().filter_map(|(key, _)| Some(key.split_once('/')?.1)).collect();
        let others = table.ledger.files_outside(db, &table.target.prefixes_sharing_the_table()).await?;
        let is_same_upload = |key: &String| key.split_once('/').is_some_and(|(_, upload)| uploads.contains(upload));
        for key in others.into_iter().filter(is_same_upload) {
            let former_name = key.split('/').next().unwrap_or_default();
            table.note(format!("replaced the rows that were loaded under its former name, {former_name:?}"));
            files.push(key);
        }
    }
    Ok(files)
}

/// Deletes the rows of the `replaced` files, and adds those of the CSVs. Counts the rows in each CSV.
pub async fn replace(
    db: &mut dyn Connection,
    family: &Family<'_>,
    csvs: Csvs,
    replaced: &[String],
) -> Result<Vec<u64>, Fault> {
    let (table, keys) = (family.root(), csvs.keys());
    let column = (table.existing.as_ref().and_then(|existing| existing.column(FILE_COLUMN)))
        .filter(|column| matches!(column.kind, Kind::Text(Text { padded: false, .. })))
        .ok_or_else(|| Fault::Setup(format!("{FILE_COLUMN} of {} must be text of varying length", table.sql)))?;
    for key in &keys {
        let unfit = |why| Fault::refused(format!("column {FILE_COLUMN:?}: the CSV's key {why}"));
        column.kind.fit(key, &mut String::new()).map_err(unfit)?;
    }
    let dialect = db.dialect();
    family.delete_to_replace(db, &rows_of(dialect, replaced)).await?;
    table.ledger.remove_files(db, replaced).await?;
    let sent = csvs.send_all(db, &table.sql, table.layout(), Extra::File).await?;
    if table.has_triggers() {
        // A trigger may have deleted rows that the server counted as stored.
        let mut stored = 0;
        for selection in rows_of(dialect, &keys) {
            stored += count_rows(db, &selection.sql(&table.sql)).await?;
        }
        all_stored(stored, sent.total())?;
    }
    Ok(sent.rows)
}

pub fn rows_of(dialect: &dyn Dialect, files: &[String]) -> Vec<Selection> {
    let column = format!("t.{}", dialect.quote(FILE_COLUMN));
    // The plain comparison can use an index, and the exact one keeps `a.json` from `A.json`.
    let is_file = |key: &String| {
        let key = dialect.literal(key);
        format!("({column} = {key} AND {})", dialect.same_text(&column, &key))
    };
    let any_of = |files: &[String]| files.iter().map(is_file).collect::<Vec<_>>().join(" OR ");
    files.chunks(FILES_PER_STATEMENT).map(|files| Selection { joined: None, condition: any_of(files) }).collect()
}
