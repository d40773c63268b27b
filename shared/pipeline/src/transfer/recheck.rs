//! Putting right what overtaken workers left half done.
//!
//! A worker that stalls can wake up after a newer upload is finished, create one output and die. It can displace
//! nothing, but it can leave a silver file without its CSVs, or half an error. So a key that is rejected or used
//! again gets a note in `state/recheck/`, and a sweep looks at the key once every such worker must have ended.

use std::time::Duration;

use super::budget::IN_MEMORY;
use super::convert::per_file_tables;
use super::names::{Naming, hash, report_name};
use super::provenance::is_recorded;
use super::publish::{Move, Origin, unless_conflict};
use super::rejection::belong_together;
use super::watch::Care;
use super::{Error, FileOutcome, Pipeline, Provenance, Result, Status, new_stamp};
use crate::config::Route;
use crate::store::{Input, Object};

pub const NOTES: &str = "recheck/";

/// Longer than two Lambda invocations: the one that wrote the note, and one that began just before that one ended.
pub const RECHECK_AFTER: Duration = Duration::from_secs(35 * 60);

impl Pipeline {
    pub(super) async fn note_for_recheck(&self, key: &str) -> Result<()> {
        // The stamp gives a renewed note a new version, so that a sweep at work on the old one does not delete it.
        self.write_note(&format!("{NOTES}{}.json", hash(key)), key, new_stamp()).await
    }

    /// Acts on a note that was listed as old enough.
    pub(super) async fn recheck(&self, listed: &Object) -> Result<()> {
        let is_done = match self.read_note(&listed.key).await {
            Ok(Some((present, note))) if present.version == listed.version => self.put_right(&note.key).await?,
            Ok(_) => false,
            // Notes are not synced, so a power cut can leave one empty. It leaves no worker to guard against.
            Err(Error::Damaged { .. }) => true,
            Err(error) => return Err(error),
        };
        if is_done {
            unless_conflict(self.stores.state.delete(&listed.key, Some(&listed.version)).await)?;
        }
        Ok(())
    }

    /// False if the key is in use, so that nothing can be said yet.
    pub(super) async fn put_right(&self, key: &str) -> Result<bool> {
        let (error, name) = (&self.stores.error, self.error_name(key).await?);
        let report_name = report_name(&name);
        let look = || futures::future::try_join(error.head(&name), error.head(&report_name));
        let seen = look().await?;
        if self.is_in_raw(key).await? {
            return Ok(false);
        }
        let is_sound = match &seen {
            (Some(original), Some(report)) => belong_together(original, report),
            (None, None) => true,
            _ => false,
        };
        // Raw was empty between two equal looks, so no worker is about to complete this pair.
        if !is_sound && (look().await? != seen || !self.remove_error(seen.0.as_ref(), seen.1.as_ref(), true).await?) {
            return Ok(false);
        }
        self.align_tables(key).await?;
        Ok(true)
    }

    /// Rebuilds the key's CSVs if they were not made from its silver file. Says whether there is one.
    pub(super) async fn align_tables(&self, key: &str) -> Result<bool> {
        let Some(silver) = self.stores.silver.head(&self.silver_name(key, Naming::Careful)).await? else {
            return Ok(false);
        };
        let (Route::Dataset(dataset, _), true) = (self.config.route(key), is_recorded(&silver)) else {
            return Ok(true);
        };
        let provenance = Provenance::of_silver(&silver)?;
        let names: Vec<_> =
            per_file_tables(&dataset).map(|table| self.csv_name(&table.name, key, Naming::Careful)).collect();
        for name in names {
            let csv = self.stores.csv.head(&name).await?;
            if csv.as_ref().map(Provenance::of_csv).transpose()?.is_none_or(|csv| !csv.is_same_pass(&provenance)) {
                let _room = self.budget.side_job(silver.size).await;
                if let Some(source) = Input::fetch(&self.stores.silver, &silver.key, IN_MEMORY).await? {
                    self.rebuild_tables(source, &Care::default()).await?.log();
                }
                break;
            }
        }
        Ok(true)
    }

    /// Boxed, because a move can lead here and this is a move.
    pub(super) fn rebuild_tables<'a>(
        &'a self,
        silver: Input,
        care: &'a Care,
    ) -> futures::future::BoxFuture<'a, Result<FileOutcome>> {
        Box::pin(async move {
            let provenance = Provenance::recover(&self.stores, &silver.object).await?;
            let route @ Route::Dataset(..) = self.config.route(&provenance.key) else {
                return Ok(FileOutcome::new(&provenance.key, silver.object.size, Status::Ignored));
            };
            let attempt = Move::new(self, Origin::Silver, silver, provenance);
            let converted = attempt.convert(route, care).await;
            Ok(attempt.land(converted).await?.outcome)
        })
    }
}
