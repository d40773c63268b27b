//! The schema and the commented configuration that `init` writes.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use engine::infer::{SchemaOptions, Shape};
use engine::{EXTRA_COLUMN, KEY_COLUMN, Path, Records, Step, column_names};
use serde_json::{Map, Value, json};

use super::samples::Samples;
use super::syntax::{readable_json, toml_key, toml_string};
use super::{Args, Format, abridged};
use crate::exit::Failure;
use crate::render::shell_word;

/// How many columns of an array are spelled out in a suggestion.
const SUGGESTED_COLUMNS: usize = 4;
/// A field with more values than this is an id and no kind.
const MOST_GROUPS: usize = 500;
/// In bytes. It leaves room for the names of child tables.
const LONGEST_TABLE_NAME: usize = 40;

/// What `--into` names.
pub enum Database {
    Sqlite(PathBuf),
    Variable(String),
}

impl Database {
    /// The error does not quote `text`, which may be a URL with a password.
    pub fn parse(text: &str) -> Result<Self, String> {
        match (pipeline::config::load::sqlite_path(text), text.strip_prefix("env:")) {
            (Some(path), _) => Ok(Self::Sqlite(path.map_err(|why| format!("--into {why}"))?.into())),
            (_, Some(name)) if super::syntax::is_bare_key(name) => Ok(Self::Variable(name.into())),
            _ => Err("--into takes sqlite:FILE, or env:NAME where the variable NAME holds the database's URL".into()),
        }
    }

    /// The value of `load.url` in the file at `configuration`, whose paths are relative to its own folder.
    pub fn setting(self, configuration: &std::path::Path) -> io::Result<String> {
        Ok(match self {
            Self::Variable(name) => format!("{{ env = {} }}", toml_string(&name)),
            Self::Sqlite(file) => {
                let (file, folder) =
                    (std::path::absolute(file)?, std::path::absolute(configuration)?.with_file_name(""));
                toml_string(&format!("sqlite:{}", file.strip_prefix(folder).unwrap_or(&file).display()))
            }
        })
    }
}

pub struct Starter<'a> {
    args: &'a Args,
    samples: &'a Samples,
    records: Records,
    schema_file: &'a str,
    /// Patterns of the files that lie among the samples, and are not data.
    ignore: &'a [String],
    /// The value of `load.url`, as TOML.
    url: Option<String>,
    tables: Vec<Table<'a>>,
}

struct Table<'a> {
    name: String,
    shape: &'a Shape,
    /// Its `where`, if the records are split.
    condition: Option<String>,
}

impl<'a> Starter<'a> {
    pub fn new(
        args: &'a Args,
        samples: &'a Samples,
        schema_file: &'a str,
        ignore: &'a [String],
        url: Option<String>,
    ) -> Result<Self, Failure> {
        let tables = match &args.split_by {
            Some(path) => split(path, &args.name, samples)?,
            None => vec![Table { name: args.name.clone(), shape: &samples.shapes.records, condition: None }],
        };
        let records = samples.records.as_deref().map(Records::at).transpose()?.unwrap_or_default();
        Ok(Self { args, samples, records, schema_file, ignore, url, tables })
    }

    pub fn schema(&self) -> String {
        let exact_numbers = self.args.format == Format::Parquet;
        // SQLite gives `integer` and `number` the same column, so the narrower type would gain nothing.
        let is_for_sqlite = self.args.into.as_deref().and_then(pipeline::config::load::sqlite_path).is_some();
        let allow_fractions = self.keeps_misfits() && is_for_sqlite && !exact_numbers;
        let options = SchemaOptions {
            strict: self.args.strict,
            exact_numbers,
            allow_fractions,
            null_is_text: self.keeps_misfits(),
        };
        let mut root = Map::from_iter([("$schema".into(), json!("https://json-schema.org/draft/2020-12/schema"))]);
        if self.args.split_by.is_some() {
            let mut parts: Vec<_> = self.tables.iter().map(|it| (it.name.clone(), it.shape.schema(options))).collect();
            // The last table also takes kinds that no sample had.
            if let Some((_, other)) = parts.last_mut() {
                other.shift_remove("required");
            }
            if !self.args.strict {
                parts.iter_mut().for_each(|(_, part)| self.require_only_common_fields(part));
            }
            root.insert("$defs".into(), parts.into_iter().collect());
            return readable_json(&root.into(), "") + "\n";
        }
        let record = self.samples.shapes.records.schema(options);
        let may_be_array = record.get("type").is_some_and(|types| types.to_string().contains("array"));
        // Described as a list, records cannot be mistaken for that list (if they are arrays) or for their envelope.
        let describes_list = match &self.records {
            // A table's own schema is always taken for a record's.
            _ if self.keeps_misfits() => false,
            Records::At(path) => path.steps().first().is_some_and(|step| may_be_array || matches!(step, Step::Name(_))),
            _ => may_be_array,
        };
        if describes_list {
            root.extend([("type".into(), json!("array")), ("items".into(), Value::from(record))]);
        } else {
            root.extend(record);
        }
        readable_json(&root.into(), "") + "\n"
    }

