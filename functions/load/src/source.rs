//! What one upload, or one merged group, gives a family: a CSV for each of its tables.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use merge::{Part, SilverListing};
use pipeline::store::{Input, Object};
use pipeline::{Pipeline, Provenance, odd_name};

use crate::fault::Fault;
use crate::ledger::{FileEntry, Stamp};
use crate::names::hex_digest;
use crate::summary::Outcome;
use crate::target::Target;

/// A CSV up to this size is fetched with its metadata, in one request. A larger one is streamed in its turn.
pub const PREFETCH_BYTES: u64 = 256 << 10;

pub const REQUESTS_AT_ONCE: usize = 32;

/// A source that has waited this long will not become ready by itself.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(2);

#[derive(Clone)]
pub struct Source {
    /// The upload that the first CSV was made from.
    pub provenance: Provenance,
    /// In the order of the family.
    pub csvs: Vec<Input>,
    /// For each CSV that is merged, its uploads in the order of its rows. The first release kept no such list.
    pub parts: Vec<Option<Vec<Part>>>,
}

/// Changes whenever one of these objects is written. It needs no metadata, so a listing can compute it.
pub fn listing_digest<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    let describe = |object: &Object| format!("{} {}\n", object.version, object.modified.as_second());
    hex_digest(&objects.into_iter().map(describe).collect::<String>())
}

