//! `silversmith init`: a starting schema and configuration from sample files.

mod outliers;
mod samples;
mod starter;
mod syntax;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use clap::builder::NonEmptyStringValueParser;
use engine::{Files, Step};
use pipeline::config::{Config, KeyPattern, Overrides};
use pipeline::store::{Location, Readers};
use serde::Serialize;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::{Out, ReadingFlags};
use crate::render::{Plain, count, shell_word};
use crate::summary;
use samples::{Samples, Skipped};
use starter::{Database, Starter};

pub const EXAMPLES: &str = "Examples:
  silversmith init exports --nested --into sqlite:exports.db && silversmith run exports --load
  silversmith init events --nested --split-by '$.type' --into env:DATABASE_URL
  silversmith init page-1.json --records '$.data[*]' --name orders
  silversmith init chat-export --ignore users.json --ignore channels.json";

const CONFIG_FILE: &str = "silversmith.toml";
/// How many entries of a list a person is shown. `--json` has them all.
const SHOWN: usize = 10;

/// Write a starting schema and configuration from sample files
#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder, s3://bucket/prefix or az://container/prefix. All of it is read
    #[arg(value_hint = ValueHint::AnyPath, value_parser = NonEmptyStringValueParser::new())]
    samples: String,
    /// The name of the dataset, its table and its schema
    #[arg(long, default_value = "records", value_parser = bare_name)]
    name: String,
    /// Give each array, and each object that is keyed by id, a child table
    #[arg(long)]
    nested: bool,
    /// Make a table for each value that records have here, such as '$.type'
    #[arg(long, value_name = "PATH", value_parser = single_value_path)]
    split_by: Option<engine::Path>,
    /// The database for `run --load`: sqlite:FILE, or env:NAME for a URL in that variable
    #[arg(long, value_name = "DATABASE")]
    into: Option<String>,
    /// The format of the tables' files
    #[arg(long, value_enum, default_value_t = Format::Csv)]
    format: Format,
    /// Also require the inner fields that every sample had, and allow null only where a sample had it
    #[arg(long)]
    strict: bool,
    /// Files that are not data, such as users.json or '**/*.txt'; repeat it for each
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    ignore: Vec<String>,
    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Csv,
    Parquet,
}

#[derive(Serialize)]
struct Written<'a> {
    configuration: &'a Path,
    schema: &'a Path,
    files: u64,
    records: u64,
    /// The `records` setting, if `init` chose it.
    records_path: Option<&'a str>,
    /// Those of the first table.
    columns: Vec<String>,
    tables: Vec<WrittenTable>,
    /// The arrays that stay cells of JSON.
    arrays: Vec<String>,
    /// The fields around the first sample's records, which no table has.
    envelope: &'a [String],
    skipped: &'a [Skipped],
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct WrittenTable {
    name: String,
    columns: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let config_name = context.config.as_deref().unwrap_or(CONFIG_FILE);
    if config_name.contains("://") {
        return Err("init writes local files; `silversmith publish` uploads them".into());
    }
    let schema_file = format!("{}.schema.json", args.name);
    let paths = [PathBuf::from(config_name), Path::new(config_name).with_file_name(&schema_file)];
    let [config_path, schema_path] = &paths;
    if let Some(taken) = paths.iter().find(|path| fs::symlink_metadata(path).is_ok()) {
        return Err(format!("{} exists already, and init overwrites nothing", taken.display()).into());
    }
    let database = args.into.as_deref().map(Database::parse).transpose()?;

    // What init and load write among the samples is no data. SQLite keeps its journals beside the database.
    let mut ignore = args.ignore.clone();
    ignore.extend(paths.iter().filter_map(|path| pattern_among(&args.samples, path)));
    if let Some(Database::Sqlite(file)) = &database {
        let own = pattern_among(&args.samples, file);
        ignore.extend(own.into_iter().flat_map(|own| ["", "-journal", "-wal", "-shm"].map(|end| own.clone() + end)));
    }

    let samples = Samples::read(&args, &ignore, context).await?;
    let url = database.map(|database| database.setting(config_path)).transpose()?;
    let starter = Starter::new(&args, &samples, &schema_file, &ignore, url)?;
    let (schema, configuration) = (starter.schema(), starter.configuration());
    let config = Config::parse(config_name, configuration.as_bytes(), &Overrides::default(), &OneFile(&schema))?;
    create(schema_path, &schema, samples.readers)?;
    create(config_path, &configuration, samples.readers)?;

    let tables = config.tables().map(|(_, table)| WrittenTable {
        name: table.name.clone(),
        columns: table.columns.iter().flatten().map(|column| column.name.clone()).collect(),
    });
    let mut names = std::collections::HashSet::new();
    // A table with two formats is listed once.
    let tables: Vec<_> = tables.filter(|table| names.insert(table.name.clone())).collect();
    let written = Written {
        configuration: config_path,
        schema: schema_path,
        files: samples.files,
        records: samples.shapes.count(),
        records_path: samples.records.as_deref().filter(|_| args.reading.records.is_none()),
        columns: tables[0].columns.clone(),
        tables,
        arrays: starter.arrays().iter().map(ToString::to_string).collect(),
        envelope: &samples.envelope,
        skipped: &samples.skipped,
        warnings: [samples.warnings(), starter.mixed_object_warnings()].concat(),
    };
    let load = if args.into.is_some() { " --load" } else { "" };
    let next = context.command_line(&format!("run {}{load}", shell_word(&args.samples)), &Out::default());
    context.print(&written, |out| written.describe(out, &next))?;
    Ok(Status::of(!samples.skipped.is_empty(), false))
}

