//! Finds the slots that may have expired, without looking at the others.

use crate::clock::Micros;

/// For each block of slots, a time before which none of them expires.
///
/// Checks only push expiry later, so they need not keep this up to date: a sweep
/// that comes too early just corrects the block's time. It is a binary tree in
/// an array, whose second half is the blocks and whose other nodes each hold the
/// earlier of their two children.
#[derive(Default)]
pub(super) struct ExpiryTree(Vec<Micros>);

impl ExpiryTree {
    fn blocks(&self) -> usize {
        self.0.len() / 2
    }

    /// No slot expires before this.
    #[inline]
    pub(super) fn earliest(&self) -> Micros {
        self.0.get(1).copied().unwrap_or(Micros::MAX)
    }

    /// A block that may hold a slot that has expired by `now`.
    #[inline]
    pub(super) fn due(&self, now: Micros) -> Option<usize> {
        (self.earliest() <= now).then(|| {
            let mut node = 1;
            while node < self.blocks() {
                node = 2 * node + usize::from(self.0[2 * node] != self.0[node]);
            }
            node - self.blocks()
        })
    }

    /// Notes that a slot of `block` expires at `time`.
    #[inline]
    pub(super) fn include(&mut self, block: usize, time: Micros) {
        if block >= self.blocks() {
            self.grow(block + 1);
        }
        if time < self.0[self.blocks() + block] {
            self.set(block, time);
        }
    }

    pub(super) fn set(&mut self, block: usize, time: Micros) {
        let mut node = self.blocks() + block;
        self.0[node] = time;
        while node > 1 {
            node /= 2;
            self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
        }
    }

    #[cold]
    fn grow(&mut self, blocks: usize) {
        let blocks = blocks.next_power_of_two();
        let mut nodes = vec![Micros::MAX; 2 * blocks];
        nodes[blocks..][..self.blocks()].copy_from_slice(&self.0[self.blocks()..]);
        for node in (1..blocks).rev() {
            nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]);
        }
        self.0 = nodes;
    }
}
