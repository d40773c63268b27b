//! Zip and tar archives, seen as folders.
//!
//! An [`Archive`] is first read from end to end, so that a damaged one is refused before any member has outputs. What
//! that scan finds is its [`Manifest`], which is kept in state. [`WithMembers`] then shows the members as objects of raw,
//! and the safe move takes each like any other upload.

mod blocks;
mod manifest;
mod member;
mod name;
mod scan;
mod store;
mod tar_members;
mod zip_members;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use engine::{Limits, Problem, Reason, Report};

use crate::context::Pipeline;
use crate::error::{Error, Result};
use crate::note::was_too_slow_before;
use crate::provenance::new_stamp;
use crate::store::{self as stores, Folder, Location, Object, Readers, Restriction, Store};
use manifest::Upload;
pub use manifest::{Checkpoint, Contents, Manifest};
use member::Member;
pub use name::{enclosing_archives, is_archive_name, is_litter};
pub use scan::Retention;
use scan::Scan;
pub use store::WithMembers;

/// Each further try means that another worker wrote the manifest in between.
const TRIES: usize = 12;

/// One version of a file with an archive's name, and what it holds.
#[derive(Debug)]
pub struct Archive {
    store: Arc<dyn Store>,
    pub object: Object,
    pub manifest: Manifest,
    /// The manifest came from state, so the archive was not read.
    pub is_known: bool,
    /// For an archive in error: raw, where a newer upload may be waiting.
    newer_in: Option<Arc<dyn Store>>,
    limits: Limits,
    readers: Readers,
}

/// What all workers on one upload agree on, once its manifest is stored.
#[derive(Default)]
pub struct Recorded {
    pub stamp: String,
    /// The keys of members that earlier uploads had, and this one has not.
    pub former: Vec<String>,
}

impl Archive {
    /// Opens an archive in raw, and writes nothing about its members. Their keys start with `prefix`.
    pub async fn open(
        pipeline: &Pipeline,
        object: Object,
        prefix: String,
        allowance: Option<Duration>,
        retention: &Retention,
    ) -> Result<Self> {
        let (raw, limits) = (&pipeline.stores.raw, pipeline.config.limits());
        let manifest = Manifest {
            key: object.key.clone(),
            input: pipeline.is_run().then(|| raw.location().to_string()),
            prefix,
            upload: Upload::of(&object),
            limits: (limits.archive_members, limits.gzip_ratio),
            stamp: new_stamp(),
            ..Manifest::default()
        };
        let stored = Manifest::read(&pipeline.stores, &object.key).await?.1;
        let known = stored.filter(|stored| stored.is_of_same_upload(&manifest));
        let known = known.filter(|known| allowance.is_some() || !known.was_too_slow);
        let mut archive = Self::new(pipeline, raw, object, manifest);
        match known {
            Some(known) => (archive.manifest, archive.is_known) = (known, true),
            None => archive.scan(pipeline, allowance, retention).await?,
        }
        Ok(archive)
    }

    /// Opens the original of an archive that was rejected whole. `manifest` is the one that it got then.
    pub async fn open_rejected(pipeline: &Pipeline, original: Object, manifest: Manifest) -> Result<Self> {
        let mut archive = Self::new(pipeline, &pipeline.stores.error, original, manifest);
        archive.newer_in = Some(Arc::clone(&pipeline.stores.raw));
        archive.scan(pipeline, None, &Retention::for_one_archive()).await?;
        Ok(archive)
    }

    fn new(pipeline: &Pipeline, store: &Arc<dyn Store>, object: Object, manifest: Manifest) -> Self {
        // The folders above the archive guard its members too.
        let guarded = pipeline.stores.outputs().into_iter().filter_map(|output| match output.location() {
            Location::Folder(path) => Some(Folder::new(path).readers_of(Restriction::Like(store.location(), &object))),
            _ => None,
        });
        let (readers, limits) = (guarded.fold(object.readers, Readers::and), pipeline.config.limits());
        Self { store: Arc::clone(store), object, manifest, is_known: false, newer_in: None, limits, readers }
    }

    async fn scan(&mut self, pipeline: &Pipeline, allowance: Option<Duration>, retention: &Retention) -> Result<()> {
        // The other half is for setting the archive aside.
        let time = allowance.map(|allowance| allowance / 2);
        let (scan, _cancel) = Scan::new(self, time, retention);
        let is_small = self.object.size <= scan::SMALL_BYTES;
        self.manifest.contents = match pipeline.compute(is_small, move || scan.contents()).await {
            Err(Error::TooSlow) => {
                let Upload { version, modified, .. } = &self.manifest.upload;
                if !was_too_slow_before(&pipeline.stores, &self.manifest.key, version, *modified).await? {
                    return Err(Error::TooSlow);
                }
                self.manifest.was_too_slow = true;
                let command = if pipeline.keeps_raw() { "sweep" } else { "replay --reason limit" };
                let message = format!(
                    "checking this archive twice took more than the {:.1} s that the function has for that; run \
                     `silversmith {command}` on the command line, which has no time limit",
                    time.unwrap_or_default().as_secs_f32()
                );
                Contents::Refused(Arc::new(Report::single(Reason::Limit, Problem::new(message))))
            }
            contents => contents?,
        };
        Ok(())
    }

    /// Whether it is a sound archive, and so stands for its members.
    pub fn has_members(&self) -> bool {
        matches!(self.manifest.contents, Contents::Members { .. })
    }

