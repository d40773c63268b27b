//! One invocation's view of the stores: every request takes time, and may fail in any way that a cloud can.

use std::fmt;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use pipeline::RECHECK_AFTER;
use pipeline::store::{
    Availability, Capabilities, Condition, Error, Location, Memory, Metadata, Object, Result, Store, Stores, Upload,
    Version,
};
use tokio::sync::Notify;

use super::promises;
use super::uploads::records_in;
use super::world::{World, clock};

/// A safeguard taken away, to show that the simulation notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    DeleteRawFirst,
    DropIfNoneMatch,
    DropIfMatchOnWrites,
    DropIfMatchOnDeletes,
    ForgetDisplacedFiles,
    SkipRechecks,
    DeleteDuringUpload,
    SkipRecovery,
    TakeUnfinishedUploads,
}

impl Sabotage {
    pub const ALL: [Self; 9] = [
        Self::DeleteRawFirst,
        Self::DropIfNoneMatch,
        Self::DropIfMatchOnWrites,
        Self::DropIfMatchOnDeletes,
        Self::ForgetDisplacedFiles,
        Self::SkipRechecks,
        Self::DeleteDuringUpload,
        Self::SkipRecovery,
        Self::TakeUnfinishedUploads,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    CrashBefore,
    CrashAfter,
    Refuse(u16),
    /// It happens, but the answer is lost.
    FailAfter,
    /// It happens, the answer is lost, and the SDK's retry then fails its own condition.
    ConflictAfter,
}

const FAULTS: [Fault; 8] = [
    Fault::CrashBefore,
    Fault::CrashAfter,
    Fault::Refuse(403),
    Fault::Refuse(409),
    Fault::Refuse(412),
    Fault::Refuse(503),
    Fault::FailAfter,
    Fault::ConflictAfter,
];

pub struct Invocation {
    world: Arc<World>,
    number: u32,
    pub crashed: Notify,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    has_ended: bool,
    met_a_fault: bool,
    /// The records that it read from raw, as a set of bits.
    read: u64,
    /// For [`Sabotage::DeleteRawFirst`]: what it is told is still in raw.
    deleted_early: Vec<Object>,
}

impl Invocation {
    pub fn new(world: &Arc<World>, number: u32) -> Arc<Self> {
        Arc::new(Self { world: Arc::clone(world), number, crashed: Notify::new(), progress: Mutex::default() })
    }

    pub fn stores(self: &Arc<Self>) -> Stores {
        std::array::from_fn(|index| Arc::new(Faulty { invocation: Arc::clone(self), index }) as Arc<dyn Store>).into()
    }

    /// An upload that its user overwrote can be saved only by an invocation that lives to do so.
    pub fn end(&self, succeeded: bool) {
        let mut progress = self.progress.lock().unwrap();
        progress.has_ended = true;
        if succeeded && !progress.met_a_fault {
            self.world.state().owed |= progress.read;
        }
    }

    fn draw_fault(&self) -> Option<Fault> {
        let state = &mut *self.world.state();
        state.requests += 1;
        (state.rng.u32(..100) < state.fault_rate).then(|| {
            state.faults += 1;
            self.progress.lock().unwrap().met_a_fault = true;
            FAULTS[state.rng.usize(..FAULTS.len())]
        })
    }

    async fn travel(&self) {
        let millis = {
            let state = &mut *self.world.state();
            let is_stall = state.rng.u32(..100) < state.stall_rate;
            let scale = if is_stall { [500, 5_000, 400_000][state.rng.usize(..3)] } else { 20 };
            // Once the faults have stopped, nothing runs side by side, and waiting would only cost time.
            if state.is_calm { 0 } else { state.rng.u64(..scale) }
        };
        if millis > 0 {
            tokio::time::sleep(Duration::from_millis(millis)).await;
        }
        if self.progress.lock().unwrap().has_ended {
            std::future::pending().await
        }
    }

    async fn crash<T>(&self) -> T {
        self.progress.lock().unwrap().has_ended = true;
        self.crashed.notify_one();
        std::future::pending().await
    }
}

impl fmt::Display for Invocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{}]", self.number)
    }
}

#[derive(Clone)]
struct Faulty {
    invocation: Arc<Invocation>,
    index: usize,
}

impl fmt::Debug for Faulty {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.invocation, self.name())
    }
}

impl Faulty {
    fn world(&self) -> &World {
        &self.invocation.world
    }

