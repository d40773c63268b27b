//! What the confirmed chunks of a file add up to.

use super::boundary::Boundary;
use super::worker::Slot;
use crate::infer::Shapes;
use crate::report::{LISTED_PROBLEMS, Position, Problem, Reason, Report};
use crate::stats::{Repair, Stats};
use crate::table::{Density, TableSet};
use crate::validate::ListRules;
use crate::walk::{Shape, SilverForm};

#[derive(Default)]
pub struct Tally {
    pub stats: Stats,
    pub shapes: Shapes,
    /// For each table and named column, whether any record had it.
    pub filled: Vec<Vec<bool>>,
    /// Of the first table, if its columns are automatic. It is set when the pass ends.
    pub density: Density,
    /// Where the next chunk starts.
    pub place: Position,
    pub located_repairs: Vec<(Repair, Position)>,
    shape: Shape,
    is_transcoded: bool,
    report: Option<Report>,
    seen: foldhash::HashMap<u128, u64>,
}

impl Tally {
    /// Records accepted or not.
    pub fn records_read(&self) -> u64 {
        self.stats.records + self.stats.rejected_records
    }

    pub fn add(&mut self, slot: &Slot, tables: &TableSet) {
        let result = &slot.result;
        for (reason, place, problem) in &result.problems {
            let problem =
                Problem { record: problem.record.map(|record| record + self.records_read()), ..problem.clone() };
            let report = self.report.get_or_insert(Report { reason: *reason, errors: Vec::new(), total_errors: 0 });
            if report.errors.len() < LISTED_PROBLEMS {
                report.errors.push(problem.at(self.place.then(*place)));
            }
        }
        if let Some(report) = &mut self.report {
            report.total_errors += result.problem_count;
        }
        self.located_repairs.extend(result.located_repairs.iter().map(|&(repair, at)| (repair, self.place.then(at))));
        self.place = self.place.then(result.end);
        self.is_transcoded = slot.chunk.is_transcoded;
        self.shape = Shape {
            documents: self.shape.documents + result.shape.documents,
            outer_line_breaks: self.shape.outer_line_breaks + result.shape.outer_line_breaks,
            uneven_lines: self.shape.uneven_lines || result.shape.uneven_lines,
            has_separators: self.shape.has_separators || result.shape.has_separators,
            has_containers: self.shape.has_containers || result.shape.has_containers,
            // One huge record should not widen the search for boundaries for ever.
            largest_record: result.shape.largest_record.max(self.shape.largest_record - self.shape.largest_record / 4),
        };
        self.stats.bytes = slot.chunk.stored_bytes;
        self.stats.records += result.records - result.rejected;
        self.stats.rejected_records += result.rejected;
        self.stats.repairs += result.repairs;
        slot.rows.add_to(tables, &mut self.stats, &mut self.filled);
    }

    pub fn lists_problems(&self) -> bool {
        self.report.as_ref().is_none_or(|report| report.errors.len() < LISTED_PROBLEMS)
    }

    fn has_documents_across_lines(&self) -> bool {
        self.place.line - 1 > self.shape.outer_line_breaks
    }

    pub fn boundary(&self) -> Boundary {
        if self.shape.documents > 1 && self.place.line > 1 && !self.has_documents_across_lines() {
            Boundary::LineBreak
        } else {
            Boundary::among_records(self.shape.largest_record)
        }
    }

    /// Whether the input so far is not what silver must be.
    pub fn needs_rewriting(&self, form: SilverForm) -> bool {
        let Shape { documents, uneven_lines, has_separators, has_containers, .. } = self.shape;
        let is_lines = !uneven_lines && !self.has_documents_across_lines();
        let has_form = match form {
            SilverForm::Documents => is_lines || documents <= 1,
            SilverForm::Lines => is_lines && !has_containers,
        };
        !has_form
            || has_separators
            || self.is_transcoded
            || self.stats.rejected_records > 0
            || self.stats.repairs.total() > 0
    }

    /// For `uniqueItems`: the first record in the chunk that repeats an earlier one. Call it before [`Self::add`].
    pub fn repeated_record(&mut self, slot: &Slot) -> Option<Problem> {
        let before = self.records_read();
        slot.result.hashes.iter().find_map(|&(number, hash)| {
            let earlier = self.seen.insert(hash, before + number)?;
            Some(Problem {
                record: Some(before + number),
                ..list_problem("uniqueItems", format!("this record repeats record {earlier}"))
            })
        })
    }

    pub fn wrong_count(&self, rules: &ListRules) -> Option<Problem> {
        let count = self.records_read();
        let (keyword, demand) = match rules.max_items {
            Some(most) if count > most => ("maxItems", format!("at most {most}")),
            _ if count < rules.min_items => ("minItems", format!("at least {}", rules.min_items)),
            _ => return None,
        };
        Some(list_problem(keyword, format!("the schema asks for {demand} records, and the file has {count}")))
    }

    pub fn into_report(self) -> Option<Report> {
        self.report
    }

    /// The report for a file that `problem` refuses whole. It comes first, since it gives the reason.
    pub fn refusal(&mut self, reason: Reason, problem: Problem) -> Report {
        let mut refusal = Report::single(reason, problem);
        if let Some(earlier) = self.report.take() {
            refusal.errors.extend(earlier.errors.into_iter().take(LISTED_PROBLEMS - 1));
            refusal.total_errors += earlier.total_errors;
        }
        refusal
    }
}

fn list_problem(keyword: &str, message: String) -> Problem {
    Problem { keyword: Some(keyword.to_owned()), ..Problem::new(message) }
}
