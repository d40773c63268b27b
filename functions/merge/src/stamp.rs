//! The metadata of a merged CSV: what it was made from, by which run, and its place in time for `load`.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use pipeline::store::{Metadata, Object};
use pipeline::{Pipeline, Provenance, merged_metadata};

use crate::Error;
use crate::plan::Group;

const DEFINITION: &str = "merge-definition";
const RUN_BEGAN: &str = "merge-began";
const HEADS_AT_ONCE: usize = 32;

pub fn is_merged(csv: &Object) -> bool {
    csv.metadata.contains_key(DEFINITION)
}

/// Whether a run that began at `began` must leave `csv` as it is: it holds the group as it stands, or it comes from a
/// later run with another configuration, which can only be the newer one.
pub fn is_current(csv: &Object, group: &Group, began: Timestamp) -> Result<bool, Error> {
    let is_later_run =
        csv.metadata.get(RUN_BEGAN).and_then(|time| time.parse().ok()).is_some_and(|t: Timestamp| t > began);
    let is_redefined = csv.metadata.get(DEFINITION) != Some(&group.definition());
    Ok(Provenance::of_csv(csv)?.source_version == group.fingerprint() || (is_later_run && is_redefined))
}

pub async fn metadata(
    pipeline: &Pipeline,
    group: &Group,
    replaces: Option<&Object>,
    began: Timestamp,
) -> Result<Metadata, Error> {
    let mut uploaded = newest_upload(pipeline, group).await?;
    if let Some(csv) = replaces {
        // A group can change without gaining a newer file, and `load` must still see the new CSV as the later one.
        let before = Provenance::of_csv(csv)?.uploaded;
        uploaded = uploaded.max(before.checked_add(SignedDuration::from_millis(1)).unwrap_or(before));
    }
    let mut metadata = merged_metadata(&group.name, &group.fingerprint(), uploaded, &group.table);
    metadata.insert(DEFINITION.to_owned(), group.definition());
    metadata.insert(RUN_BEGAN.to_owned(), began.to_string());
    Ok(metadata)
}

async fn newest_upload(pipeline: &Pipeline, group: &Group) -> Result<Timestamp, Error> {
    if group.table.load.is_none() {
        // Nothing orders by it, so the time of arrival in silver will do, and that costs no request.
        return Ok(group.members.iter().map(|member| member.modified).max().unwrap_or_default());
    }
    stream::iter(group.members.clone())
        .map(|member| async move { pipeline.stores.silver.head(member.stored_as()).await })
        .buffer_unordered(HEADS_AT_ONCE)
        .err_into()
        .try_fold(Timestamp::default(), |newest, object| async move {
            Ok(object.as_ref().map(Provenance::of_silver).transpose()?.map_or(newest, |file| newest.max(file.uploaded)))
        })
        .await
}
