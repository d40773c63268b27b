//! The commented configuration that `init` writes.

use engine::{Path, Step};

use super::Shape;
use super::columns::{Column, columns};

/// How many columns of an array are spelled out in a suggestion.
const SUGGESTED_COLUMNS: usize = 4;

pub struct Starter<'a> {
    /// Of the dataset and its table: a bare TOML key.
    pub name: &'a str,
    pub schema_file: &'a str,
    pub shape: &'a Shape,
    pub encoding: Option<&'a str>,
    pub records: Option<&'a str>,
    /// Patterns of the files that lie among the samples, and are not data.
    pub ignore: &'a [String],
}

impl Starter<'_> {
    pub fn columns(&self) -> Vec<Column<'_>> {
        columns(self.shape, &[])
    }

    /// Each array that had elements, as the path that makes rows of them.
    pub fn arrays(&self) -> Vec<(Path, &Shape)> {
        let mut arrays = Vec::new();
        find_arrays(self.shape, &[], &mut arrays);
        arrays
    }

    pub fn text(&self) -> String {
        let name = self.name;
        let mut lines =
            vec!["# Paths are relative to this file. `silversmith check` tests it.".to_owned(), String::new()];
        if !self.ignore.is_empty() {
            let patterns: Vec<String> = self.ignore.iter().map(|pattern| string(pattern)).collect();
            lines.push(format!("[storage]\nignore = [{}]\n", patterns.join(", ")));
        }
        lines.push(format!("[datasets.{name}]"));
        lines.push("# Which files belong here; a {capture} can fill a column, or name a merged CSV:".to_owned());
        lines.push("# match = \"{folder}/*.json\"".to_owned());
        lines.push("# The schema accepts every sample, and requires the fields that all of them had.".to_owned());
        lines.push(format!("schema = {}", string(self.schema_file)));
        lines.extend(self.encoding.map(|encoding| format!("encoding = {}", string(encoding))));
        lines.extend(self.records.map(|records| format!("records = {}", string(records))));
        lines.push(format!(
            "
[tables.{name}]
dataset = \"{name}\"
# \"spreadsheet\" puts ' before text that Excel would run as a formula, such as =A1 or @name.
# \"database\" changes nothing: choose it when a program reads the CSV.
for = \"spreadsheet\"
# One CSV for all files, instead of one for each:
# merge = \"{name}.csv\"

# Without this section, the table has every field of every record, new ones too.
[tables.{name}.columns]"
        ));
        lines.extend(self.columns().iter().map(setting));
        let arrays = self.arrays();
        if !arrays.is_empty() {
            lines.push("\n# An array is one cell of JSON. With [*], each element gets a row instead.".to_owned());
            lines.push("# Arrays that do not lie inside one another need a table each.".to_owned());
        }
        for (path, items) in arrays {
            lines.push("#".to_owned());
            let suggested = columns(items, path.steps()).into_iter().take(SUGGESTED_COLUMNS).map(|mut column| {
                // The array's own column already has the plain name.
                if column.path == path {
                    column.name += ".item";
                }
                column
            });
            lines.extend(suggested.map(|column| format!("# {}", setting(&column))));
        }
        lines.join("\n") + "\n"
    }
}

fn find_arrays<'a>(shape: &'a Shape, start: &[Step], arrays: &mut Vec<(Path, &'a Shape)>) {
    for Column { path, shape, .. } in columns(shape, start) {
        if let Some(items) = shape.items() {
            let steps = [path.steps(), &[Step::Each]].concat();
            arrays.push((Path::new(steps.clone()), items));
            find_arrays(items, &steps, arrays);
        }
    }
}

fn setting(Column { name, path, .. }: &Column) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    format!("{} = {}", if is_bare { name.clone() } else { string(name) }, string(&path.to_string()))
}

/// A TOML string on one line, so that it can be a key or lie in a comment. JSON's escapes are all TOML's too.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
