//! The configuration file and the command line's flags become one checked plan, and the rest sees only that.

pub mod api;
mod columns;
mod file;
mod format;
pub mod load;
mod pattern;
mod problems;
mod reading;
mod reused_key;
mod rules;
mod tables;
mod unfinished;

use std::sync::Arc;

use engine::{
    Audience, Captures, DEEPEST_NESTING, FieldRules, Files, Format, Job, LARGEST_RECORD, Limits, Reading, Records,
    Schema, SilverForm,
};
use indexmap::IndexMap;

use api::Api;
use columns::HashKeys;
use file::{Text, unplaced};
pub use pattern::KeyPattern;
use problems::Problems;
pub use problems::{ConfigError, ConfigProblem};
pub use reused_key::{ReusedKey, added_key, added_prefix, uploaded_name};
use rules::{Rules, RulesHasher};
pub use tables::Table;

use crate::store::Location;

/// The name of the dataset, and of the table, when the configuration has none.
pub const DEFAULT_NAME: &str = "records";

/// Flags that apply to every dataset or table. Columns replace all the tables with one.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub schema: Option<String>,
    pub encoding: Option<String>,
    pub records: Option<String>,
    pub columns: Vec<(String, String)>,
    pub delimiter: Option<String>,
    pub audience: Option<Audience>,
    /// The only format of every table.
    pub format: Option<Format>,
}

#[derive(Debug)]
pub struct Config {
    pub storage: Storage,
    pub datasets: Vec<Arc<Dataset>>,
    pub apis: IndexMap<String, Api>,
    /// The key for each secret that a `hash` names. Whoever reads the configuration supplies their secrets.
    pub hash_keys: HashKeys,
    /// Sweeps and events leave uploads in raw, and take each once.
    pub keep_raw: bool,
    rules: Rules,
    ignore: Vec<KeyPattern>,
    /// What its paths are relative to.
    pub folder: Location,
    pub(crate) ignored_keys: Vec<String>,
}

/// Folders or URLs, as they were written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    pub raw: String,
    pub silver: String,
    pub error: String,
    pub csv: String,
    pub parquet: String,
    pub state: String,
}

#[derive(Debug)]
pub struct Dataset {
    pub name: String,
    pub pattern: KeyPattern,
    pub reading: Reading,
    pub silver: SilverForm,
    pub reused_key: ReusedKey,
    /// Whether fields that it has not had before are announced.
    pub watches_fields: bool,
    pub schema: Option<Schema>,
    /// Where a `$ref` finds files by their `$id`, besides the schema's own folder.
    pub schema_folders: Vec<String>,
    pub fields: Arc<FieldRules>,
    /// Child tables follow their parents. A table with two formats is here twice.
    pub tables: Vec<Arc<Table>>,
}

pub enum Route {
    /// The file stays in raw.
    Ignored,
    Unmatched,
    Dataset(Arc<Dataset>, Captures),
}

impl Dataset {
    /// Silver, and every table that has a CSV for each file.
    pub fn job<'a>(&'a self, captures: &'a Captures) -> Job<'a> {
        let tables = |is_merged: bool| {
            let chosen = self.tables.iter().filter(|table| table.merge.is_some() == is_merged);
            chosen.map(|table| &*table.definition).collect()
        };
        Job {
            schema: self.schema.as_ref(),
            silver: Some(self.silver),
            tables: tables(false),
            deferred_tables: tables(true),
            ..Job::new().reading(&self.reading).captures(captures)
        }
    }

    /// The tables that have one output for each file.
    pub fn per_file_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().map(Arc::as_ref).filter(|table| table.merge.is_none())
    }

    /// Where the records are in the silver that this dataset writes.
    pub fn silver_records(&self) -> Records {
        match self.silver {
            SilverForm::Documents => self.reading.records.clone(),
            SilverForm::Lines => Records::Lines,
        }
    }
}

