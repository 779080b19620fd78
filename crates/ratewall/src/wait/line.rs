//! The order of those who wait for each key.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;

use parking_lot::Mutex;

use crate::clock::Micros;
use crate::key::StoredKey;

/// The key that a line waits for, and a number that tells it from that key's lines under other policies.
pub(super) type LineId = (StoredKey, u64);

/// A line for each key and policy that somebody is waiting for.
#[derive(Default)]
pub(crate) struct Lines {
    lines: Mutex<BTreeMap<LineId, Line>>,
    /// Spares refunds the lock when nobody waits.
    in_use: AtomicBool,
}

#[derive(Default)]
struct Line {
    waiters: BTreeMap<u64, Waiter>,
    next_number: u64,
    /// When the first in line will next check, once any has had to sleep.
    next_attempt: Option<Micros>,
}

#[derive(Default)]
struct Waiter {
    waker: Option<Waker>,
    is_called: bool,
}

impl Line {
    fn call_first(&mut self) -> Option<Waker> {
        let first = self.waiters.values_mut().next()?;
        first.is_called = true;
        first.waker.take()
    }
}

impl Lines {
    pub(super) fn join(&self, id: LineId) -> Ticket<'_> {
        let mut lines = self.lines.lock();
        self.in_use.store(true, SeqCst);
        let line = lines.entry(id).or_default();
        line.next_number += 1;
        line.waiters.insert(line.next_number, Waiter::default());
        Ticket { lines: self, id, number: line.next_number }
    }

    /// Has the first in each of the key's lines check again, because its wait may have changed.
    pub(crate) fn wake_first(&self, key: StoredKey) {
        if self.in_use.load(SeqCst) {
            let mut lines = self.lines.lock();
            let lines_of_key = lines.range_mut((key, 0)..=(key, u64::MAX));
            let wakers: Vec<_> = lines_of_key.filter_map(|(_, line)| line.call_first()).collect();
            drop(lines);
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

/// A place in a line, given up when dropped.
pub(super) struct Ticket<'a> {
    lines: &'a Lines,
    id: LineId,
    number: u64,
}

impl Ticket<'_> {
    fn with_line<T>(&self, use_line: impl FnOnce(&mut Line) -> T) -> T {
        use_line(self.lines.lines.lock().entry(self.id).or_default())
    }

    /// Answers any call so far, and says whether this ticket is first.
    pub(super) fn take_turn(&self) -> bool {
        self.with_line(|line| {
            line.waiters.entry(self.number).or_default().is_called = false;
            line.waiters.keys().next() == Some(&self.number)
        })
    }

    /// Whether it has been called since its last turn. If not, `waker` is woken when it is.
    pub(super) fn is_called(&self, waker: &Waker) -> bool {
        self.with_line(|line| {
            let waiter = line.waiters.entry(self.number).or_default();
            waiter.waker = Some(waker.clone());
            waiter.is_called
        })
    }

    pub(super) fn announce_next_attempt(&self, time: Micros) {
        self.with_line(|line| line.next_attempt = Some(time));
    }

    pub(super) fn next_attempt(&self) -> Option<Micros> {
        self.with_line(|line| line.next_attempt)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut lines = self.lines.lines.lock();
        let line = lines.entry(self.id).or_default();
        let was_first = line.waiters.keys().next() == Some(&self.number);
        line.waiters.remove(&self.number);
        let next = if was_first { line.call_first() } else { None };
        if line.waiters.is_empty() {
            lines.remove(&self.id);
            self.lines.in_use.store(!lines.is_empty(), SeqCst);
        }
        drop(lines);
        next.into_iter().for_each(Waker::wake);
    }
}
