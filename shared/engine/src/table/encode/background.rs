//! Compresses an output's pieces on other threads, and gives them back in order.

use std::collections::VecDeque;
use std::io;
use std::num::NonZero;
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use crate::sync::lock;

pub struct Background<T>(VecDeque<JoinHandle<T>>);

impl<T: Send + 'static> Background<T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    /// Waits while the process has as many pieces in work as it may.
    pub fn start(&mut self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
        let permit = Permit::acquire();
        self.0.push_back(thread::Builder::new().spawn(move || {
            let _permit = permit;
            work()
        })?);
        Ok(())
    }

    /// The oldest piece, if it is done.
    pub fn next_if_done(&mut self) -> Option<T> {
        self.0.front().filter(|thread| thread.is_finished())?;
        self.wait_for_next()
    }

    pub fn wait_for_next(&mut self) -> Option<T> {
        Some(self.0.pop_front()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

/// Bounds the pieces that the whole process is working on, and so their memory.
struct Permit;

static PERMITS: LazyLock<(Mutex<usize>, Condvar)> = LazyLock::new(|| {
    const MOST: usize = 6;
    (Mutex::new(thread::available_parallelism().map_or(1, NonZero::get).min(MOST)), Condvar::new())
});

impl Permit {
    fn acquire() -> Self {
        let (free, returned) = &*PERMITS;
        *returned.wait_while(lock(free), |free| *free == 0).unwrap_or_else(PoisonError::into_inner) -= 1;
        Self
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (free, returned) = &*PERMITS;
        *lock(free) += 1;
        returned.notify_one();
    }
}
