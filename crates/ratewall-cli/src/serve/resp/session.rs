//! One connection's state, and what each command does.

use super::Service;
use super::backlog::{Backlog, Decide, Reset, Throttle};
use super::command::{Command, Refusal};
use super::frame::{self, Stop, Words};
use super::replies::Replies;
use super::throttle::{BucketKey, Question, Rates};
use crate::serve::core::{Fault, KeyText, Live};

/// Replies to a pipeline are sent once they reach this size.
const FLUSH_AT: usize = 64 << 10;
/// The most bytes of commands between `MULTI` and `EXEC`.
const MAX_TRANSACTION: usize = 1 << 20;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What to do once the replies are sent.
pub enum Next {
    Read,
    /// The input holds more commands.
    Answer,
    Close,
}

pub struct Session<'s> {
    service: &'s Service,
    pub replies: Replies,
    is_authenticated: bool,
    database: u64,
    rates: Rates,
    transaction: Option<Transaction>,
    /// The commands that an `EXEC` has released, which are read again as input.
    released: Vec<u8>,
}

/// The commands since `MULTI`, which redis-py puts around every pipeline unless told not to.
#[derive(Default)]
struct Transaction {
    commands: Vec<u8>,
    count: u64,
    is_spoilt: bool,
}

impl<'s> Session<'s> {
    pub fn new(service: &'s Service) -> Self {
        Self {
            service,
            replies: Replies::default(),
            is_authenticated: service.server.token.is_none(),
            database: 0,
            rates: Rates::default(),
            transaction: None,
            released: Vec::new(),
        }
    }

    pub fn is_authenticated(&self) -> bool {
        self.is_authenticated
    }

    /// Answers the commands at the start of `input`, and takes them out of it.
    pub async fn answer(&mut self, input: &mut Vec<u8>) -> Next {
        let live = self.service.server.live();
        let (mut backlog, mut words, mut rest) = (Backlog::default(), Words::new(), &input[..]);
        let outcome = loop {
            if self.replies.bytes.len() >= FLUSH_AT || !self.released.is_empty() {
                break Ok(Next::Answer);
            }
            let bytes = match frame::parse(rest, &mut words) {
                Ok(length) => rest.split_off(..length).expect("it was read from there"),
                Err(stop) => break Err(stop),
            };
            let Some((name, arguments)) = words.split_first() else { continue };
            let command = Command::parse(name, arguments);
            let is_free_to_run = self.is_authenticated && self.transaction.is_none();
            if is_free_to_run
                && command.as_ref().is_ok_and(|command| self.start(command, &live, &mut backlog))
            {
                continue;
            }
            backlog.settle(&mut self.replies).await;
            if matches!(command, Ok(Command::Quit)) {
                self.replies.status("OK");
                break Ok(Next::Close);
            }
            if let Some(command) = self.admit(command, bytes) {
                self.run(command, &live).await.unwrap_or_else(|fault| self.replies.fault(&fault));
            }
        };
        backlog.settle(&mut self.replies).await;
        let answered = input.len() - rest.len();
        drop(words);
        input.splice(..answered, std::mem::take(&mut self.released));
        outcome.unwrap_or_else(|stop| self.stop(stop))
    }

    #[inline]
    fn stop(&mut self, stop: Stop) -> Next {
        match stop {
            Stop::Unfinished => return Next::Read,
            Stop::Http => self.service.server.warn("hung up on a client", "it sent HTTP to the --resp port"),
            Stop::Malformed(why) => self.replies.error("ERR", format_args!("Protocol error: {why}")),
        }
        Next::Close
    }

