//! Taking a file's outputs away: today's rules reject it, it was renamed, or it has left a mirrored input.
//!
//! A note comes first, by which `load` deletes the file's rows. Silver goes last, after a copy to `state/replaced/`, so
//! that a retirement that was cut off is recognised and done again.

use std::collections::HashMap;

use futures::stream::{StreamExt, TryStreamExt};
use indexmap::IndexSet;

use super::attempt::{Attempt, ReadFrom};
use super::commit::{TRIES, keep_replaced, unless_conflict};
use super::reject::remove_error;
use crate::config::Route;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::memory_budget::IN_MEMORY;
use crate::names::{hash, report_name};
use crate::note::Note;
use crate::provenance::{Provenance, is_recorded, stamp_in};
use crate::store::{self, Input, Object};

const NOTES: &str = "retired/";
const READS_AT_ONCE: usize = 32;

fn note_name(key: &str) -> String {
    format!("{NOTES}{}.json", hash(key))
}

/// Retired keys, each with its new key if the file was renamed.
pub type Retired = HashMap<String, Option<String>>;

impl Pipeline {
    /// The keys whose outputs were taken away, and that have not been accepted again since.
    pub async fn retired(&self) -> Result<Retired> {
        let keys = self.stores.state.list(NOTES).map(|listed| async move {
            let Some((_, note)) = Note::read(&self.stores, &listed?.key).await? else { return Ok(None) };
            let silver = self.stores.silver.head(&self.names().silver(&note.key)).await?;
            let renamed_to = Some(note.about).filter(|key| !key.is_empty());
            Ok::<_, Error>(silver.is_none().then_some((note.key, renamed_to)))
        });
        let keys: Vec<_> = keys.buffered(READS_AT_ONCE).try_collect().await?;
        Ok(keys.into_iter().flatten().collect())
    }
}

pub async fn was_retired(pipeline: &Pipeline, key: &str) -> Result<bool> {
    Ok(pipeline.stores.state.head(&note_name(key)).await?.is_some())
}

/// Removes all that stands for a key whose file is no longer in its input, its rejection too.
pub async fn retire(pipeline: &Pipeline, key: &str, renamed_to: Option<&str>) -> Result<()> {
    retire_if(pipeline, key, renamed_to, || async { Ok(()) }).await.map(drop)
}

/// As [`retire`], but only what was there before `confirm` succeeded. Says whether there was anything.
pub async fn retire_if<F: Future<Output = Result<()>>>(
    pipeline: &Pipeline,
    key: &str,
    renamed_to: Option<&str>,
    confirm: impl Fn() -> F,
) -> Result<bool> {
    let (stores, names) = (&pipeline.stores, pipeline.names());
    let name = names.error(key).await?;
    let (original, report) = (stores.error.head(&name).await?, stores.error.head(&report_name(&name)).await?);
    let tables = table_outputs(pipeline, key).await?;
    let silver = stores.silver.head(&names.silver(key)).await?;
    let has_rows = silver.is_some() || !tables.is_empty();
    if !has_rows && original.is_none() && report.is_none() {
        return Ok(false);
    }
    confirm().await?;
    if !remove_error(stores, original.as_ref(), report.as_ref(), true).await? {
        return Err(Error::Contended { place: stores.error.location().describe(&name) });
    }
    if has_rows {
        prepare(pipeline, key, renamed_to, silver.as_ref()).await?;
        confirm().await?;
        remove(pipeline, &tables, silver.as_ref()).await?;
    }
    Ok(true)
}

/// Removes the key's rows from the tables that do not take it any more.
pub async fn remove_from_other_tables(pipeline: &Pipeline, key: &str) -> Result<()> {
    let Route::Dataset(dataset, _) = pipeline.config.route(key) else { return Ok(()) };
    let own: Vec<_> =
        dataset.per_file_tables().map(|table| pipeline.stores.table_key(&table.name, table.format, key)).collect();
    let outputs = table_outputs_except(pipeline, key, &own).await?;
    remove(pipeline, &outputs, None).await
}

/// What silversmith wrote for the key in any table, whichever dataset it belonged to then.
pub async fn table_outputs(pipeline: &Pipeline, key: &str) -> Result<Vec<Object>> {
    table_outputs_except(pipeline, key, &[]).await
}

