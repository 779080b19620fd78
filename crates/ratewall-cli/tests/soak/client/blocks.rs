//! Scenes that block a key and wait for the block to end.

use std::time::Duration;

use super::Client;
use crate::call::{Call, Verb};
use crate::rules::LOCKOUT;

const MOST_BLOCKS: usize = 6;

impl Client<'_> {
    pub(super) fn start_block(&mut self) {
        if self.blocks.len() < MOST_BLOCKS {
            let key = self.random.u64(..);
            let end = if self.random.bool() { self.lock_out(key) } else { self.block_by_hand(key) };
            self.blocks.extend(end.map(|end| (key, end)));
        }
    }

    /// Only a denial that follows no unanswered check is known to be the one that started the block.
    fn lock_out(&mut self, key: u64) -> Option<Duration> {
        let first = (0..4).map(|_| self.check("lockout", key)).find(|answer| !answer.is_granted())?;
        first.is_refused().then(|| first.span.start + LOCKOUT)
    }

    /// Blocks twice, since the later end must win.
    fn block_by_hand(&mut self, key: u64) -> Option<Duration> {
        let block = |_| {
            let length = self.random.u64(500..8000);
            let answer = self.send(&Call::on_key(Verb::Block, "lockout", key).with(length));
            answer.is_granted().then(|| answer.span.start + Duration::from_millis(length))
        };
        (0..2).filter_map(block).max()
    }

    pub(super) fn try_blocked_key(&mut self) {
        let Some(index) = self.random.choice(0..self.blocks.len()) else { return };
        let (key, end) = self.blocks[index];
        if self.random.u8(..30) == 0 {
            self.send(&Call { option: Some(("only", "block")), ..Call::on_key(Verb::Reset, "lockout", key) });
            self.blocks.swap_remove(index);
            // Lifting the block must keep the usage.
            self.check("lockout", key);
            return;
        }
        let answer = self.check("lockout", key);
        if answer.is_granted() {
            self.ledger().record_end_of_block(end, answer.span.end);
            self.blocks.swap_remove(index);
        }
    }
}
