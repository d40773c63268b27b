//! `silversmith sweep`: the sweep function, to the end.

use std::sync::Arc;

use pipeline::config::Overrides;
use serde::Serialize;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::Out;
use crate::remembered::LastRun;
use crate::{commands, hints, progress, remembered, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith sweep --dry-run  See what would be accepted
  silversmith sweep            Empty raw
  silversmith sweep orders/    Take only the keys that start so";

/// Move everything in raw to silver and CSV, or to error, and then merge
#[derive(clap::Args)]
pub struct Args {
    /// Only the files whose keys start with this
    prefix: Option<String>,
    /// Read and judge every file, but write and move nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Swept<'a> {
    #[serde(flatten)]
    files: &'a pipeline::BatchSummary,
    merge: &'a Option<merge::Summary>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let pipeline = context.pipeline().await?;
    let files =
        pipeline.sweep(&progress::options(context.byte_progress("Sweeping"), args.prefix, args.dry_run)).await?;
    if !args.dry_run && files.files() > 0 {
        // What `replay` and `merge` find there now is no longer the work of a `run`.
        remembered::forget(&pipeline.stores).await?;
    }
    // Until a sweep takes a file, the merged CSVs of a `run` keep the options that it was given.
    let (merging, _) = context.resume(&Out::default(), Overrides::default(), LastRun::without_schema).await?;
    let merged = commands::merge::afterwards(&merging, context, args.dry_run).await?;
    context.print(&Swept { files: &files, merge: &merged }, |out| {
        summary::line(out, "From", pipeline.stores.raw.location().describe(""))?;
        summary::write_files(out, &files)?;
        merged.iter().try_for_each(|merged| summary::write_merge(out, merged))?;
        summary::write_warnings(out, &hints::about_schemas(pipeline.config.datasets.iter().map(Arc::as_ref)))?;
        if !args.dry_run {
            summary::write_hint(out, &files, |errors| context.command_line(errors, &Out::default()))?;
        }
        summary::write_dry_run(out, args.dry_run)
    })?;
    Ok(merged.iter().map(commands::merge::status).fold(summary::status(&files), Status::max))
}
