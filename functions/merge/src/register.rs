//! A note in `state` for every merged CSV, written before the CSV is.
//!
//! Silver says which CSVs there should be. Only these notes say which there are, short of listing all of `csv`.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use pipeline::store::{Condition, Metadata, Store};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::Error;
use crate::plan::Group;

const PREFIX: &str = "merge/";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Note {
    format: u32,
    /// The CSV's key.
    pub key: String,
    pub name: String,
    pub table: String,
}

pub fn note_key(csv_key: &str) -> String {
    format!("{PREFIX}{:032x}.json", xxh3_128(csv_key.as_bytes()))
}

pub async fn note_keys(state: &dyn Store) -> Result<BTreeSet<String>, Error> {
    let notes = state.list(PREFIX).try_filter(|object| std::future::ready(object.key.ends_with(".json")));
    Ok(notes.map_ok(|object| object.key).try_collect().await?)
}

pub async fn read(state: &dyn Store, note_key: &str) -> Result<Option<Note>, Error> {
    let Some((_, bytes)) = state.get(note_key).await? else { return Ok(None) };
    let unreadable = |why: String| Error::Format { place: state.location().describe(note_key), why };
    let note: serde_json::Value = serde_json::from_slice(&bytes).map_err(|error| unreadable(error.to_string()))?;
    if note["format"] != FORMAT {
        return Err(unreadable(format!("its format is {}, and only {FORMAT} is known", note["format"])));
    }
    serde_json::from_value(note).map(Some).map_err(|error| unreadable(error.to_string()))
}

pub async fn write(state: &dyn Store, csv_key: &str, group: &Group) -> Result<(), Error> {
    let note = Note { format: FORMAT, key: csv_key.into(), name: group.name.clone(), table: group.table.name.clone() };
    let text = serde_json::to_vec(&note).expect("a note is only strings and a number");
    state.put(&note_key(csv_key), text.into(), Metadata::new(), Condition::Any).await?;
    Ok(())
}

pub async fn remove(state: &dyn Store, csv_key: &str) -> Result<(), Error> {
    Ok(state.delete(&note_key(csv_key), None).await?)
}
