//! Streams one group's silver files, in order, into an upload that is not yet committed.

use std::io::{self, Write};
use std::sync::Arc;

use engine::{Captures, Merger, Reading, Stats};
use futures::{StreamExt, stream};
use pipeline::store::{self, Input, Upload};
use pipeline::{Pipeline, Provenance};

use crate::plan::{Group, Member};
use crate::{Error, LeftOut, Options, Part, Progress};

/// A file up to this size is fetched whole, ahead of its turn. A larger one is streamed when its turn comes.
const PREFETCHED_FILE_BYTES: u64 = 1 << 20;
const PREFETCH_BYTES: u64 = 4 << 20;
const MOST_PREFETCHES: u64 = 32;

pub struct Builder<'a> {
    pub pipeline: &'a Pipeline,
    pub options: &'a Options,
    pub group: &'a Group,
    /// The group's files that go into the CSV, in the order of their rows.
    pub members: &'a [Arc<Member>],
    /// Takes a file that was replaced since the listing as it is now, so that a busy group is merged at last. The
    /// fingerprint then describes the listing, and the next run builds the group again.
    pub takes_newer_files: bool,
}

pub struct Draft {
    pub upload: Box<dyn Upload>,
    pub stats: Stats,
    pub merger: Merger,
    /// The files that the table could not take. If there are any, `upload` is of no use.
    pub left_out: Vec<LeftOut>,
    pub parts: Vec<Part>,
}

struct File {
    key: String,
    order: String,
    input: Input,
    reading: Reading,
    captures: Captures,
}

#[derive(Clone, Copy)]
enum Pass {
    /// Finds the automatic columns, which the header needs.
    Survey,
    Append,
}

impl Builder<'_> {
    pub async fn build(mut self, upload: Box<dyn Upload>) -> Result<Draft, Error> {
        let merger = Merger::new(self.group.table.definition.clone());
        let mut draft = Draft { upload, stats: Stats::default(), merger, left_out: Vec::new(), parts: Vec::new() };
        if draft.merger.needs_survey() {
            // Both passes must see the same records.
            self.takes_newer_files = false;
            draft = self.pass(Pass::Survey, draft).await?;
            if !draft.left_out.is_empty() {
                return Ok(draft);
            }
        }
        draft.stats.marked_cells = draft.merger.write_header(&mut draft.upload).map_err(store::Error::from)?;
        let mut draft = self.pass(Pass::Append, draft).await?;
        let is_small = self.group.bytes() <= PREFETCHED_FILE_BYTES;
        let finish = move || draft.merger.finish(&mut draft.upload).map(|()| draft);
        Ok(self.pipeline.compute(is_small, finish).await.map_err(store::Error::from)?)
    }

    async fn pass(&self, pass: Pass, mut draft: Draft) -> Result<Draft, Error> {
        let sizes = self.members.iter().map(|member| member.size);
        let largest = sizes.filter(|&size| size <= PREFETCHED_FILE_BYTES).max().unwrap_or(0);
        let ahead = (PREFETCH_BYTES / largest.max(1)).min(MOST_PREFETCHES) as usize;
        let mut batches =
            stream::iter(self.members.to_vec()).map(|member| self.fetch(member)).buffered(ahead).ready_chunks(ahead);
        while let Some(batch) = batches.next().await {
            let files = batch.into_iter().collect::<Result<Vec<File>, Error>>()?;
            let bytes = files.iter().map(|file| file.input.object.size).sum();
            let work = move || files.iter().try_for_each(|file| draft.take(pass, file)).map(|()| draft);
            draft = self.pipeline.compute(bytes <= PREFETCHED_FILE_BYTES, work).await?;
            if let (Pass::Append, Some(progress)) = (pass, &self.options.progress) {
                progress(Progress::Read(bytes));
            }
            // Small files in a folder never wait for anything, and the deadline is looked at only between polls.
            tokio::task::yield_now().await;
        }
        Ok(draft)
    }

    async fn fetch(&self, member: Arc<Member>) -> Result<File, Error> {
        let silver = &self.pipeline.stores.silver;
        let input = Input::fetch(silver, member.stored_as(), PREFETCHED_FILE_BYTES).await?;
        let input = input
            .filter(|input| input.object.readers == member.readers)
            .filter(|input| self.takes_newer_files || input.object.version == member.version)
            .ok_or_else(|| store::Error::Conflict { place: silver.location().describe(member.stored_as()) })?;
        let dataset = &self.group.dataset;
        let provenance = Provenance::of_silver(&input.object)?;
        let (reading, order) = (provenance.silver_reading(dataset), provenance.order());
        let captures = dataset.pattern.captures(&member.key).expect("the key was routed to this dataset");
        let captures = captures.with_uploaded(provenance.uploaded);
        Ok(File { key: member.key.clone(), order, input, reading, captures })
    }
}

impl Draft {
    fn take(&mut self, pass: Pass, File { key, order, input, reading, captures }: &File) -> Result<(), Error> {
        let place = || input.store().location().describe(&input.object.key);
        // After a file that is left out, the pass goes on only to find any others.
        let out: &mut (dyn Write + Send) = if self.left_out.is_empty() { &mut self.upload } else { &mut io::sink() };
        let outcome = match pass {
            Pass::Survey => self.merger.survey(reading, input),
            Pass::Append => self.merger.append(reading, captures, input, out),
        };
        match (outcome.map_err(|error| store::Error::io(place(), error))?, pass) {
            (Ok(stats), Pass::Append) => {
                let version = input.object.version.clone();
                self.parts.push(Part { key: key.clone(), version, order: order.clone(), rows: stats.rows });
                self.stats += stats;
            }
            (Ok(_), Pass::Survey) => {}
            (Err(report), _) => {
                self.left_out.push(LeftOut {
                    key: key.clone(),
                    reason: report.reason,
                    is_new: true,
                    report: Some(report),
                });
            }
        }
        Ok(())
    }
}
