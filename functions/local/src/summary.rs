//! What a command did, in a few lines for a person.

use std::io::{self, Write};

use engine::{Stats, Unfilled};
use indicatif::{HumanBytes, HumanCount};
use pipeline::{Failure, NewFields};

use crate::diagnostic::one_line;
use crate::exit::Status;
use crate::render::{BAD, BOLD, GOOD, Plain, WARN, count};

const NAMED_KEYS: usize = 3;
const NAMED_FIELDS: usize = 10;

pub fn status(summary: &pipeline::BatchSummary) -> Status {
    Status::of(summary.rejected + summary.partial > 0, summary.failed > 0)
}

/// Starts a line of a summary.
pub fn line(out: &mut dyn Write, label: &str, text: impl std::fmt::Display) -> io::Result<()> {
    writeln!(out, "{BOLD}{label:<9}{BOLD:#} {text}")
}

pub fn write_files(out: &mut dyn Write, summary: &pipeline::BatchSummary) -> io::Result<()> {
    let counts = [
        (summary.accepted, GOOD, "accepted"),
        (summary.partial, WARN, "accepted in part"),
        (summary.rejected, BAD, "rejected"),
        (summary.failed, BAD, "failed"),
        (summary.unchanged, Default::default(), "unchanged"),
        (summary.ignored, Default::default(), "ignored"),
        (summary.unfinished, Default::default(), "hidden or unfinished"),
        (summary.archived, WARN, "archived, and left until restored"),
        (summary.waiting, WARN, "still being written"),
        (summary.superseded + summary.missing, Default::default(), "taken by another run"),
    ];
    line(out, "Files", tally(&counts).unwrap_or_else(|| "none".to_owned()))?;
    if summary.accepted + summary.partial > 0 {
        write_stats(out, &summary.stats)?;
    }
    write_effects(out, summary)?;
    if !summary.reasons.is_empty() {
        let reasons = summary.reasons.iter().map(|(reason, &files)| format!("{reason} ({})", HumanCount(files)));
        line(out, "Rejected", reasons.collect::<Vec<_>>().join(", "))?;
    }
    for rejected in &summary.rejections {
        let cause = rejected.problem.as_ref().map_or_else(|| rejected.reason.to_string(), one_line);
        writeln!(out, "  {}: {}", Plain(&rejected.key), Plain(&cause))?;
    }
    write_rest(out, summary.rejected + summary.partial, summary.rejections.len())?;
    if summary.rejected_earlier > 0 {
        line(
            out,
            "Earlier",
            format!("{} from earlier runs, still in error", count(summary.rejected_earlier, "rejected file")),
        )?;
    }
    if summary.possibly_open > 0 {
        let files = count(summary.possibly_open, "Data Lake file");
        let advice = "a day after the last change, or after SILVERSMITH_UNFINISHED_SECONDS";
        line(out, "Waiting", format!("{files} may still be open, and will be taken {advice}"))?;
    }
    if summary.stopped {
        line(out, "Stopped", "before the end; the next run goes on from here")?;
    }
    if summary.failed > 0 {
        line(out, "Failed", "these could not be worked on, and stay where they are")?;
    }
    for Failure { key, error } in &summary.failures {
        writeln!(out, "  {}: {}", Plain(key), Plain(error))?;
    }
    write_rest(out, summary.failed, summary.failures.len())?;
    write_new_fields(out, &summary.new_fields)?;
    write_unfilled(out, &summary.unfilled)
}

fn write_new_fields(out: &mut dyn Write, new: &NewFields) -> io::Result<()> {
    for (dataset, new) in &new.datasets {
        line(out, "New", format!("{WARN}{}{WARN:#} in the dataset {}", count(new.count, "field"), Plain(dataset)))?;
        for field in new.fields.iter().take(NAMED_FIELDS) {
            let (path, file) = (Plain(&field.path), Plain(&field.first_file));
            writeln!(out, "  {path}: {}, first in {file}", count(field.count, "time"))?;
        }
        write_rest(out, new.count, NAMED_FIELDS)?;
    }
    new.errors.iter().try_for_each(|error| warn(out, &format!("could not watch for new fields: {error}")))
}

