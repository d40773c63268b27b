//! What must hold once the faults have stopped. It is judged from the stored bytes alone.

use std::collections::BTreeMap;

use bytes::Bytes;
use pipeline::config::added_key;
use pipeline::odd_name;
use pipeline::store::{Memory, Stores, digest};
use serde_json::Value;

use super::uploads::{Kind, MERGED, Sent, records_in, tables_of};
use super::world::{State, World};

pub type Files = BTreeMap<String, Bytes>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

pub(super) use require;

fn is_report(key: &str) -> bool {
    key.ends_with(".error.json")
}

pub fn witness_write(state: &mut State, store: &str, key: &str, bytes: &Bytes) {
    let is_original = store == "error" && !is_report(key);
    if store == "silver" || is_original {
        state.owed |= records_in(bytes);
    }
    if is_original && !state.sent.values().flatten().any(|sent| sent.kind != Kind::Good && sent.bytes == bytes) {
        state.broken = Some(format!("error/{key} got {bytes:?}, which is no bad upload"));
    }
}

/// In the order of the stores.
pub fn files_of(world: &World) -> [Files; Stores::NAMES.len()] {
    let files = |store: &Memory| store.snapshot().into_iter().map(|(object, bytes)| (object.key, bytes)).collect();
    world.stores.each_ref().map(files)
}

pub fn check_nothing_is_lost(world: &World) -> Result<(), String> {
    let [_, silver, error, _, state, ..] = files_of(world);
    let State { owed, broken, .. } = &*world.state();
    broken.clone().map_or(Ok(()), Err)?;
    let originals = error.iter().filter(|(key, _)| !is_report(key));
    let replaced = state.iter().filter(|(key, _)| key.starts_with("replaced/"));
    let kept = silver.iter().chain(originals).chain(replaced).fold(0, |set, (_, bytes)| set | records_in(bytes));
    require!(owed & !kept == 0, "record {} is lost", (owed & !kept).trailing_zeros());
    Ok(())
}

/// Equal rows give equal bytes.
fn ids_as_parquet(silver: &[u8]) -> Bytes {
    let mut table = engine::Table::from_paths("ids", [("id", "$.id")]).unwrap();
    table.format = engine::Format::Parquet;
    let outcome = engine::Job::new().table(&table).run(silver, &engine::InMemory).unwrap();
    outcome.into_result().unwrap().tables.remove(0).into()
}

pub fn check(world: &World) -> Result<(), String> {
    check_nothing_is_lost(world)?;
    let [raw, silver, error, csv, state, ..] = files_of(world);
    let world_uploads = &world.state().sent;
    let settings = world.settings;
    let newest = world_uploads.iter().map(|(key, uploads)| (key.to_string(), uploads.last().unwrap().bytes.clone()));
    require!(raw == newest.filter(|_| settings.keep_raw).collect::<Files>(), "raw holds {raw:?}");
    let sent = &by_output_key(world_uploads, settings.adds);

    let name_of = |key: &str| if is_report(key) { odd_name(key) } else { key.to_owned() };
    for name in silver.keys().chain(error.keys()) {
        let name = name.strip_suffix(".error.json").unwrap_or(name);
        require!(sent.keys().any(|key| name_of(key) == name), "{name} belongs to no upload");
    }

    let (mut expected_csv, mut merged) = (Files::new(), None::<String>);
    for (key, newest) in sent {
        let name = name_of(key);
        let report = error.get(&format!("{name}.error.json"));
        let original = error.get(&name);
        require!(original.is_some() == report.is_some(), "{key} has half an error: {original:?}, {report:?}");
        let was_displaced = |records| {
            let folder = format!("replaced/silver/{name}/");
            state.iter().any(|(key, bytes)| key.starts_with(&folder) && records_in(bytes) == records)
        };
        if let Some(newest) = newest {
            // A stalled worker can take a kept upload once more, which is as if it were repeated.
            let newest = &Sent { raced_a_replay: newest.raced_a_replay || settings.keep_raw, ..(*newest).clone() };
            check_newest(key, newest, silver.get(&name), original, report, was_displaced)?;
            let is_kept = |(key, bytes): (&String, &Bytes)| key.starts_with("originals/") && *bytes == newest.bytes;
            let needs_original = newest.kind == Kind::Good && newest.bytes.contains(&b'\'') && !settings.keep_raw;
            require!(!needs_original || state.iter().any(is_kept), "{key} was repaired, and its original is not kept");
        }
        let Some(silver) = silver.get(&name) else { continue };
        for (table, column) in tables_of(key) {
            expected_csv.insert(format!("{table}/{name}.csv"), format!("{column}\n{}", cells(silver, column)).into());
        }
        if key.starts_with("whole/") && settings.parquet {
            let name = name.replace("_odd/", "odd-");
            expected_csv.insert(format!("ids/{name}.parquet"), ids_as_parquet(silver));
        }
        if key.starts_with("whole/") {
            *merged.get_or_insert_with(|| "id\n".to_owned()) += &cells(silver, "id");
        }
    }
    if settings.adds {
        let mut good = world_uploads.values().flatten().filter(|sent| sent.kind == Kind::Good);
        let displaced = state.iter().filter(|(key, _)| key.starts_with("replaced/silver/"));
        let displaced = displaced.fold(0, |set, (_, bytes)| set | records_in(bytes));
        require!(good.all(|sent| records_in(&sent.bytes) & displaced == 0), "an added upload was displaced");
        // The uploads of one name come in the order of their times, which tie here.
        let rows = |text: &[u8]| (records_in(text), text.len());
        let written =
            csv.get(MERGED).filter(|csv| merged.as_ref().is_some_and(|text| rows(text.as_bytes()) == rows(csv)));
        merged = written.map(|csv| String::from_utf8_lossy(csv).into_owned()).or(merged);
    }
    expected_csv.extend(merged.map(|text| (MERGED.to_owned(), text.into())));
    require!(csv == expected_csv, "csv holds {csv:?}, but silver gives {expected_csv:?}");
    // Under sabotage, only real harm counts as noticing it.
    let has_notes = state.keys().any(|key| key.starts_with("recheck/"));
    require!(!has_notes || world.sabotage.is_some(), "a recheck was never done");
    Ok(())
}

