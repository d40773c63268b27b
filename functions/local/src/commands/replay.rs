//! `silversmith replay`: sends rejected files through again, or rebuilds the CSVs from silver.

use std::sync::Arc;

use engine::Reason;
use jiff::Timestamp;
use pipeline::Replayed;
use serde::Serialize;

use super::work::Work;
use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::{self, Out, Settings};
use crate::remembered::LastSchema;
use crate::render::count;
use crate::{commands, hints, progress, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith replay --reason schema    After a fix to the schema
  silversmith replay orders/ --dry-run  See which of these would pass now
  silversmith replay --from silver      After adding a column or a table";

/// Send rejected files through again, or rebuild the tables from silver
#[derive(clap::Args)]
pub struct Args {
    /// Only the files whose keys start with this
    prefix: Option<String>,
    /// Only the files that were rejected for this reason
    #[arg(long, value_parser = flags::reason())]
    reason: Option<Reason>,
    /// Where the files are taken from
    #[arg(long, value_enum, default_value_t = Stage::Error)]
    from: Stage,
    /// Read and judge every file, but write and move nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stage {
    Error,
    Silver,
}

#[derive(Serialize)]
struct Outcome<'a> {
    #[serde(flatten)]
    work: &'a Work,
    /// The CSVs whose load had been rejected.
    loads: &'a [String],
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let began = Timestamp::now();
    let (pipeline, recalled) = context.resume(&args.out, args.settings.overrides()?, LastSchema::Needed).await?;
    let options = progress::options(context.byte_progress("Replaying"), args.prefix.clone(), args.dry_run);
    let Replayed { summary: mut files, loads } = match (args.from, args.reason) {
        (Stage::Error, reason) => pipeline.replay(reason, &options).await?,
        (Stage::Silver, None) => Replayed { summary: pipeline.replay_silver(&options).await?, loads: Vec::new() },
        (Stage::Silver, Some(_)) => return Err("--reason selects rejected files, and silver holds none".into()),
    };
    drop(options);
    if matches!(args.from, Stage::Error) || args.prefix.is_some() {
        // The files that were not read may well fill these columns.
        files.unfilled.clear();
    }
    let mut warnings = hints::about_schemas(pipeline.config.datasets.iter().map(Arc::as_ref));
    let source = if matches!(args.from, Stage::Error) { &pipeline.stores.error } else { &pipeline.stores.silver };
    let source = source.location();
    if files.ignored > 0 {
        warnings.push(format!("files that match `ignore` stay in {source} until you delete them"));
    }
    if let Some(prefix) = args.prefix.filter(|_| files.files() + files.failed + files.ignored == 0 && loads.is_empty())
    {
        warnings.push(format!("nothing to replay in {source} has a key that starts with {prefix:?}"));
    }
    let mut work = Work::default();
    work.set_files(files);
    work.warnings = warnings;
    work.merge = commands::merge::afterwards(&pipeline, context, args.dry_run).await?;
    if !args.dry_run {
        work.load = if loads.is_empty() { None } else { Some(load::load_keys(&pipeline, &loads).await) };
        work.add_to_history(&pipeline, "replay", source.to_string(), began).await;
    }

    context.print(&Outcome { work: &work, loads: &loads }, |out| {
        summary::write_recalled(out, &recalled)?;
        if loads.is_empty() || work.files.files() + work.files.failed > 0 {
            summary::write_files(out, &work.files)?;
        }
        if args.dry_run && !loads.is_empty() {
            summary::line(out, "Load", format!("{} would be tried again", count(loads.len() as u64, "CSV")))?;
        }
        work.write_later_steps(out)?;
        summary::write_dry_run(out, args.dry_run)
    })?;
    // A load that is rejected again counts here, since it is what was asked for.
    Ok(work.load.iter().map(commands::load::status).fold(work.status(), Status::max))
}