/// What happened to the outputs that were already there.
fn write_effects(out: &mut dyn Write, summary: &pipeline::BatchSummary) -> io::Result<()> {
    let keys = &summary.keys;
    let effects = [
        (
            "Replaced",
            summary.replaced,
            &keys.replaced,
            "the earlier silver is in state/replaced; reused_key = \"add\" keeps each upload",
        ),
        ("Renamed", summary.renamed, &keys.renamed, "the outputs under the old name are gone"),
        ("Retired", summary.retired, &keys.retired, "the outputs are gone, and the silver is in state/replaced"),
        ("Departed", summary.departed, &keys.departed, "left the input, but not the outputs; --mirror retires them"),
    ];
    for (label, files, keys, what) in effects.into_iter().filter(|(_, files, ..)| *files > 0) {
        let named = keys[..keys.len().min(NAMED_KEYS)].join(", ");
        let rest = if files > NAMED_KEYS as u64 { ", ..." } else { "" };
        line(out, label, format!("{} ({}{rest}): {what}", count(files, "file"), Plain(&named)))?;
    }
    write_foreign(out, summary.foreign_files)
}

fn write_foreign(out: &mut dyn Write, files: u64) -> io::Result<()> {
    let what = "that silversmith did not write had the name of an output, and went to state/replaced";
    if files > 0 { line(out, "Kept", format!("{} {what}", count(files, "file"))) } else { Ok(()) }
}

fn write_stats(out: &mut dyn Write, stats: &Stats) -> io::Result<()> {
    let mut text = format!("{} from {}", HumanCount(stats.records), HumanBytes(stats.bytes));
    if stats.rejected_records > 0 {
        text += &format!(", and {BAD}{} rejected{BAD:#}", HumanCount(stats.rejected_records));
    }
    if stats.rows > 0 {
        text += &format!(", {} written", count(stats.rows, "row"));
    }
    line(out, "Records", text)?;
    write_changes(out, stats)
}

/// The ways in which the output differs from the input. It writes nothing if there are none.
pub fn write_changes(out: &mut dyn Write, stats: &Stats) -> io::Result<()> {
    if stats.repairs.total() > 0 {
        let repairs = stats.repairs.iter().map(|(repair, times)| format!("{repair} ({})", HumanCount(times)));
        line(out, "Repaired", repairs.collect::<Vec<_>>().join(", "))?;
    }
    if !stats.conversions.is_empty() {
        let kinds = stats.conversions.iter().map(|(kind, times)| format!("{kind} ({})", HumanCount(times)));
        line(out, "Converted", kinds.collect::<Vec<_>>().join(", "))?;
    }
    if stats.untaken_records > 0 {
        line(out, "Left out", format!("{} that no table takes", count(stats.untaken_records, "record")))?;
    }
    if stats.marked_cells > 0 {
        let cells = count(stats.marked_cells, "cell");
        line(
            out,
            "Marked",
            format!("{cells} with ' so that a spreadsheet runs no formula (--for database marks none)"),
        )?;
    }
    Ok(())
}

