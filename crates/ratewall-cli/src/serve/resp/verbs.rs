//! The commands that go to the store. Each is one row: its usage, how its words are read, and its reply.

use ratewall::program::Verb;

use super::arguments::{CommandError, is_word};
use super::reader::Reader;
use super::replies::Replies;
use super::throttle;
use crate::serve::core::{Answer, Options, Receipts, block_of, milliseconds};

pub struct StoreCommand {
    pub name: &'static str,
    /// The words after the name, for the error that a misuse gets.
    pub usage: &'static str,
    pub read: fn(&mut Reader<'_, '_>) -> Result<(), CommandError>,
    /// It has an answer for each action that `read` added, and the receipts' seal if the reply has receipts.
    pub reply: fn(&mut [Answer<'_>], Option<&Receipts>, &mut Replies),
}

/// The commonest come first.
static COMMANDS: &[StoreCommand] = &[
    StoreCommand {
        name: "RW.CHECK",
        usage: "rule key [cost] [PLAN name] [LIMIT policy] [ANCHOR time] [WAIT ms] [WITHRECEIPT]",
        read: check,
        reply: decisions,
    },
    StoreCommand {
        name: "CL.THROTTLE",
        usage: "key max_burst count period [quantity]",
        read: |command| {
            let (key, rate, verb) = throttle::read(&mut command.words)?;
            command.bucket(key, Some(rate), verb)
        },
        reply: |answers, _, replies| throttle::reply(&answers[0], replies),
    },
    StoreCommand {
        name: "RW.CHECKALL",
        usage: "rule key [cost] [options] [AND rule key [cost] [options] ...] [WAIT ms] [WITHRECEIPT]",
        read: |command| command.list(check),
        reply: |answers, receipts, replies| {
            five_figures(Answer::binding(answers), 6, replies);
            replies.array(answers.len() as u64);
            decisions(answers, receipts, replies);
        },
    },
    StoreCommand {
        name: "RW.SETTLE",
        usage: "receipt [cost] [AND receipt [cost] ...]",
        read: |command| {
            command.list(|command| {
                command.receipt(|words| words.number_before(&["AND"], "cost").map(Verb::Settle))
            })
        },
        reply: |answers, _, replies| count(answers, Answer::has_spent_receipt, replies),
    },
    StoreCommand {
        name: "RW.PEEK",
        usage: "rule key [cost] [PLAN name] [LIMIT policy] [ANCHOR time]",
        read: |command| command.key(|words| words.cost().map(Verb::Peek)),
        reply: decisions,
    },
    StoreCommand {
        name: "RW.CHARGE",
        usage: "rule key [cost] [PLAN name] [LIMIT policy] [ANCHOR time]",
        read: |command| command.key(|words| words.cost().map(Verb::Charge)),
        reply: decisions,
    },
    StoreCommand {
        name: "RW.USAGE",
        usage: "rule key [PLAN name] [LIMIT policy] [ANCHOR time]",
        read: |command| command.key(|_| Ok(Verb::Usage)),
        reply: usage,
    },
    StoreCommand {
        name: "RW.BLOCK",
        usage: "rule key ms [PLAN name] [LIMIT policy] [ANCHOR time]",
        read: |command| command.key(|words| Ok(block_of(words.unsigned("length")?)?)),
        reply: usage,
    },
    StoreCommand {
        name: "RW.RESET",
        usage: "rule key [ONLY limit|block]",
        read: |command| {
            let (rule, key) = (command.words.word()?, command.words.word()?);
            let only = command.words.has("ONLY").then(|| command.words.word()).transpose()?;
            command.add_key(rule, key, Verb::Reset, &Options { only, ..Options::default() })
        },
        reply: forgotten,
    },
    StoreCommand {
        name: "RW.REFUND",
        usage: "receipt [amount]",
        read: |command| {
            command.receipt(|words| Ok(Verb::Refund(words.number_before(&[], "amount")?.unwrap_or(u64::MAX))))
        },
        reply: |answers, _, replies| replies.integer(answers[0].decision.given_back()),
    },
    StoreCommand {
        name: "RW.RENEW",
        usage: "receipt",
        read: |command| {
            command.wants.receipts = true;
            command.receipt(|_| Ok(Verb::Renew))
        },
        reply: |answers, receipts, replies| receipt(&mut answers[0], receipts, replies),
    },
    StoreCommand { name: "DEL", usage: "key [key ...]", read: delete, reply: forgotten },
    StoreCommand { name: "UNLINK", usage: "key [key ...]", read: delete, reply: forgotten },
];

impl StoreCommand {
    #[inline]
    pub fn named(name: &[u8]) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| is_word(name, command.name))
    }
}

fn check(command: &mut Reader<'_, '_>) -> Result<(), CommandError> {
    command.key(|words| words.cost().map(Verb::Check))
}

fn delete(command: &mut Reader<'_, '_>) -> Result<(), CommandError> {
    loop {
        let key = command.words.word()?;
        command.bucket(key, None, Verb::Reset)?;
        if command.words.0.is_empty() {
            return Ok(());
        }
    }
}

fn decisions(answers: &mut [Answer<'_>], receipts: Option<&Receipts>, replies: &mut Replies) {
    for answer in answers {
        five_figures(answer, 5 + u64::from(receipts.is_some()), replies);
        receipt(answer, receipts, replies);
    }
}

/// They start an array of `length` items.
#[inline]
fn five_figures(answer: &Answer<'_>, length: u64, replies: &mut Replies) {
    let Answer { decision, .. } = answer;
    let (wait, reset) = (answer.retry_after_ms(), milliseconds(decision.reset_after()));
    replies.figures(length, answer.is_allowed(), [decision.limit(), decision.remaining()], wait, reset);
}

#[inline]
fn receipt(answer: &mut Answer<'_>, receipts: Option<&Receipts>, replies: &mut Replies) {
    let Some(receipts) = receipts else { return };
    let mut receipt = Vec::with_capacity(256);
    if receipts.write(answer, &mut receipt) { replies.string(receipt) } else { replies.null() }
}

fn usage(answers: &mut [Answer<'_>], _: Option<&Receipts>, replies: &mut Replies) {
    let answer = &answers[0];
    replies.array(2);
    replies.array(answer.limits().len() as u64);
    for (limit, standing) in answer.limits() {
        replies.array(5);
        replies.string(limit.to_string());
        replies.integer(standing.limit());
        replies.integer(standing.used());
        replies.integer(standing.remaining());
        replies.integer(milliseconds(standing.reset_after()));
    }
    replies.integer(milliseconds(answer.decision.blocked_for()));
}

/// How many of the keys had anything to forget.
fn forgotten(answers: &mut [Answer<'_>], _: Option<&Receipts>, replies: &mut Replies) {
    count(answers, |answer| answer.decision.given_back() > 0, replies);
}

fn count<'a>(answers: &[Answer<'a>], counts: fn(&Answer<'a>) -> bool, replies: &mut Replies) {
    replies.integer(answers.iter().filter(|answer| counts(answer)).count() as u64);
}
