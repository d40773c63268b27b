//! Keeps a pipeline between invocations, and rebuilds it when its configuration or a schema has changed.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use super::files::{FileRead, RecordedFiles};
use super::{ConfigSource, Error, variable};
use crate::config::Overrides;
use crate::context::Pipeline;
use crate::platform::Platform;
use crate::store::unblock;

const INTERVAL_VARIABLE: &str = "SILVERSMITH_RELOAD_SECONDS";
/// Looking before every event would add requests to every file.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(5);
/// A first load that is still unfinished after this long may have been frozen by Lambda in the middle of a request.
const FRESH_START: Duration = Duration::from_secs(2);

pub struct Reloader {
    platform: Platform,
    state: Mutex<State>,
}

enum State {
    Empty,
    Loading { since: SystemTime, loading: JoinHandle<Result<Loaded, Error>> },
    Loaded(Loaded),
}

struct Loaded {
    pipeline: Pipeline,
    files: Vec<FileRead>,
    /// When the files were last asked for. By the wall clock, which goes on while Lambda keeps the process frozen.
    confirmed: SystemTime,
}

impl Reloader {
    /// Begins to load, so that the first event waits less.
    pub fn start(platform: Platform) -> Self {
        let loading = tokio::task::spawn_blocking(Loaded::reader(&platform));
        Self { platform, state: Mutex::new(State::Loading { since: SystemTime::now(), loading }) }
    }

    /// An edit that does not load is an error: going on under the old rules would accept what the new ones refuse.
    pub async fn current(&self) -> Result<Pipeline, Error> {
        let (mut state, interval) = (self.state.lock().await, interval()?);
        let age = |time: SystemTime| time.elapsed().unwrap_or(Duration::MAX);
        let kept = match std::mem::replace(&mut *state, State::Empty) {
            State::Loaded(loaded) => Some(loaded),
            State::Loading { since, loading } if loading.is_finished() || age(since) < FRESH_START => {
                loading.await.ok().and_then(Result::ok)
            }
            _ => None,
        };
        let now = SystemTime::now();
        let loaded = match kept {
            Some(loaded) if age(loaded.confirmed) < interval => loaded,
            Some(loaded) if loaded.is_unchanged().await => Loaded { confirmed: now, ..loaded },
            _ => unblock(Loaded::reader(&self.platform)).await?,
        };
        let pipeline = loaded.pipeline.clone();
        *state = State::Loaded(loaded);
        Ok(pipeline)
    }
}

impl Loaded {
    fn reader(platform: &Platform) -> impl FnOnce() -> Result<Self, Error> + use<> {
        let platform = platform.clone();
        move || Self::read(platform)
    }

    fn read(platform: Platform) -> Result<Self, Error> {
        let source = ConfigSource::find(None, platform)?;
        if source.file.is_none() && variable("SILVERSMITH_RAW").is_none() {
            return Err(Error::Unconfigured);
        }
        let (files, confirmed) = (RecordedFiles::new(&source.base, &source.platform), SystemTime::now());
        let pipeline = source.open(source.parse(&Overrides::default(), &files)?)?;
        tracing::info!(configuration = %source, "loaded the configuration");
        Ok(Self { pipeline, files: files.into_files(), confirmed })
    }

    async fn is_unchanged(&self) -> bool {
        // A secret that could not be read is asked for again.
        if self.pipeline.config.hash_keys.values().any(|key| key.check().is_err()) {
            return false;
        }
        let now = join_all(self.files.iter().map(|file| file.address.read())).await;
        now.into_iter().zip(&self.files).all(|(now, file)| now.is_ok_and(|bytes| bytes == file.bytes))
    }
}

fn interval() -> Result<Duration, Error> {
    variable(INTERVAL_VARIABLE).map_or(Ok(DEFAULT_INTERVAL), |seconds| {
        seconds.parse().map(Duration::from_secs).map_err(|_| Error::NotSeconds { name: INTERVAL_VARIABLE })
    })
}
