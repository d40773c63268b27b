//! `silversmith run`: the whole job on a file, folder or cloud prefix, which it only reads.

use std::sync::Arc;

use clap::ValueHint;
use clap::builder::NonEmptyStringValueParser;
use engine::Reason;
use jiff::Timestamp;
use pipeline::Pipeline;
use pipeline::config::Config;
use pipeline::config_source::ConfigSource;
use pipeline::store::Location;

use super::work::Work;
use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::{Out, Settings};
use crate::render::Plain;
use crate::{commands, hints, progress, remembered, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith run exports --out data
  silversmith run exports --load --mirror
  silversmith run orders.json --schema order.schema.json --column 'sku=$.lines[*].sku'
  silversmith run s3://acme-raw/chat --config chat.toml --out chat";

pub const DEFAULT_OUT: &str = "data";

/// Turn a file, folder, archive or cloud prefix into silver, tables and error, taking only what is new or changed
#[derive(clap::Args)]
pub struct Args {
    /// A file, a folder, s3://bucket/prefix or az://container/prefix
    #[arg(value_hint = ValueHint::AnyPath, value_parser = NonEmptyStringValueParser::new())]
    input: String,
    /// Where silver, csv, error and state go: a folder, s3://bucket/prefix or az://container/prefix
    #[arg(long, short, value_name = "DIR", default_value = DEFAULT_OUT)]
    #[arg(value_hint = ValueHint::DirPath, value_parser = NonEmptyStringValueParser::new())]
    out: String,
    /// Read and judge every file, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Then load the tables that have `load` into their databases
    #[arg(long, conflicts_with = "dry_run")]
    load: bool,
    /// Retire the outputs of files that have left the input
    #[arg(long)]
    mirror: bool,
    /// Let a file replace one of the same name that came from another input
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    settings: Settings,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let began = Timestamp::now();
    let overrides = args.settings.overrides()?;
    let origin = context.origin()?;
    let config = Arc::new(origin.config_for_input(&overrides, &Location::parse(&args.input)?)?);
    if args.load && config.tables().all(|(_, table)| table.load.is_none()) {
        return Err(load::Error::NoTables.into());
    }
    let pipeline =
        Pipeline::for_run(config, &args.input, &Location::parse(&args.out)?, origin.platform.clone()).await?;
    let mut options = progress::options(context.byte_progress("Reading"), None, args.dry_run);
    (options.mirror, options.replace) = (args.mirror, args.replace);
    let plan = pipeline.plan(&options).await?;
    // An error is ignored: the options are read only for a warning, and this run replaces them.
    let last_run = remembered::recall(&pipeline.stores).await.ok().flatten();
    if !args.dry_run {
        remembered::keep(&pipeline.stores, &origin, context.names_config(), &overrides).await?;
    }
    let mut work = Work::default();
    work.set_files(plan.carry_out().await?);
    work.follow_changed_tables(&pipeline, options).await;
    work.merge = commands::merge::afterwards(&pipeline, context, args.dry_run).await?;
    if args.load {
        work.load = Some(commands::load::tables(&pipeline, context, &[]).await?);
    }
    let files = &work.files;
    let mut warnings = hints::about_schemas(pipeline.config.datasets.iter().map(Arc::as_ref));
    warnings.extend(hints::about_first_input(&pipeline, &files.stats).await);
    if files.rejected > 0 && files.reasons.get(Reason::Unmatched.as_str()) == Some(&files.files()) {
        let patterns: Vec<String> = pipeline.config.datasets.iter().map(|set| set.pattern.to_string()).collect();
        warnings.push(format!("no key fits {}; a key is a file's path below the input", patterns.join(" or ")));
    }
    let dropped = last_run.map(|last| last.options_beyond(&overrides).join(" ")).unwrap_or_default();
    if !dropped.is_empty() {
        warnings.push(format!("the last run had {dropped}, and this one has not; an option holds for one run"));
    }
    if args.out == DEFAULT_OUT && places_outputs(&origin, &pipeline.config) {
        warnings.push(format!("run writes to {DEFAULT_OUT}, and only `silversmith sweep` to the configured storage"));
    }
    work.warnings.extend(warnings);
    if !args.dry_run {
        work.add_to_history(&pipeline, "run", args.input, began).await;
    }

    context.print(&work, |out| {
        work.write(out)?;
        if !args.dry_run && work.files.files() + work.files.unchanged > 0 {
            summary::line(out, "Output", Plain(&args.out))?;
            let place = Out { out: Some(args.out.clone()) };
            summary::write_hint(out, &work.files, |errors| context.command_line(errors, &place))?;
        }
        summary::write_dry_run(out, args.dry_run)
    })?;
    Ok(work.status())
}

/// Whether the configuration or the environment says where an output goes, which `run` does not heed.
fn places_outputs(origin: &ConfigSource, config: &Config) -> bool {
    let Ok([_, silver, error, csv, _]) = origin.locations(config) else { return false };
    let default = |name| origin.base.resolve(&format!("{DEFAULT_OUT}/{name}")).ok();
    [(silver, "silver"), (error, "error"), (csv, "csv")].into_iter().any(|(place, name)| Some(place) != default(name))
}
