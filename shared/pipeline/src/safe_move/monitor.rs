//! The engine's view of an input: it reports progress, can be cancelled, and notices when time cannot suffice.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use engine::Source;
use xxhash_rust::xxh3::Xxh3;

use super::attempt::FileOptions;
use crate::blocking::CancelOnDrop;
use crate::error::Error;
use crate::store::Input;

/// A read that takes longer than this is the store's outage, and says nothing about the file.
const STALL: Duration = Duration::from_secs(5);

/// Reports each of a file's listed bytes once, however often it is read.
pub struct ProgressMeter {
    size: u64,
    reported: AtomicU64,
    on_bytes: Box<dyn Fn(u64) + Send + Sync>,
}

impl ProgressMeter {
    pub fn new(size: u64, on_bytes: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { size, reported: AtomicU64::new(0), on_bytes: Box::new(on_bytes) }
    }

    pub fn reach(&self, position: u64) {
        let position = position.min(self.size);
        let bytes = position.saturating_sub(self.reported.fetch_max(position, Relaxed));
        if bytes > 0 {
            (self.on_bytes)(bytes);
        }
    }
}

pub struct MonitoredInput {
    input: Input,
    options: FileOptions,
    cancelled: Arc<AtomicBool>,
    began: Instant,
    /// Time lost to stalls, which is not held against the file.
    stalled_millis: AtomicU64,
    /// Is set by the first pass that reads the whole input.
    digest: Option<Arc<OnceLock<u128>>>,
}

impl MonitoredInput {
    pub fn new(input: &Input, options: &FileOptions, digest: Option<Arc<OnceLock<u128>>>) -> (Self, CancelOnDrop) {
        let cancel = CancelOnDrop::default();
        let cancelled = cancel.flag();
        let (input, options) = (input.clone(), options.clone());
        (Self { input, options, cancelled, began: Instant::now(), stalled_millis: AtomicU64::new(0), digest }, cancel)
    }

    fn spent(&self) -> Duration {
        self.began.elapsed().saturating_sub(Duration::from_millis(self.stalled_millis.load(Relaxed)))
    }
}

impl Source for MonitoredInput {
    fn open(&self) -> io::Result<Box<dyn Read + Send + '_>> {
        let reader = self.input.reader()?;
        let hasher = self.digest.as_ref().filter(|digest| digest.get().is_none()).map(|_| Xxh3::new());
        Ok(Box::new(MonitoredReader { monitored: self, reader, hasher, position: 0, earlier_passes: self.spent() }))
    }
}

struct MonitoredReader<'a> {
    monitored: &'a MonitoredInput,
    reader: Box<dyn Read + Send + 'a>,
    hasher: Option<Xxh3>,
    position: u64,
    /// The engine may read a file more than once.
    earlier_passes: Duration,
}

impl Read for MonitoredReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let MonitoredInput { input, options, cancelled, stalled_millis, digest, .. } = self.monitored;
        if cancelled.load(Relaxed) {
            return Err(io::Error::other("the work was cancelled"));
        }
        let asked = Instant::now();
        let count = self.reader.read(buffer)?;
        self.position += count as u64;
        if let (Some(hasher), Some(digest)) = (&mut self.hasher, digest) {
            hasher.update(&buffer[..count]);
            if self.position == input.object.size {
                digest.get_or_init(|| hasher.digest128());
            }
        }
        if let Some(meter) = &options.meter {
            meter.reach(self.position);
        }
        if let Some(allowance) = options.allowance {
            if asked.elapsed() > STALL {
                stalled_millis.fetch_add(asked.elapsed().as_millis() as u64, Relaxed);
            }
            let this_pass = self.monitored.spent().saturating_sub(self.earlier_passes);
            if is_too_slow(this_pass, self.position, input.object.size, allowance.saturating_sub(self.earlier_passes)) {
                return Err(io::Error::other(Error::TooSlow));
            }
        }
        Ok(count)
    }
}

/// Judged only after a quarter of the time left for this pass. That evens out the pace, and leaves time to set the
/// file aside.
fn is_too_slow(elapsed: Duration, read: u64, size: u64, allowance: Duration) -> bool {
    read < size
        && elapsed >= allowance / 4
        && elapsed.as_secs_f64() * size as f64 > allowance.as_secs_f64() * read as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_pace_that_cannot_make_it_is_too_slow() {
        let judge = |seconds, read| is_too_slow(Duration::from_secs(seconds), read, 100, Duration::from_secs(100));
        assert!(!judge(24, 1), "too early to tell");
        assert!(judge(25, 24));
        assert!(!judge(25, 26));
        assert!(!judge(200, 100), "all read");
    }
}