async fn table_outputs_except(pipeline: &Pipeline, key: &str, skipped: &[String]) -> Result<Vec<Object>> {
    let mut names = IndexSet::new();
    for table in pipeline.config.per_file_tables() {
        names.extend(table.possible_formats().map(|format| pipeline.stores.table_key(&table.name, format, key)));
    }
    names.retain(|name| !skipped.contains(name));
    let mut outputs = Vec::new();
    for name in names {
        outputs.extend(pipeline.stores.holding_table(&name).head(&name).await?.filter(is_recorded));
    }
    Ok(outputs)
}

async fn prepare(pipeline: &Pipeline, key: &str, renamed_to: Option<&str>, silver: Option<&Object>) -> Result<()> {
    let stores = &pipeline.stores;
    Note::write(stores, &note_name(key), key, renamed_to.unwrap_or_default().to_owned()).await?;
    stores.state.sync(&[note_name(key)]).await?;
    if let Some(silver) = silver {
        keep_replaced(stores, "silver", &stores.silver, silver).await?;
    }
    Ok(())
}

pub async fn remove(pipeline: &Pipeline, tables: &[Object], silver: Option<&Object>) -> Result<()> {
    for output in tables {
        // Someone else has replaced or removed it.
        unless_conflict(pipeline.stores.holding_table(&output.key).delete(&output.key, Some(&output.version)).await)?;
        pipeline.error_store().clear_load_failure(&output.key).await?;
    }
    if let Some(silver) = silver {
        pipeline.stores.silver.delete(&silver.key, Some(&silver.version)).await?;
    }
    Ok(())
}

impl Attempt {
    /// For a source that is now rejected: retires the outputs that it was given under earlier rules, if there are any.
    pub async fn retire_own_outputs(&self) -> Result<bool> {
        let (pipeline, key) = (&self.pipeline, &self.provenance.key);
        let (stores, name) = (&pipeline.stores, pipeline.names().silver(key));
        for _ in 0..TRIES {
            let Some(silver) = stores.silver.head(&name).await? else { return Ok(false) };
            let retired = async {
                if !self.is_source_of(&silver).await? {
                    return Ok(false);
                }
                let tables = table_outputs(pipeline, key).await?;
                self.confirm_newest().await?;
                // The replay that wrote this silver may yet delete the equal original in error. A recheck puts it back.
                if stamp_in(&silver.metadata).is_some() && self.read_from == ReadFrom::Raw && !pipeline.keeps_input() {
                    stores.state.sync(&[self.keep_original().await?]).await?;
                }
                prepare(pipeline, key, None, Some(&silver)).await?;
                remove(pipeline, &tables, None).await?;
                self.confirm_newest().await?;
                remove(pipeline, &[], Some(&silver)).await.map(|()| true)
            };
            match retired.await {
                // Only an overtaken source ends the attempt. A change to silver calls for another look.
                Err(error) if error.is_conflict() => self.confirm_newest().await?,
                retired => return retired,
            }
        }
        Err(Error::Contended { place: stores.silver.location().describe(&name) })
    }

    /// Whether `silver` was made from this very upload, or from an earlier one with the same bytes.
    async fn is_source_of(&self, silver: &Object) -> Result<bool> {
        let (stores, made_from) = (&self.pipeline.stores, Provenance::of_silver(silver)?);
        if !is_recorded(silver) || made_from.is_upload(&self.provenance) {
            return Ok(is_recorded(silver));
        }
        let original =
            self.pipeline.names().original(&self.provenance.key, made_from.uploaded, &made_from.source_version);
        let uploaded = match stores.state.head(&original).await? {
            Some(original) => Input::streamed(&stores.state, original),
            None => Input::streamed(&stores.silver, silver.clone()),
        };
        if uploaded.object.size != self.source.object.size {
            return Ok(false);
        }
        let is_small = uploaded.object.size <= IN_MEMORY;
        let digest = self.pipeline.compute(is_small, move || store::digest(uploaded.reader()?)).await?;
        Ok(digest == self.digest().await?)
    }
}
