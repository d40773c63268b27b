//! The steps that are particular to a file that stays where it is: comparing it with its receipt, and making a new one.

use std::io::{Cursor, Read};

use engine::Compression;
use jiff::{SignedDuration, Timestamp};

use super::attempt::{Attempt, Committed, FileOptions};
use super::recheck::rebuild_tables;
use super::reject::has_no_error;
use crate::context::Pipeline;
use crate::error::Result;
use crate::error_store::belong_together;
use crate::memory_budget::IN_MEMORY;
use crate::names::report_name;
use crate::outcome::{FileOutcome, Status};
use crate::provenance::Provenance;
use crate::receipts::{EarlierWork, Receipt, listing_hash};
use crate::store::{self, Input, Object};

/// The coarsest clock of any file system.
const COARSE_TICK: SignedDuration = SignedDuration::from_secs(2);

/// What earlier work says of an upload.
#[derive(Default)]
pub struct Recognised {
    /// The receipt of these very bytes, under this key or the one that they had before, perhaps uncompressed.
    pub same_bytes: Option<Receipt>,
    pub renamed_from: Option<Receipt>,
}

/// The receipt that the key has now.
pub async fn receipt_of(pipeline: &Pipeline, key: &str, earlier: &EarlierWork) -> Result<Option<Receipt>> {
    let alone = if pipeline.keeps_raw() { Receipt::read(&pipeline.stores, key).await? } else { None };
    Ok(alone.or_else(|| earlier.index.receipts.get(key).cloned()))
}

impl Attempt {
    pub async fn recognise(&self, receipt: Option<Receipt>, earlier: &EarlierWork) -> Result<Recognised> {
        let (object, EarlierWork { index, renames, .. }) = (&self.source.object, earlier);
        let mut renamed_from = renames.old_key_of(&object.key).map(|key| index.receipts[key].clone());
        let mut same_bytes = None;
        if receipt.as_ref().is_some_and(|receipt| receipt.size == object.size) || renames.has_size(index, object.size) {
            let digest = self.digest().await?;
            let own = receipt.filter(|receipt| receipt.digest == digest);
            if own.is_none() && renamed_from.is_none() {
                renamed_from = renames.find(&self.pipeline, index, object, digest).await.cloned();
            }
            same_bytes = own.or_else(|| renamed_from.clone().filter(|receipt| receipt.digest == digest));
        }
        if same_bytes.is_none()
            && renamed_from.is_none()
            && let Some(size) = renames.size_before_compression(index, object)
            && let Some(digest) = Box::pin(self.unpacked_digest(size)).await?
        {
            renamed_from = renames.find(&self.pipeline, index, object, digest).await.cloned();
            same_bytes = renamed_from.clone();
        }
        Ok(Recognised { same_bytes, renamed_from })
    }

    /// Of what a compressed source holds, reading no more than a byte past `size`. `None` if it does not unpack.
    async fn unpacked_digest(&self, size: u64) -> Result<Option<u128>> {
        let source = self.source.clone();
        let work = move || {
            let (mut reader, mut start) = (source.reader()?, Vec::new());
            reader.by_ref().take(Compression::MAGIC_BYTES as u64).read_to_end(&mut start)?;
            let Some(compression) = Compression::of(&start) else { return Ok(None) };
            let unpacked = compression.unpack(Box::new(Cursor::new(start).chain(reader)));
            // Damage is for the engine to report.
            Ok(unpacked.ok().and_then(|unpacked| store::digest(unpacked.take(size + 1)).ok()))
        };
        self.pipeline.compute(size <= IN_MEMORY, work).await
    }

    /// Whether silver and error show the receipt's upload, and no other that a run took without leaving a receipt.
    pub async fn shows(&self, receipt: &Receipt) -> Result<bool> {
        let (stores, names, key) = (&self.pipeline.stores, self.pipeline.names(), receipt.output_key());
        let is_ours =
            |output: &Object| Provenance::of_silver(output).is_ok_and(|from| from.is_upload(&self.provenance));
        let name = names.error(key).await?;
        let (original, report) = (stores.error.head(&name).await?, stores.error.head(&report_name(&name)).await?);
        let silver = stores.silver.head(&names.silver(key)).await?;
        let has_silver =
            silver.is_some_and(|silver| is_ours(&silver) && self.is_private_enough(&stores.silver, &silver));
        Ok(match (original, report) {
            (None, None) => has_silver,
            (Some(original), Some(report)) => {
                belong_together(&original, &report)
                    && is_ours(&report)
                    && (has_silver || receipt.status == Status::Rejected)
            }
            _ => false,
        })
    }

    /// For a source that is rejected again, although a replay has since got it through, perhaps after a repair by hand.
    /// If that silver file passes today's rules, it stays and its tables are brought up to date.
    pub async fn keep_replayed(&self, options: &FileOptions) -> Result<Option<FileOutcome>> {
        let (stores, key) = (&self.pipeline.stores, &self.provenance.key);
        let Some(silver) = stores.silver.head(&self.pipeline.names().silver(key)).await? else { return Ok(None) };
        let made_from = Provenance::of_silver(&silver)?;
        if made_from.stamp.is_none() || !made_from.is_upload(&self.provenance) || !has_no_error(stores, key, true).await
        {
            return Ok(None);
        }
        let options = FileOptions { dry_run: options.dry_run, validates_silver: true, ..FileOptions::default() };
        let outcome = rebuild_tables(&self.pipeline, Input::streamed(&stores.silver, silver), &options).await?;
        Ok((outcome.status == Status::Accepted).then_some(outcome))
    }

    pub fn committed_unless_dry(self, outcome: FileOutcome, receipt: Receipt, options: &FileOptions) -> Committed {
        if options.dry_run { outcome.into() } else { self.committed(outcome, Some(receipt)) }
    }

    pub async fn receipt(&self, status: Status, output_bytes: u64) -> Result<Receipt> {
        let (object, from) = (&self.source.object, self.adopted.as_ref().unwrap_or(&self.provenance));
        // Where times have whole seconds, a fresh file can change again and keep them. It is then read once more.
        let may_change_unseen = !self.source.store().capabilities().announces_uploads
            && object.changed.subsec_nanosecond() == 0
            && Timestamp::now().duration_since(object.changed) < COARSE_TICK;
        Ok(Receipt {
            key: object.key.clone(),
            added_as: (from.key != object.key).then(|| from.key.clone()),
            input: Default::default(),
            listing: if may_change_unseen { 0 } else { listing_hash(object) },
            size: object.size,
            digest: self.digest().await?,
            rules: self.pipeline.config.rules(),
            status,
            output_bytes,
            source_version: from.source_version.clone(),
            uploaded: from.uploaded,
            first_seen: from.first_seen,
        })
    }
}
