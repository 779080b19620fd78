//! One client's connections to one server, and how each protocol spells a call.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use ratewall_testkit::{HttpResponse, grpc};
use redis::{FromRedisValue, Value};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::call::{Call, Outcome, Protocol, Verb};
use crate::server::Ports;

/// Many times the server's own timeout.
const PATIENCE: Duration = Duration::from_secs(60);

pub enum Failure {
    /// The server said that its store is away.
    Undecided,
    Disconnected,
    /// No fault excuses this answer, or this long a wait for one.
    Unexpected(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => Self::Unexpected("it hung".into()),
            _ => Self::Disconnected,
        }
    }
}

impl From<redis::RedisError> for Failure {
    fn from(error: redis::RedisError) -> Self {
        match error.code() {
            Some("UNAVAILABLE") => Self::Undecided,
            None if error.is_io_error() && !error.is_timeout() => Self::Disconnected,
            _ => Self::Unexpected(error.to_string()),
        }
    }
}

pub struct Connections {
    ports: Ports,
    http: Option<TcpStream>,
    resp: Option<redis::Connection>,
    grpc: Option<grpc::Client>,
    runtime: Runtime,
}

impl Connections {
    pub fn new(ports: Ports) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { ports, http: None, resp: None, grpc: None, runtime }
    }

    /// Never sends a call twice.
    pub fn send(&mut self, call: &Call, protocol: Protocol) -> Result<Outcome, Failure> {
        let result = match protocol {
            Protocol::Http => self.over_http(call),
            Protocol::Resp => self.over_resp(call),
            Protocol::Grpc => self.over_grpc(call.entries[0].1),
            Protocol::ForwardAuth => self.as_proxy(call.entries[0].1),
        };
        if matches!(result, Err(Failure::Disconnected | Failure::Unexpected(_))) {
            (self.http, self.resp, self.grpc) = (None, None, None);
        }
        result
    }

    fn over_http(&mut self, call: &Call) -> Result<Outcome, Failure> {
        let (route, number, verdict) = match call.verb {
            Verb::Check | Verb::CheckList => ("check", "cost", Some("allowed")),
            Verb::Wait => ("check", "wait_ms", Some("allowed")),
            Verb::Peek => ("peek", "cost", Some("allowed")),
            Verb::Charge => ("charge", "cost", None),
            Verb::Usage => ("usage", "", None),
            Verb::Block => ("block", "for_ms", None),
            Verb::Reset => ("reset", "", Some("reset")),
            Verb::Refund => ("refund", "amount", Some("refunded")),
            Verb::Settle => ("settle", "cost", Some("settled")),
            Verb::Renew => ("renew", "", Some("renewed")),
        };
        let entry = |(rule, key): &(&str, u64)| json!({ "rule": rule, "key": key.to_string() });
        let mut body = match &call.entries[..] {
            [] => json!({ "receipt": call.receipt }),
            [only] => entry(only),
            list => json!({ "checks": list.iter().map(entry).collect::<Vec<_>>() }),
        };
        if let Some(value) = call.number {
            body[number] = value.into();
        }
        if let Some((name, value)) = call.option {
            body[name] = value.into();
        }
        let answer = self.http(&format!("POST /v1/{route} HTTP/1.1\r\n"), &body.to_string())?.json();
        Ok(Outcome {
            is_granted: verdict.is_none_or(|name| answer[name] == true || answer[name].as_u64() > Some(0)),
            remaining: answer["remaining"].as_u64().or(answer["limits"][0]["remaining"].as_u64()),
            receipt: answer["receipt"].as_str().map(String::from),
        })
    }

    fn as_proxy(&mut self, user: u64) -> Result<Outcome, Failure> {
        let headers = format!("X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Uri: /\r\nX-User: {user}\r\n");
        let response = self.http(&format!("GET /v1/auth HTTP/1.1\r\n{headers}"), "")?;
        Ok(Outcome { is_granted: response.status == 200, ..Outcome::default() })
    }

    fn http(&mut self, head: &str, body: &str) -> Result<HttpResponse, Failure> {
        let stream = match &mut self.http {
            Some(stream) => stream,
            none => none.insert(TcpStream::connect(("127.0.0.1", self.ports.http))?),
        };
        stream.set_read_timeout(Some(PATIENCE))?;
        let request = format!("{head}Host: localhost\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes())?;
        let (mut bytes, mut more) = (Vec::new(), [0; 4096]);
        loop {
            match HttpResponse::parse(&bytes) {
                Some((response, _)) if response.status == 503 => return Err(Failure::Undecided),
                Some((response, _)) if [200, 429].contains(&response.status) => return Ok(response),
                Some((response, _)) => return Err(Failure::Unexpected(response.body)),
                None => match stream.read(&mut more)? {
                    0 => return Err(Failure::Disconnected),
                    length => bytes.extend(&more[..length]),
                },
            }
        }
    }

    fn over_resp(&mut self, call: &Call) -> Result<Outcome, Failure> {
        let connection = match &mut self.resp {
            Some(connection) => connection,
            none => none.insert(redis::Client::open(("127.0.0.1", self.ports.resp))?.get_connection()?),
        };
        connection.set_read_timeout(Some(PATIENCE))?;
        let reply = resp_command(call).query(connection)?;
        let number = |value: &Value| u64::from_redis_value_ref(value).unwrap();
        let text = |value: &Value| Option::<String>::from_redis_value_ref(value).unwrap();
        let granted = |is_granted| Outcome { is_granted, ..Outcome::default() };
        Ok(match (call.verb, &reply) {
            (Verb::Charge | Verb::Block, _) => granted(true),
            (Verb::Renew, receipt) => Outcome { receipt: text(receipt), ..granted(*receipt != Value::Nil) },
            (Verb::Usage, Value::Array(usage)) => {
                let limit = usage[0].as_sequence().unwrap()[0].as_sequence().unwrap();
                Outcome { remaining: Some(number(&limit[3])), ..granted(true) }
            }
            (_, Value::Array(figures)) => Outcome {
                is_granted: number(&figures[0]) == 1,
                remaining: Some(number(&figures[2])),
                receipt: if call.verb == Verb::Check { text(&figures[5]) } else { None },
            },
            (_, count) => granted(number(count) > 0),
        })
    }

    fn over_grpc(&mut self, user: u64) -> Result<Outcome, Failure> {
        const OK: u8 = 0;
        const UNAVAILABLE: u8 = 14;
        const UNDER_LIMIT: u8 = 1;
        let ask = async {
            let client = match &mut self.grpc {
                Some(client) => client,
                none => none.insert(grpc::Client::try_connect(self.ports.grpc).await.ok()?),
            };
            client.try_ask(user.to_string().as_bytes()).await.ok()
        };
        let reply = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, ask).await });
        let reply = reply.map_err(io::Error::from)?.ok_or(Failure::Disconnected)?;
        match reply.status {
            OK => Ok(Outcome { is_granted: reply.code() == UNDER_LIMIT, ..Outcome::default() }),
            UNAVAILABLE => Err(Failure::Undecided),
            _ => Err(Failure::Unexpected(reply.detail)),
        }
    }
}

fn resp_command(call: &Call) -> redis::Cmd {
    let mut command = redis::cmd(match call.verb {
        Verb::Check | Verb::Wait => "RW.CHECK",
        Verb::CheckList => "RW.CHECKALL",
        Verb::Peek => "RW.PEEK",
        Verb::Charge => "RW.CHARGE",
        Verb::Usage => "RW.USAGE",
        Verb::Block => "RW.BLOCK",
        Verb::Reset => "RW.RESET",
        Verb::Refund => "RW.REFUND",
        Verb::Settle => "RW.SETTLE",
        Verb::Renew => "RW.RENEW",
    });
    for (index, entry) in call.entries.iter().enumerate() {
        command.arg((index > 0).then_some("AND")).arg(entry);
    }
    command.arg(&call.receipt).arg((call.verb == Verb::Wait).then_some("WAIT")).arg(call.number);
    command.arg(call.option).arg((call.verb == Verb::Check).then_some("WITHRECEIPT"));
    command
}
