//! The metadata of a merged CSV: what it was made from, by which run, and its place in time for `load`.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use pipeline::config::uploaded_name;
use pipeline::store::{Metadata, Object};
use pipeline::{Pipeline, Provenance, merged_metadata};

use crate::Error;
use crate::plan::{Group, Member};

const DEFINITION: &str = "merge-definition";
const RUN_BEGAN: &str = "merge-began";
/// Only on a CSV that lacks some of its group's files: the limits under which they did not fit.
const LEFT_OUT_UNDER: &str = "merge-left-out-under";
const HEADS_AT_ONCE: usize = 32;

pub fn is_merged(csv: &Object) -> bool {
    csv.metadata.contains_key(DEFINITION)
}

pub fn lacks_files(csv: &Object) -> bool {
    csv.metadata.contains_key(LEFT_OUT_UNDER)
}

/// Whether the configuration that `csv` was made under is still the group's.
pub fn has_definition_of(csv: &Object, group: &Group) -> bool {
    csv.metadata.get(DEFINITION) == Some(&group.definition())
}

fn limits_of(group: &Group) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(format!("{:?}", group.dataset.reading.limits).as_bytes()))
}

/// Whether a run that began at `began` must leave `csv` as it is: it holds the group as it stands, or it comes from a
/// later run with another configuration, which can only be the newer one.
pub fn is_current(csv: &Object, group: &Group, began: Timestamp) -> Result<bool, Error> {
    let is_later_run =
        csv.metadata.get(RUN_BEGAN).and_then(|time| time.parse().ok()).is_some_and(|t: Timestamp| t > began);
    let is_redefined = !has_definition_of(csv, group);
    let may_fit_now = csv.metadata.get(LEFT_OUT_UNDER).is_some_and(|limits| *limits != limits_of(group));
    let holds_group = Provenance::of_csv(csv)?.source_version == group.fingerprint() && !may_fit_now;
    Ok(holds_group || (is_later_run && is_redefined))
}

pub fn metadata(
    group: &Group,
    replaces: Option<&Object>,
    mut uploaded: Timestamp,
    began: Timestamp,
    lacks_files: bool,
) -> Result<Metadata, Error> {
    if let Some(csv) = replaces {
        // A group can change without gaining a newer file, and `load` must still see the new CSV as the later one.
        let before = Provenance::of_csv(csv)?.uploaded;
        uploaded = uploaded.max(before.checked_add(SignedDuration::from_millis(1)).unwrap_or(before));
    }
    let mut metadata = merged_metadata(&group.name, &group.fingerprint(), uploaded, &group.table);
    metadata.insert(DEFINITION.to_owned(), group.definition());
    metadata.insert(RUN_BEGAN.to_owned(), began.to_string());
    metadata.extend(lacks_files.then(|| (LEFT_OUT_UNDER.to_owned(), limits_of(group))));
    Ok(metadata)
}

/// The group's files in the order of their rows, and the time of the newest upload among them.
pub async fn in_order(pipeline: &Pipeline, group: &Group) -> Result<(Vec<Arc<Member>>, Timestamp), Error> {
    let load = group.table.load.as_ref();
    if load.is_none() && group.members.iter().all(|member| uploaded_name(&member.key) == member.key) {
        // Nothing orders by it, so the time of arrival in silver will do, and that costs no request.
        let newest = group.members.iter().map(|member| member.modified).max().unwrap_or_default();
        return Ok((group.members.clone(), newest));
    }
    let dated = stream::iter(group.members.clone()).map(|member| async move {
        let silver = pipeline.stores.silver.head(member.stored_as()).await?;
        let from = silver.as_ref().map(Provenance::of_silver).transpose()?;
        let times = from.map(|from| (from.first_seen.unwrap_or(from.uploaded), from.uploaded));
        Ok::<_, Error>((times.unwrap_or_default(), member))
    });
    let mut dated: Vec<_> = dated.buffered(HEADS_AT_ONCE).try_collect().await?;
    dated.sort_by_key(|(times, _)| *times);
    let newest = dated.last().map(|((first_seen, _), _)| *first_seen).unwrap_or_default();
    // Of two records with one key, `load` takes the later in the CSV, so such a table stays in the order of uploads.
    if load.is_none_or(|load| load.key.is_empty()) {
        dated.sort_by(|(_, a), (_, b)| uploaded_name(&a.key).cmp(uploaded_name(&b.key)));
    }
    Ok((dated.into_iter().map(|(_, member)| member).collect(), newest))
}
