//! One reading of a file from start to end, under a plan that its first chunk settles.

use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::sync::Mutex;

use super::boundary::Boundary;
use super::chunk::Chunker;
use super::ordered;
use super::outputs::Outputs;
use super::sequencer::{Halt, Sequencer, take_source_failure};
use super::tally::Tally;
use super::worker::{Forecast, Slot, Visitor, checked_text};
use super::{Job, Reject};
use crate::decode::Decoder;
use crate::parse::Parser;
use crate::report::{Problem, Reason, Report};
use crate::sync::lock;
use crate::table::{Survey, TableSet};
use crate::walk::{Cursor, SilverForm, Stop, Walker};

/// A job, and what has been decided about its file.
pub struct Plan<'j> {
    pub job: &'j Job<'j>,
    pub tables: TableSet<'j>,
    /// Whether it is still to be decided if automatic columns are too sparse.
    pub checks_density: bool,
    /// Whether each line is parsed alone, once that is known.
    pub by_line: Option<bool>,
    pub is_gzip: bool,
    rewrites_silver: bool,
}

#[expect(clippy::large_enum_variant, reason = "one for each pass, and it is taken apart at once")]
pub enum End<W> {
    /// The outputs are those that were asked for, all written but for their ends.
    Read(Option<Outputs<W>>, Tally),
    Rejected(Report),
    /// The plan has been revised, and the outputs were lost.
    Again,
}

type Finished<W> = (Option<Outputs<W>>, Tally);

impl<W> End<W> {
    /// For a plan that needs no revising unless its file changes.
    pub fn single(self) -> io::Result<Result<Finished<W>, Report>> {
        match self {
            Self::Read(outputs, tally) => Ok(Ok((outputs, tally))),
            Self::Rejected(report) => Ok(Err(report)),
            Self::Again => Err(super::changed_meanwhile()),
        }
    }
}

impl<'j> Plan<'j> {
    pub fn new(job: &'j Job<'j>) -> Self {
        let (limits, records) = (job.reading.limits, &job.reading.records);
        let tables = TableSet::new(&job.tables, &job.deferred_tables, job.captures, limits, records);
        let by_line = (job.reading.reject == Reject::File).then_some(false);
        Self { job, tables, checks_density: true, by_line, is_gzip: false, rewrites_silver: false }
    }

    /// The form in which silver is written, unless the input will be copied.
    pub fn rewritten_silver(&self) -> Option<SilverForm> {
        self.job.silver.filter(|_| self.rewrites_silver)
    }

    /// Whether the plan is to copy an input that turns out to need rewriting.
    pub fn misses_silver(&self, tally: &Tally) -> bool {
        !self.rewrites_silver && self.job.silver.is_some_and(|form| tally.needs_rewriting(form))
    }

    /// Works on the first chunk, and again after each change that it makes to the plan. Nothing has been written yet,
    /// so such a change costs no new pass.
    fn read_head(&mut self, chunker: &mut Chunker<impl Read>, head: &mut Slot) -> io::Result<()> {
        chunker.next(&mut head.chunk, Boundary::Unknown);
        head.forecast = Forecast { cursor: Some(Cursor::default()), lists_problems: true, ..Forecast::default() };
        loop {
            take_source_failure(head).map_or(Ok(()), Err)?;
            self.by_line = self.by_line.or_else(|| self.is_json_lines(head));
            if self.by_line.is_some() {
                head.work(self, None);
                let can_grow = !head.chunk.is_last() && head.chunk.text.len() <= self.job.reading.limits.record_bytes;
                let lacks_records = matches!(head.result.stop, Stop::Exhausted) && head.result.records == 0;
                if !(lacks_records && can_grow) {
                    if matches!(head.result.stop, Stop::Refused(_) | Stop::NotLines) || !self.adapt_to(head) {
                        return Ok(());
                    }
                    continue;
                }
            }
            chunker.extend(&mut head.chunk, Boundary::Unknown);
        }
    }

    fn is_json_lines(&self, head: &mut Slot) -> Option<bool> {
        let (reading, mut spare, is_last) = (self.job.reading, String::new(), head.chunk.is_last());
        let (text, damage) = checked_text(&mut head.chunk, &mut spare);
        let mut parser = Parser::new(text.padded, text.is_partial, reading.limits.depth);
        let verdict =
            Walker::new(&mut parser, &mut Cursor::default(), &reading.records, &reading.limits).is_json_lines();
        parser.finish();
        verdict.or((is_last || damage.is_some()).then_some(false))
    }

