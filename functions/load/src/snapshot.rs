//! `mode = "snapshot"`: the table holds the newest file, or the newest complete pull, and nothing else.

use std::collections::HashMap;

use futures::{StreamExt, TryStreamExt, stream};
use pipeline::document::pulls::{self, CompletePull};
use pipeline::{Pipeline, Provenance};

use crate::fault::Fault;
use crate::ledger::Stamp;
use crate::listing;
use crate::source::{self, Change, REQUESTS_AT_ONCE, Source};
use crate::summary::Outcome;
use crate::target::Target;
use crate::transaction::{Clear, Ending, Transaction};

/// The uploads that make up one state of the table, by their keys in raw.
struct Snapshot {
    uploads: Vec<String>,
    stamp: Stamp,
}

pub async fn load(mut transaction: Transaction<'_>) -> Result<Ending, Fault> {
    let (pipeline, targets) = (transaction.pipeline, transaction.targets);
    let csvs = csvs_by_upload(pipeline, targets).await?;
    let newest = newest(&mut transaction, &csvs).await?;
    let loaded = transaction.family.root().ledger.all_files(transaction.db).await?;
    // If the newest CSV has been deleted, the table keeps it rather than go back in time.
    let newest = newest.filter(|newest| loaded.values().all(|entry| entry.stamp <= newest.stamp));
    let Some(Snapshot { uploads, .. }) = newest else {
        transaction.done.counts.passed_over = csvs.len() as u64;
        return transaction.commit().await;
    };

    let keys: Vec<String> = uploads.iter().map(|upload| csvs[upload].0.clone()).collect();
    transaction.done.counts.passed_over = csvs.len().saturating_sub(keys.len()) as u64;
    let mut sources = Vec::new();
    for (key, source) in keys.iter().zip(source::fetch_all(pipeline, targets, &keys).await) {
        match source {
            Ok(source) => sources.push(source),
            Err(outcome) => {
                transaction.done.outcomes.push((key.clone(), outcome));
                return transaction.commit().await;
            }
        }
    }

    let is_loaded = |source: &Source| loaded.get(source.key()).is_some_and(|entry| entry.version == source.version());
    if sources.is_empty() {
        transaction.done.counts.removed += transaction.family.delete_everything(transaction.db).await?;
        return transaction.commit().await;
    }
    if loaded.len() == sources.len() && sources.iter().all(is_loaded) {
        transaction.done.outcomes.extend(keys.into_iter().map(|key| (key, Outcome::Unchanged)));
        return transaction.commit().await;
    }
    for source in &sources {
        if pipeline.is_partly_accepted(&source.provenance.key).await.map_err(Fault::storage)? {
            *transaction.suspect = Some(source.clone());
            return Err(Fault::refused(
                "some of the upload's records were rejected, and as a snapshot it would delete their rows; \
                 the table keeps the snapshot before it",
            ));
        }
    }
    let changes = sources.into_iter().map(|source| Change { source, earlier: None }).collect();
    transaction.write(changes, Clear::Everything).await
}

/// For each upload, its first CSV's key and its stamp.
async fn csvs_by_upload(pipeline: &Pipeline, family: &[Target<'_>]) -> Result<HashMap<String, (String, Stamp)>, Fault> {
    let store = &*pipeline.stores.csv;
    let listed = listing::list(store, &family[..1]).await?;
    let heads: Vec<_> = listed.iter().map(|source| store.head(&source.key)).collect();
    let objects: Vec<_> = stream::iter(heads).buffered(REQUESTS_AT_ONCE).try_collect().await.map_err(Fault::storage)?;
    let mut csvs = HashMap::new();
    for object in objects.into_iter().flatten() {
        let provenance = Provenance::of_csv(&object).map_err(Fault::storage)?;
        let stamp = Stamp::new(&provenance.order(), &provenance.key);
        csvs.insert(provenance.key, (object.key, stamp));
    }
    Ok(csvs)
}

/// A file under an API's name counts only as part of a complete pull. Several APIs of one dataset make one snapshot.
async fn newest(
    transaction: &mut Transaction<'_>,
    csvs: &HashMap<String, (String, Stamp)>,
) -> Result<Option<Snapshot>, Fault> {
    let Pipeline { config, stores, .. } = transaction.pipeline;
    let root = transaction.targets[0];
    let mut pulls = Vec::new();
    for api in config.apis.keys().filter(|api| root.takes(&pulls::new_key(api))) {
        if pulls::has_delta(config, api) {
            return Err(Fault::Setup(format!(
                "mode = \"snapshot\" needs all records in each pull, but the API {api:?} has `delta`"
            )));
        }
        let complete = pulls::complete(config, &*stores.state, api).await.map_err(Fault::storage)?;
        let has_csvs =
            |pull: &CompletePull| !pull.is_delta && pull.files.iter().all(|file| csvs.contains_key(&file.key));
        if let Some(lacking) =
            complete.first().and_then(|pull| pull.files.iter().find(|file| !csvs.contains_key(&file.key)))
        {
            transaction.family.tables[0].note(format!(
                "the newest pull of {api:?} is not loaded, since {} has no CSV: it is still in raw, or was rejected",
                lacking.key
            ));
        }
        pulls.push(complete.into_iter().find(has_csvs));
    }
    let pulled = pulls.into_iter().collect::<Option<Vec<_>>>().and_then(|pulls| {
        let uploads: Vec<String> = pulls.iter().flat_map(|pull| &pull.files).map(|file| file.key.clone()).collect();
        // A pull without records has no file to be dated by.
        let ends = pulls.iter().map(|pull| Stamp::new(&format!("{:.9}", pull.finished), ""));
        let stamp = ends.chain(uploads.iter().map(|key| csvs[key].1.clone())).max()?;
        Some(Snapshot { uploads, stamp })
    });
    let files = csvs.iter().filter(|(key, _)| pulls::api_of(config, key).is_none());
    let files = files.map(|(key, (_, stamp))| Snapshot { uploads: vec![key.clone()], stamp: stamp.clone() });
    Ok(files.chain(pulled).max_by(|a, b| a.stamp.cmp(&b.stamp)))
}