    fn name(&self) -> &'static str {
        Stores::NAMES[self.index]
    }

    fn real(&self) -> &Memory {
        &self.world().stores[self.index]
    }

    fn suffers(&self, sabotage: Sabotage) -> bool {
        self.world().sabotage == Some(sabotage)
    }

    fn is_being_uploaded(&self, key: &str) -> bool {
        self.name() == "raw"
            && !self.suffers(Sabotage::DeleteDuringUpload)
            && self.world().state().multipart.contains_key(key)
    }

    fn deleted_early(&self, key: &str) -> Option<Object> {
        let progress = self.invocation.progress.lock().unwrap();
        progress.deleted_early.iter().find(|object| self.name() == "raw" && object.key == key).cloned()
    }

    async fn request<T>(&self, verb: &str, key: &str, effect: impl Future<Output = Result<T>>) -> Result<T> {
        self.invocation.travel().await;
        let fault = self.invocation.draw_fault();
        let result = match fault {
            Some(Fault::CrashBefore | Fault::Refuse(_)) => None,
            _ => Some(effect.await),
        };
        self.world().state().record(|| {
            let result = result.as_ref().map_or("not done", |result| if result.is_ok() { "done" } else { "conflict" });
            format!("{self:?} {verb} {key}: {result}{}", fault.map(|fault| format!(", {fault:?}")).unwrap_or_default())
        });
        let place = || key.to_owned();
        match (fault, result) {
            (None, Some(result)) => result,
            (Some(Fault::CrashBefore | Fault::CrashAfter), _) => self.invocation.crash().await,
            (Some(Fault::Refuse(412) | Fault::ConflictAfter), _) if verb.contains("if") => {
                Err(Error::Conflict { place: place() })
            }
            (Some(Fault::Refuse(403)), _) => Err(Error::Denied { place: place(), cause: "injected".into() }),
            _ => Err(Error::Failed { place: place(), cause: "injected".into() }),
        }
    }

    /// Simulated dates lie far in the past, so a note that is not yet due is made to look as new as it is.
    fn as_listed(&self, mut object: Object) -> Object {
        let is_due = clock().duration_since(object.modified).unsigned_abs() >= RECHECK_AFTER;
        if object.key.starts_with("recheck/") && (!is_due || self.suffers(Sabotage::SkipRechecks)) {
            object.modified = Timestamp::MAX;
        }
        self.with_availability(object)
    }

    fn with_availability(&self, mut object: Object) -> Object {
        let is_unfinished = self.name() == "raw" && self.world().state().unfinished.contains(&object.version);
        if is_unfinished && !self.suffers(Sabotage::TakeUnfinishedUploads) {
            object.availability = Availability::Unfinished;
        }
        object
    }

    fn version_now(&self, key: &str) -> Option<Version> {
        self.real().snapshot().into_iter().find(|(object, _)| object.key == key).map(|(object, _)| object.version)
    }
}

#[async_trait]
impl Store for Faulty {
    fn location(&self) -> &Location {
        self.real().location()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities { deletes_hide_uploads: !self.world().is_azure, ..self.real().capabilities() }
    }