    /// Starts the command if it is one call to the store, and says whether it was.
    #[inline]
    fn start<'l>(&mut self, command: &Command<'_>, live: &'l Live, backlog: &mut Backlog<'l>) -> bool
    where
        's: 'l,
    {
        let Self { service, replies, .. } = self;
        let started = match *command {
            Command::Decide { verb, rule, key, cost, with_receipt } => {
                let call = service.server.call(live, Some(rule), KeyText::Plain(key));
                call.map(|call| {
                    backlog.push(Decide { pending: call.start(verb, cost), with_receipt }, replies)
                })
            }
            Command::Throttle { key, rate, quantity } => {
                self.rates.limiter(&service.buckets, rate).map(|limiter| {
                    let (key, timer) = (
                        BucketKey { database: self.database, name: key },
                        service.server.metrics.start_timer(),
                    );
                    let question = Question::of(rate, quantity);
                    backlog.push(
                        Throttle { reply: limiter.check_n(key, quantity), question, timer, service },
                        replies,
                    );
                })
            }
            Command::Reset { rule, key } => {
                let call = service.server.call(live, Some(rule), KeyText::Plain(key));
                call.map(|call| backlog.push(Reset(Box::pin(call.reset())), replies))
            }
            _ => return false,
        };
        started.unwrap_or_else(|fault| backlog.push(fault, replies));
        true
    }

    /// Returns the command if it is to run now. Otherwise it is refused or queued, and answered so.
    fn admit<'c>(&mut self, command: Result<Command<'c>, Refusal>, bytes: &[u8]) -> Option<Command<'c>> {
        let replies = &mut self.replies;
        match (command, &mut self.transaction) {
            (Err(Refusal::Version), _) => replies.error("NOPROTO", "the protocol version is 2 or 3"),
            (Ok(command @ (Command::Auth { .. } | Command::Hello { token: Some(_), .. })), None) => {
                return Some(command);
            }
            _ if !self.is_authenticated => {
                replies.error("NOAUTH", "Authentication required. Give the server's token as the password");
            }
            (Err(Refusal::Bad(fault)), _) => replies.fault(&fault),
            (Ok(command), None) | (Ok(command @ (Command::Multi | Command::Exec | Command::Discard)), _) => {
                return Some(command);
            }
            (Ok(_), Some(transaction)) if transaction.commands.len() + bytes.len() <= MAX_TRANSACTION => {
                transaction.commands.extend_from_slice(bytes);
                transaction.count += 1;
                replies.status("QUEUED");
                return None;
            }
            (Ok(_), Some(_)) => {
                replies.error("ERR", "a transaction is at most 1 MiB; pipeline without MULTI")
            }
        }
        if let Some(transaction) = &mut self.transaction {
            transaction.is_spoilt = true;
        }
        None
    }

    /// Runs a command that waits for those before it.
    async fn run(&mut self, command: Command<'_>, live: &Live) -> Result<(), Fault> {
        let Service { server, buckets, .. } = self.service;
        let bad = |message: &str| Fault::Request(message.to_owned());
        match command {
            Command::Decide { .. } | Command::Throttle { .. } | Command::Reset { .. } | Command::Quit => {
                unreachable!("`answer` runs these itself")
            }
            Command::Refill { key, rate, amount } => {
                let limiter = self.rates.limiter(buckets, rate)?;
                let refilled = limiter.refill(BucketKey { database: self.database, name: key }, amount);
                refilled.await.map_err(|error| server.store_fault(error))?;
                let mut backlog = Backlog::default();
                self.start(&Command::Throttle { key, rate, quantity: 0 }, live, &mut backlog);
                backlog.settle(&mut self.replies).await;
            }
            Command::Refund { receipt, amount } => self.replies.integer(server.refund(live, receipt, amount).await?),
            Command::Delete { keys } => {
                let reset = |name| buckets.reset(BucketKey { database: self.database, name });
                let mut deleted = 0;
                for reply in keys.iter().copied().map(reset).collect::<Vec<_>>() {
                    deleted += u64::from(reply.await.map_err(|error| server.store_fault(error))?);
                }
                self.replies.integer(deleted);
            }
            Command::Select { database } => {
                self.database = database;
                self.replies.status("OK");
            }
            Command::Multi if self.transaction.is_some() => return Err(bad("MULTI calls can not be nested")),
            Command::Multi => {
                self.transaction = Some(Transaction::default());
                self.replies.status("OK");
            }
            Command::Exec => match self.transaction.take().ok_or_else(|| bad("EXEC without MULTI"))? {
                Transaction { is_spoilt: true, .. } => {
                    self.replies.error("EXECABORT", "Transaction discarded because of previous errors.");
                }
                Transaction { commands, count, .. } => {
                    self.replies.array(count);
                    self.released = commands;
                }
            },
            Command::Discard => {
                self.transaction.take().ok_or_else(|| bad("DISCARD without MULTI"))?;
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
