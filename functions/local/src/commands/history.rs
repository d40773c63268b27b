//! `silversmith history`: what earlier runs did.

use std::io::{self, Write};

use indicatif::HumanCount;
use pipeline::HistoryEntry;
use pipeline::config::{Overrides, uploaded_name};
use serde_json::json;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::flags::Out;
use crate::render::{BAD, BOLD, DIM, GOOD, Plain, WARN};

pub const EXAMPLES: &str = "Examples:
  silversmith history                    The last runs
  silversmith history --json --last 1    The keys of the last one
  silversmith history orders/day-1.json  The runs that did something to one file";

const SHOWN_KEYS: usize = 3;

/// The counts in the order of the work, with their words.
const COUNTS: [(&str, &str); 13] = [
    ("records_pulled", "pulled"),
    ("accepted", "accepted"),
    ("partial", "accepted in part"),
    ("replaced", "replaced"),
    ("renamed", "renamed"),
    ("unchanged", "unchanged"),
    ("rejected", "rejected"),
    ("failed", "failed"),
    ("retired", "retired"),
    ("repairs", "repaired"),
    ("merged", "merged"),
    ("files_loaded", "loaded"),
    ("loads_rejected", "not loaded"),
];

/// List earlier runs, newest first
#[derive(clap::Args)]
pub struct Args {
    /// Only the runs that did something to this file
    key: Option<String>,
    /// How many runs to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    last: usize,
    #[command(flatten)]
    out: Out,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let pipeline = context.pipeline_in(&args.out, &Overrides::default())?;
    let mut runs = pipeline.history(if args.key.is_some() { usize::MAX } else { args.last }).await?;
    runs.retain(|run| args.key.as_ref().is_none_or(|key| !events(run, key).is_empty()));
    runs.truncate(args.last);
    context.print(&json!({ "runs": runs }), |out| {
        if runs.is_empty() {
            writeln!(out, "No such runs in {}", pipeline.stores.state.location().describe("history"))?;
        }
        runs.iter().try_for_each(|run| write_run(out, run))
    })?;
    Ok(Status::Accepted)
}

/// The lists of a run that name the key, apart from those that say that nothing happened.
pub fn events(run: &HistoryEntry, key: &str) -> Vec<&'static str> {
    let has_key = |keys: &[String]| keys.iter().any(|other| other == key || uploaded_name(other) == key);
    changes(run).filter(|(_, keys)| has_key(keys)).map(|(name, _)| name).collect()
}

fn changes(run: &HistoryEntry) -> impl Iterator<Item = (&'static str, &[String])> {
    run.keys.lists().into_iter().filter(|(name, keys)| !keys.is_empty() && !matches!(*name, "unchanged" | "departed"))
}

fn write_run(out: &mut dyn Write, run: &HistoryEntry) -> io::Result<()> {
    let style = [GOOD, WARN].get(usize::from(run.exit_status)).copied().unwrap_or(BAD);
    let counted = |(name, words): &(&str, &str)| Some(format!("{} {words}", HumanCount(*run.counts.get(*name)?)));
    let counts: Vec<String> = COUNTS.iter().filter_map(counted).collect();
    let counts = if counts.is_empty() { "nothing to do".to_owned() } else { counts.join(", ") };
    let (began, command, input, status) = (run.began, Plain(&run.command), Plain(&run.input), run.exit_status);
    writeln!(out, "{BOLD}{began:.0}{BOLD:#}  {command} {input}  {style}exit {status}{style:#}  {counts}")?;
    for (name, keys) in changes(run) {
        let rest = if keys.len() > SHOWN_KEYS { ", ..." } else { "" };
        writeln!(out, "  {name:<9} {DIM}{}{rest}{DIM:#}", Plain(&keys[..keys.len().min(SHOWN_KEYS)].join(", ")))?;
    }
    Ok(())
}