    fn list(&self, prefix: &str) -> BoxStream<'static, Result<Object>> {
        let (store, prefix) = (self.clone(), prefix.to_owned());
        let page = async move {
            let listing = async { store.real().list(&prefix).try_collect::<Vec<_>>().await };
            let objects = store.request("list", &prefix, listing).await?;
            Ok::<_, Error>(stream::iter(objects).map(move |object| Ok(store.as_listed(object))))
        };
        stream::once(page).try_flatten().boxed()
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        let found = self.request("head", key, self.real().head(key)).await?.or_else(|| self.deleted_early(key));
        Ok(found.map(|object| self.with_availability(object)))
    }

    async fn get(&self, key: &str) -> Result<Option<(Object, Bytes)>> {
        let found = self.request("get", key, self.real().get(key)).await?;
        Ok(found.map(|(object, bytes)| (self.with_availability(object), bytes)))
    }

    async fn fetch(&self, key: &str, limit: u64) -> Result<Option<(Object, Option<Bytes>)>> {
        let Some((object, bytes)) = self.get(key).await? else { return Ok(None) };
        self.world().state().raw_reads += u64::from(self.name() == "raw");
        if self.name() == "raw" && self.suffers(Sabotage::DeleteRawFirst) {
            self.world().state().owed |= records_in(&bytes);
            self.real().delete(key, None).await?;
            self.invocation.progress.lock().unwrap().deleted_early.push(object.clone());
        } else if object.size > limit || self.world().state().rng.u8(..4) == 0 {
            // As if it were large.
            return Ok(Some((object, None)));
        } else if self.name() == "raw" && !self.world().settings.archives {
            // An archive is streamed, so its user can overwrite it as any large upload.
            self.invocation.progress.lock().unwrap().read |= records_in(&bytes);
        }
        Ok(Some((object, Some(bytes))))
    }

    fn open(&self, object: &Object) -> Result<Box<dyn Read + Send>> {
        let body = self.real().open(object)?;
        if self.invocation.draw_fault().is_none() {
            return Ok(body);
        }
        let mut state = self.world().state();
        let cut = state.rng.u64(..=object.size);
        state.record(|| format!("{self:?} read {}: cut after {cut} bytes", object.key));
        Ok(Box::new(body.take(cut).chain(Broken)))
    }

    async fn put(&self, key: &str, bytes: Bytes, metadata: Metadata, condition: Condition) -> Result<Version> {
        let (verb, sabotage) = match condition {
            Condition::Any => ("put", None),
            Condition::Absent => ("put if absent", Some(Sabotage::DropIfNoneMatch)),
            Condition::Is(_) => ("put if same", Some(Sabotage::DropIfMatchOnWrites)),
        };
        let condition =
            if sabotage.is_some_and(|sabotage| self.suffers(sabotage)) { Condition::Any } else { condition };
        if key.starts_with("replaced/") && self.suffers(Sabotage::ForgetDisplacedFiles) {
            return Ok(Version(String::new()));
        }
        let effect = async {
            let version = self.real().put(key, bytes.clone(), metadata, condition).await?;
            promises::witness_write(&mut self.world().state(), self.name(), key, &bytes);
            Ok(version)
        };
        self.request(verb, key, effect).await
    }

    fn upload(&self, key: &str, metadata: Metadata) -> Result<Box<dyn Upload>> {
        // As if it were large.
        let has_blocks = self.world().is_azure && self.world().state().rng.u8(..3) == 0;
        let staged_over = has_blocks.then(|| self.version_now(key));
        Ok(Box::new(Buffered { store: self.clone(), key: key.to_owned(), metadata, content: Vec::new(), staged_over }))
    }

    async fn stage_copy(
        &self,
        from: &Arc<dyn Store>,
        object: &Object,
        key: &str,
        metadata: Metadata,
    ) -> Result<Box<dyn Upload>> {
        let copy = async {
            let mut upload = self.upload(key, metadata)?;
            io::copy(&mut from.open(object)?, &mut upload)?;
            Ok(upload)
        };
        self.request("copy to", key, copy).await
    }

    async fn delete(&self, key: &str, version: Option<&Version>) -> Result<()> {
        if self.deleted_early(key).is_some() {
            return Ok(());
        }
        let effect = async {
            let present = self.real().get(key).await?;
            // Without versions, an upload that begins between the look and the delete is lost: a stated limit.
            if self.is_being_uploaded(key) && !self.world().state().is_versioned {
                return Err(Error::Busy { place: key.to_owned() });
            }
            self.real().delete(key, version.filter(|_| !self.suffers(Sabotage::DropIfMatchOnDeletes))).await?;
            if let Some((_, bytes)) = present.filter(|_| self.name() == "raw") {
                let mut state = self.world().state();
                state.owed |= records_in(&bytes);
                state.multipart.entry(key.to_owned()).and_modify(|is_swallowed| *is_swallowed = true);
            }
            Ok(())
        };
        self.request(if version.is_some() { "delete if same" } else { "delete" }, key, effect).await
    }

    async fn take_away(&self, object: &Object) -> Result<()> {
        let key = &object.key;
        // With versions, the look may be seconds old.
        let is_fresh = self.world().state().rng.bool();
        if is_fresh && self.request("list uploads", key, async { Ok(self.is_being_uploaded(key)) }).await? {
            return Err(Error::Busy { place: key.clone() });
        }
        self.delete(key, Some(&object.version)).await
    }

    async fn recover_hidden(&self, key: &str, taken: Option<&str>) -> Result<bool> {
        let effect = async {
            let hidden = self.world().state().hidden.get(key).cloned();
            let is_new = |bytes: &Bytes| taken != Some(&Memory::version_of(bytes).0);
            let Some(bytes) = hidden.filter(|bytes| is_new(bytes) && !self.suffers(Sabotage::SkipRecovery)) else {
                return Ok(false);
            };
            self.real().put(key, bytes, Metadata::new(), Condition::Absent).await.ok();
            self.world().state().hidden.remove(key);
            Ok(true)
        };
        self.request("recover", key, effect).await
    }
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        // The kind that a careless reader would take for a file that is cut off.
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

struct Buffered {
    store: Faulty,
    key: String,
    metadata: Metadata,
    content: Vec<u8>,
    /// For an upload in blocks, the key's version when it began.
    staged_over: Option<Option<Version>>,
}

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.content.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Upload for Buffered {
    fn size(&self) -> u64 {
        self.content.len() as u64
    }

    fn digest(&mut self) -> io::Result<u128> {
        pipeline::store::digest(&self.content[..])
    }

    async fn commit(&mut self, condition: Condition) -> Result<Version> {
        if let Some(then) = &self.staged_over
            && let now = self.store.version_now(&self.key)
            && now != *then
        {
            self.store.request("commit discarded blocks of", &self.key, async { Ok(()) }).await?;
            let (holds, place) =
                ([Condition::Any, now.map_or(Condition::Absent, Condition::Is)].contains(&condition), self.key.clone());
            return Err(if holds { Error::Discarded { place } } else { Error::Conflict { place } });
        }
        self.store.put(&self.key, self.content.clone().into(), self.metadata.clone(), condition).await
    }
}
