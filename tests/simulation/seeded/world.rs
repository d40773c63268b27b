//! One run: users upload, functions are invoked and die, and then everything calms down.
//!
//! Time is tokio's paused clock on one thread, so a run takes no real time and depends on nothing but its seed.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use pipeline::store::{Condition, Memory, Metadata, Store, Stores, Version};
use pipeline::{BatchOptions, Deadline, Pipeline, RECHECK_AFTER};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::faults::{Invocation, Sabotage};
use super::uploads::{self, KEYS, Sent, Settings};
use super::{archives, promises};

const LAMBDA_TIMEOUT: Duration = Duration::from_secs(900);
const DELIVERY_ATTEMPTS: usize = 3;

thread_local! {
    static STARTED: std::cell::Cell<Option<Instant>> = const { std::cell::Cell::new(None) };
}

fn elapsed() -> Duration {
    STARTED.get().unwrap().elapsed()
}

/// In whole seconds, like S3's dates, so that uploads often tie.
pub fn clock() -> Timestamp {
    Timestamp::from_second(1_600_000_000 + elapsed().as_secs() as i64).unwrap()
}

pub struct World {
    /// In the order of [`Stores::NAMES`].
    pub stores: [Memory; 5],
    pub sabotage: Option<Sabotage>,
    pub settings: Settings,
    /// Under Azure's rules every write has a new version and discards what others have staged for that key, and an
    /// upload may begin as an empty object. Otherwise S3's rules hold.
    pub is_azure: bool,
    state: Mutex<State>,
    invocations: AtomicU32,
    running: AtomicU32,
    running_replays: AtomicU32,
}

pub struct State {
    pub rng: fastrand::Rng,
    /// Out of 100 requests.
    pub fault_rate: u32,
    pub stall_rate: u32,
    pub is_calm: bool,
    /// By key, oldest first.
    pub sent: BTreeMap<&'static str, Vec<Sent>>,
    /// Whether raw keeps what a delete hides.
    pub is_versioned: bool,
    /// The keys with a multipart upload under way, and whether a delete has swallowed it.
    pub multipart: BTreeMap<String, bool>,
    /// Swallowed uploads that are their key's newest version.
    pub hidden: BTreeMap<String, bytes::Bytes>,
    /// The empty objects with which Data Lake uploads began.
    pub unfinished: Vec<Version>,
    /// The records that must still be somewhere at the end, as a set of bits.
    pub owed: u64,
    /// A promise that was seen broken on the way.
    pub broken: Option<String>,
    /// How often an upload's content was asked for.
    pub raw_reads: u64,
    pub requests: u64,
    pub faults: u64,
    history: Option<Vec<String>>,
}

impl State {
    pub fn record(&mut self, line: impl FnOnce() -> String) {
        if let Some(history) = &mut self.history {
            history.push(format!("{:>9.3} {}", elapsed().as_secs_f64(), line()));
        }
    }
}

impl World {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Mostly short enough to fall into another invocation, and sometimes long.
    pub fn pause(&self) -> Duration {
        let rng = &mut self.state().rng;
        let scale = [20, 200, 200, 3_000, 1_500_000][rng.usize(..5)];
        Duration::from_millis(rng.u64(..scale))
    }
}

pub struct Run {
    pub verdict: Result<(), String>,
    pub history: Vec<String>,
    pub requests: u64,
    pub faults: u64,
}

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Ingest(&'static str),
    Sweep,
    Merge,
    Replay,
    ReplaySilver,
}

/// Holds what is dear to build: the pipeline before and after the schema is fixed.
pub struct Simulator([Arc<pipeline::config::Config>; 2], Settings);

#[derive(Clone)]
pub struct Scene {
    pub world: Arc<World>,
    pipeline: Pipeline,
    for_replay: Pipeline,
}

impl Simulator {
    pub fn new(settings: Settings) -> Self {
        Self([false, true].map(|fixed| uploads::config(fixed, settings)), settings)
    }

