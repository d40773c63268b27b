//! A `[tables.NAME]` section becomes a checked [`Table`], and with `nested` its child tables too.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use engine::{
    Audience, Columns, Dialect, Files, Format, ID_COLUMN, Layout, Path, RECORD_COLUMN, Records, Schema, SetupError,
    Template,
};
use serde::Deserialize;

use super::columns::{self, HashKeys};
use super::file::{self, Text, unplaced};
use super::format::{formats, merge_key_in};
use super::load::{Load, Mode};
use super::problems::Problems;
use super::{Dataset, KeyPattern, Overrides, ReusedKey, folder_name};

/// A table as the engine writes it, and where its rows go from there.
#[derive(Debug)]
pub struct Table {
    pub definition: Arc<engine::Table>,
    /// The key of the one CSV that a file's rows go into, instead of a CSV of its own.
    pub merge: Option<Template>,
    pub load: Option<Load>,
}

impl Deref for Table {
    type Target = engine::Table;

    fn deref(&self) -> &engine::Table {
        &self.definition
    }
}

/// `nested = true`, or how many levels of child tables there may be.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a depth")]
pub enum Nested {
    Flag(bool),
    Depth(usize),
}

/// What becomes of a value that has another type or format than the table's schema says.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TableMismatch {
    #[default]
    Reject,
    Extra,
}

pub(super) struct Context<'a> {
    pub dataset: &'a Dataset,
    pub overrides: &'a Overrides,
    pub files: &'a dyn Files,
    /// Of all configured tables, and of the child tables so far.
    pub taken_names: &'a [String],
    pub hash_keys: &'a mut HashKeys,
    pub schemas: &'a mut SchemaFiles,
}

/// A schema from each file that tables have named so far, by its dataset and the file's path.
pub(super) type SchemaFiles = HashMap<(String, String), Arc<Schema>>;

impl Context<'_> {
    /// Tables that are split by a field all point into one file, which is read and held once.
    fn own_schema(&mut self, path: &str) -> Result<Arc<Schema>, SetupError> {
        let records = Records::At(Path::new(Vec::new()));
        let file = (self.dataset.name.clone(), Schema::file_of(path).to_owned());
        let schema = Arc::new(match self.schemas.get(&file) {
            Some(earlier) => earlier.load_other_part(path, &records, self.files),
            None => Schema::load_with_folders(path, &self.dataset.schema_folders, &records, self.files),
        }?);
        self.schemas.insert(file, Arc::clone(&schema));
        Ok(schema)
    }
}

