//! A `[tables.NAME]` section becomes a checked [`Table`].

use std::ops::Deref;
use std::sync::Arc;

use engine::{Audience, Column, ColumnSource, Dialect, Files, RECORD_COLUMN, Template};
use indexmap::IndexMap;

use super::file::{self, Text, unplaced};
use super::load::Load;
use super::problems::Problems;
use super::{Dataset, KeyPattern, Overrides, folder_name};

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

pub(super) struct Context<'a> {
    pub dataset: &'a Dataset,
    pub overrides: &'a Overrides,
    pub files: &'a dyn Files,
}

pub(super) fn table(name: &Text, section: &file::Table, context: &Context, problems: &mut Problems) -> Option<Table> {
    let Context { dataset, overrides, .. } = context;
    problems.check(Some(name), folder_name);
    let columns = match &section.columns {
        Some(columns) => Some(self::columns(columns, &dataset.pattern, problems)?),
        None => None,
    };
    let mut table = problems.check(Some(name), |name| {
        if columns.as_ref().is_some_and(|columns| columns.len() > dataset.reading.limits.columns) {
            return Err(format!(
                "the table {name:?} has more than {} columns (limits.columns)",
                dataset.reading.limits.columns
            ));
        }
        engine::Table::new(name, columns).map_err(|cause| format!("in the table {name:?}, {cause}"))
    })?;
    let flag = overrides.delimiter.as_deref().map(unplaced);
    let delimiter = problems.check(flag.as_ref().or(section.delimiter.as_ref()), delimiter).unwrap_or(b',');
    let null = problems.check(section.null.as_ref(), |null| null_text(null, delimiter)).unwrap_or_default();
    table.dialect =
        Dialect { delimiter, crlf: section.crlf, bom: section.bom, header: section.header.unwrap_or(true), null };
    table.drop_empty = section.drop_empty;
    let merge = problems.check(section.merge.as_ref(), |key| merge_key(key, &dataset.pattern));
    table.audience =
        overrides.audience.or(section.audience.as_ref().map(|audience| *audience.get_ref())).unwrap_or_default();
    let load = section.load.as_ref().map(|load| {
        if let Some(audience) = section.audience.as_ref().filter(|audience| *audience.get_ref() != Audience::Database) {
            problems.add(
                audience.span(),
                "a table with load is always for = \"database\": formula marks would change its values",
            );
        }
        table.audience = Audience::Database;
        let mut load = load.clone();
        let unreadable = load.ca.as_ref().and_then(|path| {
            let read = context.files.read(path).map(|pem| load.ca_pem = Some(pem));
            read.err().map(|error| format!("cannot read load.ca, {path}: {error}"))
        });
        for cause in load_problems(&table, &load).into_iter().chain(unreadable) {
            problems.add(name.span(), format!("in the table {:?}, {cause}", table.name));
        }
        table.numbers_records = !load.key.is_empty();
        load
    });
    Some(Table { definition: Arc::new(table), merge, load })
}

fn columns(settings: &IndexMap<String, Text>, pattern: &KeyPattern, problems: &mut Problems) -> Option<Vec<Column>> {
    let column = |(name, source): (&String, &Text)| {
        let source = problems.check(Some(source), |source| column_source(name, source, pattern))?;
        Some(Column { name: name.clone(), source })
    };
    // Collected first, so that one bad column does not hide the next.
    settings.iter().map(column).collect::<Vec<_>>().into_iter().collect()
}

fn column_source(name: &str, source: &str, pattern: &KeyPattern) -> Result<ColumnSource, String> {
    if source.trim_start().starts_with('$') {
        return source.parse().map(ColumnSource::Path).map_err(|error| error.to_string());
    }
    let last_step = source.rsplit('.').next().unwrap_or_default();
    if last_step.eq_ignore_ascii_case(name) || source.starts_with('.') || source.contains("[*]") {
        let path = source.trim_start_matches('.');
        return Err(format!(
            "the column {name:?} would hold the text {source:?} in every row; a path starts with $, as in $.{path}"
        ));
    }
    template(source, pattern).map(ColumnSource::Text)
}

fn template(text: &str, pattern: &KeyPattern) -> Result<Template, String> {
    let template: Template = text.parse()?;
    if let Some(name) = template.capture_names().find(|name| !pattern.capture_names().any(|known| known == *name)) {
        return Err(format!("{{{name}}} is not captured by the dataset's match, \"{pattern}\""));
    }
    Ok(template)
}

fn merge_key(key: &str, pattern: &KeyPattern) -> Result<Template, String> {
    if key.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(format!("merge names a file under csv, as in \"Messages/{{thread}}.csv\", which {key:?} does not"));
    }
    template(key, pattern)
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

fn load_problems(table: &engine::Table, load: &Load) -> Vec<String> {
    let names: Option<Vec<String>> =
        table.columns.as_ref().map(|columns| columns.iter().map(|column| column.name.clone()).collect());
    let mut problems = load.problems(names.as_deref());
    for column in table.columns.iter().flatten() {
        let name = &column.name;
        if column.varies_within_record() && (load.key.contains(name) || load.version.as_ref() == Some(name)) {
            problems.push(format!("{name:?} lies under [*], but load.key and load.version describe a whole record"));
        }
        if name == RECORD_COLUMN && !load.key.is_empty() {
            problems.push(format!("the column name {RECORD_COLUMN} is taken: with load.key, it numbers the records"));
        }
    }
    if table.drop_empty && !load.key.is_empty() {
        problems.push(
            "load.key cannot go with drop_empty: a record that lost all its rows would keep its old ones".to_owned(),
        );
    }
    if table.columns.is_none() && !table.dialect.header {
        problems.push("load needs a header to know automatic columns by".to_owned());
    }
    problems
}