    /// Whether later values of other types go into `_extra`. The schema is then the table's, and not the dataset's.
    fn keeps_misfits(&self) -> bool {
        self.args.nested && !self.args.strict
    }

    /// A rare kind of record has few samples, which have optional fields in common by chance. So `part` keeps only
    /// those of its required fields that the records of every kind had.
    fn require_only_common_fields(&self, part: &mut Map<String, Value>) {
        let always_has = |shape: &Shape, name: &str| {
            shape.fields().any(|(own, field)| own == name && field.count() == shape.count())
        };
        if let Some(Value::Array(required)) = part.get_mut("required") {
            let groups = &self.samples.shapes.groups;
            required.retain(|name| groups.values().all(|shape| always_has(shape, name.as_str().unwrap_or_default())));
        }
    }

    /// The arrays that stay cells of JSON, each as the path that would make rows of it.
    pub fn arrays(&self) -> Vec<Path> {
        let flat = self.tables.iter().filter(|_| !self.args.nested);
        let mut seen = HashSet::new();
        let all = flat.flat_map(|table| arrays(table.shape, &[])).map(|(steps, _)| Path::new(steps));
        all.filter(|path| seen.insert(path.to_string())).collect()
    }

    /// Warns of the objects that are one cell of JSON because of values of another kind.
    pub fn mixed_object_warnings(&self) -> Vec<String> {
        let advice = match (self.keeps_misfits(), self.args.nested) {
            (true, _) => {
                "to get a column for each field, make its type \"object\" in the schema: other values then go into _extra"
            }
            (_, true) => "without --strict, the schema can send the other values to _extra",
            _ => "a path into it gives a field a column of its own",
        };
        let paths = self.tables.iter().flat_map(|table| table.shape.mixed_objects(self.args.nested));
        let mut seen = HashSet::new();
        let paths: Vec<_> = paths.map(|path| path.to_string()).filter(|path| seen.insert(path.clone())).collect();
        let warning =
            || format!("one column of JSON holds what is not always an object: {}; {advice}", abridged(&paths));
        Vec::from_iter((!paths.is_empty()).then(warning))
    }

    pub fn configuration(&self) -> String {
        let mut lines = vec!["# Paths are relative to this file. `silversmith check` tests it.\n".to_owned()];
        if !self.ignore.is_empty() {
            let patterns: Vec<String> = self.ignore.iter().map(|pattern| toml_string(pattern)).collect();
            lines.push(format!("[storage]\nignore = [{}]\n", patterns.join(", ")));
        }
        lines.push(format!("[datasets.{}]", self.args.name));
        lines.push("# Which files belong here; a {capture} can fill a column, or name a merged CSV:".to_owned());
        lines.push("# match = \"{folder}/*.json\"".to_owned());
        if self.args.split_by.is_none() && !self.keeps_misfits() {
            lines.push("# The schema accepts every sample, and fields that no sample had.".to_owned());
            lines.push(format!("schema = {}", toml_string(self.schema_file)));
        }
        lines.extend(self.args.reading.encoding.iter().map(|encoding| format!("encoding = {}", toml_string(encoding))));
        lines.extend(self.samples.records.iter().map(|records| format!("records = {}", toml_string(records))));
        for (place, table) in self.tables.iter().enumerate() {
            if self.args.split_by.is_some() && place + 1 == self.tables.len() {
                lines.push("\n# The records that no other table takes, so that none is left out.".to_owned());
            } else {
                lines.push(String::new());
            }
            self.write_table(table, place == 0, &mut lines);
        }
        lines.join("\n") + "\n"
    }

