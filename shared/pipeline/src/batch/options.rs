//! What a caller asks of a batch, and what it is told on the way.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::outcome::FileOutcome;
use crate::platform::IngestQueue;

pub type Observer = Arc<dyn Fn(Progress<'_>) + Send + Sync>;

#[derive(Clone, Copy, Debug)]
pub enum Progress<'a> {
    /// One more file was listed.
    Found {
        bytes: u64,
    },
    /// More bytes were read. Over a batch, they add up to those of [`Self::Found`].
    Read {
        bytes: u64,
    },
    Done(&'a FileOutcome),
    Failed {
        key: &'a str,
        error: &'a Error,
    },
}

#[derive(Clone, Default)]
pub struct BatchOptions {
    /// Only keys that start with this.
    pub prefix: String,
    /// Reads and judges each file, but writes and moves nothing.
    pub dry_run: bool,
    /// The call returns by then. Files that are still in work stay where they are.
    pub deadline: Option<Instant>,
    /// Once this is set, no more files are started.
    pub stop: Arc<AtomicBool>,
    /// For an input that stays: retires the outputs of files that have left it.
    pub mirror: bool,
    /// For `run`: lets a file replace one of the same key that came from another input.
    pub replace: bool,
    /// As for [`crate::Pipeline::ingest_within`].
    pub allowance: Option<Duration>,
    /// A sweep leaves younger uploads to their own events.
    pub min_age: Duration,
    /// With a queue, a sweep hands the files over instead of working through them.
    pub queue: Option<Arc<dyn IngestQueue>>,
    pub progress: Option<Observer>,
}
