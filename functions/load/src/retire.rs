//! Deletes the rows that the pipeline has taken back: those of a retired file, as after `run --mirror`, of a file that
//! another dataset takes now, and the records that today's rules leave out of a file.

use std::collections::HashSet;

use pipeline::config::Route;
use pipeline::{Pipeline, Retired};

use crate::by_file;
use crate::by_key::{analyze, rows_with_keys};
use crate::database::{Column, Connection, Record};
use crate::family::Family;
use crate::fault::Fault;
use crate::layout::{Pairing, column_list, definition, index_parts};
use crate::ledger::{Stamp, count_rows, has_rows, insert_rows};
use crate::names::digest;
use crate::rows::add_key_part;
use crate::target::Target;
use crate::value::{Kind, Text};

const NUMBER: &str = "_silversmith_number";
const KEYS_PER_QUERY: u64 = 20_000;

pub async fn retired(pipeline: &Pipeline) -> Result<Retired, Fault> {
    pipeline.retired().await.map_err(Fault::storage)
}

/// The key that a renamed file has today, after any number of renames. `None` if it is gone, or was not renamed.
fn renamed_to<'a>(retired: &'a Retired, key: &'a str) -> Option<&'a str> {
    let keys = std::iter::successors(Some(key), |key| retired.get(*key)?.as_deref());
    keys.skip(1).take(retired.len()).find(|key| !retired.contains_key(*key))
}

/// Whether a change to `match` can have given one of the table's files to another dataset.
pub fn may_lose_files(pipeline: &Pipeline, target: Target<'_>) -> bool {
    target.table.merge.is_none() && pipeline.config.datasets.len() > 1
}

/// The look at silver spares the rows of another pipeline that loads into the same table.
async fn is_in_other_dataset(pipeline: &Pipeline, target: Target<'_>, upload: &str) -> bool {
    let is_other =
        matches!(pipeline.config.route(upload), Route::Dataset(dataset, _) if dataset.name != target.dataset.name);
    is_other && pipeline.stores.silver.head(upload).await.is_ok_and(|silver| silver.is_some())
}

/// Counts the rows that it deletes.
pub async fn remove_rows(pipeline: &Pipeline, db: &mut dyn Connection, family: &mut Family<'_>) -> Result<u64, Fault> {
    let root = family.root();
    let (is_keyed, is_merged) = (root.target.is_keyed(), root.target.table.merge.is_some());
    // Without a key, a merged CSV that lost a part replaces its rows like any changed file.
    let retired = if is_merged && !is_keyed { Retired::new() } else { retired(pipeline).await? };
    let may_lose_files = may_lose_files(pipeline, root.target);
    if retired.is_empty() && !may_lose_files {
        return Ok(0);
    }
    let (mut files, mut uploads) = (Vec::new(), HashSet::new());
    let entries = root.ledger.all_files(db).await?;
    for (key, entry) in &entries {
        let named = || key.split_once('/').and_then(|(_, rest)| rest.strip_suffix(".csv")).unwrap_or_default();
        let upload = Some(entry.stamp.upload_key()).filter(|key| !key.is_empty()).unwrap_or_else(named).to_owned();
        // A CSV under today's name means that the key has just been taken again.
        let is_current = root.target.may_own(key);
        // Under a key, the records of two tables that load one upload into the same place cannot be told apart.
        let is_shared = || entries.iter().any(|(other_key, other)| other.stamp == entry.stamp && other_key != key);
        let has_moved = may_lose_files
            && is_current
            && is_in_other_dataset(pipeline, root.target, &upload).await
            && !(is_keyed && is_shared());
        if (has_moved || retired.contains_key(&upload))
            && !(is_current && pipeline.stores.csv.head(key).await.map_err(Fault::storage)?.is_some())
        {
            files.push(key.clone());
            uploads.insert(upload);
        }
    }
    root.ledger.remove_files(db, &files).await?;
    if !is_keyed {
        let selections = by_file::rows_of(db.dialect(), &files);
        return family.delete(db, &selections).await;
    }
    let uploads = if is_merged { retired.keys().cloned().collect() } else { uploads };
    if uploads.is_empty() || root.is_empty {
        return Ok(0);
    }
    let root = &mut family.tables[0];
    let mut held = root.ledger.stamps(db).await?;
    held.push(root.entry.baseline.clone());
    let mut stamps = Vec::new();
    for stamp in held.into_iter().filter(|stamp| uploads.contains(stamp.upload_key())) {
        match renamed_to(&retired, stamp.upload_key()).filter(|key| root.target.takes(key)) {
            // A renamed file keeps its records. Those of its name's earlier uploads could not be loaded again.
            Some(key) => root.ledger.move_keys(db, &mut root.entry, &stamp, stamp.with_upload_key(key)).await?,
            None => stamps.push(stamp),
        }
    }
    if stamps.is_empty() {
        return Ok(0);
    }
    let deleted = delete_records(db, family, &stamps).await?;
    release(db, family, &stamps, deleted).await
}

/// Deletes the records whose keys have [`Stamp::withdrawn`], and counts their rows.
pub async fn remove_withdrawn(db: &mut dyn Connection, family: &mut Family<'_>) -> Result<u64, Fault> {
    let stamps = [Stamp::withdrawn()];
    if !family.root().ledger.has_keys_of(db, &stamps[0]).await? {
        return Ok(0);
    }
    let deleted = delete_records(db, family, &stamps).await?;
    release(db, family, &stamps, deleted).await
}

