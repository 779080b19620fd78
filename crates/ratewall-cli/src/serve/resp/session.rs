//! One connection's state, and what each command does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::arguments::{Arguments, CommandError};
use super::batch::Batch;
use super::command::{Command, misuse};
use super::frame::{self, Stop, Words};
use super::reader::Reader;
use super::replies::Replies;
use super::throttle::Buckets;
use super::transaction::Transaction;
use super::verbs::StoreCommand;
use crate::net::connection::Connection;
use crate::serve::core::{Live, RuleLimiter, Server, Wants};

/// Replies to a pipeline are sent once they reach this size.
const FLUSH_AT: usize = 64 << 10;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the listener's connections share.
pub struct Service {
    pub server: Arc<Server>,
    /// Holds the buckets of `CL.THROTTLE`.
    pub buckets: Arc<RuleLimiter>,
    /// The time to authenticate, and from `MULTI` to `EXEC`.
    pub timeout: Duration,
    /// A permit for each byte that transactions may hold.
    pub transaction_room: Semaphore,
}

/// What to do once the replies are sent.
pub enum Next {
    Read,
    /// The input holds more commands.
    Answer,
    Close,
}

/// Why no more commands join a batch.
enum Pause<'a> {
    Full,
    /// The last command that was read may wait, so those before it are answered first.
    Waits(&'static StoreCommand, Wants),
    /// A command that is about the connection, is bad, or is not to run now.
    Other {
        command: Result<Command<'a>, CommandError>,
        name: &'a [u8],
        length: usize,
    },
    Stop(Stop),
}

pub struct Session<'s> {
    service: &'s Service,
    pub replies: Replies,
    connected_at: Instant,
    is_authenticated: bool,
    buckets: Buckets,
    transaction: Option<Transaction<'s>>,
    /// The commands that an `EXEC` has released, which are read again as input.
    released: Vec<u8>,
    /// Held until those commands have run.
    released_permits: Option<SemaphorePermit<'s>>,
}

impl<'s> Session<'s> {
    pub fn new(service: &'s Service) -> Self {
        Self {
            service,
            replies: Replies::default(),
            connected_at: Instant::now(),
            is_authenticated: service.server.token.is_none(),
            buckets: Buckets::new(service.buckets.clone()),
            transaction: None,
            released: Vec::new(),
            released_permits: None,
        }
    }

