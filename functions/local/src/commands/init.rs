//! `silversmith init`: a starting schema and configuration from sample files.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::ValueHint;
use clap::builder::NonEmptyStringValueParser;
use engine::{Files, Reading, Records, Report};
use futures::TryStreamExt;
use pipeline::Pipeline;
use pipeline::config::{Config, KeyPattern, Overrides};
use pipeline::store::{Input, Location};
use serde::Serialize;

use crate::commands::run::DEFAULT_OUT;
use crate::context::Context;
use crate::diagnostic::one_line;
use crate::exit::{Failure, Status};
use crate::flags::{Out, ReadingFlags};
use crate::infer::{Kinds, Shape, Starter};
use crate::render::{Plain, count, shell_word};
use crate::{hints, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith init samples && silversmith run samples
  silversmith init page-1.json --records '$.data[*]' --name orders
  silversmith init chat-export --ignore users.json --ignore channels.json";

const CONFIG_FILE: &str = "silversmith.toml";
const SHOWN: usize = 10;

/// Write a starting schema and configuration from sample files
#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder or s3://bucket/prefix. All of it is read
    #[arg(value_hint = ValueHint::AnyPath, value_parser = NonEmptyStringValueParser::new())]
    samples: String,
    /// The name of the dataset, its table and its schema
    #[arg(long, default_value = "records", value_parser = bare_name)]
    name: String,
    /// Files that are not data, such as users.json or '**/*.txt'; repeat it for each
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    ignore: Vec<String>,
    #[command(flatten)]
    reading: ReadingFlags,
}

#[derive(Default)]
struct Samples {
    shape: Shape,
    kinds: Kinds,
    files: u64,
    skipped: Vec<Skipped>,
    /// What the first sample suggests.
    warning: Option<String>,
}

#[derive(Serialize)]
struct Skipped {
    key: String,
    #[serde(flatten)]
    report: Report,
}

#[derive(Serialize)]
struct Written<'a> {
    configuration: &'a Path,
    schema: &'a Path,
    files: u64,
    records: u64,
    columns: Vec<String>,
    arrays: Vec<String>,
    skipped: &'a [Skipped],
    warnings: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let config_name = context.config.as_deref().unwrap_or(CONFIG_FILE);
    if config_name.contains("://") {
        return Err("init writes local files; `silversmith publish` uploads them".into());
    }
    let schema_file = format!("{}.schema.json", args.name);
    let paths = [PathBuf::from(config_name), Path::new(config_name).with_file_name(&schema_file)];
    if let Some(taken) = paths.iter().find(|path| fs::symlink_metadata(path).is_ok()) {
        return Err(format!("{} exists already, and init overwrites nothing", taken.display()).into());
    }

    let samples = read_samples(&args, context).await?;
    if samples.shape.seen() == 0 {
        let first = samples.skipped.first().map(|skipped| format!("; {}", skipped.describe())).unwrap_or_default();
        return Err(format!("no record could be read from {}{first}", args.samples).into());
    }
    let own_files = paths.iter().filter_map(|path| pattern_among(&args.samples, path));
    let ignore: Vec<String> = args.ignore.iter().cloned().chain(own_files).collect();
    let ReadingFlags { encoding, records } = &args.reading;
    let starter = Starter {
        name: &args.name,
        schema_file: &schema_file,
        shape: &samples.shape,
        encoding: encoding.as_deref(),
        records: records.as_deref(),
        ignore: &ignore,
    };
    let place = records.as_deref().map(Records::at).transpose()?.unwrap_or_default();
    let schema = format!("{:#}\n", samples.shape.dataset_schema(&place));
    let configuration = starter.text();
    Config::parse(config_name, configuration.as_bytes(), &Overrides::default(), &OneFile(&schema))?;
    let [config_path, schema_path] = &paths;
    create(schema_path, &schema)?;
    create(config_path, &configuration)?;

    let written = Written {
        configuration: config_path,
        schema: schema_path,
        files: samples.files,
        records: samples.shape.seen(),
        columns: starter.columns().into_iter().map(|column| column.name).collect(),
        arrays: starter.arrays().iter().map(|(path, _)| path.to_string()).collect(),
        skipped: &samples.skipped,
        warnings: samples.warnings(records.is_some()),
    };
    let next = context.command_line(&format!("run {}", shell_word(&args.samples)), &Out::default());
    context.print(&written, |out| written.describe(out, &next))?;
    Ok(Status::of(!samples.skipped.is_empty(), false))
}

