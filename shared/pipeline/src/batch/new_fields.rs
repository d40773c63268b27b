//! Announces, once, each field that a dataset has not had before.
//!
//! The engine notes each file's fields while it reads the records. A batch adds them up, and at its end compares them
//! with one note in `state` for each dataset. A process keeps that note in memory, so a batch that brings nothing new
//! makes no request.

use engine::infer::{NewField, Shape};
use engine::lock;
use serde::{Deserialize, Serialize};

use crate::context::Pipeline;
use crate::document::{self, Document};
use crate::drift::{DatasetNews, NewFields, SeenByDataset, SeenFields};
use crate::error::{Error, Result};
use crate::store::{Condition, Location, Readers, Restriction};

/// How many of a dataset's new fields a summary and the log name. All are counted.
const NAMED: usize = 100;
/// How often the note is read again when another process writes it at the same time.
const TRIES: u32 = 5;

/// `state/fields/DATASET.json`: the names and kinds of a dataset's fields, and no value.
#[derive(Serialize, Deserialize)]
struct FieldsNote {
    records: Shape,
}

impl Document for FieldsNote {}

impl Pipeline {
    /// Logs and returns the fields that are new, and remembers them unless this is a `dry_run`. The files are stored by
    /// now, so a note that cannot be read or written is only warned of.
    pub async fn announce_new_fields(&self, seen: SeenByDataset, dry_run: bool) -> NewFields {
        let mut all = NewFields::default();
        for (dataset, seen) in seen.0 {
            let mut fields = self.new_fields(&dataset, &seen, dry_run).await.unwrap_or_else(|error| {
                tracing::warn!(dataset, %error, "could not watch for new fields");
                all.errors.push(crate::error_text::describe(&error));
                Vec::new()
            });
            let count = fields.len() as u64;
            if fields.len() > NAMED {
                tracing::warn!(dataset, count, "more new fields than are named");
                fields.truncate(NAMED);
            }
            for NewField { path, count, first_file } in &fields {
                tracing::warn!(dataset, field = path, count, first_file, "new field");
            }
            all.datasets.extend((count > 0).then_some((dataset, DatasetNews { count, fields })));
        }
        all
    }

    async fn new_fields(&self, dataset: &str, seen: &SeenFields, dry_run: bool) -> Result<Vec<NewField>> {
        let remembered = lock(&self.known_fields.0).get(dataset).cloned();
        if remembered.is_some_and(|mut known| learn(&mut known, seen).is_none()) {
            return Ok(Vec::new());
        }
        let (state, key) = (&self.stores.state, note_key(dataset));
        let mut tries = 1;
        loop {
            let (note, stored) = document::read::<FieldsNote>(&**state, &key).await?.unzip();
            let mut records = stored.map(|stored| stored.records).unwrap_or_default();
            let found = learn(&mut records, seen);
            let updated = FieldsNote { records };
            if let Some(found) = found.as_ref().filter(|_| !dry_run) {
                let readers = note.iter().map(|note| note.readers).fold(self.readers_of(seen, found), Readers::and);
                let restricted = state.restricted(Restriction::To(readers));
                let store = restricted.as_ref().unwrap_or(state);
                match document::write(&**store, &key, &updated, Condition::unchanged(note.as_ref())).await {
                    Err(Error::Store(error)) if error.is_conflict() && tries < TRIES => {
                        tries += 1;
                        continue;
                    }
                    written => drop(written?),
                }
            }
            if !dry_run {
                lock(&self.known_fields.0).insert(dataset.to_owned(), updated.records);
            }
            // A dataset's first files only show what is usual.
            return Ok(found.filter(|_| note.is_some()).unwrap_or_default());
        }
    }

    /// Field names can be private, so the note is no more readable than the files that they came from.
    fn readers_of(&self, seen: &SeenFields, found: &[NewField]) -> Readers {
        let (Location::Folder(raw), Location::Folder(state)) =
            (self.stores.raw.location(), self.stores.state.location())
        else {
            return seen.readers;
        };
        // The file may have left raw, or lie in an archive. Its own readers are in `seen` already.
        let through_folders = |field: &NewField| {
            let file = raw.join(&field.first_file);
            Readers::through_folders(file.ancestors().find(|path| path.exists()).unwrap_or(raw), state)
        };
        found.iter().map(through_folders).fold(seen.readers, Readers::and)
    }
}

/// Adds what was seen to `known`, and returns the new fields. `None` if there is nothing to remember.
fn learn(known: &mut Shape, seen: &SeenFields) -> Option<Vec<NewField>> {
    let places = known.places();
    let found = known.learn(seen.shapes.clone());
    // An object that turns out to be keyed by id brings no field, and yet changes the note.
    (!found.is_empty() || known.places() != places).then_some(found)
}

/// A dataset's name may be any text, so all but its plain characters are escaped.
fn note_key(dataset: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    let escape = |byte: u8| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") };
    format!("fields/{}.json", dataset.bytes().map(escape).collect::<String>())
}
