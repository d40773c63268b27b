//! The archives of an input that stays where it is. Each is listed as its members, which then get receipts like the
//! files of a folder.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::stream::{self, StreamExt};

use super::options::BatchOptions;
use super::scheduler::Batch;
use super::sweep::{WAIT, WAITS};
use crate::archive::{Archive, Checkpoint, Manifest, Retention, WithMembers, enclosing_archives, is_archive_name};
use crate::blocking::in_parallel;
use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::receipts::Index;
use crate::safe_move::{clear_rejection_of, reason_to_leave, retire_former_members};
use crate::store::{self, Availability, Object, Store, Stores};

const AT_ONCE: usize = 16;

/// An input whose archives are open.
pub struct OpenInput {
    /// A pipeline whose raw store also has the archives' members.
    pub pipeline: Pipeline,
    pub listed: Vec<store::Result<Object>>,
    pub archives: KeptArchives,
}

#[derive(Default)]
pub struct KeptArchives {
    /// Each archive, with the keys of its former members once its manifest is stored.
    open: Vec<(Arc<Archive>, Vec<String>)>,
    /// The keys of those whose members are not known, as they are damaged or not ready.
    unread: HashSet<String>,
}

impl Pipeline {
    /// The files that `run` would take, with the store to read them from. Archives are replaced by their members. The
    /// order is that of the keys, except within a large compressed tar.
    pub async fn input_files(&self) -> Result<(Arc<dyn Store>, Vec<Object>)> {
        let OpenInput { pipeline, listed, archives } = self.open_input(&BatchOptions::default()).await?;
        let mut files = listed.into_iter().collect::<store::Result<Vec<_>>>()?;
        files.retain(|file| reason_to_leave(&pipeline, file).is_none());
        let in_order = archives.open.iter().filter(|(archive, _)| archive.must_be_read_in_order());
        let prefixes: Vec<&str> = in_order.map(|(archive, _)| &*archive.manifest.prefix).collect();
        files.sort_by_cached_key(|file| {
            prefixes.iter().find(|prefix| file.key.starts_with(**prefix)).map_or(&*file.key, |prefix| prefix).to_owned()
        });
        Ok((pipeline.stores.raw, files))
    }

    /// Lists the input. An archive is read only if state has no manifest of it.
    pub(super) async fn open_input(&self, options: &BatchOptions) -> Result<OpenInput> {
        let listing = self.inputs_under(&options.prefix).collect::<Vec<_>>();
        let is_archive = |object: &Object| is_archive_name(&object.key) && reason_to_leave(self, object).is_none();
        let (found, mut listed): (Vec<_>, Vec<_>) =
            (in_parallel(listing).await.into_iter()).partition(|listed| listed.as_ref().is_ok_and(is_archive));
        let mut archives = KeptArchives::default();
        if found.is_empty() {
            return Ok(OpenInput { pipeline: self.clone(), listed, archives });
        }
        let retention = Retention::for_an_input();
        let openings: Vec<_> = found.into_iter().flatten().map(|file| open(self, file, options, &retention)).collect();
        let mut unpacked = Vec::new();
        for (object, opened) in stream::iter(openings).buffered(AT_ONCE).collect::<Vec<_>>().await {
            match opened {
                Ok(Some(archive)) if archive.has_members() => {
                    unpacked.extend(archive.members().map(Ok));
                    archives.open.push((Arc::new(archive), Vec::new()));
                    continue;
                }
                Ok(Some(archive)) => {
                    listed.push(Ok(Object { refusal: archive.refusal(), ..archive.object.clone() }));
                    archives.open.push((Arc::new(archive), Vec::new()));
                }
                Ok(None) if object.availability != Availability::Ready => listed.push(Ok(object.clone())),
                Ok(None) => listed.push(Ok(Object { availability: Availability::Unfinished, ..object.clone() })),
                Err(Error::Store(error)) => listed.push(Err(error)),
                Err(error) => {
                    let place = self.stores.raw.location().describe(&object.key);
                    listed.push(Err(store::Error::Failed { place, cause: error.into() }));
                }
            }
            archives.unread.insert(object.key);
        }

        let open: Vec<_> = archives.open.iter().map(|(archive, _)| Arc::clone(archive)).collect();
        let whole_input = open.first().filter(|archive| self.takes_one_file() && archive.has_members());
        let location = whole_input.map(|archive| self.stores.raw.location().child(&archive.object.key));
        let pipeline = if location.is_some() { self.taking_all_files() } else { self.clone() };
        let raw = Arc::new(WithMembers::new(&self.stores.raw, open, location));
        // Only a bucket can hold both `a.zip` and `a.zip/b.json`.
        for entry in &mut listed {
            if let Some(file) = entry.as_ref().ok().filter(|file| raw.has_member(&file.key)) {
                let why = "a member of an archive has this key too; rename one of the two".to_owned();
                *entry = Err(store::Error::Unusable { place: raw.location().describe(&file.key), why });
            }
        }
        listed.append(&mut unpacked);
        Ok(OpenInput { pipeline: pipeline.with_stores(Stores { raw, ..self.stores.clone() }), listed, archives })
    }
}

