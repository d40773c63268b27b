//! `silversmith errors`: what lies in error, grouped by cause, or one file with the offending text.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use engine::{Problem, Reading, Reason, Source};
use futures::TryStreamExt;
use indexmap::IndexMap;
use indicatif::HumanCount;
use pipeline::config::{Overrides, Route};
use pipeline::{Pipeline, Rejection};
use serde::Serialize;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::{self, Out};
use crate::remembered::LastSchema;
use crate::render::{BAD, BOLD, DIM, Plain, count, shell_word};
use crate::{diagnostic, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith errors                     Every cause, with counts
  silversmith errors orders/ --reason schema
  silversmith errors orders/day-1.json   One file, with the offending text";

const SHOWN_CAUSES: usize = 20;
const SHOWN_KEYS: usize = 3;

/// Show what was rejected, and why
#[derive(clap::Args)]
pub struct Args {
    /// One file's key or path, or the start of many keys
    key: Option<String>,
    /// Only the files that were rejected for this reason
    #[arg(long, value_parser = flags::reason())]
    reason: Option<Reason>,
    #[command(flatten)]
    out: Out,
}

#[derive(Serialize)]
struct Overview {
    files: u64,
    /// The most common first.
    causes: Vec<Cause>,
}

/// A file counts once, under its first problem.
#[derive(Serialize)]
struct Cause {
    reason: Reason,
    cause: String,
    files: u64,
    example: Problem,
    keys: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let pipeline = context.pipeline_in(&args.out, &Overrides::default())?;
    let is_wanted = |rejection: &Rejection| args.reason.is_none_or(|reason| reason == rejection.report.reason);
    let prefix = args.key.as_deref().unwrap_or_default();
    if !prefix.is_empty()
        && !prefix.ends_with('/')
        && let Some(rejection) = find(&pipeline, prefix).await?.filter(is_wanted)
    {
        // The run's encoding only makes the excerpt readable, so it is no reason to fail.
        let resumed = context.resume(&args.out, Overrides::default(), LastSchema::IfUsable).await;
        let pipeline = resumed.map_or(pipeline, |(resumed, _)| resumed);
        show_one(&pipeline, &rejection, context).await?;
        return Ok(Status::Rejected);
    }

    let progress = context.progress("Reading reports");
    let mut causes: IndexMap<(Reason, String), Cause> = IndexMap::new();
    let mut rejections = pipeline.error_store().rejections(prefix);
    while let Some(rejection) = rejections.try_next().await? {
        progress.inc(1);
        if is_wanted(&rejection) {
            let (reason, example) =
                (rejection.report.reason, rejection.report.errors.into_iter().next().unwrap_or_default());
            let cause = causes.entry((reason, cause_of(&example))).or_insert_with_key(|(_, cause)| Cause {
                reason,
                cause: cause.clone(),
                files: 0,
                example,
                keys: Vec::new(),
            });
            cause.files += 1;
            cause.keys.push(rejection.csv.unwrap_or(rejection.key));
        }
    }
    drop(progress);
    let mut causes: Vec<Cause> = causes.into_values().collect();
    causes.sort_by_key(|cause| (Reverse(cause.files), cause.reason));
    let overview = Overview { files: causes.iter().map(|cause| cause.files).sum(), causes };

    context.print(&overview, |out| {
        let place = pipeline.stores.error.location().describe(prefix);
        let Some(first) = overview.causes.first() else { return writeln!(out, "No rejected files in {place}") };
        writeln!(out, "{} in {place}\n", count(overview.files, "rejected file"))?;
        write_causes(out, &overview.causes)?;
        summary::line(
            out,
            "Details",
            context.command_line(&format!("errors {}", shell_word(&first.keys[0])), &args.out),
        )?;
        summary::line(out, "Retry", context.command_line("replay", &args.out))
    })?;
    Ok(Status::of(overview.files > 0, false))
}

/// By its key or else, as a shell completes it, by the path of its input, of its copy in error or of its report.
async fn find(pipeline: &Pipeline, name: &str) -> Result<Option<Rejection>, Failure> {
    let mut keys = vec![name];
    let path = name.strip_suffix(".error.json").unwrap_or(name);
    if Path::new(name).is_file() {
        keys.extend(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]));
    }
    for key in keys {
        let Some(rejection) = pipeline.error_store().rejection(key).await? else { continue };
        if key == name || is_copy_of(pipeline, &rejection, Path::new(path)).await? {
            return Ok(Some(rejection));
        }
    }
    Ok(None)
}

