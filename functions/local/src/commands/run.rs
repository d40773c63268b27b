//! `silversmith run`: the whole job on a file, folder or S3 prefix, which it only reads.

use std::sync::Arc;

use clap::ValueHint;
use clap::builder::NonEmptyStringValueParser;
use engine::Reason;
use pipeline::Pipeline;
use pipeline::config::Config;
use pipeline::config_source::ConfigSource;
use pipeline::store::Location;
use serde::Serialize;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::{Out, Settings};
use crate::render::Plain;
use crate::{commands, hints, progress, remembered, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith run exports --out data
  silversmith run exports --load
  silversmith run orders.json --schema order.schema.json --column 'sku=$.lines[*].sku'
  silversmith run s3://acme-raw/chat --config chat.toml --out chat";

pub const DEFAULT_OUT: &str = "data";

/// Turn a file, folder or S3 prefix into silver, CSV and error, leaving it as it is
#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder or s3://bucket/prefix
    #[arg(value_hint = ValueHint::AnyPath, value_parser = NonEmptyStringValueParser::new())]
    input: String,
    /// Where silver, csv, error and state go: a folder or s3://bucket/prefix
    #[arg(long, short, value_name = "DIR", default_value = DEFAULT_OUT)]
    #[arg(value_hint = ValueHint::DirPath, value_parser = NonEmptyStringValueParser::new())]
    out: String,
    /// Read and judge every file, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Then load the tables that have `load` into their databases
    #[arg(long, conflicts_with = "dry_run")]
    load: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Serialize)]
struct Ran<'a> {
    #[serde(flatten)]
    files: &'a pipeline::BatchSummary,
    merge: &'a Option<merge::Summary>,
    load: &'a Option<load::Summary>,
    warnings: &'a [String],
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let overrides = args.settings.overrides()?;
    let origin = context.origin()?;
    let config = Arc::new(origin.config_for_input(&overrides, &Location::parse(&args.input)?)?);
    if args.load && config.tables().all(|(_, table)| table.load.is_none()) {
        return Err(load::Error::NoTables.into());
    }
    let pipeline =
        Pipeline::for_run(config, &args.input, &Location::parse(&args.out)?, origin.platform.clone()).await?;
    if !args.dry_run {
        remembered::keep(&pipeline.stores, &origin, context.names_config(), &overrides).await?;
    }
    let files = pipeline.sweep(&progress::options(context.byte_progress("Reading"), None, args.dry_run)).await?;
    let merged = commands::merge::afterwards(&pipeline, context, args.dry_run).await?;
    let loaded = if args.load { Some(load::load_all(&pipeline, &[], || {}).await?) } else { None };
    let mut warnings = hints::about_schemas(pipeline.config.datasets.iter().map(Arc::as_ref));
    warnings.extend(hints::about_first_input(&pipeline, &files.stats).await);
    if files.rejected > 0 && files.reasons.get(Reason::Unmatched.as_str()) == Some(&files.files()) {
        let patterns: Vec<String> = pipeline.config.datasets.iter().map(|set| set.pattern.to_string()).collect();
        warnings.push(format!("no key fits {}; a key is a file's path below the input", patterns.join(" or ")));
    }
    if args.out == DEFAULT_OUT && places_outputs(&origin, &pipeline.config) {
        warnings.push(format!("run writes to {DEFAULT_OUT}, and only `silversmith sweep` to the configured storage"));
    }

    context.print(&Ran { files: &files, merge: &merged, load: &loaded, warnings: &warnings }, |out| {
        summary::write_files(out, &files)?;
        merged.iter().try_for_each(|merged| summary::write_merge(out, merged))?;
        loaded.iter().try_for_each(|loaded| commands::load::print_summary(out, loaded))?;
        summary::write_warnings(out, &warnings)?;
        if !args.dry_run && files.files() > 0 {
            summary::line(out, "Output", Plain(&args.out))?;
            let place = Out { out: Some(args.out.clone()) };
            summary::write_hint(out, &files, |errors| context.command_line(errors, &place))?;
        }
        summary::write_dry_run(out, args.dry_run)
    })?;
    let later = merged.iter().map(commands::merge::status).chain(loaded.iter().map(commands::load::status));
    Ok(later.fold(summary::status(&files), Status::max))
}

/// Whether the configuration or the environment says where an output goes, which `run` does not heed.
fn places_outputs(origin: &ConfigSource, config: &Config) -> bool {
    let Ok([_, silver, error, csv, _]) = origin.locations(config) else { return false };
    let default = |name| origin.base.resolve(&format!("{DEFAULT_OUT}/{name}")).ok();
    [(silver, "silver"), (error, "error"), (csv, "csv")].into_iter().any(|(place, name)| Some(place) != default(name))
}
