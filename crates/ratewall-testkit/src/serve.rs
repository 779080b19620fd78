//! `ratewall serve` as a child process, and a client that shows exactly what it answers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Process, eventually, free_port};

/// A running `ratewall serve`, with HTTP on a free loopback port.
#[derive(Debug)]
pub struct Serve {
    /// The server itself.
    pub process: Process,
    /// Its HTTP port.
    pub port: u16,
    command: Command,
    folder: TempDir,
}

impl Serve {
    /// Starts `program serve ARGS`, and waits until all its listeners are ready.
    /// In a test, `program` is `env!("CARGO_BIN_EXE_ratewall")`.
    pub fn start(program: &str, args: &[&str]) -> Self {
        Self::spawn(Command::new(program).arg("serve").args(args), None)
    }

    /// The same, with `--rules` naming a file that holds `rules`.
    pub fn with_rules(program: &str, rules: &str, args: &[&str]) -> Self {
        Self::spawn(Command::new(program).arg("serve").args(args), Some(rules))
    }

    /// Starts a `serve` command that is already set up, such as with an environment.
    /// It takes the command's settings, and leaves only the program's name.
    pub fn spawn(command: &mut Command, rules: Option<&str>) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        if let Some(rules) = rules {
            std::fs::write(folder.path().join("rules.toml"), rules).unwrap();
            command.arg("--rules").arg(folder.path().join("rules.toml"));
        }
        // Unless the test says where, counts are kept in a folder that goes with the server.
        if !command.get_envs().any(|(name, _)| name == "STATE_DIRECTORY") {
            command.env("STATE_DIRECTORY", folder.path().join("state"));
        }
        command.args(["--http", &format!("127.0.0.1:{port}")]);
        let mut command = std::mem::replace(command, Command::new(command.get_program()));
        let mut server = Self { process: spawn_logging(&mut command, &folder), port, command, folder };
        server.await_ready();
        server
    }

    /// Sends it `SIGKILL`, and waits until it has ended.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills it if it still runs, and starts it again on the same ports and files, with a new log.
    pub fn restart(&mut self) {
        self.kill();
        self.process = spawn_logging(&mut self.command, &self.folder);
        self.await_ready();
    }

    fn await_ready(&mut self) {
        eventually("the server is ready", || {
            assert!(self.process.0.try_wait().unwrap().is_none(), "it ended: {}", self.log());
            self.log().contains("ready")
        });
    }

    /// The file that [`with_rules`](Self::with_rules) wrote.
    pub fn rules_file(&self) -> PathBuf {
        self.folder.path().join("rules.toml")
    }

    /// What it has logged so far.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// A new connection to it.
    pub fn connect(&self) -> HttpClient {
        HttpClient::connect(self.port)
    }

    /// One POST, on a new connection.
    pub fn post(&self, path: &str, body: &str) -> HttpResponse {
        self.connect().request("POST", path, &[], body)
    }

    /// One GET with these header lines, on a new connection.
    pub fn get(&self, path: &str, headers: &[&str]) -> HttpResponse {
        self.connect().request("GET", path, headers, "")
    }

    /// The value of a series, named with its labels as `/metrics` prints it.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let page = self.get("/metrics", &[]).body;
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

fn spawn_logging(command: &mut Command, folder: &TempDir) -> Process {
    Process::spawn(command.stderr(std::fs::File::create(folder.path().join("log")).unwrap()))
}

/// One HTTP/1.1 connection to a loopback port. It never retries.
#[derive(Debug)]
pub struct HttpClient {
    /// For writing bytes that no client would.
    pub stream: TcpStream,
    unread: Vec<u8>,
}

impl HttpClient {
    /// Connects to `port`.
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self { stream, unread: Vec::new() }
    }

    /// Sends a request with these header lines, and reads its response.
    pub fn request(&mut self, method: &str, path: &str, headers: &[&str], body: &str) -> HttpResponse {
        let has_host = headers.iter().any(|line| line.starts_with("Host:"));
        let host = (!has_host).then(|| format!("Host: {}", self.stream.peer_addr().unwrap()));
        let lines: String = host.as_deref().iter().chain(headers).flat_map(|line| [line, "\r\n"]).collect();
        self.send(format!("{method} {path} HTTP/1.1\r\n{lines}Content-Length: {}\r\n\r\n{body}", body.len()));
        self.response().expect("the server answers")
    }

    /// Sends bytes as they are.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.stream.write_all(bytes.as_ref()).unwrap();
    }

    /// The next response, or `None` if the server closed the connection instead.
    pub fn response(&mut self) -> Option<HttpResponse> {
        loop {
            if let Some((response, length)) = HttpResponse::parse(&self.unread) {
                self.unread.drain(..length);
                return Some(response);
            }
            let mut more = [0; 4096];
            match self.stream.read(&mut more) {
                Ok(0) => return None,
                Ok(length) => self.unread.extend(&more[..length]),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => return None,
                Err(error) => panic!("no response: {error}"),
            }
        }
    }
}

/// A whole response.
#[derive(Debug)]
pub struct HttpResponse {
    /// The status code.
    pub status: u16,
    /// Each field, its name in lower case.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: String,
}

impl HttpResponse {
    /// The response that `bytes` start with and its length, once it is all there.
    pub fn parse(bytes: &[u8]) -> Option<(Self, usize)> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(bytes).expect("a valid response") else {
            return None;
        };
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).expect("UTF-8");
        let headers = head.headers.iter().map(|header| (header.name.to_lowercase(), text(header.value)));
        let mut response = Self { status: head.code?, headers: headers.collect(), body: String::new() };
        let end = start + response.header("content-length").map_or(0, |length| length.parse().unwrap());
        response.body = text(bytes.get(start..end)?);
        Some((response, end))
    }

    /// The first value of the field `name`, which is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// The body as JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