    /// Takes the first chunk's automatic columns and need for rewriting into the plan. Returns whether it changed.
    fn adapt_to(&mut self, head: &mut Slot) -> bool {
        let mut tally = Tally::default();
        tally.add(head, &self.tables);
        let mut is_changed = self.misses_silver(&tally);
        self.rewrites_silver |= is_changed;
        let mut survey = Survey::new(&self.tables);
        // The chunk has passed the same limit already.
        if survey.add(&self.tables, &head.rows).is_ok() && survey.outdates_rows(&self.tables) {
            (head.rows, is_changed) = (Default::default(), true);
        }
        self.tables.adopt(&mut survey);
        is_changed
    }
}

/// `open` makes the outputs once the plan is settled; with none, the pass only surveys.
pub fn run<W: Write + Send>(
    plan: &mut Plan,
    source: impl Read + Send,
    open: impl FnOnce(&Plan) -> io::Result<Option<Outputs<W>>>,
    visit: Option<Visitor>,
) -> io::Result<End<W>> {
    let job = plan.job;
    plan.tables.check()?;
    let decoder = Decoder::open(source, job.reading.encoding, &job.reading.limits)?;
    plan.is_gzip = decoder.is_gzip();
    let mut chunker = Chunker::new(decoder, job.tuning.chunk_bytes, job.reading.limits.record_bytes);
    let mut head = Slot::default();
    plan.read_head(&mut chunker, &mut head)?;

    let is_rejected = matches!(head.result.stop, Stop::Refused(_) | Stop::NotLines)
        || head.result.rejected > 0 && job.reading.reject == Reject::File;
    let outputs = if is_rejected { None } else { open(plan)? };
    let had_outputs = outputs.is_some();
    let mut sequencer = Sequencer::new(plan, outputs);
    let halt = drive(plan, &mut sequencer, chunker, head, visit);
    let Sequencer { outputs, mut tally, mut survey, .. } = sequencer;
    match halt {
        Halt::Failed(error) => return Err(error),
        Halt::Refused(report) => return Ok(End::Rejected(report)),
        Halt::NotLines => {
            *plan = Plan { by_line: Some(false), ..Plan::new(job) };
            return Ok(End::Again);
        }
        Halt::Finished => {
            if let Some(problem) = job.schema.and_then(|schema| tally.wrong_count(&schema.list)) {
                return Ok(End::Rejected(tally.refusal(Reason::Schema, problem)));
            }
            // With no good record there is nothing to send on, and the last good outputs should stay.
            if tally.stats.rejected_records > 0 && (job.reading.reject == Reject::File || tally.stats.records == 0) {
                return Ok(End::Rejected(tally.into_report().expect("a rejected record has a problem")));
            }
            if std::mem::take(&mut plan.checks_density)
                && let Err(message) = survey.check_density(&plan.tables)
            {
                return Ok(End::Rejected(tally.refusal(Reason::Limit, Problem::new(message))));
            }
        }
        Halt::Restart => {}
    }
    plan.rewrites_silver |= plan.misses_silver(&tally);
    tally.density = survey.density();
    plan.tables.adopt(&mut survey);
    Ok(if had_outputs && outputs.is_none() { End::Again } else { End::Read(outputs, tally) })
}

/// Commits the head and all that follows it.
fn drive<W: Write + Send>(
    plan: &Plan,
    sequencer: &mut Sequencer<W>,
    mut chunker: Chunker<impl Read + Send>,
    mut slot: Slot,
    mut visit: Option<Visitor>,
) -> Halt {
    // The head is cut anywhere, so the second chunk finishes its last record. Threads pay from the third on.
    let serial_chunks = if visit.is_some() { usize::MAX } else { 2 };
    if visit.is_some() {
        slot.forecast.cursor = None;
    }
    for chunk in 1.. {
        if let ControlFlow::Break(halt) =
            sequencer.commit(&mut slot, visit.as_mut().map(|visit| &mut **visit as Visitor))
        {
            return halt;
        }
        if chunk >= serial_chunks && plan.job.tuning.thread_count() > 1 {
            break;
        }
        chunker.next(&mut slot.chunk, sequencer.forecast().boundary);
        slot.forecast.cursor = None;
    }
    drop(slot);
    let forecast = Mutex::new(sequencer.forecast());
    let fill = |slot: &mut Slot| {
        slot.forecast = lock(&forecast).clone();
        chunker.next(&mut slot.chunk, slot.forecast.boundary);
        !slot.chunk.is_last()
    };
    let commit = |slot: &mut Slot| {
        let flow = sequencer.commit(slot, None);
        *lock(&forecast) = sequencer.forecast();
        flow
    };
    ordered::run(plan.job.tuning.thread_count(), fill, |slot| slot.work(plan, None), commit)
}
