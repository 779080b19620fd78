//! Turns the words of a command for the store into actions, in the shapes that the verbs share.

use ratewall::program::Verb;

use super::arguments::{Arguments, CommandError, is_word};
use super::throttle::{Buckets, Rate};
use crate::serve::core::{Action, DecideError, KeyText, Live, MAX_LIST, Options, Server, Wants, wait_of};

pub struct Reader<'r, 'a> {
    pub words: Arguments<'r, 'a>,
    pub wants: Wants,
    pub server: &'a Server,
    pub live: &'a Live,
    pub buckets: &'r mut Buckets,
    /// `None` if the command is not to run now, and is read only for its syntax.
    pub actions: Option<&'r mut Vec<Action<'a>>>,
}

impl<'r, 'a> Reader<'r, 'a> {
    /// Reads a rule, a key, the words that `verb` reads, and then any options.
    #[inline]
    pub fn key(
        &mut self,
        verb: impl FnOnce(&mut Arguments<'r, 'a>) -> Result<Verb, CommandError>,
    ) -> Result<(), CommandError> {
        let (rule, key, verb) = (self.words.word()?, self.words.word()?, verb(&mut self.words)?);
        let mut options = Options::default();
        if !self.words.0.is_empty() {
            self.options(matches!(verb, Verb::Check(_)), &mut options)?;
        }
        self.add_key(rule, key, verb, &options)
    }

    fn options(&mut self, is_check: bool, options: &mut Options<'a>) -> Result<(), CommandError> {
        let Self { words, wants, .. } = self;
        loop {
            if is_check && words.has("WITHRECEIPT") {
                wants.receipts = true;
            } else if options.plan.is_none() && words.has("PLAN") {
                options.plan = Some(words.word()?);
            } else if options.limit.is_none() && words.has("LIMIT") {
                options.limit = Some(words.word()?);
            } else if options.anchor.is_none() && words.has("ANCHOR") {
                options.anchor = Some(words.word()?);
            } else if is_check && wants.wait.is_none() && words.has("WAIT") {
                wants.wait = Some(wait_of(words.unsigned("wait")?)?);
            } else {
                return Ok(());
            }
        }
    }

    #[inline]
    pub fn add_key(
        &mut self,
        rule: &[u8],
        key: &'a [u8],
        verb: Verb,
        options: &Options<'_>,
    ) -> Result<(), CommandError> {
        let Some(actions) = &mut self.actions else { return Ok(()) };
        Ok(self.live.add_action(Some(rule), KeyText::Plain(key), verb, options, actions)?)
    }

    /// Reads a receipt, and then the words that `verb` reads.
    pub fn receipt(
        &mut self,
        verb: impl FnOnce(&mut Arguments<'r, 'a>) -> Result<Verb, CommandError>,
    ) -> Result<(), CommandError> {
        let (text, verb) = (self.words.word()?, verb(&mut self.words)?);
        let Some(actions) = &mut self.actions else { return Ok(()) };
        actions.push(self.server.action_on_receipt(self.live, text, verb)?);
        Ok(())
    }

    /// Adds a verb on a `CL.THROTTLE` bucket. A reset needs no rate.
    #[inline]
    pub fn bucket(&mut self, key: &'a [u8], rate: Option<Rate>, verb: Verb) -> Result<(), CommandError> {
        let Some(actions) = &mut self.actions else { return Ok(()) };
        actions.push(Action::on_bucket(self.buckets.limiter(rate)?, self.buckets.database, key, verb));
        Ok(())
    }

    /// Reads entries that have `AND` between them. An error names its entry, if there are several.
    pub fn list(
        &mut self,
        entry: impl Fn(&mut Self) -> Result<(), CommandError>,
    ) -> Result<(), CommandError> {
        let words = self.words.0;
        for number in 1..=MAX_LIST {
            entry(self).map_err(|error| match error {
                CommandError::Undecided(error) if words.iter().any(|word| is_word(word, "AND")) => {
                    error.within(format_args!("entry {number}")).into()
                }
                error => error,
            })?;
            if !self.words.has("AND") {
                return Ok(());
            }
        }
        Err(DecideError::BadInput(format!("a list holds at most {MAX_LIST} entries")).into())
    }
}
