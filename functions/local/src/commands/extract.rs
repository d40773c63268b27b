//! `silversmith extract`: pulls the configured APIs into raw, and shows or resets their watermarks.

use std::io::{self, Write};
use std::sync::Arc;

use engine::Records;
use extract::{Options, Pulled, Standing};
use pipeline::Pipeline;
use pipeline::config::Route;
use serde_json::{Value, json};

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::findings::Findings;
use crate::render::{BAD, BOLD, GOOD, Plain, WARN, count};

pub const EXAMPLES: &str = "Examples:
  silversmith extract                   Pull every API
  silversmith extract orders --dry-run  Fetch one, and write nothing
  silversmith extract --show            Show the watermarks
  silversmith extract orders --reset    Make the next pull of orders start over";

/// Pull REST APIs into raw
#[derive(clap::Args)]
pub struct Args {
    /// The APIs, by their names in the configuration [default: all]
    #[arg(value_name = "API")]
    apis: Vec<String>,
    /// Fetch everything, but write no file and move no watermark
    #[arg(long, group = "mode")]
    dry_run: bool,
    /// Show the watermarks instead of pulling
    #[arg(long, group = "mode")]
    show: bool,
    /// Forget the watermarks and any unfinished pull, instead of pulling
    #[arg(long, group = "mode")]
    reset: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let pipeline = context.pipeline().await?;
    let apis = extract::select(&pipeline.config, &args.apis)?;
    if apis.is_empty() {
        return Err("there is nothing to pull: the configuration has no [apis.NAME]".into());
    }
    if args.show || args.reset {
        let mut standings = Vec::new();
        for (name, api) in apis {
            if args.reset {
                extract::reset(name, api, &pipeline.stores).await?;
            }
            standings.push(extract::show(name, api, &pipeline.stores).await?);
        }
        let print = |out: &mut dyn Write| standings.iter().try_for_each(|standing| print_standing(out, standing));
        context.print(&json!({ "apis": standings }), print)?;
        return Ok(Status::Accepted);
    }

    let progress = context.progress("Fetching records");
    let options = Options {
        apis: args.apis,
        dry_run: args.dry_run,
        deadline: None,
        progress: Some(Arc::new(move |records| progress.inc(records))),
    };
    let summary = extract::run(&pipeline, &options).await?;
    drop(options);
    context.print(&summary, |out| summary.apis.iter().try_for_each(|pulled| print_pull(out, pulled, args.dry_run)))?;
    let is_unfinished = |pulled: &Pulled| matches!(pulled.status, extract::Status::Failed | extract::Status::Paused);
    Ok(if summary.apis.iter().any(is_unfinished) { Status::Failed } else { Status::Accepted })
}

fn print_pull(out: &mut dyn Write, pulled: &Pulled, dry_run: bool) -> io::Result<()> {
    let (records, pages) = (count(pulled.records, "record"), count(pulled.pages, "page"));
    write!(out, "{BOLD}{}{BOLD:#}: ", Plain(&pulled.api))?;
    match pulled.status {
        extract::Status::Complete if dry_run => writeln!(out, "would write {records} from {pages}")?,
        extract::Status::Complete if pulled.records == 0 => writeln!(out, "{GOOD}nothing new{GOOD:#}")?,
        extract::Status::Complete => writeln!(out, "{GOOD}{records}{GOOD:#} from {pages}")?,
        extract::Status::Paused => {
            writeln!(out, "{WARN}paused{WARN:#} after {records}: the API asks for a long wait. Run again to go on")?;
        }
        extract::Status::Superseded => writeln!(out, "left to another run, which got there first")?,
        extract::Status::Failed => {
            writeln!(out, "{BAD}failed{BAD:#}: {}", Plain(pulled.error.as_deref().unwrap_or_default()))?;
        }
    }
    for key in &pulled.files {
        writeln!(out, "  wrote raw/{}", Plain(key))?;
    }
    let notes = [
        (pulled.unchanged, "record", "fetched again at the watermark, and not written twice"),
        (pulled.shifts, "page", "changed during the pull, and read again"),
        (pulled.repairs, "repair", "to the JSON"),
        (pulled.retries, "request", "tried again"),
    ];
    for (number, noun, note) in notes.into_iter().filter(|(number, ..)| *number > 0) {
        writeln!(out, "  {} {note}", count(number, noun))?;
    }
    if let Some(watermark) = &pulled.watermark {
        writeln!(out, "  watermark {}", Plain(&text(watermark)))?;
    }
    pulled.warnings.iter().try_for_each(|warning| writeln!(out, "  {WARN}warning{WARN:#}: {}", Plain(warning)))
}

fn print_standing(out: &mut dyn Write, standing: &Standing) -> io::Result<()> {
    let watermark =
        standing.watermark.as_ref().map_or("no watermark".into(), |mark| format!("watermark {}", text(mark)));
    writeln!(out, "{BOLD}{}{BOLD:#}: {}", Plain(&standing.api), Plain(&watermark))?;
    if standing.request_changed {
        writeln!(out, "  the request has changed since the last pull")?;
    }
    if let Some(finished) = standing.last_complete_pull {
        writeln!(out, "  last complete pull at {finished:.0}")?;
    }
    match (standing.unfinished_records, &standing.next_parameter) {
        (Some(records), _) => writeln!(out, "  the next run goes on after {}", count(records, "record")),
        (None, Some(parameter)) => writeln!(out, "  the next pull asks from {}", Plain(&text(parameter))),
        (None, None) => writeln!(out, "  the next pull asks for everything"),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Reads each API's first page, and makes sure that a dataset will take its files.
pub async fn check(pipeline: &Pipeline, findings: &mut Findings) {
    for (name, api) in &pipeline.config.apis {
        let subject = format!("api {name}");
        match extract::probe(name, api, pipeline).await {
            Ok(records) => findings.ok(&subject, format!("the first page has {}", count(records as u64, "record"))),
            Err(cause) => findings.error(&subject, cause),
        }
        match pipeline.config.route(&extract::new_key(name)) {
            Route::Dataset(dataset, _) if matches!(dataset.reading.records, Records::At(_)) => {
                let advice = "`extract` has already taken them out of their pages";
                findings.error(&subject, format!("dataset {} must not set `records`: {advice}", dataset.name));
            }
            Route::Dataset(..) => {}
            Route::Ignored => findings.warn(&subject, "`ignore` leaves its files in raw"),
            Route::Unmatched => findings.error(&subject, format!("no dataset matches its files, {name}/*.jsonl")),
        }
    }
}
