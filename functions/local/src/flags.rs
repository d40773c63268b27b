//! Options that several commands share.

use clap::ValueHint;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use engine::{Audience, Reason};
use pipeline::config::{Config, Overrides};
use pipeline::config_source::ConfigSource;
use pipeline::store::{Location, Stores};

use crate::exit::Failure;

// Where a command finds the files that it works on.
#[derive(Clone, Default, clap::Args)]
pub struct Out {
    /// Work on what `run --out DIR` wrote, instead of the configured storage
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, value_parser = NonEmptyStringValueParser::new())]
    pub out: Option<String>,
}

impl Out {
    pub fn stores(&self, origin: &ConfigSource, config: &Config) -> Result<Stores, Failure> {
        let Some(out) = &self.out else { return Ok(origin.stores(config)?) };
        let base = Location::parse(out)?;
        if matches!(&base, Location::Folder(path) if !path.is_dir()) {
            return Err(format!("there is no folder {out}; --out names one that `silversmith run` wrote").into());
        }
        let [raw, silver, error, csv, state] = Stores::NAMES.map(|name| base.resolve(name));
        let parquet = config.uses_parquet().then(|| origin.platform.open(&base.resolve("parquet")?)).transpose()?;
        Ok(Stores { parquet, ..origin.platform.open_stores([raw?, silver?, error?, csv?, state?])? })
    }
}

// How files are read.
#[derive(clap::Args)]
pub struct ReadingFlags {
    /// The encoding of files without a byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// Where the records are inside each document, such as '$.data[*]'
    #[arg(long, value_name = "PATH")]
    pub records: Option<String>,
}

impl ReadingFlags {
    pub fn overrides(&self) -> Overrides {
        Overrides { encoding: self.encoding.clone(), records: self.records.clone(), ..Overrides::default() }
    }
}

// The settings that can be given without a configuration, and that win over one.
#[derive(clap::Args)]
#[command(next_help_heading = "Instead of a configuration")]
pub struct Settings {
    /// A JSON Schema that every record must satisfy
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    schema: Option<String>,
    #[command(flatten)]
    reading: ReadingFlags,
    /// A column, such as 'sku=$.lines[*].sku'; repeat it for each [default: every field]
    #[arg(long = "column", value_name = "NAME=PATH", value_parser = column)]
    columns: Vec<(String, String)>,
    /// The character between cells, or `tab` [default: ,]
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// Who reads the CSV: for a spreadsheet, text that looks like a formula gets a leading ' [default: spreadsheet]
    #[arg(long = "for", value_name = "READER")]
    #[arg(value_parser = PossibleValuesParser::new(["spreadsheet", "database"]).try_map(|name| name.parse::<Audience>()))]
    audience: Option<Audience>,
}

impl Settings {
    pub fn overrides(&self) -> Result<Overrides, Failure> {
        // A path in a configuration is relative to that file, but one that is typed is relative to the current folder.
        let schema = match &self.schema {
            Some(path) if !path.contains("://") => Some(std::path::absolute(path)?.to_string_lossy().into_owned()),
            other => other.clone(),
        };
        let (columns, delimiter) = (self.columns.clone(), self.delimiter.clone());
        Ok(Overrides { schema, columns, delimiter, audience: self.audience, ..self.reading.overrides() })
    }
}

pub fn reason() -> impl TypedValueParser<Value = Reason> {
    PossibleValuesParser::new(Reason::ALL.map(Reason::as_str)).try_map(|name| name.parse::<Reason>())
}

pub fn column(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, source)) if !name.is_empty() && !source.is_empty() => Ok((name.to_owned(), source.to_owned())),
        _ => Err("write NAME=PATH in single quotes, as in 'city=$.address.city'".to_owned()),
    }
}
