//! Writes the same made-up traffic in each format.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::net::Ipv4Addr;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;

const REQUESTS_PER_CLIENT: u32 = 10;
const START_MILLIS: i64 = 1_767_225_600_000;
const MILLIS_BETWEEN_REQUESTS: i64 = 8;
const AGENT: &str =
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

#[derive(Clone, Copy)]
pub enum Format {
    Combined,
    Gzip,
    Csv,
    Json,
}

/// Writes `lines` requests from a tenth as many clients.
pub fn write(path: &Path, format: Format, lines: u32) -> io::Result<()> {
    let file = File::create(path)?;
    let out: Box<dyn Write + '_> = match format {
        Format::Gzip => Box::new(GzEncoder::new(&file, Compression::default())),
        _ => Box::new(&file),
    };
    let mut out = BufWriter::with_capacity(1 << 20, out);
    if let Format::Csv = format {
        writeln!(out, "time,key,path,status,bytes")?;
    }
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
        let (item, bytes) = (random.u32(..100_000), random.u32(..50_000));
        match format {
            Format::Combined | Format::Gzip => writeln!(
                out,
                r#"{address} - - [{}] "GET /api/items/{item} HTTP/1.1" 200 {bytes} "https://example.com/" "{AGENT}""#,
                time.strftime("%d/%b/%Y:%H:%M:%S +0000")
            ),
            Format::Csv => writeln!(out, "{time},{address},/api/items/{item},200,{bytes}"),
            Format::Json => writeln!(
                out,
                r#"{{"time":"{time}","remote_addr":"{address}","request":"GET /api/items/{item} HTTP/1.1","status":200,"body_bytes_sent":{bytes},"http_referer":"https://example.com/","http_user_agent":"{AGENT}"}}"#
            ),
        }?;
    }
    drop(out.into_inner()?);
    // Otherwise the system would still be writing while the first run is timed.
    file.sync_all()
}
