//! `silversmith show`: what happened to one file.

use std::io::{self, Write};

use engine::{Position, Repair};
use jiff::Timestamp;
use pipeline::config::{Overrides, Route, uploaded_name};
use pipeline::{FileState, Pipeline, Rejection, Stage};
use serde::Serialize;

use crate::context::Context;
use crate::diagnostic::one_line;
use crate::exit::{Failure, Status, allow_closed_pipe};
use crate::flags::Out;
use crate::remembered::LastSchema;
use crate::render::{Plain, count, shell_word};
use crate::summary::line;

pub const EXAMPLES: &str = "Examples:
  silversmith show orders/day-1.json                        Its state, outputs, loads and repairs
  silversmith show orders/day-1.json --original > old.json  The bytes that were uploaded";

const REPAIRS_FOR_A_PERSON: usize = 100;
const REPAIRS_FOR_A_SCRIPT: usize = 1_000_000;

/// Show what happened to one file
#[derive(clap::Args)]
pub struct Args {
    /// The file's key: its path below raw, or below the input of `run`
    key: String,
    /// Print the bytes that were uploaded, and nothing else
    #[arg(long)]
    original: bool,
    #[command(flatten)]
    out: Out,
}

#[derive(Serialize)]
struct Shown {
    key: String,
    state: Stage,
    uploaded: Option<Timestamp>,
    /// Where the uploaded bytes are.
    original: Option<String>,
    outputs: Vec<String>,
    loads: Vec<load::Loaded>,
    rejection: Option<Rejection>,
    repairs: Vec<LocatedRepair>,
    /// There are more repairs than are listed.
    more_repairs: bool,
    /// Copies of the silver files that were displaced.
    earlier_versions: Vec<String>,
    /// Under `reused_key = "add"`, the keys of the name's other uploads.
    other_uploads: Vec<String>,
    /// Newest first.
    history: Vec<Event>,
}

#[derive(Serialize)]
struct LocatedRepair {
    kind: Repair,
    line: u64,
    column: u64,
}

#[derive(Serialize)]
struct Event {
    began: Timestamp,
    command: String,
    what: Vec<&'static str>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let (pipeline, _) = context.resume(&args.out, Overrides::default(), LastSchema::IfUsable).await?;
    let mut other_uploads = pipeline.added_uploads(&args.key).await?;
    // A name that has many uploads stands for the newest.
    let key = other_uploads.last().filter(|_| args.key == uploaded_name(&args.key)).cloned().unwrap_or(args.key);
    other_uploads.retain(|other| *other != key);
    let Some(file) = pipeline.file_state(&key).await? else {
        let members = pipeline.archive_members(&key).await?;
        if !members.is_empty() {
            return show_archive(&key, &members, args.original, context);
        }
        let silver = pipeline.stores.silver.location();
        return Err(format!("{key:?} is not in {silver}, error or raw; a key is a file's path below its input").into());
    };
    if args.original {
        return print_original(&file);
    }
    let most = if context.json { REPAIRS_FOR_A_SCRIPT } else { REPAIRS_FOR_A_PERSON };
    let mut repairs = tokio::task::block_in_place(|| repairs(&pipeline, &file, most + 1))?;
    let more_repairs = repairs.len() > most;
    repairs.truncate(most);
    let events = pipeline.history(usize::MAX).await?.into_iter().map(|run| {
        let what = super::history::events(&run, &key);
        Event { began: run.began, command: run.command, what }
    });
    let stores = &pipeline.stores;
    let silver = file.silver.iter().map(|silver| stores.silver.location().describe(&silver.key));
    let shown = Shown {
        original: file.original.as_ref().map(|input| input.store().location().describe(&input.object.key)),
        outputs: silver
            .chain(file.tables.iter().map(|key| stores.holding_table(key).location().describe(key)))
            .collect(),
        loads: load::loaded(&pipeline, &file.tables).await,
        earlier_versions: file.earlier_versions.iter().map(|key| stores.state.location().describe(key)).collect(),
        history: events.filter(|event| !event.what.is_empty()).collect(),
        key: file.key,
        state: file.stage,
        uploaded: file.uploaded,
        rejection: file.rejection,
        repairs,
        more_repairs,
        other_uploads,
    };
    let details = context.command_line(&format!("errors {}", shell_word(&key)), &args.out);
    context.print(&shown, |out| write(out, &shown, &details))?;
    Ok(Status::Accepted)
}