    /// When the client must have authenticated, or ended its transaction.
    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        match &self.transaction {
            _ if !self.is_authenticated => Some(self.connected_at + self.service.timeout),
            Some(Transaction::Open(queued)) => Some(queued.deadline),
            _ => None,
        }
    }

    /// Acts on a [`deadline`](Self::deadline) that has passed, and says whether the connection may stay open.
    pub fn miss_deadline(&mut self) -> bool {
        self.transaction = Some(Transaction::Discarded("EXEC did not come within --request-timeout"));
        self.is_authenticated
    }

    /// Answers the commands at the start of `input`, and takes them out of it.
    pub async fn answer(&mut self, input: &mut Vec<u8>, connection: &mut Connection) -> Next {
        let (server, live) = (&*self.service.server, self.service.server.live());
        let (mut batch, mut rest, mut retried_at) = (Batch::for_input(input.len()), &input[..], None);
        let outcome = loop {
            if self.replies.bytes.len() >= FLUSH_AT || !self.released.is_empty() {
                break Ok(Next::Answer);
            }
            let pause = self.fill(&mut batch, &live, &mut rest);
            batch.answer(server, &mut self.replies).await;
            match pause {
                Pause::Full => {}
                Pause::Stop(stop) => break Err(stop),
                Pause::Waits(command, wants) => {
                    batch.end_command(command, wants);
                    let mut earlier = std::mem::take(&mut self.replies.bytes);
                    let waiting = connection.wait_for(&mut earlier, batch.answer(server, &mut self.replies));
                    if Box::pin(waiting).await.is_none() {
                        return Next::Close;
                    }
                }
                Pause::Other { command: Ok(Command::Quit), .. } => {
                    self.replies.status("OK");
                    break Ok(Next::Close);
                }
                Pause::Other { mut command, name, length } => {
                    if let Err(CommandError::Undecided(error)) = &command
                        && retried_at.replace(rest.len()) != Some(rest.len())
                    {
                        match server.may_retry(error).await {
                            Ok(true) => continue,
                            Ok(false) => {}
                            Err(error) => command = Err(error.into()),
                        }
                    }
                    let bytes = rest.split_off(..length).expect("it was read from there");
                    if let Some(command) = self.admit(command, name, bytes) {
                        self.run(command).unwrap_or_else(|misuse| self.replies.error("ERR", misuse));
                    }
                }
            }
        };
        let answered = input.len() - rest.len();
        drop(batch);
        input.splice(..answered, std::mem::take(&mut self.released));
        outcome.unwrap_or_else(|stop| self.stop(stop))
    }

    /// Moves commands for the store from `input` to the batch. One that ends in [`Pause::Other`] stays in `input`.
    fn fill<'a>(&mut self, batch: &mut Batch<'a>, live: &'a Live, input: &mut &'a [u8]) -> Pause<'a>
    where
        's: 'a,
    {
        let (runs_now, mut words) = (self.is_authenticated && self.transaction.is_none(), Words::new());
        while !batch.is_full() {
            let length = match frame::parse(input, &mut words) {
                Ok(length) => length,
                Err(stop) => return Pause::Stop(stop),
            };
            let Some((&name, arguments)) = words.split_first() else {
                *input = &input[length..];
                continue;
            };
            let Some(command) = StoreCommand::named(name) else {
                return Pause::Other { command: Command::parse(name, arguments), name, length };
            };
            let mut reader = Reader {
                words: Arguments(arguments),
                wants: Wants { shadows: true, ..Wants::default() },
                server: &self.service.server,
                live,
                buckets: &mut self.buckets,
                actions: runs_now.then_some(&mut batch.actions),
            };
            let (read, wants) = ((command.read)(&mut reader).and_then(|()| reader.words.end()), reader.wants);
            if read.is_err() || !runs_now {
                batch.cancel_command();
                return Pause::Other { command: read.map(|()| Command::Store), name, length };
            }
            *input = &input[length..];
            if wants.wait.is_some() {
                return Pause::Waits(command, wants);
            }
            batch.end_command(command, wants);
        }
        Pause::Full
    }

    #[inline]
    fn stop(&mut self, stop: Stop) -> Next {
        self.released_permits = None;
        match stop {
            Stop::Unfinished => return Next::Read,
            Stop::Http => self.service.server.warn("hung up on a client", "it sent HTTP to the --resp port"),
            Stop::Malformed(why) => self.replies.error("ERR", format_args!("Protocol error: {why}")),
        }
        Next::Close
    }

    /// Returns the command if it is to run now. Otherwise it is refused or queued, and answered so.
    fn admit<'c>(
        &mut self,
        command: Result<Command<'c>, CommandError>,
        name: &[u8],
        bytes: &[u8],
    ) -> Option<Command<'c>> {
        let replies = &mut self.replies;
        match (command, &mut self.transaction) {
            (Err(CommandError::Version), _) => replies.error("NOPROTO", "the protocol version is 2 or 3"),
            (Ok(command @ (Command::Auth { .. } | Command::Hello { token: Some(_), .. })), None) => {
                return Some(command);
            }
            _ if !self.is_authenticated => {
                replies.error("NOAUTH", "Authentication required. Give the server's token as the password");
            }
            (Err(CommandError::Usage), _) => replies.error("ERR", misuse(name)),
            (Err(CommandError::Undecided(error)), _) => replies.undecided(&error),
            (Ok(command), None) | (Ok(command @ (Command::Multi | Command::Exec | Command::Discard)), _) => {
                return Some(command);
            }
            (Ok(_), Some(transaction)) => match transaction.queue(bytes, &self.service.transaction_room) {
                Ok(()) => {
                    replies.status("QUEUED");
                    return None;
                }
                Err(cause) => replies.error("ERR", cause),
            },
        }
        if let Some(transaction) = &mut self.transaction {
            *transaction = Transaction::Discarded("of previous errors.");
        }
        None
    }

    /// Runs a command that is about the connection.
    fn run(&mut self, command: Command<'_>) -> Result<(), &'static str> {
        let Service { server, timeout, transaction_room, .. } = self.service;
        match command {
            Command::Store | Command::Quit => unreachable!("these never run here"),
            Command::Select { database } => {
                self.buckets.database = database;
                self.replies.status("OK");
            }
            Command::Multi if self.transaction.is_some() => return Err("MULTI calls can not be nested"),
            Command::Multi => {
                self.transaction = Some(Transaction::new(transaction_room, Instant::now() + *timeout));
                self.replies.status("OK");
            }
            Command::Exec => match self.transaction.take().ok_or("EXEC without MULTI")? {
                Transaction::Discarded(cause) => {
                    self.replies.error("EXECABORT", format_args!("Transaction discarded because {cause}"));
                }
                Transaction::Open(queued) => {
                    self.replies.array(queued.count);
                    (self.released, self.released_permits) = (queued.commands, Some(queued.permits));
                }
            },
            Command::Discard => {
                self.transaction.take().ok_or("DISCARD without MULTI")?;
                self.replies.status("OK");
            }
            Command::Auth { token } | Command::Hello { token: Some(token), .. }
                if server.token.as_ref().is_some_and(|own| !own.matches(token)) =>
            {
                self.replies.error("WRONGPASS", "the password is not the server's token");
            }
            Command::Auth { .. } => {
                self.is_authenticated = true;
                self.replies.status("OK");
            }
            Command::Hello { is_resp3, .. } => {
                self.is_authenticated = true;
                self.replies.is_resp3 = is_resp3.unwrap_or(self.replies.is_resp3);
                self.greet();
            }
            // Clients read the first field to learn which commands they may send on connecting.
            Command::Info => self.replies.string(format!(
                "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nratewall_version:{VERSION}\r\n\r\n\
                 # Persistence\r\nloading:0\r\n\r\n# Replication\r\nrole:master\r\n"
            )),
            Command::Echo(message) => self.replies.string(message),
            Command::Status(status) => self.replies.status(status),
            Command::EmptyMap => self.replies.map(0),
        }
        Ok(())
    }

    /// Has every field that Redis sends, since some clients insist on them.
    fn greet(&mut self) {
        let replies = &mut self.replies;
        replies.map(7);
        ["server", "ratewall", "version", VERSION, "proto"].into_iter().for_each(|word| replies.string(word));
        replies.integer(if replies.is_resp3 { 3 } else { 2 });
        replies.string("id");
        replies.integer(0);
        ["mode", "standalone", "role", "master", "modules"].into_iter().for_each(|word| replies.string(word));
        replies.array(0);
    }
}