/// For each key its source, or else what became of it.
pub async fn fetch_all(pipeline: &Pipeline, family: &[Target<'_>], keys: &[String]) -> Vec<Result<Source, Outcome>> {
    let fetches: Vec<_> = keys.iter().map(|key| Source::fetch(pipeline, family, key)).collect();
    let results = stream::iter(fetches).buffered(REQUESTS_AT_ONCE.div_ceil(family.len()));
    results.map(|result| result.unwrap_or_else(|fault| Err(Outcome::Failed(fault.to_string())))).collect().await
}

impl Source {
    async fn fetch(pipeline: &Pipeline, family: &[Target<'_>], key: &str) -> Result<Result<Self, Outcome>, Fault> {
        let root = family[0];
        let Some(first) = Self::fetch_csv(pipeline, key).await? else { return Ok(Err(Outcome::Skipped)) };
        if !root.owns(key, &first.provenance) {
            return Ok(Err(Outcome::Skipped));
        }
        let child_keys: Vec<_> = family[1..].iter().map(|child| first.key_of_child(root, *child)).collect();
        let fetches: Vec<_> = child_keys.iter().map(|key| Self::fetch_csv(pipeline, key)).collect();
        let children: Vec<_> = stream::iter(fetches).buffered(REQUESTS_AT_ONCE).try_collect().await?;
        let mut source = first;
        for (key, child) in child_keys.iter().zip(children) {
            match child {
                Some(child) if child.has_same_uploads(&source) => {
                    source.csvs.extend(child.csvs);
                    source.parts.extend(child.parts);
                }
                _ => {
                    return Ok(Err(source.waiting(format!(
                        "{key} is missing, or comes from another upload, and a nested table loads only as a whole; \
                         if nothing is writing it, `silversmith replay --from silver` does"
                    ))));
                }
            }
        }
        Ok(Ok(source))
    }

    /// A source of this one CSV.
    async fn fetch_csv(pipeline: &Pipeline, key: &str) -> Result<Option<Self>, Fault> {
        let fetched = Input::fetch(&pipeline.stores.csv, key, PREFETCH_BYTES).await.map_err(Fault::storage)?;
        let Some(csv) = fetched else { return Ok(None) };
        let provenance = Provenance::of_csv(&csv.object).map_err(Fault::storage)?;
        let parts = merge::parts_of(pipeline, &csv.object).await.map_err(Fault::storage)?;
        Ok(Some(Self { provenance, csvs: vec![csv], parts: vec![parts] }))
    }

    /// Where the store cannot take the usual key, the writers use a hash of the name.
    fn key_of_child(&self, root: Target<'_>, child: Target<'_>) -> String {
        let is_merged = root.table.merge.is_some();
        let root_name = if is_merged { &self.provenance.key } else { self.key() };
        match root.key_for(child, root_name).unwrap_or_default() {
            usual if self.csvs[0].store().accepts(&usual) => usual,
            usual if is_merged => format!("{}.csv", odd_name(&usual)),
            _ => format!("{}/{}.csv", child.table.name, odd_name(&self.provenance.key)),
        }
    }

    fn has_same_uploads(&self, other: &Self) -> bool {
        match (&self.parts[0], &other.parts[0]) {
            (Some(ours), Some(theirs)) => {
                // Only a table with a key has its parts in the order of their upload.
                let [ours, theirs] = [ours, theirs]
                    .map(|parts| parts.iter().map(|part| (&part.key, &part.version)).collect::<HashSet<_>>());
                ours == theirs
            }
            _ => {
                let (ours, theirs) = (&self.provenance, &other.provenance);
                ours.source_version == theirs.source_version && ours.order() == theirs.order()
            }
        }
    }

    /// The key of the first CSV, by which the ledger and the reports know the source.
    pub fn key(&self) -> &String {
        &self.csvs[0].object.key
    }

    /// Ledgers store this. On S3 equal bytes have equal versions, so the time of the upload is part of it.
    pub fn version(&self) -> String {
        let version = format!("{} {}", self.csvs[0].object.version, self.provenance.uploaded);
        match self.csvs[1..].iter().map(|csv| format!("{}\n", csv.object.version)).collect::<String>() {
            children if children.is_empty() => version,
            children => format!("{version} {}", hex_digest(&children)),
        }
    }

    pub fn listing_digest(&self) -> String {
        listing_digest(self.csvs.iter().map(|csv| &csv.object))
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::new(&self.provenance.order(), &self.provenance.key)
    }

    pub fn is_merged(&self) -> bool {
        merge::is_merged(&self.csvs[0].object)
    }

    /// Why a merged source must not be loaded, if it is out of date.
    pub fn staleness(&self, silver: &SilverListing) -> Option<Outcome> {
        let is_stale = |csv: &&Input| !silver.allows_loading(&csv.object, self.parts[0].as_deref());
        let stale = self.csvs.iter().find(is_stale)?;
        Some(
            self.waiting(format!(
                "{} is out of date, and is loaded once `merge` has written it again",
                stale.object.key
            )),
        )
    }

    fn waiting(&self, why: String) -> Outcome {
        let is_overdue = Timestamp::now().duration_since(self.csvs[0].object.modified) > LONGEST_WAIT;
        if is_overdue && !self.is_merged() { Outcome::Failed(why) } else { Outcome::Waiting(why) }
    }
}

/// A source that is new or has changed, with what the ledger says of its last load.
pub struct Change {
    pub source: Source,
    pub earlier: Option<FileEntry>,
}

impl Change {
    /// A file's stamp never falls, so a file always wins over its own earlier versions.
    pub fn stamp(&self) -> Stamp {
        self.earlier.iter().map(|earlier| earlier.stamp.clone()).fold(self.source.stamp(), Stamp::max)
    }

    /// The stamp of each run of rows, with the number of rows in it. The last run takes the rest.
    pub fn stamped_runs(&self) -> Vec<(Stamp, u64)> {
        match &self.source.parts[0] {
            Some(parts) => parts.iter().map(|part| (Stamp::new(&part.order, &part.key), part.rows)).collect(),
            None => vec![(self.stamp(), u64::MAX)],
        }
    }

    /// Whether the same upload was loaded before, so that only the rules can have changed its records.
    pub fn is_remade(&self) -> bool {
        let is_same = |earlier: &FileEntry| {
            earlier.stamp == self.source.stamp() && earlier.origin.is_upload_of(&self.source.provenance)
        };
        self.earlier.as_ref().is_some_and(is_same)
    }
}