    /// Why it goes to error whole.
    pub fn refusal(&self) -> Option<Arc<Report>> {
        match &self.manifest.contents {
            Contents::Refused(report) => Some(Arc::clone(report)),
            _ => None,
        }
    }

    /// In the order in which they are stored, which is the cheapest to read them in.
    pub fn members(&self) -> impl Iterator<Item = Object> {
        self.manifest.members().iter().map(|member| self.object_of(member))
    }

    /// Whether going back to an earlier member means unpacking the archive from its start again.
    pub fn must_be_read_in_order(&self) -> bool {
        let end = self.manifest.members().last().map_or(0, |last| last.offset + last.stored_size);
        self.manifest.is_compressed() && end > blocks::WINDOW_BYTES
    }

    /// A member has the times of its archive. Equal bytes have equal versions, as on S3, so a member that a newer upload
    /// has unchanged is no new source for the safe move.
    fn object_of(&self, member: &Member) -> Object {
        let Upload { modified, changed, .. } = &self.manifest.upload;
        let version = stores::Version(format!("{:032x}", member.digest));
        Object {
            changed: *changed,
            readers: self.readers,
            is_member: true,
            refusal: member.refusal(),
            ..Object::new(&self.manifest.key_of(member), member.size, version, *modified)
        }
    }

    /// Whether this is still the newest upload of its key.
    pub async fn is_newest(&self) -> stores::Result<bool> {
        // Raw first: a newer upload leaves raw only after it has cleared or replaced the error.
        if let Some(raw) = &self.newer_in
            && let Some(upload) = raw.head(&self.manifest.key).await?
            && upload.version.0 != self.manifest.upload.version
        {
            return Ok(false);
        }
        Ok(self.store.head(&self.object.key).await?.is_some_and(|present| self.is_same_file(&present)))
    }

    /// The object may come from a listing, which has no metadata and may have finer times.
    fn is_same_file(&self, present: &Object) -> bool {
        present.version == self.object.version && present.modified.as_second() == self.object.modified.as_second()
    }

    /// Fails with a conflict unless [`Self::is_newest`].
    pub async fn confirm_newest(&self) -> Result<()> {
        match self.is_newest().await? {
            true => Ok(()),
            false => Err(stores::Error::conflict(self.store.location(), &self.object.key).into()),
        }
    }

    /// Stores the manifest. That comes before any member's outputs, so that the next upload can retire them even if
    /// this one is never finished.
    pub async fn record(&self, pipeline: &Pipeline) -> Result<Recorded> {
        let (stores, own) = (&pipeline.stores, &self.manifest);
        if self.is_known {
            return Ok(own.recorded());
        }
        for _ in 0..TRIES {
            let (seen, earlier) = Manifest::read(stores, &own.key).await?;
            let earlier = earlier.filter(|earlier| earlier.input == own.input).unwrap_or_default();
            if earlier.is_of_same_upload(own) && self.newer_in.is_none() && earlier.was_too_slow == own.was_too_slow {
                return Ok(earlier.recorded());
            }
            let all: BTreeSet<String> = earlier.keys().chain(earlier.former.iter().cloned()).collect();
            let mut former = all.clone();
            if !former.is_empty() {
                own.keys().for_each(|key| _ = former.remove(&key));
            }
            let former = Vec::from_iter(former);
            let manifest = match self.newer_in {
                None => Manifest { former: former.clone(), ..own.clone() },
                // The original may have been repaired by hand, so its offsets say nothing about the upload.
                Some(_) => Manifest { former: Vec::from_iter(&all | &own.keys().collect()), ..earlier },
            };
            self.confirm_newest().await?;
            match manifest.write(pipeline, seen.as_ref()).await {
                Err(error) if error.is_conflict() => {}
                written => return written.map(|()| Recorded { stamp: own.stamp.clone(), former }),
            }
        }
        Err(Error::Contended { place: self.store.location().describe(&self.object.key) })
    }

    /// Copies the archive to `state/originals/`, durably.
    pub async fn keep_original(&self, pipeline: &Pipeline) -> Result<()> {
        let (state, Upload { version, modified, .. }) = (&pipeline.stores.state, &self.manifest.upload);
        let name = pipeline.names().original(&self.manifest.key, *modified, version);
        let mut copy = state.stage_copy(&self.store, &self.object, &name, <_>::default()).await?;
        copy.commit(stores::Condition::Any).await?;
        Ok(state.sync(&[name]).await?)
    }
}

/// `input`, and if `key` lies in one of its archives, that one's members. The input may itself be the archive.
pub async fn with_archive_of(pipeline: &Pipeline, input: Arc<dyn Store>, key: &str) -> Result<Arc<dyn Store>> {
    let mut candidates: Vec<_> =
        enclosing_archives(key).map(|name| (Arc::clone(&input), name.to_owned(), format!("{name}/"))).collect();
    if let Ok((folder, name)) = Location::parse_file(input.location().to_string().trim_end_matches('/'))
        && is_archive_name(&name)
    {
        candidates.push((pipeline.platform.open(&folder)?, name, String::new()));
    }
    for (raw, name, prefix) in candidates {
        let Some(object) = raw.head(&name).await? else { continue };
        let reader = pipeline.with_stores(stores::Stores { raw, ..pipeline.stores.clone() });
        let archive = Archive::open(&reader, object, prefix, None, &Retention::for_one_archive()).await?;
        return Ok(Arc::new(WithMembers::new(&input, vec![Arc::new(archive)], None)));
    }
    Ok(input)
}