/// The section's table, and then its child tables.
pub(super) fn tables(
    name: &Text,
    section: &file::Table,
    context: &mut Context,
    problems: &mut Problems,
) -> Option<Vec<Table>> {
    problems.check(Some(name), folder_name);
    let in_table = |cause: String| format!("in the table {:?}, {cause}", name.get_ref());
    let formats = problems.check(Some(name), |_| formats(section).map_err(|cause| in_table(cause.to_owned())))?;
    let formats = context.overrides.format.map_or(formats, |format| vec![format]);
    let mut layout = layout(name, section, context, problems)?;
    // Readers of Parquet take all of a table's files to have the columns of the first.
    let has_schema = layout.schema.is_some() || layout.own_schema.is_some();
    if formats.contains(&Format::Parquet) && has_schema && matches!(layout.columns, Columns::Automatic) {
        layout.columns = Columns::Schema;
    }
    let filter = layout.filter.clone();
    let definitions = problems.check(Some(name), |name| layout.tables(name).map_err(|error| in_table(error.into())))?;

    let Context { dataset, overrides, files, .. } = context;
    let flag = overrides.delimiter.as_deref().map(unplaced);
    let delimiter = problems.check(flag.as_ref().or(section.delimiter.as_ref()), delimiter).unwrap_or(b',');
    let null = problems.check(section.null.as_ref(), |null| null_text(null, delimiter)).unwrap_or_default();
    let dialect =
        Dialect { delimiter, crlf: section.crlf, bom: section.bom, header: section.header.unwrap_or(true), null };
    let merge = problems.check(section.merge.as_ref(), |key| merge_key(key, &dataset.pattern));
    let mut audience =
        overrides.audience.or(section.audience.as_ref().map(|audience| *audience.get_ref())).unwrap_or_default();
    let load = section.load.clone().map(|mut load| {
        if let Some(audience) = section.audience.as_ref().filter(|audience| *audience.get_ref() != Audience::Database) {
            problems.add(
                audience.span(),
                "a table with load is always for = \"database\": formula marks would change its values",
            );
        }
        audience = Audience::Database;
        let unreadable = load.ca.as_ref().and_then(|path| {
            let read = files.read(path).map(|pem| load.ca_pem = Some(pem));
            read.err().map(|error| format!("cannot read load.ca, {path}: {error}"))
        });
        let of_filter = filter.and_then(|filter| load.filter_problem(&definitions[0], &filter));
        for cause in
            load_problems(&definitions[0], section, dataset, &load).into_iter().chain(of_filter).chain(unreadable)
        {
            problems.add(name.span(), in_table(cause));
        }
        load
    });
    let in_each_format =
        formats.iter().flat_map(|&format| definitions.iter().map(move |table| (format, table.clone())));
    let tables = in_each_format.map(|(format, mut table)| {
        (table.format, table.dialect, table.audience) = (format, dialect.clone(), audience);
        let merge = merge.as_ref().map(|key| merge_key_in(format, key));
        let load = load.as_ref().filter(|_| format == Format::Csv);
        let (merge, load) = match &table.name[name.get_ref().len()..] {
            "" => (merge, load.cloned()),
            suffix => {
                (merge.map(|key| child_merge_key(&key, &table, suffix)), load.map(|load| child_load(load, suffix)))
            }
        };
        Table { definition: Arc::new(table), merge, load }
    });
    Some(tables.collect())
}

/// `None` if a setting is wrong.
fn layout<'a>(
    name: &Text,
    section: &file::Table,
    context: &mut Context<'a>,
    problems: &mut Problems,
) -> Option<Layout<'a>> {
    let (dataset, problems_before) = (context.dataset, problems.found.len());
    let columns = match &section.columns {
        Some(setting) => columns::columns(setting, &dataset.pattern, context.hash_keys, problems),
        None => Some(Columns::Automatic),
    };
    let filter = problems.check(section.filter.as_ref(), str::parse);
    let own_schema = problems.check(section.schema.as_ref(), |path| context.own_schema(path));
    let separator = problems.check(section.separator.as_ref(), |separator| match separator {
        "" => Err("separator is empty".to_owned()),
        _ => Ok(separator.to_owned()),
    });
    let depth = match section.nested {
        None | Some(Nested::Flag(false)) => None,
        Some(Nested::Flag(true)) => Some(usize::MAX),
        Some(Nested::Depth(depth)) => Some(depth),
    };
    let (columns, outer_columns) = match (columns?, depth) {
        (columns, None) => (columns, Vec::new()),
        (Columns::Named(outer), Some(depth)) => (Columns::Nested(depth), outer),
        (_, Some(depth)) => (Columns::Nested(depth), Vec::new()),
    };
    let is_named = matches!(columns, Columns::Named(_));
    if section.zip && !is_named {
        problems.add(name.span(), "zip pairs the arrays of named columns, and this table names none");
    }
    if let Some(separator) = section.separator.as_ref().filter(|_| is_named) {
        problems.add(separator.span(), "separator does nothing where the columns are named");
    }
    (problems.found.len() == problems_before).then(|| Layout {
        columns,
        filter,
        fields: dataset.fields.clone(),
        schema: dataset.schema.as_ref(),
        own_schema,
        keeps_misfits: section.mismatch == TableMismatch::Extra,
        strict_columns: section.load.iter().flat_map(|load| load.key.iter().chain(&load.version)).cloned().collect(),
        outer_columns,
        separator,
        zip: section.zip,
        drop_empty: section.drop_empty,
        numbers_records: section.load.as_ref().is_some_and(|load| !load.key.is_empty()),
        records: dataset.reading.records.clone(),
        taken_names: context.taken_names,
        limits: dataset.reading.limits,
    })
}