    /// `explains` says whether settings get comments, which only the first table needs.
    fn write_table(&self, table: &Table, explains: bool, lines: &mut Vec<String>) {
        let mut add = |comment: &str, setting: String| {
            lines.extend(comment.lines().filter(|_| explains).map(|line| format!("# {line}")));
            lines.push(setting);
        };
        let key = toml_key(&table.name);
        add("", format!("[tables.{key}]\ndataset = \"{}\"", self.args.name));
        if let Some(condition) = &table.condition {
            add("", format!("where = {}", toml_string(condition)));
            add("", format!("schema = {}", toml_string(&format!("{}#/$defs/{}", self.schema_file, table.name))));
        } else if self.keeps_misfits() {
            add("", format!("schema = {}", toml_string(self.schema_file)));
        }
        if self.args.nested {
            let comment = "A column for each field of the schema, and a child table for each array.\n\
                           A field that the schema does not name goes into the column _extra.";
            add(comment, "nested = true".into());
        }
        if self.keeps_misfits() {
            let comment = "So does a value of another type than the schema's. \"reject\" rejects its file instead.";
            add(comment, "mismatch = \"extra\"".into());
        }
        if self.args.nested && explains && self.samples.records.is_some() && !self.records.is_keyed() {
            let comment = "What lies around the records is kept in silver. To give a part of it a column:";
            add(comment, "# columns = { version = { envelope = \"$.version\" } }".into());
        }
        if self.args.nested && self.args.format == Format::Parquet {
            add("Athena takes no dot in a column's name.", format!("separator = {}", toml_string(self.separator())));
        }
        match (self.args.format, &self.url) {
            (Format::Parquet, None) => add("", "format = \"parquet\"".into()),
            (Format::Parquet, Some(_)) => add("`load` reads the CSV.", "format = [\"csv\", \"parquet\"]".into()),
            (Format::Csv, Some(_)) => {}
            (Format::Csv, None) => {
                let comment = "\"spreadsheet\" puts ' before text that Excel would run as a formula, such as =A1 or @name.\n\
                               \"database\" changes nothing: choose it when a program reads the CSV.";
                add(comment, "for = \"spreadsheet\"".into());
                if explains {
                    let merge = toml_string(&format!("{}.csv", table.name));
                    add("One CSV for all files, instead of one for each:", format!("# merge = {merge}"));
                }
            }
        }
        if let Some(url) = &self.url {
            let comment = "A file replaces the rows that it loaded before. To keep only the newest record of each id,\n\
                           add key = \"id\".";
            let split =
                table.condition.as_ref().map_or("", |_| " The key must also list the column that `where` reads.");
            add(&format!("{comment}{split}"), format!("load = {{ url = {url} }}"));
        }
        if !self.args.nested {
            lines.push(format!("\n[tables.{key}.columns]"));
            self.write_columns(table.shape, lines);
        }
    }

    /// What joins the keys in a column's name. Athena takes no dot there.
    fn separator(&self) -> &'static str {
        if self.args.format == Format::Parquet { "__" } else { "." }
    }

    fn write_columns(&self, shape: &Shape, lines: &mut Vec<String>) {
        let is_keyed = self.records.is_keyed();
        let reserved: Vec<&str> = [EXTRA_COLUMN].into_iter().chain(is_keyed.then_some(KEY_COLUMN)).collect();
        lines.extend(is_keyed.then(|| format!("{KEY_COLUMN} = \"$~\"")));
        lines.extend(columns(shape, &[], &reserved, self.separator()));
        // A column that takes the whole record leaves nothing over.
        if shape.is_spread() {
            lines.push("# All that no other column takes, as a JSON object:".to_owned());
            lines.push(format!("{EXTRA_COLUMN} = {{ meta = \"extra\" }}"));
        }

        let arrays = arrays(shape, &[]);
        if !arrays.is_empty() {
            lines.push("\n# An array is one cell of JSON. With [*], each element gets a row instead.".to_owned());
            lines.push("# Arrays that do not lie inside one another need a table each.".to_owned());
        }
        for (steps, items) in arrays {
            let settings = columns(items, &steps, &reserved, self.separator());
            lines.push("#".to_owned());
            lines.extend(settings.iter().take(SUGGESTED_COLUMNS).map(|setting| format!("# {setting}")));
            if settings.len() > SUGGESTED_COLUMNS {
                lines.push(format!("# ... and {} more", settings.len() - SUGGESTED_COLUMNS));
            }
        }
    }
}

