//! All that is stored about one key, gathered for a person who asks what happened to it.

use futures::stream::{StreamExt, TryStreamExt};
use indexmap::IndexSet;
use jiff::Timestamp;
use serde::Serialize;

use crate::archive::with_archive_of;
use crate::archive::{Manifest, is_litter};
use crate::blocking::unblock;
use crate::config::{Route, added_prefix, uploaded_name};
use crate::context::Pipeline;
use crate::error::Result;
use crate::error_store::Rejection;
use crate::names::REPORT_SUFFIX;
use crate::provenance::{Provenance, is_exact_copy};
use crate::receipts::{Index, Receipt};
use crate::safe_move::{is_waiting_in_raw, reason_to_leave, table_outputs, was_retired};
use crate::store::{self, Input, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// In raw, and not taken yet. The outputs, if any, are of an earlier upload.
    Waiting,
    /// In raw for good: it matches `ignore`, or is hidden or unfinished.
    Ignored,
    Accepted,
    Partial,
    Rejected,
    Retired,
}

pub struct FileState {
    pub key: String,
    pub stage: Stage,
    pub uploaded: Option<Timestamp>,
    pub silver: Option<Object>,
    /// The keys, in csv or parquet, of the files that hold its rows, merged ones too.
    pub tables: Vec<String>,
    pub rejection: Option<Rejection>,
    /// The bytes of the newest upload, unless they are no longer kept.
    pub original: Option<Input>,
    /// The keys in state of silver files that were displaced.
    pub earlier_versions: Vec<String>,
}

impl Pipeline {
    /// `None` if nothing is known of the key.
    pub async fn file_state(&self, key: &str) -> Result<Option<FileState>> {
        let (stores, names) = (&self.stores, self.names());
        let silver = stores.silver.head(&names.silver(key)).await?;
        let rejection = self.error_store().rejection(key).await?.filter(|rejection| rejection.csv.is_none());
        let waiting = if is_waiting_in_raw(self, key).await? { stores.raw.head(key).await? } else { None };
        let (stage, uploaded, original) = match (waiting, &rejection, &silver) {
            (Some(upload), ..) => {
                let stage = reason_to_leave(self, &upload).map_or(Stage::Waiting, |_| Stage::Ignored);
                (stage, Some(upload.modified), Some(Input::streamed(&stores.raw, upload)))
            }
            (_, Some(rejection), _) => {
                let stage = if rejection.partial { Stage::Partial } else { Stage::Rejected };
                (stage, Some(rejection.uploaded), self.error_store().original(rejection).await?)
            }
            (_, _, Some(silver)) => {
                let made_from = Provenance::recover(stores, silver).await?;
                (Stage::Accepted, Some(made_from.uploaded), self.original_of(silver, &made_from).await?)
            }
            _ if was_retired(self, key).await? => (Stage::Retired, None, None),
            _ => return Ok(None),
        };
        let tables = self.tables_with_rows_of(key, silver.is_some()).await?;
        let folder = format!("replaced/silver/{}/", names.silver(key));
        let mut earlier_versions: Vec<String> =
            stores.state.list(&folder).map_ok(|copy| copy.key).try_collect().await?;
        earlier_versions.retain(|copy| !copy[folder.len()..].contains('/'));
        earlier_versions.sort();
        Ok(Some(FileState {
            key: key.to_owned(),
            stage,
            uploaded,
            silver,
            tables,
            rejection,
            original,
            earlier_versions,
        }))
    }

    /// The keys of the members of the archive that last came as `key`. Empty if none did.
    pub async fn archive_members(&self, key: &str) -> Result<Vec<String>> {
        let (_, manifest) = Manifest::read(&self.stores, key).await?;
        Ok(manifest.iter().flat_map(Manifest::keys).filter(|member| !is_litter(member)).collect())
    }

    /// The keys of all the uploads of one name under `reused_key = "add"`, oldest first.
    pub async fn added_uploads(&self, name: &str) -> Result<Vec<String>> {
        let prefix = added_prefix(name);
        let mut files: Vec<Object> =
            self.stores.silver.list(&prefix).chain(self.stores.error.list(&prefix)).try_collect().await?;
        files.retain(|file| !file.key.ends_with(REPORT_SUFFIX));
        files.sort_by_key(|file| file.modified);
        Ok(IndexSet::<String>::from_iter(files.into_iter().map(|file| file.key)).into_iter().collect())
    }

    async fn tables_with_rows_of(&self, key: &str, is_in_silver: bool) -> Result<Vec<String>> {
        let mut tables: Vec<String> = table_outputs(self, key).await?.into_iter().map(|output| output.key).collect();
        if let (Route::Dataset(dataset, captures), true) = (self.config.route(key), is_in_silver) {
            for table in &dataset.tables {
                let Some(name) = table.merged_name(&captures) else { continue };
                let key = self.stores.merged_key(table, &name);
                tables.extend(self.stores.holding_table(&key).head(&key).await?.map(|merged| merged.key));
            }
        }
        Ok(tables)
    }

    async fn original_of(&self, silver: &Object, made_from: &Provenance) -> Result<Option<Input>> {
        let stores = &self.stores;
        // A replay may have read a repair by hand, which is not what was uploaded.
        if made_from.stamp.is_some()
            && let Some(upload) = self.still_in_input(made_from).await?
        {
            return Ok(Some(upload));
        }
        if is_exact_copy(silver) {
            return Ok(Some(Input::streamed(&stores.silver, silver.clone())));
        }
        let name = self.names().original(&made_from.key, made_from.uploaded, &made_from.source_version);
        if let Some(kept) = stores.state.head(&name).await? {
            return Ok(Some(Input::streamed(&stores.state, kept)));
        }
        self.still_in_input(made_from).await
    }

    /// A file that stays in its input is not copied, and is the original for as long as it has the same bytes.
    async fn still_in_input(&self, made_from: &Provenance) -> Result<Option<Input>> {
        let stores = &self.stores;
        let name = uploaded_name(&made_from.key);
        let (store, receipt) = match Receipt::read(stores, name).await? {
            Some(receipt) => (stores.raw.clone(), receipt),
            None => {
                let Some(receipt) = Index::read(stores).await?.receipts.remove(name) else { return Ok(None) };
                let Some(input) = receipt.input.location() else { return Ok(None) };
                (self.platform.open(&input)?, receipt)
            }
        };
        let store = with_archive_of(self, store, name).await?;
        let file =
            store.head(name).await?.filter(|file| file.size == receipt.size && receipt.output_key() == made_from.key);
        let Some(input) = file.map(|file| Input::streamed(&store, file)) else { return Ok(None) };
        let copy = input.clone();
        Ok((unblock(move || store::digest(copy.reader()?)).await? == receipt.digest).then_some(input))
    }
}
