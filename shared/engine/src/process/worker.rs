//! All the work on one chunk: parse, validate, and render silver and rows into memory.

use xxhash_rust::xxh3::xxh3_128;

use super::boundary::Boundary;
use super::chunk::{Chunk, Ending};
use super::pass::Plan;
use crate::decode::{DecodeError, PackedPiece, invalid_utf8};
use crate::infer::Shapes;
use crate::parse::scan::PADDING;
use crate::parse::{Numbers, Parser, Value};
use crate::report::{Fault, LISTED_PROBLEMS, Position, Problem, Reason};
use crate::stats::{Repair, Repairs};
use crate::table::{ChunkRows, Refusal};
use crate::validate::Schema;
use crate::walk::{Consumer, Context, Cursor, Note, Shape, Stop, Walker};

/// Rows can be far larger than their records. A chunk pauses when its rows are this many times a chunk's size.
const MOST_GROWTH: usize = 8;

pub type Visitor<'a> = &'a mut dyn FnMut(Value<'_>);

/// What the sequencer knew when a chunk was read.
#[derive(Clone, Default)]
pub struct Forecast {
    /// Where the chunk probably starts. With none, the sequencer will do the work.
    pub cursor: Option<Cursor>,
    /// Where it starts in the file's text. Only the sequencer knows that.
    pub offset: Option<u64>,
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
    pub packed_silver: PackedPiece,
    pub rows: ChunkRows,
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
    pub located_repairs: Vec<(Repair, Position)>,
    pub notes: Vec<Note>,
    pub records: u64,
    pub rejected: u64,
    pub problems: Vec<(Reason, Position, Problem)>,
    pub problem_count: u64,
    /// For `uniqueItems` on the list of records: each one's number and hash.
    pub hashes: Vec<(u64, u128)>,
    pub shapes: Shapes,
}

impl Slot {
    /// Does the chunk, if the forecast says where it starts.
    pub fn work(&mut self, plan: &Plan, visit: Option<Visitor>) {
        let Some(mut cursor) = self.forecast.cursor.clone() else { return };
        self.result = ChunkResult::default();
        self.silver.clear();
        plan.tables.reset(&mut self.rows);

        let mut valid_start = String::new();
        let (text, damage) = checked_text(&mut self.chunk, &mut valid_start);
        let reading = plan.job.reading;
        let is_partial = text.is_partial;
        let mut parser = Parser::new(text.padded, is_partial, reading.limits.depth);
        if plan.most_located_repairs > 0 {
            parser.log_repairs();
        }
        let mut walker = Walker::new(&mut parser, &mut cursor, &plan.layout, &plan.late);
        walker.offset = self.forecast.offset;
        if plan.collects_late_values {
            walker.collect_late_values();
        }
        if let Some(form) = plan.rewritten_silver().filter(|_| !self.forecast.only_surveys) {
            walker.write_silver(form, &mut self.silver);
        }
        let (forecast, rows, result) = (&self.forecast, &mut self.rows, &mut self.result);
        let visit = visit.map(|visit| visit as Visitor);
        let mut handler = RecordHandler { plan, text: text.padded, forecast, rows, result, visit, fatal: None };
        let (consumed, stop) =
            if plan.by_line == Some(true) { walker.walk_lines(&mut handler) } else { walker.walk(&mut handler) };
        let (fatal, Walker { shape, notes, .. }) = (handler.fatal, walker);

        let stop = match (fatal, stop, damage) {
            (Some(fault), ..) | (None, Stop::Exhausted, Some(fault)) => Stop::Refused(fault),
            (None, stop, _) => stop,
        };
        let result = &mut self.result;
        if let Stop::Refused(fault) = &stop {
            result.fault_place = text.padded.get(..fault.offset).map(Position::after);
        }
        result.end = Position::after(&text.padded[..consumed]);
        (result.stop, result.consumed, result.shape, result.repairs) = (stop, consumed, shape, parser.repairs);
        result.notes = notes;
        if plan.most_located_repairs > 0 {
            result.located_repairs = positions(text.padded, parser.logged_repairs().to_vec());
        }
        parser.finish();
        result.cursor = cursor;
        self.rows.seal();
        if let Some(compression) = plan.compression.filter(|_| !self.silver.is_empty()) {
            self.packed_silver.pack(compression, &self.silver);
        }
    }
}

/// Turns offsets in `text` into positions, in order.
fn positions(text: &str, mut repairs: Vec<(Repair, usize)>) -> Vec<(Repair, Position)> {
    repairs.sort_by_key(|&(_, offset)| offset);
    let (mut passed, mut position) = (0, Position::default());
    let locate = |(repair, offset)| {
        position = position.then(Position::after(&text[std::mem::replace(&mut passed, offset)..offset]));
        (repair, position)
    };
    repairs.into_iter().map(locate).collect()
}

pub struct CheckedText<'a> {
    pub padded: &'a str,
    pub is_partial: bool,
}

