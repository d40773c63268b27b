//! `silversmith convert`: one file to one table, with no storage in between.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use engine::{Captures, Column, ColumnSource, Format, Job, Outcome, Report, Source, Stats, Unfilled};
use pipeline::config::{Config, Dataset, Overrides, Route, Table};
use pipeline::store::{Input, Location};
use serde::Serialize;

use crate::context::{Context, block_on, to_standard_error, to_standard_output, write_json};
use crate::exit::{Failure, Status};
use crate::flags::Settings;
use crate::progress::Watched;
use crate::render::Plain;
use crate::spool::{Destination, Rewindable};
use crate::{diagnostic, hints, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith convert orders.json > orders.csv
  silversmith convert page.json --records '$.data[*]' --column 'id=$.id' -o ids.csv
  silversmith convert orders.json -o orders.parquet
  cat events.jsonl.gz | silversmith convert - --for database --delimiter tab";

/// Extensions that promise a format which `convert` does not write. Others, such as `.txt` or `.tmp`, promise none.
const OTHER_FORMATS: &str = "xlsx xlsm xlsb xls xltx ods fods numbers json jsonl ndjson geojson json5 bson xml yaml yml \
    toml html htm md pdf doc docx odt rtf tex sql db db3 sqlite sqlite3 duckdb mdb accdb dbf parquet parq pq avro orc \
    arrow arrows feather ipc h5 hdf hdf5 nc npy npz pkl pickle rds rdata sav dta sas7bdat mat msgpack cbor pb hyper shp \
    gpkg kml zip 7z rar tar tgz gz gzip bz2 xz lzma zst zstd lz4 br snappy sz z";

/// Turn one file into one CSV or Parquet file
#[derive(clap::Args)]
pub struct Args {
    /// A file, s3://bucket/key or az://container/key; - reads standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Where the table goes: .csv, .tsv, .csv.gz or .parquet. A rejected file writes nothing [default: standard output]
    #[arg(long, short, alias = "out", value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Which of the configuration's tables to write
    #[arg(long, value_name = "NAME", conflicts_with = "columns")]
    table: Option<String>,
    /// The key to match against the datasets, for {captures} [default: the end of FILE that matches]
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

struct Target<'a> {
    dataset: &'a Dataset,
    table: &'a Table,
    captures: Captures,
}

#[derive(Default, Serialize)]
struct Converted {
    accepted: bool,
    stats: Stats,
    unfilled: Unfilled,
    report: Option<Report>,
    warnings: Vec<String>,
    configuration: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let mut overrides = Overrides { format: Some(Format::Csv), ..args.settings.overrides()? };
    let format = args.output.as_ref().map_or(Ok(()), |output| follow_extension(output, &mut overrides));
    let origin = context.origin()?;
    if origin.file.is_some() && context.config.is_none() && !context.json {
        let notice = format!("{origin} (--config /dev/null ignores it)");
        to_standard_error(|out| summary::line(out, "Config", Plain(&notice)))?;
    }
    let config = origin.config(&overrides)?;
    let configuration = origin.file.is_some().then(|| origin.to_string());
    let name = args.file.to_string_lossy();
    let keys: Vec<&str> = match &args.key {
        Some(key) => vec![key],
        None if name == "-" => Vec::new(),
        None => endings(&name),
    };
    let mut target = choose(&config, args.table.as_deref(), &keys)?;
    if args.output.as_ref().is_some_and(|path| path.to_string_lossy().contains("://")) {
        return Err("--output is a local file; `silversmith run --out` writes to S3 and Azure".into());
    }
    let destination = Destination::of(args.output.as_deref());

    if name.contains("://") {
        format?;
        return block_on(async {
            let (location, key) = Location::parse_file(&name)?;
            let store = crate::context::platform().open(&location)?;
            let object = store.head(&key).await?.ok_or_else(|| format!("there is no object {name}"))?;
            target.captures = target.captures.with_uploaded(object.modified);
            let (size, input) = (object.size, Input::streamed(&store, object));
            tokio::task::block_in_place(|| convert(&name, &input, size, &target, &destination, configuration, context))
        });
    }
    let input = Rewindable::open(&args.file).map_err(|error| format!("cannot read {name}: {error}"))?;
    if args.output.as_deref().is_some_and(|output| input.is_at(output)) {
        return Err(format!("the CSV would replace {name}, which it is made from").into());
    }
    format?;
    let name = if args.file == Path::new("-") { "standard input" } else { &name };
    if let Some(modified) = args.file.metadata().ok().and_then(|file| file.modified().ok()?.try_into().ok()) {
        target.captures = target.captures.with_uploaded(modified);
    }
    convert(name, &input, input.size()?, &target, &destination, configuration, context)
}

fn convert(
    name: &str,
    source: &dyn Source,
    size: u64,
    Target { dataset, table, captures }: &Target,
    destination: &Destination,
    configuration: Option<String>,
    context: &Context,
) -> Result<Status, Failure> {
    let job = Job { schema: dataset.schema.as_ref(), ..Job::new().reading(&dataset.reading).captures(captures) };
    // One file has no others to agree with, so its own values can choose the types that nothing else gives.
    let is_untyped = |column: &Column| matches!(column.source, ColumnSource::Path(_)) && column.column_type.is_none();
    let lacks_types =
        dataset.schema.is_none() && table.columns.as_ref().is_none_or(|columns| columns.iter().any(is_untyped));
    let fitted = (table.format == Format::Parquet && lacks_types).then(|| job.fit_types(table, source)).transpose()?;
    let job = job.table(fitted.as_ref().unwrap_or(table));
    let watched = Watched { source, bar: context.byte_progress("Converting") };
    watched.bar.set_length(size);
    let outcome = job.run(&watched, destination)?;
    drop(watched);

    let mut converted = match outcome {
        Outcome::Rejected(report) => Converted { report: Some(report), ..Converted::default() },
        Outcome::Accepted(accepted) => {
            let local_source = Some(Path::new(name)).filter(|path| path.is_file());
            accepted.tables.into_iter().try_for_each(|draft| destination.publish(draft, local_source))?;
            let mut unfilled = Unfilled::default();
            if accepted.stats.records > 0 {
                unfilled.add(&table.name, &accepted.unfilled[0]);
            }
            Converted {
                accepted: true,
                stats: accepted.stats,
                unfilled,
                report: accepted.set_aside,
                ..Converted::default()
            }
        }
    };
    converted.configuration = configuration;
    converted.warnings = hints::about_schemas([*dataset]);
    converted.warnings.extend(hints::about_lines_of_arrays(name, &dataset.reading, source, &converted.stats));
    // Whoever names columns knows where the records are.
    if table.columns.is_none() {
        let Converted { stats, report, warnings, .. } = &mut converted;
        warnings.extend(hints::about_envelope(&dataset.reading, source, stats, report.as_ref()));
    }
    let describe = |out: &mut dyn Write| -> io::Result<()> {
        if let Some(report) = &converted.report {
            diagnostic::write_report(out, name, report, Some((&dataset.reading, source)))?;
            let records = crate::render::count(converted.stats.rejected_records, "record");
            let effect = if converted.accepted {
                format!("{records}, left out of the table")
            } else {
                "no table was written".into()
            };
            summary::line(out, "Rejected", effect)?;
        }
        summary::write_changes(out, &converted.stats)?;
        summary::write_warnings(out, &converted.warnings)?;
        summary::write_unfilled(out, &converted.unfilled)
    };
    match (context.json, destination) {
        (false, _) => to_standard_error(describe)?,
        (true, Destination::StandardOutput) => to_standard_error(|out| write_json(out, &converted))?,
        (true, _) => to_standard_output(|out| write_json(out, &converted))?,
    }
    Ok(Status::of(converted.report.is_some(), false))
}

/// Makes the output what its extension promises, or refuses it.
fn follow_extension(output: &Path, overrides: &mut Overrides) -> Result<(), String> {
    let name = output.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, is_gzip) = name.strip_suffix(".gz").map_or((&*name, false), |name| (name, true));
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let refuse = |why: &str| Err(format!("{} would not be what its name says: {why}", output.display()));
    overrides.format = Some(if is_gzip { Format::CsvGzip } else { Format::Csv });
    if ["parquet", "parq", "pq"].contains(&extension) && !is_gzip {
        overrides.format = Some(Format::Parquet);
        if overrides.delimiter.is_some() {
            return refuse("Parquet has no --delimiter");
        }
    } else if ["tsv", "tab"].contains(&extension) {
        if !["tab", "\t", "\\t"].contains(&overrides.delimiter.get_or_insert_with(|| "tab".into()).as_str()) {
            return refuse("--delimiter is not a tab");
        }
    } else if OTHER_FORMATS.split(' ').any(|other| other == extension) {
        let advice = if extension.starts_with("xl") {
            "Excel opens a .csv file"
        } else {
            "Name a .csv, .tsv, .csv.gz or .parquet file"
        };
        return refuse(&format!("convert writes no .{extension}{} files. {advice}", if is_gzip { ".gz" } else { "" }));
    }
    Ok(())
}

