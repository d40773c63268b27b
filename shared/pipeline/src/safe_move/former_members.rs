//! Retiring what earlier uploads of an archive left, and its newest upload does not replace.

use futures::stream::{self, StreamExt, TryStreamExt};

use super::attempt::is_waiting_in_raw;
use super::recheck::{ask_for_recheck, reconcile};
use super::retire::retire_if;
use crate::archive::{Archive, Contents, Manifest};
use crate::config::{ReusedKey, Route};
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::store;

const AT_ONCE: usize = 32;

/// Clears the rejection of an earlier upload that went to error whole. That comes first, since in a folder its name
/// would keep the members from having theirs.
pub async fn clear_rejection_of(pipeline: &Pipeline, archive: &Archive) -> Result<()> {
    retire_if(pipeline, &archive.object.key, None, || archive.confirm_newest()).await.map(drop)
}

/// Returns the keys that had outputs.
pub async fn retire_former_members(pipeline: &Pipeline, archive: &Archive, keys: Vec<String>) -> Result<Vec<String>> {
    if !keys.is_empty() && !pipeline.is_run() {
        // A stalled worker on an earlier upload may yet give one of them outputs.
        ask_for_recheck(&pipeline.stores, &archive.manifest.key).await?;
    }
    retire_all(pipeline, keys, || archive.confirm_newest()).await
}

/// Retires the former members once more, and then forgets them. False if a worker may be at the archive.
pub async fn recheck_former_members(pipeline: &Pipeline, key: &str) -> Result<bool> {
    let (Some(seen), Some(mut manifest)) = Manifest::read(&pipeline.stores, key).await? else { return Ok(true) };
    let (former, state) = (std::mem::take(&mut manifest.former), &pipeline.stores.state);
    if former.is_empty() {
        return Ok(true);
    }
    if !matches!(manifest.contents, Contents::Members { .. }) {
        // The outputs of the last good upload stay, but the work on it may have stopped between two of them.
        let reconciled = stream::iter(former).map(|key| async move { reconcile(pipeline, &key).await });
        return reconciled.buffered(AT_ONCE).try_fold(true, |all, one| async move { Ok(all && one) }).await;
    }
    // Raw first: a newer upload leaves raw only after it has replaced the manifest.
    let confirm = || async {
        if is_waiting_in_raw(pipeline, key).await? || state.head(&seen.key).await?.as_ref() != Some(&seen) {
            return Err(store::Error::conflict(state.location(), &seen.key).into());
        }
        Ok(())
    };
    let forgotten = async {
        retire_all(pipeline, former, confirm).await?;
        confirm().await?;
        manifest.write(pipeline, Some(&seen)).await
    };
    match forgotten.await {
        Err(error) if error.is_conflict() => Ok(false),
        forgotten => forgotten.map(|()| true),
    }
}

async fn retire_all<F: Future<Output = Result<()>>>(
    pipeline: &Pipeline,
    mut keys: Vec<String>,
    confirm: impl Fn() -> F + Copy,
) -> Result<Vec<String>> {
    let keeps_every_upload =
        |route| matches!(route, Route::Dataset(dataset, _) if dataset.reused_key == ReusedKey::Add);
    keys.retain(|key| !keeps_every_upload(pipeline.config.route(key)));
    let retire =
        |key: String| async move { Ok::<_, Error>(retire_if(pipeline, &key, None, confirm).await?.then_some(key)) };
    let retired: Vec<_> = stream::iter(keys).map(retire).buffered(AT_ONCE).try_collect().await?;
    Ok(retired.into_iter().flatten().collect())
}
