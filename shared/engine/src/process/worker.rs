//! All the work on one chunk: parse, validate, and render silver and rows into memory.

use xxhash_rust::xxh3::xxh3_128;

use super::boundary::Boundary;
use super::chunk::{Chunk, Ending};
use super::pass::Plan;
use crate::decode::{Broken, GzipPiece, invalid_utf8};
use crate::parse::scan::PADDING;
use crate::parse::{Numbers, Parser, Value};
use crate::report::{Fault, LISTED_PROBLEMS, Position, Problem, Reason};
use crate::stats::Repairs;
use crate::table::{Checkpoint, RowFault, Rows};
use crate::walk::{Consumer, Cursor, Shape, Stop, Walker};

/// Rows can be far larger than their records. A chunk pauses when its rows are this many times a chunk's size.
const MOST_GROWTH: usize = 8;

pub type Visitor<'a> = &'a mut dyn FnMut(Value<'_>);

/// What the sequencer knew when a chunk was read.
#[derive(Clone, Default)]
pub struct Forecast {
    /// Where the chunk probably starts. With none, the sequencer will do the work.
    pub cursor: Option<Cursor>,
    pub boundary: Boundary,
    /// The report has room for more problems.
    pub lists_problems: bool,
    /// The outputs are lost, so only problems and new columns matter.
    pub only_surveys: bool,
}

/// A chunk on its way through the workers, and memory for the next one.
#[derive(Default)]
pub struct Slot {
    pub chunk: Chunk,
    pub forecast: Forecast,
    pub result: ChunkResult,
    pub silver: Vec<u8>,
    pub packed_silver: GzipPiece,
    pub tables: Vec<Rows>,
}

/// Positions and record numbers count from the chunk's start.
#[derive(Default)]
pub struct ChunkResult {
    pub stop: Stop,
    /// How much of the text was walked, where that ends, and how the walk stood there.
    pub consumed: usize,
    pub end: Position,
    pub cursor: Cursor,
    /// Where the fault in `stop` lies.
    pub fault_place: Option<Position>,
    pub shape: Shape,
    pub repairs: Repairs,
    pub records: u64,
    pub rejected: u64,
    pub problems: Vec<(Reason, Position, Problem)>,
    pub problem_count: u64,
    /// For `uniqueItems` on the list of records: each one's number and hash.
    pub hashes: Vec<(u64, u128)>,
}

impl Slot {
    /// Does the chunk, if the forecast says where it starts.
    pub fn work(&mut self, plan: &Plan, visit: Option<Visitor>) {
        let Some(mut cursor) = self.forecast.cursor.clone() else { return };
        self.result = ChunkResult::default();
        self.silver.clear();
        self.tables.resize_with(plan.tables.len(), Rows::default);
        plan.tables.iter().zip(&mut self.tables).for_each(|(table, rows)| table.reset(rows));

        let mut valid_start = String::new();
        let (text, damage) = checked_text(&mut self.chunk, &mut valid_start);
        let reading = plan.job.reading;
        let is_partial = text.is_partial;
        let mut parser = Parser::new(text.padded, is_partial, reading.limits.depth);
        let mut walker = Walker::new(&mut parser, &mut cursor, &reading.records, &reading.limits);
        if let Some(form) = plan.rewritten_silver().filter(|_| !self.forecast.only_surveys) {
            walker.write_silver(form, &mut self.silver);
        }
        let (forecast, tables, result) = (&self.forecast, &mut self.tables, &mut self.result);
        let visit = visit.map(|visit| visit as Visitor);
        let mut handler = RecordHandler {
            plan,
            text: text.padded,
            forecast,
            tables,
            result,
            visit,
            checkpoints: Vec::new(),
            fatal: None,
        };
        let (consumed, stop) =
            if plan.by_line == Some(true) { walker.walk_lines(&mut handler) } else { walker.walk(&mut handler) };
        let (fatal, (shape, repairs)) = (handler.fatal, walker.findings());

        let stop = match (fatal, stop, damage) {
            (Some(fault), ..) | (None, Stop::Exhausted, Some(fault)) => Stop::Refused(fault),
            (None, stop, _) => stop,
        };
        let result = &mut self.result;
        if let Stop::Refused(fault) = &stop {
            result.fault_place = text.padded.get(..fault.offset).map(Position::after);
        }
        result.end = Position::after(&text.padded[..consumed]);
        (result.stop, result.consumed, result.shape, result.repairs) = (stop, consumed, shape, repairs);
        parser.finish();
        result.cursor = cursor;
        if plan.is_gzip && !self.silver.is_empty() {
            self.packed_silver.pack(&self.silver);
        }
    }
}

pub struct CheckedText<'a> {
    pub padded: &'a str,
    pub is_partial: bool,
}