/// A path's ending alone could be the key of a namesake in another folder.
async fn is_copy_of(pipeline: &Pipeline, rejection: &Rejection, path: &Path) -> Result<bool, Failure> {
    let size = path.metadata().ok().map(|file| file.len());
    Ok(pipeline.error_store().original(rejection).await?.is_some_and(|original| Some(original.object.size) == size))
}

async fn show_one(pipeline: &Pipeline, rejection: &Rejection, context: &Context) -> Result<(), Failure> {
    let original = if rejection.csv.is_none() { pipeline.error_store().original(rejection).await? } else { None };
    let reading = match pipeline.config.route(&rejection.key) {
        Route::Dataset(dataset, _) => dataset.reading.clone(),
        Route::Ignored | Route::Unmatched => Reading::default(),
    };
    let name = match &rejection.csv {
        Some(csv) => pipeline.stores.csv.location().describe(csv),
        None => pipeline.stores.error.location().describe(&rejection.stored_as),
    };
    let describe = |out: &mut dyn Write| {
        let original = original.as_ref().map(|input| (&reading, input as &dyn Source));
        diagnostic::write_report(out, &name, &rejection.report, original)?;
        let effect = match rejection {
            Rejection { csv: Some(_), .. } => "none of its rows were loaded",
            Rejection { partial: true, .. } => "its other records went on to silver and CSV",
            Rejection { earlier_outputs_kept: true, .. } => "silver and CSV still show the upload before it",
            _ => "nothing of it reached silver or CSV",
        };
        writeln!(out, "Uploaded {:.0}; {effect}.", rejection.uploaded)
    };
    Ok(tokio::task::block_in_place(|| context.print(rejection, describe))?)
}

fn write_causes(out: &mut dyn Write, causes: &[Cause]) -> io::Result<()> {
    for Cause { reason, cause, files, example, keys } in causes.iter().take(SHOWN_CAUSES) {
        let title = if example.keyword.is_some() || *files > 1 { cause } else { &example.message };
        writeln!(
            out,
            "{BOLD}{:>6}{BOLD:#}  {BAD}{reason:<9}{BAD:#}  {}",
            HumanCount(*files).to_string(),
            Plain(title)
        )?;
        if !title.ends_with(&example.message) {
            writeln!(out, "{:19}as in: {}", "", Plain(&example.message))?;
        }
        let rest = if keys.len() > SHOWN_KEYS { ", ..." } else { "" };
        writeln!(out, "{:19}{DIM}{}{rest}{DIM:#}", "", Plain(&keys[..keys.len().min(SHOWN_KEYS)].join(", ")))?;
    }
    if causes.len() > SHOWN_CAUSES {
        writeln!(
            out,
            "  ... and {}; --json lists them all",
            count((causes.len() - SHOWN_CAUSES) as u64, "rarer cause")
        )?;
    }
    writeln!(out)
}

/// What problems that need the same fix have in common: all but the values and positions that they name.
fn cause_of(problem: &Problem) -> String {
    let Some(keyword) = &problem.keyword else { return without_particulars(&problem.message) };
    let is_index = |step: &str| !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_digit());
    let steps = problem.pointer.as_deref().unwrap_or_default().split('/');
    let place = steps.map(|step| if is_index(step) { "*" } else { step }).collect::<Vec<_>>().join("/");
    let place = if place.is_empty() { "the record" } else { &place };
    match keyword.as_str() {
        // Its message names the missing field, and no value.
        "required" => format!("in {place}, {}", problem.message),
        _ => format!("{place} fails `{keyword}`"),
    }
}

/// Blanks out the numbers, and the text in double quotes.
fn without_particulars(message: &str) -> String {
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    let blank_numbers = |text: &str| {
        let words = text.split(' ').map(|word| match word.rfind(|c: char| c.is_ascii_alphanumeric()) {
            Some(last) if is_number(word) => format!("N{}", &word[last + 1..]),
            _ => word.to_owned(),
        });
        words.collect::<Vec<_>>().join(" ")
    };
    let unescaped = message.replace("\\\\", "\u{0}").replace("\\\"", "\u{1}");
    if unescaped.matches('"').count() % 2 == 1 {
        return blank_numbers(message);
    }
    let outside: Vec<String> = unescaped.split('"').step_by(2).map(blank_numbers).collect();
    outside.join("\"…\"").replace('\u{0}', "\\\\").replace('\u{1}', "\\\"")
}
