//! One reading of a file from start to end, under a plan that its first chunk settles.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::sync::Mutex;

use super::boundary::Boundary;
use super::chunk::Chunker;
use super::ordered;
use super::outputs::Outputs;
use super::sequencer::{Halt, Sequencer, take_source_failure};
use super::tally::Tally;
use super::worker::{Forecast, Slot, Visitor, checked_text};
use super::{Job, Reject, Source, changed_meanwhile, file_encoding};
use crate::decode::{Compression, Decoder, FileEncoding};
use crate::parse::Parser;
use crate::report::{Problem, Reason, Report};
use crate::sync::lock;
use crate::table::{Survey, TableSet};
use crate::walk::{Cursor, LateValues, Layout, SilverForm, Stop, Walker};

/// In chunks, how far the head grows in search of automatic columns.
const LONGEST_HEAD: usize = 8;

/// A job, and what has been decided about its file.
pub struct Plan<'j> {
    pub job: &'j Job<'j>,
    pub tables: TableSet<'j>,
    /// Whether it is still to be decided if automatic columns are too sparse.
    pub checks_density: bool,
    /// Whether each line is parsed alone, once that is known.
    pub by_line: Option<bool>,
    pub layout: Layout<'j>,
    pub late: LateValues,
    /// Whether this pass only looks for [`Self::late`] values.
    pub collects_late_values: bool,
    pub most_located_repairs: usize,
    /// The input's compression, which silver keeps.
    pub compression: Option<Compression>,
    encoding: Option<FileEncoding>,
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

impl<'j> Plan<'j> {
    pub fn new(job: &'j Job<'j>) -> Self {
        let (limits, records) = (job.reading.limits, &job.reading.records);
        let tables = TableSet::new(&job.tables, &job.deferred_tables, job.captures, limits, records);
        let by_line = (job.reading.reject == Reject::File).then_some(false);
        let uses_key = job.tables.iter().chain(&job.deferred_tables).any(|table| table.uses_record_key());
        Self {
            job,
            layout: Layout::new(job.reading, &tables.envelope_paths(), uses_key),
            tables,
            checks_density: true,
            by_line,
            late: LateValues::new(2 * job.tuning.chunk_bytes),
            collects_late_values: false,
            most_located_repairs: 0,
            compression: None,
            encoding: None,
            rewrites_silver: false,
        }
    }