/// The chunk's text as far as it is UTF-8, and what is wrong where it ends. `spare` holds a text that was cut short.
pub fn checked_text<'a>(chunk: &'a mut Chunk, spare: &'a mut String) -> (CheckedText<'a>, Option<Fault>) {
    let (length, is_end) = (chunk.text.len(), matches!(chunk.ending, Ending::End));
    let mut damage = match &chunk.ending {
        Ending::Broken(Broken::File(reason, message)) => {
            Some(Fault { reason: *reason, offset: length, message: message.clone() })
        }
        _ => None,
    };
    let bytes = chunk.text.padded();
    let padded = simdutf8::basic::from_utf8(bytes).unwrap_or_else(|_| {
        let (valid, fault) = invalid_utf8(&bytes[..length], is_end || damage.is_some());
        damage = match damage.take() {
            // The damage cut a character in two.
            Some(cause) if fault.reason == Reason::Truncated => Some(Fault { offset: fault.offset, ..cause }),
            _ => Some(fault),
        };
        spare.push_str(valid);
        spare.extend(['\0'; PADDING]);
        spare
    });
    (CheckedText { padded, is_partial: !is_end || damage.is_some() }, damage)
}

/// Decides on each record, and writes the rows of those that pass.
struct RecordHandler<'a> {
    plan: &'a Plan<'a>,
    text: &'a str,
    forecast: &'a Forecast,
    tables: &'a mut [Rows],
    result: &'a mut ChunkResult,
    visit: Option<Visitor<'a>>,
    checkpoints: Vec<Checkpoint>,
    /// Something that refuses the file whatever `reject` says.
    fatal: Option<Fault>,
}

impl Consumer for RecordHandler<'_> {
    #[inline]
    fn record(&mut self, record: Value<'_>) -> bool {
        if self.fatal.is_some() {
            return false;
        }
        self.result.records += 1;
        let schema = self.plan.job.schema;
        let is_accepted = if schema.is_none_or(|schema| schema.accepts(record)) {
            self.write_rows(record)
        } else {
            self.explain(record)
        };
        self.result.rejected += u64::from(!is_accepted);
        if is_accepted && schema.is_some_and(|schema| schema.list.unique_items) {
            self.result.hashes.push((self.result.records, xxh3_128(&record.canonical(Numbers::ByValue))));
        }
        if let Some(visit) = &mut self.visit {
            visit(record);
        }
        is_accepted
    }

    fn damaged_line(&mut self, fault: Fault) {
        self.result.records += 1;
        self.result.rejected += 1;
        self.note(fault.reason, || (fault.offset, Problem::new(fault.message)));
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.fatal.is_some()
            || self.tables.iter().any(|rows| rows.bytes() > MOST_GROWTH * self.plan.job.tuning.chunk_bytes)
    }
}

impl RecordHandler<'_> {
    /// Returns whether every table took the record. Those that can refuse one go first, so that it adds no column.
    #[inline]
    fn write_rows(&mut self, record: Value<'_>) -> bool {
        self.checkpoints.clear();
        for &index in &self.plan.table_order {
            let (table, rows) = (&self.plan.tables[index], &mut self.tables[index]);
            self.checkpoints.push(rows.checkpoint());
            let written = if self.forecast.only_surveys && table.is_automatic() {
                table.survey(record, rows).map(drop)
            } else {
                table.write(record, self.result.records, rows)
            };
            if let Err(fault) = written {
                self.take_back_rows(fault);
                return false;
            }
        }
        true
    }

    #[cold]
    fn take_back_rows(&mut self, fault: RowFault) {
        for (&index, &checkpoint) in self.plan.table_order.iter().zip(&self.checkpoints) {
            self.tables[index].restore(checkpoint);
        }
        match fault {
            RowFault::Record(reason, offset, message) => self.note(reason, || (offset, Problem::new(message))),
            // Which record crosses the limit depends on where the chunk began, so no place is given.
            RowFault::Table(message) => self.fatal = Some(Fault { reason: Reason::Limit, offset: usize::MAX, message }),
        }
    }

    /// Notes how `record` fails the schema. Returns false, for its verdict.
    #[cold]
    fn explain(&mut self, record: Value<'_>) -> bool {
        let plan = self.plan;
        for violation in plan.job.schema.iter().flat_map(|schema| schema.violations(record)) {
            if violation.exhausted_pattern() {
                let (offset, problem) = violation.describe();
                self.fatal = Some(Fault { reason: Reason::Limit, offset, message: problem.message });
                break;
            }
            self.note(Reason::Schema, || violation.describe());
        }
        false
    }

    fn note(&mut self, reason: Reason, describe: impl FnOnce() -> (usize, Problem)) {
        self.result.problem_count += 1;
        if self.forecast.lists_problems && self.result.problems.len() < LISTED_PROBLEMS {
            let (offset, problem) = describe();
            let problem = Problem { record: Some(self.result.records), ..problem };
            self.result.problems.push((reason, Position::after(&self.text[..offset]), problem));
        }
    }
}