impl Written<'_> {
    fn describe(&self, out: &mut dyn Write, next: &str) -> io::Result<()> {
        summary::line(out, "Read", format!("{} in {}", count(self.records, "record"), count(self.files, "file")))?;
        if let Some(path) = self.records_path {
            summary::line(out, "Records", format!("the files are keyed by id, so each member is a record ({path})"))?;
        }
        if !self.skipped.is_empty() {
            let files = count(self.skipped.len() as u64, "file");
            summary::line(out, "Skipped", format!("{files} that `run` will reject"))?;
            write_list(out, self.skipped.iter().map(Skipped::describe))?;
        }
        let [configuration, schema] = [self.configuration, self.schema].map(Path::to_string_lossy);
        let columns = |table: &WrittenTable| count(table.columns.len() as u64, "column");
        let content =
            if let [only] = &self.tables[..] { columns(only) } else { count(self.tables.len() as u64, "table") };
        summary::line(out, "Wrote", Plain(&format!("{schema}, and {configuration} with {content}")))?;
        if self.tables.len() > 1 {
            write_list(out, self.tables.iter().map(|table| format!("{} ({})", table.name, columns(table))))?;
        }
        if !self.arrays.is_empty() {
            let arrays = abridged(&self.arrays);
            let advice = format!("{arrays} could become rows: use --nested, or see the end of {configuration}");
            summary::line(out, "Arrays", Plain(&advice))?;
        }
        if let Some(first) = self.envelope.first() {
            let (fields, path) = (abridged(self.envelope), syntax::toml_string(first));
            let advice =
                format!("only silver keeps {fields}; for a column, add NAME = {{ envelope = {path} }} to `columns`");
            summary::line(out, "Envelope", Plain(&advice))?;
        }
        summary::write_warnings(out, &self.warnings)?;
        summary::line(out, "Next", next)
    }
}

fn write_list(out: &mut dyn Write, entries: impl ExactSizeIterator<Item = String>) -> io::Result<()> {
    let rest = and_more(entries.len());
    entries.take(SHOWN).try_for_each(|entry| writeln!(out, "  {}", Plain(&entry)))?;
    if rest.is_empty() { Ok(()) } else { writeln!(out, "  ...{rest}") }
}

/// The first entries on one line, and how many more there are.
fn abridged(entries: &[String]) -> String {
    entries[..entries.len().min(SHOWN)].join(", ") + &and_more(entries.len())
}

/// What follows the entries that are shown of a list of this length.
fn and_more(length: usize) -> String {
    if length > SHOWN { format!(" and {} more", length - SHOWN) } else { String::new() }
}

/// The pattern that matches `file` alone, if it lies in the samples' folder.
fn pattern_among(samples: &str, file: &Path) -> Option<String> {
    let (folder, name) = Location::parse_file(file.to_str()?).ok()?;
    Some(syntax::literal_pattern(&(Location::parse(samples).ok()?.prefix_of(&folder)? + &name)))
}

/// Field names can be private too, so the file is no more readable than the samples.
fn create(path: &Path, text: &str, readers: Readers) -> Result<(), String> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        let open = |mode| OpenOptions::new().write(true).create_new(true).mode(mode).open(path);
        readers.create(open, |file| file)?.write_all(text.as_bytes())
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn pattern(text: &str) -> Result<String, String> {
    text.parse::<KeyPattern>().map(|_| text.to_owned())
}

fn bare_name(name: &str) -> Result<String, &'static str> {
    syntax::is_bare_key(name).then(|| name.to_owned()).ok_or("a name has only ASCII letters, digits, _ and -")
}

fn single_value_path(text: &str) -> Result<engine::Path, Failure> {
    let path: engine::Path = text.parse()?;
    let is_single = path.steps().iter().all(|step| matches!(step, Step::Name(_) | Step::Index(_)));
    is_single.then_some(path).ok_or_else(|| "the path must lead to one value of a record, as $.type does".into())
}

/// The schema, before it is on disk.
struct OneFile<'a>(&'a str);

impl Files for OneFile<'_> {
    fn read(&self, _: &str) -> io::Result<Vec<u8>> {
        Ok(self.0.into())
    }
}
