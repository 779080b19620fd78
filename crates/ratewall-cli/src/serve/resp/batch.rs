//! A run of pipelined commands for the store. In memory their cache misses
//! overlap, and on Redis they share script calls.

use std::ops::Range;
use std::task::{Context, Poll, Waker};
use std::{ptr, slice};

use super::replies::Replies;
use super::verbs::StoreCommand;
use crate::serve::core::{Action, Answer, Answers, DecideError, Server, Wants};

/// A batch with this many actions takes no more commands.
const FULL: usize = 512;

pub struct Batch<'a> {
    /// The actions of `commands`, and then those of the command that is being read.
    pub actions: Vec<Action<'a>>,
    commands: Vec<Batched>,
}

struct Batched {
    actions: Range<usize>,
    command: &'static StoreCommand,
    wants: Wants,
}

impl Batch<'_> {
    /// With room for the commands that `bytes` of input are likely to hold.
    #[inline]
    pub fn for_input(bytes: usize) -> Self {
        let commands = bytes.div_ceil(32).min(FULL);
        Self { actions: Vec::with_capacity(commands), commands: Vec::with_capacity(commands) }
    }

    /// Adds a command, whose actions are those that no command has yet.
    #[inline]
    pub fn end_command(&mut self, command: &'static StoreCommand, wants: Wants) {
        self.commands.push(Batched { actions: self.ended()..self.actions.len(), command, wants });
    }

    /// Drops the actions of a command that turned out to be bad.
    pub fn cancel_command(&mut self) {
        self.actions.truncate(self.ended());
    }

    #[inline]
    fn ended(&self) -> usize {
        self.commands.last().map_or(0, |last| last.actions.end)
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.actions.len() >= FULL
    }

    /// Decides the commands, replies to them in order, and takes them out of the batch.
    pub async fn answer(&mut self, server: &Server, replies: &mut Replies) {
        if server.store.is_shared() {
            let is_sharded = server.store.is_sharded();
            let keep_order = |earlier: &_, later: &_| !is_sharded || !self.could_overtake(earlier, later);
            for run in self.commands.chunk_by(keep_order) {
                self.answer_together(run, server, replies).await;
            }
        } else {
            Action::prefetch(&self.actions);
            for command in &self.commands {
                let actions = &self.actions[command.actions.clone()];
                match server.lone_in_memory(actions, command.wants) {
                    Some(action) => command.answer_lone(server, action, replies),
                    None => command.reply(server, server.decide(actions, command.wants).await, replies),
                }
            }
        }
        self.actions.drain(..self.ended());
        self.commands.clear();
    }

    /// Starts every command before it awaits any.
    async fn answer_together(&self, run: &[Batched], server: &Server, replies: &mut Replies) {
        let mut started = Vec::with_capacity(run.len());
        for command in run {
            server.store.ready().await;
            let mut deciding = Box::pin(server.decide(&self.actions[command.actions.clone()], command.wants));
            started.push((deciding.as_mut().poll(&mut Context::from_waker(Waker::noop())), deciding));
        }
        for (command, (first_poll, deciding)) in run.iter().zip(started) {
            match first_poll {
                Poll::Ready(answers) => command.reply(server, answers, replies),
                Poll::Pending => command.reply(server, deciding.await, replies),
            }
        }
    }

    /// On a Cluster a list of checks or a receipt takes two round trips, and the next command may take one.
    /// Two commands of one name on receipts take the same, and so keep their order.
    fn could_overtake(&self, earlier: &Batched, later: &Batched) -> bool {
        match &self.actions[earlier.actions.clone()] {
            actions if actions.iter().any(Action::is_on_receipt) => !ptr::eq(earlier.command, later.command),
            actions => actions.iter().filter(|action| action.can_deny()).count() > 1,
        }
    }
}

impl Batched {
    #[inline(never)]
    fn answer_lone(&self, server: &Server, action: &Action<'_>, replies: &mut Replies) {
        match &mut server.decide_lone(action) {
            Ok(answer) => self.write(server, slice::from_mut(answer), replies),
            Err(error) => replies.undecided(error),
        }
    }

    fn reply(&self, server: &Server, answers: Result<Answers<'_>, DecideError>, replies: &mut Replies) {
        match answers {
            Ok(mut answers) => self.write(server, &mut answers, replies),
            Err(error) => replies.undecided(&error),
        }
    }

    #[inline]
    fn write(&self, server: &Server, answers: &mut [Answer<'_>], replies: &mut Replies) {
        (self.command.reply)(answers, self.wants.receipts.then_some(&server.receipts), replies);
    }
}
