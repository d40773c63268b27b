//! Takes the chunks in order: confirms each one's guess or does it again, and writes what it made.

use std::io::{self, Write};
use std::ops::ControlFlow;

use super::Reject;
use super::boundary::Boundary;
use super::chunk::{Ending, Text};
use super::outputs::Outputs;
use super::pass::Plan;
use super::tally::Tally;
use super::worker::{Forecast, Slot, Visitor};
use crate::decode::DecodeError;
use crate::report::{Position, Problem, Reason, Report};
use crate::table::{RecordsBefore, Survey};
use crate::walk::{Cursor, Notebook, Stop};

/// Why no more chunks are wanted.
pub enum Halt {
    Finished,
    Refused(Report),
    NotLines,
    NeedsLateValues,
    /// Only a new pass can make use of the rest.
    Restart,
    Failed(io::Error),
}

pub struct Sequencer<'p, W> {
    plan: &'p Plan<'p>,
    /// Dropped as soon as they can no longer become right.
    pub outputs: Option<Outputs<W>>,
    pub tally: Tally,
    pub survey: Survey,
    pub notebook: Notebook,
    cursor: Cursor,
    /// How much of the file's text has been walked.
    offset: u64,
    /// Text that the chunks so far left unfinished.
    pending: Text,
    /// How long `pending` must be for another try, so that a huge record is not parsed once for each chunk.
    retry_at: usize,
}

impl<'p, W: Write> Sequencer<'p, W> {
    pub fn new(plan: &'p Plan<'p>, outputs: Option<Outputs<W>>) -> Self {
        Self {
            plan,
            outputs,
            tally: Tally::default(),
            survey: Survey::new(&plan.tables),
            notebook: Notebook::new(&plan.late),
            cursor: Cursor::default(),
            offset: 0,
            pending: Text::default(),
            retry_at: 0,
        }
    }

    /// For the next chunk. For those after it, it is a good guess.
    pub fn forecast(&self) -> Forecast {
        Forecast {
            cursor: (self.pending.len() == 0).then(|| self.cursor.clone()),
            offset: Some(self.offset),
            boundary: if self.plan.by_line == Some(true) { Boundary::LineBreak } else { self.tally.boundary() },
            lists_problems: self.tally.lists_problems(),
            only_surveys: self.outputs.is_none(),
        }
    }

    pub fn commit(&mut self, slot: &mut Slot, mut visit: Option<Visitor>) -> ControlFlow<Halt> {
        if let Some(error) = take_source_failure(slot) {
            return ControlFlow::Break(Halt::Failed(error));
        }
        let mut is_confirmed = self.pending.len() == 0 && slot.forecast.cursor.as_ref() == Some(&self.cursor);
        if self.pending.len() > 0 {
            self.pending.push(slot.chunk.text.as_bytes());
            if self.pending.len() < self.retry_at && !slot.chunk.is_last() {
                return ControlFlow::Continue(());
            }
            std::mem::swap(&mut self.pending, &mut slot.chunk.text);
            self.pending.truncate(0);
        }
        loop {
            if !std::mem::take(&mut is_confirmed) {
                slot.forecast = self.forecast();
                slot.work(self.plan, visit.as_mut().map(|visit| &mut **visit as Visitor));
            }
            self.absorb(slot)?;
            slot.chunk.text.drop_front(slot.result.consumed);
            if !matches!(slot.result.stop, Stop::Full) {
                break;
            }
        }
        if slot.chunk.is_last() {
            return ControlFlow::Break(Halt::Finished);
        }
        if slot.chunk.text.len() > 0 {
            std::mem::swap(&mut self.pending, &mut slot.chunk.text);
        }
        self.retry_at = (2 * self.pending.len()).min(self.plan.job.reading.limits.record_bytes + 1);
        ControlFlow::Continue(())
    }

    fn absorb(&mut self, slot: &mut Slot) -> ControlFlow<Halt> {
        let (plan, job) = (self.plan, self.plan.job);
        let start = self.tally.place;
        let before = RecordsBefore { read: self.tally.records_read(), accepted: self.tally.stats.records };
        let repeated = self.tally.repeated_record(slot);
        self.tally.add(slot, &plan.tables);
        match self.tally.shapes.count() {
            // Most files have one chunk, whose shapes need no copying.
            0 => std::mem::swap(&mut self.tally.shapes, &mut slot.result.shapes),
            _ => self.tally.shapes.absorb(&slot.result.shapes),
        }
        self.tally.located_repairs.truncate(plan.most_located_repairs);
        self.cursor = std::mem::take(&mut slot.result.cursor);
        if let Err(offset) = self.notebook.add(slot.result.notes.drain(..), self.offset) {
            let within = Position::after(&String::from_utf8_lossy(&slot.chunk.text.as_bytes()[..offset]));
            let problem = Problem::new("this key came earlier in the same object, so two records claim it");
            return ControlFlow::Break(Halt::Refused(
                self.tally.refusal(Reason::Syntax, problem.at(start.then(within))),
            ));
        }
        self.offset += slot.result.consumed as u64;

        let refusal = match (repeated, self.survey.add(&plan.tables, &slot.rows), &slot.result.stop) {
            (_, _, Stop::NotLines) => return ControlFlow::Break(Halt::NotLines),
            (_, _, Stop::NeedsLateValues) => return ControlFlow::Break(Halt::NeedsLateValues),
            (Some(problem), ..) => Some((Reason::Schema, problem)),
            (_, Err(message), _) => Some((Reason::Limit, Problem::new(message))),
            (_, _, Stop::Refused(fault)) => {
                let problem = Problem::new(&fault.message);
                Some((
                    fault.reason,
                    slot.result.fault_place.into_iter().fold(problem, |problem, place| problem.at(start.then(place))),
                ))
            }
            _ => None,
        };
        if let Some((reason, problem)) = refusal {
            return ControlFlow::Break(Halt::Refused(self.tally.refusal(reason, problem)));
        }

        let is_rejected = job.reading.reject == Reject::File && self.tally.stats.rejected_records > 0;
        let misses_silver = plan.misses_silver(&self.tally);
        // Only the whole file shows whether it is too sparse, and until then its rows would cost too much.
        let looks_sparse = plan.checks_density && self.survey.looks_sparse(&plan.tables);
        if is_rejected || misses_silver || looks_sparse || self.survey.outdates_rows(&plan.tables) {
            self.outputs = None;
        }
        // A rejected file is read on to count its problems, and automatic columns are best all found in this pass.
        if misses_silver && !is_rejected && !plan.tables.has_automatic_columns() {
            return ControlFlow::Break(Halt::Restart);
        }
        match self.outputs.as_mut().map(|outputs| outputs.write(plan, slot, before, &mut self.tally.stats)) {
            Some(Err(error)) => ControlFlow::Break(Halt::Failed(error)),
            _ => ControlFlow::Continue(()),
        }
    }
}

pub fn take_source_failure(slot: &mut Slot) -> Option<io::Error> {
    match std::mem::take(&mut slot.chunk.ending) {
        Ending::Broken(DecodeError::Source(error)) => Some(error),
        ending => {
            slot.chunk.ending = ending;
            None
        }
    }
}