pub fn write_merge(out: &mut dyn Write, summary: &merge::Summary) -> io::Result<()> {
    let mut written = format!("written from {}", count(summary.files, "file"));
    if summary.stats.rows > 0 {
        written += &format!(" ({})", count(summary.stats.rows, "row"));
    }
    let written = format!("{} {written}", if summary.written == 1 { "output" } else { "outputs" });
    let counts = [
        (summary.written, GOOD, written.as_str()),
        (summary.unchanged, Default::default(), "up to date"),
        (summary.removed, WARN, "removed, as no file merges there now"),
        (summary.pending, WARN, "left for the next run, as files kept changing"),
        (summary.failed, BAD, "failed"),
    ];
    if let Some(text) = tally(&counts) {
        line(out, "Merged", text)?;
    }
    for failure in &summary.failures {
        let problem = failure.report.as_ref().and_then(|report| report.errors.first());
        let detail = problem.map(|problem| format!(": {}", one_line(problem))).unwrap_or_default();
        writeln!(out, "  {}: {}{}", Plain(&failure.key), Plain(&failure.error), Plain(&detail))?;
    }
    write_rest(out, summary.failed, summary.failures.len())?;
    write_foreign(out, summary.foreign_files)?;
    if summary.left_out > 0 {
        let files = count(summary.left_out, "file");
        line(out, "Left out", format!("{BAD}{files}{BAD:#} in silver that a merged table cannot take"))?;
    }
    for file in &summary.left_out_files {
        let problem = file.report.as_ref().and_then(|report| report.errors.first());
        writeln!(out, "  {}: {}", Plain(&file.key), Plain(&problem.map_or_else(|| file.reason.to_string(), one_line)))?;
    }
    write_rest(out, summary.left_out, summary.left_out_files.len())?;
    write_changes(out, &summary.stats)?;
    for key in &summary.abandoned {
        warn(out, &format!("{key} is no longer kept up to date, as its table is not merged any more; delete it"))?;
    }
    write_unfilled(out, &summary.unfilled)
}

pub fn write_unfilled(out: &mut dyn Write, unfilled: &Unfilled) -> io::Result<()> {
    for (table, columns) in unfilled.iter() {
        warn(out, &format!("in the table {table}, no record filled {}", columns.join(", ")))?;
    }
    Ok(())
}

pub fn write_warnings(out: &mut dyn Write, warnings: &[String]) -> io::Result<()> {
    warnings.iter().try_for_each(|warning| warn(out, warning))
}

pub fn write_error(out: &mut dyn Write, error: &str) -> io::Result<()> {
    writeln!(out, "{BAD}{:<9}{BAD:#} {}", "Error", Plain(error))
}

pub fn write_recalled(out: &mut dyn Write, options: &[String]) -> io::Result<()> {
    if options.is_empty() { Ok(()) } else { line(out, "Options", format!("{}, as in the last run", options.join(" "))) }
}

pub fn write_dry_run(out: &mut dyn Write, dry_run: bool) -> io::Result<()> {
    if dry_run { line(out, "Dry run", "nothing was written or moved") } else { Ok(()) }
}

/// Tells how to learn more about the first rejected file. `errors` is that command with its options.
pub fn write_hint(
    out: &mut dyn Write,
    summary: &pipeline::BatchSummary,
    errors: impl Fn(&str) -> String,
) -> io::Result<()> {
    match summary.rejections.first() {
        Some(first) => line(out, "Details", errors(&format!("errors {}", crate::render::shell_word(&first.key)))),
        None if summary.rejected_earlier > 0 => line(out, "Details", errors("errors")),
        None => Ok(()),
    }
}

fn warn(out: &mut dyn Write, text: &str) -> io::Result<()> {
    writeln!(out, "{WARN}{:<9}{WARN:#} {}", "Warning", Plain(text))
}

fn write_rest(out: &mut dyn Write, total: u64, named: usize) -> io::Result<()> {
    match total.saturating_sub(named as u64) {
        0 => Ok(()),
        rest => writeln!(out, "  ... and {} more", HumanCount(rest)),
    }
}

/// "3 accepted, 2 rejected", leaving out what did not happen.
fn tally(counts: &[(u64, anstyle::Style, &str)]) -> Option<String> {
    let happened = counts.iter().filter(|(number, ..)| *number > 0);
    let parts: Vec<_> =
        happened.map(|(number, style, what)| format!("{style}{} {what}{style:#}", HumanCount(*number))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
