//! A client that sends exactly what it is given, and shows each reply as a line of text.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use redis::Value;

pub struct Client {
    pub stream: TcpStream,
    parser: redis::Parser,
}

/// The bytes of a command whose words are separated by spaces.
pub fn packed(command: &str) -> Vec<u8> {
    redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).get_packed_command()
}

impl Client {
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream, parser: redis::Parser::new() }
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).unwrap();
    }

    /// The next reply, or `closed`.
    pub fn reply(&mut self) -> String {
        match self.parser.parse_value(&self.stream) {
            Ok(value) => show(&value),
            Err(error) if error.is_connection_dropped() && !error.is_timeout() => "closed".to_owned(),
            Err(error) => panic!("no reply: {error}"),
        }
    }

    pub fn ask(&mut self, command: &str) -> String {
        self.send(packed(command));
        self.reply()
    }

    /// Sends each command once the last is answered. A `*` ends what must match of a reply.
    #[track_caller]
    pub fn expect(&mut self, script: &[(&str, &str)]) {
        for step in script {
            self.expect_pipelined(&[*step]);
        }
    }

    /// The same, with all the commands in one write.
    #[track_caller]
    pub fn expect_pipelined(&mut self, script: &[(&str, &str)]) {
        self.send(script.iter().flat_map(|(command, _)| packed(command)).collect::<Vec<_>>());
        for (command, expected) in script {
            let reply = self.reply();
            let matches =
                expected.strip_suffix('*').map_or(reply == *expected, |start| reply.starts_with(start));
            assert!(matches, "{command} answered {reply:?}, not {expected:?}");
        }
    }
}

fn show(value: &Value) -> String {
    let list = |items: Vec<String>| items.join(" ");
    match value {
        Value::Int(number) => number.to_string(),
        Value::BulkString(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        Value::SimpleString(text) => text.clone(),
        Value::Okay => "OK".to_owned(),
        Value::Nil => "nil".to_owned(),
        Value::Array(items) => format!("[{}]", list(items.iter().map(show).collect())),
        Value::Map(entries) => {
            format!(
                "{{{}}}",
                list(entries.iter().flat_map(|(name, value)| [show(name), show(value)]).collect())
            )
        }
        Value::ServerError(error) => format!("{} {}", error.code(), error.details().unwrap_or_default()),
        other => panic!("the server never sends {other:?}"),
    }
}
