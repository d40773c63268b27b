//! The moment by which a handler must have stopped working.

use std::time::{Duration, Instant};

const LARGEST_MARGIN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default)]
pub struct Deadline(Option<(Instant, Duration)>);

impl Deadline {
    pub fn none() -> Self {
        Self(None)
    }

    pub fn after(time: Duration) -> Self {
        Self(Some((Instant::now() + time, time)))
    }

    /// For a caller that is stopped after `time`: it keeps a margin in which to save a place and reply.
    pub fn with_margin(time: Duration) -> Self {
        Self::after(time - (time / 10).min(LARGEST_MARGIN))
    }

    pub fn instant(self) -> Option<Instant> {
        self.0.map(|(instant, _)| instant)
    }

    /// All the time there was at the start.
    pub fn total(self) -> Option<Duration> {
        self.0.map(|(_, total)| total)
    }

    /// The most that one file may need, with room left for the start and the commit.
    pub fn allowance(self) -> Option<Duration> {
        self.total().map(|total| total * 4 / 5)
    }

    pub fn remaining(self) -> Option<Duration> {
        self.instant().map(|instant| instant.saturating_duration_since(Instant::now()))
    }

    pub fn has_passed(self) -> bool {
        self.remaining().is_some_and(|left| left.is_zero())
    }

    /// The result of `work`, or `None` if the deadline came first and `work` was dropped.
    pub async fn race<T>(self, work: impl Future<Output = T>) -> Option<T> {
        match self.instant() {
            None => Some(work.await),
            Some(_) if self.has_passed() => None,
            Some(instant) => tokio::time::timeout_at(instant.into(), work).await.ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_is_kept_for_the_reply() {
        assert_eq!(Deadline::with_margin(Duration::from_secs(600)).total(), Some(Duration::from_secs(590)));
        assert_eq!(Deadline::with_margin(Duration::from_secs(3)).total(), Some(Duration::from_millis(2_700)));
    }

    #[tokio::test]
    async fn no_work_starts_after_the_deadline() {
        assert_eq!(Deadline::after(Duration::ZERO).race(async { 1 }).await, None);
        assert_eq!(Deadline::none().race(async { 1 }).await, Some(1));
    }
}
