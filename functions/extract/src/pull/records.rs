//! What becomes of a list's records: which are written, and which lead to lists of their children.

use engine::{Document, Kind};
use pipeline::config::api::{Delta, ForEach};

use super::Pull;
use super::output::Output;
use super::progress::{List, Parent, Reading};
use crate::delta::{self, Delivered, DeltaTracker, DeltaValue, MAX_REMEMBERED};
use crate::digest::Digest;
use crate::error::PullError;
use crate::http::{ParentValues, Request, Unusable, fill_text};
use crate::paging::{Page, Pager, Step, never_seen};

/// How many parents that are gone a summary names.
const MAX_NAMED: usize = 100;
/// How many parents a probe tries.
const PROBED_PARENTS: usize = 3;

impl Pull<'_> {
    /// Gives a new pull what the last one left for it.
    pub(super) fn recall_last_pull(&mut self) {
        for (index, member) in self.family.members.iter().enumerate() {
            let Some(child) = self.state.child(member) else { continue };
            self.progress.members[index].delivered = Delivered::new(&child.delivered);
            for parent in child.gone.clone() {
                self.queue(index, Parent { is_retry: true, is_old: false, ..parent });
            }
        }
    }

    pub(super) fn start_reading(&mut self, index: usize, list: &List) -> Result<Box<Reading>, PullError> {
        let member = &self.family.members[index];
        let unfit = |_| PullError::Unproven("a parent's values do not fit the request".to_owned());
        let mut request = match &list.parent {
            None => Request::new(&member.api),
            Some(parent) => Request::for_parent(&member.api, &parent.values).map_err(unfit)?,
        };
        if let Some((delta, since)) = member.api.delta.as_ref().zip(self.asked_since(index, list)?) {
            let mut value = delta::parameter(delta, since);
            if let Some((parent, text)) = list.parent.as_ref().zip(value.as_str()) {
                value = fill_text(text, &parent.values).map_err(unfit)?.into();
            }
            request = request.with(&delta.param, value)?;
        }
        let pager = Pager::new(&member.api, request, *self.state.paging_confirmed(member))?;
        Ok(Box::new(Reading { pager, tracker: DeltaTracker::new(self.state.watermark(member, list.key())) }))
    }

    /// Sets a list back to its first page. The records that it has written will be recognised and left out.
    pub(super) fn rewind(&mut self, index: usize, list: &mut List) {
        let Some(earlier) = list.reading.take() else { return };
        let tracker = earlier.tracker.restarted(self.state.watermark(&self.family.members[index], list.key()));
        list.reading = self.start_reading(index, list).ok().map(|fresh| Box::new(Reading { tracker, ..*fresh }));
        list.rewritten = Delivered::new(&list.written);
        if list.written.len() >= MAX_REMEMBERED {
            self.progress.is_exact = false;
            self.summaries[index].warn("a long list is read again, so some records reach raw twice".to_owned());
        }
    }

    /// Whether this member, or one that depends on it, is new and so needs every parent, however old.
    fn needs_all_parents(&self, index: usize) -> bool {
        let mut children = self.family.subtree(index).into_iter().filter_map(|member| self.state.child(member));
        children.any(|child| !child.has_all_parents)
    }

    fn watermark_of(&self, index: usize, list: &List) -> Option<DeltaValue> {
        let member = &self.family.members[index];
        member.api.delta.as_ref().and(self.state.watermark(member, list.key())).map(|watermark| watermark.value)
    }

    fn lists_everything(&self, index: usize) -> bool {
        self.family.members[index].children.iter().any(|child| self.needs_all_parents(*child))
    }

    fn asked_since(&self, index: usize, list: &List) -> Result<Option<DeltaValue>, PullError> {
        let Some(delta) = &self.family.members[index].api.delta else { return Ok(None) };
        delta::since(delta, self.watermark_of(index, list).filter(|_| !self.lists_everything(index)))
    }

    /// Takes the records of a step, and says whether the list has ended.
    pub(super) fn take_step(
        &mut self,
        index: usize,
        list: &mut List,
        reading: &mut Reading,
        step: Option<Step>,
    ) -> Result<bool, PullError> {
        self.has_advanced = true;
        if let Some(Step { page, slipped }) = step {
            let summary = &mut self.summaries[index];
            summary.pages += u64::from(!page.records.is_empty());
            summary.shifts += u64::from(slipped.is_some());
            summary.repairs += page.repairs;
            self.progress.members[index].has_list |= page.has_list || page.is_blank;
            for page in [page].into_iter().chain(slipped) {
                self.take_page(index, list, &mut reading.tracker, page)?;
            }
        }
        *self.state.paging_confirmed(&self.family.members[index]) |= reading.pager.paging_confirmed;
        let has_ended = reading.pager.is_at_end() || self.options.probe;
        if has_ended {
            self.end_list(index, list, reading)?;
        }
        Ok(has_ended)
    }

    fn take_page(
        &mut self,
        index: usize,
        list: &mut List,
        tracker: &mut DeltaTracker,
        mut page: Page,
    ) -> Result<(), PullError> {
        let member = &self.family.members[index];
        // When everything is listed for a new child, this is what would have been asked from otherwise.
        let mut usual_since = None;
        if let Some(delta) = &member.api.delta {
            let records = page.records.iter().map(|record| (record.delta_value, record.digest));
            tracker.observe(delta, self.asked_since(index, list)?, page.clock, records)?;
            if let Some(watermark) = self.watermark_of(index, list).filter(|_| self.lists_everything(index)) {
                usual_since = delta::since(delta, Some(watermark))?;
            }
        }
        // A list with no delta of its own is as old, or as unchanged, as its parent.
        let parent = list.parent.as_ref().filter(|_| member.api.delta.is_none());
        let is_established = self.state.child(member).is_some_and(|child| child.has_all_parents);
        let fetched = std::mem::take(&mut page.records);
        if let Some(progress) = &self.options.progress {
            progress(fetched.len() as u64);
        }

        for record in fetched {
            let progress = &mut self.progress.members[index];
            let is_unchanged = tracker.was_delivered(record.digest)
                || parent.is_some_and(|parent| parent.is_unchanged) && progress.delivered.recognises(record.digest);
            let is_old = parent.is_some_and(|parent| parent.is_old && is_established)
                || usual_since.zip(record.delta_value).is_some_and(|(since, own)| own.value < since.value);
            let inherited = parent.and_then(|parent| parent.delta_value);
            let is_rewritten = list.rewritten.recognises(record.digest);
            if let Some(value) = inherited.filter(|_| !is_rewritten) {
                progress.newest.push(value, record.digest, MAX_REMEMBERED);
            }
            if !member.children.is_empty() {
                let (values, delta_value) = (ParentValues::new(), record.delta_value.or(inherited));
                let parent = Parent { values, delta_value, is_unchanged, is_old, is_retry: false };
                self.queue_children(index, &page.lines[record.line.clone()], &parent)?;
            }
            if (is_unchanged || is_old) && !self.options.probe {
                self.summaries[index].unchanged += 1;
            } else if !is_rewritten {
                if self.family.has_children() && list.written.len() < MAX_REMEMBERED {
                    list.written.push(record.digest);
                }
                page.records.push(record);
            }
        }

        if self.writes_nothing() {
            self.summaries[index].records += page.records.len() as u64;
        } else if !page.records.is_empty() {
            let output = match &mut self.outputs[index] {
                Some(output) => output,
                none => none.insert(Output::create(&self.stores.raw, &member.name)?),
            };
            output.append(&page)?;
            self.lists_in_outputs.insert((index, list.key()));
        }
        Ok(())
    }

    /// `line` is the parent record as it is written to raw, so paths can reach its own `_parent`.
    fn queue_children(&mut self, index: usize, line: &[u8], parent: &Parent) -> Result<(), PullError> {
        let too_deep = |_| PullError::Unproven("a parent record is nested too deeply".to_owned());
        let document = Document::parse(line.to_vec()).map_err(too_deep)?;
        let line = document.root();
        let record = line.at(0).filter(|_| line.kind() == Kind::Array).unwrap_or(line);
        let family = self.family;
        for &child in &family.members[index].children {
            let Some(ForEach { values, condition, .. }) = &family.members[child].api.for_each else { continue };
            let passes = condition.as_ref().map_or(Ok(true), |condition| condition.holds(record, None));
            let passes = passes.map_err(|obstacle| PullError::Unproven(format!("`for_each.where` {obstacle}")))?;
            self.summaries[child].filtered += u64::from(!passes);
            if !passes || parent.is_old && !self.needs_all_parents(child) {
                continue;
            }
            let values = values.iter().map(|(name, path)| {
                (name.clone(), path.first(record).map_or(serde_json::Value::Null, |value| value.to_serde()))
            });
            self.queue(child, Parent { values: values.collect(), ..parent.clone() });
        }
        Ok(())
    }

    fn queue(&mut self, index: usize, parent: Parent) {
        let member = &self.family.members[index];
        let (progress, summary) = (&mut self.progress.members[index], &mut self.summaries[index]);
        if let Err(unusable) = Request::for_parent(&member.api, &parent.values) {
            (progress.skipped, summary.skipped) = (progress.skipped + 1, summary.skipped + 1);
            return summary.warn(match unusable {
                Unusable::Missing(name) => format!("parents with no value for {{{name}}} are skipped"),
                Unusable::Unfit(name) => format!("parents whose value for {{{name}}} cannot be sent are skipped"),
            });
        }
        // An established child writes nothing for an old parent, so that visit must not stand in for a real one.
        let is_silent = parent.is_old && self.state.child(member).is_some_and(|child| child.has_all_parents);
        let has_enough = self.options.probe && progress.queued.len() >= PROBED_PARENTS;
        if !has_enough && progress.queued.insert(Digest::of_json(&(&parent.values, is_silent))) {
            progress.waiting.push_back(List { parent: Some(parent), ..List::default() });
        }
    }

    fn end_list(&mut self, index: usize, list: &List, reading: &mut Reading) -> Result<(), PullError> {
        let (member, Reading { pager, tracker }) = (&self.family.members[index], reading);
        if pager.is_at_end() {
            pager.check_total(&member.api, tracker.changed)?;
        }
        // A child's other lists may yet show that the path is right, so that is judged when the pull ends.
        if let Some(typo) = member.api.scheme().filter(|_| pager.suspects_typo && index == 0).and_then(never_seen) {
            return Err(PullError::Unproven(typo));
        }
        if let Some(delta) = &member.api.delta {
            self.hold_watermark(index, list, delta, tracker)?;
        }
        let progress = &mut self.progress.members[index];
        progress.suspects_typo |= pager.suspects_typo;
        progress.lists += 1;
        self.summaries[index].parents += u64::from(list.parent.is_some());
        Ok(())
    }

    fn hold_watermark(
        &mut self,
        index: usize,
        list: &List,
        delta: &Delta,
        tracker: &mut DeltaTracker,
    ) -> Result<(), PullError> {
        let (before, field) = (self.watermark_of(index, list), &delta.field);
        let summary = &mut self.summaries[index];
        // A parent that changes moves to the end of a sorted list, but its children are not fetched a second time.
        let sorted = delta.sorted && self.family.members[index].children.is_empty();
        let spare = if index == 0 { MAX_REMEMBERED } else { 0 };
        match tracker.finish(&Delta { sorted, ..delta.clone() }, before, spare, |warning| summary.warn(warning))? {
            Some(watermark) => drop(self.progress.members[index].watermarks.insert(list.key(), watermark)),
            None if tracker.lacking > 0 && index == 0 => return Err(PullError::Setup(delta::never_found(delta))),
            // A child's other lists may have the field, so that is judged when the pull ends.
            None => self.progress.members[index].lacks_delta_field |= tracker.lacking > 0,
        }
        let some = |count: u64| if index == 0 { count.to_string() } else { "some".to_owned() };
        if tracker.lacking > 0 {
            let count = some(tracker.lacking);
            summary.warn(format!("{count} records have no {field}, so a delta may miss changes to them"));
        }
        if tracker.stale > 0 {
            let count = some(tracker.stale);
            summary.warn(format!("{count} records are older than was asked for: does the API take `delta.param`?"));
        }
        Ok(())
    }

    pub(super) fn note_gone(&mut self, index: usize, list: List) {
        let Some(parent) = list.parent else { return };
        let summary = &mut self.summaries[index];
        summary.gone += 1;
        if summary.gone_parents.len() < MAX_NAMED {
            summary.gone_parents.push(parent.values.clone().into());
        }
        self.progress.members[index].gone.push(parent);
        self.has_advanced = true;
    }
}
