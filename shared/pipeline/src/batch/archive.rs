//! One archive's way out of raw or error: its members are a batch of their own, and it leaves when all are done.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream;

use super::scheduler::{Batch, Task};
use crate::archive::{Archive, Checkpoint, Contents, Manifest, Recorded, Retention, WithMembers, is_litter};
use crate::config::uploaded_name;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::error_store::belong_together;
use crate::names::report_name;
use crate::outcome::{FileOutcome, Status};
use crate::safe_move::{
    Committed, FileOptions, clear_rejection_of, commit_upload, reason_in_key, reason_to_leave, remove_error,
    replay_from_error, retire_former_members,
};
use crate::store::{Object, Stores};

/// A checkpoint follows each round of members. Rounds start small and double, so that even a short invocation gets on.
const FIRST_ROUND: usize = 16;
const LARGEST_ROUND: usize = 2_048;
const ROUND_BYTES_PER_MEMBER: u64 = 64 << 10;

impl Batch {
    /// As [`commit_upload`], for a key with an archive's name. Boxed, because a batch's worker starts a batch here.
    pub fn commit_archive<'a>(&'a self, key: &'a str, options: &'a FileOptions) -> BoxFuture<'a, Result<Committed>> {
        Box::pin(async move { unless_overtaken(key, self.commit_from_raw(key, options).await) })
    }

    /// As [`replay_from_error`], for a key with an archive's name.
    pub fn replay_archive<'a>(
        &'a self,
        key: &'a str,
        stored_as: &'a str,
        options: &'a FileOptions,
    ) -> BoxFuture<'a, Result<Committed>> {
        Box::pin(async move { unless_overtaken(key, self.commit_from_error(key, stored_as, options).await) })
    }

    async fn commit_from_raw(&self, key: &str, options: &FileOptions) -> Result<Committed> {
        let pipeline = self.pipeline();
        let untouched = |status| Ok(FileOutcome::new(key, options.size.unwrap_or(0), status).into());
        if let Some(status) = reason_in_key(pipeline, key) {
            return untouched(status);
        }
        let Some(object) = pipeline.stores.raw.head(key).await? else { return untouched(Status::Missing) };
        if let Some(outcome) = options.if_not_ready(&object) {
            return Ok(outcome.into());
        }
        let checkpoint = Checkpoint::read(&pipeline.stores, key).await?;
        if pipeline.keeps_raw() && checkpoint.has_finished(&object) && checkpoint.rules == pipeline.config.rules() {
            return untouched(Status::Unchanged);
        }
        let (_share, retention) = (pipeline.budget.archive(object.size).await, Retention::for_one_archive());
        let archive =
            Arc::new(Archive::open(pipeline, object, format!("{key}/"), options.allowance, &retention).await?);
        let mut recorded = Recorded::default();
        if !options.dry_run {
            if archive.has_members() {
                clear_rejection_of(pipeline, &archive).await?;
            }
            recorded = archive.record(pipeline).await?;
        }
        if !archive.has_members() {
            return commit_upload(&with_members(pipeline, &archive), key, options).await;
        }
        let mut checkpoint = match checkpoint {
            earlier if (&earlier.stamp, earlier.rules) == (&recorded.stamp, pipeline.config.rules()) => earlier,
            _ => Checkpoint { stamp: recorded.stamp, rules: pipeline.config.rules(), ..Checkpoint::default() },
        };
        let outcome = self.take_members(&archive, recorded.former, Some(&mut checkpoint), options).await?;
        if outcome.status != Status::Unpacked || options.dry_run {
            return Ok(outcome.into());
        }
        if pipeline.keeps_raw() {
            checkpoint.finished = Some(archive.manifest.upload.clone());
            checkpoint.write(&pipeline.stores, key).await?;
            return Ok(outcome.into());
        }
        Ok(Committed { upload: Some(archive.object.clone()), ..outcome.into() })
    }

    async fn commit_from_error(&self, key: &str, stored_as: &str, options: &FileOptions) -> Result<Committed> {
        let (pipeline, stores) = (self.pipeline(), &self.pipeline().stores);
        let as_one_file =
            async |refusal| replay_from_error(pipeline, key, stored_as, refusal, options).await.map(Committed::from);
        let original = stores.error.head(stored_as).await?;
        let report = pipeline.error_store().read_report(&report_name(stored_as)).await?;
        // An archive inside an archive has no manifest, and stays one file.
        let manifest = Manifest::read(stores, uploaded_name(key)).await?.1;
        let (Some(original), Some((report, rejection)), Some(manifest)) = (original, report, manifest) else {
            return as_one_file(None).await;
        };
        if !matches!(manifest.contents, Contents::Refused(_))
            || manifest.upload.version != rejection.source_version
            || !belong_together(&original, &report)
            || pipeline.config.is_ignored(key)
        {
            return as_one_file(None).await;
        }
        let _share = pipeline.budget.archive(original.size).await;
        let archive = Arc::new(Archive::open_rejected(pipeline, original, manifest).await?);
        if !archive.has_members() {
            return as_one_file(archive.refusal()).await;
        }
        let former = if options.dry_run { Vec::new() } else { archive.record(pipeline).await?.former };
        let outcome = self.take_members(&archive, former, None, options).await?;
        if outcome.status == Status::Unpacked && !options.dry_run {
            archive.confirm_newest().await?;
            remove_error(stores, Some(&archive.object), Some(&report), false).await?;
        }
        Ok(outcome.into())
    }

    /// The status is [`Status::Unpacked`] once every member is accounted for, durably.
    async fn take_members(
        &self,
        archive: &Arc<Archive>,
        former: Vec<String>,
        checkpoint: Option<&mut Checkpoint>,
        options: &FileOptions,
    ) -> Result<FileOutcome> {
        let (pipeline, key) = (self.pipeline(), &archive.manifest.key);
        let outcome = |status| FileOutcome::new(key, archive.object.size, status);
        let batch = self.for_members(&with_members(pipeline, archive));
        let is_complete = batch.run_in_rounds(archive, checkpoint.filter(|_| !options.dry_run)).await?;
        if let Some(first) = batch.first_failure() {
            return Err(Error::Member { archive: key.clone(), first });
        }
        if !is_complete {
            return Ok(outcome(if self.must_stop() { Status::Waiting } else { Status::Superseded }));
        }
        let retired_members = retire_former_members(pipeline, archive, former).await?;
        // A file that is ignored would have stayed in raw. A member cannot, so its archive is kept.
        let would_be_lost = |member: Object| reason_to_leave(pipeline, &member).is_some() && !is_litter(&member.key);
        if !options.dry_run && !pipeline.keeps_input() && archive.members().any(would_be_lost) {
            archive.keep_original(pipeline).await?;
        }
        Ok(FileOutcome { retired_members, ..outcome(Status::Unpacked) })
    }

    /// Whether every member after the checkpoint came to a verdict.
    async fn run_in_rounds(&self, archive: &Archive, mut checkpoint: Option<&mut Checkpoint>) -> Result<bool> {
        let pipeline = self.pipeline();
        let done_before = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.members_done);
        let mut members = archive.members().skip(done_before).peekable();
        let (mut started, mut most) = (0, FIRST_ROUND);
        while members.peek().is_some() {
            let (mut tasks, mut bytes) = (Vec::new(), 0);
            while tasks.len() < most && bytes < most as u64 * ROUND_BYTES_PER_MEMBER {
                let Some(member) = members.next() else { break };
                started += 1;
                if let Some(status) = reason_to_leave(pipeline, &member) {
                    self.done(&FileOutcome::new(&member.key, member.size, status));
                } else {
                    bytes += member.size;
                    tasks.push(Ok(Task::Ingest(member)));
                }
            }
            self.run(stream::iter(tasks)).await?;
            let has_more = members.peek().is_some();
            if self.verdicts() < started {
                // One member that fails does not hold up the others, but no checkpoint may pass it.
                if self.first_failure().is_none() || self.must_stop() {
                    return Ok(false);
                }
            } else if let Some(checkpoint) = checkpoint.as_mut().filter(|_| has_more) {
                checkpoint.members_done = done_before + started;
                checkpoint.write(&pipeline.stores, &archive.manifest.key).await?;
            }
            most = LARGEST_ROUND.min(2 * most);
        }
        Ok(self.verdicts() == started)
    }
}

fn with_members(pipeline: &Pipeline, archive: &Arc<Archive>) -> Pipeline {
    let raw = Arc::new(WithMembers::new(&pipeline.stores.raw, vec![Arc::clone(archive)], None));
    pipeline.with_stores(Stores { raw, ..pipeline.stores.clone() })
}

fn unless_overtaken(key: &str, result: Result<Committed>) -> Result<Committed> {
    match result {
        Err(error) if error.is_conflict() => Ok(FileOutcome::new(key, 0, Status::Superseded).into()),
        result => result,
    }
}