impl Config {
    /// `name` is what messages call the file. An empty `toml` gives the defaults.
    pub fn parse(name: &str, toml: &[u8], overrides: &Overrides, files: &dyn Files) -> Result<Self, ConfigError> {
        let decoded = engine::whole_text(toml);
        let mut problems = Problems { text: decoded.as_deref().unwrap_or_default(), found: Vec::new() };
        match decoded.as_deref().map(toml::from_str) {
            Err(cause) => problems.add(0..0, format!("{name}: {cause}")),
            Ok(Err(error)) => problems.add_toml_error(&error),
            Ok(Ok(file)) => {
                let files = RulesHasher::new(files);
                let config = Self::check(file, overrides, &files, &mut problems);
                if problems.found.is_empty() {
                    return Ok(Self { rules: files.finish(problems.text, overrides), ..config });
                }
            }
        }
        problems.found.sort_by_key(|problem| problem.line);
        Err(ConfigError { name: name.to_owned(), problems: problems.found })
    }

    /// A file belongs to the first dataset that matches it.
    pub fn route(&self, key: &str) -> Route {
        if self.is_ignored(key) {
            return Route::Ignored;
        }
        let matching = |dataset: &Arc<Dataset>| Some(Route::Dataset(dataset.clone(), dataset.pattern.captures(key)?));
        self.datasets.iter().find_map(matching).unwrap_or(Route::Unmatched)
    }

    pub fn is_ignored(&self, key: &str) -> bool {
        self.ignore.iter().any(|pattern| pattern.captures(key).is_some())
            || self.ignored_keys.iter().any(|own| own == key)
    }

    /// Whether the key is hidden or a temporary name, and no dataset's `match` asks for it all the same.
    pub fn is_unfinished(&self, key: &str) -> bool {
        unfinished::is_unfinished(key, self.datasets.iter().map(|dataset| &dataset.pattern))
    }

    /// A hash of all that decides what becomes of a file.
    pub fn rules(&self) -> u64 {
        self.rules.with_tables(self.tables().map(|(_, table)| table.fingerprint()))
    }

    pub fn uses_parquet(&self) -> bool {
        self.tables().any(|(_, table)| table.format == Format::Parquet)
    }

    pub fn per_file_tables(&self) -> impl Iterator<Item = &Table> {
        self.datasets.iter().flat_map(|dataset| dataset.per_file_tables())
    }

    pub fn tables(&self) -> impl Iterator<Item = (&Arc<Dataset>, &Arc<Table>)> {
        self.datasets.iter().flat_map(|dataset| dataset.tables.iter().map(move |table| (dataset, table)))
    }

    fn check(mut file: file::File, overrides: &Overrides, files: &dyn Files, problems: &mut Problems) -> Self {
        let limits = limits(file.limits, problems);
        if file.datasets.is_empty() {
            file.datasets.insert(unplaced(DEFAULT_NAME), file::Dataset::default());
        }
        let (mut hash_keys, mut schemas) = (HashKeys::default(), tables::SchemaFiles::new());
        let checked = |(name, section)| dataset(name, section, limits, overrides, files, &mut hash_keys, problems);
        let mut datasets: Vec<Dataset> = file.datasets.iter().map(checked).collect();

        // Each of the datasets has the default table, but a configured table belongs to one.
        let has_own_tables = !file.tables.is_empty() && overrides.columns.is_empty();
        let default_name = unplaced(DEFAULT_NAME);
        let default_table =
            file::Table { columns: columns::from_flags(&overrides.columns, problems), ..file::Table::default() };
        let sections: Vec<_> = if has_own_tables {
            let owned = |(name, section)| Some((owner(name, section, &datasets, problems)?, name, section));
            file.tables.iter().filter_map(owned).collect()
        } else {
            (0..datasets.len()).map(|owner| (owner, &default_name, &default_table)).collect()
        };
        let mut names: Vec<String> = sections.iter().map(|(_, name, _)| name.get_ref().clone()).collect();
        for (owner, name, section) in sections {
            let (dataset, hash_keys, schemas) = (&datasets[owner], &mut hash_keys, &mut schemas);
            let mut context = tables::Context { dataset, overrides, files, taken_names: &names, hash_keys, schemas };
            let family = tables::tables(name, section, &mut context, problems).unwrap_or_default();
            names.extend(family.iter().skip(1).map(|child| child.name.clone()));
            datasets[owner].tables.extend(family.into_iter().map(Arc::new));
        }

        file.datasets
            .keys()
            .zip(&datasets)
            .for_each(|(name, dataset)| reading::check_surroundings(name, dataset, problems));

        for name in file.apis.keys() {
            problems.check(Some(name), folder_name);
        }
        api::check_all(&file.apis, problems);
        let written = &file.storage;
        let mut location = |name: &str, setting: &Option<Text>| {
            let not_empty = |text: &str| {
                if text.is_empty() { Err(format!("storage.{name} is empty")) } else { Ok(text.to_owned()) }
            };
            problems.check(setting.as_ref(), not_empty).unwrap_or_else(|| format!("data/{name}"))
        };
        Self {
            storage: Storage {
                raw: location("raw", &written.raw),
                silver: location("silver", &written.silver),
                error: location("error", &written.error),
                csv: location("csv", &written.csv),
                parquet: location("parquet", &written.parquet),
                state: location("state", &written.state),
            },
            ignore: written.ignore.iter().filter_map(|pattern| problems.check(Some(pattern), str::parse)).collect(),
            folder: Location::Folder(".".into()),
            ignored_keys: Vec::new(),
            keep_raw: written.keep_raw,
            rules: Rules::default(),
            hash_keys,
            datasets: datasets.into_iter().map(Arc::new).collect(),
            apis: file.apis.into_iter().map(|(name, api)| (name.into_inner(), api)).collect(),
        }
    }
}

