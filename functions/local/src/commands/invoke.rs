//! `silversmith invoke`: one event through a function's real handler.

use std::path::PathBuf;

use engine::Source;
use pipeline::Deadline;
use pipeline::invocation::Announced;
use serde::Serialize;

use crate::context::{Context, to_standard_output, write_json};
use crate::exit::{Failure, Status};
use crate::spool::Rewindable;
use crate::{commands, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith invoke ingest --event events/s3.json
  silversmith invoke ingest --event events/azure/queue.json
  silversmith invoke sweep --event events/schedule.json --timeout 900";

/// Run a function's handler on one event from AWS or Azure, and print its response
#[derive(clap::Args)]
pub struct Args {
    function: Function,
    /// The event as JSON; - reads standard input
    #[arg(long, short, value_name = "FILE")]
    event: PathBuf,
    /// Give the handler a deadline, as a cloud does [default: none]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Function {
    Ingest,
    Sweep,
    Merge,
    Extract,
    Load,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let event =
        read_event(&args.event).map_err(|error| format!("cannot read the event {}: {error}", args.event.display()))?;
    let pipeline = context.pipeline().await?;
    let timeout = args.timeout.map(|seconds| std::time::Duration::from_secs(seconds.into()));
    let deadline = timeout.map_or(Deadline::none(), Deadline::after);
    let (raw, csv) = (pipeline.stores.raw.location(), pipeline.stores.csv.location());
    let is_from_azure = azure::events::is_from_azure(&event);
    match args.function {
        Function::Ingest if is_from_azure => respond(
            azure::events::answer(&event, raw, async |keys| ingest::handle_announced(&pipeline, keys, deadline).await)
                .await?,
            summary::status,
        ),
        Function::Load if azure::events::is_timer(&event) => {
            respond(load::handle_timer(&pipeline, deadline).await?, commands::load::status)
        }
        Function::Load if is_from_azure => respond(
            azure::events::answer(&event, csv, async |csvs: Announced| {
                load::handle(&pipeline, csvs.into_keys().collect(), deadline).await
            })
            .await?,
            commands::load::status,
        ),
        Function::Ingest => respond(
            aws::events::answer(&event, raw, async |keys| ingest::handle(&pipeline, keys, deadline).await).await?,
            |reply| summary::status(&reply.summary).max(Status::of(false, reply.failed > 0)),
        ),
        Function::Sweep => respond(
            sweep::handle(&pipeline, aws::ingest_queue(raw).await.map_err(|error| error.to_string())?, deadline)
                .await?,
            summary::status,
        ),
        Function::Merge => respond(merge::handle(&pipeline, deadline).await?, commands::merge::status),
        Function::Extract => respond(extract::handle(&pipeline, event, deadline).await?, |_| Status::Accepted),
        Function::Load if aws::events::is_schedule(&event) => {
            respond(load::handle_timer(&pipeline, deadline).await?, commands::load::status)
        }
        Function::Load => respond(
            aws::events::answer(&event, csv, async |keys| load::handle(&pipeline, keys, deadline).await).await?,
            |reply| commands::load::status(&reply.summary).max(Status::of(false, reply.failed > 0)),
        ),
    }
}

fn read_event(path: &std::path::Path) -> Result<serde_json::Value, Failure> {
    let text = std::io::read_to_string(Source::open(&Rewindable::open(path)?)?)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn respond<R: Serialize>(response: R, status: impl FnOnce(&R) -> Status) -> Result<Status, Failure> {
    to_standard_output(|out| write_json(out, &response))?;
    Ok(status(&response))
}
