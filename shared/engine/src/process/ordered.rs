//! Runs work on several threads, and takes its results in order.
//!
//! There is no reader or writer thread. Each worker fills a slot, works on it while it is still in the core's
//! cache, and then commits whatever is next in line, or leaves its slot for the thread that is doing so.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::limits::STACK_BYTES;
use crate::sync::lock;

struct Line<S, B> {
    free: Vec<S>,
    done: BTreeMap<u64, S>,
    next: u64,
    is_closed: bool,
    result: Option<B>,
}

struct Shared<S, B> {
    line: Mutex<Line<S, B>>,
    slot_freed: Condvar,
}

/// Lets the other workers go when one leaves by a panic.
struct CloseOnPanic<'a, S, B>(&'a Shared<S, B>);

impl<S, B> Drop for CloseOnPanic<'_, S, B> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            lock(&self.0.line).is_closed = true;
            self.0.slot_freed.notify_all();
        }
    }
}

/// `fill` returns whether more follows its slot. `commit` must break, at the last slot if not before.
pub fn run<S: Default + Send, B: Send>(
    threads: usize,
    fill: impl FnMut(&mut S) -> bool + Send,
    work: impl Fn(&mut S) + Sync,
    commit: impl FnMut(&mut S) -> ControlFlow<B> + Send,
) -> B {
    let free = (0..2 * threads).map(|_| S::default()).collect();
    let line = Mutex::new(Line { free, done: BTreeMap::new(), next: 0, is_closed: false, result: None });
    let shared = Shared { line, slot_freed: Condvar::new() };
    let (source, commit) = (Mutex::new((fill, Some(0))), Mutex::new(commit));
    let worker = || {
        let _guard = CloseOnPanic(&shared);
        while let Some(mut slot) = shared.free_slot() {
            let number = {
                let (fill, next) = &mut *lock(&source);
                let Some(number) = *next else { return };
                *next = fill(&mut slot).then_some(number + 1);
                number
            };
            work(&mut slot);
            shared.hand_in(number, slot, |slot| lock(&commit)(slot));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads {
            // Where no more threads can be had, the others do the work.
            drop(std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker));
        }
        worker();
    });
    lock(&shared.line).result.take().expect("the last commit breaks")
}

impl<S, B> Shared<S, B> {
    fn free_slot(&self) -> Option<S> {
        let waiting = self.slot_freed.wait_while(lock(&self.line), |line| line.free.is_empty() && !line.is_closed);
        let mut line = waiting.unwrap_or_else(PoisonError::into_inner);
        if line.is_closed { None } else { line.free.pop() }
    }

    /// `next` moves on only after a commit, so no two threads commit at once.
    fn hand_in(&self, number: u64, slot: S, commit: impl Fn(&mut S) -> ControlFlow<B>) {
        let mut line = lock(&self.line);
        line.done.insert(number, slot);
        while let (false, next) = (line.is_closed, line.next)
            && let Some(mut slot) = line.done.remove(&next)
        {
            drop(line);
            let flow = commit(&mut slot);
            line = lock(&self.line);
            if let ControlFlow::Break(result) = flow {
                (line.is_closed, line.result) = (true, Some(result));
            }
            if line.free.is_empty() || line.is_closed {
                self.slot_freed.notify_all();
            }
            line.next += 1;
            line.free.push(slot);
        }
    }
}
