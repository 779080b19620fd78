//! Reads the commands that are about the connection, and says what is wrong with one that is misused.

use super::arguments::{Arguments, CommandError, is_word};
use super::verbs::StoreCommand;

pub enum Command<'a> {
    /// One for the store, which is not to run now.
    Store,
    Select {
        database: u64,
    },
    Multi,
    Exec,
    Discard,
    Auth {
        token: &'a [u8],
    },
    Hello {
        is_resp3: Option<bool>,
        token: Option<&'a [u8]>,
    },
    Info,
    Echo(&'a [u8]),
    Quit,
    /// One that only needs this answer, such as `PING`.
    Status(&'static str),
    /// A question about settings or commands, of which there are none to tell.
    EmptyMap,
}

const USAGES: &[&str] = &[
    "SELECT database",
    "MULTI",
    "EXEC",
    "DISCARD",
    "AUTH [username] token",
    "HELLO [2|3 [AUTH username token] [SETNAME name]]",
    "ECHO message",
    "PING [message]",
    "QUIT",
    "CLIENT SETNAME name, or CLIENT SETINFO attribute value",
    "CONFIG GET parameter [parameter ...]",
];

impl<'a> Command<'a> {
    #[inline(never)]
    pub fn parse(name: &[u8], arguments: &[&'a [u8]]) -> Result<Self, CommandError> {
        let is = |wanted: &str| is_word(name, wanted);
        Ok(match *arguments {
            [] if is("PING") => Self::Status("PONG"),
            [message] if is("PING") || is("ECHO") => Self::Echo(message),
            [] if is("MULTI") => Self::Multi,
            [] if is("EXEC") => Self::Exec,
            [] if is("DISCARD") => Self::Discard,
            [] if is("QUIT") => Self::Quit,
            [_] if is("SELECT") => Self::Select { database: Arguments(arguments).unsigned("database")? },
            [token] | [_, token] if is("AUTH") => Self::Auth { token },
            [] if is("HELLO") => Self::Hello { is_resp3: None, token: None },
            [version, ref options @ ..] if is("HELLO") => hello(version, options)?,
            [what, _] if is("CLIENT") && is_word(what, "SETNAME") => Self::Status("OK"),
            [what, _, _] if is("CLIENT") && is_word(what, "SETINFO") => Self::Status("OK"),
            [what, _, ..] if is("CONFIG") && is_word(what, "GET") => Self::EmptyMap,
            [what, ..] if is("COMMAND") && is_word(what, "DOCS") => Self::EmptyMap,
            _ if is("INFO") => Self::Info,
            _ => return Err(CommandError::Usage),
        })
    }
}

fn hello<'a>(version: &[u8], mut options: &[&'a [u8]]) -> Result<Command<'a>, CommandError> {
    if !matches!(version, b"2" | b"3") {
        return Err(CommandError::Version);
    }
    let mut token = None;
    loop {
        options = match options {
            [] => return Ok(Command::Hello { is_resp3: Some(version == b"3"), token }),
            [option, _, offered, rest @ ..] if is_word(option, "AUTH") => {
                token = Some(*offered);
                rest
            }
            [option, _, rest @ ..] if is_word(option, "SETNAME") => rest,
            _ => return Err(CommandError::Usage),
        };
    }
}

/// It starts as Redis's errors do, since clients look for those words.
#[cold]
pub fn misuse(name: &[u8]) -> String {
    let usage = USAGES.iter().find(|usage| usage.split(' ').next().is_some_and(|own| is_word(name, own)));
    let for_store = StoreCommand::named(name).map(|command| [command.name, command.usage].join(" "));
    let usage = usage.copied().or(for_store.as_deref());
    let name = name[..name.len().min(32)].escape_ascii();
    match usage {
        Some(usage) if usage.starts_with("CLIENT") || usage.starts_with("CONFIG") => {
            format!("unknown subcommand; usage: {usage}")
        }
        Some(usage) => format!("wrong number of arguments for '{name}' command; usage: {usage}"),
        None => format!("unknown command '{name}'; this is ratewall, which answers RW.CHECK and CL.THROTTLE"),
    }
}