/// Lets older records take the keys that were held under `stamps`. Passes on the count of `deleted` rows.
async fn release(
    db: &mut dyn Connection,
    family: &mut Family<'_>,
    stamps: &[Stamp],
    deleted: u64,
) -> Result<u64, Fault> {
    let root = &mut family.tables[0];
    root.ledger.release_keys(db, &mut root.entry, stamps).await?;
    if deleted > 0 {
        root.ledger.expire_files(db).await?;
        root.note("the other files are read again, in case they have older records with the deleted keys".into());
    }
    Ok(deleted)
}

/// Deletes the records that the uploads with these stamps hold. The ledger knows keys only by their digests, so the
/// table's keys are numbered, read, and digested here.
async fn delete_records(db: &mut dyn Connection, family: &Family<'_>, stamps: &[Stamp]) -> Result<u64, Fault> {
    let (dialect, root) = (db.dialect(), family.root());
    let existing = root.existing.as_ref().expect("the table has rows");
    let pairing = Pairing::new(root.target, dialect, &[], Some(existing), &root.entry.claims)?;
    let key: Vec<&Column> = pairing.lookup_columns().into_iter().filter_map(|name| existing.column(name)).collect();
    let columns = column_list(dialect, "", key.iter().copied());

    let by_number = [format!("{NUMBER} bigint NOT NULL"), format!("PRIMARY KEY ({NUMBER})")];
    let definitions: Vec<_> = key.iter().map(|column| definition(dialect, column)).chain(by_number.clone()).collect();
    let index = index_parts(dialect, key.iter().map(|column| (column.name.as_str(), column.kind.clone())));
    let keys = dialect.temporary("_silversmith_held", &definitions, &index);
    let definitions =
        [&["digest_1 bigint NOT NULL".into(), "digest_2 bigint NOT NULL".into()], &by_number[..]].concat();
    let digests = dialect.temporary("_silversmith_digests", &definitions, &[]);
    db.execute(&keys.create).await?;
    db.execute(&digests.create).await?;
    let numbered = format!("SELECT {columns}, ROW_NUMBER() OVER (ORDER BY (SELECT 1)) FROM {}", root.sql);
    let count = db.execute(&format!("INSERT INTO {} {numbered}", keys.name)).await?;

    let texts = key.iter().map(|column| dialect.as_text(&dialect.quote(&column.name))).collect::<Vec<_>>().join(", ");
    for start in (0..count).step_by(KEYS_PER_QUERY as usize) {
        let range = format!("{NUMBER} > {start} AND {NUMBER} <= {}", start + KEYS_PER_QUERY);
        let rows = db.query(&format!("SELECT {texts}, {NUMBER} FROM {} WHERE {range}", keys.name)).await?;
        let digested = |row: &Record| {
            let [first, second] = digest_of_stored(&key, row)?;
            Some(format!("{first}, {second}, {}", row.number(key.len())))
        };
        insert_rows(db, &digests.name, rows.iter().filter_map(digested).collect()).await?;
    }
    analyze(db, &digests.name).await?;

    let with_holders = format!(
        "{} d LEFT JOIN {} k ON k.table_id = {} AND k.digest_1 = d.digest_1 AND k.digest_2 = d.digest_2",
        digests.name,
        root.ledger.keys(),
        root.ledger.table_id,
    );
    // The ledger lists neither the baseline's keys nor those of rows that others have added.
    if stamps.contains(&root.entry.baseline) && has_rows(db, &format!("{with_holders} WHERE k.stamp IS NULL")).await? {
        return Err(Fault::Setup(format!(
            "the first file of {} was retired, and its rows cannot be told from any that others have added; \
             bring the file back, or empty the table to load it afresh",
            root.sql
        )));
    }
    let stamps = stamps.iter().map(|stamp| dialect.literal(stamp)).collect::<Vec<_>>().join(", ");
    let holder = format!("COALESCE(k.stamp, {})", dialect.literal(&root.entry.baseline));
    let held = format!("SELECT d.{NUMBER} FROM {with_holders} WHERE {holder} IN ({stamps})");
    db.execute(&format!("DELETE FROM {} WHERE {NUMBER} NOT IN ({held})", keys.name)).await?;
    analyze(db, &keys.name).await?;
    let deleted = match count_rows(db, &keys.name).await? {
        0 => 0,
        _ => family.delete(db, &[rows_with_keys(dialect, key.iter().copied(), &keys.name)]).await?,
    };
    db.execute(&keys.drop).await?;
    db.execute(&digests.drop).await?;
    Ok(deleted)
}

/// The digest that a load gave the key which the database now shows as this text. `None` if no load can have written it.
fn digest_of_stored(key: &[&Column], row: &Record) -> Option<[i64; 2]> {
    let (mut bytes, mut scratch) = (Vec::new(), String::new());
    for (place, column) in key.iter().enumerate() {
        let text = row.0[place].as_deref()?;
        let fitted = match &column.kind {
            Kind::Boolean => ["0", "1"][usize::from(row.flag(place))],
            Kind::Text(Text { padded: true, .. }) => text.trim_end_matches(' '),
            // A column that holds instants may show them without an offset.
            Kind::Timestamp { .. } => text,
            kind => kind.fit(text, &mut scratch).ok()?,
        };
        add_key_part(&column.kind, fitted, &mut String::new(), &mut bytes);
    }
    Some(digest(&bytes))
}