    fn open<'s>(&mut self, source: &'s (impl Source + ?Sized)) -> io::Result<Chunker<'s>> {
        let Job { reading, tuning, .. } = self.job;
        let encoding = self.encoding.map_or_else(|| file_encoding(reading, source), Ok)?;
        let decoder = Decoder::open(source.open()?, encoding, &reading.limits)?;
        (self.encoding, self.compression) = (Some(encoding), decoder.compression());
        Ok(Chunker::new(decoder, tuning.chunk_bytes, reading.limits.record_bytes))
    }

    /// Reads the file for the envelope values that come long after their records. Returns a report if it cannot.
    fn collect_late_values(&mut self, source: &(impl Source + ?Sized)) -> io::Result<Option<Report>> {
        let (mut chunker, mut head) = (self.open(source)?, Slot::default());
        chunker.next(&mut head.chunk, Boundary::Unknown);
        self.collects_late_values = true;
        let mut sequencer = Sequencer::<io::Sink>::new(self, None);
        let halt = drive(self, &mut sequencer, chunker, head, None);
        (self.late, self.collects_late_values) = (sequencer.notebook.late, false);
        match halt {
            Halt::Failed(error) => Err(error),
            Halt::Refused(report) => Ok(Some(report)),
            _ => Ok(None),
        }
    }

    /// The form in which silver is written, unless the input will be copied.
    pub fn rewritten_silver(&self) -> Option<SilverForm> {
        self.job.silver.filter(|_| self.rewrites_silver)
    }

    /// Whether the plan is to copy an input that turns out to need rewriting.
    pub fn misses_silver(&self, tally: &Tally) -> bool {
        !self.rewrites_silver
            && !self.collects_late_values
            && self.job.silver.is_some_and(|form| tally.needs_rewriting(form))
    }

    /// Works on the first chunk, and again after each change that it makes to the plan. Nothing has been written yet,
    /// so such a change costs no new pass.
    fn read_head(&mut self, chunker: &mut Chunker, head: &mut Slot) -> io::Result<()> {
        chunker.next(&mut head.chunk, Boundary::Unknown);
        head.forecast =
            Forecast { cursor: Some(Cursor::default()), offset: Some(0), lists_problems: true, ..Forecast::default() };
        loop {
            take_source_failure(head).map_or(Ok(()), Err)?;
            self.by_line = self.by_line.or_else(|| self.is_json_lines(head));
            if self.by_line.is_some() {
                head.work(self, None);
                let can_grow = !head.chunk.is_last() && head.chunk.text.len() <= self.job.reading.limits.record_bytes;
                // More fields are likely to follow, and one that comes after the head costs a second pass.
                let lacks_columns = head.rows.is_still_widening(&self.tables)
                    && head.chunk.text.len() < LONGEST_HEAD * self.job.tuning.chunk_bytes;
                let needs_more =
                    matches!(head.result.stop, Stop::Exhausted) && (head.result.records == 0 || lacks_columns);
                if !(needs_more && can_grow) {
                    if head.result.stop.ends_pass() || !self.adapt_to(head) {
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
        let verdict = Walker::new(&mut parser, &mut Cursor::default(), &self.layout, &self.late).is_json_lines();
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
    source: &(impl Source + ?Sized),
    open: impl FnOnce(&Plan) -> io::Result<Option<Outputs<W>>>,
    visit: Option<Visitor>,
) -> io::Result<End<W>> {
    let job = plan.job;
    plan.tables.check()?;
    if let Some(problem) = &plan.layout.problem {
        return Ok(End::Rejected(Report::single(Reason::Schema, Problem::new(problem))));
    }
    let (mut chunker, mut head) = (plan.open(source)?, Slot::default());
    plan.read_head(&mut chunker, &mut head)?;

    let is_rejected = head.result.stop.ends_pass() || head.result.rejected > 0 && job.reading.reject == Reject::File;
    let outputs = if is_rejected { None } else { open(plan)? };
    let had_outputs = outputs.is_some();
    let mut sequencer = Sequencer::new(plan, outputs);
    let halt = drive(plan, &mut sequencer, chunker, head, visit);
    let Sequencer { outputs, mut tally, mut survey, .. } = sequencer;
    match halt {
        Halt::Failed(error) => return Err(error),
        Halt::Refused(report) => return Ok(End::Rejected(report)),
        Halt::NotLines => {
            *plan = Plan { by_line: Some(false), encoding: plan.encoding, ..Plan::new(job) };
            return Ok(End::Again);
        }
        Halt::NeedsLateValues => {
            drop(outputs);
            return Ok(plan.collect_late_values(source)?.map_or(End::Again, End::Rejected));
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

/// As [`run`], for outputs or a visitor that cannot start again. The plan must already know the automatic columns.
pub fn run_once<W: Write + Send>(
    plan: &mut Plan,
    source: &(impl Source + ?Sized),
    outputs: Option<Outputs<W>>,
    visit: Option<Visitor>,
) -> io::Result<Result<Tally, Report>> {
    if plan.layout.may_look_ahead()
        && let Some(report) = plan.collect_late_values(source)?
    {
        return Ok(Err(report));
    }
    match run(plan, source, |_| Ok(outputs), visit)? {
        End::Read(_, tally) => Ok(Ok(tally)),
        End::Rejected(report) => Ok(Err(report)),
        End::Again => Err(changed_meanwhile()),
    }
}

/// Commits the head and all that follows it.
fn drive<W: Write + Send>(
    plan: &Plan,
    sequencer: &mut Sequencer<W>,
    mut chunker: Chunker,
    mut slot: Slot,
    mut visit: Option<Visitor>,
) -> Halt {
    // The head is cut anywhere, so the second chunk finishes its last record. Threads pay from the third on.
    let serial_chunks = if visit.is_some() || plan.layout.counts_records { usize::MAX } else { 2 };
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
        slot.forecast = Forecast { offset: None, ..lock(&forecast).clone() };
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
