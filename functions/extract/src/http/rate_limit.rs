//! The pace of all of a pull's requests to one origin, however many run side by side.
//!
//! Most users do not know an API's limit. So each time the server throttles, half as many requests may be under way at
//! once, and that number grows again slowly while they are answered.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

pub struct RateLimit {
    spacing: Duration,
    pace: Mutex<Pace>,
    /// Held while a request waits for its turn, so that turns are taken in order.
    queue: tokio::sync::Mutex<()>,
    turn_ended: Notify,
}

struct Pace {
    /// The earliest moment for the next request.
    next: Instant,
    under_way: u32,
    most_under_way: f64,
    /// How often the pace has been lowered. Requests that were sent together and throttled together lower it once.
    slowdowns: u64,
    /// The slowdowns since a request was last answered.
    slowdowns_in_a_row: usize,
}

/// Leave to send one request. It counts as under way until this is dropped.
pub struct Turn<'a> {
    limit: &'a RateLimit,
    slowdowns_before: u64,
}

impl RateLimit {
    pub fn new(requests_per_second: Option<f64>) -> Self {
        let (next, most_under_way) = (Instant::now(), f64::INFINITY);
        Self {
            spacing: requests_per_second.map_or(Duration::ZERO, |rate| Duration::from_secs_f64(1.0 / rate)),
            pace: Mutex::new(Pace { next, under_way: 0, most_under_way, slowdowns: 0, slowdowns_in_a_row: 0 }),
            queue: tokio::sync::Mutex::default(),
            turn_ended: Notify::new(),
        }
    }

    /// Waits until a request may be sent. None, at once, if that would not be before the deadline.
    pub async fn take_turn(&self, deadline: Option<Instant>) -> Option<Turn<'_>> {
        let _first_in_line = self.queue.lock().await;
        loop {
            // Read afresh after each wait, since the server may have asked for a pause meanwhile.
            let (next, now) = (self.pace().next, Instant::now());
            if deadline.is_some_and(|deadline| next.max(now) >= deadline) {
                return None;
            } else if next > now {
                tokio::time::sleep_until(next.into()).await;
            } else if let Some(turn) = self.start_turn() {
                self.pause(self.spacing);
                return Some(turn);
            } else {
                self.turn_ended.notified().await;
            }
        }
    }

    /// None while too many requests are under way.
    fn start_turn(&self) -> Option<Turn<'_>> {
        let mut pace = self.pace();
        (f64::from(pace.under_way + 1) <= pace.most_under_way).then(|| {
            pace.under_way += 1;
            Turn { limit: self, slowdowns_before: pace.slowdowns }
        })
    }

    /// Holds back every request for this long.
    pub fn pause(&self, time: Duration) {
        let mut pace = self.pace();
        pace.next = pace.next.max(Instant::now() + time);
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    pub fn answered(&self) {
        let mut pace = self.limit.pace();
        pace.slowdowns_in_a_row = 0;
        pace.most_under_way += 1.0 / pace.most_under_way;
    }

    /// Lowers the pace, and says how often that has been done before with no request answered since.
    pub fn throttled(&self) -> usize {
        let mut pace = self.limit.pace();
        if pace.slowdowns == self.slowdowns_before {
            pace.slowdowns += 1;
            pace.slowdowns_in_a_row += 1;
            pace.most_under_way = (f64::from(pace.under_way) / 2.0).max(1.0);
        }
        pace.slowdowns_in_a_row.saturating_sub(1)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.limit.pace().under_way -= 1;
        self.limit.turn_ended.notify_one();
    }
}
