//! The pace of all of a pull's requests to one origin, however many run side by side.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub struct RateLimit {
    spacing: Duration,
    /// The earliest moment for the next request.
    next: Mutex<Instant>,
    /// Held while a request waits for its turn, so that turns are taken in order.
    queue: tokio::sync::Mutex<()>,
}

impl RateLimit {
    pub fn new(requests_per_second: Option<f64>) -> Self {
        Self {
            spacing: requests_per_second.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate)),
            next: Mutex::new(Instant::now()),
            queue: tokio::sync::Mutex::default(),
        }
    }

    /// Waits until a request may be sent. False, at once, if that would not be before the deadline.
    pub async fn take_turn(&self, deadline: Option<Instant>) -> bool {
        let _first_in_line = self.queue.lock().await;
        loop {
            // Read afresh after each sleep, since the server may have asked for a pause meanwhile.
            let (turn, now) = (*self.next(), Instant::now());
            if deadline.is_some_and(|deadline| turn.max(now) >= deadline) {
                return false;
            }
            if turn <= now {
                self.pause(self.spacing);
                return true;
            }
            tokio::time::sleep_until(turn.into()).await;
        }
    }

    /// Holds back every request for this long.
    pub fn pause(&self, time: Duration) {
        let mut next = self.next();
        *next = (*next).max(Instant::now() + time);
    }

    fn next(&self) -> MutexGuard<'_, Instant> {
        self.next.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