    pub fn run(&self, seed: u64, sabotage: Option<Sabotage>, with_history: bool) -> Run {
        // The product draws its stamps from this thread's generator.
        fastrand::seed(!seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        let (fault_rate, stall_rate) = ([0, 3, 10, 25][rng.usize(..4)], [0, 5, 20][rng.usize(..3)]);
        // A pipeline remembers the fields that it has seen, so no two runs share one.
        let new = |config| Pipeline::new(config, Stores::in_memory(), pipeline::Platform::default()).unwrap();
        let pipelines = self.0.clone().map(new);
        let for_replay = pipelines[usize::from(rng.u8(..4) > 0)].clone();
        let history = with_history.then(Vec::new);
        let (is_calm, sent, multipart, hidden, unfinished, owed, broken, requests, faults) = Default::default();
        let is_versioned = rng.bool();
        let state = State {
            rng,
            fault_rate,
            stall_rate,
            is_calm,
            sent,
            is_versioned,
            multipart,
            hidden,
            unfinished,
            owed,
            broken,
            raw_reads: 0,
            requests,
            faults,
            history,
        };
        let is_azure = seed % 3 == 2;
        let new_store = if is_azure { Memory::with_new_versions } else { Memory::with_clock };
        let stores = Stores::NAMES.map(|name| new_store(name, clock));
        let (invocations, running, running_replays) = Default::default();
        let world = Arc::new(World {
            stores,
            sabotage,
            settings: self.1,
            is_azure,
            state: Mutex::new(state),
            invocations,
            running,
            running_replays,
        });
        let scene = Scene { world: Arc::clone(&world), pipeline: pipelines[0].clone(), for_replay };

        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let verdict = runtime.block_on(async {
            STARTED.set(Some(Instant::now()));
            if self.1.archives {
                let newest = archives::storm(&scene).await;
                scene.calm().await?;
                return archives::check(&world, &newest);
            }
            scene.storm().await;
            scene.calm().await?;
            promises::check(&world)
        });
        let mut state = world.state();
        Run {
            verdict,
            history: state.history.take().unwrap_or_default(),
            requests: state.requests,
            faults: state.faults,
        }
    }
}

impl Scene {
    async fn storm(&self) {
        let mut running = JoinSet::new();
        let (steps, keys) = {
            let rng = &mut self.world.state().rng;
            // Few keys, so that uploads collide.
            (rng.u32(3..11), [0; 2].map(|_| KEYS[[0, 0, 1, 2, 2, 3, 4][rng.usize(..7)]]))
        };
        for step in 0..steps {
            let (choice, copies) = {
                let rng = &mut self.world.state().rng;
                (if step == 0 { 0 } else { rng.u8(..16) }, [0, 1, 1, 1, 2, 3][rng.usize(..6)])
            };
            let function = match choice {
                0..=7 => Function::Ingest(keys[0]),
                8 => Function::Ingest(keys[1]),
                9 | 10 => Function::Sweep,
                11 | 12 => Function::Merge,
                13 | 14 => Function::Replay,
                _ => Function::ReplaySilver,
            };
            if let Function::Ingest(key) = function {
                self.upload(key, step).await;
                (0..copies).for_each(|_| drop(running.spawn(self.clone().deliver(function))));
            } else {
                let scene = self.clone();
                running.spawn(async move { drop(scene.invoke(function).await) });
            }
            sleep(self.world.pause()).await;
        }
        running.join_all().await;
    }

    async fn upload(&self, key: &'static str, number: u32) {
        if self.world.state().rng.u8(..4) == 0 {
            if self.world.is_azure {
                let empty = self.world.stores[0].put(key, "".into(), Metadata::new(), Condition::Any).await.unwrap();
                self.world.state().unfinished.push(empty);
            } else {
                self.world.state().multipart.insert(key.to_owned(), false);
            }
            self.world.state().record(|| format!("user begins a long upload of {key}"));
            sleep(self.world.pause()).await;
        }
        let is_swallowed = self.world.state().multipart.remove(key) == Some(true);
        let sent = {
            let state = &mut *self.world.state();
            // Now and then the key's last upload comes again, or the one before it.
            let age = match state.rng.u8(..16) {
                0 | 1 => Some(0),
                2 => Some(1),
                _ => None,
            };
            let repeated = age.and_then(|age| state.sent.get(key)?.iter().nth_back(age)).cloned();
            let (raced, raced_a_replay) =
                (self.world.running.load(Relaxed) > 0, self.world.running_replays.load(Relaxed) > 0);
            let sent = repeated
                .map(|sent| Sent { raced, raced_a_replay: sent.raced_a_replay || raced_a_replay, ..sent })
                .unwrap_or_else(|| uploads::invent(&mut state.rng, key, number));
            state.record(|| format!("user uploads {key}: {sent:?}"));
            state.sent.entry(key).or_default().push(sent.clone());
            state.hidden.remove(key);
            if is_swallowed {
                // As on S3, the upload succeeds and is announced, but the earlier delete counts as the later one.
                state.record(|| format!("a delete has swallowed {key}"));
                state.hidden.extend(state.is_versioned.then(|| (key.to_owned(), sent.bytes)));
                return;
            }
            sent
        };
        self.world.stores[0].put(key, sent.bytes, Metadata::new(), Condition::Any).await.unwrap();
    }

