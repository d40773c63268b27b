//! What the simulated users upload, and how it is configured to be read.
//!
//! Every record carries a number that no other has, written `#17#`, so it can be found wherever it ends up.

use std::sync::Arc;

use bytes::Bytes;
use pipeline::config::Config;

use crate::fixture;

const CONFIG: &str = r#"
[datasets.whole]
match = "whole/**"
schema = "schema.json"

[datasets.lines]
match = "lines/**"
schema = "schema.json"
reject = "record"

[tables.ids]
dataset = "whole"
columns = { id = "$.id" }

# Different uploads give this table equal bytes, and so equal versions.
[tables.sides]
dataset = "whole"
columns = { side = "$.side" }

[tables.all]
dataset = "whole"
merge = "merged/all.csv"
columns = { id = "$.id" }

[tables.line_ids]
dataset = "lines"
columns = { id = "$.id" }
"#;

pub const MERGED: &str = "merged/all.csv";
pub const KEYS: [&str; 5] = ["whole/a", "whole/b", "lines/c", "whole/odd.error.json", "stray"];

/// The per-file tables of a key, each with its one column.
pub fn tables_of(key: &str) -> &'static [(&'static str, &'static str)] {
    if key.starts_with("whole/") { &[("ids", "id"), ("sides", "side")] } else { &[("line_ids", "id")] }
}

/// The settings that change how uploads are moved.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub keep_raw: bool,
    /// `reused_key = "add"`.
    pub adds: bool,
    /// The table `ids` is written as Parquet too.
    pub parquet: bool,
    /// What is uploaded is an archive.
    pub archives: bool,
}

/// A `fixed` schema also accepts the records that are marked `new`.
pub fn config(fixed: bool, settings: Settings) -> Arc<Config> {
    let schema =
        if fixed { r#"{"required": ["id"]}"# } else { r#"{"required": ["id"], "properties": {"new": false}}"# };
    let reused_key = if settings.adds { "reused_key = 'add'\nschema =" } else { "schema =" };
    let text = format!("storage.keep_raw = {}\n{}", settings.keep_raw, CONFIG.replace("schema =", reused_key));
    let formats = if settings.parquet { "format = ['csv', 'parquet']" } else { "" };
    fixture::config_with_schema(&text.replace("[tables.ids]", &format!("[tables.ids]\n{formats}")), schema)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Good,
    /// Never passes.
    Bad,
    /// Passes once the schema is fixed. Until then, `reject = "record"` lets its first record through.
    Fixable,
}

#[derive(Clone, Debug)]
pub struct Sent {
    pub kind: Kind,
    pub bytes: Bytes,
    /// These bytes came again while a replay was under way.
    pub raced_a_replay: bool,
    /// These bytes came again while any function was under way.
    pub raced: bool,
}

pub fn invent(rng: &mut fastrand::Rng, key: &str, number: u32) -> Sent {
    let (first, second, side) = (2 * number, 2 * number + 1, if rng.bool() { "left" } else { "right" });
    let good = format!("{{\"id\":\"id#{first}#\",\"side\":\"{side}\"}}\n");
    let (kind, text) = match rng.u8(..6) {
        0 | 1 => (Kind::Good, good),
        2 => (Kind::Good, good.replace('"', "'")),
        3 => (Kind::Bad, format!("{{\"id\":\"id#{first}#\",")),
        _ => (Kind::Fixable, format!("{good}{{\"id\":\"id#{second}#\",\"side\":\"{side}\",\"new\":1}}\n")),
    };
    Sent {
        kind: if key == "stray" { Kind::Bad } else { kind },
        bytes: text.into(),
        raced_a_replay: false,
        raced: false,
    }
}

/// The numbers of the records in a file, as a set of bits.
pub fn records_in(bytes: &[u8]) -> u64 {
    let numbers = bytes.split(|&byte| byte == b'#').skip(1).step_by(2);
    numbers.fold(0, |set, digits| set | 1 << str::from_utf8(digits).unwrap().parse::<u32>().unwrap())
}
