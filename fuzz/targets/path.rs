//! A request's target, in all its readings.

#![no_main]

libfuzzer_sys::fuzz_target!(|target: &[u8]| ratewall_cli::fuzz::path(target));
