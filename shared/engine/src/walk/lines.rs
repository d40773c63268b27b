//! JSON Lines with each line parsed alone, so that a damaged one cannot swallow or alter its neighbours.

use std::ops::Range;

use super::delivery::{Consumer, Discard};
use super::records::Records;
use super::walker::{Mode, Stop, Walker};
use crate::parse::Key;
use crate::report::{Fault, Reason};
use crate::stats::Repair;

/// How many lines vote on a file whose first line is damaged.
const SAMPLE_LINES: usize = 32;

/// How a walk went that left no trace.
struct DryRun {
    end: usize,
    stop: Stop,
    documents: u64,
    has_raw_control: bool,
    /// It met a wrapper that holds the file's only document.
    is_only_document: bool,
}

impl<'a> Walker<'a, '_> {
    /// As [`Self::walk`], but a line that cannot be read goes to the consumer, and the walk goes on.
    pub fn walk_lines(&mut self, consumer: &mut impl Consumer) -> (usize, Stop) {
        let mut pos = 0;
        while let Some(line) = self.line_at(pos) {
            if consumer.is_full() {
                return (pos, Stop::Full);
            }
            if line.len() > self.limits.record_bytes {
                return (pos, Stop::NotLines);
            }
            let line = match self.line(line, consumer) {
                Ok(last_line) => last_line,
                Err(stop) => return (pos, stop),
            };
            pos = self.parser.end.min(line.end + 1);
            self.pass_line_breaks(pos - line.end);
        }
        // A line longer than any record may still be an array that streams.
        if self.parser.end - pos > self.limits.record_bytes {
            return (pos, Stop::NotLines);
        }
        (pos, if self.parser.is_partial { Stop::Exhausted } else { self.end_of_file(pos) })
    }

    /// The whole line that starts at `pos`, without its line break.
    fn line_at(&self, pos: usize) -> Option<Range<usize>> {
        let rest = &self.parser.bytes[pos..self.parser.end];
        let is_last_line = !self.parser.is_partial && !rest.is_empty();
        memchr::memchr(b'\n', rest).or(is_last_line.then_some(rest.len())).map(|length| pos..pos + length)
    }

    fn within_line<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        let is_partial = std::mem::replace(&mut self.parser.is_partial, false);
        self.parser.within_line = true;
        let result = action(self);
        (self.parser.within_line, self.parser.is_partial) = (false, is_partial);
        result
    }

    /// Reads one line, and those that its document runs on to. Returns the last of them.
    fn line(&mut self, line: Range<usize>, consumer: &mut impl Consumer) -> Result<Range<usize>, Stop> {
        let start = self.within_line(|walker| walker.parser.skip_white_space(line.start));
        if start == line.end {
            return Ok(line);
        }
        let (indent, text) = (start - line.start, &self.parser.text[line.clone()]);
        if self.cursor.damage.allows_record(indent) && self.within_line(|walker| walker.lone_object(start, consumer)) {
            return self.cursor.damage.add_whole(indent, text).map(|()| line);
        }
        let DryRun { stop, documents, .. } = self.within_line(|walker| walker.dry_run(start));
        match stop {
            Stop::Refused(fault) if fault.reason == Reason::Truncated => {
                return self.unfinished_line(line, start, fault, consumer);
            }
            Stop::Refused(fault) => self.damaged_line(indent, text, false, fault, consumer)?,
            _ => {
                if documents > 0 {
                    self.cursor.damage.add_whole(indent, text)?;
                }
                self.within_line(|walker| walker.steps(start, consumer));
            }
        }
        Ok(line)
    }

    fn damaged_line(
        &mut self,
        indent: usize,
        text: &str,
        is_cut: bool,
        fault: Fault,
        consumer: &mut impl Consumer,
    ) -> Result<(), Stop> {
        // If this was the header row, the first record would be taken for it.
        if self.layout.has_header && self.layout.steps.is_empty() && self.cursor.header.is_none() {
            return Err(Stop::NotLines);
        }
        self.cursor.damage.add_damaged(indent, text, is_cut).map(|()| consumer.unreadable_record(fault))
    }

    /// A line that ends inside a document or comment was cut off, unless the lines after it complete that.
    #[cold]
    fn unfinished_line(
        &mut self,
        line: Range<usize>,
        start: usize,
        mut fault: Fault,
        consumer: &mut impl Consumer,
    ) -> Result<Range<usize>, Stop> {
        let DryRun { end, stop, documents, has_raw_control, .. } =
            self.until_line_break(|walker| walker.dry_run(start));
        let (reach, is_whole) = match &stop {
            Stop::Refused(fault) if fault.reason == Reason::Limit => (usize::MAX, false),
            Stop::Refused(fault) if fault.reason != Reason::Truncated => (fault.offset, false),
            Stop::Full => (end, true),
            stop => (self.parser.end, matches!(stop, Stop::Exhausted)),
        };
        if reach.saturating_sub(start) > self.limits.record_bytes {
            // An array or envelope of any size can stream, but not as a line.
            if self.parser.bytes[start] == b'[' || matches!(self.layout.reading.records, Records::At(_)) {
                return Err(Stop::NotLines);
            }
        } else if matches!(stop, Stop::Exhausted) && self.parser.is_partial {
            return Err(Stop::Exhausted);
        } else if is_whole {
            let last_line = self.line_at(end).unwrap_or(end..end);
            if has_raw_control {
                self.refuse_lines(line.start..last_line.end, consumer);
            } else {
                if documents > 0 {
                    self.cursor.damage.add_whole(start - line.start, &self.parser.text[last_line.clone()])?;
                }
                self.until_line_break(|walker| walker.steps(start, consumer));
            }
            return Ok(last_line);
        }
        // Only at its end is the file itself cut off.
        fault.reason = if line.end < self.parser.end { Reason::Syntax } else { Reason::Truncated };
        let text = &self.parser.text[line.clone()];
        self.damaged_line(start - line.start, text, true, fault, consumer).map(|()| line)
    }

    fn until_line_break<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        self.stops_at_line_break = true;
        let result = action(self);
        self.stops_at_line_break = false;
        result
    }

    /// Refuses lines that form a document only because a string runs across them. They could as well be two records
    /// that were each cut off.
    fn refuse_lines(&mut self, lines: Range<usize>, consumer: &mut impl Consumer) {
        let message = "a string runs across this line and others, which JSON Lines does not allow; write \\n";
        let mut offset = lines.start;
        for line in self.parser.text[lines].split_inclusive('\n') {
            if !line.trim().is_empty() {
                consumer.unreadable_record(Fault { reason: Reason::Syntax, offset, message: message.to_owned() });
            }
            offset += line.len();
        }
    }

    /// The usual line holds one object and nothing else, which needs no dry run.
    fn lone_object(&mut self, start: usize, consumer: &mut impl Consumer) -> bool {
        let is_record = self.parser.bytes[start] == b'{' && self.layout.reading.records == Records::Elements;
        if !is_record || self.cursor.wrapper.holds_one() {
            return false;
        }
        let repairs = self.parser.repairs;
        let parsed = self.parse(start, start, Key::default());
        let is_alone = parsed.is_ok_and(|after| self.parser.is_end(self.parser.skip_white_space(after)));
        if is_alone {
            self.deliver_document(Some(false), consumer);
        } else {
            self.parser.repairs = repairs;
        }
        is_alone
    }

    /// Walks from `start` and leaves no trace.
    fn dry_run(&mut self, start: usize) -> DryRun {
        let (documents, raw_controls) = (self.shape.documents, self.parser.repairs.count(Repair::RawControl));
        let (walked, _) = self.without_trace(Mode::DryRun, |walker| {
            let (end, stop) = walker.steps(start, &mut Discard);
            DryRun {
                end,
                stop,
                documents: walker.shape.documents - documents,
                has_raw_control: walker.parser.repairs.count(Repair::RawControl) > raw_controls,
                is_only_document: walker.cursor.wrapper.holds_one(),
            }
        });
        walked
    }

    /// Whether the file that starts with this text is JSON Lines; `None` if that takes more of it.
    ///
    /// It is when its first line is whole and another follows. After a damaged first line, most of the next ones
    /// must be whole, and must not look like the items of an array that the first line opened.
    pub fn is_json_lines(&mut self) -> Option<bool> {
        let mut sample: Vec<(&'a str, bool)> = Vec::new();
        let mut pos = 0;
        while sample.len() < if sample.first().is_some_and(|&(_, is_whole)| is_whole) { 2 } else { SAMPLE_LINES } {
            let line = match self.line_at(pos) {
                Some(line) if line.end <= self.limits.record_bytes => line,
                None if self.parser.is_partial && self.parser.end <= self.limits.record_bytes => return None,
                _ => break,
            };
            let walked = self.within_line(|walker| walker.dry_run(line.start));
            if walked.is_only_document && sample.is_empty() {
                return Some(false);
            }
            let is_whole = !matches!(walked.stop, Stop::Refused(_));
            if !is_whole || walked.documents > 0 {
                sample.push((self.parser.text[line.clone()].trim(), is_whole));
            }
            pos = self.parser.end.min(line.end + 1);
        }
        Some(match sample.as_slice() {
            [] | [_] => false,
            [(_, true), ..] => true,
            [(first, false), rest @ ..] => {
                let stands_alone =
                    |line: &str| !line.ends_with(',') && (line.starts_with('[') || !first.starts_with('['));
                let whole = rest.iter().filter(|&&(line, is_whole)| is_whole && stands_alone(line)).count();
                // One whole line may be the value of the first line's last key; two in a row would need a comma.
                let is_fault = |fault: &Fault| fault.reason != Reason::Truncated && fault.offset < pos;
                let is_apart = whole > 1 || matches!(&self.dry_run(0).stop, Stop::Refused(fault) if is_fault(fault));
                2 * whole >= rest.len() && is_apart && !first.ends_with('[')
            }
        })
    }
}
