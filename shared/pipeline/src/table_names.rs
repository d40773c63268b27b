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

/// The names that a file's rows can have in a table. They get the first one that can be used.
pub fn possible_names(table: &str, format: Format, key: &str) -> Vec<String> {
    let odd = if format == Format::Parquet { odd_parquet_names(key).to_vec() } else { vec![odd_name(key)] };
    [key].into_iter().chain(odd.iter().map(String::as_str)).map(|name| full_name(table, format, name)).collect()
}

fn full_name(table: &str, format: Format, name: &str) -> String {
    [table, "/", name, format.extension()].concat()
}

/// Stand-ins for `name`: one in its `name=value` folders, since readers of a partitioned table look nowhere else, and
/// one outside them, for when the store refuses those folders.
fn odd_parquet_names(name: &str) -> [String; 2] {
    let folders = name.match_indices('/').map(|(end, _)| &name[..end]);
    let usable = folders.take_while(|folder| is_ordinary(folder) && is_visible(folder));
    let is_partition = |folder: &&str| folder.rsplit('/').next().is_some_and(|last| last.contains('='));
    let partition = usable.filter(is_partition).last().map(|folder| format!("{folder}/")).unwrap_or_default();
    let odd = [VISIBLE_ODD, &hash(name)].concat();
    [format!("{partition}{odd}"), odd]
}

/// Whether readers of a folder of Parquet would find a file under this name, and it is not like an odd one.
fn is_visible(name: &str) -> bool {
    let is_odd = |part: &str| part.strip_prefix(VISIBLE_ODD).is_some_and(|rest| rest.len() >= hash("").len());
    !name.split('/').any(|part| (part.starts_with(['_', '.']) && !part.contains('=')) || is_odd(part))
}

impl Stores {
    /// The key of one file's rows in a table without `merge`.
    pub(crate) fn table_key(&self, table: &str, format: Format, key: &str) -> String {
        let is_accepted = |name: &String| self.holding_table(name).accepts(name);
        let usual = full_name(table, format, key);
        if is_ordinary(key) && (format != Format::Parquet || is_visible(key)) && is_accepted(&usual) {
            return usual;
        }
        let mut names = possible_names(table, format, key);
        let last = names.pop().expect("there is always an odd name");
        names.into_iter().skip(1).find(is_accepted).unwrap_or(last)
    }

    /// The key of a merged table's file, for the `name` that [`Table::merged_name`] gave.
    pub fn merged_key(&self, table: &Table, name: &str) -> String {
        let is_accepted = self.holding_table(name).accepts(name);
        if table.format != Format::Parquet {
            return if is_accepted { name.to_owned() } else { odd_name(name) + table.format.extension() };
        }
        let folder = table.merged_folder();
        let below = name.strip_prefix(&folder).unwrap_or(name);
        if is_accepted && is_visible(below) {
            return name.to_owned();
        }
        let [inside, outside] =
            odd_parquet_names(below).map(|odd| format!("{folder}{odd}{}", table.format.extension()));
        if self.holding_table(&inside).accepts(&inside) { inside } else { outside }
    }
}

impl Table {
    /// The table's format, and the one that its files had if `compress` was set or removed since.
    pub(crate) fn possible_formats(&self) -> impl Iterator<Item = Format> {
        let former = match self.format {
            Format::Csv => Some(Format::CsvGzip),
            Format::CsvGzip => Some(Format::Csv),
            _ => None,
        };
        [self.format].into_iter().chain(former)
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
