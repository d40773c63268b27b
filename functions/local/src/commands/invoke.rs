//! `silversmith invoke`: one event through a function's real handler.

use std::path::PathBuf;

use engine::Source;
use pipeline::{Deadline, Pipeline};
use serde::Serialize;
use serde_json::Value;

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
    match args.function {
        Function::Merge => respond(merge::handle(&pipeline, deadline).await?, commands::merge::status),
        Function::Extract => respond(extract::handle(&pipeline, event, deadline).await?, |_| Status::Accepted),
        Function::Sweep => {
            let queue = cfg_select! {
                feature = "aws" => aws::ingest_queue(pipeline.stores.raw.location()).await.map_err(|it| it.to_string())?,
                _ => None,
            };
            respond(sweep::handle(&pipeline, queue, deadline).await?, summary::status)
        }
        function if is_from_azure(&event) => from_azure(function, &event, &pipeline, deadline).await,
        function => from_aws(function, &event, &pipeline, deadline).await,
    }
}

/// Whether `event` has one of Azure's forms, as opposed to one of AWS's.
fn is_from_azure(event: &Value) -> bool {
    event.is_array() || ["Data", "eventType", "specversion", "IsPastDue"].iter().any(|name| event.get(name).is_some())
}

/// For `ingest` and `load`, which read the event.
#[cfg(feature = "aws")]
async fn from_aws(
    function: Function,
    event: &Value,
    pipeline: &Pipeline,
    deadline: Deadline,
) -> Result<Status, Failure> {
    let (raw, csv) = (pipeline.stores.raw.location(), pipeline.stores.csv.location());
    match function {
        Function::Ingest => respond(
            aws::events::answer(event, raw, async |keys| ingest::handle(pipeline, keys, deadline).await).await?,
            |reply| summary::status(&reply.summary).max(Status::of(false, reply.failed > 0)),
        ),
        _ if aws::events::is_schedule(event) => {
            respond(load::handle_timer(pipeline, deadline).await?, commands::load::status)
        }
        _ => respond(
            aws::events::answer(event, csv, async |keys| load::handle(pipeline, keys, deadline).await).await?,
            |reply| commands::load::status(&reply.summary).max(Status::of(false, reply.failed > 0)),
        ),
    }
}

#[cfg(feature = "azure")]
async fn from_azure(
    function: Function,
    event: &Value,
    pipeline: &Pipeline,
    deadline: Deadline,
) -> Result<Status, Failure> {
    let (raw, csv) = (pipeline.stores.raw.location(), pipeline.stores.csv.location());
    match function {
        Function::Ingest => respond(
            azure::events::answer(event, raw, async |keys| ingest::handle_announced(pipeline, keys, deadline).await)
                .await?,
            summary::status,
        ),
        _ if azure::events::is_timer(event) => {
            respond(load::handle_timer(pipeline, deadline).await?, commands::load::status)
        }
        _ => respond(
            azure::events::answer(event, csv, async |csvs: pipeline::invocation::Announced| {
                load::handle(pipeline, csvs.into_keys().collect(), deadline).await
            })
            .await?,
            commands::load::status,
        ),
    }
}

#[cfg(not(feature = "aws"))]
async fn from_aws(_: Function, _: &Value, _: &Pipeline, _: Deadline) -> Result<Status, Failure> {
    Err(format!("cannot read the event: {}", pipeline::built_without("AWS", "aws")).into())
}

#[cfg(not(feature = "azure"))]
async fn from_azure(_: Function, _: &Value, _: &Pipeline, _: Deadline) -> Result<Status, Failure> {
    Err(format!("cannot read the event: {}", pipeline::built_without("Azure", "azure")).into())
}

fn read_event(path: &std::path::Path) -> Result<Value, Failure> {
    let text = std::io::read_to_string(Source::open(&Rewindable::open(path)?)?)?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn respond<R: Serialize>(response: R, status: impl FnOnce(&R) -> Status) -> Result<Status, Failure> {
    to_standard_output(|out| write_json(out, &response))?;
    Ok(status(&response))
}
