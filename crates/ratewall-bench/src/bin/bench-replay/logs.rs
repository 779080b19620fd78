//! Writes the same made-up traffic in each format.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::net::Ipv4Addr;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;

pub const REQUESTS_PER_CLIENT: u32 = 10;
const START_MILLIS: i64 = 1_767_225_600_000;
const MILLIS_BETWEEN_REQUESTS: i64 = 8;
const AGENT: &str =
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

pub struct Request {
    address: Ipv4Addr,
    time: Timestamp,
    item: u32,
    bytes: u32,
}

pub struct Format {
    /// That of its file. One that ends in `.gz` is compressed.
    pub name: &'static str,
    /// The shortest mawk command that counts each client's lines in `$LOG`.
    pub count: &'static str,
    header: &'static str,
    line: fn(&mut dyn Write, Request) -> io::Result<()>,
}

const WORD_1: &str = "mawk '{n[$1]++}' $LOG";

pub const FORMATS: [Format; 14] = [
    Format { name: "combined", count: WORD_1, header: "", line: combined },
    Format { name: "combined.gz", count: "gzip -dc $LOG | mawk '{n[$1]++}'", header: "", line: combined },
    Format {
        name: "csv",
        count: "mawk -F, '{n[$2]++}' $LOG",
        header: "time,key,path,status,bytes\n",
        line: csv,
    },
    Format { name: "json", count: r#"mawk -F'"' '{n[$8]++}' $LOG"#, header: "", line: json },
    Format { name: "w3c", count: "mawk '{n[$9]++}' $LOG", header: W3C_HEADER, line: w3c },
    Format {
        name: "haproxy",
        count: "mawk '{split($6,a,\":\"); n[a[1]]++}' $LOG",
        header: "",
        line: haproxy,
    },
    Format { name: "alb", count: "mawk '{split($4,a,\":\"); n[a[1]]++}' $LOG", header: "", line: alb },
    Format { name: "elb", count: "mawk '{split($3,a,\":\"); n[a[1]]++}' $LOG", header: "", line: elb },
    Format { name: "s3", count: "mawk '{n[$5]++}' $LOG", header: "", line: s3 },
    Format { name: "envoy", count: r#"mawk -F'"' '{n[$4]++}' $LOG"#, header: "", line: envoy },
    Format { name: "istio", count: r#"mawk -F'"' '{n[$6]++}' $LOG"#, header: "", line: istio },
    Format { name: "heroku", count: "mawk '{n[$7]++}' $LOG", header: "", line: heroku },
    Format { name: "docker", count: WORD_1, header: "", line: docker },
    Format { name: "compose-caddy", count: r#"mawk -F'"' '{n[$16]++}' $LOG"#, header: "", line: caddy },
];

/// Writes `lines` requests from a tenth as many clients.
pub fn write(path: &Path, format: &Format, lines: u32) -> io::Result<()> {
    let file = File::create(path)?;
    let out: Box<dyn Write + '_> = if format.name.ends_with(".gz") {
        Box::new(GzEncoder::new(&file, Compression::default()))
    } else {
        Box::new(&file)
    };
    let mut out = BufWriter::with_capacity(1 << 20, out);
    out.write_all(format.header.as_bytes())?;
    let mut random = fastrand::Rng::with_seed(1);
    let clients = lines / REQUESTS_PER_CLIENT;
    for line in 0..lines {
        // Every client comes once. Of the other requests, a tenth are from 20 clients, who get denied.
        let client = match line % REQUESTS_PER_CLIENT {
            0 => line / REQUESTS_PER_CLIENT,
            1 => random.u32(..20),
            _ => random.u32(..clients),
        };
        // An odd factor scatters the addresses and keeps them distinct.
        let address = Ipv4Addr::from_bits(client.wrapping_mul(2_654_435_761));
        // A line is written when its request ends, so times are a little out of order.
        let millis = START_MILLIS + i64::from(line) * MILLIS_BETWEEN_REQUESTS - random.i64(0..2000);
        let time = Timestamp::from_millisecond(millis).expect("a date in 2026");
        (format.line)(
            &mut out,
            Request { address, time, item: random.u32(..100_000), bytes: random.u32(..50_000) },
        )?;
    }
    drop(out.into_inner()?);
    // Otherwise the system would still be writing while the first run is timed.
    file.sync_all()
}

const LOG_TIME: &str = "%d/%b/%Y:%H:%M:%S +0000";
const W3C_HEADER: &str = "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip \
    cs(User-Agent) cs(Referer) sc-status sc-bytes\n";

fn combined(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    let time = time.strftime(LOG_TIME);
    writeln!(
        out,
        r#"{address} - - [{time}] "GET /api/items/{item} HTTP/1.1" 200 {bytes} "https://example.com/" "{AGENT}""#
    )
}

fn csv(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    writeln!(out, "{time},{address},/api/items/{item},200,{bytes}")
}

fn json(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    write!(
        out,
        r#"{{"time":"{time}","remote_addr":"{address}","request":"GET /api/items/{item} HTTP/1.1","#
    )?;
    write!(out, r#""status":200,"body_bytes_sent":{bytes},"http_referer":"https://example.com/","#)?;
    writeln!(out, r#""http_user_agent":"{AGENT}"}}"#)
}

fn w3c(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    let (time, agent) = (time.strftime("%F %T"), AGENT.replace(' ', "+"));
    writeln!(
        out,
        "{time} 10.0.0.1 GET /api/items/{item} - 443 - {address} {agent} https://example.com/ 200 {bytes}"
    )
}

fn haproxy(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    let (logged, accepted) = (time.strftime("%b %e %T"), time.strftime("%d/%b/%Y:%T%.3f"));
    write!(
        out,
        "{logged} edge haproxy[9]: {address}:{bytes} [{accepted}] web~ app/one 0/0/1/4/5 200 {bytes} "
    )?;
    writeln!(out, r#"- - ---- 2/2/0/0/0 0/0 "GET /api/items/{item} HTTP/1.1""#)
}

fn alb(out: &mut dyn Write, request: Request) -> io::Result<()> {
    write!(out, "https ")?;
    elb(out, request)
}

fn elb(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    write!(out, "{time:.6} app/shop/50dc6c495c0c9188 {address}:{bytes} 10.0.0.1:80 0.000 0.004 0.000 ")?;
    writeln!(
        out,
        r#"200 200 34 {bytes} "GET https://example.com:443/api/items/{item} HTTP/1.1" "{AGENT}" - -"#
    )
}

fn s3(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    write!(out, "0a1b2c3d shop [{}] {address} - {bytes:016X} REST.GET.OBJECT ", time.strftime(LOG_TIME))?;
    writeln!(out, r#"items/{item} "GET /items/{item} HTTP/1.1" 200 - {bytes} {bytes} 5 4 "-" "{AGENT}" -"#)
}

fn envoy(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    write!(
        out,
        r#"[{time:.3}] "GET /api/items/{item} HTTP/1.1" 200 - 0 {bytes} 5 4 "{address}" "{AGENT}" "#
    )?;
    writeln!(out, r#""{item:032x}" "example.com" "10.0.0.1:80""#)
}

fn istio(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    write!(out, r#"[{time:.3}] "GET /api/items/{item} HTTP/1.1" 200 - via_upstream - "-" 0 {bytes} 5 4 "#)?;
    write!(out, r#""{address}" "{AGENT}" "{item:032x}" "example.com" "10.0.0.1:80" inbound|80|| "#)?;
    writeln!(out, "127.0.0.6:5000 10.0.0.1:80 {address}:{bytes} - default")
}

fn heroku(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    write!(
        out,
        r#"{time:.6} heroku[router]: at=info method=GET path="/api/items/{item}" host=example.com "#
    )?;
    writeln!(
        out,
        r#"fwd="{address}" dyno=web.1 connect=0ms service=4ms status=200 bytes={bytes} protocol=https"#
    )
}

fn docker(out: &mut dyn Write, request: Request) -> io::Result<()> {
    let (time, mut line) = (request.time, Vec::new());
    combined(&mut line, request)?;
    let message = String::from_utf8_lossy(line.trim_ascii_end()).replace('"', "\\\"");
    writeln!(out, r#"{{"log":"{message}\n","stream":"stdout","time":"{time:.9}"}}"#)
}

fn caddy(out: &mut dyn Write, Request { address, time, item, bytes }: Request) -> io::Result<()> {
    let time = time.as_millisecond() as f64 / 1000.0;
    write!(out, r#"caddy  | {{"level":"info","ts":{time},"logger":"http.log.access","request":{{"#)?;
    write!(out, r#""client_ip":"{address}","method":"GET","host":"example.com","uri":"/api/items/{item}","#)?;
    writeln!(out, r#""headers":{{"User-Agent":["{AGENT}"]}}}},"size":{bytes},"status":200}}"#)
}
