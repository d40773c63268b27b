//! `silversmith extract`: pulls the configured APIs into raw, and shows or resets their watermarks.

use std::io::{self, Write};
use std::sync::Arc;

use engine::Records;
use extract::{ApiState, ExtractSummary, Options, Pulled};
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

/// How many of the parents that are gone the text names. `--json` has more.
const NAMED_PARENTS: usize = 10;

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
        let mut states = Vec::new();
        for name in apis {
            if args.reset {
                extract::reset(name, &pipeline).await?;
            }
            states.push(extract::show(name, &pipeline).await?);
        }
        let print = |out: &mut dyn Write| states.iter().try_for_each(|state| print_state(out, state));
        context.print(&json!({ "apis": states }), print)?;
        return Ok(Status::Accepted);
    }

    let progress = context.progress("Fetching records");
    let options = Options {
        apis: args.apis,
        dry_run: args.dry_run,
        progress: Some(Arc::new(move |records| progress.inc(records))),
        ..Options::default()
    };
    let summary = extract::run(&pipeline, &options).await?;
    drop(options);
    context.print(&summary, |out| print_summary(out, &summary, args.dry_run))?;
    Ok(status(&summary))
}

pub fn status(summary: &ExtractSummary) -> Status {
    let is_unfinished = |pulled: &Pulled| matches!(pulled.status, extract::Status::Failed | extract::Status::Paused);
    if summary.apis.iter().any(is_unfinished) { Status::Failed } else { Status::Accepted }
}

pub fn print_summary(out: &mut dyn Write, summary: &ExtractSummary, dry_run: bool) -> io::Result<()> {
    summary.apis.iter().try_for_each(|pulled| print_pull(out, pulled, dry_run))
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
    if pulled.gone > 0 {
        let named: Vec<String> = pulled.gone_parents.iter().take(NAMED_PARENTS).map(Value::to_string).collect();
        let more = if pulled.gone > named.len() as u64 { ", …" } else { "" };
        writeln!(out, "  {WARN}{} gone{WARN:#}: {}{more}", count(pulled.gone, "parent"), Plain(&named.join(", ")))?;
    }
    for key in &pulled.files {
        writeln!(out, "  wrote raw/{}", Plain(key))?;
    }
    let notes = [
        (pulled.unchanged, "record", "fetched again at the watermark, and not written twice"),
        (pulled.skipped, "parent", "skipped for lack of a value"),
        (pulled.filtered, "parent", "left out by `for_each.where`"),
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

fn print_state(out: &mut dyn Write, state: &ApiState) -> io::Result<()> {
    if let Some(parent) = &state.parent {
        let watermarks = count(state.parent_watermarks as u64, "watermark");
        return writeln!(out, "{BOLD}{}{BOLD:#}: for each of {}, {watermarks}", Plain(&state.api), Plain(parent));
    }
    let watermark = state.watermark.as_ref().map_or("no watermark".into(), |mark| format!("watermark {}", text(mark)));
    writeln!(out, "{BOLD}{}{BOLD:#}: {}", Plain(&state.api), Plain(&watermark))?;
    if state.request_changed {
        writeln!(out, "  the request has changed since the last pull")?;
    }
    if let Some(finished) = state.last_complete_pull {
        writeln!(out, "  last complete pull at {finished:.0}")?;
    }
    match (state.unfinished_records, &state.next_parameter) {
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
    let probed = match extract::run(pipeline, &Options { probe: true, ..Options::default() }).await {
        Ok(probed) => probed,
        Err(error) => return findings.error("apis", error.to_string()),
    };
    for Pulled { api: name, records, parents, error, .. } in probed.apis {
        let (subject, records) = (format!("api {name}"), count(records, "record"));
        match (error, pipeline.config.apis[&name].parent(), parents) {
            (Some(cause), ..) => findings.error(&subject, cause),
            (None, None, _) => findings.ok(&subject, format!("the first page has {records}")),
            (None, Some(parent), 0) => {
                findings.warn(&subject, format!("not tried: {parent} gave no parent to ask for"))
            }
            (None, Some(_), _) => {
                findings.ok(&subject, format!("{records} for the first {}", count(parents, "parent")))
            }
        }
        match pipeline.config.route(&pipeline::document::pulls::new_key(&name)) {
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