/// `None` for an archive that is not ready, or that there is no time left for.
async fn open(
    pipeline: &Pipeline,
    listed: Object,
    options: &BatchOptions,
    retention: &Retention,
) -> (Object, Result<Option<Archive>>) {
    let raw = &pipeline.stores.raw;
    let opening = async {
        for _ in 0..WAITS {
            // A listing's times can differ from those that an event's worker sees.
            let object = raw.head(&listed.key).await?.filter(|object| object.availability == Availability::Ready);
            let Some(object) = object else { break };
            if pipeline.keeps_raw() && !options.dry_run && raw.is_being_written(&object) {
                tokio::time::sleep(WAIT).await;
                continue;
            }
            let _share = pipeline.budget.archive(object.size).await;
            let prefix = if pipeline.takes_one_file() { String::new() } else { format!("{}/", object.key) };
            return Archive::open(pipeline, object, prefix, options.allowance, retention).await.map(Some);
        }
        Ok(None)
    };
    let opened = match options.deadline {
        Some(deadline) => tokio::time::timeout_at(deadline.into(), opening).await.unwrap_or(Ok(None)),
        None => opening.await,
    };
    (listed, opened)
}

impl KeptArchives {
    /// Whether the key may belong to an archive that could not be read, so that its absence means nothing.
    pub fn may_hold(&self, key: &str) -> bool {
        enclosing_archives(key).any(|archive| self.unread.contains(archive))
    }

    /// Stores the manifests, before any member is taken. Returns the keys whose receipts are void: those of archives
    /// that were rejected whole before.
    pub async fn record(&mut self, pipeline: &Pipeline) -> Result<Vec<String>> {
        let mut void = Vec::new();
        for (archive, former) in &mut self.open {
            if archive.has_members() && !archive.is_known {
                clear_rejection_of(pipeline, archive).await?;
                void.push(archive.object.key.clone());
            }
            *former = archive.record(pipeline).await?.former;
        }
        Ok(void)
    }

    /// Retires the former members of each archive that has none of its members in `pending`. Their keys are added to
    /// `removed`.
    pub async fn finish(
        &self,
        batch: &Batch,
        index: &Index,
        present: &HashSet<String>,
        pending: &HashSet<String>,
        removed: &mut HashSet<String>,
    ) {
        let mut taken_before: HashMap<&str, BTreeSet<&str>> = HashMap::new();
        let sound: Vec<_> = self.open.iter().filter(|(archive, _)| archive.has_members()).collect();
        if sound.is_empty() {
            return;
        }
        for receipt in index.receipts.values().filter(|receipt| index.is_of_this_input(receipt)) {
            let prefixes = enclosing_archives(&receipt.key).map(|archive| &receipt.key[..=archive.len()]);
            let whole_input = sound[0].0.manifest.prefix.is_empty().then_some("");
            for prefix in prefixes.chain(whole_input) {
                taken_before.entry(prefix).or_default().insert(&receipt.key);
            }
        }
        for (archive, recorded) in sound {
            let mut former = taken_before.remove(&*archive.manifest.prefix).unwrap_or_default();
            former.extend(recorded.iter().map(String::as_str));
            let mut is_pending = false;
            for key in archive.manifest.keys() {
                former.remove(&*key);
                is_pending |= pending.contains(&key);
            }
            let is_ours = |key: &str| index.receipts.get(key).is_none_or(|receipt| index.is_of_this_input(receipt));
            let former = former.into_iter().filter(|key| is_ours(key) && !present.contains(*key)).map(str::to_owned);
            let former: Vec<String> = former.collect();
            let finished = match is_pending {
                // No later sweep will come for an archive that changed under a run.
                true if batch.pipeline().is_run() => archive.confirm_newest().await,
                true => Ok(()),
                false => finish(batch, archive, former.clone()).await.map(|()| removed.extend(former)),
            };
            if let Err(error) = finished {
                batch.fail(&archive.object.key, &error);
            }
        }
    }
}

async fn finish(batch: &Batch, archive: &Archive, former: Vec<String>) -> Result<()> {
    let (pipeline, key) = (batch.pipeline(), &archive.object.key);
    let (stores, rules) = (&pipeline.stores, pipeline.config.rules());
    if pipeline.keeps_raw() {
        let checkpoint = Checkpoint::read(stores, key).await?;
        if checkpoint.has_finished(&archive.object) && checkpoint.rules == rules {
            return Ok(());
        }
    }
    let has_former = !former.is_empty();
    for key in retire_former_members(pipeline, archive, former).await? {
        batch.summary().add_retired(&key);
    }
    if pipeline.keeps_raw() {
        let finished = Some(archive.manifest.upload.clone());
        Checkpoint { rules, finished, ..Checkpoint::default() }.write(stores, key).await?;
    } else if has_former && let (seen, Some(manifest)) = Manifest::read(stores, key).await? {
        // A run has no recheck that would forget them.
        Manifest { former: Vec::new(), ..manifest }.write(pipeline, seen.as_ref()).await?;
    }
    Ok(())
}
