//! `silversmith load`: puts the CSVs of each table that has `load` into its database.

use std::io::{self, Write};

use load::{Level, Product, Summary};
use pipeline::Pipeline;
use serde_json::json;

use crate::context::Context;
use crate::exit::{Failure, Status};
use crate::findings::Findings;
use crate::render::{BAD, GOOD, Plain, WARN, count};

pub const EXAMPLES: &str = "Examples:
  silversmith load                              Load every new or changed CSV
  silversmith load order_lines                  Only that table's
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
    /// Print them for an empty database: postgres, mysql, mariadb or sqlserver
    #[arg(long, requires = "print_ddl", value_name = "NAME")]
    dialect: Option<Product>,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, Failure> {
    let pipeline = context.pipeline().await?;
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

    let progress = context.progress("Loading files");
    let summary = load::load_all(&pipeline, &args.tables, || progress.inc(1)).await?;
    drop(progress);
    let mut for_scripts = json!(summary);
    for_scripts["rejections"] = json!(summary.rejections);
    context.print(&for_scripts, |out| match summary {
        Summary { loaded: 0, unchanged: 0, rejected: 0, failed: 0, .. } => {
            let csv = pipeline.stores.csv.location().to_string();
            let advice = "`sweep` and `merge` write there, and `run` writes under its --out";
            writeln!(out, "{WARN}No CSV to load{WARN:#} in {}; {advice}", Plain(&csv))
        }
        _ => print_summary(out, &summary),
    })?;
    Ok(status(&summary))
}

pub fn status(summary: &Summary) -> Status {
    match summary {
        Summary { failed: 1.., .. } => Status::Failed,
        Summary { rejected: 1.., .. } => Status::Rejected,
        _ => Status::Accepted,
    }
}

pub fn print_summary(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    write!(out, "{GOOD}Loaded{GOOD:#} {} from {}", count(summary.rows, "row"), count(summary.loaded, "file"))?;
    if summary.unchanged > 0 {
        write!(out, "; {} unchanged", count(summary.unchanged, "file"))?;
    }
    writeln!(out)?;
    let troubles = [
        (WARN, "Rejected", summary.rejected, &summary.rejections, "after a fix, `silversmith replay` tries again"),
        (BAD, "Failed on", summary.failed, &summary.failures, "run it again to load what is left"),
    ];
    for (style, verb, files, listed, advice) in troubles.into_iter().filter(|(_, _, files, ..)| *files > 0) {
        writeln!(out, "{style}{verb}{style:#} {}; {advice}", count(files, "file"))?;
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
