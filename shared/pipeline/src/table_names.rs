//! The keys under which tables are stored, in csv or parquet.

use engine::{Captures, Format};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::config::Table;
use crate::names::{hash, is_ordinary, odd_name};
use crate::store::Stores;

/// Starts an odd name in parquet, where readers would pass over `_odd/`.
const VISIBLE_ODD: &str = "odd-";
/// What Hive, Spark and Athena decode in the value of a `name=value` folder.
const HIVE_ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'=').add(b'#').add(b':').add(b'\\').add(b'?').add(b'*');

/// The usual name of a file's rows in a table, and the name that they get if that cannot be used.
pub fn usual_and_odd(table: &str, format: Format, key: &str) -> [String; 2] {
    let odd = if format == Format::Parquet { [VISIBLE_ODD, &hash(key)].concat() } else { odd_name(key) };
    [key, &odd].map(|key| [table, "/", key, format.extension()].concat())
}

/// Whether readers of a folder of Parquet would find a file under this name, and it is not like an odd one.
fn is_visible(name: &str) -> bool {
    let is_odd = |part: &str| part.strip_prefix(VISIBLE_ODD).is_some_and(|rest| rest.len() >= hash("").len());
    !name.split('/').any(|part| (part.starts_with(['_', '.']) && !part.contains('=')) || is_odd(part))
}

impl Stores {
    /// The key of one file's rows in a table without `merge`.
    pub(crate) fn table_key(&self, table: &str, format: Format, key: &str) -> String {
        let [usual, odd] = usual_and_odd(table, format, key);
        let is_usable = is_ordinary(key) && (format != Format::Parquet || is_visible(key));
        if is_usable && self.holding_table(&usual).accepts(&usual) { usual } else { odd }
    }

    /// The key of a merged table's file, for the `name` that [`Table::merged_name`] gave.
    pub fn merged_key(&self, table: &Table, name: &str) -> String {
        let is_accepted = self.holding_table(name).accepts(name);
        if table.format != Format::Parquet {
            return if is_accepted { name.to_owned() } else { odd_name(name) + table.format.extension() };
        }
        let folder = table.merged_folder();
        if is_accepted && is_visible(name.strip_prefix(&folder).unwrap_or(name)) {
            return name.to_owned();
        }
        [&folder, VISIBLE_ODD, &hash(name), table.format.extension()].concat()
    }
}

impl Table {
    /// The table's format, and the one that its files had if `compress` was set since.
    pub(crate) fn possible_formats(&self) -> impl Iterator<Item = Format> {
        [self.format].into_iter().chain((self.format == Format::CsvGzip).then_some(Format::Csv))
    }

    /// The table's `merge` with the captures filled in.
    pub fn merged_name(&self, captures: &Captures) -> Option<String> {
        let template = self.merge.as_ref()?;
        let written = template.to_string();
        if self.format != Format::Parquet || !written.contains("={") {
            return Some(template.fill(captures));
        }
        let escaped = template.capture_names().map(|name| {
            (name.to_owned(), utf8_percent_encode(captures.get(name).unwrap_or_default(), HIVE_ESCAPED).to_string())
        });
        Some(template.fill(&escaped.collect()))
    }

    /// The folder that all its merged files share, with a final slash. It is empty if there is none.
    pub fn merged_folder(&self) -> String {
        let written = self.merge.as_ref().map(ToString::to_string).unwrap_or_default();
        let literal = written.split('{').next().unwrap_or_default();
        literal[..literal.rfind('/').map_or(0, |slash| slash + 1)].to_owned()
    }
}