async fn read_samples(args: &Args, context: &Context) -> Result<Samples, Failure> {
    let config = Arc::new(Config::parse(CONFIG_FILE, b"", &args.reading.overrides(), &OneFile(""))?);
    let reading: Reading = config.datasets[0].reading.clone();
    // The samples are exactly the files that `run` would take.
    let pipeline =
        Pipeline::for_run(config, &args.samples, &Location::parse(DEFAULT_OUT)?, crate::context::platform()).await?;
    let progress = context.progress("Reading samples");
    let mut samples = Samples::default();
    let ignore = args.ignore.iter().map(|pattern| pattern.parse()).collect::<Result<Vec<KeyPattern>, _>>()?;
    let mut objects = pipeline.inputs();
    while let Some(object) = objects.try_next().await? {
        if object.key.ends_with('/') || ignore.iter().any(|pattern| pattern.captures(&object.key).is_some()) {
            continue;
        }
        let input = Input::streamed(&pipeline.stores.raw, object);
        // A file that turns out bad must leave no trace of its first records.
        let mut shape = Shape::default();
        match tokio::task::block_in_place(|| engine::for_each_record(&reading, &input, |record| shape.observe(record)))?
        {
            Ok(stats) => {
                if samples.files == 0 {
                    let peek = || hints::about_lines_of_arrays(&input.object.key, &reading, &input, &stats);
                    samples.warning = tokio::task::block_in_place(peek);
                }
                samples.kinds.add(&input.object.key, &shape);
                samples.shape.absorb(shape);
                samples.files += 1;
            }
            Err(report) => samples.skipped.push(Skipped { key: input.object.key, report }),
        }
        progress.inc(1);
    }
    Ok(samples)
}

impl Samples {
    fn warnings(&self, has_records_path: bool) -> Vec<String> {
        const AGAIN: &str = "delete both files and init again with";
        let mut warnings = Vec::from_iter(self.warning.clone());
        let is_one_record_a_file = !has_records_path && self.shape.seen() == self.files;
        if let Some((steps, _)) = self.shape.enveloped_list().filter(|_| is_one_record_a_file) {
            let path = shell_word(&engine::Path::new(steps).to_string());
            warnings.push(format!("each file is one record; if it is an envelope, {AGAIN} --records {path}"));
        }
        let strays = self.kinds.strays();
        if !strays.is_empty() {
            let flags = strays.iter().take(SHOWN).map(|key| format!(" --ignore {}", shell_word(&literal_pattern(key))));
            let (files, flags) = (count(strays.len() as u64, "file"), flags.collect::<String>());
            warnings.push(format!("the usual fields are absent from {files}; to leave such out, {AGAIN}{flags}"));
        }
        warnings
    }
}

impl Skipped {
    fn describe(&self) -> String {
        format!("{}: {}", self.key, self.report.errors.first().map(one_line).unwrap_or_default())
    }
}

impl Written<'_> {
    fn describe(&self, out: &mut dyn Write, next: &str) -> io::Result<()> {
        summary::line(out, "Read", format!("{} in {}", count(self.records, "record"), count(self.files, "file")))?;
        if !self.skipped.is_empty() {
            summary::line(
                out,
                "Skipped",
                format!("{} that `run` will reject", count(self.skipped.len() as u64, "file")),
            )?;
        }
        for skipped in self.skipped.iter().take(SHOWN) {
            writeln!(out, "  {}", Plain(&skipped.describe()))?;
        }
        let [configuration, schema] = [self.configuration, self.schema].map(Path::to_string_lossy);
        let columns = count(self.columns.len() as u64, "column");
        summary::line(out, "Wrote", Plain(&format!("{schema}, and {configuration} with {columns}")))?;
        if !self.arrays.is_empty() {
            let arrays = self.arrays[..self.arrays.len().min(SHOWN)].join(", ");
            summary::line(
                out,
                "Arrays",
                Plain(&format!("{arrays} could become rows; see the end of {configuration}")),
            )?;
        }
        summary::write_warnings(out, &self.warnings)?;
        summary::line(out, "Next", next)
    }
}

/// The pattern that keeps `run` from taking `file` for data, if it lies in the samples' folder.
fn pattern_among(samples: &str, file: &Path) -> Option<String> {
    let (folder, name) = Location::parse_file(file.to_str()?).ok()?;
    Some(literal_pattern(&(Location::parse(samples).ok()?.prefix_of(&folder)? + &name)))
}

fn literal_pattern(key: &str) -> String {
    key.chars().flat_map(|c| "*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

fn create(path: &Path, text: &str) -> Result<(), String> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        OpenOptions::new().write(true).create_new(true).open(path)?.write_all(text.as_bytes())
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()))
}

fn pattern(text: &str) -> Result<String, String> {
    text.parse::<KeyPattern>().map(|_| text.to_owned())
}

fn bare_name(name: &str) -> Result<String, &'static str> {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    is_bare.then(|| name.to_owned()).ok_or("a name has only ASCII letters, digits, _ and -")
}

/// The schema, before it is on disk.
struct OneFile<'a>(&'a str);

impl Files for OneFile<'_> {
    fn read(&self, _: &str) -> io::Result<Vec<u8>> {
        Ok(self.0.into())
    }
}