/// A table for each value at `path`, and a last one for all other records.
fn split<'a>(path: &Path, dataset: &str, samples: &'a Samples) -> Result<Vec<Table<'a>>, String> {
    let groups = &samples.shapes.groups;
    if groups.is_empty() {
        let meant = samples.shapes.records.likely_meant(path).map(|meant| format!("; did you mean {meant}?"));
        let inside = samples.shapes.records.enveloped_records().filter(|_| samples.records.is_none());
        let inside = inside.map(|records| format!("; try --records {}", shell_word(&records.to_string())));
        let advice = inside.or(meant).unwrap_or_default();
        return Err(format!("no record has a string, integer or boolean at {path}{advice}"));
    } else if groups.len() > MOST_GROUPS {
        return Err(format!("{path} has more than {MOST_GROUPS} different values, which is too many for a table each"));
    }
    let other = format!("{dataset}_other");
    // Databases and file systems may ignore case.
    let mut taken = HashSet::from([other.to_lowercase()]);
    let mut tables = Vec::new();
    for (value, shape) in groups {
        let base = table_name(path, value);
        let mut candidates = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}_{number}")));
        let name = candidates.find(|name| taken.insert(name.to_lowercase())).expect("there are numbers enough");
        tables.push(Table { name, shape, condition: Some(format!("{path} == {value}")) });
    }
    let neither: Vec<String> = groups.keys().map(|value| format!("{path} != {value}")).collect();
    tables.push(Table { name: other, shape: &samples.shapes.records, condition: Some(neither.join(" && ")) });
    Ok(tables)
}

/// The words of a JSON value, joined by single underscores, since double ones mark child tables. A value that would not
/// make a telling or legal name alone, such as `404`, comes after the name of its field.
fn table_name(path: &Path, value: &str) -> String {
    let text: Option<String> = serde_json::from_str(value).ok();
    let words = |text: &str| -> String {
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        words.join("_")
    };
    let mut name = words(text.as_deref().unwrap_or(value));
    if text.is_none() || !name.starts_with(char::is_alphabetic) || name.to_lowercase().starts_with("sqlite") {
        name = words(&format!(
            "{} {name}",
            Some(words(&path.to_string())).filter(|field| !field.is_empty()).unwrap_or("value".into())
        ));
    }
    name[..name.floor_char_boundary(LONGEST_TABLE_NAME)].trim_end_matches('_').to_owned()
}

/// The setting of a column for each value below `start` that is not taken apart further.
fn columns(shape: &Shape, start: &[Step], reserved: &[&str], separator: &str) -> Vec<String> {
    let leaves: Vec<Vec<String>> = shape.leaves().into_iter().map(|(keys, _)| keys).collect();
    let outer = start.iter().filter_map(|step| if let Step::Name(name) = step { Some(name.clone()) } else { None });
    // The array's own column has the plain name already.
    let item = (!start.is_empty() && !shape.is_spread()).then(|| "item".to_owned());
    let named = |keys: &Vec<String>| outer.clone().chain(keys.iter().cloned()).chain(item.clone()).collect();
    let names = column_names(&leaves.iter().map(named).collect::<Vec<_>>(), reserved, separator);
    let setting = |(name, keys): (&String, &Vec<String>)| {
        format!("{} = {}", toml_key(name), toml_string(&Path::new(below(start, keys)).to_string()))
    };
    names.iter().zip(&leaves).map(setting).collect()
}

/// The steps to the elements of each array below `start` that had any, with their shape.
fn arrays<'a>(shape: &'a Shape, start: &[Step]) -> Vec<(Vec<Step>, &'a Shape)> {
    let mut found = Vec::new();
    for (keys, leaf) in shape.leaves() {
        if let Some(items) = leaf.items() {
            let steps = [below(start, &keys), vec![Step::Each]].concat();
            found.push((steps.clone(), items));
            found.extend(arrays(items, &steps));
        }
    }
    found
}

fn below(start: &[Step], keys: &[String]) -> Vec<Step> {
    start.iter().cloned().chain(keys.iter().cloned().map(Step::Name)).collect()
}
