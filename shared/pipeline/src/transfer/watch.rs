//! The engine's view of an input: it reports progress, can be cancelled, and notices when time cannot suffice.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use engine::Source;

use super::Error;
use super::batch::{Observer, Progress};
use super::names::Naming;
use crate::store::Input;

/// A read that takes longer than this is the store's outage, and says nothing about the file.
const STALL: Duration = Duration::from_secs(5);

/// What the caller wants of one file.
#[derive(Clone, Default)]
pub struct Care {
    pub dry_run: bool,
    pub allowance: Option<Duration>,
    pub meter: Option<Arc<Meter>>,
    /// From a listing.
    pub size: Option<u64>,
    pub naming: Naming,
}

/// Reports each of a file's listed bytes once, however often it is read.
pub struct Meter {
    size: u64,
    reported: AtomicU64,
    observer: Observer,
}

impl Meter {
    pub fn new(size: u64, observer: Observer) -> Self {
        Self { size, reported: AtomicU64::new(0), observer }
    }

    pub fn reach(&self, position: u64) {
        let position = position.min(self.size);
        let bytes = position.saturating_sub(self.reported.fetch_max(position, Relaxed));
        if bytes > 0 {
            (self.observer)(Progress::Read { bytes });
        }
    }
}

pub struct Watched {
    input: Input,
    care: Care,
    cancelled: Arc<AtomicBool>,
    began: Instant,
    /// Time lost to stalls, which is not held against the file.
    stalled_millis: AtomicU64,
}

/// Dropping it makes the engine's next read fail, since a blocking thread cannot be aborted.
pub struct Leash(Arc<AtomicBool>);

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl Watched {
    pub fn new(input: &Input, care: &Care) -> (Self, Leash) {
        let cancelled = Arc::<AtomicBool>::default();
        let leash = Leash(Arc::clone(&cancelled));
        let (input, care) = (input.clone(), care.clone());
        (Self { input, care, cancelled, began: Instant::now(), stalled_millis: AtomicU64::new(0) }, leash)
    }

    fn spent(&self) -> Duration {
        self.began.elapsed().saturating_sub(Duration::from_millis(self.stalled_millis.load(Relaxed)))
    }
}

impl Source for Watched {
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        let reader = self.input.reader()?;
        Ok(Box::new(WatchedReader { watched: self, reader, position: 0, earlier_passes: self.spent() }))
    }
}

struct WatchedReader<'a> {
    watched: &'a Watched,
    reader: Box<dyn Read + Send + 'a>,
    position: u64,
    /// The engine may read a file more than once.
    earlier_passes: Duration,
}

impl Read for WatchedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Watched { input, care, cancelled, stalled_millis, .. } = self.watched;
        if cancelled.load(Relaxed) {
            return Err(io::Error::other("the work was cancelled"));
        }
        let asked = Instant::now();
        let count = self.reader.read(buffer)?;
        self.position += count as u64;
        if let Some(meter) = &care.meter {
            meter.reach(self.position);
        }
        if let Some(allowance) = care.allowance {
            if asked.elapsed() > STALL {
                stalled_millis.fetch_add(asked.elapsed().as_millis() as u64, Relaxed);
            }
            let this_pass = self.watched.spent().saturating_sub(self.earlier_passes);
            if is_hopeless(this_pass, self.position, input.object.size, allowance.saturating_sub(self.earlier_passes)) {
                return Err(io::Error::other(Error::TooSlow));
            }
        }
        Ok(count)
    }
}

/// Judged only after a quarter of the time left for this pass. That evens out the pace, and leaves time to set the
/// file aside.
fn is_hopeless(elapsed: Duration, read: u64, size: u64, allowance: Duration) -> bool {
    read < size
        && elapsed >= allowance / 4
        && elapsed.as_secs_f64() * size as f64 > allowance.as_secs_f64() * read as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pace_that_cannot_make_it_is_hopeless() {
        let judge = |seconds, read| is_hopeless(Duration::from_secs(seconds), read, 100, Duration::from_secs(100));
        assert!(!judge(24, 1), "too early to tell");
        assert!(judge(25, 24));
        assert!(!judge(25, 26));
        assert!(!judge(200, 100), "all read");
    }
}