/// The chunk's text as far as it is UTF-8, and what is wrong where it ends. `spare` holds a text that was cut short.
pub fn checked_text<'a>(chunk: &'a mut Chunk, spare: &'a mut String) -> (CheckedText<'a>, Option<Fault>) {
    let (length, is_end) = (chunk.text.len(), matches!(chunk.ending, Ending::End));
    let mut damage = match &chunk.ending {
        Ending::Broken(DecodeError::File(reason, message)) => {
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
    rows: &'a mut ChunkRows,
    result: &'a mut ChunkResult,
    visit: Option<Visitor<'a>>,
    /// Something that refuses the file whatever `reject` says.
    fatal: Option<Fault>,
}

impl Consumer for RecordHandler<'_> {
    #[inline]
    fn record(&mut self, record: Value<'_>, context: Context<'_>) -> bool {
        if self.fatal.is_some() {
            return false;
        }
        self.result.records += 1;
        let schema = self.plan.job.schema;
        let is_accepted = match schema.filter(|schema| !schema.accepts(record)) {
            None => self.write_rows(record, context),
            Some(schema) => self.explain(schema, record),
        };
        self.result.rejected += u64::from(!is_accepted);
        if is_accepted && schema.is_some_and(|schema| schema.list.unique_items) {
            self.result.hashes.push((self.result.records, xxh3_128(&record.canonical(Numbers::ByValue))));
        }
        if is_accepted {
            self.result.shapes.observe(record, self.plan.job.observe);
        }
        if let Some(visit) = &mut self.visit {
            visit(record);
        }
        is_accepted
    }

    fn unreadable_record(&mut self, fault: Fault) {
        self.result.records += 1;
        self.result.rejected += 1;
        self.note(fault.reason, || (fault.offset, Problem::new(fault.message)));
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.fatal.is_some() || self.rows.exceeds(MOST_GROWTH * self.plan.job.tuning.chunk_bytes)
    }
}

impl RecordHandler<'_> {
    /// Returns whether no table refused the record.
    #[inline]
    fn write_rows(&mut self, record: Value<'_>, context: Context<'_>) -> bool {
        let (number, only_surveys) = (self.result.records, self.forecast.only_surveys);
        let written = self.plan.tables.write(record, context, number, only_surveys, self.rows);
        written.map_err(|refusal| self.note_refusal(refusal, record)).is_ok()
    }

    #[cold]
    fn note_refusal(&mut self, refusal: Refusal<'_>, record: Value<'_>) {
        match refusal {
            Refusal::Record(reason, offset, problem) => self.note(reason, || (offset, *problem)),
            Refusal::Schema(schema) => drop(self.explain(schema, record)),
            // Which record crosses the limit depends on where the chunk began, so no place is given.
            Refusal::File(message) => self.fatal = Some(Fault { reason: Reason::Limit, offset: usize::MAX, message }),
        }
    }

    /// Notes how `record` fails the schema. Returns false, for its verdict.
    #[cold]
    fn explain(&mut self, schema: &Schema, record: Value<'_>) -> bool {
        for violation in schema.violations(record) {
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
