//! The memory store beside governor and throttlecrab.
//!
//! `bench-engine [ordinary | uuids | visits [TRACE] | strings | u64 | addresses | crowded | kinds | memory]`
//! runs one part; the default is all.

mod contenders;
mod crowded;
mod kinds;
mod memory;
mod ordinary;
mod speed;
mod visits;

use std::net::{IpAddr, Ipv4Addr};

use ratewall_bench::samples::geometric_mean;

/// Spreads ids over all 64 bits, one for one.
fn scramble(id: u64) -> u64 {
    id.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn string_key(id: u64) -> String {
    format!("{:016x}", scramble(id))
}

/// Text of 36 bytes, which is too long to be stored whole.
fn uuid_key(id: u64) -> String {
    let hex = string_key(id) + &string_key(!id);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, case] = arguments.as_slice()
        && flag == memory::CHILD_FLAG
    {
        return memory::run_case(case);
    }
    let wanted = |part: &str| arguments.is_empty() || arguments.iter().any(|argument| argument == part);
    if wanted("ordinary") {
        let ratios = ordinary::table("keys", string_key, &[10_000, 100_000, 1_000_000]);
        println!("\nGeometric mean {:.2}x.", geometric_mean(&ratios));
    }
    if wanted("uuids") {
        ordinary::table("UUIDs", uuid_key, &[10_000, 100_000]);
    }
    if wanted("visits") {
        visits::table(arguments.iter().map(String::as_str).find(|argument| argument.contains('/')));
    }
    let mut summaries = Vec::new();
    if wanted("strings") {
        summaries.push(speed::table("16-byte strings", string_key));
    }
    if wanted("u64") {
        summaries.push(speed::table("u64", scramble));
    }
    if wanted("addresses") {
        summaries.push(speed::table("IP addresses", |id| IpAddr::V4(Ipv4Addr::from(scramble(id) as u32))));
    }
    if !summaries.is_empty() {
        println!("\n### By kind of key\n\n{}\n{}", speed::SUMMARY_HEADING, summaries.join("\n"));
    }
    if wanted("crowded") {
        crowded::table();
    }
    if wanted("kinds") {
        kinds::table();
    }
    if wanted("memory") {
        memory::table();
    }
}