/// The suffix goes where no capture can give the same key: `all__lines.csv`, or `Days__lines/{day}.csv`.
fn child_merge_key(parent: &Template, child: &engine::Table, suffix: &str) -> Template {
    let key = parent.to_string();
    let (first, _) = key.split_once('/').unwrap_or((&key, ""));
    // Readers of Parquet take a whole folder for one table.
    let needs_own_folder = child.format == Format::Parquet && key.contains('/');
    let key = if parent.capture_names().next().is_none() && !needs_own_folder {
        let name = key.rfind('/').map_or(0, |slash| slash + 1);
        let (stem, extension) = key.split_at(key[name..].find('.').map_or(key.len(), |dot| name + dot));
        [stem, suffix, extension].concat()
    } else if first.contains(['{', '=']) {
        format!("{}/{key}", child.name.replace('{', "{{").replace('}', "}}"))
    } else {
        [first, suffix, &key[first.len()..]].concat()
    };
    key.parse().expect("a suffix has no braces")
}

/// A child goes into its root's database. What identifies a record, and the types, name the root's columns.
fn child_load(root: &Load, suffix: &str) -> Load {
    let mut load = root.clone();
    (load.key, load.version, load.types) = Default::default();
    load.table = load.table.map(|table| table + suffix);
    load
}

fn merge_key(key: &str, pattern: &KeyPattern) -> Result<Template, String> {
    if key.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(format!("merge names a file under csv, as in \"Messages/{{thread}}.csv\", which {key:?} does not"));
    }
    columns::template(key, pattern)
}

fn delimiter(text: &str) -> Result<u8, String> {
    match *text.as_bytes() {
        [b'\t'] | [b'\\', b't'] | [b't', b'a', b'b'] => Ok(b'\t'),
        // Numbers are written unquoted, so nothing that they contain can delimit them.
        [byte] if !byte.is_ascii_alphanumeric() && !b"\"\\.+-\r\n\0".contains(&byte) => Ok(byte),
        _ => Err(format!(
            "{text:?} cannot be a delimiter: use a tab or one ASCII sign that no number holds, such as , ; or |"
        )),
    }
}

fn null_text(text: &str, delimiter: u8) -> Result<String, String> {
    if text == "\\." || text.len() > 64 || text.contains([delimiter as char, '"', '\r', '\n']) {
        return Err(format!(
            "{text:?} cannot stand for null: it must be short, and hold no delimiter, quote or line break"
        ));
    }
    Ok(text.to_owned())
}

fn load_problems(table: &engine::Table, section: &file::Table, dataset: &Dataset, load: &Load) -> Vec<String> {
    let names: Option<Vec<String>> =
        table.columns.as_ref().map(|columns| columns.iter().map(|column| column.name.clone()).collect());
    let mut problems = load.problems(names.as_deref());
    for column in table.columns.iter().flatten() {
        let name = &column.name;
        if column.varies_within_record() && (load.key.contains(name) || load.version.as_ref() == Some(name)) {
            problems.push(format!("{name:?} lies under [*], but load.key and load.version describe a whole record"));
        }
        if load.key.contains(name) && table.family.is_some() && name == ID_COLUMN {
            problems
                .push(format!("load.key names {ID_COLUMN}, which changes with the record; name a field of its own"));
        }
        if name == RECORD_COLUMN && !load.key.is_empty() {
            problems.push(format!("the column name {RECORD_COLUMN} is taken: with load.key, it numbers the records"));
        }
    }
    if load.mode == Mode::Snapshot && section.merge.is_some() {
        problems.push("load.mode = \"snapshot\" takes the newest file, so it cannot go with merge".to_owned());
    }
    if load.mode == Mode::Snapshot && dataset.reused_key == ReusedKey::Add {
        problems.push(
            "load.mode = \"snapshot\" cannot go with reused_key = \"add\", which passes over bytes that it has had \
             before: a feed that returned to an earlier state would leave the table out of date"
                .to_owned(),
        );
    }
    if section.drop_empty && !load.key.is_empty() {
        problems.push(
            "load.key cannot go with drop_empty: a record that lost all its rows would keep its old ones".to_owned(),
        );
    }
    if table.columns.is_none() && section.header == Some(false) {
        problems.push("load needs a header to know automatic columns by".to_owned());
    }
    problems
}
