//! A note in `state` for every merged CSV, written before the CSV is.
//!
//! Silver says which CSVs there should be. Only these notes say which there are, short of listing all of `csv`. A note
//! gets a new version each time, by which a run tells whether another has written the CSV since it listed silver.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use pipeline::document::{self, Document};
use pipeline::store::{Condition, Store, Version};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::plan::Group;
use crate::{Error, LeftOut};

const PREFIX: &str = "merge/";

#[derive(Serialize, Deserialize)]
pub struct Note {
    /// The CSV's key.
    pub key: String,
    pub name: String,
    pub table: String,
    /// Makes this note differ from every earlier one.
    #[serde(default)]
    stamp: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
}

impl Document for Note {}

pub fn note_key(csv_key: &str) -> String {
    format!("{PREFIX}{:032x}.json", xxh3_128(csv_key.as_bytes()))
}

/// The version of every note, by its key.
pub async fn versions(state: &dyn Store) -> Result<BTreeMap<String, Version>, Error> {
    let notes = state.list(PREFIX).try_filter(|object| std::future::ready(object.key.ends_with(".json")));
    Ok(notes.map_ok(|object| (object.key, object.version)).try_collect().await?)
}

pub async fn read(state: &dyn Store, note_key: &str) -> Result<Option<Note>, Error> {
    Ok(document::read(state, note_key).await?.map(|(_, note)| note))
}

pub async fn write(state: &dyn Store, csv_key: &str, group: &Group, left_out: &[LeftOut]) -> Result<(), Error> {
    let (key, name, table) = (csv_key.to_owned(), group.name.clone(), group.table.name.clone());
    let note = Note { key, name, table, stamp: fastrand::u32(..), left_out: left_out.to_vec() };
    document::write(state, &note_key(csv_key), &note, Condition::Any).await?;
    Ok(())
}

pub async fn remove(state: &dyn Store, csv_key: &str) -> Result<(), Error> {
    Ok(state.delete(&note_key(csv_key), None).await?)
}
