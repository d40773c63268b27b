//! `silversmith load`: puts the CSVs of each table that has `load` into its database.

use std::io::{self, Write};

use load::{Level, LoadSummary, Product};
use pipeline::Pipeline;
use pipeline::config::Overrides;
use serde_json::json;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::findings::Findings;
use crate::flags::Out;
use crate::remembered::LastSchema;
use crate::render::{BAD, GOOD, Plain, WARN, count};
use crate::{commands, summary};

pub const EXAMPLES: &str = "Examples:
  silversmith load                              Load every new or changed CSV
  silversmith load order_lines                  Only that table's
  silversmith load --out shop                   What `run --out shop` wrote
  silversmith load --print-ddl                  Show what the database still lacks
  silversmith load --print-ddl --dialect mysql  Show all statements, without connecting";

/// Load CSVs into their databases
#[derive(clap::Args)]
pub struct Args {
    /// The tables, by their names in the configuration [default: all that have `load`]
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Print the statements that create the tables or add columns, and change nothing
    #[arg(long)]
    print_ddl: bool,
    /// Print them for an empty database: sqlite, postgres, mysql, mariadb or sqlserver
    #[arg(long, requires = "print_ddl", value_name = "NAME")]
    dialect: Option<Product>,
    #[command(flatten)]
    out: Out,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let (pipeline, recalled) = context.resume(&args.out, Overrides::default(), LastSchema::Needed).await?;
    if args.print_ddl {
        let tables = load::ddl(&pipeline, &args.tables, args.dialect).await?;
        context.print(&json!({ "tables": tables }), |out| {
            tables.iter().try_for_each(|ddl| {
                let nothing = if ddl.statements.is_empty() { ": nothing to add" } else { "" };
                writeln!(out, "-- {}{nothing}", Plain(&ddl.table))?;
                ddl.statements.iter().try_for_each(|statement| writeln!(out, "{statement};"))
            })
        })?;
        return Ok(Status::Accepted);
    }

    let is_named = |name: &String| args.tables.is_empty() || args.tables.contains(name);
    let needs_merge = pipeline
        .config
        .tables()
        .any(|(_, table)| table.merge.is_some() && table.load.is_some() && is_named(&table.name));
    let merged = commands::merge::afterwards(&pipeline, context, !needs_merge).await?;
    let loaded = tables(&pipeline, context, &args.tables).await?;
    let mut for_scripts = json!(loaded);
    for_scripts["rejections"] = json!(loaded.rejections);
    if let Some(merged) = &merged {
        for_scripts["merge"] = json!(merged);
    }
    context.print(&for_scripts, |out| {
        summary::write_recalled(out, &recalled)?;
        if let Some(merged) = merged.as_ref().filter(|merged| merged.written + merged.pending + merged.failed > 0) {
            summary::write_merge(out, merged)?;
        }
        let files = loaded.loaded + loaded.unchanged + loaded.rejected + loaded.failed + loaded.waiting;
        if files + loaded.counts.removed + loaded.counts.passed_over > 0 {
            return print_summary(out, &loaded);
        }
        let csv = pipeline.stores.csv.location().to_string();
        let advice = "`sweep` writes there; for what `run --out DIR` wrote, use `load --out DIR`";
        writeln!(out, "{WARN}No CSV to load{WARN:#} in {}; {advice}", Plain(&csv))
    })?;
    Ok(merged.iter().map(commands::merge::status).fold(status(&loaded), Status::max))
}

/// Loads the named tables, or all if none is named. Merged CSVs must have been brought up to date.
pub async fn tables(pipeline: &Pipeline, context: &Context, names: &[String]) -> Result<LoadSummary, Failure> {
    let progress = context.progress("Loading files");
    Ok(load::load_all(pipeline, names, || progress.inc(1)).await?)
}

pub fn status(summary: &LoadSummary) -> Status {
    Status::of(summary.rejected > 0, false).max(status_of_new_work(summary))
}

/// As [`status`], but a rejection that an earlier load has reported does not count.
pub fn status_of_new_work(summary: &LoadSummary) -> Status {
    Status::of(summary.rejected > summary.rejected_before, summary.failed + summary.waiting > 0)
}

pub fn print_summary(out: &mut dyn Write, loaded: &LoadSummary) -> io::Result<()> {
    let counts = loaded.counts;
    let mut text =
        format!("{GOOD}{}{GOOD:#} from {}", count(counts.rows, "row"), count(loaded.uploads.loaded(), "file"));
    let others = [
        (loaded.uploads.unchanged(), "file", "unchanged"),
        (counts.passed_over, "file", "not in the newest snapshot"),
        (counts.outdated, "record", "outdated by the table's"),
        (counts.superseded, "record", "superseded within this load"),
        (counts.removed, "row", "removed"),
    ];
    for (number, noun, what) in others.into_iter().filter(|(number, ..)| *number > 0) {
        text += &format!("; {} {what}", count(number, noun));
    }
    summary::line(out, "Loaded", text)?;
    for note in &loaded.notes {
        summary::line(out, "Table", format_args!("{}: {}", Plain(&note.table), Plain(&note.message)))?;
    }
    let earlier = (loaded.rejected_before > 0).then(|| format!("{} reported before; ", loaded.rejected_before));
    let after_a_fix = earlier.unwrap_or_default() + "after a fix, `silversmith replay` tries again";
    let troubles = [
        (WARN, "Rejected", loaded.rejected, &loaded.rejections, after_a_fix.as_str()),
        (BAD, "Not ready", loaded.waiting, &loaded.waits, "the table keeps what it had"),
        (BAD, "Failed on", loaded.failed, &loaded.failures, "run it again to load what is left"),
    ];
    for (style, verb, files, listed, advice) in troubles.into_iter().filter(|(_, _, files, ..)| *files > 0) {
        summary::line(out, verb, format_args!("{style}{}{style:#}; {advice}", count(files, "file")))?;
        for trouble in listed {
            writeln!(out, "  {}: {}", Plain(&trouble.key), Plain(&trouble.message))?;
        }
    }
    Ok(())
}

pub async fn check(pipeline: &Pipeline, findings: &mut Findings) {
    for finding in load::check(pipeline).await {
        let subject = format!("table {}", finding.table);
        match finding.level {
            Level::Ok => findings.ok(subject, finding.message),
            Level::Note => findings.warn(subject, finding.message),
            Level::Problem => findings.error(subject, finding.message),
        }
    }
}