/// A table has a folder of its name under `csv`, and an API one under `raw`.
fn folder_name(name: &str) -> Result<(), String> {
    let is_unsafe = name.is_empty() || name.starts_with('.') || name == "_odd" || name.len() > 128;
    if is_unsafe || name.contains(|c: char| c.is_control() || c == '/' || c == '\\') {
        return Err(format!("{name:?} cannot be a name here, since it must be a folder's name too"));
    }
    Ok(())
}

fn limits(section: Option<toml::Spanned<Limits>>, problems: &mut Problems) -> Limits {
    let Some(section) = section else { return Limits::default() };
    let limits = *section.get_ref();
    let ranges = [
        ("depth", limits.depth, DEEPEST_NESTING),
        ("record_bytes", limits.record_bytes, LARGEST_RECORD),
        ("columns", limits.columns, 1_000_000),
        ("sparsity", limits.sparsity as usize, 1_000_000),
        ("rows_per_record", limits.rows_per_record, 1_000_000_000),
        ("gzip_ratio", limits.gzip_ratio as usize, 10_000),
        ("archive_members", limits.archive_members, 10_000_000),
    ];
    for (name, _, most) in ranges.into_iter().filter(|&(_, value, most)| !(1..=most).contains(&value)) {
        problems.add(section.span(), format!("limits.{name} must be from 1 to {most}"));
    }
    limits
}

fn dataset(
    name: &Text,
    section: &file::Dataset,
    limits: Limits,
    overrides: &Overrides,
    files: &dyn Files,
    hash_keys: &mut HashKeys,
    problems: &mut Problems,
) -> Dataset {
    let reading = reading::reading(section, limits, overrides, problems);
    let schema = overrides.schema.as_deref().map(unplaced).or(section.schema.clone());
    let load = |path: &str| Schema::load_with_folders(path, &section.schema_folders, &reading.records, files);
    Dataset {
        name: name.get_ref().clone(),
        pattern: problems.check(section.pattern.as_ref(), str::parse).unwrap_or_default(),
        silver: section.silver,
        watches_fields: section.watch_fields.unwrap_or(true),
        reused_key: section.reused_key,
        schema: problems.check(schema.as_ref(), load),
        schema_folders: section.schema_folders.clone(),
        reading,
        fields: Arc::new(columns::fields(&section.fields, hash_keys, problems)),
        tables: Vec::new(),
    }
}

/// Which of the datasets a table belongs to. With only one, the table need not say.
fn owner(table: &Text, section: &file::Table, datasets: &[Dataset], problems: &mut Problems) -> Option<usize> {
    let known = || datasets.iter().map(|dataset| dataset.name.as_str()).collect::<Vec<_>>().join(", ");
    match &section.dataset {
        None if datasets.len() == 1 => Some(0),
        None => problems
            .check(Some(table), |name| Err(format!("the table {name:?} must name its dataset, one of: {}", known()))),
        named => problems.check(named.as_ref(), |name| {
            let found = datasets.iter().position(|dataset| dataset.name == name);
            found.ok_or_else(|| format!("there is no dataset {name:?}; the datasets are: {}", known()))
        }),
    }
}