/// Each key that may have outputs, with the upload that it must show, if that is certain.
fn by_output_key<'a>(sent: &'a BTreeMap<&str, Vec<Sent>>, adds: bool) -> BTreeMap<String, Option<&'a Sent>> {
    let mut keys = BTreeMap::new();
    for (&key, uploads) in sent {
        let name = |sent: &Sent| match adds && key != "stray" {
            true => added_key(key, digest(&sent.bytes[..]).unwrap()),
            false => key.to_owned(),
        };
        // An earlier upload may have been overwritten before anyone read it.
        keys.extend(uploads.iter().map(|sent| (name(sent), None)));
        // A stated limit: equal bytes have equal versions, so which upload is shown is open. Every other promise holds.
        let newest = uploads.last().unwrap();
        keys.insert(name(newest), (!has_gone_back(uploads)).then_some(newest));
    }
    keys
}

/// Whether the key got some bytes, then others, then the first again while a function was under way.
fn has_gone_back(uploads: &[Sent]) -> bool {
    let newest = uploads.last().unwrap();
    let is_newest = |sent: &Sent| sent.bytes == newest.bytes;
    newest.raced && uploads.iter().rev().skip_while(|sent| is_newest(sent)).any(is_newest)
}

pub fn check_newest(
    key: &str,
    newest: &Sent,
    silver: Option<&Bytes>,
    original: Option<&Bytes>,
    report: Option<&Bytes>,
    was_displaced: impl Fn(u64) -> bool,
) -> Result<(), String> {
    let shown = || format!("{key} was last {newest:?}, but silver has {silver:?} and error has {original:?}");
    let is_partly_good = newest.kind == Kind::Fixable && key.starts_with("lines/");
    let (records, in_silver) = (records_in(&newest.bytes), silver.map_or(0, |bytes| records_in(bytes)));
    let Some(report) = report else {
        // A stated limit: a stalled replay can clear the error of a repeat that the old schema let through in part.
        let may_be_partial = is_partly_good && newest.raced_a_replay && was_displaced(records);
        let is_shown = in_silver == records || (may_be_partial && in_silver & records != 0);
        require!(newest.kind != Kind::Bad && is_shown, "{}", shown());
        return Ok(());
    };
    require!(newest.kind != Kind::Good && original == Some(&newest.bytes), "{}", shown());
    let report: Value = serde_json::from_slice(report).unwrap();
    let reasons: &[&str] = match newest.kind {
        _ if key == "stray" => &["unmatched"],
        Kind::Fixable => &["schema"],
        _ => &["truncated", "syntax"],
    };
    require!(report["key"] == key && reasons.iter().any(|reason| report["reason"] == *reason), "{}: {report}", shown());
    require!(report["partial"] == is_partly_good, "{}: {report}", shown());
    require!(!is_partly_good || in_silver & records != 0, "{}", shown());
    Ok(())
}

/// One line for each record of a silver file.
pub fn cells(silver: &[u8], column: &str) -> String {
    let records = serde_json::Deserializer::from_slice(silver).into_iter::<Value>();
    records.map(|record| record.unwrap()[column].as_str().unwrap().to_owned() + "\n").collect()
}