    /// Late, and again after a failure, until the queue gives up.
    pub async fn deliver(self, function: Function) {
        for attempt in 0..DELIVERY_ATTEMPTS {
            if attempt > 0 || self.world.state().rng.u8(..3) == 0 {
                sleep(self.world.pause()).await;
            }
            if self.invoke(function).await.is_ok() {
                return;
            }
        }
    }

    pub async fn invoke(&self, function: Function) -> Result<(), String> {
        let invocation = Invocation::new(&self.world, self.world.invocations.fetch_add(1, Relaxed));
        self.world.state().record(|| format!("{invocation} starts {function:?}"));
        let mut pipeline = if let Function::Replay = function { &self.for_replay } else { &self.pipeline }.clone();
        pipeline.stores = invocation.stores();
        // The two never share a key, so one store can stand for both.
        pipeline.stores.parquet = pipeline.config.uses_parquet().then(|| Arc::clone(&pipeline.stores.csv));
        let replays = u32::from(matches!(function, Function::Replay));
        self.world.running.fetch_add(1, Relaxed);
        self.world.running_replays.fetch_add(replays, Relaxed);
        let result = tokio::select! {
            biased;
            () = invocation.crashed.notified() => Err("crashed".to_owned()),
            result = Box::pin(handle(&pipeline, function)) => result,
            () = sleep(LAMBDA_TIMEOUT) => Err("timed out".to_owned()),
        };
        self.world.running.fetch_sub(1, Relaxed);
        self.world.running_replays.fetch_sub(replays, Relaxed);
        invocation.end(result.is_ok());
        self.world.state().record(|| format!("{invocation} ends: {}", if result.is_ok() { "ok" } else { "failed" }));
        result
    }

    /// The faults stop, and the timers go on.
    async fn calm(&self) -> Result<(), String> {
        {
            let mut state = self.world.state();
            (state.fault_rate, state.is_calm) = (0, true);
        }
        // No sweep can find a hidden upload. Its event is delivered in the end, if need be from the dead letters.
        for key in KEYS {
            if self.world.state().hidden.contains_key(key) {
                self.invoke(Function::Ingest(key)).await?;
            }
        }
        self.invoke(Function::Sweep).await?;
        sleep(RECHECK_AFTER + Duration::from_secs(1)).await;
        self.invoke(Function::Sweep).await?;
        if self.world.settings.keep_raw {
            // A recheck that removes half an error leaves a kept upload without outputs. The next sweep takes it again,
            // which asks for one more recheck.
            self.invoke(Function::Sweep).await?;
            sleep(RECHECK_AFTER + Duration::from_secs(1)).await;
            let reads = self.world.state().raw_reads;
            self.invoke(Function::Sweep).await?;
            for key in KEYS {
                if self.world.state().sent.contains_key(key) {
                    self.invoke(Function::Ingest(key)).await?;
                }
            }
            if self.world.state().raw_reads > reads {
                return Err("an upload that has its receipt was read again".to_owned());
            }
        }
        self.invoke(Function::Merge).await
    }
}

async fn handle(pipeline: &Pipeline, function: Function) -> Result<(), String> {
    fn plain<T>(result: Result<T, impl ToString>) -> Result<(), String> {
        result.map(drop).map_err(|error| error.to_string())
    }
    match function {
        Function::Ingest(key) => {
            let handled = ingest::handle(pipeline, vec![key.to_string()], Deadline::none()).await;
            handled.results.into_values().try_for_each(plain)
        }
        Function::Sweep => plain(sweep::handle(pipeline, None, Deadline::none()).await),
        Function::Merge => plain(merge::handle(pipeline, Deadline::none()).await),
        Function::Replay => plain(pipeline.replay(None, &BatchOptions::default()).await),
        Function::ReplaySilver => plain(pipeline.replay_silver(&BatchOptions::default()).await),
    }
}
