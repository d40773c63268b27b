//! The configuration as it is written. Spans let each problem point at its line.

use engine::{Audience, Limits, Reject, SilverForm};
use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use super::api::Api;
use super::columns::{ColumnsSetting, Settings};
use super::format::{Compress, FormatSetting};
use super::load::Load;
use super::reading::{EncodingSetting, RepairsSetting};
use super::reused_key::ReusedKey;
use super::tables::{Nested, TableMismatch};

pub type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub storage: Storage,
    pub limits: Option<Spanned<Limits>>,
    pub datasets: IndexMap<Text, Dataset>,
    pub tables: IndexMap<Text, Table>,
    pub apis: IndexMap<Text, Api>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Storage {
    pub raw: Option<Text>,
    pub silver: Option<Text>,
    pub error: Option<Text>,
    pub csv: Option<Text>,
    pub parquet: Option<Text>,
    pub state: Option<Text>,
    pub ignore: Vec<Text>,
    pub keep_raw: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dataset {
    #[serde(rename = "match")]
    pub pattern: Option<Text>,
    pub schema: Option<Text>,
    pub schema_folders: Vec<String>,
    pub records: Option<Text>,
    pub names: Option<Text>,
    pub encoding: Option<Spanned<EncodingSetting>>,
    pub repairs: RepairsSetting,
    pub reject: Reject,
    pub silver: SilverForm,
    pub reused_key: ReusedKey,
    pub watch_fields: Option<bool>,
    pub fields: IndexMap<Text, Settings>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    pub dataset: Option<Text>,
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    pub schema: Option<Text>,
    pub columns: Option<ColumnsSetting>,
    pub nested: Option<Nested>,
    pub mismatch: TableMismatch,
    pub separator: Option<Text>,
    pub zip: bool,
    pub drop_empty: bool,
    pub format: Option<FormatSetting>,
    pub compress: Option<Compress>,
    pub merge: Option<Text>,
    #[serde(rename = "for")]
    pub audience: Option<Spanned<Audience>>,
    pub delimiter: Option<Text>,
    pub crlf: bool,
    pub bom: bool,
    pub header: Option<bool>,
    pub null: Option<Text>,
    pub load: Option<Load>,
}

/// A setting from the command line, which has no place in the file.
pub fn unplaced(text: &str) -> Text {
    Spanned::new(0..0, text.to_owned())
}
