//! Small documents in `state`, each about one key in raw.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::document::{self, Document};
use crate::error::Result;
use crate::names::hash;
use crate::store::{Condition, Object, Stores};

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub about: String,
}

impl Document for Note {}

impl Note {
    pub async fn read(stores: &Stores, name: &str) -> Result<Option<(Object, Self)>> {
        document::read(&*stores.state, name).await
    }

    pub async fn write(stores: &Stores, name: &str, key: &str, about: String) -> Result<()> {
        document::write(&*stores.state, name, &Self { key: key.to_owned(), about }, Condition::Any).await.map(drop)
    }
}

/// The first slow attempt on an upload only leaves a note, since the store may have had a bad moment.
pub async fn was_too_slow_before(stores: &Stores, key: &str, version: &str, uploaded: Timestamp) -> Result<bool> {
    let (name, upload) = (format!("slow/{}.json", hash(key)), format!("{version} {uploaded}"));
    if Note::read(stores, &name).await?.is_some_and(|(_, note)| note.about == upload) {
        return Ok(true);
    }
    Note::write(stores, &name, key, upload).await.map(|()| false)
}
