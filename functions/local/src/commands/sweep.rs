//! `silversmith sweep`: the sweep function, to the end.

use std::sync::Arc;

use jiff::Timestamp;
use pipeline::config::Overrides;
use pipeline::config_source::ConfigSource;
use pipeline::store::{Location, Stores};
use pipeline::{BatchOptions, BatchSummary, Pipeline};

use super::run::DEFAULT_OUT;
use super::work::Work;
use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::Out;
use crate::remembered::LastSchema;
use crate::{commands, hints, progress, remembered, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith sweep --dry-run  See what would be accepted
  silversmith sweep            Empty raw
  silversmith sweep orders/    Take only the keys that start so";

/// Move everything in raw to silver and tables, or to error, and then merge
#[derive(clap::Args)]
pub struct Args {
    /// Only the files whose keys start with this
    prefix: Option<String>,
    /// Read and judge every file, but write and move nothing
    #[arg(long)]
    dry_run: bool,
    /// With keep_raw, retire the outputs of files that have left raw
    #[arg(long)]
    mirror: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let (began, pipeline) = (Timestamp::now(), context.pipeline().await?);
    check_mirror(&pipeline, args.mirror)?;
    let mut options = progress::options(context.byte_progress("Sweeping"), args.prefix, args.dry_run);
    options.mirror = args.mirror;
    let mut work = Work::default();
    work.set_files(sweep(&pipeline, &options).await?);
    work.follow_changed_tables(&pipeline, options).await;
    work.merge = merge_afterwards(&pipeline, context, args.dry_run).await?;
    work.warnings.extend(warnings(&pipeline).into_iter().chain(missing_raw(&pipeline)));
    let raw = pipeline.stores.raw.location();
    if !args.dry_run {
        work.add_to_history(&pipeline, "sweep", raw.to_string(), began).await;
    }
    context.print(&work, |out| {
        summary::line(out, "From", raw.describe(""))?;
        work.write(out)?;
        if !args.dry_run {
            summary::write_hint(out, &work.files, |errors| context.command_line(errors, &Out::default()))?;
        }
        summary::write_dry_run(out, args.dry_run)
    })?;
    Ok(work.status())
}

pub fn warnings(pipeline: &Pipeline) -> Vec<String> {
    hints::about_schemas(pipeline.config.datasets.iter().map(Arc::as_ref))
}

/// A missing folder lists as an empty one. A pull creates it with its first file.
pub fn missing_raw(pipeline: &Pipeline) -> Option<String> {
    let Location::Folder(raw) = pipeline.stores.raw.location() else { return None };
    let is_missing = pipeline.config.apis.is_empty() && !raw.exists();
    is_missing.then(|| format!("raw, {}, does not exist; is it mounted, and spelt right?", raw.display()))
}

/// The default folder is missing until the first upload. One that a user chose should be there.
pub fn is_raw_chosen(origin: &ConfigSource, stores: &Stores) -> bool {
    origin.base.resolve(&format!("{DEFAULT_OUT}/raw")).is_ok_and(|default| default != *stores.raw.location())
}

pub fn check_mirror(pipeline: &Pipeline, mirror: bool) -> Result<(), Failure> {
    if mirror && !pipeline.config.keep_raw {
        return Err("--mirror needs keep_raw = true under [storage], since a sweep otherwise empties raw".into());
    }
    Ok(())
}

pub async fn sweep(pipeline: &Pipeline, options: &BatchOptions) -> Result<BatchSummary, Failure> {
    let files = pipeline.sweep(options).await?;
    if !options.dry_run && files.files() > 0 {
        // What `replay` and `merge` find there now is no longer the work of a `run`.
        remembered::forget(&pipeline.stores).await?;
    }
    Ok(files)
}

/// Until a sweep takes a file, the merged CSVs of a `run` keep the options that it was given.
pub async fn merge_afterwards(
    pipeline: &Pipeline,
    context: &Context,
    dry_run: bool,
) -> Result<Option<merge::Summary>, Failure> {
    if remembered::recall(&pipeline.stores).await?.is_none() {
        return commands::merge::afterwards(pipeline, context, dry_run).await;
    }
    let (pipeline, _) = context.resume(&Out::default(), Overrides::default(), LastSchema::IfUsable).await?;
    commands::merge::afterwards(&pipeline, context, dry_run).await
}
