//! `silversmith merge`: the merge function, to the end.

use std::sync::Arc;

use merge::{Options, Progress, Summary};
use pipeline::Pipeline;
use pipeline::config::Overrides;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::Out;
use crate::remembered::LastSchema;
use crate::summary;

pub const EXAMPLES: &str = "Examples:
  silversmith merge            Bring every merged CSV up to date
  silversmith merge --dry-run  Count those that are out of date";

/// Join silver files into one CSV or Parquet file for each group
#[derive(clap::Args)]
pub struct Args {
    /// Count the merged files that are out of date, but write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    out: Out,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let (pipeline, recalled) = context.resume(&args.out, Overrides::default(), LastSchema::IfUsable).await?;
    let merged = merge_all(&pipeline, context, args.dry_run).await?;
    context.print(&merged, |out| {
        summary::write_recalled(out, &recalled)?;
        if !pipeline.config.tables().any(|(_, table)| table.merge.is_some()) {
            summary::line(out, "Merged", "nothing: no table has `merge`")?;
        } else if merged.written + merged.unchanged + merged.removed + merged.pending + merged.failed == 0 {
            let silver = pipeline.stores.silver.location().describe("");
            summary::line(out, "Merged", format!("nothing: no file in {silver} belongs to a merged table"))?;
        }
        summary::write_merge(out, &merged)?;
        summary::write_dry_run(out, args.dry_run)
    })?;
    Ok(status(&merged).max(Status::of(merged.left_out > 0, false)))
}

/// Merges what another command has written to silver. In a dry run it has written nothing.
pub async fn afterwards(pipeline: &Pipeline, context: &Context, dry_run: bool) -> Result<Option<Summary>, Failure> {
    Ok(if dry_run { None } else { Some(merge_all(pipeline, context, false).await?) })
}

/// Files that an earlier run left out do not count.
pub fn status(summary: &Summary) -> Status {
    Status::of(summary.newly_left_out > 0, summary.failed + summary.pending > 0)
}

async fn merge_all(pipeline: &Pipeline, context: &Context, dry_run: bool) -> Result<Summary, merge::Error> {
    let bar = context.byte_progress("Merging");
    let report = move |progress| match progress {
        Progress::Found(bytes) => bar.inc_length(bytes),
        Progress::Read(bytes) => bar.inc(bytes),
    };
    merge::merge(pipeline, &Options { dry_run, progress: Some(Arc::new(report)), ..Options::default() }).await
}