/// The keys that a path could stand for, shortest first: `b.json`, `a/b.json`.
fn endings(path: &str) -> Vec<&str> {
    let after_slashes = path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]);
    after_slashes.chain([path]).collect()
}

/// The table that was asked for, or the only one that the file can belong to.
fn choose<'a>(config: &'a Config, wanted: Option<&str>, keys: &[&str]) -> Result<Target<'a>, String> {
    let captures_in = |dataset: &Dataset| keys.iter().find_map(|key| dataset.pattern.captures(key));
    let takes_file = |dataset: &Dataset| {
        keys.iter().any(|key| matches!(config.route(key), Route::Dataset(taker, _) if taker.name == dataset.name))
    };
    let mut tables: Vec<_> =
        config.tables().filter(|(_, table)| wanted.is_none_or(|name| table.name == name)).collect();
    if tables.iter().any(|(dataset, _)| takes_file(dataset)) {
        tables.retain(|(dataset, _)| takes_file(dataset));
    }
    let names = |tables: &mut dyn Iterator<Item = &str>| tables.collect::<Vec<_>>().join(", ");
    let (dataset, table) = match tables[..] {
        [only] => only,
        [] => {
            let known = names(&mut config.tables().map(|(_, table)| table.name.as_str()));
            return Err(format!("there is no table {:?}; the tables are: {known}", wanted.unwrap_or_default()));
        }
        [(_, first), ..] if tables.iter().all(|(_, table)| table.name == first.name) => {
            let datasets = names(&mut tables.iter().map(|(dataset, _)| dataset.name.as_str()));
            return Err(format!("the file could belong to any of the datasets {datasets}; give its key with --key"));
        }
        _ => {
            return Err(format!(
                "choose a table with --table: {}",
                names(&mut tables.iter().map(|(_, t)| t.name.as_str()))
            ));
        }
    };
    let uses_captures = table
        .columns
        .iter()
        .flatten()
        .any(|column| matches!(&column.source, ColumnSource::Text(text) if text.capture_names().next().is_some()));
    match captures_in(dataset) {
        None if uses_captures => Err(format!(
            "the table {} takes values from the file's key, which must match \"{}\"; give one with --key",
            table.name, dataset.pattern
        )),
        Some(captures) => Ok(Target { dataset, table, captures }),
        None => {
            let captures = keys.first().map(|key| Captures::default().with_key(key));
            Ok(Target { dataset, table, captures: captures.unwrap_or_default() })
        }
    }
}
