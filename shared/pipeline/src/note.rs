//! Small documents in `state`, each about one key in raw.

use serde::{Deserialize, Serialize};

use crate::document::{self, Document};
use crate::error::Result;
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
