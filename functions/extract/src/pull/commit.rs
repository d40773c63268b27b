//! The order of a pull's writes: claim the state, commit the files, and only then move the state on.
//!
//! A crash between any two of them makes the next run fetch some records again, and never makes it skip one.

use std::time::Instant;

use jiff::Timestamp;
use pipeline::document::pulls::CompletePull;

use super::output::Output;
use super::{MAX_FAILED_RUNS, Pull};
use crate::delta::{self, MAX_REMEMBERED};
use crate::error::PullError;
use crate::paging::never_seen;
use crate::summary::Status;

/// How many complete pulls of each API stay listed, for a `load` that lags behind.
const LISTED_PULLS: usize = 5;
/// If so many parents are gone and none is not, access to them has more likely been lost.
const MAX_ALL_GONE: usize = 10;

impl Pull<'_> {
    pub(super) fn writes_nothing(&self) -> bool {
        self.options.dry_run || self.options.probe
    }

    /// Commits what has been fetched, and saves the lists that are left.
    pub(super) async fn checkpoint(&mut self) -> Result<(), PullError> {
        self.commit_outputs().await?;
        // A parent's watermark waits for the end of the pull, when all its children are in raw.
        self.move_watermarks(|has_children| !has_children);

        let counts: Vec<usize> = self.progress.members.iter().map(|member| member.waiting.len()).collect();
        for (index, list) in self.failed.drain(..) {
            self.progress.members[index].waiting.push_back(list);
        }
        let root = &self.progress.members[0];
        let read = root.waiting.front().and_then(|list| list.reading.as_ref()).map(|reading| reading.pager.records);
        self.state.unfinished_records = read.or(Some(root.files.iter().map(|file| file.records).sum()));
        self.state.progress = Some(self.progress.save(&self.secrets)?);
        // The lists that failed are saved with the rest, but not tried again in this run.
        for (index, (member, count)) in self.progress.members.iter_mut().zip(counts).enumerate() {
            self.failed.extend(member.waiting.drain(count..).map(|list| (index, list)));
        }
        self.last_checkpoint = Instant::now();
        self.write_state().await
    }

    /// A lone API leaves nothing behind that it fetched since its last checkpoint. A family keeps its work, so that
    /// the next run goes on with the parents that are left.
    pub(super) async fn save_after_failure(&mut self) -> Result<(), PullError> {
        let left = || self.failed.iter().map(|(_, list)| list).chain(self.progress.waiting());
        if !self.family.has_children() {
            let is_rewound = left().any(|list| list.reading.as_ref().is_none_or(|it| it.pager.pages() == 0));
            // With no page read at all, the API is down or refuses us, which says nothing about the saved progress.
            return if is_rewound && self.has_advanced { self.give_up_progress().await } else { Ok(()) };
        }
        let is_stuck = left().all(|list| list.failures > 0) && left().any(|list| list.failures >= MAX_FAILED_RUNS);
        let is_worth_saving = self.has_advanced || self.state.progress.is_some() && !self.has_restarted;
        if is_worth_saving && !self.has_lost_output {
            self.checkpoint().await?;
        }
        // Otherwise one parent that always fails would keep all newer records from being pulled.
        if is_stuck { self.give_up_progress().await } else { Ok(()) }
    }

    async fn give_up_progress(&mut self) -> Result<(), PullError> {
        if self.state.progress.is_some() {
            self.state.drop_progress();
            // If this write fails, the next run meets the same error and tries again.
            let _ = self.write_state().await;
        }
        Ok(())
    }

    /// For when every list has ended.
    pub(super) async fn finish(&mut self) -> Result<Status, PullError> {
        for index in 0..self.family.members.len() {
            if let Err(cause) = self.check_member(index) {
                self.summaries[index].error = Some(cause);
                return self.give_up_progress().await.map(|()| Status::Failed);
            }
        }
        let finished = Timestamp::now();
        self.list_complete_pulls(finished);
        self.commit_outputs().await?;

        self.move_watermarks(|_| true);
        for (member, progress) in self.family.members.iter().zip(&mut self.progress.members) {
            let Some(child) = self.state.children.get_mut(&member.name) else { continue };
            child.has_all_parents = true;
            child.has_answered |= progress.lists > 0;
            child.delivered = progress.newest.digests(i128::MAX, MAX_REMEMBERED);
            // A parent is given up when it is gone for the second time, and the API has answered for another.
            child.gone = std::mem::take(&mut progress.gone);
            child.gone.retain(|parent| member.is_under_delta && !(parent.is_retry && progress.lists > 0));
        }
        self.state.drop_progress();
        self.state.finished = Some(finished);
        self.write_state().await?;
        self.summaries[0].watermark = self.state.watermark.as_ref().map(|watermark| watermark.value.into());
        Ok(Status::Complete)
    }

    /// Looks for the mistakes in a member's settings that only all its lists together can show.
    fn check_member(&mut self, index: usize) -> Result<(), String> {
        let (member, progress) = (&self.family.members[index], &self.progress.members[index]);
        let api = &member.api;
        if let Some(child) = self.state.child(member).filter(|_| progress.lists == 0) {
            let gone = progress.gone.iter().filter(|parent| !parent.is_retry).count();
            if gone >= if child.has_answered { MAX_ALL_GONE } else { 2 } {
                return Err(format!(
                    "all {gone} parents seem to be gone: is `url` right, and may this account see it?"
                ));
            }
            if progress.skipped > 0 && progress.gone.is_empty() && !child.has_answered && !self.options.probe {
                return Err(
                    "no parent has the values that the request needs: is `for_each.values` a typo? If only some \
                            parents have children, say which with `for_each.where`"
                        .to_owned(),
                );
            }
        }
        let has_watermark =
            !progress.watermarks.is_empty() || self.state.child(member).is_some_and(|it| !it.watermarks.is_empty());
        if let Some(delta) = api.delta.as_ref().filter(|_| progress.lacks_delta_field && !has_watermark) {
            return Err(delta::never_found(delta));
        }
        if api.records_optional && progress.lists > 0 && !progress.has_list {
            self.summaries[index].warn("no page had a list at `records`, which `records_optional` allows".to_owned());
        }
        let Some(paging) = api.paging.as_ref().filter(|_| progress.lists > 0) else { return Ok(()) };
        match never_seen(&paging.scheme).filter(|_| !*self.state.paging_confirmed(member)) {
            Some(typo) if progress.suspects_typo && !self.options.probe => return Err(typo),
            Some(doubt) if !(paging.optional || paging.has_more.is_some() || api.total.is_some()) => {
                self.summaries[index].warn(doubt);
            }
            _ => {}
        }
        Ok(())
    }

    /// Done before the last files are committed, so that whoever is told of those files finds the pull listed.
    fn list_complete_pulls(&mut self, finished: Timestamp) {
        let members = self.family.members.iter().zip(&self.progress.members).zip(&self.outputs);
        let pulls = members.filter(|_| self.progress.is_exact).map(|((member, progress), output)| CompletePull {
            api: member.name.clone(),
            began: self.progress.began,
            finished,
            is_delta: member.is_under_delta || member.api.delta.is_some(),
            files: progress.files.iter().cloned().chain(output.as_ref().map(Output::file)).collect(),
        });
        self.state.pulls.splice(..0, pulls);
        self.state.pulls.truncate(LISTED_PULLS * self.family.members.len());
    }

    fn move_watermarks(&mut self, is_chosen: impl Fn(bool) -> bool) {
        let members = self.family.members.iter().zip(&mut self.progress.members);
        for (member, progress) in members.filter(|(member, _)| is_chosen(!member.children.is_empty())) {
            progress.watermarks.drain().for_each(|(list, watermark)| self.state.set_watermark(member, list, watermark));
        }
    }

    async fn commit_outputs(&mut self) -> Result<(), PullError> {
        if self.outputs.iter().all(Option::is_none) {
            return Ok(());
        }
        for (index, list) in self.lists_in_outputs.drain() {
            self.state.forget_delivered(&self.family.members[index], list);
        }
        // Of two overlapping runs, only one gets past this write, so older records never land on top of newer ones.
        self.write_state().await?;
        for index in 0..self.outputs.len() {
            let Some(output) = self.outputs[index].take() else { continue };
            let (file, summary) = (output.file(), &mut self.summaries[index]);
            let bytes = output.commit().await?;
            tracing::info!(api = summary.api, key = file.key, records = file.records, bytes, "wrote to raw");
            summary.records += file.records;
            summary.bytes += bytes;
            summary.files.push(file.key.clone());
            self.progress.members[index].files.push(file);
        }
        Ok(())
    }

    async fn write_state(&mut self) -> Result<(), PullError> {
        if self.writes_nothing() { Ok(()) } else { self.file.write(&self.state).await }
    }
}
