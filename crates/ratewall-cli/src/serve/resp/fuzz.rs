//! Runs any bytes as one client's commands.

use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;

use super::frame::Stop;
use super::frame::fuzz::first_command;
use super::session::{Next, Service, Session};
use crate::net::connection::{Connection, Pool};
use crate::rules::Rules;
use crate::serve::fuzz::{ARGS, RUNTIME, server};

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let text = r#"rule = [
        { name = "a", limit = "3/s, 100/month, block 1h", plans = { b = "9/s, 2 concurrent" } },
        { name = "b", limit = "5/min token-bucket, 7/hour sliding-counter, 99/day sliding-log" },
    ]"#;
    Rules::parse(text.as_bytes()).unwrap()
});

/// A session needs a connection, but uses it only when a command waits.
static SOCKETS: LazyLock<(TcpStream, TcpListener)> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    socket.set_nonblocking(true).unwrap();
    (socket, listener)
});

/// How many replies `input` is owed by a new server, and those that it got. `None` if a command waits.
pub fn commands(input: &[u8], cut: usize) -> Option<(usize, Vec<u8>)> {
    let owed = replies_owed(input, cut);
    let _runtime = RUNTIME.enter();
    let socket = tokio::net::TcpStream::from_std(SOCKETS.0.try_clone().unwrap()).unwrap();
    let seat = Arc::new(Pool::new(1, 1, 1)).seat().unwrap();
    let mut connection = Connection::new(socket, [127, 0, 0, 1].into(), seat);
    let service = Service::new(server(RULES.clone()), &ARGS);
    let (mut session, mut unread, mut replies) = (Session::new(&service), Vec::new(), Vec::new());
    for piece in <[_; 2]>::from(input.split_at(cut.min(input.len()))) {
        unread.extend_from_slice(piece);
        loop {
            let next = session.answer(&mut unread, &mut connection).now_or_never()?;
            replies.append(&mut session.replies.bytes);
            match next {
                Next::Answer => {}
                Next::Read => break,
                Next::Close => return Some((owed, replies)),
            }
        }
    }
    Some((owed, replies))
}

fn replies_owed(mut input: &[u8], cut: usize) -> usize {
    let mut owed = 0;
    loop {
        match first_command(input, cut) {
            Ok((_, words)) if matches!(words[..], [name] if name.eq_ignore_ascii_case(b"QUIT")) => {
                return owed + 1;
            }
            Ok((length, words)) => (input, owed) = (&input[length..], owed + usize::from(!words.is_empty())),
            Err(Stop::Malformed(_)) => return owed + 1,
            Err(Stop::Unfinished | Stop::Http) => return owed,
        }
    }
}