fn show_archive(key: &str, members: &[String], wants_original: bool, context: &Context) -> Result<Status, Failure> {
    if wants_original {
        return Err(format!("{key:?} is an archive; --original takes a member's key, such as {:?}", members[0]).into());
    }
    context.print(&serde_json::json!({ "key": key, "state": "unpacked", "members": members }), |out| {
        line(out, "File", Plain(key))?;
        line(out, "State", "an archive that was unpacked; `show` takes the key of each member")?;
        write_list(out, "Members", members.iter().cloned())
    })?;
    Ok(Status::Accepted)
}

fn print_original(file: &FileState) -> Result<Status, Failure> {
    let Some(original) = &file.original else {
        let why = "its copy has expired or was never made, and its input no longer holds them";
        return Err(format!("the bytes that were uploaded as {:?} are not kept: {why}", file.key).into());
    };
    // Not through the stream that strips styles, which would change the bytes.
    let copy = || io::copy(&mut original.reader()?, &mut io::stdout().lock()).and_then(|_| io::stdout().flush());
    allow_closed_pipe(tokio::task::block_in_place(copy))?;
    Ok(Status::Accepted)
}

/// Found by reading the original again, so that nothing has to be stored for each file.
fn repairs(pipeline: &Pipeline, file: &FileState, most: usize) -> io::Result<Vec<LocatedRepair>> {
    let original = file.original.as_ref().filter(|_| matches!(file.stage, Stage::Accepted | Stage::Partial));
    let (Some(original), Route::Dataset(dataset, _)) = (original, pipeline.config.route(&file.key)) else {
        return Ok(Vec::new());
    };
    let located = engine::locate_repairs(&dataset.reading, original, most)?;
    Ok(located.into_iter().map(|(kind, Position { line, column })| LocatedRepair { kind, line, column }).collect())
}

fn write(out: &mut dyn Write, shown: &Shown, details: &str) -> io::Result<()> {
    let state = match shown.state {
        Stage::Waiting => "waiting in raw",
        Stage::Ignored => "left in raw, as it is ignored, hidden or unfinished",
        Stage::Accepted => "accepted",
        Stage::Partial => "accepted in part",
        Stage::Rejected if shown.outputs.is_empty() => "rejected",
        Stage::Rejected => "rejected; its outputs show the upload before it",
        Stage::Retired => "retired: it was renamed, or left a mirrored input",
    };
    line(out, "File", Plain(&shown.key))?;
    line(out, "State", state)?;
    shown.uploaded.iter().try_for_each(|uploaded| line(out, "Uploaded", format_args!("{uploaded:.0}")))?;
    line(out, "Original", Plain(shown.original.as_deref().unwrap_or("not kept")))?;
    if let Some(Rejection { report, .. }) = &shown.rejection {
        let cause = report.errors.first().map_or_else(|| report.reason.to_string(), one_line);
        line(out, "Rejected", Plain(&cause))?;
        line(out, "Details", details)?;
    }
    write_list(out, "Outputs", shown.outputs.iter().cloned())?;
    write_list(out, "Loaded", shown.loads.iter().map(describe_load))?;
    let repairs = shown.repairs.iter().map(|at| format!("line {}, column {}: {}", at.line, at.column, at.kind));
    write_list(out, "Repaired", repairs.chain(shown.more_repairs.then(|| "... and more; --json lists them".into())))?;
    write_list(out, "Earlier", shown.earlier_versions.iter().chain(&shown.other_uploads).cloned())?;
    let event = |event: &Event| format!("{:.0}  {}: {}", event.began, event.command, event.what.join(", "));
    write_list(out, "History", shown.history.iter().map(event))
}

fn describe_load(loaded: &load::Loaded) -> String {
    let what = match (&loaded.rejection, &loaded.error) {
        (Some(why), _) => format!("{} was rejected: {why}", loaded.csv),
        (_, Some(error)) => error.clone(),
        _ => match loaded.rows {
            Some(rows) if loaded.is_current => format!("{} from {}", count(rows, "row"), loaded.csv),
            Some(_) => format!("an earlier version of {}", loaded.csv),
            None if loaded.is_snapshot => format!("{} is not in the snapshot that the table holds", loaded.csv),
            None => format!("{} is not loaded yet", loaded.csv),
        },
    };
    format!("{}: {what}", loaded.table)
}

/// One item a line, with the label before the first.
fn write_list(out: &mut dyn Write, label: &str, items: impl Iterator<Item = String>) -> io::Result<()> {
    items.enumerate().try_for_each(|(index, item)| line(out, if index == 0 { label } else { "" }, Plain(&item)))
}
