//! In a table without a key, a file replaces the rows that it loaded before. Each row names its CSV.

use std::collections::HashMap;

use pipeline::Pipeline;

use crate::database::{Connection, Dialect};
use crate::family::{Family, Selection};
use crate::fault::Fault;
use crate::ledger::count_rows;
use crate::names::FILE_COLUMN;
use crate::rows::{Csvs, Extra, all_stored};
use crate::source::Change;
use crate::table::Table;
use crate::value::{Kind, Text};

const FILES_PER_STATEMENT: usize = 100;

/// The names in [`FILE_COLUMN`] of the rows that these sources replace.
pub async fn replaced(
    pipeline: &Pipeline,
    db: &mut dyn Connection,
    table: &mut Table<'_>,
    changes: &[Change],
) -> Result<Vec<String>, Fault> {
    let mut files = Vec::new();
    if table.is_empty {
        return Ok(files);
    }
    for Change { source, earlier } in changes {
        let earlier = earlier.as_ref().filter(|earlier| earlier.rows > 0);
        if let Some(earlier) = earlier {
            earlier.origin.allow_replacing(source.key(), &source.provenance, pipeline)?;
        }
        if earlier.is_some() || table.entry.has_unlisted_files {
            files.push(source.key().clone());
        }
    }
    if table.target.table.merge.is_none() {
        // A CSV's key starts with its table's name in the configuration, so a renamed table brings each upload again.
        let by_upload: HashMap<_, _> = changes
            .iter()
            .filter_map(|Change { source, .. }| Some((source.key().split_once('/')?.1, source)))
            .collect();
        for (key, earlier) in table.ledger.files_outside(db, &table.target.prefixes_sharing_the_table()).await? {
            let Some((former_name, upload)) = key.split_once('/') else { continue };
            let Some(source) = by_upload.get(upload) else { continue };
            earlier.origin.allow_replacing(&key, &source.provenance, pipeline)?;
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
