//! Problems as a compiler shows them: the cause, the place, and the text with a caret.

use std::io::{self, Write};

use engine::{Excerpt, Problem, Reading, Report, Source};
use pipeline::config::ConfigError;
use unicode_width::UnicodeWidthStr;

use crate::render::{BAD, BOLD, DIM, Lines, Plain, count};

/// Each excerpt reads the file up to its place.
const SHOWN_PROBLEMS: usize = 5;
/// Characters on each side of the caret, so that an excerpt fits on one line of a terminal.
const BEFORE_CARET: usize = 48;
const AFTER_CARET: usize = 22;

/// Writes why `name` was rejected, quoting it if `original` is at hand.
pub fn write_report(
    out: &mut dyn Write,
    name: &str,
    report: &Report,
    original: Option<(&Reading, &dyn Source)>,
) -> io::Result<()> {
    let shown = &report.errors[..report.errors.len().min(SHOWN_PROBLEMS)];
    for problem in shown {
        let excerpt = match (original, problem.line, problem.column) {
            (Some((reading, source)), Some(line), Some(column)) => engine::excerpt(reading, source, line, column)?,
            _ => None,
        };
        writeln!(out, "{BAD}error[{}]{BAD:#}: {BOLD}{}{BOLD:#}", report.reason, Plain(&problem.message))?;
        write_place(out, name, problem.line, problem.column, excerpt)?;
        if let Some(note) = whereabouts(problem) {
            writeln!(out, "{:1$} {DIM}={DIM:#} {note}", "", gutter(problem.line))?;
        }
        writeln!(out)?;
    }
    match report.total_errors.saturating_sub(shown.len() as u64) {
        0 => Ok(()),
        rest => writeln!(out, "... and {}\n", count(rest, "more problem")),
    }
}

pub fn write_config_error(out: &mut dyn Write, error: &ConfigError) -> io::Result<()> {
    for problem in &error.problems {
        writeln!(out, "{BAD}error{BAD:#}: {BOLD}{}{BOLD:#}", Lines(&problem.message))?;
        if problem.line.is_some() {
            write_place(out, &error.name, problem.line, problem.column, problem.excerpt.clone())?;
        } else if let Some(excerpt) = &problem.excerpt {
            write_excerpt(out, "", excerpt)?;
        }
    }
    Ok(())
}

/// The problem on one line, for a list.
pub fn one_line(problem: &Problem) -> String {
    match problem.pointer.as_deref() {
        Some(pointer) if !pointer.is_empty() && !problem.message.contains(pointer) => {
            format!("{problem} (at {pointer})")
        }
        _ => problem.to_string(),
    }
}

fn whereabouts(problem: &Problem) -> Option<String> {
    let parts = [
        problem.record.map(|record| format!("record {record}")),
        problem
            .pointer
            .as_deref()
            .filter(|pointer| !pointer.is_empty())
            .map(|pointer| format!("at {}", Plain(pointer))),
        problem.keyword.as_deref().map(|keyword| format!("schema keyword `{}`", Plain(keyword))),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|note| !note.is_empty())
}

fn gutter(line: Option<u64>) -> usize {
    line.unwrap_or(1).to_string().len()
}

/// An excerpt may start in mid-line, so it does not tell the column.
fn write_place(
    out: &mut dyn Write,
    name: &str,
    line: Option<u64>,
    column: Option<u64>,
    excerpt: Option<Excerpt>,
) -> io::Result<()> {
    let margin = " ".repeat(gutter(line));
    let position: String = line.iter().chain(&column).map(|number| format!(":{number}")).collect();
    writeln!(out, "{margin}{DIM}-->{DIM:#} {}{position}", Plain(name))?;
    excerpt.zip(line).map_or(Ok(()), |(excerpt, line)| write_excerpt(out, &line.to_string(), &excerpt))
}

/// `line` is the number to show beside the text. A flag has none.
fn write_excerpt(out: &mut dyn Write, line: &str, excerpt: &Excerpt) -> io::Result<()> {
    let margin = " ".repeat(line.len());
    let (before, after) = excerpt.text.split_at(excerpt.caret);
    let start = before.char_indices().rev().nth(BEFORE_CARET).map(|(offset, c)| offset + c.len_utf8());
    let before = start.map_or(before.to_owned(), |start| format!("…{}", &before[start..]));
    let end = after.char_indices().nth(AFTER_CARET).map(|(offset, _)| offset);
    let after = end.map_or(after.to_owned(), |end| format!("{}…", &after[..end]));
    let [before, after] = [before, after].map(|part| Plain(&part.replace('\t', "    ")).to_string());
    writeln!(out, "{DIM}{line} |{DIM:#} {before}{after}")?;
    writeln!(out, "{margin} {DIM}|{DIM:#} {}{BAD}^{BAD:#}", " ".repeat(before.width()))
}
